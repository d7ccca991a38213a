"""One attempt to place enough members of a group."""

from collections.abc import Iterable, Iterator
from random import Random

import numpy as np

from scheduler.core.binding.cycle import BindingCycle
from scheduler.core.gang.search import GroupSearch
from scheduler.core.observer import REFUSED, SCHEDULED
from scheduler.core.outbox import Outbox
from scheduler.core.placement import Placement
from scheduler.core.preemption.plans import EvictionPlans
from scheduler.core.queue.scheduling_queue import SchedulingQueue
from scheduler.core.queued import Group, QueuedPod
from scheduler.core.states import RESERVED, State
from scheduler.framework.answers import Cause
from scheduler.state import events
from scheduler.state.cluster import ClusterState

# After a long search a group rests, so that it takes a small share of the time however busy the
# cluster is.
REST_PER_STEP = 0.002
REST_FROM_STEPS = 100
_NOT_GATHERED = RESERVED | {State.GATED}


class GangCycle:
    def __init__(
        self,
        cluster: ClusterState,
        queue: SchedulingQueue,
        binding: BindingCycle,
        plans: EvictionPlans,
        outbox: Outbox,
        random: Random,
    ) -> None:
        self._cluster, self._queue, self._binding = cluster, queue, binding
        self._plans, self._outbox, self._random = plans, outbox, random

    def gather(self, queued: QueuedPod, group: Group) -> list[QueuedPod]:
        """The members to try together; none if the group is not ready for a trial."""
        if group.spec is None:
            message = f'the pod belongs to PodGroup "{group.name}", which does not exist'
            where = " in the API group scheduling.k8s.io" if group.is_native else ""
            self._turn_away([queued], message + where)
            return []
        if group.rests_until > self._cluster.now:
            self._queue.postpone(queued, group.rests_until, "GroupResting")
            return []
        need = group.minimum - group.placed
        members = [member for member in group.members if member.state not in _NOT_GATHERED]
        if len(members) < need:
            message = f'pod group "{group.name}" needs {group.minimum} members and has too few'
            misinformed = (m for m in members if not m.status or m.status.message != message)
            others = [member for member in misinformed if member.state is State.UNSCHEDULABLE]
            self._turn_away([queued, *others], message)
            return []
        members = [member for member in members if member.state is not State.ERROR_BACKOFF]
        if len(members) < need or any(m.state is State.AWAITING_EXTENDER for m in members):
            self._queue.refuse(queued)  # the last of the others to come back gathers them all
            return []
        return sorted(members, key=lambda m: (-m.pod.priority, m.pod.created, m.arrival))

    def place(self, members: list[QueuedPod], group: Group) -> str:
        cluster = self._cluster
        with cluster.holds.hidden(cluster.lesser_holds(*(member.pod for member in members))):
            return self._place(members, group)

    def _place(self, members: list[QueuedPod], group: Group) -> str:
        cluster = self._cluster
        for lacking, amount in self._lacking_resources(members, group):
            message = f'pod group "{group.name}" needs more free {lacking} than the cluster has'
            self._turn_away(members, f"{message} (minResources)", Cause.ROOM)
            self._queue.await_room(members[0], {lacking: 1}, amount)
            return REFUSED
        with cluster.trial() as trial:
            need, find_victims = group.minimum - group.placed, self._plans.find_victims
            search = GroupSearch(cluster, trial, members, need, find_victims, self._random)
            placements = list(search.placements) if search.run() else []
            if fits := bool(placements) and not any(placement.plan for placement in placements):
                trial.keep()
        if fits:
            self._binding.start(placements)
            placed = {placement.queued for placement in placements}
            for member in members:
                if member not in placed:  # those beyond the quorum are tried on their own next
                    self._queue.activate(member, "GroupPlaced")
            return SCHEDULED
        if search.steps > REST_FROM_STEPS:
            group.rests_until = cluster.now + search.steps * REST_PER_STEP
        self._refuse(members, group, search, self._plans.vet(placements))
        return REFUSED

    def _refuse(
        self, members: list[QueuedPod], group: Group, search: GroupSearch, hopes: list[Placement]
    ) -> None:
        misfit = search.first_misfit
        why, rules, causes = (
            (misfit.message(), misfit.rules, misfit.causes) if misfit else ("", [], ())
        )
        message = f'pod group "{group.name}" needs {group.minimum} members to fit together'
        message += f", and one does not: {why}"
        hoped = {placement.queued: placement for placement in hopes}
        for member in members:
            nominated = self._plans.nominate(member, hoped.get(member))
            self._outbox.unschedulable(member, message, nominated, rules, causes)
            self._queue.refuse(member, search.refusers, [events.NodeAdded])
        shapes = len(search.needs)
        for member, needs in search.needs.values():
            # Unlike shapes may fit together in room that has no further place for any one of them.
            missing = -(-search.missing // shapes) or int(shapes == 1)
            self._queue.await_room(member, needs, 0 if hopes else missing)
        self._plans.carry_out(members)
        polls = any(plugin.polls for plugin in search.refusers)
        if polls or members[0].failures < search.turns_needed:
            self._queue.retry_by(members[0], members[0].backoff_ends)

    def _lacking_resources(
        self, members: list[QueuedPod], group: Group
    ) -> Iterator[tuple[str, int]]:
        cluster, nodes, first = self._cluster, self._cluster.nodes, members[0].pod
        uids = [*group.bound, *(member.pod.uid for member in group.reserved)]
        own = [cluster.pods[uid].pod for uid in uids if uid in cluster.pods]
        for name, amount in group.spec.min_resources.items() if group.spec else ():
            if not nodes.resource(name).offering and any(name in m.pod.requests for m in members):
                continue  # a plugin may provide it, and the filters will tell
            if first.shape.may_preempt:
                room = np.maximum(nodes.obtainable(name, first.priority), 0).sum()
            else:
                room = nodes.resource(name).free.sum(dtype=float)
            if (lacking := amount - room - sum(pod.requests.get(name, 0) for pod in own)) > 0:
                yield name, int(lacking)

    def _turn_away(
        self, members: Iterable[QueuedPod], message: str, cause: Cause = Cause.RULES
    ) -> None:
        for member in members:
            self._plans.nominate(member, None)
            self._outbox.unschedulable(member, message, causes=[cause])
            self._queue.refuse(member)
