"""Cordons and taints."""

from collections.abc import Callable, Iterator

from scheduler import (
    CORDON,
    Event,
    Floats,
    Node,
    NodeAdded,
    NodeEvent,
    Nodes,
    NodeTaintsChanged,
    Plugin,
    Pod,
    Refusal,
)
from scheduler.plugins.scoring import share_of_highest


class NodeUnschedulable(Plugin):
    reads_annotations = ()
    wakes_on = (NodeAdded, NodeTaintsChanged)

    def answers_are_local(self, pod: Pod) -> bool:
        return True

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if nodes.cordons and not pod.tolerates(CORDON):
            yield Refusal(nodes.cordoned, "node(s) were unschedulable", False, phrase="is cordoned")

    def may_help(self, pod: Pod, event: Event) -> bool:
        return _opens(event, lambda node: not node.cordoned)


class TaintToleration(Plugin):
    reads_annotations = ()
    weight = 3
    wakes_on = (NodeAdded, NodeTaintsChanged)

    def answers_are_local(self, pod: Pod) -> bool:
        return self.cluster.nodes.untolerated(pod, hard=False) is None  # a score is relative

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if (tainted := nodes.tainted_against(pod)) is not None:
            yield Refusal(tainted, "node(s) had untolerated taint(s)", curable_by_eviction=False)

    def is_stated(self, pod: Pod) -> bool:
        return True

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        untolerated = nodes.untolerated(pod, hard=False)
        if untolerated is None:
            return None
        share = share_of_highest(untolerated, nodes.scored_rows)
        return None if share is None else 100 - share

    def may_help(self, pod: Pod, event: Event) -> bool:
        return _opens(event, lambda node: all(pod.tolerates(t) for t in node.taints if t.is_hard))


def _opens(event: Event, is_open: Callable[[Node], bool]) -> bool:
    was_open = isinstance(event, NodeTaintsChanged) and event.old and is_open(event.old)
    return isinstance(event, NodeEvent) and is_open(event.node) and not was_open
