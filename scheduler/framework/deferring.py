"""Keeping the scores that defer from outranking a preference that the pod states."""

from collections.abc import Mapping

import numpy as np

from scheduler.containers.arrays import Floats, Mask
from scheduler.framework.filtering import Scored, add_scores
from scheduler.framework.hooks import call
from scheduler.framework.plugin import Plugin
from scheduler.model import Pod


def deferring(
    scored: Scored, more: Floats | None, weights: Mapping[Plugin, int], pod: Pod, feasible: Mask
) -> Scored:
    """Takes those scores from each node that they could lift past one which suits the pod better.

    That is a node which ranks at least as high without them, and higher by some stated preference.
    `more` is the sum of any other scores.
    """
    if not [plugin for plugin, _ in scored if plugin.defers]:
        return scored
    stated = [scores for plugin, scores in scored if call(plugin, plugin.is_stated, pod)]
    others = [pair for pair in scored if not pair[0].defers]
    if not stated or (total := add_scores(more, others, weights)) is None:
        return scored
    rows = feasible.nonzero()[0]
    _, rank = np.unique(-total[rows], return_inverse=True)
    may_rise = feasible.copy()
    for scores in stated:
        best_at_rank = np.full(len(rows), -np.inf)
        np.maximum.at(best_at_rank, rank, scores[rows])
        may_rise[rows] &= scores[rows] >= np.maximum.accumulate(best_at_rank)[rank]
    return [(plugin, scores * may_rise if plugin.defers else scores) for plugin, scores in scored]
