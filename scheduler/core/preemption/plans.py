"""Eviction plans. Each belongs to the pod that needs it, and comes with that pod's nomination."""

from collections.abc import Sequence
from functools import partial

from scheduler.containers.counting import MultiMap
from scheduler.core.binding.cycle import BindingCycle
from scheduler.core.binding.reservations import Reservations
from scheduler.core.binding.writes import Writes
from scheduler.core.groups import Groups
from scheduler.core.instructions import Evict, RecordEvent, Reference
from scheduler.core.lifecycle import Lifecycle
from scheduler.core.observer import Observer
from scheduler.core.outbox import Outbox
from scheduler.core.placeholders.wanted import Placeholders
from scheduler.core.placement import Placement
from scheduler.core.preemption.post_filter import find_victims, seek
from scheduler.core.preemption.vetting import vet
from scheduler.core.queue.scheduling_queue import SchedulingQueue
from scheduler.core.queued import QueuedPod
from scheduler.core.states import State
from scheduler.framework.answers import Preemption, Request
from scheduler.framework.plugin import Topic
from scheduler.framework.verdict import Verdict
from scheduler.model import Pod
from scheduler.state import events
from scheduler.state.cluster import ClusterState
from scheduler.state.holds import Hold

# A change far from its node can make a nomination stale too, and no event says which.
CHECK_NOMINATION_EVERY = 30.0
_ENDS_A_PLAN = (State.PRE_BIND, State.ERROR_BACKOFF, State.DONE)


