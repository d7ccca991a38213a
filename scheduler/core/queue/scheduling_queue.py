"""Where pods wait between their attempts, and what ends the wait.

Only the pods that are worth an attempt now stand in a line (`active.py`). Any other has a state, a
timer and some subscriptions, so an event costs time only for the pods that it concerns:

- A pod that plugins refused subscribes to the topics that they name (`hints.py`).
- One that lacked a resource is filed under the amount that it needs (`room.py`).
- What serves only a few pods, such as a free volume, is offered to one after another until it is
  used up (`hand_off.py`).

A woken pod skips what is left of its backoff, unless a crowd is woken with it or the plugin says
that the event is a weak hint. Its timer is the safety net: it ends a backoff, or is the sweep.
"""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import islice
from operator import or_

from scheduler.containers.arrays import Mask
from scheduler.core.lifecycle import Lifecycle
from scheduler.core.observer import Observer
from scheduler.core.outbox import Outbox
from scheduler.core.queue.active import FUTILE_RETRIES, ActiveQueue
from scheduler.core.queue.fair_share import ORDINARY_HINTS, FairShare
from scheduler.core.queue.hand_off import HandOff, in_queue_order
from scheduler.core.queue.hints import Listener, QueueingHints, helps
from scheduler.core.queue.room import TOLD_OF_A_HOLD, RoomWaiters
from scheduler.core.queued import QueuedPod
from scheduler.core.settings import Settings
from scheduler.core.states import PREPARING, State, Trigger
from scheduler.framework.hooks import call
from scheduler.framework.plugin import Plugin, Topic
from scheduler.framework.verdict import Verdict
from scheduler.state import events
from scheduler.state.cluster import ClusterState
from scheduler.state.guard import PluginError

SWEEP_AFTER = 300.0
# So many of the pods that one event may help leave their backoff early. Pods come and go all the
# time, so fewer do for such an event if it has often been in vain.
CROWD, HOPELESS_CROWD = 256, 4
TOO_COSTLY_BACKOFF = 60.0, 900.0  # the first and the longest
FAILED = "ScheduleAttemptFailure"
_LISTENING = (State.UNSCHEDULABLE, State.BACKOFF)


