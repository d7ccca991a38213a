"""A relay that makes the API server seem far away."""

import asyncio
import contextlib
import threading

from scheduler.sandbox import free_port


class _End(asyncio.Protocol):
    """One of a connection's two sockets. What it receives leaves the other one `seconds` later."""

    def __init__(self, seconds, other=None):
        self.seconds, self.other, self._unsent = seconds, other, []

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self._unsent.append(data)
        asyncio.get_running_loop().call_later(self.seconds, self._send_oldest)

    def connection_lost(self, _):
        if self.other:
            asyncio.get_running_loop().call_later(2 * self.seconds, self.other.transport.close)

    def _send_oldest(self):
        data = self._unsent.pop(0)
        if not self.other.transport.is_closing():
            self.other.transport.write(data)


class _Caller(_End):
    def __init__(self, seconds, server_port):
        super().__init__(seconds)
        self._server_port = server_port

    def connection_made(self, transport):
        super().connection_made(transport)
        transport.pause_reading()
        self._connecting = asyncio.create_task(self._connect())

    async def _connect(self):
        _, self.other = await asyncio.get_running_loop().create_connection(
            lambda: _End(self.seconds, self), "127.0.0.1", self._server_port
        )
        self.transport.resume_reading()


@contextlib.contextmanager
def far_away(plane, round_trip):
    """Yields a kubeconfig."""
    loop, port = asyncio.new_event_loop(), free_port()
    serving = loop.create_server(
        lambda: _Caller(round_trip / 2, plane.port), "127.0.0.1", port, backlog=1024
    )
    server = loop.run_until_complete(serving)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield plane.write_kubeconfig(server=f"https://127.0.0.1:{port}")
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
