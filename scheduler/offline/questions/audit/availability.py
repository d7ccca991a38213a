"""Workloads that one loss takes too much of, and budgets that no drain can get past."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple

from scheduler.model import Budget, Pod
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.offline.questions.audit.domains import Domains
from scheduler.offline.questions.audit.findings import Finding, Subject, finding
from scheduler.offline.questions.audit.voters import voters
from scheduler.offline.records import some
from scheduler.offline.simulation.budgets import Account
from scheduler.offline.simulation.pods import is_node_bound, is_ready


class _Quorum(NamedTuple):
    name: str
    pods: list[Pod]
    needed: int
    why: str
    budget: Budget | None = None


def quorum(subject: Subject) -> Iterator[Finding]:
    """What counts is the moment of the loss, even for pods that would come back elsewhere."""
    reported: set[frozenset[str]] = set()
    for each in _quorums(subject):
        healthy = list(filter(is_ready, each.pods))
        if (spare := len(healthy) - each.needed) < 0:
            if _is_reported("quorum", each.pods, each.budget, subject):
                yield _lost_already(each, len(healthy))
            continue
        excused: set[frozenset[str]] = set()
        for domains in (subject.zones, *subject.other_domains, subject.nodes):
            places: dict[str, list[Pod]] = defaultdict(list)
            for pod in healthy if any(map(domains.concerns, healthy)) else ():
                places[domains.value_of.get(pod.node_name, "")].append(pod)
            for value, pods in sorted(places.items()):
                if not value or len(pods) <= spare:
                    continue
                keys = frozenset(pod.key for pod in pods)
                can_spread = ceil(len(healthy) / len(domains.nodes)) <= spare
                if each.budget and not can_spread and domains is not subject.nodes:
                    excused |= {keys} if len(domains.nodes[value]) == 1 else set()  # its node too
                    continue
                is_new = keys not in reported and keys not in excused
                if is_new and _is_reported("quorum", pods, each.budget, subject):
                    reported.add(keys)
                    yield _one_loss_away(each, len(healthy), pods, domains, value, can_spread)


def _quorums(subject: Subject) -> Iterator[_Quorum]:
    for name, pods, count in voters(subject.simulation):
        yield _Quorum(name, pods, count // 2 + 1, f"a majority of {count} is")
    for account in subject.simulation.budgets.accounts.values():
        # One that never allows an eviction is a finding of its own.
        if account.desired and not (account.never_allows or account.lifted.by_node):
            name, budget = f"PodDisruptionBudget {account.key}", _budget_of(account, subject)
            yield _Quorum(name, [*account.pods.values()], account.desired, "it asks for", budget)


def _lost_already(quorum: _Quorum, healthy: int) -> Finding:
    ill = [pod for pod in quorum.pods if not (is_ready(pod) or pod.finished)]
    found = finding(
        "quorum",
        f"There are now {healthy} healthy pod(s) in {quorum.name}, "
        f"and {quorum.why} {quorum.needed}.",
        ill,
        [f"make {some(sorted(pod.key for pod in ill)) or 'the missing pods'} run and be ready"],
        budgets=[quorum.budget.key] if quorum.budget else [],
    )
    found.severity = "warning" if quorum.budget else "error"
    return found


def _one_loss_away(
    quorum: _Quorum, healthy: int, pods: list[Pod], domains: Domains, value: str, can_spread: bool
) -> Finding:
    remedies = [f"spread the replicas with a topology spread constraint on {domains.key}"]
    if any(pod.claims for pod in pods):
        remedies[0] += ", and rebuild a replica that its volume keeps there on a new volume"
    if not can_spread:
        kind = {HOSTNAME: "nodes", ZONE: "zones"}.get(domains.key, f"values of {domains.key}")
        remedies = [f"use more {kind}, since no spread over these would do"]
        remedies += ["loosen the budget, or silence this check on it"] if quorum.budget else []
    place: dict[str, Any] = domains.place(value)
    return finding(
        "quorum",
        f"Losing {domains.name(value)} would leave {quorum.name} with "
        f"{healthy - len(pods)} healthy pod(s), and {quorum.why} {quorum.needed}.",
        pods,
        remedies,
        budgets=[quorum.budget.key] if quorum.budget else [],
        **place,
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
        elif until := first.lifted.until:
            message = f"PodDisruptionBudget {first.key} allows no eviction until {until}."
            remedies = ["if that does not come by itself, see to it before the next drain"]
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
