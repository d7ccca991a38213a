"""The cluster's pods as the watch shows them, and how their workloads are doing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from scheduler.model import Pod, PodSet, decode
from scheduler.offline.reading.kinds import WORKLOAD_KINDS
from scheduler.offline.reading.mirror import Mirror
from scheduler.offline.records import some
from scheduler.offline.simulation.conditions import about_filters
from scheduler.offline.simulation.pods import is_alive, is_node_bound, is_ready
from scheduler.offline.simulation.workloads.interchangeable import TEMPLATE_HASH

_SCALED = {kind.kind: kind for kind in WORKLOAD_KINDS if issubclass(kind, PodSet)}


def is_serving(pod: Pod) -> bool:
    """A simulation takes a pod to be ready once it has a node. Here its kubelet must say so."""
    return is_ready(pod) and pod.phase == "Running"


def workload_of(pod: Pod) -> str:
    """As `Kind namespace/name`. Empty unless the pod is to be made again and kept running."""
    if pod.owner is None or is_node_bound(pod) or not pod.shape.always_restarts:
        return ""
    kind, name = pod.owner
    prefix, _, suffix = name.rpartition("-")
    if kind == "ReplicaSet" and pod.labels.get(TEMPLATE_HASH) == suffix:
        kind, name = "Deployment", prefix
    return f"{kind} {pod.namespace}/{name}"


class Grouped:
    def __init__(self, group_of: Callable[[Pod], Hashable]) -> None:
        self._group_of = group_of
        self._groups: dict[Hashable, dict[str, Pod]] = defaultdict(dict)

    def __getitem__(self, group: Hashable) -> list[Pod]:
        return list(self._groups[group].values()) if group in self._groups else []

    def change(self, old: Pod | None, new: Pod | None) -> None:
        if old and (group := self._group_of(old)):
            del self._groups[group][old.key]
            if not self._groups[group]:
                del self._groups[group]
        if new and (group := self._group_of(new)):
            self._groups[group][new.key] = new


class Pods:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self.by_key: dict[str, Pod] = {}
        self.by_node, self.by_workload = Grouped(lambda pod: pod.node_name), Grouped(workload_of)
        self._groupings = [self.by_node, self.by_workload]
        mirror[Pod].listeners.append(self._changed)

    @contextmanager
    def grouped(self, group_of: Callable[[Pod], Hashable]) -> Iterator[Grouped]:
        grouping = Grouped(group_of)
        for pod in self.by_key.values():
            grouping.change(None, pod)
        self._groupings.append(grouping)
        try:
            yield grouping
        finally:
            self._groupings.remove(grouping)

    def json(self, pod: Pod) -> bytes:
        return self._mirror[Pod].objects[pod.key]

    def to_evict(self, node_name: str) -> list[Pod]:
        return [pod for pod in self.by_node[node_name] if not is_node_bound(pod)]

    def count(self, workload: str, holds: Callable[[Pod], object] = is_serving) -> int:
        return sum(bool(holds(pod)) for pod in self.by_workload[workload])

    def short(
        self,
        before: Mapping[str, int],
        holds: Callable[[Pod], object] = is_serving,
        keys: Collection[str] = (),
    ) -> str:
        """What keeps these workloads from having as many such pods as before; empty if nothing.

        It must also hold for any pod with one of these `keys`.
        """
        late = [pod for pod in map(self.by_key.get, keys) if pod and not holds(pod)]
        reasons = dict.fromkeys(map(_state, filter(workload_of, late)))
        for workload, count in before.items():
            found = self.count(workload, holds)
            if found < count and found < (wanted := min(count, self._replicas(workload, count))):
                others = (p for p in self.by_workload[workload] if not (holds(p) or p.finished))
                unmade = f"{workload} has made only {found} of its {wanted} pods"
                reasons |= dict.fromkeys([*map(_state, others)] or [unmade])
        return some(list(reasons))

    def _replicas(self, workload: str, otherwise: int) -> int:
        """It may have been scaled down or deleted meanwhile."""
        name, _, key = workload.partition(" ")
        if (kind := _SCALED.get(name)) is None or self._mirror.lacks(kind):
            return otherwise
        if (json := self._mirror[kind].objects.get(key)) is None:
            return 0
        ordinals = decode(kind, json).ordinals
        return otherwise if ordinals is None else len(ordinals)

    def _changed(self, key: str, json: bytes | None) -> None:
        old = self.by_key.pop(key, None)
        for grouping in self._groupings:
            grouping.change(old, None)
        if json is not None:
            new = self.by_key[key] = decode(Pod, json)
            for grouping in self._groupings:
                grouping.change(None, new)


def states(pods: Iterable[Pod]) -> str:
    return some(sorted(map(_state, pods)))


def _state(pod: Pod) -> str:
    if not is_alive(pod):
        return f"{pod.key} {'is still terminating' if pod.terminating else 'has ended'}"
    if not pod.node_name:
        said = pod.unscheduled and about_filters(pod.unscheduled.message)
        return f"{pod.key} has no node" + (f" ({said})" if said else "")
    return f"{pod.key} is not ready" if pod.phase == "Running" else f"{pod.key} has not started"
