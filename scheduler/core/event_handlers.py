"""What a change to a pod, or to its PodGroup, means for the queue."""

from collections.abc import Mapping
from itertools import count
from math import inf

from scheduler.core.binding.cycle import BindingCycle
from scheduler.core.binding.reservations import Reservations
from scheduler.core.gang.progress import report_progress
from scheduler.core.groups import Groups
from scheduler.core.lifecycle import Lifecycle
from scheduler.core.outbox import Outbox
from scheduler.core.queue.scheduling_queue import SchedulingQueue
from scheduler.core.queued import Group, QueuedPod
from scheduler.core.states import BINDING, RESERVED, State
from scheduler.core.stranded import Stranded
from scheduler.core.timing import timing_of
from scheduler.framework.hooks import call_or
from scheduler.framework.profile import Profile
from scheduler.model import NativePodGroup, Pod, PodGroup
from scheduler.state.cluster import ClusterState
from scheduler.state.events import Invitation
from scheduler.state.holds import Hold
from scheduler.state.node_info import PodInfo

_AWAITS_A_TURN = (State.GATED, State.UNSCHEDULABLE, State.BACKOFF, State.ERROR_BACKOFF)


class EventHandlers:
    def __init__(
        self,
        cluster: ClusterState,
        profiles: Mapping[str, Profile],
        groups: Groups,
        lifecycle: Lifecycle,
        queue: SchedulingQueue,
        reservations: Reservations,
        binding: BindingCycle,
        outbox: Outbox,
    ) -> None:
        self._cluster, self._profiles, self._pods = cluster, profiles, lifecycle.pods
        self._queue, self._reservations = queue, reservations
        self._binding, self._outbox = binding, outbox
        self.groups = groups
        self.stranded = Stranded(cluster, outbox)
        self.is_leading = False  # a standby only keeps its caches
        self._arrivals = count()
        lifecycle.listen(self._drop_deadline, entering=[State.DONE])

    def start(self) -> None:
        self.is_leading = True
        pods = self._cluster.objects(Pod).values()
        ours = [pod for pod in pods if pod.shape.scheduler in self._profiles]
        # Creation times are whole seconds, and a list comes in the order of names.
        for pod in sorted(ours, key=lambda pod: () if pod.node_name else pod.recency):
            self._admit(pod)
        for group in list(self.groups.values()):
            self._group_changed(group, wake=False)
        resuming = [queued for queued in self._pods.values() if _was_under_way(queued)]
        resuming.sort(key=lambda queued: (-queued.pod.priority, queued.pod.created, queued.arrival))
        self._queue.active.put_first(resuming)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """The cluster has taken note of it already."""
        pod = new or old
        assert pod is not None
        ours, queued = pod.shape.scheduler in self._profiles, self._pods.get(pod.uid)
        left = self.groups.count(old, -1, ours) if old and old.group_key else None
        joined = self.groups.count(new, 1, ours) if new and new.group_key else None
        expected = False
        if queued and new and new.node_name and not queued.is_prebound:
            expected = self._binding.seen_bound(queued, new.node_name)
        elif queued and not (new and self._stays_queued(queued, new)):
            self._binding.end(queued)
            # The others may have been waiting for this one. Any of them gathers the rest.
            waiting = (m for m in (left.members if left else ()) if m.state is State.UNSCHEDULABLE)
            if other := next(waiting, None):
                self._queue.wake(other, "GroupChanged")
        is_reserved = queued is not None and queued.state in RESERVED
        if not (ours or is_reserved) and (pod.nominated_node or (old and old.nominated_node)):
            self._follow_nomination(pod, exists=new is not None)
        takes_room = new and new.node_name and not new.finished and not expected
        if takes_room and not (old and old.node_name and old.looks_like(pod)):
            self._reservations.disturb(pod.node_name)
        if new and queued and queued.invitation and queued.state is not State.DONE:
            self._update(queued, new)
        elif self.is_leading and ours:
            if new:
                self._admit(new, expected)
            else:
                self.stranded.drop(pod)
        if left or joined:
            # A member that Berth did not bind may complete a quorum all the same.
            is_new = not (old and old.node_name and left is joined)
            arrived = is_new and not expected and bool(new and new.node_name)
            for group in filter(None, dict.fromkeys((left, joined))):
                self._group_changed(group, wake=arrived)

    def activate(self, pod: Pod) -> None:
        if queued := self._pods.get(pod.uid):
            self._queue.wake(queued, "ForceActivate")

    def invite(self, invitation: Invitation) -> None:
        pod = self._cluster.watched(Pod, invitation.pod.key)
        is_open = pod and pod.uid not in self._pods and not (pod.node_name or pod.shape.gates)
        if pod and is_open and pod.uid == invitation.pod.uid and self.is_wanted(pod):
            profile, now = next(iter(self._profiles.values())), self._cluster.now
            guest = QueuedPod(pod, profile, next(self._arrivals), now, invitation=invitation)
            self._pods[pod.uid] = guest
            self._queue.activate(guest, "PodAdd")

    def pod_group_changed(self, key: str, old: PodGroup | None, new: PodGroup | None) -> None:
        if group := self.groups.get(key):
            group.spec = new
            self._group_changed(group, wake=_terms(old) != _terms(new))

    def is_wanted(self, pod: Pod) -> bool:
        if pod.terminating or pod.finished:
            return False
        if not pod.node_name:
            return True
        preparers = self._profiles[pod.shape.scheduler].at["prepares"]
        return pod.phase == "Pending" and any(call_or(False, p, p.prepares, pod) for p in preparers)

    def _admit(self, pod: Pod, just_bound: bool = False) -> None:
        """Looks at a pod with one of our scheduler names."""
        if pod.terminating:
            self.stranded.track(pod)
        if queued := self._pods.get(pod.uid):
            self._update(queued, pod)
        elif not just_bound and self.is_wanted(pod):
            self._enter(pod)

    def _group_changed(self, group: Group, wake: bool) -> None:
        if self.is_leading:
            self._binding.review(group)
            for member in list(group.members) if wake else ():
                self._queue.wake(member, "GroupChanged")
            report_progress(group, self._cluster.timers, self._outbox)
        self.groups.tidy(group)

    def _stays_queued(self, queued: QueuedPod, new: Pod) -> bool:
        if queued.state in BINDING:
            return True  # only the server can say how that ends
        return self.is_wanted(new) and new.group_key == queued.pod.group_key

    def _follow_nomination(self, pod: Pod, exists: bool) -> None:
        """Another scheduler's."""
        waits = exists and not (pod.node_name or pod.terminating or pod.finished)
        if waits and pod.nominated_node and self._binding.rechecks_fit:
            self._hold_nominated_node(pod)
            self._reservations.disturb(pod.nominated_node)
        else:
            self._cluster.holds.release(pod.uid)

    def _hold_nominated_node(self, pod: Pod) -> None:
        self._cluster.holds.add(Hold(pod.uid, pod, pod.nominated_node, pod.priority))

    def _enter(self, pod: Pod) -> None:
        profile = self._profiles[pod.shape.scheduler]
        queued = QueuedPod(pod, profile, next(self._arrivals), self._cluster.now)
        self._pods[pod.uid] = queued
        if not queued.is_prebound:
            queued.group = self.groups.get(pod.group_key or "")
            self._read_timing(queued)
            if pod.nominated_node and not pod.shape.gates:
                self._hold_nominated_node(pod)
        self._queue.activate(queued, "PodAdd")

    def _update(self, queued: QueuedPod, pod: Pod) -> None:
        old = queued.pod
        if pod.group_key != old.group_key:
            return  # relabelled while its bind is out, it is bound as what it was
        queued.pod = pod
        if queued.status and not queued.status.is_shown_by(pod):
            self._outbox.show(queued, queued.status)
        if queued.is_prebound or pod.looks_like(old):
            return
        if not queued.invitation:
            self._read_timing(queued)
        if queued.state in RESERVED:
            info = self._cluster.remove_pod(pod.uid)
            self._cluster.add_pod(PodInfo(pod, info.node_name, info.evicted))
            self._reservations.disturb(info.node_name)
        elif queued.state is State.ACTIVE:
            self._queue.activate(queued, "PodUpdate")  # its rank may have changed
        else:
            self._queue.wake(queued, "PodUpdate")

    def _read_timing(self, queued: QueuedPod) -> None:
        timers, before, timing = self._cluster.timers, queued.timing, timing_of(queued.pod)
        if timing == before:
            return
        queued.timing = timing
        for problem in timing.problems:
            if problem not in before.problems:
                self._outbox.warn(queued, "InvalidAnnotation", problem)
        timers.cancel((queued, "deadline"))
        if timing.deadline < inf:
            timers.set((queued, "deadline"), timing.deadline, lambda: self._at_deadline(queued))

    def _at_deadline(self, queued: QueuedPod) -> None:
        if queued.state in _AWAITS_A_TURN:
            self._queue.activate(queued, "Deadline")
        reservation = self._reservations.get(queued.pod.uid)
        # A pod that is tried now is warned only if that attempt fails.
        if queued.state is State.GATED or (
            reservation and reservation.since < queued.timing.deadline
        ):
            self._outbox.warn_if_overdue(queued)

    def _drop_deadline(self, queued: QueuedPod, _: State) -> None:
        self._cluster.timers.cancel((queued, "deadline"))


def _was_under_way(queued: QueuedPod) -> bool:
    plugins = queued.profile.at["was_under_way"]
    return any(call_or(False, plugin, plugin.was_under_way, queued.pod) for plugin in plugins)


def _terms(group: PodGroup | None) -> object:
    if isinstance(group, NativePodGroup):
        return group.uid, group.min_member  # nothing else in it can change
    return (group.min_member, group.min_resources) if group else None
