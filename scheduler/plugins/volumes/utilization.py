"""Scores a node by the share of its storage that a pod's new claims would take."""

from collections.abc import Iterator, Sequence

import numpy as np

from scheduler import NUDGE, Floats, Mask, Nodes
from scheduler.plugins.scoring import Ratio, ShapePoint
from scheduler.plugins.volumes.supply import Supply

_MOST_FREE = (ShapePoint(0, 10), ShapePoint(100, 0))
_Use = tuple[
    Floats, Floats
]  # for one class on each node: the bytes asked, and those they come from


class UtilizationScore:
    def __init__(self, shape: tuple[ShapePoint, ...]) -> None:
        """Without a shape of the user's, ready-made volumes are left to the rule closest-size."""
        self._table = Ratio(shape or _MOST_FREE).table()
        self._ranks_ready_made = bool(shape)

    def __call__(self, supplies: Sequence[Supply], nodes: Nodes) -> Floats | None:
        if not any(each.is_metered or (each.free and self._ranks_ready_made) for each in supplies):
            return None
        if len(supplies) == 1 and not (only := supplies[0]).free and only.pools:  # as most pods are
            asked = float(sum(claim.size for claim in only.claims))
            return self._of_share(asked, only.pools.most_room_for(only.claims[0].size))
        matched = [list(_matches(supply, nodes)) for supply in supplies]
        pairs = list(zip(supplies, matched, strict=True))
        new = [_provisioned(*pair) for pair in pairs if pair[0].is_metered]
        scores, has_new = self._mean(new, nodes)
        if self._ranks_ready_made:
            old = [_ready_made(*pair, nodes) for pair in pairs if pair[0].free]
            of_old, has_old = self._mean(old, nodes)
            return np.where(has_old, of_old, scores)
        judged = scores[has_new & nodes.in_play]
        # A node that needs no new volume is neither better nor worse for it than the best.
        return np.where(has_new, scores, judged.max()) if len(judged) else None

    def _of_share(self, asked: Floats | float, capacity: Floats) -> Floats:
        percent = np.minimum(asked * 100 / np.maximum(capacity, 1.0) + NUDGE, 100.0)
        return self._table.take(percent.astype(np.int64))

    def _mean(self, uses: list[_Use], nodes: Nodes) -> tuple[Floats, Mask]:
        """Over the classes that a node would serve in this way, and whether there are any."""
        total, count = np.zeros(nodes.size), np.zeros(nodes.size)
        for asked, capacity in uses:
            total += self._of_share(asked, capacity) * (asked > 0)
            count += asked > 0
        return np.floor(total / np.maximum(count, 1.0) + 0.5), count > 0


def _matches(supply: Supply, nodes: Nodes) -> Iterator[Mask]:
    """For each claim, the largest first, where a free volume is left for it.

    That is an estimate if the claims differ in more than size.
    """
    taken = np.zeros(nodes.size)
    for claim in reversed(supply.claims):
        found = supply.free.count_suiting(claim) > taken if supply.free else nodes.mask()
        taken += found
        yield found


def _provisioned(supply: Supply, matches: list[Mask]) -> _Use:
    claims = zip(reversed(supply.claims), matches, strict=True)
    asked: Floats = np.sum([float(claim.size) * ~found for claim, found in claims], axis=0)
    pools = supply.pools
    return asked, pools.most_room_for(supply.claims[0].size) if pools else np.zeros_like(asked)


def _ready_made(supply: Supply, matches: list[Mask], nodes: Nodes) -> _Use:
    """Each claim is taken to get the smallest volume that suits it."""
    asked, capacity = np.zeros(nodes.size), np.zeros(nodes.size)
    for claim, found in zip(reversed(supply.claims), matches, strict=True):
        sizes = supply.free.smallest_suiting(claim, if_sizes_differ=False) if supply.free else None
        if sizes is not None:
            asked[found] += claim.size
            capacity[found] += sizes[found]
    return asked, capacity
