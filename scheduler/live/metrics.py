"""Prometheus metrics: kube-scheduler's stable ones under their own names, and Berth's."""

import time
from collections import Counter as Tally
from collections.abc import Iterator
from functools import cache
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.core.engine import Engine
from scheduler.core.observer import Observer
from scheduler.core.states import QUEUE_NAMES, State
from scheduler.plugins.rules import Rule
from scheduler.state.cluster import ClusterState


def _doubling(first: float, count: int) -> list[float]:
    return [first * 2**step for step in range(count)]


class Metrics(Observer):
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter, histogram = self._counter, self._histogram
        self._attempts = counter(
            "scheduler_schedule_attempts_total",
            "Attempts, by their result.",
            "profile",
            "result",
        )
        self._attempt_time = histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Time taken to decide on a pod or a group.",
            _doubling(0.001, 15),
            "profile",
            "result",
        )
        self._stage_time = histogram(
            "scheduler_framework_extension_point_duration_seconds",
            "Time taken by all the plugins of one extension point.",
            _doubling(0.0001, 12),
            "extension_point",
            "profile",
            "status",
        )
        self._incoming = counter(
            "scheduler_queue_incoming_pods_total",
            "Pods that entered a queue, by cause.",
            "event",
            "queue",
        )
        self._attempts_per_pod = histogram(
            "scheduler_pod_scheduling_attempts",
            "Attempts that a bound pod took.",
            _doubling(1, 5),
        )
        self._wait = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from a pod's first sight until it was seen bound.",
            _doubling(0.01, 20),
            "attempts",
        )
        self._preemptions = counter(
            "scheduler_preemption_attempts_total", "Searches for pods to evict."
        )
        self._victims = histogram(
            "scheduler_preemption_victims", "Victims chosen in one preemption.", _doubling(1, 7)
        )
        self._evictions = counter(
            "berth_rule_evictions_total", "Pods evicted by a rule other than preemption.", "rule"
        )
        self._bind_time = histogram(
            "berth_bind_duration_seconds",
            "Time taken by a bind, retries included.",
            _doubling(0.001, 17),
        )
        self._bind_retries = counter("berth_bind_retries_total", "Binds sent again.", "cause")
        self._bind_failures = counter("berth_bind_failures_total", "Binds refused for certain.")
        self._watch_restarts = counter(
            "berth_watch_restarts_total", "Watches that ended before their time.", "kind", "cause"
        )
        self._unreadable = counter(
            "berth_unreadable_objects_total", "Objects skipped as unreadable.", "kind"
        )
        self._rescues = counter(
            "berth_sweep_rescues_total", "Pods placed by the periodic sweep, which no event woke."
        )
        self.events_dropped = counter(
            "berth_events_dropped_total", "Events lost to a full backlog."
        )
        self.leader = Gauge(
            "berth_leader", "1 while this replica schedules.", registry=self.registry
        )
        self.placeholder_errors = counter(
            "berth_placeholder_errors_total", "Writes of placeholders that were refused."
        )
        about = "1 while the namespace for placeholders, or the right to write them, is missing."
        self.placeholders_unavailable = Gauge(
            "berth_placeholders_unavailable", about, registry=self.registry
        )
        self._child = cache(_labelled)  # labels() is slow for a call on every pod

    def follow(self, engine: Engine) -> None:
        self.registry.register(_Pending(engine))
        self.registry.register(_Plugins(engine.cluster))

    def stopwatch(self) -> float:
        return time.perf_counter()

    def queued(self, queue: str, cause: str) -> None:
        self._child(self._incoming, cause, queue).inc()

    def stage(self, profile: str, point: str, status: str, started: float) -> None:
        self._child(self._stage_time, point, profile, status).observe(time.perf_counter() - started)

    def attempted(self, profile: str, result: str, started: float) -> None:
        self._child(self._attempts, profile, result).inc()
        self._child(self._attempt_time, profile, result).observe(time.perf_counter() - started)

    def preempting(self, victims: int) -> None:
        self._preemptions.inc()
        if victims:
            self._victims.observe(victims)

    def evicted(self, rule: str | None) -> None:
        if rule:
            self._child(self._evictions, rule).inc()

    def scheduled(self, attempts: int, waited: float) -> None:
        self._attempts_per_pod.observe(attempts)
        self._child(self._wait, str(attempts) if attempts < 15 else "15+").observe(waited)

    def rescued_by_sweep(self) -> None:
        self._rescues.inc()

    def bind_retried(self, cause: str) -> None:
        self._child(self._bind_retries, cause).inc()

    def bind_ended(self, profile: str, started: float, failed: bool) -> None:
        self._bind_time.observe(time.perf_counter() - started)
        self.stage(profile, "Bind", "Error" if failed else "Success", started)
        if failed:
            self._bind_failures.inc()

    def watch_restarted(self, kind: str, cause: str) -> None:
        self._child(self._watch_restarts, kind, cause).inc()

    def unreadable(self, kind: str) -> None:
        self._child(self._unreadable, kind).inc()

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(name, about, labels, registry=self.registry)

    def _histogram(self, name: str, about: str, buckets: list[float], *labels: str) -> Histogram:
        return Histogram(name, about, labels, buckets=buckets, registry=self.registry)


