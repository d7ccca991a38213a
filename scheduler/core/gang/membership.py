"""Who belongs to which PodGroup, and how far each group has come."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from sys import maxsize

from scheduler.containers.counting import bump
from scheduler.core.lifecycle import BINDING, IN_FLIGHT, PREPARING, RESERVED, QueuedPod, State
from scheduler.model import NativePodGroup, Pod, PodGroup
from scheduler.model.groups import GroupStatus
from scheduler.model.pod import NATIVE_GROUP
from scheduler.state.cluster import Cluster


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


class Groups(dict[str, Group]):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.labelled = 0  # how many are not native

    def count(self, pod: Pod, sign: int, ours: bool) -> Group | None:
        key = pod.group_key
        if key is None:
            return None
        group = self.get(key)
        if group is None:
            kind = NativePodGroup if pod.shape.pod_group else PodGroup
            spec = self._cluster.objects(kind).get(key.removeprefix(NATIVE_GROUP))
            group = self[key] = Group(key, spec)
            self.labelled += not group.is_native
        bump(group.phases, pod.phase, sign)
        group.is_ours |= ours
        if pod.node_name and not pod.terminating and pod.phase != "Failed":
            members = group.succeeded if pod.finished else group.bound
            (members.add if sign > 0 else members.discard)(pod.uid)
        return group

    def tidy(self, group: Group) -> None:
        if not group.phases and not group.members:
            del self[group.key]
            self.labelled -= not group.is_native

    def evicted_with(self, victims: Iterable[Pod]) -> list[Pod]:
        """The running members of the victims' groups, where a group may only be evicted whole."""
        whole = {
            group: None
            for victim in victims
            if (group := self.get(victim.group_key or ""))
            and isinstance(group.spec, NativePodGroup)
            and group.spec.is_evicted_whole
            and victim.uid in group.bound
        }
        placed = self._cluster.pods
        return [placed[uid].pod for group in whole for uid in sorted(group.bound) if uid in placed]
