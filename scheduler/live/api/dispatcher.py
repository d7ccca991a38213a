"""The one way out to the API server: bounded, fair to each namespace, and with binds first.

Urgent work (a bind, a plugin's writes, an eviction) is a task that takes a slot for each request,
and none while it pauses between tries. `window.py` sets the number of slots from the server's
latency, and `slots.py` hands them to namespaces in turn. Statuses and events have slots of their
own (`reports.py`), and hold back while urgent work is moving.

Nothing here refuses work. When the backlog grows, `pause` asks the loop to stop deciding for a
moment, and only if the server is working it off: requests that hang never stop decisions.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from math import inf
from typing import Any

import msgspec

from scheduler.kube.client import JSON, Client, Reply
from scheduler.kube.retry import Outcome, is_transient, retrying
from scheduler.live.api.reports import REPORT_CONNECTIONS, Reports
from scheduler.live.api.slots import Slots
from scheduler.live.api.window import Window

log = logging.getLogger(__name__)

URGENT_CONNECTIONS = 512
CONNECTIONS = URGENT_CONNECTIONS + REPORT_CONNECTIONS
TIMEOUT = 10.0
_PROMPT = 0.5  # a backlog of requests that are answered this fast will soon be gone
_PAUSE = 0.05
_FIRST_ANSWER = 1.0  # a burst's first requests may have to open their connections
_encode = msgspec.json.Encoder().encode


class CalledOff(Exception):
    pass


def is_no_answer(outcome: Outcome) -> bool:
    """An expired token says nothing about the request either."""
    return is_transient(outcome) or (isinstance(outcome, Reply) and outcome.status == 401)


class Dispatcher:
    def __init__(
        self,
        client: Client,
        may_write: Callable[[], bool],
        on_room: Callable[[], None],
        on_dropped: Callable[[], None],
    ) -> None:
        self._client, self.may_write = client, may_write
        self._on_room = on_room
        self.window = window = Window()
        self._slots = Slots(lambda: window.size, URGENT_CONNECTIONS, self._stuck_after)
        self._urgent: set[asyncio.Task[None]] = set()
        self._last_progress = self._paused_until = self._first_answer_due = -inf
        self.reports = Reports(
            lambda: time.monotonic() - max(self._last_progress, self._first_answer_due),
            lambda: window.size,
            self._stuck_after,
            on_dropped,
        )

    @property
    def pause(self) -> float:
        """For how long to make no more decisions, which would only go stale before they are sent.

        Only a backlog that is being worked off promptly, or has only just begun, holds them up.
        """
        return max(self._paused_until - time.monotonic(), 0.0)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs urgent work, which takes a slot for each request and none while it pauses."""
        now = time.monotonic()
        if not self._urgent:
            self._first_answer_due = now + _FIRST_ANSWER
        elif now < self._first_answer_due and len(self._urgent) > 2 * self.window.size:
            self._paused_until = now + _PAUSE
        task = asyncio.create_task(work)
        self._urgent.add(task)
        task.add_done_callback(self._ended)

    async def urgently(
        self,
        namespace: str,
        send: Callable[[], Awaitable[Reply]],
        is_retry: bool,
        is_failure: Callable[[Outcome], bool] = is_no_answer,
    ) -> Reply:
        """Retries are a flow of their own, which narrows while they fail."""
        slot = await self._slots.acquire((namespace, is_retry))
        failed, started = True, time.monotonic()
        try:
            reply = await send()
            failed = not reply.ok and is_failure(reply)
            if reply.ok and reply.body:  # one without a body was never sent
                self._succeeded(namespace, started, len(slot.flow.waiting))
            elif failed and reply.status == 429:
                self.window.throttled(namespace)
            return reply
        finally:
            self._slots.release(slot, failed if is_retry else None)

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        kind: str = JSON,
        timeout: float = TIMEOUT,
    ) -> Reply:
        if not self.may_write():
            await asyncio.Event().wait()  # the Lease is lost, and the daemon is about to exit
        data = body if isinstance(body, bytes | None) else _encode(body)
        return await self._client.request(method, path, data, content_type=kind, timeout=timeout)

    async def persist(
        self,
        method: str,
        path: str,
        body: object = None,
        kind: str = JSON,
        *,
        namespace: str | None = None,
        still_wanted: Callable[[], bool] = lambda: True,
        retry_if: Callable[[Outcome], bool] = is_no_answer,
    ) -> Reply:
        """An urgent request, repeated until the server answers it or it is CalledOff.

        `namespace` is the one for whose sake it is made, if that is not the one in its path.
        """
        flow = (
            path.partition("/namespaces/")[2].partition("/")[0] if namespace is None else namespace
        )
        tries = 0

        async def send() -> Reply:
            if not still_wanted():
                raise CalledOff
            return await self.send(method, path, body, kind)

        def attempt() -> Awaitable[Reply]:
            nonlocal tries
            tries += 1
            return self.urgently(flow, send, tries > 1, retry_if)

        return await retrying(attempt, attempts=None, retry_if=retry_if)

    async def drain(self, seconds: float, reports: bool) -> None:
        deadline = time.monotonic() + seconds
        while (self._urgent or (reports and self.reports)) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def close(self) -> None:
        self._slots.close()
        tasks = self._urgent | self.reports.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _succeeded(self, namespace: str, started: float, backlog: int) -> None:
        now = self._last_progress = time.monotonic()
        size, self._first_answer_due = self.window.size, -inf
        self.window.answered(namespace, now - started, now, had_to_wait=backlog > 0)
        if backlog > size and now - started < _PROMPT:
            self._paused_until = now + _PAUSE
        elif backlog <= size // 2 and self._paused_until > now:
            self._paused_until = -inf
            self._on_room()

    def _stuck_after(self) -> float:
        return max(1.0, 4 * self.window.latency)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._urgent.discard(task)
        if not self._urgent:
            self._first_answer_due = -inf
        if not task.cancelled() and (error := task.exception()):
            log.error("A write failed unexpectedly", exc_info=error)
