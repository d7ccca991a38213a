"""Sharing the time for deciding among namespaces.

Ordinary work is free, so ordinary pods keep the order of priority. Time beyond that is a debt,
which a namespace pays off by waiting: it may have a quarter of the time. While its debt is more
than a burst's, its pods go after all others, and events no longer have hints evaluated for them.
"""

from collections.abc import Callable
from math import inf

from scheduler.containers.arrays import Recent
from scheduler.state.cluster import ClusterState
from scheduler.state.work import SECONDS_PER_STEP

SHARE = 0.25
ORDINARY_ATTEMPT = 0.01  # seconds
ORDINARY_HINTS = 0.001  # for all of a namespace's waiting pods, on one event
BURST = 0.25  # so that a cold cache or a pause of the process counts against nobody
LONGEST_WAIT = 60.0


class FairShare:
    def __init__(self, cluster: ClusterState, stopwatch: Callable[[], float]) -> None:
        self._cluster, self._stopwatch = cluster, stopwatch
        self._paid_at: Recent[str, float] = Recent(4096)  # by namespace
        self._last_placement: Recent[str, float] = Recent(64)  # what it took, by namespace
        # Between two costly attempts, watches and binds must have time too. By the engine's clock.
        self.rests_until = -inf

    def clock(self) -> float:
        """A driver that has no stopwatch goes by the steps of work."""
        return self._stopwatch() or self._cluster.now + self._cluster.work.spent * SECONDS_PER_STEP

    def turn_of(self, namespace: str) -> float:
        """When, by `clock`, it no longer waits behind the others."""
        return self._paid_at.get(namespace, -inf) - BURST / SHARE

    def is_behind(self, namespace: str) -> bool:
        return namespace in self._paid_at and self.turn_of(namespace) > self.clock()

    def attempted(self, namespace: str, started: float, placed: bool) -> None:
        took, others = self.clock() - started, self._last_placement
        if took > ORDINARY_ATTEMPT:
            # Where a slow plugin makes every attempt slow, that is the ordinary.
            usual = min((t for name, t in others.items() if name != namespace), default=0.0)
            self.charge(namespace, took - max(ORDINARY_ATTEMPT, 3 * usual))
            if self._stopwatch() and self.is_behind(namespace):
                self.rests_until = self._cluster.now + 2 * took
        if placed:
            others.obtain(namespace, float)
            others[namespace] = took

    def charge(self, namespace: str, seconds: float) -> None:
        if seconds > 0:
            now = self.clock()
            since = max(self._paid_at.obtain(namespace, lambda: now), now)
            self._paid_at[namespace] = min(since + seconds / SHARE, now + LONGEST_WAIT)
