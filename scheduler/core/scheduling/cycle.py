"""The scheduling cycle: one attempt to place the pod at the head of the queue."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from random import Random

import numpy as np

from scheduler.core.binding.cycle import BindingCycle
from scheduler.core.extenders import ExtenderResults
from scheduler.core.gang.cycle import GangCycle
from scheduler.core.instructions import CallExtenders
from scheduler.core.lifecycle import Lifecycle
from scheduler.core.observer import ERROR, REFUSED, SCHEDULED, Observer
from scheduler.core.outbox import Outbox
from scheduler.core.placement import past_holds, place
from scheduler.core.preemption.plans import EvictionPlans
from scheduler.core.queue.scheduling_queue import SWEEP_AFTER, SchedulingQueue
from scheduler.core.queued import QueuedPod
from scheduler.core.states import RESERVED, State, Trigger
from scheduler.framework.verdict import Verdict
from scheduler.model import Pod
from scheduler.state.cluster import ClusterState
from scheduler.state.guard import PluginError
from scheduler.state.holds import Hold
from scheduler.state.work import TooCostly

log = logging.getLogger(__name__)

HOLDS_SUSPECTED = 64


class SchedulingCycle:
    def __init__(
        self,
        cluster: ClusterState,
        lifecycle: Lifecycle,
        queue: SchedulingQueue,
        binding: BindingCycle,
        plans: EvictionPlans,
        outbox: Outbox,
        observer: Observer,
        random: Random,
        uses_extenders: Callable[[Pod], bool] | None,
    ) -> None:
        self._cluster, self._lifecycle, self._queue = cluster, lifecycle, queue
        self._binding, self._plans, self._outbox = binding, plans, outbox
        self._observer, self._random, self._uses_extenders = observer, random, uses_extenders
        self._gang = GangCycle(cluster, queue, binding, plans, outbox, random)
        cluster.build(ExtenderResults)
        self.extender_results = cluster.index(ExtenderResults).by_uid

    def attempt(self, queued: QueuedPod) -> None:
        cluster, group = self._cluster, queued.group
        if queued.invitation and (queued.failures or not cluster.holds_for(queued.pod)):
            self._dismiss(queued)
            return
        if group and group.placed >= group.minimum:
            group = None  # it has its quorum, so this member comes on its own
        members = self._gang.gather(queued, group) if group else [queued]
        if not members:
            return
        started, began = self._observer.stopwatch(), self._queue.shares.clock()
        cluster.work.open(cluster.nodes.count, len(members))
        try:
            if self._uses_extenders and self._call_extenders(members, self._uses_extenders):
                return
            for member in members:
                member.attempts += 1
            if group:
                with cluster.holds.hidden(h for m in members for h in cluster.holds_for(m.pod)):
                    result = self._gang.place(members, group)
            else:
                result = past_holds(cluster, queued, self._run_filters, self._place)
        except (Exception, TooCostly) as error:
            if not isinstance(error, PluginError | TooCostly):
                log.exception("Could not decide on pod %s", queued.pod.key)
            result, queue = ERROR, self._queue
            fail = queue.fail_for_long if isinstance(error, TooCostly) else queue.fail
            for member in members:
                if member.state not in RESERVED | {State.DONE}:
                    fail(member, str(error))
        finally:
            cluster.work.close()
        for member in members:
            self.extender_results.pop(member.pod.uid, None)
            if member.state not in RESERVED:
                member.profile.forget(member.pod)
        self._observer.attempted(queued.profile.name, result, started)
        self._queue.shares.attempted(queued.pod.namespace, began, result == SCHEDULED)

    def _run_filters(self, queued: QueuedPod) -> Verdict:
        pod, profile, nodes = queued.pod, queued.profile, self._cluster.nodes
        started = self._observer.stopwatch()
        if queued.is_prebound:
            judges = profile.at["preBind"]
            profile.pre_filter(pod, [plugin for plugin in profile.plugins if plugin not in judges])
            own_node = nodes.named([pod.node_name]) & nodes.present
            verdict = profile.run_filters(pod, own_node, only=judges)
        elif queued.invitation:
            verdict = profile.run_filters(
                pod, nodes.named([queued.invitation.node_name]) & nodes.present
            )
        elif queued.failures:  # it may well fail again, and then every refusal is needed
            verdict = profile.run_filters(pod)
        else:
            verdict = profile.find_nodes(pod)
        status = "Success" if verdict.fits else "Unschedulable"
        self._observer.stage(profile.name, "Filter", status, started)
        return verdict

    def _place(self, queued: QueuedPod, verdict: Verdict) -> str:
        if not verdict.fits:
            (self._dismiss if queued.invitation else self._refuse)(queued, verdict)
            return REFUSED
        cluster, started = self._cluster, self._observer.stopwatch()
        on_scored = partial(self._observer.stage, queued.profile.name, "Score", "Success", started)
        with cluster.trial() as trial:
            placement = place(cluster, queued, verdict.feasible, self._random, on_scored)
            trial.keep()
        self._binding.start([placement])
        return SCHEDULED

    def _dismiss(self, guest: QueuedPod, _: Verdict | None = None) -> None:
        """Leaves another scheduler's pod to that scheduler."""
        self._cluster.work.close()
        self._binding.end(guest)
        if guest.invitation:
            guest.invitation.otherwise()

    def _refuse(self, queued: QueuedPod, verdict: Verdict) -> None:
        hoped = None
        if not queued.is_prebound:
            verdict.in_the_way = self._holds_in_the_way(verdict)
            hoped = self._plans.seek(queued, verdict)
        nominated = self._plans.nominate(queued, hoped)
        self._outbox.unschedulable(
            queued, verdict.message(), nominated, verdict.rules, verdict.causes
        )
        self._queue.refuse_for(queued, verdict)
        self._plans.carry_out([queued])
        polls = any(plugin.polls for plugin, _, _ in verdict.obstacles())
        if polls or queued.failures < verdict.turns_needed:
            self._queue.retry_by(queued, queued.backoff_ends)
        elif verdict.retry_at < self._cluster.now + SWEEP_AFTER:
            self._queue.retry_by(queued, max(verdict.retry_at, self._cluster.now + 0.01))

    def _holds_in_the_way(self, verdict: Verdict) -> list[Hold]:
        """The holds that name a rule, if the pod would fit without them."""
        cluster = self._cluster
        if not (cluster.holds and cluster.nodes.rule_holds.any()):
            return []
        curable = verdict.curable()
        rows = np.flatnonzero(curable & (cluster.nodes.rule_holds > 0)).tolist()
        named = (h for row in rows for h in cluster.holds.on(cluster.nodes[row].name) if h.rule)
        if not (suspects := list(islice(named, HOLDS_SUSPECTED))):
            return []
        with cluster.holds.hidden(suspects):
            feasible = verdict.filter_again(curable, False).feasible
        there = [hold for hold in suspects if feasible[cluster.nodes.index(hold.node_name)]]
        return there or (suspects if feasible.any() else [])

    def _call_extenders(self, members: Sequence[QueuedPod], cares: Callable[[Pod], bool]) -> bool:
        """Whether the attempt must wait for answers."""
        cluster, nodes, called = self._cluster, self._cluster.nodes, False
        for queued in members:
            pod = queued.pod
            if queued.is_prebound or pod.uid in self.extender_results or not cares(pod):
                continue
            rows = nodes.present  # a member's nodes depend on where the others go
            if len(members) == 1:
                with cluster.as_seen_by(pod):
                    verdict = queued.profile.run_filters(pod)
                rows = verdict.feasible if verdict.fits else verdict.curable()
                queued.profile.forget(pod)
            if names := tuple(nodes[row].name for row in np.flatnonzero(rows).tolist()):
                self._lifecycle.move(queued, Trigger.CALL_EXTENDERS)
                self._outbox.append(CallExtenders(pod, names))
                called = True
        for queued in members if called else ():
            if queued.state is State.ACTIVE:
                self._queue.refuse(queued)
        return called