def _labelled(metric: Counter | Histogram, *values: str) -> Any:
    return metric.labels(*values)


class _Pending(Collector):
    """Counted when scraped, so that they cost nothing in between."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now, pods = time.time(), self._engine.pods.values()
        pending = [queued for queued in pods if not queued.is_prebound]
        states = Tally(QUEUE_NAMES.get(queued.state) for queued in pending)
        queues = GaugeMetricFamily(
            "scheduler_pending_pods", "Pods in each queue.", labels=["queue"]
        )
        for name in dict.fromkeys(QUEUE_NAMES.values()):
            queues.add_metric([name], states[name])
        yield queues
        rules = Tally(rule for queued in pending for rule in queued.held_by)
        about = "Pods that only this rule of Berth's keeps pending."
        held = GaugeMetricFamily("berth_rule_held_pods", about, labels=["rule"])
        for rule in dict.fromkeys([*Rule, *rules]):
            held.add_metric([rule], rules[rule])
        yield held
        due = (
            max(e.pod.created, e.timing.not_before) for e in pending if e.state is not State.GATED
        )
        about = "Age of the oldest pending pod that no gate or delay holds."
        age = max(now - min(due, default=now), 0)
        yield GaugeMetricFamily("berth_oldest_pending_pod_age_seconds", about, age)
        about = "For how long the oldest reservation has waited for its volumes."
        wait = now - (self._engine.oldest_wait or now)
        yield GaugeMetricFamily("berth_oldest_volume_wait_age_seconds", about, wait)
        about, state = "Holds that are to be shown to kube-scheduler.", self._engine.placeholders
        placeholders = GaugeMetricFamily("berth_placeholders", about, labels=["state"])
        placeholders.add_metric(["shown"], len(state.wanted))
        placeholders.add_metric(["over_limit"], sum(map(len, state.over_limit.values())))
        yield placeholders


class _Plugins(Collector):
    def __init__(self, cluster: ClusterState) -> None:
        self._guard, self._faults = cluster.guard, cluster.faults

    def collect(self) -> Iterator[Metric]:
        about = "Errors in plugins' code."
        errors = CounterMetricFamily("berth_plugin_errors", about, labels=["plugin"])
        for plugin, count in self._guard.errors.items():
            errors.add_metric([plugin], count)
        yield errors
        about = "1 for each kind that a plugin needs and Berth may not read."
        forbidden = GaugeMetricFamily("berth_forbidden_kinds", about, labels=["kind"])
        for name in {kind.kind for kind in self._faults.forbidden}:
            forbidden.add_metric([name], 1)
        yield forbidden
        about = "1 for each index that has failed, so that the pods which need it wait."
        failed = GaugeMetricFamily("berth_failed_indexes", about, labels=["index"])
        for name in {type(e).__name__ for errors in self._faults.failures.values() for e in errors}:
            failed.add_metric([name], 1)
        yield failed
