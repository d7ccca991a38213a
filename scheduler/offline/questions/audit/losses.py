"""Pods that could move when a node, a zone or the like is lost, and would not run again."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum
from functools import partial
from typing import Any

from scheduler import Cause, Node, Pod, PodInfo
from scheduler.offline.diagnosis.causes import cause_among
from scheduler.offline.questions.audit.domains import Domains
from scheduler.offline.questions.audit.findings import Finding, Subject, finding
from scheduler.offline.questions.audit.spare_room import Loss
from scheduler.offline.records import amount, some, zone_of
from scheduler.offline.simulation.outages import LOST, lose, take_out
from scheduler.offline.simulation.pods import OtherCause


class _Harm(Enum):
    """What becomes of some pods, and what would help beside more nodes."""

    NO_ROOM = "would find no room elsewhere", "lower the requests of these pods, or of others"
    AT_RISK = (
        "would find no room elsewhere if other pods came first",
        "lower the requests of these pods, or of others",
    )
    HELD_BACK = (
        "would not be made again, since under OrderedReady an earlier replica must be ready first",
        "make the StatefulSet anew with podManagementPolicy: Parallel, if its replicas allow that",
    )
    NOT_EVICTED = (
        "would not be replaced, for tolerating an unreachable node for good",
        "give the toleration of node.kubernetes.io/unreachable a tolerationSeconds",
    )
    NOT_ADMITTED = (
        "would not be made again, as the API server would refuse it",
        "see `berth audit --check cannot-restart`",
    )


def node_loss(subject: Subject) -> Iterator[Finding]:
    nodes = list(subject.cluster.nodes)
    for node in subject.track(nodes if len(nodes) > 1 else [], "Losing each node"):
        if not subject.spare_nodes.can_lose(node):
            for harm, pods in _harms("node-loss", [node], subject):
                has_zone = zone_of(node) and any(pod.claims for pod in pods)
                more = f"add a node like {node.name}" + f" in zone {zone_of(node)}" * bool(has_zone)
                yield _finding("node-loss", node.name, harm, pods, more, nodes=[node.name])


def zone_loss(subject: Subject) -> Iterator[Finding]:
    return _losing_each("zone-loss", subject.zones, "add nodes in the other zones", subject)


def domain_loss(subject: Subject) -> Iterator[Finding]:
    for domains in subject.other_domains:
        more = f"add nodes with other values of {domains.key}"
        yield from _losing_each("domain-loss", domains, more, subject)


def _losing_each(check: str, domains: Domains, more: str, subject: Subject) -> Iterator[Finding]:
    for value, nodes in subject.track(list(domains.nodes.items()), f"Losing each {domains.key}"):
        is_of_concern = any(map(domains.concerns, subject.simulation.bound_to(nodes)))
        if is_of_concern and not Loss(nodes, subject.spare_nodes, subject.simulation).is_harmless():
            for harm, pods in _harms(check, nodes, subject):
                if own := list(filter(domains.concerns, pods)):
                    yield _finding(
                        check, domains.name(value), harm, own, more, **domains.place(value)
                    )


def _finding(
    check: str, lost: str, harm: _Harm, pods: list[Pod], more_nodes: str, **place: Any
) -> Finding:
    outcome, remedies = harm.value[0], [harm.value[1]]
    if harm in (_Harm.NO_ROOM, _Harm.AT_RISK):
        outcome, remedies = outcome + _size(pods), [more_nodes, *remedies]
        if all(pod.priority == 0 for pod in pods):
            remedies.append("give the pods that matter a higher priority than the rest")
    message = f"If {lost} were lost, {some(sorted(pod.key for pod in pods))} {outcome}."
    return finding(check, message, pods, remedies, **place)


def _size(pods: list[Pod]) -> str:
    totals = {name: sum(pod.requests.get(name, 0) for pod in pods) for name in ("cpu", "memory")}
    units = {"cpu": "CPU", "memory": "of memory"}
    asked = [f"{amount(name, n)} {units[name]}" for name, n in totals.items() if n]
    return f", for {' and '.join(asked)}" if asked else ""


def _harms(check: str, lost: Sequence[Node], subject: Subject) -> Iterator[tuple[_Harm, list[Pod]]]:
    simulation, preempted_before = subject.simulation, set(subject.simulation.preempted)
    with simulation.trial():
        take_out(lost, LOST, simulation)
        displaced, at_risk = subject.orders.play(partial(lose, lost, simulation))
        victims = [v for key, (v, _) in simulation.preempted.items() if key not in preempted_before]
        harmed = _Aftermath(subject, displaced).harms(victims)
    harmed[_Harm.AT_RISK] = at_risk
    for harm in _Harm:
        # A negative priority marks a pod that is only there to keep room for others.
        if pods := [p for p in harmed[harm] if p.priority >= 0 and subject.reports(check, p)]:
            yield harm, pods


class _Aftermath:
    """Sorts out the pods that their own disks or rules keep down, which is how they are meant."""

    def __init__(self, subject: Subject, displaced: list[Pod]) -> None:
        self._simulation, self._cluster = subject.simulation, subject.cluster
        self._working = subject.simulation.working_nodes()
        self._stranded = [pod for pod in displaced if not subject.simulation.node_of(pod.key)]
        self._displaced = displaced

    def harms(self, victims: list[Pod]) -> dict[_Harm, list[Pod]]:
        simulation, harmed = self._simulation, defaultdict(list)
        causes: dict[Hashable, Cause] = {}
        barred = []
        for old in self._stranded:
            pod, why = simulation.pod(old.key), simulation.controllers.why_not_made(old.key)
            if old.claims and not (simulation.reach(old) & self._working).any():
                continue
            if why and (why.waits_for or why.cause is OtherCause.ADMISSION):
                harmed[_Harm.HELD_BACK if why.waits_for else _Harm.NOT_ADMITTED].append(old)
            elif pod and pod.node_name:
                harmed[_Harm.NOT_EVICTED] += [old] if old.owner else []
            elif pod:
                if (kind := pod.signature) not in causes:
                    causes[kind] = cause_among(pod, self._working, simulation)
                harmed[_Harm.NO_ROOM] += [old] if causes[kind] is Cause.ROOM else []
                barred += [old] if causes[kind] is not Cause.ROOM else []
        harmed[_Harm.NO_ROOM] += self._crowded_out(barred)
        stranded = {pod.key for pod in self._stranded}
        harmed[_Harm.NO_ROOM] += [
            pod for pod in victims if pod.key not in stranded and not simulation.node_of(pod.key)
        ]
        return harmed

    def _crowded_out(self, barred: list[Pod]) -> Iterator[Pod]:
        """Those that would fit, but for where the displaced pods of other workloads have gone."""
        simulation, cluster = self._simulation, self._cluster
        with cluster.trial():
            siblings: dict[object, list[PodInfo]] = defaultdict(list)
            for old in self._displaced if barred else ():
                if simulation.node_of(old.key) and (pod := simulation.pod(old.key)):
                    siblings[simulation.controllers.of(pod)].append(cluster.remove_pod(pod.uid))
            fits: dict[Hashable, bool] = {}
            for old in barred:
                pod = simulation.inventory.objects(Pod)[old.key]
                if (kind := pod.signature) not in fits:
                    with cluster.trial():
                        for info in siblings[simulation.controllers.of(pod)]:
                            cluster.add_pod(info)
                        fits[kind] = simulation.verdict(pod).fits
                if fits[kind]:
                    yield old
