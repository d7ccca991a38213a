"""The pods that are ready to be tried, and which comes next.

Pods go by rank, with two exceptions. Those of a namespace that has used more than its share of
time are set aside, and go when no other is ready. And retries that keep failing take turns with
first tries.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterable
from itertools import count
from math import inf

from scheduler.core.queue.fair_share import FairShare
from scheduler.core.queued import QueuedPod
from scheduler.core.settings import Settings
from scheduler.core.states import RESERVED, State
from scheduler.framework.plugin import Plugin
from scheduler.state.cluster import ClusterState
from scheduler.state.index import overrides

# After this many retries in vain, first tries get every other turn, whatever their rank.
FUTILE_RETRIES = 3

_Heap = list[tuple[tuple[float, ...], QueuedPod]]


class ActiveQueue:
    def __init__(
        self,
        cluster: ClusterState,
        settings: Settings,
        shares: FairShare,
        on_set_aside: Callable[[QueuedPod], None],
    ) -> None:
        self._cluster, self._shares, self._on_set_aside = cluster, shares, on_set_aside
        self._resuming: deque[QueuedPod] = deque()
        self._unranked: dict[QueuedPod, None] = {}
        self._first_tries: _Heap = []
        self._retries: _Heap = []
        self._aside: dict[str, _Heap] = {}  # by namespace
        self._last_retry: QueuedPod | None = None
        self._futile = 0
        self._serials = count()  # so that two ranks are never equal
        self._keys = max(
            sum(overrides(spec.plugin, "queue_key") for spec in profile.plugins)
            for profile in settings.profiles
        )

    def __bool__(self) -> bool:
        has_any = bool(self._unranked or self._first_tries or self._retries)
        return has_any or (bool(self._aside) and not self._is_resting())

    def __contains__(self, queued: QueuedPod) -> bool:
        heaps = self._first_tries, self._retries, *self._aside.values()
        return queued in self._unranked or any(queued.rank is r for h in heaps for r, _ in h)

    def add(self, queued: QueuedPod) -> None:
        """It is ranked at the next `pop`, by when the objects that came with it have arrived."""
        self._unranked[queued] = None

    def put_first(self, pods: Iterable[QueuedPod]) -> None:
        self._resuming += pods

    def pop(self) -> QueuedPod | None:
        """The pod stays active until its attempt moves it on."""
        for queued in self._unranked:
            if queued.state is State.ACTIVE:
                queued.rank = self.rank(queued)
                self._line_up(queued)
        self._unranked.clear()
        for namespace in [name for name in self._aside if not self._shares.is_behind(name)]:
            if best := self._take_back(namespace):
                self._line_up(best)
        while (first := self._first_in_line()) and self._shares.is_behind(first.pod.namespace):
            heapq.heappush(self._aside.setdefault(first.pod.namespace, []), (first.rank, first))
            self._last_retry = None
            self._on_set_aside(first)
        while first is None and self._aside and not self._is_resting():
            first = self._take_back(min(self._aside, key=self._shares.turn_of))
        return first

    def _is_resting(self) -> bool:
        return self._cluster.now < self._shares.rests_until

    def _line_up(self, queued: QueuedPod) -> None:
        heap = self._retries if queued.failures else self._first_tries
        heapq.heappush(heap, (queued.rank, queued))

    def _take_back(self, namespace: str) -> QueuedPod | None:
        heap = _cleaned(self._aside[namespace])
        best = heapq.heappop(heap)[1] if heap else None
        if not heap:
            del self._aside[namespace]
        return best

    def _first_in_line(self) -> QueuedPod | None:
        while self._resuming:
            if (queued := self._resuming.popleft()).state is State.ACTIVE:
                return queued
        first_tries, retries = _cleaned(self._first_tries), _cleaned(self._retries)
        if self._last_retry:
            self._futile += self._last_retry.state not in RESERVED | {State.DONE}
            self._last_retry = None
        if not retries:
            self._futile = 0
        elif not first_tries or (retries[0] < first_tries[0] and self._futile < FUTILE_RETRIES):
            self._last_retry = heapq.heappop(retries)[1]
            return self._last_retry
        else:
            self._futile = min(self._futile, FUTILE_RETRIES - 1)
        return heapq.heappop(first_tries)[1] if first_tries else None

    def rank(self, queued: QueuedPod) -> tuple[float, ...]:
        pod, group = queued.pod, queued.group
        keys = [
            self._cluster.guard.call_or(inf, plugin, "queue_key", _key_of, plugin, queued)
            for plugin in queued.profile.at["queueSort"]
        ]
        # Profiles differ in their number of keys, and age must not be compared with a key.
        keys += [inf] * (self._keys - len(keys))
        first = (-pod.priority, not (group and group.is_half_bound), queued.timing.deadline)
        return (*first, *keys, pod.created, queued.arrival, next(self._serials))


def _cleaned(heap: _Heap) -> _Heap:
    """Without the pods at its head that have moved on or been ranked anew."""
    while heap and not (heap[0][1].state is State.ACTIVE and heap[0][1].rank is heap[0][0]):
        heapq.heappop(heap)
    return heap


def _key_of(plugin: Plugin, queued: QueuedPod) -> float:
    return float(plugin.queue_key(queued.pod))
