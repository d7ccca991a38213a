"""How many requests to keep in flight, which follows the server as TCP Vegas follows a network."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import inf

QUEUED = 32  # the fewest requests to keep waiting at the server, beyond those that are on their way
FEWEST, MOST = 4, 256
FORGET_FASTEST_AFTER = 60.0


@dataclass(slots=True)
class _Answers:
    count: int = 0
    seconds: float = 0.0
    throttled: bool = False


class Window:
    """Set anew after each round, which is as many answers as there may be requests in flight.

    The namespace that fared best speaks for the server, so one slow namespace does not count.
    """

    def __init__(self) -> None:
        self.size = QUEUED
        self.latency = 0.0
        self._fastest = self._fastest_before = inf
        self._fastest_since = -inf
        self._round: dict[Hashable, _Answers] = {}
        self._answers = 0
        self._was_full = False

    def answered(self, flow: Hashable, seconds: float, now: float, had_to_wait: bool) -> None:
        if now - self._fastest_since > FORGET_FASTEST_AFTER:
            self._fastest, self._fastest_before, self._fastest_since = inf, self._fastest, now
        self._fastest = min(self._fastest, seconds)
        self._was_full |= had_to_wait
        answers = self._of(flow)
        answers.count += 1
        answers.seconds += seconds
        self._count()

    def throttled(self, flow: Hashable) -> None:
        self._of(flow).throttled = True
        self._count()

    def _of(self, flow: Hashable) -> _Answers:
        if flow not in self._round:
            self._round[flow] = _Answers()
        return self._round[flow]

    def _count(self) -> None:
        self._answers += 1
        if self._answers < self.size:
            return
        served = [each.seconds / each.count for each in self._round.values() if not each.throttled]
        if served:
            self.latency = min(served)
            fastest = min(self._fastest, self._fastest_before)
            on_their_way = self.size * fastest / self.latency if self.latency else 0
            ceiling = 2 * self.size if self._was_full else max(self.size, QUEUED)
            # Each further request opens a connection, and from far away its handshake looks like
            # a queue. So a large window gets a margin as large, or it would hardly grow.
            wanted = on_their_way + max(QUEUED, on_their_way)
            self.size = int(min(wanted, ceiling, 2 * self.size, MOST))
        else:
            self.size = max(self.size // 2, FEWEST)
        self._round.clear()
        self._answers, self._was_full = 0, False
