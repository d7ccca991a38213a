"""Draining the nodes of one wave and bringing them back, in a trial."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scheduler import Cause, Node, Pod
from scheduler.offline.questions.drain_plan.data_loss import LEAVES_HOST_PATH, host_path_data
from scheduler.offline.questions.drain_plan.default_budgets import DefaultBudget, DefaultBudgets
from scheduler.offline.questions.drain_plan.evictions import Evicted, Evictions
from scheduler.offline.questions.drain_plan.options import Options
from scheduler.offline.simulation import outages
from scheduler.offline.simulation.budgets import Account
from scheduler.offline.simulation.new_nodes import add_copies
from scheduler.offline.simulation.outages import Blocked
from scheduler.offline.simulation.pods import is_ready
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.instance_manager import InstanceManagerPod

AnyBudget = Account | DefaultBudget
_NO_ROOM = "the other nodes have no room for its pods"


class Emptied(NamedTuple):
    nodes: Sequence[Node]
    evicted: Evicted
    paced_by: set[str]
    stay_cordoned: set[str]
    failed: dict[str, list[Blocked]]  # by the node's name


class Drainer:
    def __init__(self, simulation: Simulation, options: Options) -> None:
        self._simulation, self._options = simulation, options
        self._budgets, self.defaults = simulation.budgets, DefaultBudgets(simulation)
        self._evictions = Evictions(simulation, self.defaults)

    def spending(self, pods: Sequence[Pod]) -> Counter[AnyBudget]:
        spent: Counter[AnyBudget] = Counter()
        for pod in filter(is_ready, pods):
            for account in self._budgets.of(pod):
                spent[account] += 1
            if default := self.defaults.of(pod):
                spent[default] += 1
        return spent

    def refusals(self, node: Node) -> list[Blocked]:
        """The evictions from it that a budget would refuse now."""
        found = outages.blocked_by_budgets(node, self._simulation)
        refused = defaultdict(list)
        for pod in outages.to_evict(node, self._simulation):
            if default := self.defaults.refusal(pod):
                refused[default].append(pod)
        for default, pods in refused.items():
            found.append(_blocked(node, pods, default.why(default.healthy, default.size), True))
        return found

    def play(self, nodes: Sequence[Node], may_lack_room: bool = False) -> Emptied:
        """Within a trial, which is worth keeping only if no node has failed."""
        simulation = self._simulation
        pods = {node.name: outages.to_evict(node, simulation) for node in nodes}
        spent = {name: self.spending(own) for name, own in pods.items()}
        allowed = {budget: _to_one_node(budget) for each in spent.values() for budget in each}
        paced = {b for each in spent.values() for b, count in each.items() if count > allowed[b]}
        everyone = [pod for own in pods.values() for pod in own]
        on_host = {
            pod.key: host_path_data(pod, simulation.inventory.json(pod), self._options)
            for pod in everyone
            if pod.has_node_files
        }
        outages.take_out(nodes, outages.DRAINED, simulation)
        evicted = self._evictions.play(nodes, everyone)
        failed = {}
        for node in nodes:
            if entries := self._failures(node, pods[node.name], evicted, allowed, may_lack_room):
                failed[node.name] = entries
        awaited = {pod.node_name for pod in evicted.pods if pod.key in evicted.down}
        kept = set() if self._options.replace else {n.name for n in nodes if n.cordoned} - awaited
        if not failed:
            failed = self._bring_back(nodes, kept, evicted)
            for node in nodes if any(on_host.values()) else ():
                if entries := self._data_left_behind(node, pods[node.name], on_host):
                    failed[node.name] = entries
        return Emptied(nodes, evicted, {budget.key for budget in paced}, kept, failed)

    def _failures(
        self,
        node: Node,
        pods: list[Pod],
        evicted: Evicted,
        allowed: dict[AnyBudget, int],
        may_lack_room: bool,
    ) -> list[Blocked]:
        down = [pod for pod in pods if pod.key in evicted.down]
        cramped = [pod for pod in pods if pod.key in evicted.preemptors]
        if not may_lack_room:
            cramped += [pod for pod in down if evicted.down[pod.key] is Cause.ROOM]
        if cramped:
            return [_blocked(node, cramped, _NO_ROOM)]
        awaited = [pod for pod in down if pod.shape.always_restarts]
        if awaited and node.name in self._options.keep_cordoned and not self._options.replace:
            why = "someone else has cordoned it, and pods would wait for it; uncordon it first"
            return [_blocked(node, awaited, why)]
        staying = outages.to_evict(node, self._simulation) if evicted.refused else []
        is_lost = [pod for pod in pods if not pod.owner and pod not in staying]
        stalled = [b for b in self.spending(staying) if not _to_one_node(b) and allowed.get(b)]
        entries = []
        for budget in dict.fromkeys([*stalled, *self._budgets.spending(is_lost)]):
            keys = sorted(pod.key for pod in pods if budget in self.spending([pod]))
            if isinstance(budget, Account):
                why = (
                    f"PodDisruptionBudget {budget.key} allows {allowed[budget]} disruption(s), "
                    "which pods that do not come back elsewhere would use up"
                )
                is_short = budget.expected - budget.desired > allowed[budget]
                entries.append(Blocked(node.name, budget.key, keys, why, is_short))
            else:
                why = (
                    f"a drain keeps {budget.needed(budget.size)} of the {budget.size} pods of "
                    f"{budget.key} ready, and too many of them can run only on this node"
                )
                is_short = budget.size - budget.needed(budget.size) > allowed[budget]
                entries.append(Blocked(node.name, None, keys, why, is_short))
        return entries or (self.refusals(node) if staying else [])

    def _bring_back(
        self, nodes: Sequence[Node], stay_cordoned: set[str], evicted: Evicted
    ) -> dict[str, list[Blocked]]:
        simulation, preempted_before = self._simulation, len(self._simulation.preempted)
        waiting = defaultdict(list)
        for pod in (pod for pod in evicted.pods if pod.key in evicted.down):
            workload = simulation.controllers.of(pod)
            if self._options.replace and isinstance(workload, InstanceManagerPod):
                workload.retire(pod.key)
            else:
                waiting[pod.node_name].append(pod)
        back = [n if n.name in stay_cordoned else outages.uncordoned(n) for n in nodes]
        outages.bring_back(back, simulation)
        for node in nodes if self._options.replace else ():
            self._replace(node)
        simulation.wake(evicted.down)
        simulation.settle()
        place = "on its replacement" if self._options.replace else "there again"
        why, failed = f"a pod could neither move nor start {place}; see `berth audit`", {}
        for node in (node for node in nodes if waiting[node.name]):
            if stranded := [p for p in waiting[node.name] if not simulation.node_of(p.key)]:
                unmade = simulation.controllers.why_not_made(stranded[0].key)
                is_behind = bool(unmade and unmade.waits_for)
                message = f"a pod would not be made again: {unmade}" if is_behind else why
                failed[node.name] = [_blocked(node, stranded, message, is_behind)]
            elif len(simulation.preempted) > preempted_before:
                failed[node.name] = [_blocked(node, waiting[node.name], _NO_ROOM)]
        return failed

    def _replace(self, node: Node) -> None:
        simulation = self._simulation
        add_copies(node, 1, simulation)
        for pod in simulation.bound_to([node]):
            if workload := simulation.controllers.of(pod):
                workload.retire(pod.key)
        simulation.inventory.delete(Node, node.name)

    def _data_left_behind(
        self, node: Node, pods: list[Pod], on_host: dict[str, str]
    ) -> list[Blocked]:
        leaving = defaultdict(list)
        for pod in (pod for pod in pods if on_host.get(pod.key)):
            home = self._simulation.node_of(pod.key)
            if home.name != node.name if home else self._options.replace:
                leaving[on_host[pod.key]].append(pod)
        return [_blocked(node, own, LEAVES_HOST_PATH.format(at)) for at, own in leaving.items()]


def _to_one_node(budget: AnyBudget) -> int:
    return budget.allowed if isinstance(budget, Account) else budget.spare


def _blocked(node: Node, pods: list[Pod], why: str, may_pass: bool = False) -> Blocked:
    return Blocked(node.name, None, sorted(pod.key for pod in pods), why, may_pass)
