"""A finding, and what every check has at hand."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, TypeVar

from rich.progress import Progress

from scheduler.core.settings import Settings
from scheduler.model import Namespace, Object, Pod
from scheduler.offline.questions.audit.domains import failure_domains
from scheduler.offline.questions.audit.spare_nodes import SpareNodes
from scheduler.offline.reading import Inventory
from scheduler.offline.records import Record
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
    "stale-volume": "warning",
    "unclaimed-data": "warning",
    "held-device": "warning",
    "quorum": "warning",
    "node-loss": "warning",
    "zone-loss": "warning",
    "domain-loss": "warning",
    "budget": "warning",
}


class Finding(Record):
    check: str
    severity: Severity
    message: str
    pods: list[str]
    nodes: list[str]
    zone: str | None  # if it is about a zone
    domain: str | None  # or about the nodes with some other label, as LABEL=VALUE
    claims: list[str]
    budgets: list[str]
    remedies: list[str]


def finding(
    check: str,
    message: str,
    pods: Iterable[Pod | str],
    remedies: Sequence[str],
    nodes: Iterable[str] | None = None,
    zone: str | None = None,
    domain: str | None = None,
    claims: Sequence[str] = (),
    budgets: Sequence[str] = (),
) -> Finding:
    """A pod that does not exist is given by its key. The nodes are by default those of the pods."""
    pods = list(pods)
    homes = {pod.node_name for pod in pods if isinstance(pod, Pod)} - {""}
    keys = sorted(pod.key if isinstance(pod, Pod) else pod for pod in pods)
    about = keys, sorted(homes if nodes is None else nodes), zone, domain, [*claims], [*budgets]
    return Finding(check, CHECKS[check], message, *about, [*remedies])


class Subject:
    """The cluster once its pending pods have had their turn."""

    def __init__(
        self,
        inventory: Inventory,
        settings: Settings,
        namespace: str | None,
        domain_keys: Sequence[str],
        progress: Progress,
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
        self.zones, *self.other_domains, self.nodes = failure_domains(domain_keys, simulation)

    @cached_property
    def users(self) -> dict[str, list[Pod]]:
        """By the key of a claim."""
        users: dict[str, list[Pod]] = {}
        for pod in (*self.running, *self.pending):
            for use in pod.claims:
                users.setdefault(use.key, []).append(pod)
        return users

    def track(self, items: Sequence[T], title: str) -> Iterator[T]:
        task = self._progress.add_task(title, total=len(items))
        yield from self._progress.track(items, task_id=task)
        self._progress.remove_task(task)

    def reports(self, check: str, item: Object) -> bool:
        """Unless an annotation on it, its workload or its namespace silences the check."""
        workload = self.simulation.controllers.of(item) if isinstance(item, Pod) else None
        stored = workload.stored if workload else None
        return self.reports_in(check, item.namespace, item.key, item, stored)

    def reports_in(self, check: str, namespace: str, key: str, *carriers: Object | None) -> bool:
        if self._namespace not in (None, namespace):
            return False
        carriers += (self.inventory.get(Namespace, namespace),)
        if any({check, "*"} & self._ignored_by(type(each), each.key) for each in carriers if each):
            self.silenced.add((check, key))
            return False
        return True

    def _read_annotation(self, kind: type[Object], key: str) -> set[str]:
        if kind is Pod:
            pod = self.inventory.get(Pod, key)
            annotations = pod.annotations if pod and IGNORE.encode() in pod.raw_annotations else {}
        else:
            metadata = (self.inventory.find(kind, key) or {})["metadata"]
            annotations = metadata.get("annotations") or {}
        return set(str(annotations.get(IGNORE, "")).replace(",", " ").split())
