"""Who belongs to which PodGroup."""

from collections.abc import Iterable

from scheduler.containers.counting import bump
from scheduler.core.queued import Group
from scheduler.model import NativePodGroup, Pod, PodGroup
from scheduler.model.pod import NATIVE_GROUP
from scheduler.state.cluster import ClusterState


class Groups(dict[str, Group]):
    def __init__(self, cluster: ClusterState) -> None:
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
