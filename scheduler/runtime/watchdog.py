"""Frees a main loop that is stuck, or ends the process, which would keep its Lease for ever."""

import asyncio
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType

from scheduler.runtime.lease import Lease

log = logging.getLogger(__name__)

STALL_SECONDS = 60.0
_CHECKS = 60
_INTERRUPT_AFTER = 10  # checks
_FRAMES_SHOWN = 8


class Watchdog:
    """Made on the main loop, and run on another.

    Progress is a turn of the main loop, or a change in the number that `progress` returns.
    Without any, `interrupt` is called in the main thread with its frame, and may raise there.
    """

    def __init__(
        self,
        progress: Callable[[], int],
        interrupt: Callable[[FrameType | None], None],
        lease: Lease | None,
    ) -> None:
        signal.signal(signal.SIGUSR2, lambda _, frame: interrupt(frame))
        self.healthy = True
        self._progress, self._lease = progress, lease
        self._main_loop, self._main_thread = asyncio.get_running_loop(), threading.get_ident()
        self._turns = 0

    async def run(self) -> None:
        await self._until_stalled()
        self.healthy = False
        try:
            log.error("No progress for %g s: stopping. Stuck in %s", STALL_SECONDS, self._where())
            if self._lease:
                await self._lease.release()
        finally:
            os._exit(1)  # any gentler way out needs the main thread

    async def _until_stalled(self) -> None:
        # Counts checks and not seconds, so that a pause of the whole process is no stall.
        idle_checks = 0
        while idle_checks < _CHECKS:
            before = self._turns, self._progress()
            self._main_loop.call_soon_threadsafe(self._count_turn)
            await asyncio.sleep(STALL_SECONDS / _CHECKS)
            idle_checks = idle_checks + 1 if before == (self._turns, self._progress()) else 0
            if idle_checks >= _INTERRUPT_AFTER:
                signal.pthread_kill(self._main_thread, signal.SIGUSR2)

    def _count_turn(self) -> None:
        self._turns += 1

    def _where(self) -> str:
        frames = traceback.extract_stack(sys._current_frames()[self._main_thread], _FRAMES_SHOWN)
        return ", called by ".join(f"{f.name} ({f.filename}:{f.lineno})" for f in reversed(frames))
