"""Draining the nodes of one wave and bringing them back, in a trial."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from scheduler import Cause, Node, Pod
from scheduler.offline.diagnosis.causes import cause_among
from scheduler.offline.simulation import outages
from scheduler.offline.simulation.budgets import Account
from scheduler.offline.simulation.orders import SMALL_OUTAGE, Orders
from scheduler.offline.simulation.outages import Blocked
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.simulator import Simulation

_NO_ROOM = "the other nodes have no room for its pods"


class Emptied(NamedTuple):
    node: Node
    evicted: list[Pod]  # in their order
    down: dict[str, Cause]  # those that wait for the node to come back, by key
    at_risk: list[str]  # those that would find no node in another order
    paced_by: list[Account]

    @property
    def stays_cordoned(self) -> bool:
        return self.node.cordoned and not self.down


class Drainer:
    def __init__(self, simulation: Simulation, force: bool) -> None:
        self._simulation, self._cluster, self._force = simulation, simulation.cluster, force
        self._budgets, self._orders = simulation.budgets, Orders(simulation)

    def refusals(self, node: Node) -> list[Blocked]:
        """What stops a drain of this node whatever happens to the others."""
        found = outages.blocked_by_budgets(node, self._simulation)
        bare = [p for p in outages.to_evict(node, self._simulation) if is_alive(p) and not p.owner]
        if bare and not self._force:
            why = "a pod that has no controller would be lost, so a drain needs --force"
            found.append(_blocked(node, bare, why))
        return found

    def play(self, nodes: Sequence[Node]) -> tuple[list[Emptied], dict[str, list[Blocked]]]:
        """Within a trial, which is worth keeping only if no node has failed."""
        simulation, preempted_before = self._simulation, set(self._simulation.preempted)
        pods = {node.name: outages.to_evict(node, simulation) for node in nodes}
        allowed = {a: a.allowed for each in pods.values() for a in self._budgets.spending(each)}
        outages.take_out(nodes, outages.DRAINED, simulation)
        drain = partial(outages.drain, nodes, simulation)
        is_small = sum(map(len, pods.values())) <= SMALL_OUTAGE
        evicted, at_risk = self._orders.play(drain) if is_small else (drain(), [])
        by_node: dict[str, list[Pod]] = defaultdict(list)
        for pod in evicted:
            by_node[pod.node_name].append(pod)
        preemptors = {
            p.key for k, (_, p) in simulation.preempted.items() if k not in preempted_before
        }
        wave, failed = [], {}
        for node in nodes:
            own, spent = by_node[node.name], self._budgets.spending(pods[node.name])
            risky = [pod.key for pod in at_risk if pod.node_name == node.name]
            paced = [account for account, count in spent.items() if count > allowed[account]]
            wave.append(emptied := Emptied(node, own, self._down(node, own), risky, paced))
            if entries := self._failures(emptied, pods[node.name], preemptors, allowed):
                failed[node.name] = entries
        return wave, failed or self._bring_back(wave)

    def _down(self, node: Node, evicted: list[Pod]) -> dict[str, Cause]:
        """A pod may wait for its node only if it could not move even with the whole wave open."""
        simulation, nodes, down = self._simulation, self._cluster.nodes, {}
        for old in evicted:
            if old.owner and not simulation.node_of(old.key):
                others = nodes.present & ~nodes.named([node.name])
                if pod := simulation.pod(old.key):
                    down[old.key] = cause_among(pod, others, simulation)
                else:  # it is not made
                    is_tied = not (simulation.reach(old) & others).any()
                    down[old.key] = Cause.VOLUME if is_tied else Cause.RULES
        return down

    def _failures(
        self, emptied: Emptied, pods: list[Pod], preemptors: set[str], allowed: dict[Account, int]
    ) -> list[Blocked]:
        node, down, budgets = emptied.node, emptied.down, self._budgets
        if cramped := [p for p in pods if down.get(p.key) is Cause.ROOM or p.key in preemptors]:
            return [_blocked(node, cramped, _NO_ROOM)]
        lost = [pod for pod in emptied.evicted if not pod.owner]
        gone = budgets.spending([pod for pod in pods if pod.key in down] + lost)
        # kubectl evicts in any order, so those that stay down must leave some of the budget.
        stalled = [account for account in emptied.paced_by if gone[account] >= allowed[account]]
        entries = []
        for account in dict.fromkeys([*stalled, *budgets.spending(lost)]):
            keys = sorted(pod.key for pod in pods if account in budgets.of(pod))
            why = (
                f"PodDisruptionBudget {account.key} allows {allowed[account]} disruption(s), which "
                "pods that do not come back elsewhere would use up"
            )
            entries.append(Blocked(node.name, account.key, keys, why))
        return entries or outages.blocked_by_budgets(node, self._simulation)

    def _bring_back(self, wave: list[Emptied]) -> dict[str, list[Blocked]]:
        simulation, preempted_before = self._simulation, len(self._simulation.preempted)
        nodes = [e.node if e.stays_cordoned else outages.uncordoned(e.node) for e in wave]
        outages.bring_back(nodes, simulation)
        simulation.wake(key for each in wave for key in each.down)
        simulation.settle()
        why, failed = "a pod could neither move nor start there again; see `berth audit`", {}
        for each in (each for each in wave if each.down):
            waited = [pod for pod in each.evicted if pod.key in each.down]
            if stranded := [pod for pod in waited if not simulation.node_of(pod.key)]:
                failed[each.node.name] = [_blocked(each.node, stranded, why)]
            elif len(simulation.preempted) > preempted_before:
                failed[each.node.name] = [_blocked(each.node, waited, _NO_ROOM)]
        return failed


def _blocked(node: Node, pods: list[Pod], why: str) -> Blocked:
    return Blocked(node.name, None, sorted(pod.key for pod in pods), why)
