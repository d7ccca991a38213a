"""Topology spread constraints, a pod's own or the defaults."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from scheduler import (
    EVERYTHING,
    HOSTNAME,
    ZONE,
    Arguments,
    Cluster,
    Counts,
    Event,
    Floats,
    Integers,
    Mask,
    NodeAdded,
    NodeRemoved,
    Nodes,
    NodeTaintsChanged,
    Plugin,
    Pod,
    PodEvent,
    PodPlaced,
    PodQuery,
    PodRemoved,
    Refusal,
    Selector,
    Spread,
    Topic,
    WireSpread,
    has_any,
    without,
)
from scheduler.plugins.affinity_index import AffinityIndex
from scheduler.plugins.scoring import extremes
from scheduler.plugins.selecting import PodSets
from scheduler.plugins.spread_scores import Crowding, scores_by_node, scores_by_zone
from scheduler.plugins.topics import node_labels, pods_matching

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"
SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, SOFT), Spread(ZONE, 5, SOFT))
_SKEWED = "node(s) didn't match pod topology spread constraints"


class PodTopologySpreadArgs(Arguments, frozen=True):
    default_constraints: tuple[WireSpread, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type == "System":
            raise ValueError("defaultConstraints need defaultingType: List")
        for rule in self.default_constraints:
            if rule.when_unsatisfiable not in (HARD, SOFT) or rule.max_skew < 1:
                raise ValueError(
                    f"defaultConstraints need a maxSkew of 1 or more, and {HARD} or {SOFT}"
                )


class _Scope(NamedTuple):
    """The nodes whose pods a constraint counts."""

    nodes: Mask | None  # None for all
    domains: Integers  # their codes


class PodTopologySpread(Plugin):
    reads_annotations = ()
    Args = PodTopologySpreadArgs
    weight = 2
    indexes = (AffinityIndex, PodSets)
    is_memoryless = True

    def __init__(self, cluster: Cluster, args: PodTopologySpreadArgs) -> None:
        super().__init__(cluster, args)
        self._index, self._sets = cluster.index(AffinityIndex), cluster.index(PodSets)
        listed = tuple(rule.parsed() for rule in args.default_constraints)
        self._has_system_defaults = args.defaulting_type == "System"
        defaults = SYSTEM_DEFAULTS if self._has_system_defaults else listed
        self._defaults = {
            strength: [rule for rule in defaults if rule.when_unsatisfiable == strength]
            for strength in (HARD, SOFT)
        }

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if not (pod.shape.spread or self._defaults[HARD]):
            return
        rules, left = self._rules(pod, HARD), nodes.present
        keys = tuple([rule.topology_key for rule, _ in rules])
        for rule, selector in rules:
            column = nodes.label(rule.topology_key)
            if column.labelled < nodes.count:
                unlabelled = without(left, column.has)
                phrase = "lacks a label that its topology spread needs"
                yield Refusal(
                    unlabelled, f"{_SKEWED} (missing required label)", False, phrase=phrase
                )
                left = left & column.has
            scope = _scope(pod, nodes, rule, keys)
            counts = firm = column.per_domain(self._counts_of(pod, selector), scope.nodes)
            if self._index.holds:  # one that never comes must not have raised the least
                firm = column.per_domain(self._counts_of(pod, selector, False), scope.nodes)
            least = (
                extremes(firm, scope.domains)[0] if len(scope.domains) >= rule.min_domains else 0
            )
            most = least + rule.max_skew - selector.matches(pod.labels)
            if not len(crowded := (counts > most).nonzero()[0]):
                continue
            skewed = column.within(crowded.tolist()) & left
            # Skew changes with every pod and node; a second check would strand new volumes.
            blames = partial(_is_counted, selector)
            phrase = "would break its topology spread"
            yield Refusal(skewed, _SKEWED, outlasts_choice=False, blames=blames, phrase=phrase)
            left = without(left, skewed)

    def is_stated(self, pod: Pod) -> bool:
        return bool(pod.shape.spread)

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        rules = self._rules(pod, SOFT)
        if not rules:
            return None
        # The system's defaults must work on nodes without zones too.
        lenient = not pod.shape.spread and self._has_system_defaults
        keys = () if lenient else tuple(rule.topology_key for rule, _ in rules)
        scored = nodes.in_play if lenient else nodes.in_play & _having(nodes, keys)
        if not has_any(scored):
            return None
        crowdings, counted_for = [], None
        for rule, selector in rules:
            if selector is not counted_for:
                counted_for, peers = selector, self._counts_of(pod, selector)
            counted = (
                None if rule.topology_key == HOSTNAME else _scope(pod, nodes, rule, keys).nodes
            )
            crowdings.append(Crowding(rule, peers, counted))
        if not lenient:
            return scores_by_node(crowdings, nodes, scored) * scored
        quick = scores_by_zone(crowdings[0], crowdings[1], nodes, scored)
        return scores_by_node(crowdings, nodes, scored) if quick is None else quick

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        yield from (NodeAdded, NodeRemoved, NodeTaintsChanged)
        yield from node_labels(pod.shape.node_selector.keys())
        for rule, selector in self._rules(pod, HARD):
            yield from node_labels([rule.topology_key])
            yield from pods_matching(selector, PodPlaced, PodRemoved)

    def may_help(self, pod: Pod, event: Event) -> bool:
        rules = self._rules(pod, HARD)
        if isinstance(event, PodEvent):
            other = event.pod
            return other.namespace == pod.namespace and any(
                s.matches(other.labels) for _, s in rules
            )
        return not isinstance(event, NodeTaintsChanged) or any(r.honours_taints for r, _ in rules)

    def _rules(self, pod: Pod, strength: str) -> list[tuple[Spread, Selector]]:
        if own := pod.shape.spread:
            return [
                (r, r.selector_for(pod.labels)) for r in own if r.when_unsatisfiable == strength
            ]
        defaults = self._defaults[strength]
        selector = self._sets.siblings(pod) if defaults else EVERYTHING
        return [(rule, selector) for rule in defaults] if selector.requirements else []

    def _counts_of(self, pod: Pod, selector: Selector, with_holds: bool = True) -> Counts:
        if not selector.requirements:
            return Counts()  # an empty selector spreads nothing
        query = PodQuery(selector, (pod.namespace,))
        return self._index.counts(query, holds=with_holds, terminating=False)


def _is_counted(selector: Selector, other: Pod) -> bool:
    return selector.matches(other.labels)


def _having(nodes: Nodes, keys: Sequence[str]) -> Mask:
    having = nodes.present
    for key in keys:
        having = having & nodes.label(key).has
    return having


def _scope(pod: Pod, nodes: Nodes, rule: Spread, keys: tuple[str, ...]) -> _Scope:
    selector = pod.shape.node_selector if rule.honours_affinity else None
    tolerations = pod.shape.tolerations if rule.honours_taints else None

    def work_out() -> _Scope:
        counted = _having(nodes, keys)
        if selector is not None:
            counted = counted & nodes.matching(selector)
        if tolerations is not None and (tainted := nodes.tainted_against(pod)) is not None:
            counted = without(counted, tainted)
        domains = np.bincount(nodes.label(rule.topology_key).codes[counted]).nonzero()[0]
        return _Scope(None if np.count_nonzero(counted) == nodes.count else counted, domains)

    return nodes.cached((_Scope, rule.topology_key, keys, selector, tolerations), work_out)
