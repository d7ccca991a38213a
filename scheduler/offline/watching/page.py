"""Serves the latest page. It names every tenant's pods, so it is for this host alone."""

import asyncio
import os

from aiohttp import web

from scheduler.errors import UserError

_LOOPBACK = "127.0.0.1"
_OWN_NAMES = (_LOOPBACK, "localhost", "::1")


class Page:
    def __init__(self) -> None:
        self._html, self._read_at = b"", 0.0

    def show(self, html: bytes, read_at: float) -> None:
        self._html, self._read_at = html, read_at

    async def serve(self, port: int) -> None:
        """Until cancelled."""
        app = web.Application()
        app.router.add_get("/", self._answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        try:
            await web.TCPSite(runner, _LOOPBACK, port).start()
            await asyncio.Event().wait()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise UserError(
                f"cannot listen on {_LOOPBACK}:{port} ({cause}): choose another --page-port"
            ) from None
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.Response:
        # Any site could point a name of its own at the loopback address, and then read the page.
        if request.url.host not in _OWN_NAMES:
            return web.Response(status=421, text="ask for localhost\n")
        if not self._html:
            return web.Response(status=503, text="the first audit has not ended yet\n")
        reply = web.Response(body=self._html, content_type="text/html", charset="utf-8")
        reply.headers["Cache-Control"], reply.last_modified = "no-store", self._read_at
        return reply
