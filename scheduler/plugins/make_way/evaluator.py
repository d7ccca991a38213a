"""Whom make-way may evict: pods that fit elsewhere, and as few as will do."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scheduler import (
    Cluster,
    Integers,
    Mask,
    NodeInfo,
    Pod,
    Verdict,
    eviction_refusal,
    takes_a_disruption,
)
from scheduler.plugins.evaluator import Evaluator
from scheduler.plugins.keep_place.places import KeptPlaces
from scheduler.plugins.make_way.movable import Movable
from scheduler.plugins.make_way.moves import Moves
from scheduler.plugins.make_way.search import Search, Way
from scheduler.plugins.make_way.standstill import Standstill
from scheduler.plugins.rules import Rule
from scheduler.plugins.selecting import Budgets


class Prospect(NamedTuple):
    cost: int  # how many must go at least
    row: NodeInfo
    movable: list[Pod]


class ByMoving(Evaluator[Prospect, Way]):
    estimates_per_attempt, dry_runs_per_attempt = 200, 8

    def __init__(self, cluster: Cluster, pod: Pod, verdict: Verdict, most_moves: int) -> None:
        super().__init__(cluster, pod, verdict, verdict.among)
        self._most_moves, self._could_any_move = most_moves, False
        self._movable, self._moves = cluster.index(Movable), cluster.index(Moves)
        self._budgets, self._unanswered = cluster.index(Budgets), self._moves.unanswered()
        keeps_places = Rule.KEEP_PLACE in cluster.rules
        places = cluster.index(KeptPlaces).places_for(pod) if keeps_places else []
        self._intruders = {uid for place in places for uid in place.intruders}
        self._search = Search(
            cluster, pod, verdict, self.lacking, self._keeps_budgets, self._intruders
        )

    def note(self, standstill: Standstill) -> None:
        """After `best`."""
        if self._could_any_move:
            standstill.end(self.pod)
        else:
            standstill.found(self.pod, self.pages, self._search.without_room)

    def promising(self, curable: Mask) -> Integers:
        return (curable & self.verdict.curable()).nonzero()[0]

    def estimate(self, rows: Integers) -> list[Prospect]:
        found = []
        for row in map(self.cluster.nodes.rows.__getitem__, rows.tolist()):
            movable = self._movable_on(row)
            if not (movable or self.cluster.nodes.has_leavers[row.index]):
                continue
            self._could_any_move = True
            fewest = self._search.fewest_by_sums(row, movable)
            if fewest is not None and fewest <= self._most_moves:
                found.append(Prospect(fewest, row, movable))
        return sorted(found, key=lambda each: each.cost)

    def dry_run(self, estimate: Prospect, to_beat: Way | None) -> Way | None:
        at_most = to_beat.cost - 1 if to_beat else self._most_moves
        return self._search.on(estimate.row, estimate.movable, at_most)

    def _movable_on(self, row: NodeInfo) -> list[Pod]:
        moves = self._moves
        return [
            info.pod
            for uid, info in row.pods.items()
            if self._search.might_go(info.pod)
            and not (info.hold or info.is_leaving or moves.was_refused(info.pod))
            and (uid in self._intruders or not moves.was_moved(info.pod))
            and self._movable.may_move(info.pod, self.pod)
            and self._keeps_budgets([info.pod])
        ]

    def _keeps_budgets(self, pods: Sequence[Pod]) -> bool:
        spent = Counter(budget.key for pod in self._unanswered for budget in self._budgets.of(pod))
        for pod in pods:
            if eviction_refusal(pod, budgets := self._budgets.of(pod), spent):
                return False
            spent.update(budget.key for budget in budgets if takes_a_disruption(pod, budget))
        return True
