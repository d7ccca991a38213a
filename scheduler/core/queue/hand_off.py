"""Offering a scarce thing, such as freed room or a free volume, to its waiters in order.

Waking them all would retry thousands of pods for what serves one.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from scheduler.core.queued import QueuedPod
from scheduler.core.states import State

T = TypeVar("T")


class HandOff:
    """An offer is an iterator that wakes one pod at each step.

    It pauses until that pod is tried.
    """

    def __init__(self) -> None:
        self._open: deque[Iterator[QueuedPod]] = deque()
        self._paused: dict[QueuedPod, Iterator[QueuedPod]] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def start(self, offer: Iterator[QueuedPod]) -> None:
        self._open.append(offer)

    def advance(self) -> None:
        while self._open:
            offer = self._open.popleft()
            for woken in offer:
                if woken.state is State.ACTIVE:
                    self._paused[woken] = offer
                    break

    def was_tried(self, queued: QueuedPod) -> None:
        if offer := self._paused.pop(queued, None):
            self._open.append(offer)


def in_queue_order(waiters: Iterable[T], pod_of: Callable[[T], QueuedPod]) -> Iterator[T]:
    """Sorts as it goes, since an offer seldom gets past the first few."""
    heap = [(pod_of(waiter).rank, serial, waiter) for serial, waiter in enumerate(waiters)]
    heapq.heapify(heap)
    while heap:
        yield heapq.heappop(heap)[2]