class EvictionPlans:
    def __init__(
        self,
        cluster: ClusterState,
        groups: Groups,
        lifecycle: Lifecycle,
        queue: SchedulingQueue,
        reservations: Reservations,
        binding: BindingCycle,
        writes: Writes,
        placeholders: Placeholders,
        outbox: Outbox,
        observer: Observer,
    ) -> None:
        self._cluster, self._queue, self._reservations = cluster, queue, reservations
        self._groups, self._binding, self._writes = groups, binding, writes
        self._outbox, self._observer = outbox, observer
        self._placeholders = placeholders
        self._wanted_by: MultiMap[str, QueuedPod] = MultiMap()  # by the victim's UID
        self._writing: set[QueuedPod] = set()
        lifecycle.listen(self._end_plan, entering=_ENDS_A_PLAN)

    def seek(self, queued: QueuedPod, verdict: Verdict) -> Placement | None:
        """A lone pod's place once its victims have left."""
        started = self._observer.stopwatch()
        hopes = self.vet(seek(self._cluster, queued, verdict, partial(self._write, queued)))
        status = "Success" if hopes else "Unschedulable"
        self._observer.stage(queued.profile.name, "PostFilter", status, started)
        return hopes[0] if hopes else None

    def find_victims(self, queued: QueuedPod, verdict: Verdict) -> Preemption | None:
        return find_victims(self._cluster, queued, verdict, partial(self._write, queued))

    def vet(self, hopes: Sequence[Placement]) -> list[Placement]:
        vetted = vet(self._cluster, self._groups, self._reservations, hopes) if hopes else []
        self._observer.preempting(sum(len(each.plan.victims) for each in vetted if each.plan))
        return vetted

    def nominate(self, queued: QueuedPod, hoped: Placement | None) -> str:
        """Sets or clears the pod's nomination and plan, and returns the node's name."""
        self._cluster.work.close()  # the attempt has its answer, and must not stop half way
        pod, holds = queued.pod, self._cluster.holds
        for victim in queued.plan.victims if queued.plan else ():
            self._wanted_by.discard(victim.uid, queued)
        queued.plan = hoped.plan if hoped else None
        for victim in queued.plan.victims if queued.plan else ():
            self._wanted_by.add(victim.uid, queued)
        if hoped is None:
            holds.release(pod.uid)
            return ""
        holds.add(Hold(pod.uid, pod, hoped.node.name, pod.priority, assumed=hoped.assumed))
        return hoped.node.name

    def carry_out(self, refused: Sequence[QueuedPod]) -> None:
        """For pods that have just become unschedulable, with or without a nomination."""
        for queued in refused:
            if hold := self._cluster.holds.get(queued.pod.uid):
                self._watch(queued, hold.node_name)
        for queued in refused:
            if plan := queued.plan:
                for victim in plan.victims:
                    self._evict(victim, queued, plan)

    def is_wanted(self, evict: Evict) -> bool:
        """Another pod may be counting on it by now. Once this has said no, it is given up."""
        plans = (queued.plan for queued in self._wanted_by.get(evict.victim.uid, ()))
        if any(plan and plan.method == evict.plan.method for plan in plans):
            return True
        self._call_off(evict)
        return False

    def evicted(self, evict: Evict) -> None:
        victim, preemptor, plan = evict.victim, evict.preemptor, evict.plan
        self._observer.evicted(plan.rule)
        if plan.rule is None:
            note = f"Preempted by pod {preemptor.uid} on node {plan.node_name}"
            told = [(victim, "Preempted", note)]
        else:
            by_rule = f"on node {plan.node_name}, by Berth's rule {plan.rule}"
            told = [
                (
                    victim,
                    "Evicted",
                    f"Evicted to make room for pod {_name(preemptor, victim)} {by_rule}",
                ),
                (preemptor, "MadeRoom", f"Evicted pod {_name(victim, preemptor)} {by_rule}"),
            ]
        for pod, reason, note in told:
            about, scheduler = Reference.to(pod), preemptor.shape.scheduler
            self._outbox.append(RecordEvent(about, scheduler, reason, note, "Preempting", False))

    def failed(self, evict: Evict, message: str, not_now: bool) -> None:
        """`not_now`: a budget forbids it, so the pod plans anew after its backoff."""
        for queued in list(self._wanted_by.get(evict.victim.uid, ())):
            if not not_now:
                self._queue.fail(queued, message)
            elif queued.state in (State.UNSCHEDULABLE, State.ACTIVE):
                self._queue.postpone(queued, queued.backoff_ends, "EvictionRefused")
        self._call_off(evict)

    def _evict(self, victim: Pod, queued: QueuedPod, plan: Preemption) -> None:
        info = self._cluster.pods.get(victim.uid)
        if info is None or info.is_leaving or info.hold:
            return
        if preparing := self._reservations.preparing(victim.uid):
            # It has not started, so it need only give up its place.
            self._binding.take_back(preparing, "its place went to a pod of higher priority")
            return
        self._cluster.begin_eviction(info.pod, plan.rule)
        for hold in plan.holds:
            if hold.pod.uid == victim.uid:
                self._cluster.holds.add(hold)
        # The room that it frees must not be open to kube-scheduler meanwhile.
        evict = partial(self._outbox.append, Evict(info.pod, queued.pod, plan))
        self._placeholders.once_written(queued.pod.uid, evict)

    def _call_off(self, evict: Evict) -> None:
        cluster, uid = self._cluster, evict.victim.uid
        if (info := cluster.pods.get(uid)) and not info.pod.terminating:
            cluster.mark_evicted(uid, False)
            for hold in evict.plan.holds:
                if hold.pod.uid == uid:
                    cluster.holds.release(hold.key)
        for queued in list(self._wanted_by.get(uid, ())):
            self._queue.wake(queued, "EvictionCalledOff", at_once=False)

    def _watch(self, queued: QueuedPod, node_name: str) -> None:
        """A change to its node, or to what it would write, may let it fit or spoil its plan."""
        topics: list[Topic] = [(events.NodeEvent, node_name), (events.PodEvent, node_name)]
        self._queue.hints.add_topics(queued, topics)
        for plugin in queued.profile.at["preBind"]:
            self._queue.hints.add(queued, plugin)
        self._queue.retry_by(queued, self._cluster.now + CHECK_NOMINATION_EVERY)

    def _write(self, queued: QueuedPod, requests: list[Request]) -> None:
        def end(error: str | None) -> None:
            self._writing.discard(queued)
            if queued.state is State.UNSCHEDULABLE:  # should no event come of it
                self._queue.retry_by(queued, queued.backoff_ends)

        if queued not in self._writing:
            self._writing.add(queued)
            self._writes.start(queued.pod, requests, queued, end)

    def _end_plan(self, queued: QueuedPod, _: State) -> None:
        if queued.plan or (self._cluster.holds and not queued.invitation):
            self.nominate(queued, None)


def _name(pod: Pod, told: Pod) -> str:
    """A tenant can read its events, and must not learn what other tenants call their pods."""
    return pod.key if pod.namespace == told.namespace else pod.uid
