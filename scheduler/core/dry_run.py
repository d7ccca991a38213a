"""The steps of the scheduling cycle for a pod that is not in the queue, to ask "what if?"."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from random import Random
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from scheduler.containers.arrays import Mask
from scheduler.core.binding.reservations import Reservations
from scheduler.core.gang.search import GroupSearch
from scheduler.core.groups import Groups
from scheduler.core.placement import Placement, past_holds, place
from scheduler.core.preemption.post_filter import find_victims, seek
from scheduler.core.preemption.vetting import vet
from scheduler.core.queued import QueuedPod
from scheduler.core.timing import timing_of
from scheduler.framework.answers import Request
from scheduler.framework.hooks import call
from scheduler.framework.profile import Profile
from scheduler.framework.verdict import Verdict
from scheduler.model import Node, Pod
from scheduler.state.cluster import ClusterState
from scheduler.state.guard import PluginError
from scheduler.state.work import TooCostly

T = TypeVar("T")
STEPS_OF_A_QUESTION = 200_000  # that a plugin asks outside any attempt
Narrow = Callable[[Mask], Mask]


class _FirstOfEquals(Random):
    """So that an answer never depends on the questions before it."""

    def random(self) -> float:
        return 0.0


_NO_CHANCE = _FirstOfEquals()


class Outcome(NamedTuple):
    placements: Sequence[Placement] = ()  # which the trial holds
    # If there are none:
    hopes: Sequence[Placement] = ()  # what would be possible without their plans' victims
    requests: Sequence[Request] = ()  # the writes that a post-filter asks for
    verdict: Verdict | None = None  # on a pod that did not fit


class DryRun:
    """Raises a PluginError or TooCostly where a real attempt would fail with one."""

    def __init__(
        self,
        cluster: ClusterState,
        profiles: Mapping[str, Profile],
        groups: Groups,
        reservations: Reservations,
        rank: Callable[[QueuedPod], tuple[float, ...]],
    ) -> None:
        self._cluster, self._profiles, self.rank = cluster, profiles, rank
        self._vet = partial(vet, cluster, groups, reservations)

    def profile_of(self, pod: Pod) -> Profile:
        return self._profiles.get(pod.shape.scheduler) or next(iter(self._profiles.values()))

    def stand_in(self, pod: Pod) -> QueuedPod:
        return QueuedPod(pod, self.profile_of(pod), 0, self._cluster.now, timing=timing_of(pod))

    def gate(self, queued: QueuedPod) -> str:
        """Why plugins keep it out of the queue; empty if none does."""
        holds = (call(p, p.pre_enqueue, queued.pod) for p in queued.profile.at["preEnqueue"])
        return "; ".join([hold.reason for hold in holds if hold])

    def ask(self, pod: Pod, question: Callable[[Profile], T]) -> T:
        """Runs some of a profile's hooks as one attempt of the pod's, which leaves no trace."""
        cluster, profile = self._cluster, self.profile_of(pod)
        cluster.work.open(cluster.nodes.count)
        try:
            if not cluster.holds:
                return question(profile)
            with cluster.as_seen_by(pod):
                return question(profile)
        finally:
            cluster.work.close()
            profile.forget(pod)

    def attempt(self, queued: QueuedPod, among: Mask | None, narrow: Narrow | None) -> Outcome:
        """Within a trial. `narrow` picks the nodes to be scored from those that fit.

        Whoever gets a placement has its profile `forget` the pod, once it is bound.
        """
        cluster, pod, profile = self._cluster, queued.pod, queued.profile

        def conclude(queued: QueuedPod, verdict: Verdict) -> Outcome:
            if verdict.fits:
                feasible = narrow(verdict.feasible) if narrow else verdict.feasible
                return Outcome([place(cluster, queued, feasible, _NO_CHANCE)])
            requests: list[Request] = []
            hopes = seek(cluster, queued, verdict, requests.extend)
            return Outcome((), self._vet(hopes) if hopes else (), requests, verdict)

        cluster.work.open(cluster.nodes.count)
        try:
            return past_holds(cluster, queued, lambda _: profile.run_filters(pod, among), conclude)
        finally:
            cluster.work.close()
            self._forget_unplaced([queued])

    def attempt_together(self, members: Sequence[QueuedPod], need: int) -> Outcome:
        """`attempt` for a group, of which so many members must start or none."""
        cluster, holds, requests = self._cluster, self._cluster.holds, list[Request]()
        own = [hold for member in members for hold in cluster.holds_for(member.pod)]
        victims = partial(find_victims, cluster, on_requests=requests.extend)
        cluster.work.open(cluster.nodes.count, len(members))
        try:
            with holds.hidden(own + cluster.lesser_holds(*(each.pod for each in members))):
                with cluster.trial() as trial:
                    search = GroupSearch(cluster, trial, members, need, victims, _NO_CHANCE)
                    placements = list(search.placements) if search.run() else []
                    if placements and not any(each.plan for each in placements):
                        trial.keep()
                        return Outcome(placements)
                hopes = self._vet(placements) if placements else ()
                return Outcome((), hopes, requests, search.first_misfit)
        finally:
            cluster.work.close()
            self._forget_unplaced(members)

    def try_to_place(self, pod: Pod, among: Mask) -> Node | None:
        """For a plugin, perhaps in the middle of another pod's attempt. It preempts nobody."""
        cluster = self._cluster
        if not cluster.in_trial:
            raise RuntimeError("try_to_place must be called within cluster.trial()")
        if cluster.work.is_open:
            return self._try_to_place(pod, among)
        cluster.work.allow(STEPS_OF_A_QUESTION + 20 * cluster.nodes.count)
        try:
            return self._try_to_place(pod, among)
        except (PluginError, TooCostly):  # there is no attempt for it to fail
            return None
        finally:
            cluster.work.close()

    def _try_to_place(self, pod: Pod, among: Mask) -> Node | None:
        cluster = self._cluster
        if pod.uid in cluster.pods and not cluster.pods[pod.uid].hold:
            cluster.remove_pod(pod.uid)
        # Its own attempt, if one is under way, must not end with this one.
        uid = f"{pod.uid} elsewhere" if pod.uid in cluster.cycle_states else pod.uid
        queued = self.stand_in(replace(pod, uid=uid, node_name="", nominated_node=""))
        cluster.on_undo(lambda: queued.profile.forget(queued.pod))
        # Those hidden from the pod that asks may well count against this one.
        cluster.holds.show_all()
        with cluster.holds.hidden(cluster.holds_for(queued.pod)):
            verdict = queued.profile.run_filters(queued.pod, among & cluster.nodes.present)
            if not verdict.fits:
                return None
            return place(cluster, queued, verdict.feasible, _NO_CHANCE).node

    def _forget_unplaced(self, tried: Iterable[QueuedPod]) -> None:
        for queued in tried:
            info = self._cluster.pods.get(queued.pod.uid)
            if info is None or info.hold:
                queued.profile.forget(queued.pod)
