"""Changes that a user could make for a pending pod, each of which can be played in a trial."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler import Node, Pod
from scheduler.model import Taint
from scheduler.model.node import CORDON, Toleration
from scheduler.model.selectors import ANY_NODE, NODE_NAME
from scheduler.offline.diagnosis.causes import reshaped
from scheduler.offline.records import amount, resource_name, zone_of
from scheduler.offline.simulation.outages import uncordoned
from scheduler.state.node_info import NodeInfo


class Change(NamedTuple):
    text: str
    cost: float  # a rough order of how much it asks of the user
    of_pod: Callable[[Pod], Pod] | None = None  # and of the replicas that follow it
    of_node: Callable[[Node], Node] | None = None
    moves: Pod | None = None
    acts: Callable[[], object] | None = None  # on the inventory


def admitting(pod: Pod, node: Node) -> Iterator[Change]:
    """What it takes for the node to have the pod at all."""
    if node.cordoned and not pod.tolerates(CORDON):
        yield Change(f"uncordon {node.name}", 1, of_node=uncordoned)
    for taint in uncordoned(node).taints:
        if taint.is_hard and not pod.tolerates(taint):
            yield _tolerating(taint)
    if not pod.shape.node_selector.matches(node.name, node.labels):
        yield _selecting(pod, node)


def growing(pod: Pod, node: Node, row: NodeInfo) -> Iterator[Change]:
    for resource, wanted in pod.requests.items():
        if (lacking := wanted - row.free(resource)) > 0:
            yield _growing(node, resource, lacking, cost=2 + min(lacking / wanted, 1))


def loosenings(pod: Pod) -> Iterator[Change]:
    shape = pod.shape
    if any(rule.when_unsatisfiable == "DoNotSchedule" for rule in shape.spread):
        soft = tuple(rule._replace(when_unsatisfiable="ScheduleAnyway") for rule in shape.spread)
        yield _reshaping("make the pod's topology spread ScheduleAnyway", 4.2, spread=soft)
    if shape.affinity.pod_anti_affinity or shape.affinity.pod_affinity:
        which = "anti-affinity" if not shape.affinity.pod_affinity else "pod affinity"
        unbound = shape.affinity._replace(pod_anti_affinity=(), pod_affinity=())
        yield _reshaping(f"make the pod's required {which} preferred", 5, affinity=unbound)


def outranking(priority: int) -> Change:
    text = f"give the pod a priority above {priority}, so that it preempts its neighbours"
    return _reshaping(text, 4.1, priority=priority + 1)


def moving(pod: Pod, cost: float) -> Change:
    """Its text is completed with where the pod goes."""
    return Change(f"move pod {pod.key} from {pod.node_name}", cost, moves=pod)


def _selecting(pod: Pod, node: Node) -> Change:
    """Labels the node, unless that would take a label from it or a name is asked for."""
    for term in pod.shape.node_selector.terms:
        unmet = [need for need in term.requirements if not need.accepts(node.labels.get(need.key))]
        if all(
            need.operator == "In" and need.values and need.key not in (*node.labels, NODE_NAME)
            for need in unmet
        ):
            labels = {need.key: need.values[0] for need in unmet}
            text = " ".join(f"{key}={value}" for key, value in labels.items())
            return Change(
                f"label {node.name} with {text}",
                2.5,
                of_node=lambda node: replace(node, labels={**node.labels, **labels}),  # noqa: B023
            )
    return _reshaping("widen the pod's node selector or node affinity", 5, node_selector=ANY_NODE)


def _reshaping(text: str, cost: float, **fields: object) -> Change:
    return Change(text, cost, of_pod=lambda pod: reshaped(pod, **fields))


def _tolerating(taint: Taint) -> Change:
    toleration = Toleration(taint.key, "Equal", taint.value, taint.effect)
    value = f"={taint.value}" if taint.value else ""
    # Kubernetes sets its own taints on nodes that are ill, where nobody wants a pod.
    cost = 6 if taint.key.startswith("node.kubernetes.io/") else 3
    return Change(
        f"tolerate the taint {taint.key}{value}:{taint.effect}",
        cost,
        of_pod=lambda pod: reshaped(pod, tolerations=(*pod.shape.tolerations, toleration)),
    )


def _growing(node: Node, resource: str, lacking: int, cost: float) -> Change:
    def grow(node: Node) -> Node:
        more = {resource: node.allocatable.get(resource, 0) + lacking}
        return replace(node, allocatable={**node.allocatable, **more})

    text = f"needs {amount(resource, lacking)} more {resource_name(resource)} on {node.name}"
    return Change(text + (f" in zone {zone_of(node)}" if zone_of(node) else ""), cost, of_node=grow)
