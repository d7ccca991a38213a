"""Listening only to the pods and the labels that a rule reads."""

from collections.abc import Iterable

from scheduler import NodeLabelsChanged, PodEvent, Selector, Topic


def pods_matching(selector: Selector, *kinds: type[PodEvent]) -> list[Topic]:
    anchors = selector.anchors()
    return [*kinds] if anchors is None else [(kind, label) for kind in kinds for label in anchors]


def node_labels(keys: Iterable[str]) -> list[Topic]:
    return [(NodeLabelsChanged, ("label", key)) for key in keys]
