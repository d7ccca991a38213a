"""Placeholders that stand in advance, beside a pod that still runs.

kube-scheduler then counts that room twice. So one stands only while a pod that kube-scheduler has
failed to place would take the room, and not while any such pod really fits on its node.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from math import inf

import numpy as np

from scheduler.containers.arrays import Floats, Mask
from scheduler.framework.profile import Profile
from scheduler.model import Pod
from scheduler.model.placeholder import KUBE_SCHEDULER
from scheduler.state.cluster import ClusterState
from scheduler.state.guard import PluginError
from scheduler.state.holds import Hold
from scheduler.state.work import TooCostly

REVIEW_EVERY = 0.2  # seconds at least; longer for each kind of waiting pod and for each hold
STEPS_PER_REVIEW = 50_000  # for filters. Past them, sums of requests decide


class Standing:
    def __init__(self, cluster: ClusterState, profiles: Mapping[str, Profile]) -> None:
        self._cluster, self._profiles = cluster, profiles
        self.waiting: dict[str, Pod] = {}  # by UID
        self._is_needed: dict[Hashable, bool] = {}  # by the last review
        self._as_of: object = None
        self._changes, self._due = 0, -inf

    def pod_changed(self, pod: Pod, exists: bool) -> None:
        has_failed = exists and pod.unscheduled and pod.unscheduled.reason == "Unschedulable"
        if has_failed and pod.shape.scheduler == KUBE_SCHEDULER and not pod.terminating:
            self._changes += pod.uid not in self.waiting
            self.waiting[pod.uid] = pod
        elif self.waiting.pop(pod.uid, None):
            self._changes += 1

    def unless_idle(self, key: Hashable, is_there: bool) -> Hold | None:
        """The announced hold with this key. One that awaits its review stays as it is."""
        holds = self._cluster.holds
        is_needed = self.waiting and self._is_needed.get(key, is_there)
        return holds.announced.get(key) if is_needed or key not in holds.if_needed else None

    def review(self) -> None:
        cluster, holds = self._cluster, self._cluster.holds
        has_work = self._is_needed or (self.waiting and holds.if_needed)
        if not has_work or self._state() == self._as_of:
            return
        if cluster.now < self._due:
            cluster.timers.set(self, self._due, lambda: None)  # the engine then comes to rest again
            return
        kinds = list({pod.signature: pod for pod in self.waiting.values()}.values())
        announced = (holds.announced[key] for key in holds.if_needed) if kinds else ()
        standing = [h for h in announced if holds.is_shown(h) and cluster.nodes.get(h.node_name)]
        is_needed = self._find_needed(kinds, standing) if standing else {}
        for key, _ in is_needed.items() ^ self._is_needed.items():
            holds.touch(key)
        self._is_needed, self._as_of = is_needed, self._state()
        self._due = cluster.now + REVIEW_EVERY + (10 * len(kinds) + len(standing)) / 10_000

    def _state(self) -> object:
        nodes, holds = self._cluster.nodes, self._cluster.holds
        return self._changes, nodes.touches, nodes.layout, holds.announcements

    def _find_needed(self, waiting: list[Pod], standing: list[Hold]) -> dict[Hashable, bool]:
        nodes, work = self._cluster.nodes, self._cluster.work
        rows = np.array([nodes.index(hold.node_name) for hold in standing], np.int64)
        priorities = np.array([hold.priority for hold in standing])
        held: dict[str, Floats] = {}
        wanted, in_the_way = np.zeros((2, len(standing)), np.bool_)
        enough = work.spent + STEPS_PER_REVIEW
        for pod in waiting:
            takes = fits = spare = priorities >= pod.priority
            for name, amount in pod.requests.items():
                if not takes.any():
                    break
                if name not in held:
                    held[name] = np.array([h.pod.requests.get(name, 0) for h in standing], float)
                free = nodes.resource(name).free[rows]
                doubled = np.bincount(rows, held[name], nodes.size)[rows]
                takes, fits = takes & (free + held[name] >= amount), fits & (free >= amount)
                spare = spare & (free - doubled >= amount)
            if takes.any() and work.spent < enough:
                feasible, curable = self._judge(pod, nodes.mask(rows[takes]), enough)
                takes, fits = takes & curable[rows], fits & feasible[rows]
            wanted |= takes & ~fits
            in_the_way |= takes & fits & ~spare
        return dict(
            zip((hold.key for hold in standing), (wanted & ~in_the_way).tolist(), strict=True)
        )

    def _judge(self, pod: Pod, among: Mask, enough: int) -> tuple[Mask, Mask]:
        """The nodes where it fits, and where it would if pods left. All of them if in doubt."""
        profile, work, found = (
            next(iter(self._profiles.values())),
            self._cluster.work,
            (among, among),
        )
        if not self._cluster.has_attempt(pod):
            work.allow(enough - work.spent)
            with suppress(PluginError, TooCostly):
                verdict = profile.run_filters(pod, among, thorough=True)
                found = verdict.feasible, verdict.curable()
            work.close()
            profile.forget(pod)
        return found
