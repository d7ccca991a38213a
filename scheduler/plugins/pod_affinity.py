"""Affinity and anti-affinity between pods."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import islice
from operator import and_
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler import (
    Arguments,
    Cluster,
    Counts,
    CountSum,
    Event,
    Floats,
    Mask,
    NamespaceChanged,
    NodeAdded,
    NodeRemoved,
    Nodes,
    Plugin,
    Pod,
    PodEvent,
    PodPlaced,
    PodRemoved,
    Refusal,
    Term,
    Topic,
    without,
)
from scheduler.plugins.affinity_index import AffinityIndex
from scheduler.plugins.placed_terms import Match
from scheduler.plugins.scoring import extremes
from scheduler.plugins.topics import last_to_leave, node_labels, pods_matching


class InterPodAffinityArgs(Arguments, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(Plugin):
    reads_annotations = ()
    Args = InterPodAffinityArgs
    weight = 2
    indexes = (AffinityIndex,)
    is_memoryless = True

    def __init__(self, cluster: Cluster, args: InterPodAffinityArgs) -> None:
        super().__init__(cluster, args)
        self._index = cluster.index(AffinityIndex)

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        index, affinity, left = self._index, pod.shape.affinity, nodes.present
        if affinity.pod_affinity:
            # A pod that is of the kind it seeks may have been the first, and then others follow it.
            is_own_kind = all(self._matches(term, pod) for term in affinity.pod_affinity)
            left = self._near_enough(pod, nodes, is_own_kind)
            reason = "node(s) didn't match pod affinity rules"
            phrase = "is near no pod that its affinity asks for"
            yield Refusal(~left, reason, False, outlasts_choice=not is_own_kind, phrase=phrase)
        if affinity.pod_anti_affinity:
            terms = affinity.pod_anti_affinity
            shunned = [(term.topology_key, index.counts(term.pods)) for term in terms]
            if (refused := _occupied(nodes, shunned)) is not None:
                reason = "node(s) didn't match pod anti-affinity rules"
                phrase = "is near a pod that its anti-affinity shuns"
                yield Refusal(
                    refused & left, reason, blames=partial(self._repel, pod), phrase=phrase
                )
                left = without(left, refused)
        parts = index.matching(index.repelling, pod)
        if parts and (refused := _occupied(nodes, _by_key(parts, nodes).items())) is not None:
            reason = "node(s) didn't satisfy existing pods anti-affinity rules"
            phrase = "is near a pod whose anti-affinity bars it"
            yield Refusal(refused & left, reason, blames=partial(self._repel, pod), phrase=phrase)

    def is_stated(self, pod: Pod) -> bool:
        return True

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        index, wishes = self._index, pod.shape.affinity.preferred
        heeds_others = index.attracting and not self.args.ignore_preferred_terms_of_existing_pods
        if not wishes and not heeds_others:
            return None
        parts = index.matching(index.attracting, pod)
        hard = self.args.hard_pod_affinity_weight
        terms = [(p.topology_key, p.times * (p.weight or hard), p.carriers) for p in parts]
        wished = ((w.topology_key, w.weight, index.counts(w.pods, holds=False)) for w in wishes)
        counted = [term for term in (*terms, *wished) if term[2]]
        if not counted:
            return None
        raw = np.zeros(nodes.size)
        for key, weight, counts in counted:
            column = nodes.label(key)
            raw += column.expand(column.per_domain(counts) * weight)
        lowest, highest = extremes(raw, nodes.scored_rows)
        return np.floor(100 * ((raw - lowest) / (highest - lowest))) if highest > lowest else None

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        index, affinity = self._index, pod.shape.affinity
        terms = affinity.pod_affinity + affinity.pod_anti_affinity
        parts = index.matching(index.repelling, pod)
        yield from (NodeAdded, NodeRemoved)
        yield from node_labels({t.topology_key for t in terms} | {p.topology_key for p in parts})
        chooses = any(term.pods.namespace_selector for term in terms)
        yield NamespaceChanged if chooses else (NamespaceChanged, pod.namespace)
        for term in affinity.pod_affinity:
            # When the last match leaves, the pod may be the first of its kind.
            yield from pods_matching(term.pods.selector, PodPlaced, PodRemoved)
        for term in affinity.pod_anti_affinity:
            yield from last_to_leave(term.pods)
        yield from ((PodRemoved, part.subject) for part in parts)

    def may_help(self, pod: Pod, event: Event) -> bool:
        if isinstance(event, NamespaceChanged):
            return event.name == pod.namespace or self._index.has_pods_in(event.name)
        if not isinstance(event, PodEvent):
            return True
        affinity, other = pod.shape.affinity, event.pod
        if isinstance(event, PodPlaced):
            return all(self._matches(term, other) for term in affinity.pod_affinity)
        if any(self._matches(term, other) for term in affinity.pod_affinity):
            return True
        return not self._still_shuns(pod, other, event.node_name) and self._repel(pod, other)

    def _still_shuns(self, pod: Pod, left: Pod, node_name: str) -> bool:
        """Whether each term that shunned the pod that left shuns another on that node."""
        row = self.cluster.nodes.row(node_name)
        if row is None or left.shape.affinity.pod_anti_affinity:
            return False
        others = (info.pod for info in islice(row.pods.values(), 8) if not info.hold)
        staying = [other for other in others if other.priority >= left.priority]  # or else a victim
        return all(
            any(self._matches(term, other) for other in staying) or not self._matches(term, left)
            for term in pod.shape.affinity.pod_anti_affinity
        )

    def _repel(self, pod: Pod, other: Pod) -> bool:
        """Whether they may. Another's long list of terms is not read at this pod's cost."""
        ours, theirs = pod.shape.affinity.pod_anti_affinity, other.shape.affinity.pod_anti_affinity
        self.cluster.spend(1 + pod.shape.size // 200, "its pod affinity")
        if theirs and other.shape.affinity.is_long:
            return True
        return any(self._matches(term, other) for term in ours) or any(
            self._matches(term, pod) for term in theirs
        )

    def _near_enough(self, pod: Pod, nodes: Nodes, is_own_kind: bool) -> Mask:
        """Only a pod that matches every term counts, and a hold's pod is not there yet."""
        terms = pod.shape.affinity.pod_affinity
        counts = self._index.counts(*(term.pods for term in terms), holds=False)
        found = [nodes.label(term.topology_key).occupied(counts) for term in terms]
        if is_own_kind and not any(map(np.count_nonzero, found)):
            found = [nodes.label(term.topology_key).has for term in terms]
        return reduce(and_, found)

    def _matches(self, term: Term, pod: Pod) -> bool:
        return self.cluster.selects(term.pods, pod.namespace, pod.labels)


def _by_key(parts: list[Match], nodes: Nodes) -> dict[str, Counts]:
    """For each topology key, how many terms on each node match."""
    if len(parts) == 1:
        return {parts[0].topology_key: parts[0].carriers}
    by_key: dict[str, list[tuple[int, Counts]]] = {}
    for part in parts:
        by_key.setdefault(part.topology_key, []).append((part.times, part.carriers))
    return {key: CountSum(counts, nodes.size) for key, counts in by_key.items()}


def _occupied(nodes: Nodes, by_key: Iterable[tuple[str, Counts]]) -> Mask | None:
    """The nodes that share a domain with a counted pod; None if no pod is counted."""
    found = None
    for key, counts in by_key:
        if counts:
            rows = nodes.label(key).occupied(counts)
            found = rows if found is None else found | rows
    return found
