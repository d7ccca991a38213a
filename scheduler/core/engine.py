"""The one core that the daemon and the in-memory driver both run."""

from dataclasses import replace
from random import Random
from typing import Any

import msgspec

from scheduler.core.binding.cycle import BindingCycle
from scheduler.core.binding.outcomes import BindOutcomes
from scheduler.core.binding.reservations import Reservations
from scheduler.core.binding.writes import Writes
from scheduler.core.dry_run import DryRun
from scheduler.core.event_handlers import EventHandlers
from scheduler.core.extenders import ExtenderResult, Extenders
from scheduler.core.groups import Groups
from scheduler.core.instructions import (
    BindOutcome,
    BindStep,
    CallExtenders,
    CheckNodeGone,
    Evict,
    Instruction,
    Send,
)
from scheduler.core.lifecycle import Lifecycle
from scheduler.core.observer import Observer
from scheduler.core.outbox import Outbox
from scheduler.core.placeholders.wanted import Placeholders
from scheduler.core.preemption.plans import EvictionPlans
from scheduler.core.queue.scheduling_queue import SchedulingQueue
from scheduler.core.scheduling.cycle import SchedulingCycle
from scheduler.core.settings import Settings
from scheduler.core.states import PREPARING, State
from scheduler.framework.answers import Bind
from scheduler.framework.profile import PluginSpec, Profile
from scheduler.model import Kind, NativePodGroup, Node, Object, Pod, PodGroup
from scheduler.model.annotations import WORTH_TRIMMING, trimmed
from scheduler.state import events
from scheduler.state.cluster import ClusterState

ASK_AGAIN_AFTER = 5.0


