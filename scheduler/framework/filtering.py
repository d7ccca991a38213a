"""Running a list of plugins' filters, or their scores, on all nodes at once."""

from collections.abc import Iterable, Mapping
from operator import attrgetter

import numpy as np

from scheduler.containers.arrays import Floats, Mask, without
from scheduler.framework.answers import Refusal, Reject
from scheduler.framework.plugin import Plugin, PluginError
from scheduler.framework.verdict import Verdict
from scheduler.model import Pod
from scheduler.state.nodes import Nodes

_BOOLEAN = np.dtype(np.bool_)


def pre_filter_nodes(plugins: Iterable[Plugin], pod: Pod, verdict: Verdict) -> bool:
    """False if a plugin rejects the pod outright."""
    for plugin in plugins:
        plugin.cluster.hooks_returned += 1
        try:
            if (answer := plugin.pre_filter(pod)) is None:
                continue
            if isinstance(answer, Reject):
                verdict.rejection, verdict.feasible = (plugin, answer), np.zeros_like(verdict.among)
                return False
            verdict.feasible = _not_refused(verdict.feasible, answer)
        except Exception as error:
            raise PluginError(plugin, "pre_filter", error) from error
        verdict.refusals.append((plugin, answer))
        verdict.narrowings += 1
    return True


def filter_nodes(
    plugins: Iterable[Plugin],
    pod: Pod,
    nodes: Nodes,
    feasible: Mask,
    refusals: list[tuple[Plugin, Refusal]],
    always_judged: Mask | None = None,
    again: bool = False,
) -> Mask:
    """Returns the nodes that are left, and adds to `refusals`."""
    deferred = []
    for plugin in plugins:
        plugin.cluster.hooks_returned += 1
        nodes.in_play = feasible if always_judged is None else always_judged
        try:
            for refusal in plugin.filter_nodes(pod, nodes):
                left = _not_refused(feasible, refusal)
                if again and not refusal.outlasts_choice:
                    continue
                refusals.append((plugin, refusal))
                if refusal.rule or refusal.last_resort:
                    deferred.append(refusal)
                else:
                    feasible = left
        except Exception as error:
            raise PluginError(plugin, "filter", error) from error
    for refusal in sorted(deferred, key=attrgetter("last_resort")) if deferred else ():
        left = without(feasible, refusal.rows)
        if not refusal.last_resort or left.any():
            feasible = left
    return feasible


def score_nodes(plugins: Iterable[Plugin], pod: Pod, nodes: Nodes) -> list[tuple[Plugin, Floats]]:
    found = []
    for plugin in plugins:
        plugin.cluster.hooks_returned += 1
        try:
            if (scores := plugin.score_nodes(pod, nodes)) is None:
                continue
            if scores.shape != (nodes.size,):
                raise ValueError(f"it must return one score for each of {nodes.size} rows")
        except Exception as error:
            raise PluginError(plugin, "score", error) from error
        found.append((plugin, scores))
    return found


def add_scores(
    total: Floats | None, scored: Iterable[tuple[Plugin, Floats]], weights: Mapping[Plugin, int]
) -> Floats | None:
    """Changes none of the columns, and may return one of them."""
    for plugin, scores in scored:
        if (weight := weights[plugin]) != 1 or scores.dtype.char != "d":
            scores = np.multiply(scores, weight, dtype=float)
        total = scores if total is None else total + scores
    return total


def _not_refused(nodes: Mask, refusal: Refusal) -> Mask:
    rows = getattr(refusal, "rows", None)
    if not isinstance(rows, np.ndarray) or rows.dtype != _BOOLEAN or rows.shape != nodes.shape:
        raise TypeError(f"a Refusal with a mask of {len(nodes)} rows was expected")
    return without(nodes, rows)
