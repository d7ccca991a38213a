"""The binding cycle: from a placement to the order to bind.

kube-scheduler gives each pod a goroutine that blocks. Here each has a `Reservation`, which keeps
its room, and `_advance` moves it as far as it can go whenever something has happened for it:

    pre_bind's writes → every plugin is `ready` → when_ready's writes → its group is ready → bind

If it cannot go on, `_wait` subscribes it to its plugins' events and sets its deadline. A pod that
has waited is filtered once more before its bind. A failure at any step releases the reservation and
returns the pod to the queue. What follows the order to bind is in `outcomes.py`.
"""

from collections.abc import Sequence
from functools import partial

import msgspec

from scheduler.core.binding.recheck import misfits
from scheduler.core.binding.reservations import Reservation, Reservations
from scheduler.core.instructions import RecordEvent, Reference, Status
from scheduler.core.lifecycle import Lifecycle
from scheduler.core.observer import Observer
from scheduler.core.outbox import Outbox
from scheduler.core.placement import Placement
from scheduler.core.queue.scheduling_queue import SchedulingQueue
from scheduler.core.queued import Group, QueuedPod
from scheduler.core.states import BINDING, PREPARING, State, Trigger
from scheduler.framework.answers import Bind, Reject, Request
from scheduler.framework.hooks import call, requests_of
from scheduler.framework.plugin import Plugin
from scheduler.model import Node, Pod
from scheduler.state.cluster import ClusterState
from scheduler.state.events import NodeRemoved
from scheduler.state.guard import PluginError
from scheduler.state.handle import state_behind
from scheduler.state.holds import Hold

SHOW_WAIT_AFTER = 1.0


class _GiveUp(Exception):
    pass


