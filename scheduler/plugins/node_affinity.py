"""Node selectors and node affinity: the pod's, the profile's, and this scheduler's pool."""

from collections.abc import Iterable, Iterator

import numpy as np

from scheduler import (
    ANY_NODE,
    NODE_NAME,
    Affinity,
    Arguments,
    Cluster,
    Event,
    Floats,
    NodeAdded,
    NodeEvent,
    Nodes,
    NodeSelector,
    Plugin,
    Pod,
    Refusal,
    Reject,
    Requirement,
    Selector,
    Topic,
    WireNodeAffinity,
    without,
)
from scheduler.plugins.scoring import share_of_highest
from scheduler.plugins.topics import node_labels


class NodeAffinityArgs(Arguments, frozen=True):
    added_affinity: WireNodeAffinity | None = None


class NodeAffinity(Plugin):
    reads_annotations = ()
    Args = NodeAffinityArgs
    weight = 2

    def __init__(self, cluster: Cluster, args: NodeAffinityArgs) -> None:
        super().__init__(cluster, args)
        self._added = args.added_affinity.parsed() if args.added_affinity else Affinity()

    def answers_are_local(self, pod: Pod) -> bool:
        return not (pod.shape.affinity.preferred_nodes or self._added.preferred_nodes)

    def pre_filter(self, pod: Pod) -> Reject | Refusal | None:
        """Nodes that the pod rules out by name are counted apart, as kube-scheduler does."""
        if pod.shape.affinity.nodes is ANY_NODE:
            return None
        names: set[str] = set()
        for term in pod.shape.affinity.nodes.terms:
            lists = [set(r.values) for r in term.requirements if r[:2] == (NODE_NAME, "In")]
            if not lists:
                return None
            names |= set.intersection(*lists)
        if not names:
            return Reject("pod affinity terms conflict")
        reason = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
        return Refusal(~self.cluster.nodes.named(names), reason, curable_by_eviction=False)

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        added, own = self._added.nodes, pod.shape.node_selector
        barred = None if added is ANY_NODE else nodes.outside(added)
        if barred is not None:
            yield Refusal(barred, "node(s) didn't match scheduler-enforced node affinity", False)
        if own is not ANY_NODE and (refused := nodes.outside(own)) is not None:
            refused = refused if barred is None else without(refused, barred)
            yield Refusal(refused, "node(s) didn't match Pod's node affinity/selector", False)

    def is_stated(self, pod: Pod) -> bool:
        return True

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        wishes = pod.shape.affinity.preferred_nodes + self._added.preferred_nodes
        if not wishes:
            return None

        def weigh() -> Floats:
            total = np.zeros(nodes.size)
            for weight, selector in wishes:
                total += weight * nodes.matching(NodeSelector((selector,)))
            return total

        return share_of_highest(nodes.cached((NodeAffinity, wishes), weigh), nodes.scored_rows)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        return [NodeAdded, *node_labels(pod.shape.node_selector.keys() | self._added.nodes.keys())]

    def may_help(self, pod: Pod, event: Event) -> bool:
        return isinstance(event, NodeEvent) and all(
            selector.matches(event.node.name, event.node.labels)
            for selector in (pod.shape.node_selector, self._added.nodes)
        )


class NodePoolArgs(Arguments, frozen=True):
    requirements: tuple[Requirement, ...] = ()


class NodePool(Plugin):
    """Confines this scheduler's placements to some of the nodes."""

    reads_annotations = ()
    Args = NodePoolArgs

    def __init__(self, cluster: Cluster, args: NodePoolArgs) -> None:
        super().__init__(cluster, args)
        self._pool = NodeSelector((Selector(args.requirements),))

    def answers_are_local(self, pod: Pod) -> bool:
        return True

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        reason = "node(s) were outside this scheduler's node selector"
        if pod.shape.scheduler in self.cluster.scheduler_names:  # a rule may ask about any pod
            yield Refusal(~nodes.matching(self._pool), reason, curable_by_eviction=False)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        return [NodeAdded, *node_labels(self._pool.keys())]

    def may_help(self, pod: Pod, event: Event) -> bool:
        return isinstance(event, NodeEvent) and self._pool.matches(
            event.node.name, event.node.labels
        )
