"""Losing nodes, and draining them. All of it happens within a trial."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from scheduler.errors import UserError
from scheduler.model import Node, Pod, Taint
from scheduler.model.node import CORDON, UNREACHABLE
from scheduler.offline.records import Record
from scheduler.offline.simulation.budgets import Account
from scheduler.offline.simulation.pods import is_alive, is_node_bound
from scheduler.offline.simulation.profiles import DRAINED as DRAINED, OutOfService
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.instance_manager import is_instance_manager
from scheduler.text.spelling import did_you_mean

LOST = "lost"
_EVICTING = Taint(UNREACHABLE.key, effect="NoExecute")
# Their pods have fixed names, so each is made again only once the old one is gone.
_AWAIT_THE_OLD_POD = ("StatefulSet", "StrimziPodSet")


class Blocked(Record):
    """What keeps a node from being drained."""

    node: str
    budget: str | None
    pods: list[str]
    message: str
    may_pass: bool = False  # by itself, once pods are ready


def nodes_called(names: Iterable[str], nodes: Mapping[str, Node]) -> list[Node]:
    found = {}
    for given in names:
        if (name := given.removeprefix("node/")) not in nodes:
            raise UserError(f"there is no node {name}{did_you_mean(name, nodes)}")
        found[name] = nodes[name]
    return list(found.values())


def take_out(nodes: Sequence[Node], state: str, simulation: Simulation) -> None:
    """The nodes stay, as they do in a real outage, where they still count for topology spread."""
    out = simulation.cluster.index(OutOfService).nodes
    simulation.inventory.set_entry(out, state, frozenset(node.name for node in nodes) or None)
    taints = (CORDON,) if state == DRAINED else (UNREACHABLE, _EVICTING)
    for node in nodes:
        is_cordoned = node.cordoned or state == DRAINED
        tainted = replace(node, taints=(*node.taints, *taints), cordoned=is_cordoned)
        simulation.cluster.assume(tainted)


def bring_back(nodes: Sequence[Node], simulation: Simulation) -> None:
    """The drained nodes, each as it is given."""
    take_out((), DRAINED, simulation)
    for node in nodes:
        simulation.cluster.assume(node)


def uncordoned(node: Node) -> Node:
    taints = tuple(taint for taint in node.taints if taint.key != CORDON.key)
    return replace(node, cordoned=False, taints=taints)


def lose(nodes: Sequence[Node], simulation: Simulation, last: Collection[str] = ()) -> list[Pod]:
    """Returns the pods that ran on these nodes, which are taken out, but for DaemonSets' own.

    The pods with the keys in `last` are placed after all others.
    """
    inventory, displaced = simulation.inventory, []
    for pod in simulation.bound_to(nodes):
        is_the_nodes = is_node_bound(pod) or is_instance_manager(pod)
        if is_the_nodes and (workload := simulation.controllers.of(pod)):
            workload.retire(pod.key)
            continue
        if is_alive(pod):
            displaced.append(pod)
        if is_alive(pod) and is_never_evicted(pod):
            inventory.restate(replace(pod, unready=True))
        else:
            inventory.delete(Pod, pod.key)
    simulation.run(holding=last)
    simulation.wake(last)
    simulation.settle()
    return displaced


def is_never_evicted(pod: Pod) -> bool:
    """From an unreachable node. The first toleration that matches says for how long it stays."""
    first = next((each for each in pod.shape.tolerations if each.tolerates(_EVICTING)), None)
    return first is not None and first.toleration_seconds is None


def awaits_node_removal(pod: Pod) -> bool:
    return bool(pod.owner and pod.owner[0] in _AWAIT_THE_OLD_POD) or is_never_evicted(pod)


def to_evict(node: Node, simulation: Simulation) -> list[Pod]:
    return [pod for pod in simulation.bound_to([node]) if not is_node_bound(pod)]


def drain(nodes: Sequence[Node], simulation: Simulation, last: Collection[str] = ()) -> list[Pod]:
    """Evicts the pods of these nodes, which are taken out, node by node."""
    turn = turn_among(nodes, simulation)
    pods = [pod for node in nodes for pod in sorted(to_evict(node, simulation), key=turn)]
    return [pod for pod in evict_in_turn(pods, simulation, last) if not is_instance_manager(pod)]


def evict_in_turn(
    pods: Sequence[Pod],
    simulation: Simulation,
    last: Collection[str] = (),
    must_stay: Callable[[Pod], object] = lambda _: False,
) -> list[Pod]:
    """Returns those that were evicted, in their order.

    What is refused is tried again once the others run, and what is refused for good stays.
    """
    budgets, evicted = simulation.budgets, []
    opened: set[tuple[Account, str]] = set()  # budgets that are lifted for a node
    staying = sorted(pods, key=lambda pod: pod.key in last)
    while True:
        refused = []
        for pod in filter(simulation.inventory.current, staying):
            refusal = budgets.refusal(pod)
            if (refusal and (refusal[0], pod.node_name) not in opened) or must_stay(pod):
                refused.append(pod)
                continue
            if len(accounts := budgets.of(pod)) == 1 and accounts[0].lifted.by_node:
                opened.add((accounts[0], pod.node_name))
            simulation.inventory.delete(Pod, pod.key)
            simulation.run()
            evicted.append(pod)
        simulation.settle()
        if len(refused) in (0, len(staying)):
            return list(filter(is_alive, evicted))
        staying = refused


def blocked_by_budgets(node: Node, simulation: Simulation) -> list[Blocked]:
    """The evictions from it that would be refused now."""
    found: dict[str, Blocked] = {}
    for pod in to_evict(node, simulation):
        if refusal := simulation.budgets.refusal(pod):
            account, message = refusal
            may_pass = bool(account.lifted.until) or not account.never_allows
            may_pass &= len(simulation.budgets.of(pod)) == 1
            entry = Blocked(node.name, account.key, [], message, may_pass)
            found.setdefault(account.key, entry).pods.append(pod.key)
    return list(found.values())


def turn_among(
    nodes: Sequence[Node], simulation: Simulation
) -> Callable[[Pod], tuple[object, ...]]:
    """A pod that waits for its disk keeps its budget spent, so it goes after those that come back.

    Of those, pods that follow others come late, and those that are hardest to place come early.
    """
    elsewhere = ~simulation.cluster.nodes.named(node.name for node in nodes)

    def turn(pod: Pod) -> tuple[object, ...]:
        stays_down = bool(pod.claims) and not (simulation.reach(pod) & elsewhere).any()
        size = -pod.requests.get("cpu", 0), -pod.requests.get("memory", 0)
        follows = bool(pod.shape.affinity.pod_affinity)
        return stays_down, follows, -pod.priority, not pod.claims, *size, pod.key

    return turn
