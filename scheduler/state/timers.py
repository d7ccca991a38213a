"""Things to do at a later time."""

import heapq
from collections.abc import Callable, Hashable
from itertools import count

Timer = tuple[float, Callable[[], object]]  # when, and what


class Timers:
    def __init__(self) -> None:
        self._set: dict[Hashable, tuple[int, float, Callable[[], object]]] = {}
        self._heap: list[tuple[float, int, Hashable]] = []
        self._serials = count()
        self.is_running = False

    def set(self, key: Hashable, when: float, action: Callable[[], object]) -> None:
        """Replaces any timer with this key."""
        serial = next(self._serials)
        self._set[key] = (serial, when, action)
        heapq.heappush(self._heap, (when, serial, key))
        if len(self._heap) > 2 * len(self._set) + 64:
            self._heap = sorted(filter(self._is_live, self._heap))

    def cancel(self, key: Hashable) -> None:
        self._set.pop(key, None)

    def get(self, key: Hashable) -> Timer | None:
        return self._set[key][1:] if key in self._set else None

    def put(self, key: Hashable, timer: Timer | None) -> None:
        if timer:
            self.set(key, *timer)
        else:
            self.cancel(key)

    @property
    def next(self) -> float | None:
        while self._heap and not self._is_live(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def run(self, now: float) -> None:
        self.is_running = True
        while (when := self.next) is not None and when <= now:
            self._set.pop(heapq.heappop(self._heap)[2])[2]()
        self.is_running = False

    def _is_live(self, timer: tuple[float, int, Hashable]) -> bool:
        return timer[2] in self._set and self._set[timer[2]][0] == timer[1]
