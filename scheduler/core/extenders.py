"""Extenders are called beforehand, and their result enters a decision as a mask and scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from scheduler.containers.arrays import Floats, without
from scheduler.framework.answers import Refusal
from scheduler.framework.plugin import Plugin
from scheduler.model import Pod
from scheduler.state.handle import Handle
from scheduler.state.index import Index
from scheduler.state.nodes import Nodes


@dataclass(frozen=True)
class ExtenderResult:
    allowed: frozenset[str] = frozenset()  # node names
    reasons: Mapping[str, str] = field(default_factory=dict)  # for the nodes that are not allowed
    scores: Mapping[str, float] = field(default_factory=dict)  # already weighted
    error: str | None = None  # fails the attempt


class ExtenderResults(Index):
    """From the answer until the attempt that uses it."""

    def __init__(self, cluster: Handle) -> None:
        super().__init__(cluster)
        self.by_uid: dict[str, ExtenderResult] = {}


class Extenders(Plugin):
    """Nothing tells when an extender changes its mind, so the pods that it refuses poll."""

    wakes_on = ()
    polls = True
    indexes = (ExtenderResults,)
    reads_annotations = ()

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        result = self.cluster.index(ExtenderResults).by_uid.get(pod.uid)
        if result is None:
            return
        refused = ~nodes.named(result.allowed)
        by_reason: dict[str, list[str]] = {}
        for name, reason in result.reasons.items():
            by_reason.setdefault(reason, []).append(name)
        unexplained = without(refused, nodes.named(result.reasons))
        yield Refusal(unexplained, "node(s) were not accepted by an extender", False)
        for reason, names in by_reason.items():
            yield Refusal(nodes.named(names) & refused, reason, curable_by_eviction=False)

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        result = self.cluster.index(ExtenderResults).by_uid.get(pod.uid)
        if result is None or not result.scores:
            return None
        scores = np.zeros(nodes.size)
        for name, score in result.scores.items():
            if row := nodes.row(name):
                scores[row.index] = score
        return scores
