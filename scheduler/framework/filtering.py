"""Running a list of plugins' filters, or their scores, on all nodes at once."""

from collections.abc import Iterable, Mapping
from operator import attrgetter

import numpy as np

from scheduler.containers.arrays import Floats, Mask, without
from scheduler.framework.answers import Refusal, Reject
from scheduler.framework.plugin import Plugin
from scheduler.framework.verdict import Verdict
from scheduler.model import Pod
from scheduler.state.handle import state_behind
from scheduler.state.nodes import Nodes

_BOOLEAN = np.dtype(np.bool_)


def pre_filter_nodes(plugins: Iterable[Plugin], pod: Pod, verdict: Verdict) -> bool:
    """False if a plugin rejects the pod outright."""
    for plugin in plugins:
        if (
            answer := state_behind(plugin.cluster).guard.call(
                plugin, "pre_filter", _answer, plugin, pod
            )
        ) is None:
            continue
        if isinstance(answer, Reject):
            verdict.rejection, verdict.feasible = (plugin, answer), np.zeros_like(verdict.among)
            return False
        verdict.feasible = without(verdict.feasible, answer.rows)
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
        nodes.in_play = feasible if always_judged is None else always_judged
        for refusal in state_behind(plugin.cluster).guard.call(
            plugin, "filter", _refusals, plugin, pod, nodes
        ):
            if again and not refusal.outlasts_choice:
                continue
            refusals.append((plugin, refusal))
            if refusal.rule or refusal.last_resort:
                deferred.append(refusal)
            else:
                feasible = without(feasible, refusal.rows)
    for refusal in sorted(deferred, key=attrgetter("last_resort")) if deferred else ():
        left = without(feasible, refusal.rows)
        if not refusal.last_resort or left.any():
            feasible = left
    return feasible


def score_nodes(plugins: Iterable[Plugin], pod: Pod, nodes: Nodes) -> list[tuple[Plugin, Floats]]:
    found = []
    for plugin in plugins:
        scores = state_behind(plugin.cluster).guard.call(
            plugin, "score", _scores, plugin, pod, nodes
        )
        if scores is not None:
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


def _answer(plugin: Plugin, pod: Pod) -> Reject | Refusal | None:
    answer = plugin.pre_filter(pod)
    if answer is not None and not isinstance(answer, Reject):
        _check(answer, plugin.cluster.nodes)
    return answer


def _refusals(plugin: Plugin, pod: Pod, nodes: Nodes) -> list[Refusal]:
    refusals = [*plugin.filter_nodes(pod, nodes)]
    for refusal in refusals:
        _check(refusal, nodes)
    return refusals


def _scores(plugin: Plugin, pod: Pod, nodes: Nodes) -> Floats | None:
    scores = plugin.score_nodes(pod, nodes)
    if scores is not None and scores.shape != (nodes.size,):
        raise ValueError(f"it must return one score for each of {nodes.size} rows")
    return scores


def _check(refusal: Refusal, nodes: Nodes) -> None:
    rows = getattr(refusal, "rows", None)
    if not isinstance(rows, np.ndarray) or rows.dtype != _BOOLEAN or rows.shape != (nodes.size,):
        raise TypeError(f"a Refusal with a mask of {nodes.size} rows was expected")
