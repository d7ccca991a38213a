"""What would hurt, before it does."""

from collections.abc import Callable, Collection, Iterable, Sequence

from rich.progress import Progress

from scheduler.core.settings import Settings
from scheduler.offline.questions.audit import availability, losses, placement, storage
from scheduler.offline.questions.audit.findings import CHECKS, Finding, Subject
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.inventory import Unjudged
from scheduler.offline.records import Record

_RUN: dict[str, Callable[[Subject], Iterable[Finding]]] = {
    "stuck": placement.stuck,
    "cannot-restart": placement.cannot_restart,
    "unreachable-volume": storage.unreachable_volumes,
    "stale-volume": storage.stale_volumes,
    "unclaimed-data": storage.unclaimed_data,
    "held-device": storage.held_devices,
    "node-loss": losses.node_loss,
    "zone-loss": losses.zone_loss,
    "domain-loss": losses.domain_loss,
    "quorum": availability.quorum,
    "budget": availability.budgets,
}


class Audit(Record):
    checks: list[str]
    nodes: int
    pods: int
    errors: int
    warnings: int
    silenced: int
    findings: list[Finding]
    unjudged: list[Unjudged]
    notes: list[str]


def audit(
    checks: Collection[str],
    namespace: str | None,
    domain_keys: Sequence[str],
    inventory: Inventory,
    settings: Settings,
    progress: Progress,
) -> tuple[Audit, Subject]:
    """The worst findings come first. With a namespace, only those about it are reported."""
    subject = Subject(inventory, settings, namespace, domain_keys, progress)
    chosen = [check for check in CHECKS if check in checks]
    findings = [finding for check in chosen for finding in _RUN[check](subject)]
    findings.sort(
        key=lambda f: (
            f.severity,
            chosen.index(f.check),
            bool(f.budgets),
            f.zone is None,
            -len(f.pods),
        )
    )
    errors = sum(finding.severity == "error" for finding in findings)
    answer = Audit(
        checks=chosen,
        nodes=subject.cluster.nodes.count,
        pods=len(subject.running) + len(subject.pending),
        errors=errors,
        warnings=len(findings) - errors,
        silenced=len(subject.silenced),
        findings=findings,
        unjudged=inventory.unjudged,
        notes=inventory.notes,
    )
    return answer, subject
