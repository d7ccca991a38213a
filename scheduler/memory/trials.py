"""Runs an engine against the in-memory API server within a trial, which undoes both.

The queue and the binding cycle cannot be undone, so they sit a trial out. A pod goes straight from
the engine's dry run through its plugins' writes to its bind.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from scheduler.containers.arrays import Mask
from scheduler.containers.counting import MultiMap
from scheduler.core.dry_run import Narrow, Outcome
from scheduler.core.groups import Groups
from scheduler.core.instructions import Evict, describe
from scheduler.core.placement import Placement
from scheduler.framework.answers import Cause, Reject, Request, Write
from scheduler.framework.hooks import call, requests_of
from scheduler.memory.driver import REQUEST_ERRORS, Driver
from scheduler.memory.evictions import evict
from scheduler.memory.server import Change, Refused
from scheduler.model import Pod
from scheduler.state.guard import PluginError
from scheduler.state.trial import Trial
from scheduler.state.work import TooCostly

STILL_WAITS = "it has a node, and waits for a volume or a plugin"


class Waiting(NamedTuple):
    """Why a pod is still pending."""

    message: str = ""  # none if the filters will tell
    causes: frozenset[Cause] = frozenset()  # of its group's refusal
    is_gated: bool = False
    is_hopeless: bool = False  # no other pod's coming or going would help it


class _NotBound(Exception):
    pass


class TrialDriver:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._server = driver, driver.server
        self._cluster, self._dry_run = driver.engine.cluster, driver.engine.dry_run
        self.narrow: Narrow | None = None
        self.before_preempting: Callable[[], None] = lambda: None
        self.waiting: dict[str, Waiting] = {}  # by UID
        self._retries: dict[str, Pod] = {}  # of those, the ones that are not hopeless
        self._new: list[Pod] = []
        self._line: list[tuple[tuple[float, ...], Pod]] = []
        self._members: MultiMap[str, str] = MultiMap()  # all the keys that a group has ever had
        for pod in self._server.objects(Pod).values():
            if pod.group_key:
                self._members.add(pod.group_key, pod.key)
        self._server.on_undo = self._cluster.on_undo
        self._server.observers.append(self._observe)

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """Once an outermost one has been kept, the driver proper is behind for good."""
        cluster = self._cluster
        if is_outermost := not cluster.in_trial:
            self._driver.catch_up()
        with cluster.trial() as trial:
            trial.on_undo(partial(self._line_up, self._new[:], self._line[:]))
            yield trial
        if is_outermost:
            for leftovers in (self._new, self._line, cluster.events, cluster.recently_assumed):
                leftovers.clear()

    def wake(self, pods: Iterable[Pod]) -> None:
        self._new += pods

    def run(self, holding: Collection[str] = ()) -> None:
        """Tries the new and woken pods in the queue's order, but for those with these keys."""
        while True:
            self._driver.sync_controllers()
            if (pod := self._next()) is None:
                return
            if pod.key not in holding:
                self.place(pod)

    def retry(self) -> None:
        """Gives the refused pods another turn."""
        self.wake(sorted(self._retries.values(), key=lambda pod: pod.recency))
        self.run()

    def place(self, pod: Pod, among: Mask | None = None) -> None:
        """One attempt, and a second if the first has made room. `among` is for a lone pod."""
        outcome = self._attempt(pod, among)
        if outcome.hopes:  # only now is it worth bringing the budgets up to date
            self.before_preempting()
            outcome = self._attempt(pod, among)
        if outcome.hopes or outcome.requests:
            self._make_room(pod, outcome)
            self._attempt(pod, among)

    def _line_up(self, new: list[Pod], line: list[tuple[tuple[float, ...], Pod]]) -> None:
        self._new, self._line = new, line

    def _observe(self, change: Change) -> None:
        item, _, is_deleted = change
        if isinstance(item, Pod) and item.group_key:
            self._members.add(item.group_key, item.key)
        if not self._cluster.in_trial or type(item) not in self._driver.kinds:
            return
        self._cluster.suppose(type(item), item.key, None if is_deleted else item)
        if not isinstance(item, Pod):
            return
        if not (is_deleted or item.node_name):
            self._new.append(item)
        elif item.uid in self.waiting:
            self._note(item, None)

    def _next(self) -> Pod | None:
        new, self._new = self._new, []
        pending = {pod.uid: pod for pod in map(self._still_pending, new) if pod}
        if len(pending) == 1 and not self._line:
            return pending.popitem()[1]
        for pod in pending.values():
            heapq.heappush(self._line, (self._dry_run.rank(self._dry_run.stand_in(pod)), pod))
        while self._line:
            if first := self._still_pending(heapq.heappop(self._line)[1]):
                return first
        return None

    def _still_pending(self, earlier: Pod) -> Pod | None:
        pod, info = self._server.current(earlier), self._cluster.pods.get(earlier.uid)
        has_node = pod is None or pod.node_name or (info and not info.hold)
        return None if has_node else pod

    def _attempt(self, pod: Pod, among: Mask | None) -> Outcome:
        dry_run, queued = self._dry_run, self._dry_run.stand_in(pod)
        members, need, name = self._gather(pod) if pod.group_key else ([pod], 0, "")
        self._driver.on_decision()
        try:
            if gate := dry_run.gate(queued):
                self._note(pod, Waiting(gate, is_gated=True))
                return Outcome()
            with self._cluster.trial() as trial:
                if need > len(members):
                    raise _NotBound(f'pod group "{name}" does not exist, or has too few members')
                if need > 0:
                    outcome = dry_run.attempt_together(list(map(dry_run.stand_in, members)), need)
                else:
                    outcome = dry_run.attempt(queued, among, self.narrow)
                for placement in outcome.placements:
                    self._bind(placement)
                trial.keep()
        except (_NotBound, PluginError, TooCostly) as error:
            self._note(pod, Waiting(str(error), is_hopeless=not isinstance(error, _NotBound)))
            return Outcome()
        verdict = outcome.verdict
        if outcome.placements:
            self._new += members if need > 0 else ()  # those beyond the quorum come on their own
        elif need > 0:
            message = f'pod group "{name}" needs {need} more member(s) to fit together'
            message += f", and one does not: {verdict.message()}" if verdict else ""
            for member in members:
                self._note(member, Waiting(message, verdict.causes if verdict else frozenset()))
            keys = {member.key for member in members}
            self._line = sorted(each for each in self._line if each[1].key not in keys)
        elif verdict:
            has_hope = verdict.rejection or pod.shape.affinity.pod_affinity
            self._note(pod, Waiting(is_hopeless=not (has_hope or verdict.curable().any())))
        return outcome

    def _gather(self, pod: Pod) -> tuple[list[Pod], int, str]:
        """The pending members of its group, how many more must start, and the group's name."""
        pods, groups = self._server.objects(Pod), Groups(self._cluster)
        known = filter(None, map(pods.get, self._members[pod.group_key or ""]))
        members = [member for member in known if member.group_key == pod.group_key]
        for member in members:
            groups.count(member, 1, ours=True)
        (group,) = groups.values()
        pending = [m for m in members if not (m.node_name or m.finished or m.shape.gates)]
        pending.sort(key=lambda member: (-member.priority, member.created, member.recency))
        return pending, group.minimum - group.placed, group.name

    def _note(self, pod: Pod, waiting: Waiting | None) -> None:
        self._server.set_entry(self.waiting, pod.uid, waiting)
        is_retried = waiting is not None and not waiting.is_hopeless
        self._server.set_entry(self._retries, pod.uid, pod if is_retried else None)

    def _bind(self, placement: Placement) -> None:
        queued, node, requests, *_ = placement
        pod, at = queued.pod, queued.profile.begin(queued.pod)
        self._send(pod, requests)
        self._require_ready(placement)
        if late := [r for p in at["when_ready"] for r in requests_of(p, p.when_ready, pod, node)]:
            self._send(pod, late)
            self._require_ready(placement)
        self._server.bind(pod, node.name)
        self._driver.moves += 1
        queued.profile.forget(pod)

    def _require_ready(self, placement: Placement) -> None:
        pod = placement.queued.pod
        for plugin in placement.queued.profile.begin(pod)["ready"]:
            if not (answer := call(plugin, plugin.ready, pod, placement.node)):
                self._driver.remind_controllers(pod)
                answer = call(plugin, plugin.ready, pod, placement.node)
            if isinstance(answer, Reject) or not answer:
                raise _NotBound(answer.reason if isinstance(answer, Reject) else STILL_WAITS)

    def _send(self, pod: Pod, requests: Sequence[Request]) -> None:
        for request in requests:
            target = self._server.current(request.target) if isinstance(request, Write) else None
            try:
                self._driver.request(request, target.version if target else "", pod.namespace)
            except REQUEST_ERRORS as error:
                raise _NotBound(f"{describe(request)} failed: {error}") from None
        if requests:
            self._driver.sync_controllers()

    def _make_room(self, pod: Pod, outcome: Outcome) -> None:
        with suppress(_NotBound):
            self._send(pod, outcome.requests)
        for queued, *_, plan in outcome.hopes:
            for victim in filter(None, map(self._server.current, plan.victims if plan else ())):
                assert plan
                with suppress(Refused):
                    evict(self._server, victim, keeps_budgets=plan.method == "evict")
                    self._driver.on_eviction(Evict(victim, queued.pod, plan))
        self._driver.sync_controllers()
