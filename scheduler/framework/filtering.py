"""Running a list of plugins' filters, or their scores, on all nodes at once."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

import numpy as np

from scheduler.containers.arrays import Floats, Mask, without
from scheduler.framework.answers import Refusal, Reject
from scheduler.framework.plugin import Plugin
from scheduler.framework.verdict import Verdict
from scheduler.model import Pod
from scheduler.state.cluster import ClusterState

_BOOLEAN = np.dtype(np.bool_)
Scored = list[tuple[Plugin, Floats]]


def pre_filter_nodes(
    plugins: Sequence[Plugin], pod: Pod, cluster: ClusterState, verdict: Verdict
) -> bool:
    """False if a plugin rejects the pod outright."""

    def ask() -> Iterator[Plugin]:
        for plugin in plugins:
            yield plugin
            if (answer := plugin.pre_filter(pod)) is None:
                continue
            if isinstance(answer, Reject):
                verdict.rejection, verdict.feasible = (plugin, answer), np.zeros_like(verdict.among)
                return
            verdict.feasible = without(verdict.feasible, _rows_of(answer, cluster.nodes.size))
            verdict.refusals.append((plugin, answer))
            verdict.narrowings += 1

    cluster.guard.run("pre_filter", ask())
    return verdict.rejection is None


def filter_nodes(
    plugins: Sequence[Plugin],
    pod: Pod,
    cluster: ClusterState,
    feasible: Mask,
    refusals: list[tuple[Plugin, Refusal]],
    always_judged: Mask | None = None,
    again: bool = False,
) -> Mask:
    """Returns the nodes that are left, and adds to `refusals`."""
    nodes, deferred = cluster.nodes, []

    def ask() -> Iterator[Plugin]:
        nonlocal feasible
        for plugin in plugins:
            yield plugin
            nodes.in_play = feasible if always_judged is None else always_judged
            for refusal in plugin.filter_nodes(pod, nodes):
                rows = _rows_of(refusal, nodes.size)
                if again and not refusal.outlasts_choice:
                    continue
                refusals.append((plugin, refusal))
                if refusal.rule or refusal.last_resort:
                    deferred.append(refusal)
                else:
                    feasible = without(feasible, rows)

    cluster.guard.run("filter", ask())
    for refusal in sorted(deferred, key=attrgetter("last_resort")) if deferred else ():
        left = without(feasible, refusal.rows)
        if not refusal.last_resort or left.any():
            feasible = left
    return feasible


def score_nodes(plugins: Sequence[Plugin], pod: Pod, cluster: ClusterState) -> Scored:
    nodes, found = cluster.nodes, []

    def ask() -> Iterator[Plugin]:
        for plugin in plugins:
            yield plugin
            if (scores := plugin.score_nodes(pod, nodes)) is not None:
                if scores.shape != (nodes.size,):
                    raise ValueError(f"it must return one score for each of {nodes.size} rows")
                found.append((plugin, scores))

    cluster.guard.run("score", ask())
    return found


def add_scores(
    total: Floats | None, scored: Scored, weights: Mapping[Plugin, int]
) -> Floats | None:
    """Changes none of the columns, and may return one of them."""
    own = None  # a column that was made here, and so can take the sum
    for plugin, scores in scored:
        if (weight := weights[plugin]) != 1 or scores.dtype.char != "d":
            scores = np.multiply(scores, float(weight), dtype=float)
            own = scores if own is None else own
        if total is None:
            total = scores
        else:
            total = own = np.add(total, scores, own)
    return total


def _rows_of(refusal: Refusal, size: int) -> Mask:
    rows = getattr(refusal, "rows", None)
    if not isinstance(rows, np.ndarray) or rows.dtype != _BOOLEAN or rows.shape != (size,):
        raise TypeError(f"a Refusal with a mask of {size} rows was expected")
    return rows