class SchedulingQueue:
    def __init__(
        self,
        cluster: ClusterState,
        settings: Settings,
        lifecycle: Lifecycle,
        outbox: Outbox,
        observer: Observer,
    ) -> None:
        self._cluster, self._settings = cluster, settings
        self._lifecycle, self._outbox = lifecycle, outbox
        self.hints = QueueingHints(cluster.guard)
        self._hand_off = HandOff()
        self.shares = FairShare(cluster, observer.stopwatch)
        self.active = ActiveQueue(cluster, settings, self.shares, self._hand_off.was_tried)
        self._room = RoomWaiters(cluster.nodes, self._hand_off, self.activate)
        lifecycle.listen(self._moved)

    @property
    def has_work(self) -> bool:
        return bool(self.active or self._hand_off)

    def pop(self) -> QueuedPod | None:
        self._hand_off.advance()
        return self.active.pop()

    def activate(self, queued: QueuedPod, cause: str) -> None:
        """Puts a pod in line, unless its delay or a gate holds it."""
        if queued.timing.not_before > self._cluster.now:
            self._lifecycle.move(queued, Trigger.GATE, cause)
            self.retry_by(queued, queued.timing.not_before, "DelayOver")
            return
        for plugin in queued.profile.at["preEnqueue"]:
            try:
                held = call(plugin, plugin.pre_enqueue, queued.pod)
            except PluginError as error:
                self.fail(queued, str(error))
                return
            if held:
                self._wait_for(queued, Trigger.GATE, cause, [plugin])
                return
        self._lifecycle.move(queued, Trigger.ENQUEUE, cause)
        self.active.add(queued)

    def wake(self, queued: QueuedPod, cause: str, at_once: bool = True) -> None:
        state = queued.state
        if state is State.UNSCHEDULABLE and not at_once and queued.backoff_ends > self._cluster.now:
            self.postpone(queued, queued.backoff_ends, cause)
        elif state in (State.UNSCHEDULABLE, State.GATED) or (state is State.BACKOFF and at_once):
            self.activate(queued, cause)

    def on_event(self, event: events.Event) -> list[QueuedPod]:
        """Wakes the pods that the event may help. Those with a reservation are only returned."""
        if isinstance(event, events.PodRemoved):
            self._room.offer(event.node_name, "PodRemoved", event.pod.requests)
        elif isinstance(event, events.NodeAdded) or (
            isinstance(event, events.NodeAllocatableChanged) and event.has_grown
        ):
            self._room.offer(event.node.name, type(event).__name__)
        listeners = self.hints.listeners(event)
        if not listeners:
            return []
        if event.scarce:
            line = [(each, each[0].failures) for each in listeners if _was_refused(each)]
            self._hand_off.start(self._one_by_one(event, line))
            listeners = [each for each in listeners if not _was_refused(each)]
        helped = self._helped_by(event, listeners)
        first = heapq.nsmallest(CROWD, helped, key=lambda queued: queued.rank)
        if isinstance(event, events.PodEvent):
            hopeless = [queued for queued in first if queued.failures > FUTILE_RETRIES]
            first = [*{*first}.difference(hopeless[HOPELESS_CROWD:])]
        for queued in helped.keys() - first:
            helped[queued] = False
        for queued, at_once in helped.items():
            self.wake(queued, type(event).__name__, at_once)
        return [queued for queued in helped if queued.state in PREPARING]

    def postpone(self, queued: QueuedPod, until: float, cause: str) -> None:
        self._lifecycle.move(queued, Trigger.BACK_OFF, cause)
        self.retry_by(queued, until)

    def retry_by(self, queued: QueuedPod, when: float, cause: str = "BackoffComplete") -> None:
        self._lifecycle.set_timer(queued, when, lambda: self.activate(queued, cause))

    def fail(self, queued: QueuedPod, message: str, trigger: Trigger = Trigger.FAIL) -> None:
        self._outbox.error(queued, message)
        self._back_off(queued, trigger)

    def fail_for_long(self, queued: QueuedPod, message: str) -> None:
        first, longest = TOO_COSTLY_BACKOFF
        pause = min(first * 2 ** min(queued.failures, 32), longest)
        self.fail(queued, message)
        self.retry_by(queued, self._cluster.now + pause)

    def lose_place(self, queued: QueuedPod, message: str) -> None:
        """Through no fault of the API, so it is tried again at once."""
        self._outbox.unschedulable(queued, message)
        if queued.has_lost_a_place:  # two pods that keep displacing each other must not spin
            self._back_off(queued, Trigger.LOSE_PLACE)
        else:
            self._lifecycle.move(queued, Trigger.LOSE_PLACE)
            self.activate(queued, "ReservationLost")
        queued.has_lost_a_place = True

    def refuse(
        self, queued: QueuedPod, plugins: Iterable[Plugin] = (), topics: Iterable[Topic] = ()
    ) -> None:
        """Until an event that these plugins name, or one of these topics."""
        self._count_failure(queued)
        self._wait_for(queued, Trigger.REFUSE, FAILED, plugins)
        self.hints.add_topics(queued, topics)

    def refuse_for(self, queued: QueuedPod, verdict: Verdict) -> None:
        plugins = {verdict.rejection[0]: None} if verdict.rejection else {}
        shortages: dict[str, Mask] = {}
        for plugin, refusal, rows in verdict.obstacles():
            if refusal.short_of and queued.pod.requests.get(refusal.short_of):
                shortages[refusal.short_of] = rows | shortages.get(refusal.short_of, False)
            else:
                plugins[plugin] = None
        plugins |= dict.fromkeys(verdict.waiting_plugins)
        topics: list[Topic] = [(events.PodRemoved, hold.node_name) for hold in verdict.in_the_way]
        # `RoomWaiters` would count the room that is held for the pod itself as taken.
        own = (hold for hold in self._cluster.holds_for(queued.pod) if hold.rule)
        topics += [(events.PodRemoved, hold.node_name) for hold in own]
        self.refuse(queued, plugins, topics if verdict.among.any() else [events.NodeAdded])
        if shortages:
            needs = {resource: queued.pod.requests[resource] for resource in shortages}
            self.await_room(queued, needs, where=reduce(or_, shortages.values()))

    def await_room(
        self, queued: QueuedPod, needs: dict[str, int], missing: int = 0, where: Mask | None = None
    ) -> None:
        """A member of a group is woken only once `missing` times these needs are freed."""
        nodes = self._cluster.nodes
        if lacking := next((name for name in needs if not nodes.resource(name).offering), None):
            # Each resource in `RoomWaiters` costs time whenever a pod leaves, and anyone can make
            # one up.
            self.hints.add_topics(queued, [(events.NodeEvent, ("resource", lacking))])
        else:
            self._room.add(queued, needs, nodes.present if where is None else where, missing)

    def _helped_by(self, event: events.Event, listeners: list[Listener]) -> dict[QueuedPod, bool]:
        """Each with whether the event ends its backoff."""
        itself = event.pod.uid if isinstance(event, events.PodEvent) else None
        shares, helped = self.shares, dict[QueuedPod, bool]()
        allowance: dict[str, float] = {}  # of time, by namespace
        for queued, plugin in listeners:
            namespace = queued.pod.namespace
            if helped.get(queued) or queued.pod.uid == itself or not queued.topics:
                continue
            if plugin is None and queued.plan and self._is_as_planned(queued, event):
                continue
            if plugin and queued.state in _LISTENING and shares.is_behind(namespace):
                self._poll(queued, type(event).__name__)
                continue
            started = shares.clock()
            if (at_once := helps(queued, plugin, event)) is not None:
                helped[queued] = at_once
            left = allowance.get(namespace, ORDINARY_HINTS) - (shares.clock() - started)
            if left < 0:
                shares.charge(namespace, ORDINARY_HINTS - left)
            allowance[namespace] = ORDINARY_HINTS if left < 0 else left
        return helped

    def _poll(self, queued: QueuedPod, cause: str) -> None:
        """It hears of no further event, and is tried after a backoff instead."""
        self.postpone(queued, self._cluster.now + self._settings.longest_backoff, cause)
        self.hints.remove(queued)

    def _is_as_planned(self, nominee: QueuedPod, event: events.Event) -> bool:
        """While its victims leave, most of what happens on its node is no news to a nominee."""
        cluster, plan = self._cluster, nominee.plan
        if not (plan and isinstance(event, events.PodEvent) and event.node_name == plan.node_name):
            return False
        if not any(victim.uid in cluster.pods for victim in plan.victims):
            return False
        pod, info = event.pod, cluster.pods.get(event.pod.uid)
        if info is None or info.is_leaving:
            return info is not None or pod.terminating or pod.preempted
        # Berth has placed or nominated it with the nominee's room counted.
        is_ours = not pod.node_name and pod.shape.scheduler in cluster.scheduler_names
        return is_ours and pod.priority <= nominee.pod.priority and info.node_name == plan.node_name

    def _moved(self, queued: QueuedPod, old: State) -> None:
        if old is State.UNSCHEDULABLE and queued.state is State.BACKOFF:
            return  # it goes on listening, or a younger pod could take what is freed meanwhile
        if queued.topics:
            self.hints.remove(queued)
        if old in _LISTENING:
            self._room.remove(queued)
        elif old is State.ACTIVE:
            self._hand_off.was_tried(queued)

    def _one_by_one(
        self, event: events.Event, line: list[tuple[Listener, int]]
    ) -> Iterator[QueuedPod]:
        is_used_up = partial(
            self._cluster.guard.call_or, False, event, "is_used_up", event.is_used_up
        )
        # If it is gone before anyone has heard, a rule may hold it, and some are tried to be told.
        is_held = self._cluster.nodes.rule_holds.any() and is_used_up()
        waiters = in_queue_order(line, lambda waiter: waiter[0][0])
        for (queued, plugin), failures in islice(waiters, TOLD_OF_A_HOLD if is_held else None):
            if not is_held and is_used_up():
                return
            has_not_seen_it = queued.state in _LISTENING and queued.failures == failures
            if has_not_seen_it and (at_once := helps(queued, plugin, event)) is not None:
                self.wake(queued, type(event).__name__, at_once)
                yield queued

    def _wait_for(
        self, queued: QueuedPod, trigger: Trigger, cause: str, plugins: Iterable[Plugin]
    ) -> None:
        self._lifecycle.move(queued, trigger, cause)
        for plugin in plugins:
            self.hints.add(queued, plugin)
        self.retry_by(queued, self._cluster.now + SWEEP_AFTER, "UnschedulableTimeout")

    def _back_off(self, queued: QueuedPod, trigger: Trigger) -> None:
        self._count_failure(queued)
        self._lifecycle.move(queued, trigger, FAILED)
        self.retry_by(queued, queued.backoff_ends)

    def _count_failure(self, queued: QueuedPod) -> None:
        doubled = self._settings.initial_backoff * 2 ** min(queued.failures, 32)
        queued.backoff_ends = self._cluster.now + min(doubled, self._settings.longest_backoff)
        queued.failures += 1


def _was_refused(listener: Listener) -> bool:
    return listener[0].state in _LISTENING
