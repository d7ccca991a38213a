"""Workloads that one loss takes too much of, and budgets that no drain can get past."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from scheduler.model import Budget, Pod
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.offline.questions.audit.findings import Finding, Subject, finding
from scheduler.offline.reading.inventory import WorkloadName
from scheduler.offline.records import some, zone_of
from scheduler.offline.simulation.budgets import Account
from scheduler.offline.simulation.pods import is_node_bound, is_ready


class _Quorum(NamedTuple):
    name: str
    pods: list[Pod]  # the healthy ones
    needed: int
    why: str
    budget: Budget | None = None


def quorum(subject: Subject) -> Iterator[Finding]:
    """What counts is the moment of the loss, even for pods that would come back elsewhere."""
    zones = {node.name: zone_of(node) for nodes in subject.zones.values() for node in nodes}
    reported: set[frozenset[str]] = set()
    for each in _quorums(subject) if subject.cluster.nodes.count > 1 else ():
        spare = len(each.pods) - each.needed
        places: dict[tuple[bool, str], list[Pod]] = defaultdict(list)
        for pod in each.pods if spare >= 0 else ():
            places[False, zones.get(pod.node_name, "")].append(pod)
            places[True, pod.node_name].append(pod)
        for (is_node, place), pods in sorted(places.items()):
            keys = frozenset(pod.key for pod in pods) if place and len(pods) > spare else None
            if keys and keys not in reported and _is_reported("quorum", pods, each.budget, subject):
                reported.add(keys)
                domains = subject.cluster.nodes.count if is_node else len(subject.zones)
                yield _quorum_finding(each, pods, place, is_node, domains)


def _quorums(subject: Subject) -> Iterator[_Quorum]:
    for account in subject.simulation.budgets.accounts.values():
        if account.desired and not account.never_allows:  # which is a finding of its own
            healthy = list(filter(is_ready, account.pods.values()))
            name, budget = f"PodDisruptionBudget {account.key}", _budget_of(account, subject)
            yield _Quorum(name, healthy, account.desired, "it asks for", budget)
    members: dict[WorkloadName, list[Pod]] = defaultdict(list)
    for pod in subject.running:
        if pod.owner and pod.owner[0] == "StatefulSet" and is_ready(pod):
            members[WorkloadName(pod.namespace, *pod.owner)].append(pod)
    for workload, healthy in members.items():
        if (replicas := subject.simulation.controllers.called(workload).replicas) >= 3:
            yield _Quorum(str(workload), healthy, replicas // 2 + 1, f"a majority of {replicas} is")


def _quorum_finding(
    quorum: _Quorum, pods: list[Pod], place: str, is_node: bool, domains: int
) -> Finding:
    key = HOSTNAME if is_node else ZONE
    remedies = [f"spread the replicas with a topology spread constraint on {key}"]
    if any(pod.claims for pod in pods):
        remedies[0] += ", and rebuild a replica that its volume keeps there on a new volume"
    if len(quorum.pods) - ceil(len(quorum.pods) / domains) < quorum.needed:  # even if spread evenly
        remedies = [
            f"use more {'nodes' if is_node else 'zones'}, since no spread over these would do"
        ]
        remedies += ["loosen the budget, or silence this check on it"] if quorum.budget else []
    return finding(
        "quorum",
        f"Losing {place if is_node else f'zone {place}'} would leave {quorum.name} with "
        f"{len(quorum.pods) - len(pods)} healthy pod(s), and {quorum.why} {quorum.needed}.",
        pods,
        remedies,
        zone=None if is_node else place,
        budgets=[quorum.budget.key] if quorum.budget else [],
    )


def budgets(subject: Subject) -> Iterator[Finding]:
    ledger = subject.simulation.budgets
    guarded: dict[tuple[Account, ...], list[Pod]] = defaultdict(list)
    for pod in subject.running if ledger.accounts else ():
        if not is_node_bound(pod) and (accounts := ledger.of(pod)):  # a drain leaves the others
            for key in {accounts, *((account,) for account in accounts)}:
                guarded[key].append(pod)
    for accounts, pods in sorted(guarded.items(), key=lambda pair: [a.key for a in pair[0]]):
        first, keys = accounts[0], [account.key for account in accounts]
        if len(accounts) > 1:
            message = (
                f"The Eviction API refuses {some(sorted(pod.key for pod in pods))}, which "
                f"several budgets select: {' and '.join(keys)}."
            )
            remedies = ["narrow the selectors so that each pod has one budget"]
        elif first.never_allows:
            why = first.flaw or f"it needs {first.desired} healthy pod(s) of {first.expected}"
            message = f"PodDisruptionBudget {first.key} can never allow an eviction: {why}."
            remedies = ["use maxUnavailable: 1", "add a replica"]
            remedies = ["give minAvailable as a whole number"] if first.flaw else remedies
        else:
            continue
        if all(_is_reported("budget", pods, _budget_of(a, subject), subject) for a in accounts):
            yield finding("budget", message, pods, remedies, budgets=keys)


def _budget_of(account: Account, subject: Subject) -> Budget:
    return subject.inventory.objects(Budget)[account.key]


def _is_reported(check: str, pods: Sequence[Pod], budget: Budget | None, subject: Subject) -> bool:
    if budget and not subject.reports(check, budget):
        return False
    return any(subject.reports(check, pod) for pod in pods)
