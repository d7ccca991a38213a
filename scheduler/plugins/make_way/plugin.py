"""When a pod fits on none of the nodes that have its disk, and preemption cannot help."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from scheduler import (
    Cluster,
    Event,
    Hold,
    Node,
    NodeEvent,
    NodeInfo,
    ObjectChanged,
    Plugin,
    Pod,
    PodRemoved,
    Preemption,
    Request,
    Verdict,
)
from scheduler.model import Budget
from scheduler.model.disruptions import eviction_refusal, takes_a_disruption
from scheduler.plugins.keep_place.places import KeptPlaces
from scheduler.plugins.make_way.movable import Movable
from scheduler.plugins.make_way.moves import MayMakeWay, Moves
from scheduler.plugins.make_way.search import Search, Way
from scheduler.plugins.rules import Rule, RuleArgs
from scheduler.plugins.selecting import Budgets
from scheduler.plugins.volumes.zone import is_tying

# In one attempt. A zone may have thousands of nodes, so the next attempt goes on with others.
NODES_ADDED_UP = 200
NODES_SEARCHED = 8


class MakeWay(Plugin):
    """Room may turn up anywhere, so its events do not cut a pod's backoff short."""

    wakes_on = (NodeEvent, PodRemoved, MayMakeWay)
    wakes_at_once = False
    is_memoryless = True
    Args = RuleArgs
    watches = (Budget,)
    indexes = (Budgets, Movable, Moves)
    reads_annotations = ()

    def __init__(self, cluster: Cluster, args: RuleArgs) -> None:
        super().__init__(cluster, args)
        self._movable, self._moves = cluster.index(Movable), cluster.index(Moves)
        self._budgets, self._moves.args = cluster.index(Budgets), args

    def post_filter(self, pod: Pod, verdict: Verdict) -> Preemption | None:
        if pod.group_key or not pod.shape.may_preempt or not self._is_tied(pod):
            return None
        if not verdict.curable().any():
            return None
        verdict.waiting_plugins.append(self)
        way = self._best_way(pod, verdict, verdict.second_look(verdict.among))
        if way is None:
            return None
        if (allowed_at := self._moves.allowed_at(len(way.moves))) > self.cluster.now:
            verdict.retry_at = min(verdict.retry_at, allowed_at)
            return None
        victims = (*way.leaving, *(victim for victim, _ in way.moves))
        holds = tuple(self._moves.hold_for(victim, name) for victim, name in way.moves if name)
        return Preemption(way.node_name, victims, "evict", Rule.MAKE_WAY, holds)

    def reserve(self, pod: Pod, node: Node) -> None:
        if hold := self._moves.hold_taken_by(pod, node.name):
            self.cycle_state(pod)[MakeWay] = self.cluster.holds.release(hold.key)

    def unreserve(self, pod: Pod, node: Node) -> list[Request]:
        hold: Hold | None = self.cycle_state(pod).get(MakeWay)
        if hold and not pod.node_name and (hold.until or 0) > self.cluster.now:
            self.cluster.holds.add(hold)
        return []

    def may_help(self, pod: Pod, event: Event) -> bool:
        if isinstance(event, ObjectChanged) and isinstance(new := event.new, Budget):
            if not isinstance(old := event.old, Budget):
                return False
            return new.disruptions_allowed > old.disruptions_allowed or new.selector != old.selector
        return isinstance(event, NodeEvent | PodRemoved | MayMakeWay | ObjectChanged)

    def _is_tied(self, pod: Pod) -> bool:
        storage = self.cluster.storage
        volumes = map(storage.volume_of, storage.claims_under(Rule.MAKE_WAY, pod))
        return any(volume and is_tying(volume) for volume in volumes)

    def _best_way(self, pod: Pod, verdict: Verdict, look: Verdict) -> Way | None:
        cluster, rows = self.cluster, np.flatnonzero(look.curable() & verdict.curable())
        turns = -(-len(rows) // NODES_ADDED_UP) or 1
        verdict.turns_needed = max(verdict.turns_needed, turns)
        places = (
            cluster.index(KeptPlaces).places_for(pod) if Rule.KEEP_PLACE in cluster.rules else []
        )
        intruders = {uid for place in places for uid in place.intruders}
        resources = [refusal.short_of for _, refusal in look.refusals if refusal.short_of]
        keeps_budgets = partial(self._keeps_budgets, self._moves.unanswered())
        search = Search(cluster, pod, verdict, resources, keeps_budgets, intruders)
        hopeful = []
        for index in rows[verdict.turn % turns :: turns].tolist():
            movable = self._movable_on(cluster.nodes.rows[index], pod, search, intruders)
            movable = [other for other in movable if keeps_budgets([other])]
            if (fewest := search.fewest_by_sums(cluster.nodes.rows[index], movable)) is not None:
                hopeful.append((fewest, index, movable))
        hopeful.sort(key=lambda each: each[:2])
        stretches = -(-len(hopeful) // NODES_SEARCHED) or 1
        verdict.turns_needed = max(verdict.turns_needed, turns * stretches)
        start = verdict.turn // turns % stretches * NODES_SEARCHED
        best, at_most = None, self.args.make_way_burst
        for fewest, index, movable in hopeful[start : start + NODES_SEARCHED]:
            if fewest <= at_most and (
                way := search.on(cluster.nodes.rows[index], movable, at_most)
            ):
                best, at_most = way, len(way.moves) - 1
        return best

    def _movable_on(
        self, row: NodeInfo, for_pod: Pod, search: Search, intruders: set[str]
    ) -> list[Pod]:
        moves = self._moves
        return [
            info.pod
            for uid, info in row.pods.items()
            if search.might_go(info.pod)
            and not (info.hold or info.is_leaving or moves.was_refused(info.pod))
            and (uid in intruders or not moves.was_moved(info.pod))
            and self._movable.may_move(info.pod, for_pod)
        ]

    def _keeps_budgets(self, unanswered: Sequence[Pod], pods: Sequence[Pod]) -> bool:
        spent = Counter(budget.key for pod in unanswered for budget in self._budgets.of(pod))
        for pod in pods:
            if eviction_refusal(pod, budgets := self._budgets.of(pod), spent):
                return False
            spent.update(budget.key for budget in budgets if takes_a_disruption(pod, budget))
        return True
