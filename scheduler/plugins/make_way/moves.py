"""The moves that are under way or were made lately, and how many more there may be."""

from collections.abc import Hashable
from math import inf
from typing import Any

from scheduler import Budget, Cluster, Event, Hold, Index, MultiMap, Pod
from scheduler.plugins.rules import Rule, RuleArgs

LEFT_ALONE_FOR = 600.0  # a moved pod's replacement
REFUSED_FOR = 30.0  # a pod whose eviction failed, unless a budget changes


class MayMakeWay(Event):
    """Time has lifted some limit, or a neighbour that could not move may now."""


class Moves(Index):
    watches = (Budget, Pod)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.args = RuleArgs()
        self._full_at = -inf  # when a whole burst is allowed again
        self._asked: dict[str, Pod] = {}  # told to go lately, by UID
        # The pods whose replacements have yet to be placed, by their controllers.
        self._awaited: MultiMap[Hashable, str] = MultiMap()
        self._replacements: set[str] = set()

    def hold_for(self, victim: Pod, node_name: str) -> Hold:
        until = self.cluster.now + self.args.keep_place_for
        return Hold(_key(victim.uid), victim, node_name, victim.priority, until, Rule.MAKE_WAY)

    def allowed_at(self, count: int) -> float:
        """When so many more may be evicted."""
        interval = 60 / self.args.make_way_per_minute
        return self._full_at - (self.args.make_way_burst - count) * interval

    def was_refused(self, pod: Pod) -> bool:
        """Of a pod that is not leaving."""
        return pod.uid in self._asked

    def was_moved(self, pod: Pod) -> bool:
        return pod.uid in self._replacements

    def unanswered(self) -> list[Pod]:
        """Those being evicted that their budgets do not count yet."""
        infos = filter(None, map(self.cluster.pods.get, self._asked))
        return [info.pod for info in infos if info.evicted and not info.pod.terminating]

    def own_holds(self, pod: Pod) -> list[Hashable]:
        awaited = self._awaited.get(_controller(pod), ()) if self._awaited else ()
        known = self.cluster.objects(Pod).get(pod.key) if awaited else None
        # A sibling that is only being tried elsewhere replaces nobody.
        return [] if known is None or known.node_name else [_key(uid) for uid in awaited]

    def hold_taken_by(self, pod: Pod, node_name: str) -> Hold | None:
        holds = filter(None, map(self.cluster.holds.get, self.own_holds(pod)))
        return min(holds, key=lambda hold: hold.node_name != node_name, default=None)

    def evicting(self, victim: Pod, rule: str | None) -> None:
        if rule != Rule.MAKE_WAY:
            return
        cluster, uid, controller = self.cluster, victim.uid, _controller(victim)
        self._full_at = max(self._full_at, cluster.now) + 60 / self.args.make_way_per_minute
        self._asked[uid] = victim
        self._awaited.add(controller, uid)

        def may_ask_again() -> None:
            if self._asked.pop(uid, None) and uid in cluster.pods:
                cluster.emit(MayMakeWay())

        cluster.call_at((self, uid), cluster.now + REFUSED_FOR, may_ask_again)
        end = cluster.now + LEFT_ALONE_FOR
        cluster.call_at(
            (self, controller, uid), end, lambda: self._awaited.discard(controller, uid)
        )

    def object_seen(self, old: Any, new: Any) -> None:
        if isinstance(new or old, Budget):
            self._asked = {pod.uid: pod for pod in self.unanswered()}
        elif self._awaited and new and new.node_name and not (old and old.node_name):
            self._note_replacement(new)

    def _note_replacement(self, pod: Pod) -> None:
        cluster, controller = self.cluster, _controller(pod)
        gone = [
            uid
            for uid in self._awaited.get(controller, ())
            if uid not in cluster.pods or cluster.pods[uid].is_leaving
        ]
        if not gone:
            return

        def is_not_its_hold(uid: str) -> tuple[bool, bool]:
            """If Berth placed the pod, `reserve` has released its hold already."""
            hold = cluster.holds.get(_key(uid))
            is_there = hold is not None and hold.node_name == pod.node_name
            return (hold is None) != cluster.has_attempt(pod), not is_there

        replaced = min(gone, key=is_not_its_hold)
        self._awaited.discard(controller, replaced)
        cluster.holds.release(_key(replaced))
        self._replacements.add(pod.uid)
        end = cluster.now + LEFT_ALONE_FOR
        cluster.call_at((self, "moved", pod.uid), end, lambda: self._replacements.discard(pod.uid))


def _key(victim_uid: str) -> Hashable:
    return Rule.MAKE_WAY, victim_uid


def _controller(pod: Pod) -> Hashable:
    return pod.namespace, pod.owner, pod.owner_uid
