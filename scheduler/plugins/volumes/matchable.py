"""On which nodes every claim of a pod can have a free volume of its own, judged by columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scheduler import Claim, Mask, without
from scheduler.plugins.hashes import Hashes, scrambled
from scheduler.plugins.volumes.free_volumes import FreeVolumes


class _Alike(NamedTuple):
    """Claims of one size and demand."""

    example: Claim
    number: int
    volumes: Mask


class Matchable:
    """`every`: the nodes where all claims have a volume. `not_every`: where certainly not.

    `none`: where no claim has one. Without `whole`, only what a greedy match finds counts.
    """

    def __init__(self, free: FreeVolumes, claims: Sequence[Claim], whole: bool) -> None:
        self._free = free
        numbers = Counter((claim.demand, claim.size) for claim in claims)
        examples = {(claim.demand, claim.size): claim for claim in claims}
        self._kinds = [_Alike(c, numbers[key], free.suiting(c)) for key, c in examples.items()]
        if len(examples) == 1:
            reached = free.count_suiting(claims[0])
        else:
            reached = free.count(np.logical_or.reduce([kind.volumes for kind in self._kinds]))
        self.none: Mask = reached == 0
        self.not_every: Mask = reached < len(claims)
        self.every: Mask = ~self.not_every
        if len(examples) > 1 and self.every.any():
            for rivals in self._rivals():
                self._judge(rivals, whole)

    def signatures(self) -> Hashes:
        """Equal for nodes on which the same claims can be matched."""
        suited = np.zeros(len(self._kinds[0].volumes), np.uint64)
        for kind, mark in zip(self._kinds, scrambled(np.arange(len(self._kinds)) + 1), strict=True):
            suited += kind.volumes * mark
        return self._free.hash_per_node(scrambled(suited))

    def _rivals(self) -> Iterator[list[_Alike]]:
        """Sets of claims that compete for no volume with any other set."""
        sets: list[tuple[Mask, list[_Alike]]] = []
        for kind in self._kinds:
            self._free.spend(len(sets) * (3 + len(kind.volumes) // 5000))
            volumes, members, apart = kind.volumes, [kind], []
            for theirs, others in sets:
                if (theirs & kind.volumes).any():
                    volumes, members = volumes | theirs, others + members
                else:
                    apart.append((theirs, others))
            sets = [*apart, (volumes, members)]
        return (members for _, members in sets)

    def _judge(self, rivals: list[_Alike], whole: bool) -> None:
        """The choosiest come first. If each finds more than those before it took, all are served.

        That is also necessary where each accepts whatever the one before it does.
        """
        rivals.sort(key=lambda kind: int(np.count_nonzero(kind.volumes)))
        is_nested = not any(without(a.volumes, b.volumes).any() for a, b in pairwise(rivals))
        is_in_order = whole or len({kind.example.demand for kind in rivals}) == 1
        taken, total = 0, sum(kind.number for kind in rivals)
        for kind in rivals:
            taken += kind.number
            reached = self._free.count_suiting(kind.example)
            self.every &= reached >= (taken if is_in_order else total)
            self.not_every |= reached < (taken if is_nested else kind.number)
