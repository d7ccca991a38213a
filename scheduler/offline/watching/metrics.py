"""The metrics of `berth audit --every`."""

from collections import Counter as Tally

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from scheduler.offline.questions.audit import Audit
from scheduler.offline.questions.audit.findings import Finding


class Metrics:
    def __init__(self, interval: float) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"berth_audit_{name}", meaning, labels, registry=registry)

        self._findings = gauge(
            "findings",
            "Findings of the last audit. One that is about several namespaces counts in each.",
            "check",
            "severity",
            "namespace",
        )
        self._unjudged = gauge("unjudged", "Things that the last audit could not judge.")
        self._last_success = gauge(
            "last_success_timestamp_seconds", "When the last audit saw the cluster; 0 before that."
        )
        self._duration = gauge("duration_seconds", "How long the last audit took.")
        gauge("interval_seconds", "The value of --every.").set(interval)
        self.failures = Counter("berth_audit_failures", "Audits that failed.", registry=registry)

    def show(self, answer: Audit, read_at: float, duration: float) -> None:
        counts = Tally((f.check, f.severity, n) for f in answer.findings for n in _namespaces(f))
        self._findings.clear()
        for labels, count in counts.items():
            self._findings.labels(*labels).set(count)
        self._unjudged.set(len(answer.unjudged))
        self._last_success.set(read_at)
        self._duration.set(duration)


def _namespaces(finding: Finding) -> set[str]:
    keys = (*finding.pods, *finding.claims, *finding.budgets)
    return {key.rpartition("/")[0] for key in keys} or {""}
