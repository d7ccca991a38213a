"""Listening only to the pods and the labels that a rule reads."""

from collections.abc import Iterable

from scheduler import NodeLabelsChanged, PodEvent, PodQuery, PodRemoved, Selector, Topic


def pods_matching(selector: Selector, *kinds: type[PodEvent]) -> list[Topic]:
    anchors = selector.anchors()
    return [*kinds] if anchors is None else [(kind, label) for kind in kinds for label in anchors]


def last_to_leave(query: PodQuery) -> list[Topic]:
    """The removals after which a node may have no pod that matches."""
    needs, chooser = query.selector.requirements, query.namespace_selector
    if query.selector.anchors() is None:
        if chooser is None:
            return [(PodRemoved, ("namespace", name)) for name in query.namespaces]
        if not chooser.requirements and all(need.operator == "NotIn" for need in needs):
            # It matches nearly every pod, and so most likely the one that stays too.
            spared = [(need.key, value) for need in needs for value in need.values]
            return [(PodRemoved, ("older", label)) for label in (None, *spared)]
    return pods_matching(query.selector, PodRemoved)


def node_labels(keys: Iterable[str]) -> list[Topic]:
    return [(NodeLabelsChanged, ("label", key)) for key in keys]
