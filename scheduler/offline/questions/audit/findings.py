"""A finding, and what every check has at hand."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, TypeVar

from rich.progress import Progress

from scheduler.core.settings import Settings
from scheduler.model import Namespace, Node, Object, Pod
from scheduler.offline.questions.audit.spare_nodes import SpareNodes
from scheduler.offline.reading import Inventory
from scheduler.offline.records import Record, zone_of
from scheduler.offline.simulation.orders import Orders
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.rollouts import settled

T = TypeVar("T")
Severity = Literal["error", "warning"]
IGNORE = "berth.scheduler/audit-ignore"
CHECKS: dict[str, Severity] = {  # the worst first
    "stuck": "error",
    "cannot-restart": "error",
    "unreachable-volume": "warning",
    "quorum": "warning",
    "node-loss": "warning",
    "zone-loss": "warning",
    "budget": "warning",
}


class Finding(Record):
    check: str
    severity: Severity
    message: str
    pods: list[str]
    nodes: list[str]
    zone: str | None  # if it is about a zone
    claims: list[str]
    budgets: list[str]
    remedies: list[str]


def finding(
    check: str,
    message: str,
    pods: Iterable[Pod],
    remedies: Sequence[str],
    nodes: Iterable[str] | None = None,
    zone: str | None = None,
    claims: Sequence[str] = (),
    budgets: Sequence[str] = (),
) -> Finding:
    """The nodes are by default those of the pods."""
    pods = list(pods)
    names = sorted({pod.node_name for pod in pods} - {""} if nodes is None else nodes)
    keys = sorted(pod.key for pod in pods)
    return Finding(
        check, CHECKS[check], message, keys, names, zone, [*claims], [*budgets], [*remedies]
    )


class Subject:
    """The cluster once its pending pods have had their turn."""

    def __init__(
        self, inventory: Inventory, settings: Settings, namespace: str | None, progress: Progress
    ) -> None:
        self.inventory, self._namespace, self._progress = inventory, namespace, progress
        self.simulation = simulation = settled(inventory, settings, progress)
        self.cluster = simulation.cluster
        self.pending = simulation.waiting()
        self.running = [pod for pod in simulation.bound_to(self.cluster.nodes) if is_alive(pod)]
        simulation.skip_scores_in_trials()
        self.spare_nodes, self.orders = SpareNodes(simulation), Orders(simulation)
        self.silenced: set[tuple[str, str]] = set()
        self._ignored_by = cache(self._read_annotation)

    @cached_property
    def zones(self) -> dict[str, list[Node]]:
        """None in a cluster that has only one, and so cannot hope to survive its loss."""
        zones: dict[str, list[Node]] = {}
        for node in self.cluster.nodes:
            zones.setdefault(zone_of(node), []).append(node)
        return {zone: zones[zone] for zone in sorted(zones) if zone and len(zones) > 1}

    def track(self, items: Sequence[T], title: str) -> Iterator[T]:
        task = self._progress.add_task(title, total=len(items))
        yield from self._progress.track(items, task_id=task)
        self._progress.remove_task(task)

    def reports(self, check: str, item: Object) -> bool:
        """Unless an annotation on it, its workload or its namespace silences the check."""
        if self._namespace not in (None, item.namespace):
            return False
        carriers: list[Object | None] = [item, self.inventory.get(Namespace, item.namespace)]
        if isinstance(item, Pod) and (workload := self.simulation.controllers.of(item)):
            carriers.append(workload.stored)
        if any({check, "*"} & self._ignored_by(type(each), each.key) for each in carriers if each):
            self.silenced.add((check, item.key))
            return False
        return True

    def _read_annotation(self, kind: type[Object], key: str) -> set[str]:
        if kind is Pod:
            pod = self.inventory.get(Pod, key)
            annotations = pod.annotations if pod and IGNORE.encode() in pod.raw_annotations else {}
        else:
            annotations = (self.inventory.find(kind, key) or {})["metadata"].get(
                "annotations"
            ) or {}
        return set(str(annotations.get(IGNORE, "")).replace(",", " ").split())
