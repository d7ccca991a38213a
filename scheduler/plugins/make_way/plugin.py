"""When a pod fits on none of the nodes that have its disk, and preemption cannot help."""

from scheduler import (
    Budget,
    Cluster,
    Event,
    Hold,
    Node,
    NodeEvent,
    ObjectChanged,
    Plugin,
    Pod,
    PodRemoved,
    Preemption,
    Request,
    Topic,
    Verdict,
)
from scheduler.plugins.make_way.evaluator import ByMoving
from scheduler.plugins.make_way.movable import Movable
from scheduler.plugins.make_way.moves import MayMakeWay, Moves
from scheduler.plugins.make_way.standstill import Standstill
from scheduler.plugins.rules import Rule, RuleArgs
from scheduler.plugins.selecting import Budgets
from scheduler.plugins.volumes.zone import is_tying


class MakeWay(Plugin):
    """Room may turn up anywhere, so its events do not cut a pod's backoff short."""

    wakes_at_once = False
    is_memoryless = True
    Args = RuleArgs
    watches = (Budget,)
    indexes = (Budgets, Movable, Moves, Standstill)
    reads_annotations = ()

    def __init__(self, cluster: Cluster, args: RuleArgs) -> None:
        super().__init__(cluster, args)
        self._moves, self._standstill = cluster.index(Moves), cluster.index(Standstill)
        self._moves.args = args

    def post_filter(self, pod: Pod, verdict: Verdict) -> Preemption | None:
        if pod.group_key or not pod.shape.may_preempt or not self._is_tied(pod):
            return None
        if not verdict.curable().any():
            return None
        verdict.waiting_plugins.append(self)
        search = ByMoving(self.cluster, pod, verdict, self.args.make_way_burst)
        way = search.best()
        search.note(self._standstill)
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

    def listens_to(self, pod: Pod) -> list[Topic]:
        return [NodeEvent, MayMakeWay, *([] if self._standstill.holds_for(pod) else [PodRemoved])]

    def may_help(self, pod: Pod, event: Event) -> bool:
        helps = self._may_help(event)
        if isinstance(event, MayMakeWay):
            self._standstill.end_all()
        elif helps and not isinstance(event, PodRemoved):
            self._standstill.end(pod)  # the pages that it has seen may have changed
        return helps

    def _may_help(self, event: Event) -> bool:
        if isinstance(event, ObjectChanged) and isinstance(new := event.new, Budget):
            if not isinstance(old := event.old, Budget):
                return False
            return new.disruptions_allowed > old.disruptions_allowed or new.selector != old.selector
        return isinstance(event, NodeEvent | PodRemoved | MayMakeWay | ObjectChanged)

    def _is_tied(self, pod: Pod) -> bool:
        storage = self.cluster.storage
        volumes = map(storage.volume_of, storage.claims_under(Rule.MAKE_WAY, pod))
        return any(volume and is_tying(volume) for volume in volumes)
