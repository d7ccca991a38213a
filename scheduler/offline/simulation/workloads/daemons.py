"""DaemonSets: a pod for each node that their selector and tolerations allow."""

from collections.abc import Collection, Iterable
from functools import cached_property

import msgspec

from scheduler.memory.server import Json, Manifest, merged
from scheduler.model import Node, Pod, decode
from scheduler.model.selectors import NODE_NAME
from scheduler.offline.reading.kinds import DaemonSet
from scheduler.offline.reading.pods import require_within_limit
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.workloads.base import REVISION, Strategy, Vacancy, Workload
from scheduler.offline.simulation.workloads.spec import share

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


def target_node(pod: Pod) -> str:
    """The node that a DaemonSet's pod has, or is meant for."""
    needs = (need for term in pod.shape.affinity.nodes.terms for need in term.requirements)
    named = (name for need in needs if need[:2] == (NODE_NAME, "In") for name in need.values)
    return pod.node_name or next(named, "")


class DaemonPods(Workload):
    kind = DaemonSet
    revision_label = REVISION

    @property
    def replicas(self) -> int:
        return len(self.pods()) + len(self.vacancies)

    def counts(self, pod: Pod) -> bool:
        return is_alive(pod) or (self.has_template and not pod.finished)

    def scale(self) -> None:
        super().scale()
        self.cover(self._inventory.objects(Node))

    def cover(self, node_names: Iterable[str]) -> None:
        covered = set(map(target_node, self._inventory.pods_of(self.name)))
        covered |= {vacancy.node_name for vacancy in self.vacancies.values()}
        nodes = self._inventory.objects(Node)
        bare = [n for n in node_names if n not in covered and self._belongs_on(nodes[n])]
        require_within_limit(len(bare), self._inventory)
        for name in bare:
            key = f"{self.name.key}-{name}"
            self.want(self.free_key() if self._is_taken(key) else key, Vacancy(node_name=name))

    def give_up(self, node_names: Collection[str]) -> None:
        """It wants no pod on a node that is lost."""
        for key in [key for key, each in self.vacancies.items() if each.node_name in node_names]:
            self.want(key, None)

    def strategy(self, restarts: bool) -> Strategy:
        if self._spec.policy.type == "OnDelete":
            return Strategy("OnDelete")
        total, limits, field = self.replicas, self._spec.limits, "spec.updateStrategy.rollingUpdate"
        surge = share(limits.max_surge, total, f"{field}.maxSurge")
        unavailable = share(limits.max_unavailable, total, f"{field}.maxUnavailable", 1)
        return Strategy("RollingUpdate", surge, 0 if surge else max(unavailable, 1))

    def _makes_a_copy(self, pod: Pod, json: Json) -> bool:
        return False  # the pod may not name its node in its affinity

    def _manifest_for(self, name: str, vacancy: Vacancy) -> Manifest:
        """Its required node affinity becomes the node's name."""
        node_name = target_node(vacancy.old) if vacancy.old else vacancy.node_name
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
        affinity = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [term]}}}
        pod = super()._manifest_for(name, vacancy)
        return pod | {"spec": merged(pod["spec"], {"affinity": affinity})}

    def _surplus(self) -> list[Pod]:
        homes = ((pod, self._inventory.get(Node, target_node(pod))) for pod in self.pods())
        return [pod for pod, node in homes if node and not self._belongs_on(node, is_there=True)]

    def _belongs_on(self, node: Node, is_there: bool = False) -> bool:
        pod, effects = self._sample, ("NoExecute",) if is_there else ("NoExecute", "NoSchedule")
        return (
            pod.node_name in ("", node.name)
            and pod.shape.node_selector.matches(node.name, node.labels)
            and all(pod.tolerates(taint) for taint in node.taints if taint.effect in effects)
        )

    @cached_property
    def _sample(self) -> Pod:
        manifest = super()._manifest_for(self.name.name, Vacancy())
        if not self.has_template:
            manifest = _without_node_affinity(manifest)
        return decode(Pod, msgspec.json.encode(manifest))

    def _comparable(self) -> Manifest:
        return _without_node_affinity(super()._comparable())

    def _from_template(self, name: str, template: Manifest | None = None) -> Manifest:
        pod = super()._from_template(name, template)
        pod["metadata"]["labels"][REVISION] = self._revision
        on_host = {"network-unavailable": "NoSchedule"} if pod["spec"].get("hostNetwork") else {}
        pod["spec"].setdefault("tolerations", []).extend(
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
            for key, effect in (_TOLERATED | on_host).items()
        )
        return pod


def _without_node_affinity(pod: Manifest) -> Manifest:
    changed: Manifest = merged(pod, {"spec": {"affinity": {"nodeAffinity": {_REQUIRED: None}}}})
    return changed