class BindingCycle:
    def __init__(
        self,
        cluster: ClusterState,
        lifecycle: Lifecycle,
        queue: SchedulingQueue,
        reservations: Reservations,
        outbox: Outbox,
        observer: Observer,
        rechecks_fit: bool,
    ) -> None:
        self.rechecks_fit = rechecks_fit
        self._cluster, self._lifecycle, self._queue = cluster, lifecycle, queue
        self._reservations, self._outbox, self._observer = reservations, outbox, observer

    def start(self, placements: Sequence[Placement]) -> None:
        """The placements of one decision, whose trial has been kept."""
        self._cluster.work.close()  # what follows cannot be undone, so it must not stop half way
        made, decision = [], object()
        for placement in placements:
            queued = placement.queued
            if queued.swept:
                self._observer.rescued_by_sweep()
            queued.held_by = ()
            self._lifecycle.move(queued, Trigger.RESERVE)
            made.append(self._reservations.add(placement, decision))
            if placement.requests:
                self._write(made[-1], placement.requests)
        for reservation in made:
            self._advance(reservation)
        for reservation in made:
            self._wait(reservation)

    def poll(self, queued: QueuedPod) -> None:
        """Moves a waiting pod on, if it can go on or never will."""
        if reservation := self._reservations.get(queued.pod.uid):
            self._advance(reservation)
            self._wait(reservation)

    def review(self, group: Group) -> None:
        """Binds a group's ready members if they suffice; frees them all if too few have room."""
        if group.ready and group.committed + group.ready >= group.minimum:
            ready = (member for member in group.reserved if member.state is State.AWAITING_GROUP)
            self._bind_together([self._reservations[member.pod.uid] for member in ready], group)
        if group.placed < group.minimum and (preparing := group.preparing()):
            self.place_anew(group, preparing)

    def abandon(self, queued: QueuedPod, message: str, trigger: Trigger = Trigger.FAIL) -> None:
        """After a failed write, a plugin's refusal or the server's."""
        node_name = self._reservations[queued.pod.uid].node.name
        self._reservations.release(queued)
        self._queue.fail(queued, message, trigger)
        if queued.group:
            self._save_room(queued.group, queued, node_name)
            self.review(queued.group)

    def take_back(self, queued: QueuedPod, message: str) -> None:
        self._send_back(queued, message)
        if queued.group:
            self.review(queued.group)

    def place_anew(self, group: Group, members: list[QueuedPod]) -> None:
        message = (
            f'pod group "{group.name}" is placed anew, as it no longer has enough members placed'
        )
        places = {member: self._reservations[member.pod.uid].node.name for member in members}
        for member in members:
            self._send_back(member, message)
        for member, node_name in places.items():
            self._save_room(group, member, node_name)

    def seen_bound(self, queued: QueuedPod, node_name: str) -> bool:
        """Ends the pod's life here. Returns whether the bind was Berth's own."""
        pod = queued.pod
        planned = queued.state in BINDING and self._reservations[pod.uid].node.name == node_name
        if planned:
            note = f"Successfully assigned {pod.key} to {node_name}"
            self._outbox.append(
                RecordEvent(
                    Reference.to(pod), queued.profile.name, "Scheduled", note, "Binding", False
                )
            )
            self._observer.scheduled(queued.attempts, self._cluster.now - queued.since)
        self.end(queued, fulfilled=planned)
        return planned

    def end(self, queued: QueuedPod, fulfilled: bool = False) -> None:
        self._reservations.release(queued, fulfilled)
        self._lifecycle.move(queued, Trigger.END)

    def misfits(self, reservations: Sequence[Reservation]) -> list[Reservation]:
        if not self.rechecks_fit:
            return []
        return misfits(self._cluster, reservations, self._lifecycle.pods)

    def _write(self, reservation: Reservation, requests: list[Request]) -> None:
        if requests:
            self._reservations.write(reservation, requests, partial(self._written, reservation))

    def _written(self, reservation: Reservation, error: str | None) -> None:
        if error is None:
            self.poll(reservation.queued)
        else:
            self.abandon(reservation.queued, error)

    def _advance(self, reservation: Reservation) -> None:
        queued = reservation.queued
        if queued.state not in PREPARING:
            return
        try:
            is_ready = self._is_ready(reservation)
        except (_GiveUp, PluginError) as error:
            self.abandon(queued, str(error))
            return
        if not is_ready or queued.state is State.AWAITING_GROUP:
            return
        if queued.is_prebound:
            self.end(queued, fulfilled=True)
        elif queued.group:
            self._lifecycle.move(queued, Trigger.READY)
            self.review(queued.group)
        elif reservation.has_waited:
            self._bind_together([reservation])
        else:
            self._bind_all([reservation])

    def _is_ready(self, reservation: Reservation) -> bool:
        pod, name = reservation.queued.pod, reservation.node.name
        node = self._cluster.nodes.get(name)
        if node is None or node.uid != reservation.node.uid:
            raise _GiveUp(f'node "{name}" was deleted before the pod was bound')
        at = reservation.queued.profile.begin(pod)
        for plugin in at["ready"]:
            answer = call(plugin, plugin.ready, pod, node)
            if isinstance(answer, Reject):
                raise _GiveUp(answer.reason)
            if answer:
                reservation.unready_since.pop(plugin, None)
            else:
                reservation.unready_since.setdefault(plugin, self._cluster.now)
        if reservation.unready_since or reservation.writing:
            return False
        if not reservation.was_ready:
            reservation.was_ready = True
            if late := at["when_ready"]:
                requests = [r for p in late for r in requests_of(p, p.when_ready, pod, node)]
                self._write(reservation, requests)
        return reservation.writing is None

    def _wait(self, reservation: Reservation) -> None:
        queued, name = reservation.queued, reservation.node.name
        if queued.state not in PREPARING:
            return
        if not queued.topics:
            for plugin in queued.profile.begin(queued.pod)["preBind"]:
                self._queue.hints.add(queued, plugin)
            self._queue.hints.add_topics(queued, [(NodeRemoved, name)])
        if not reservation.has_waited:
            reservation.has_waited = True
            self._outbox.warn_if_overdue(queued)
            show = partial(self._show_wait, reservation)
            self._cluster.timers.set(reservation, reservation.since + SHOW_WAIT_AFTER, show)
        waits = [(since, plugin.patience) for plugin, since in reservation.unready_since.items()]
        if not waits:  # it waits for its writes, or for its group
            patiences = [plugin.patience for plugin in queued.profile.at["preBind"]]
            waits = [(reservation.since, max([Plugin.patience, *patiences]))]
        since, patience = min(waits, key=sum)
        late = f'gave up after {patience:g} s of waiting to bind on node "{name}"'
        self._lifecycle.set_timer(queued, since + patience, lambda: self.abandon(queued, late))

    def _show_wait(self, reservation: Reservation) -> None:
        self._outbox.show(reservation.queued, Status(nominated_node=reservation.node.name))
        self._reservations.show(reservation)

    def _bind_together(self, ready: list[Reservation], group: Group | None = None) -> None:
        unfit = self.misfits(ready) if any(each.has_waited for each in ready) else []
        for each in unfit:
            self._send_back(each.queued, f'the pod no longer fits on node "{each.node.name}"')
        if not group or group.committed + group.ready >= group.minimum:
            self._bind_all([each for each in ready if each not in unfit])

    def _bind_all(self, ready: list[Reservation]) -> None:
        binds = {}
        for reservation in ready:
            try:
                binds[reservation] = _bind_of(reservation)
            except PluginError as error:
                self.abandon(reservation.queued, str(error))
                return
        for reservation, bind in binds.items():
            reservation.bind, reservation.queued.status = bind, None
            self._lifecycle.move(reservation.queued, Trigger.BIND)
            self._cluster.timers.cancel(reservation)
            self._outbox.append(bind)

    def _send_back(self, queued: QueuedPod, message: str) -> None:
        self._reservations.release(queued)
        self._queue.lose_place(queued, message)

    def _save_room(self, group: Group, member: QueuedPod, node_name: str) -> None:
        """A half-bound group goes first, so its room is not up for grabs while it backs off."""
        if group.is_half_bound:
            pod = member.pod
            self._cluster.holds.add(Hold(pod.uid, pod, node_name, pod.priority))


def _bind_of(reservation: Reservation) -> Bind:
    pod, node = reservation.queued.pod, reservation.node
    for plugin in reservation.queued.profile.begin(pod)["bind"]:
        if bind := state_behind(plugin.cluster).guard.call(
            plugin, "bind", _checked_bind, plugin, pod, node
        ):
            return bind
    return Bind(pod, node.name)


def _checked_bind(plugin: Plugin, pod: Pod, node: Node) -> Bind | None:
    if (bind := plugin.bind(pod, node)) is None:
        return None
    if not isinstance(bind, Bind) or (bind.pod.uid, bind.node_name) != (pod.uid, node.name):
        raise ValueError("it must bind this pod to this node")
    return Bind(pod, node.name, msgspec.convert(dict(bind.annotations or {}), dict[str, str]))
