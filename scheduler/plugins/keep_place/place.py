"""One kept place, and the time that it has left."""

from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from scheduler import Hold, Object, Pod

RULE = "keep-place"
KEEP_FOR = 120.0  # seconds, by default
LONGEST_ORDINAL_WAIT = 3600.0


class Pause(Enum):
    """Why the successor cannot come now."""

    CLOSED_NODE = auto()
    LOWER_ORDINAL = auto()


@dataclass(slots=True)
class Countdown:
    """It runs only while the successor could come."""

    left: float
    since: float
    pause: Pause | None = None
    ordinal_wait_left: float = LONGEST_ORDINAL_WAIT

    def switch(self, pause: Pause | None, now: float, settling: float) -> float:
        """Returns when to look again. A lower ordinal that is ready takes `settling` to count."""
        if self.pause is None:
            self.left -= now - self.since
        elif self.pause is Pause.LOWER_ORDINAL:
            self.ordinal_wait_left -= now - self.since
            extra = 0 if pause else max(min(settling, self.ordinal_wait_left), 0)
            self.left, self.ordinal_wait_left = self.left + extra, self.ordinal_wait_left - extra
        is_overdue = pause is Pause.LOWER_ORDINAL and self.ordinal_wait_left < 0.001
        self.pause, self.since = None if is_overdue else pause, now
        if self.pause is Pause.CLOSED_NODE:
            return inf
        return now + (self.ordinal_wait_left if self.pause else self.left)

    @property
    def is_over(self) -> bool:
        return self.left < 0.001


@dataclass(eq=False, slots=True)
class Place:
    pod: Pod  # that has it, or had it
    node_name: str
    claims: tuple[str, ...]  # it is kept for the next pod that names any of these
    devices: tuple[Object, ...] = ()  # the pod's ResourceClaims, as they were while it ran
    countdown: Countdown | None = None  # from when the pod has left
    hold: Hold | None = None  # likewise
    intruders: set[str] = field(default_factory=set)  # that other schedulers put there, by UID

    @property
    def key(self) -> str:
        """Its hold's. It is the same for every leader, and so is its placeholder's name."""
        return f"{RULE} {self.claims[0]}"
