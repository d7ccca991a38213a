"""The life of a daemon: warm up, stand by, lead, and leave without a second leader."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from types import FrameType
from typing import Any

from scheduler.runtime.lease import Lease
from scheduler.runtime.loop_thread import LoopThread
from scheduler.runtime.probes import Probes
from scheduler.runtime.watchdog import Watchdog

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


async def run_daemon(
    *,
    services: Iterable[Coroutine[Any, Any, None]],
    warm_up: Callable[[], Awaitable[object]],
    lease: Lease | None,
    lead: Callable[[], Awaitable[None]],
    drain: Callable[[], Awaitable[None]],
    probes: Probes,
    progress: Callable[[], int] = lambda: 0,
    interrupt: Callable[[FrameType | None], None] = lambda _: None,
) -> int:
    """Run until SIGTERM or SIGINT (exit code 0) or until the Lease is lost (1).

    `services`, such as watches, run throughout. After `warm_up` the Lease is won, and `lead` runs
    until it is cancelled. On a signal, `drain` then finishes the writes in flight while the Lease
    is still being renewed; it must bound its own time. An exception from any of them is raised.

    The Lease and the probes are served from a thread, so a long decision costs neither. That thread
    also calls `progress`, and steps in if neither it nor this loop moves (see Watchdog).
    """
    loop = asyncio.get_running_loop()
    signalled, elected = asyncio.Event(), asyncio.Event()
    for number in _SIGNALS:
        loop.add_signal_handler(number, signalled.set)
    tasks, watchdog = Tasks(), Watchdog(progress, interrupt, lease)

    async def hold_lease() -> None:
        if lease:
            await lease.acquire()
        loop.call_soon_threadsafe(elected.set)
        await (lease.keep() if lease else asyncio.Event().wait())

    async def lead_once_elected() -> None:
        await elected.wait()
        await lead()

    with LoopThread("lease-and-probes") as thread:
        try:
            tasks.start(thread.run(probes.serve(lambda: watchdog.healthy)))
            tasks.start(thread.run(watchdog.run()))
            for service in services:
                tasks.start(service)
            stop = tasks.start(signalled.wait())
            if await tasks.first_of(stop, tasks.start(warm_up())) is stop:
                return 0
            lost, leading = tasks.start(thread.run(hold_lease())), tasks.start(lead_once_elected())
            if await tasks.first_of(lost, stop, leading) is not lost:
                log.info("Stopping")
                leading.cancel()
                await asyncio.wait([leading])
                drained = tasks.start(drain() if elected.is_set() else asyncio.sleep(0))
                if await tasks.first_of(lost, drained) is not lost:
                    lost.cancel()
                    if lease:
                        await thread.run(lease.release())
                    return 0
            log.error("Lost the Lease: stopping, to start again as a standby")
            return 1
        finally:
            await tasks.cancel()
            if lease:
                await thread.run(lease.close())
            for number in _SIGNALS:
                loop.remove_signal_handler(number)


class Tasks:
    """Like a TaskGroup, but a failure is raised as itself and not inside an ExceptionGroup."""

    def __init__(self) -> None:
        self._running: set[asyncio.Future[Any]] = set()

    def start(self, work: Awaitable[object]) -> asyncio.Future[Any]:
        task = asyncio.ensure_future(work)
        self._running.add(task)
        return task

    async def first_of(self, *awaited: asyncio.Future[Any]) -> asyncio.Future[Any]:
        while True:
            done, self._running = await asyncio.wait(
                self._running, return_when=asyncio.FIRST_COMPLETED
            )
            errors = [task.exception() for task in done if not task.cancelled()]
            for error in filter(None, errors):
                raise error
            for task in awaited:
                if task.done():
                    return task

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
