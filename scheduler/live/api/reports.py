"""Statuses, events and placeholders, which give way to binds and never wait for each other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import cast

from scheduler.live.api.slots import Slot, Slots

log = logging.getLogger(__name__)

STATUS_CONNECTIONS = EVENT_CONNECTIONS = 128
PLACEHOLDER_CONNECTIONS = 32  # for the urgent ones, and as many for the others
REPORT_CONNECTIONS = STATUS_CONNECTIONS + EVENT_CONNECTIONS + 2 * PLACEHOLDER_CONNECTIONS + 1
# While binds keep coming, reports give way for this long, and then go one at a time: more would
# take a busy server's time from the binds. Those that fall ever further behind get ever more.
STATUS_PATIENCE = 1.0
OVERDUE_AFTER = 15.0
ONE_MORE_EVERY = 2.0
MOST_EVENTS = 100_000
QUIET_AFTER = 0.1

Job = Callable[[], Awaitable[None]]


def allowed_at_once(since_bind: float, waited: float, patience: float, window: int) -> int:
    if since_bind > QUIET_AFTER:
        return window
    if waited <= patience:
        return 0
    return min(1 + int(max(waited - OVERDUE_AFTER, 0) / ONE_MORE_EVERY), window)


class Lane:
    """A newer report replaces the one with its key, and keeps that one's place."""

    def __init__(
        self, limit: Callable[[float], int], most: int, stuck_after: Callable[[], float]
    ) -> None:
        self.slots: Slots = Slots(lambda: limit(self.slots.longest_wait()), most, stuck_after)
        self.jobs: dict[Hashable, Job] = {}
        self.writers: set[asyncio.Task[None]] = set()

    def add(self, namespace: str, key: Hashable, job: Job) -> None:
        is_new = key not in self.jobs
        self.jobs[key] = job
        if is_new:
            self.slots.submit(namespace, partial(self._start, key))

    def drop_one(self) -> None:
        del self.jobs[cast("partial[None]", self.slots.drop_one()).args[0]]

    def _start(self, key: Hashable, slot: Slot) -> None:
        self.writers.add(asyncio.create_task(self._write(self.jobs.pop(key), slot)))

    async def _write(self, job: Job, slot: Slot) -> None:
        try:
            await job()
        except Exception:
            log.exception("Could not write a report")
        finally:
            self.writers.discard(asyncio.current_task())
            self.slots.release(slot)


class Reports:
    def __init__(
        self,
        since_bind: Callable[[], float],
        window: Callable[[], int],
        stuck_after: Callable[[], float],
        on_dropped: Callable[[], None],
    ) -> None:
        def limit(patience: float, waited: float) -> int:
            return allowed_at_once(since_bind(), waited, patience, window())

        self._statuses = Lane(partial(limit, STATUS_PATIENCE), STATUS_CONNECTIONS, stuck_after)
        self._events = Lane(partial(limit, OVERDUE_AFTER), EVENT_CONNECTIONS, stuck_after)
        self._placeholders = {
            True: Lane(lambda _: window() // 2, PLACEHOLDER_CONNECTIONS, stuck_after),
            False: Lane(partial(limit, STATUS_PATIENCE), PLACEHOLDER_CONNECTIONS, stuck_after),
        }
        self._lanes = [self._statuses, self._events, *self._placeholders.values()]
        self._on_dropped = on_dropped

    def __bool__(self) -> bool:
        return any(lane.slots for lane in self._lanes)

    def placeholders(self, is_urgent: bool) -> Lane:
        return self._placeholders[is_urgent]

    def status(self, namespace: str, uid: str, job: Job) -> None:
        self._statuses.add(namespace, uid, job)

    def event(self, namespace: str, key: Hashable, job: Job) -> None:
        """A full backlog loses the oldest event of the namespace that has the most."""
        self._events.add(namespace, key, job)
        if len(self._events.jobs) > MOST_EVENTS:
            self._events.drop_one()
            self._on_dropped()

    def close(self) -> set[asyncio.Task[None]]:
        """Starts no more, and returns those under way."""
        for lane in self._lanes:
            lane.slots.close()
        return {writer for lane in self._lanes for writer in lane.writers}
