"""The room that pods have, from the choice of a node until they are seen on it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from scheduler.containers.counting import MultiMap
from scheduler.core.binding.writes import Batch, Writes
from scheduler.core.placement import Placement
from scheduler.core.queued import QueuedPod
from scheduler.core.states import PREPARING
from scheduler.framework.answers import Bind, Request, Write
from scheduler.framework.hooks import requests_of
from scheduler.framework.plugin import Plugin
from scheduler.model import Kind, Node
from scheduler.state.cluster import ClusterState
from scheduler.state.guard import PluginError
from scheduler.state.holds import Hold


@dataclass(eq=False, slots=True)
class Reservation:
    queued: QueuedPod
    node: Node
    since: float
    decision: object  # the same for the members of a group that were placed together
    unpins: dict[tuple[Kind, str], Callable[[], None]]  # of what it assumed and has yet to write
    writing: Batch | None = None
    unready_since: dict[Plugin, float] = field(default_factory=dict)
    was_ready: bool = False
    has_waited: bool = False
    disturbed: bool = False  # something that Berth did not do has touched its node
    bind: Bind | None = None
    may_land_until: float = -inf  # of a bind that got no answer, by the driver's clock
    refusal: str = ""  # the server's last word on the bind
    shown: tuple[Hold, ...] = ()  # those whose placeholders stay until it ends


class Reservations(dict[str, Reservation]):
    """By pod UID."""

    def __init__(self, cluster: ClusterState, writes: Writes) -> None:
        self._cluster, self._writes = cluster, writes
        self._by_node: MultiMap[str, Reservation] = MultiMap()

    def add(self, placement: Placement, decision: object) -> Reservation:
        cluster, queued, node = self._cluster, placement.queued, placement.node
        unpins = {}
        for item in placement.assumed:
            if (key := (type(item), item.key)) not in unpins:
                unpins[key] = cluster.store.pin(item)
        made = self[queued.pod.uid] = Reservation(queued, node, cluster.now, decision, unpins)
        self._by_node.add(node.name, made)
        if placement.took:
            self._keep_showing(made, *placement.took)
        return made

    def show(self, reservation: Reservation) -> None:
        """Other schedulers are to see the room of one that waits."""
        pod, name, holds = reservation.queued.pod, reservation.node.name, self._cluster.holds
        is_shown = any(
            hold.node_name == name and holds.is_shown(hold) for hold in reservation.shown
        )
        if not (is_shown or reservation.queued.is_prebound):
            self._keep_showing(reservation, Hold(pod.uid, pod, name, pod.priority))

    def write(
        self, reservation: Reservation, requests: list[Request], then: Callable[[str | None], None]
    ) -> None:
        def end(error: str | None) -> None:
            reservation.writing = None
            for target in (each.target for each in requests if isinstance(each, Write)):
                if unpin := reservation.unpins.pop((type(target), target.key), None):
                    unpin()
            then(error)

        pod = reservation.queued.pod
        reservation.writing = self._writes.start(pod, requests, reservation.decision, end)

    def release(self, queued: QueuedPod, fulfilled: bool = False) -> None:
        """What it wrote stays, unless a plugin's `unreserve` takes it back."""
        cluster, uid = self._cluster, queued.pod.uid
        reservation = self.pop(uid, None)
        if reservation is None:
            return
        self._by_node.discard(reservation.node.name, reservation)
        cluster.timers.cancel(reservation)
        for hold in reservation.shown:
            cluster.holds.taken_over.pop(hold.key, None)
            cluster.holds.touch(hold.key)
        if reservation.writing:
            reservation.writing.on_end = None
        if (info := cluster.pods.get(uid)) and info.is_reserved:
            cluster.remove_pod(uid)
        if not fulfilled:
            self._unreserve(reservation)
        for unpin in reservation.unpins.values():
            unpin()
        queued.profile.forget(queued.pod)

    def disturb(self, node_name: str) -> None:
        for reservation in self._by_node.get(node_name, ()):
            reservation.disturbed = True

    def preparing(self, uid: str) -> QueuedPod | None:
        """The pod, if it has a reservation that can still be taken back."""
        queued = self[uid].queued if uid in self else None
        return queued if queued and queued.state in PREPARING and not queued.is_prebound else None

    def lost_with(self, uids: Iterable[str]) -> Iterator[str]:
        """The members that would lose their places if these pods lost theirs."""
        losers = filter(None, map(self.preparing, uids))
        for group, losses in Counter(queued.group for queued in losers).items():
            if group and group.placed - losses < group.minimum:
                yield from (member.pod.uid for member in group.preparing())

    def _keep_showing(self, reservation: Reservation, *holds: Hold) -> None:
        reservation.shown += holds
        for hold in holds:
            self._cluster.holds.taken_over[hold.key] = hold
            self._cluster.holds.touch(hold.key)

    def _unreserve(self, reservation: Reservation) -> None:
        queued = reservation.queued
        for plugin in reversed(queued.profile.begin(queued.pod)["reserve"]):
            with suppress(PluginError):  # the guard has logged it, and the pod has lost its node
                if requests := requests_of(plugin, plugin.unreserve, queued.pod, reservation.node):
                    self._writes.start(queued.pod, requests, reservation.decision)
