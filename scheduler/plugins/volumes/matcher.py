"""Giving claims distinct volumes. Each claim lists its candidates, the one it likes best first."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

C = TypeVar("C", bound=Hashable)
V = TypeVar("V", bound=Hashable)


def match_greedily(candidates: Mapping[C, Sequence[V]]) -> dict[C, V]:
    """Each claim in turn takes the best that is left, as in kube-scheduler."""
    owners: dict[V, C] = {}
    for claim, volumes in candidates.items():
        for volume in volumes:
            if volume not in owners:
                owners[volume] = claim
                break
    return {claim: volume for volume, claim in owners.items()}


def match_fully(candidates: Mapping[C, Sequence[V]], spend: Callable[[int], None]) -> dict[C, V]:
    """Matches as many claims as can be, and never a later claim in place of an earlier one."""
    owners: dict[V, C] = {}
    matched: dict[C, V] = {}
    for claim in candidates:
        # Search outwards for a free volume, through claims that could move to another.
        wanted_by: dict[V, C] = {}
        askers, free = [claim], None
        for asker in askers:
            spend(1 + len(candidates[asker]) // 10)
            for volume in candidates[asker]:
                if volume not in wanted_by and free is None:
                    wanted_by[volume] = asker
                    if volume in owners:
                        askers.append(owners[volume])
                    else:
                        free = volume
        while free is not None:
            taker = owners[free] = wanted_by[free]
            matched[taker], free = free, matched.get(taker)
    return matched