class Engine:
    """Call `advance` with the time, feed it changes and answers, and carry out its instructions."""

    def __init__(
        self, settings: Settings, random: Random | None = None, observer: Observer | None = None
    ) -> None:
        observer, random = observer or Observer(), random or Random()
        self.cluster = cluster = ClusterState(settings.rules, settings.handle)
        self._outbox = outbox = Outbox(cluster)
        lifecycle = Lifecycle(cluster.timers, observer)
        self.pods = lifecycle.pods
        self._queue = queue = SchedulingQueue(cluster, settings, lifecycle, outbox, observer)
        self._writes = writes = Writes(cluster.store, outbox)
        self._reservations = reservations = Reservations(cluster, writes)
        self._binding = binding = BindingCycle(
            cluster, lifecycle, queue, reservations, outbox, observer, settings.rechecks_fit
        )
        self._binds = BindOutcomes(lifecycle, reservations, binding)
        groups = Groups(cluster)
        self.profiles: dict[str, Profile] = {}
        self.placeholders = placeholders = Placeholders(
            cluster, settings.placeholder_namespace, outbox, self.profiles
        )
        self._plans = plans = EvictionPlans(
            cluster,
            groups,
            lifecycle,
            queue,
            reservations,
            binding,
            writes,
            placeholders,
            outbox,
            observer,
        )
        self._scheduling = SchedulingCycle(
            cluster,
            lifecycle,
            queue,
            binding,
            plans,
            outbox,
            observer,
            random,
            settings.uses_extenders,
        )
        self.dry_run = DryRun(cluster, self.profiles, groups, reservations, queue.active.rank)
        cluster.try_to_place, cluster.recheck = self.dry_run.try_to_place, reservations.disturb
        cluster.scheduler_names = frozenset(profile.name for profile in settings.profiles)
        for index in settings.indexes:
            cluster.build(index)
        extenders = (PluginSpec(Extenders),) if settings.uses_extenders else ()
        self.profiles |= {
            spec.name: Profile(replace(spec, plugins=spec.plugins + extenders), cluster)
            for spec in settings.profiles
        }
        self._handlers = EventHandlers(
            cluster, self.profiles, groups, lifecycle, queue, reservations, binding, outbox
        )
        self._annotations = settings.annotations
        self._reads_any_annotation = any(s.reads_annotations is None for s in settings.subscribers)
        self._checking: set[str] = set()
        self.has_synced = False  # the driver says so; timers wait for it

    @property
    def has_work(self) -> bool:
        return self._queue.has_work

    @property
    def has_groups(self) -> bool:
        """Whether any pod names a PodGroup in a label."""
        return self._handlers.groups.labelled > 0

    @property
    def next_timer(self) -> float | None:
        due, rest = self.cluster.timers.next, self._queue.shares.rests_until
        return min(due or rest, rest) if rest > self.cluster.now else due

    @property
    def oldest_wait(self) -> float | None:
        """When the pod that has waited longest to be bound on its node began to."""
        waiting = (each for each in self._reservations.values() if each.queued.state in PREPARING)
        return min((each.since for each in waiting), default=None)

    def take_instructions(self) -> list[Instruction]:
        self.placeholders.update()
        taken = self._outbox[:]
        self._outbox.clear()
        return taken

    def advance(self, now: float) -> None:
        self.cluster.now = now
        if self.has_synced:
            self.cluster.timers.run(now)
            self._announce()

    def start(self, takes_over: bool = True) -> None:
        """Begins to schedule. Every cache must have synced.

        One that only answers questions about a cluster does not take over, and so keeps no place
        that the cluster does not show.
        """
        self.has_synced = True
        self.advance(self.cluster.now)
        self._handlers.start()
        self.cluster.start(self.placeholders.found(), takes_over)
        self._announce()

    def put(self, item: Object) -> None:
        kind, key = type(item), item.key
        old = self.cluster.store.watched(kind, key)
        if old and old.uid != item.uid:
            self._apply(kind, key, old, None)
            old = None
        elif old and old.version and old.version == item.version:
            return
        if isinstance(item, Pod) and len(item.raw_annotations) > WORTH_TRIMMING:
            kept = trimmed(item.raw_annotations, self._annotations, self._reads_any_annotation)
            item = msgspec.structs.replace(item, raw_annotations=kept)
        self._apply(kind, key, old, item)

    def delete(self, kind: Kind, key: str, uid: str | None = None) -> None:
        """With a UID, only if the object is not a namesake."""
        old = self.cluster.store.watched(kind, key)
        if old and uid in (None, old.uid):
            self._apply(kind, key, old, None)

    def forbid(self, kind: Kind, is_forbidden: bool) -> None:
        """Says whether the server has a kind that Berth may not read."""
        self.cluster.faults.forbid(kind, is_forbidden)

    def decide(self) -> bool:
        """Tries the next pod, or its group; False if there was none."""
        queued = self._queue.pop()
        if queued is None:
            return False
        if queued.is_prebound and not self._handlers.is_wanted(queued.pod):
            self._binding.end(queued)
        else:
            self._scheduling.attempt(queued)
        self._announce()
        return True

    def start_bind(self, bind: Bind) -> bool:
        allowed = self._binds.start(bind)
        self._announce()
        return allowed

    def bind_answered(
        self, bind: Bind, outcome: BindOutcome, message: str, clock: float
    ) -> BindStep:
        return self._after_bind(bind, self._binds.answered(bind, outcome, message, clock))

    def bind_checked(self, bind: Bind, pod: Pod | None, clock: float) -> BindStep:
        return self._after_bind(bind, self._binds.checked(bind, pod, clock))

    def answered(
        self, send: Send, version: str = "", error: str | None = None, alone: bool = True
    ) -> None:
        """`version` is the object's after a Write; `alone`, that nobody else had a part in it.

        A Write that failed has a version too if one of its tries may have landed.
        """
        self._writes.answered(send, version, error, alone)
        self._announce()

    def may_evict(self, evict: Evict) -> bool:
        wanted = self._plans.is_wanted(evict)
        self._announce()
        return wanted

    def evicted(self, evict: Evict) -> None:
        self._plans.evicted(evict)

    def eviction_failed(self, evict: Evict, message: str, not_now: bool = False) -> None:
        self._plans.failed(evict, message, not_now)
        self._announce()

    def node_checked(self, node_name: str, gone: bool) -> None:
        """`gone` is False also when the server could not be asked."""
        cluster, news = self.cluster, events.NodeChecked(node_name)
        self._checking.discard(node_name)
        if cluster.nodes.get(node_name):
            return
        if gone:
            cluster.missing_nodes.confirm(node_name)
            cluster.emit(news)
            self._announce()
        else:
            cluster.timers.set(
                (Node, node_name), cluster.now + ASK_AGAIN_AFTER, lambda: cluster.emit(news)
            )

    def extenders_answered(self, call: CallExtenders, result: ExtenderResult) -> None:
        queued = self.pods.get(call.pod.uid)
        if queued is None or queued.state is not State.AWAITING_EXTENDER:
            return
        if result.error is None:
            self._scheduling.extender_results[call.pod.uid] = result
            self._queue.activate(queued, "Advised")
        else:
            self._queue.fail(queued, result.error)
        self._announce()

    def _after_bind(self, bind: Bind, step: BindStep) -> BindStep:
        if step is BindStep.REFUSED:
            latest = self.cluster.watched(Pod, bind.pod.key)
            self._handlers.pod_changed(latest, latest)  # what came while the bind was out
            self._announce()
        return step

    def _apply(self, kind: Kind, key: str, old: Any, new: Any) -> None:
        self.cluster.watch(kind, key, old, new)
        if kind is Pod:
            if self.placeholders.pod_changed(old, new):
                self._handlers.pod_changed(old, new)
            if new is None:
                self._scheduling.extender_results.pop(old.uid, None)
        elif kind is PodGroup or kind is NativePodGroup:
            self._handlers.pod_group_changed((new or old).group_key, old, new)
        elif kind is Node:
            self._handlers.stranded.node_changed(key)
        self._announce()

    def _dispatch(self, event: events.Event) -> None:
        if isinstance(event, events.Activation):
            self._handlers.activate(event.pod)
        elif isinstance(event, events.Invitation):
            if self.placeholders.is_on:  # else nothing keeps its own scheduler from binding it
                self._handlers.invite(event)
        else:
            if isinstance(event, events.NodeEvent):
                self._reservations.disturb(event.node.name)
            for queued in self._queue.on_event(event):
                self._binding.poll(queued)

    def _announce(self) -> None:
        """Tells the waiting pods what has happened, which may make more happen."""
        pending = self.cluster.events
        if not self._handlers.is_leading:
            pending.clear()
        while pending:
            batch = pending[:]
            pending.clear()
            for event in batch:
                self._dispatch(event)
        to_confirm = self.cluster.missing_nodes.to_confirm
        while to_confirm:
            name = to_confirm.popitem()[0]
            if name not in self._checking:
                self._checking.add(name)
                self._outbox.append(CheckNodeGone(name))
