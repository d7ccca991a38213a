"""What the engine knows of a pod that is its to place, and of that pod's group."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from sys import maxsize

from scheduler.core.instructions import Status
from scheduler.core.states import BINDING, IN_FLIGHT, PREPARING, RESERVED, State
from scheduler.core.timing import Timing
from scheduler.framework.answers import Cause, Preemption
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile
from scheduler.model import Pod, PodGroup
from scheduler.model.groups import GroupStatus
from scheduler.model.pod import NATIVE_GROUP
from scheduler.state.events import Event, Invitation


@dataclass(eq=False, slots=True)
class QueuedPod:
    """One pod that is Berth's to schedule."""

    pod: Pod
    profile: Profile
    arrival: int
    since: float
    group: "Group | None" = None
    invitation: Invitation | None = None  # if it is another scheduler's pod
    timing: Timing = field(default_factory=Timing)
    state: State = State.NEW
    rank: tuple[float, ...] = ()
    attempts: int = 0
    failures: int = 0
    backoff_ends: float = 0.0
    heard: int = 0  # when it was last tried or told of an event, among the serials of placed pods
    has_lost_a_place: bool = False
    swept: bool = False
    deadline_warned: bool = False
    status: Status | None = None
    held_by: tuple[str, ...] = ()  # rules
    causes: frozenset[Cause] = frozenset()  # of its last refusal
    plan: Preemption | None = None
    topics: list[tuple[type[Event], Hashable, Plugin | None]] = field(default_factory=list)

    @property
    def is_prebound(self) -> bool:
        """It named its own node, and only what `pre_bind` does for it is Berth's business."""
        return bool(self.pod.node_name)


@dataclass(eq=False, slots=True)
class Group:
    key: str
    spec: PodGroup | None
    bound: set[str] = field(default_factory=set)
    succeeded: set[str] = field(default_factory=set)
    phases: dict[str, int] = field(default_factory=dict)
    members: dict[QueuedPod, None] = field(default_factory=dict)  # those not yet bound
    reserved: dict[QueuedPod, None] = field(default_factory=dict)  # of those, the ones with a node
    ready: int = 0  # of those, how many wait only for the rest
    binding: int = 0
    in_flight: int = 0  # of those, how many may have landed
    is_ours: bool = False  # it has had a member with one of our scheduler names
    rests_until: float = 0.0
    waiting_since: float | None = None

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def is_native(self) -> bool:
        return self.key.startswith(NATIVE_GROUP)

    @property
    def minimum(self) -> int:
        """Without its PodGroup no number of members is enough."""
        return self.spec.min_member if self.spec else maxsize

    @property
    def started(self) -> int:
        """Members that succeeded did their part, but a whole quorum of them was a past run."""
        return len(self.bound) + len(self.succeeded) % (self.minimum or 1)

    @property
    def placed(self) -> int:
        return self.started + len(self.reserved)

    @property
    def committed(self) -> int:
        return self.started + self.binding

    @property
    def is_half_bound(self) -> bool:
        return self.spec is not None and 0 < self.committed < self.minimum

    def preparing(self) -> list[QueuedPod]:
        """The members whose reservations can still be taken back."""
        has_any = len(self.reserved) > self.binding
        return [member for member in self.reserved if member.state in PREPARING] if has_any else []

    def moved(self, member: QueuedPod, old: State) -> None:
        new = member.state
        self.ready += (new is State.AWAITING_GROUP) - (old is State.AWAITING_GROUP)
        self.binding += (new in BINDING) - (old in BINDING)
        self.in_flight += (new in IN_FLIGHT) - (old in IN_FLIGHT)
        if new in RESERVED:
            self.reserved[member] = None
        else:
            self.reserved.pop(member, None)
        if new is State.DONE:
            del self.members[member]
        else:
            self.members[member] = None

    def status(self, spec: PodGroup) -> GroupStatus:
        running, succeeded, failed = (
            self.phases.get(p, 0) for p in ("Running", "Succeeded", "Failed")
        )
        members = sum(self.phases.values())
        if succeeded >= spec.min_member:
            phase = "Finished"
        elif running + succeeded >= spec.min_member:
            phase = "Running"
        elif failed and members - failed < spec.min_member <= members:
            phase = "Failed"
        else:
            phase = "Scheduling" if members >= spec.min_member else "Pending"
        return GroupStatus(phase, running, succeeded, failed)
