"""The part of the engine's state that plugins and indexes get."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from scheduler.containers.arrays import Mask
from scheduler.model import Node, Pod
from scheduler.state.node_info import PodInfo

if TYPE_CHECKING:
    from scheduler.state.cluster import ClusterState


class Handle:
    def __init__(self, state: "ClusterState") -> None:
        # Bound once, since rules call these for every pod. `ClusterState` documents each.
        self._state = state
        self.nodes, self.pods, self.holds = state.nodes, state.pods, state.holds
        self.rules = state.rules
        self.objects, self.watched, self.index = state.objects, state.watched, state.index
        self.pods_on, self.selects = state.pods_on, state.selects
        self.has_attempt, self.is_node_gone = state.has_attempt, state.is_node_gone
        self.spend, self.emit, self.activate = state.spend, state.emit, state.activate
        self.call_at, self.cancel, self.invite = state.call_at, state.cancel, state.invite
        self.trial, self.on_undo, self.quietly = state.trial, state.on_undo, state.quietly
        self.add_pod, self.remove_pod = state.add_pod, state.remove_pod
        self.assume, self.assume_deleted = state.assume, state.assume_deleted
        self.retract = state.retract

    @property
    def now(self) -> float:
        """Seconds since the epoch. It stands still during a decision."""
        return self._state.now

    @property
    def scheduler_names(self) -> frozenset[str]:
        """Those of Berth's profiles."""
        return self._state.scheduler_names

    @property
    def in_trial(self) -> bool:
        return self._state.in_trial

    @property
    def fallback(self) -> int:
        """Which of its `Plugin.fallbacks` a plugin should try first; 0 for none."""
        return self._state.fallback

    def pod_named(self, name: str, namespace: str = "default") -> Pod | None:
        """Pending or placed. The name may be `namespace/name`."""
        return self.objects(Pod).get(name if "/" in name else f"{namespace}/{name}")

    def pods_labelled(self, labels: Mapping[str, str], namespace: str | None) -> list[PodInfo]:
        """Those with all of these labels that take room on a node. None is every namespace."""
        return self._state.labelled.having(labels, namespace)

    def try_to_place(self, pod: Pod, among: Mask) -> Node | None:
        """In a trial: schedules any pod on one of these nodes, until the trial ends."""
        return self._state.try_to_place(pod, among)

    def recheck(self, node_name: str) -> None:
        """Runs the filters again for the pods whose binds to this node are queued."""
        self._state.recheck(node_name)


def state_behind(handle: Handle) -> "ClusterState":
    return handle._state
