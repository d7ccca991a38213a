"""Room that is kept on a node for a pod that is not there.

A hold puts a copy of its pod on the node, so every filter and index counts it with no code of its
own. All holds are in force all the time. For one pod's attempt, those that do not count against it
(its own, and those of a lower priority) are *hidden*: taken off their nodes without an event, and
put back afterwards.

A hold that is only *announced* takes no room yet. `core/placeholders` follows both sorts through
`changed`, and shows them to kube-scheduler.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from scheduler.containers.counting import MultiMap
from scheduler.model import Object, Pod
from scheduler.state.events import Event
from scheduler.state.node_info import PodInfo

if TYPE_CHECKING:
    from scheduler.state.cluster import ClusterState


@dataclass(frozen=True, slots=True)
class Hold:
    """To pods of its priority or lower, it looks as if `pod` were on the node."""

    key: Hashable  # a nomination's is its pod's UID
    pod: Pod
    node_name: str
    priority: int  # a higher one takes the room if it fits nowhere else
    until: float | None = None  # when it ends by itself; None for never
    rule: str | None = None  # named in the message of a pod that only the hold keeps out
    assumed: tuple[Object, ...] = ()  # what `reserve` would assume for the pod; indexes hold it
    is_shown: bool | None = None  # to kube-scheduler; by default, if the pod is Berth's own
    priority_class: str | None = None  # of its placeholder; by default the pod's
    note: str = ""  # for the next leader, which finds it on the placeholder

    def __post_init__(self) -> None:
        """A mistake must show in the hook that made it, and not half way through a change."""
        hash(self.key)
        if not (isinstance(self.pod, Pod) and isinstance(self.node_name, str)):
            raise TypeError("a Hold takes a key, a Pod, a node's name and a priority")
        if not isinstance(self.priority, int) or not isinstance(self.until, int | float | None):
            raise TypeError("a Hold's priority and until must be numbers")

    def keeps_the_same_as(self, other: "Hold") -> bool:
        return (
            (self.node_name, self.priority) == (other.node_name, other.priority)
            and self.pod.looks_like(other.pod)
            and [item.key for item in self.assumed] == [item.key for item in other.assumed]
        )


class Holds:
    """Every hold is in force, except while a question hides those that do not concern its pod."""

    def __init__(self, cluster: "ClusterState") -> None:
        self._cluster = cluster
        self._infos: dict[Hashable, PodInfo] = {}
        self._by_priority: MultiMap[int, Hashable] = MultiMap()
        self._by_node: MultiMap[str, Hashable] = MultiMap()
        self._unannounced: dict[Hashable, list[Event]] = {}  # should a hidden hold end
        # These take no room here, and are only shown to kube-scheduler.
        self.announced: dict[Hashable, Hold] = {}
        self.if_needed: set[Hashable] = set()  # of those, the keys that stand in advance
        self.announcements = 0  # counts their changes
        self.taken_over: dict[Hashable, Hold] = {}  # by a reservation, which has the room now
        self.changed: dict[Hashable, None] | None = None  # the keys, while somebody follows them

    def __len__(self) -> int:
        return len(self._infos)

    def __iter__(self) -> Iterator[Hold]:
        return iter(self._holds(self._infos))

    def get(self, key: Hashable) -> Hold | None:
        info = self._infos.get(key)
        return info.hold if info else None

    def on(self, node_name: str) -> list[Hold]:
        return self._holds(self._by_node.get(node_name, ()))

    def below(self, priority: int) -> list[Hold]:
        levels = (keys for level, keys in self._by_priority.items() if level < priority)
        return self._holds(key for keys in levels for key in keys)

    def add(self, hold: Hold) -> None:
        """Replaces any hold with its key."""
        cluster, old = self._cluster, self.get(hold.key)
        heard = len(cluster.events)
        self.release(hold.key)
        # Any pod but a nominee may be on some node as well, and indexes tell pods apart by UID.
        pod = hold.pod if hold.key == hold.pod.uid else replace(hold.pod, uid=f"hold {hold.key}")
        info = PodInfo(pod, hold.node_name, hold=hold)
        self._register(hold, info)
        cluster.add_pod(info)
        if old and old.keeps_the_same_as(hold):
            del cluster.events[heard:]

    def announce(self, hold: Hold, if_needed: bool = False) -> None:
        """Shows kube-scheduler a hold that is about to begin, until `add` or `release`.

        With `if_needed`, only while one of its waiting pods would take the room.
        """
        self._announce(hold.key, hold, if_needed)

    def is_hidden(self, key: Hashable) -> bool:
        """Whether it gives way to the pod whose attempt is running."""
        return key in self._infos and not self._is_in_force(self._infos[key])

    def is_shown(self, hold: Hold) -> bool:
        """By default not for another scheduler's pod, which it would keep from that very room."""
        is_ours = hold.pod.shape.scheduler in self._cluster.scheduler_names
        return is_ours if hold.is_shown is None else hold.is_shown

    def known_keys(self) -> list[Hashable]:
        return [*self._infos, *self.announced, *self.taken_over]

    def touch(self, key: Hashable) -> None:
        if self.changed is not None:
            self.changed[key] = None

    def release(self, key: Hashable) -> Hold | None:
        """Ends a hold, or its announcement, and returns the hold."""
        if key in self.announced:
            self._announce(key, None, False)
        info = self._infos.get(key)
        if info is None or info.hold is None:
            return None
        if self._is_in_force(info):
            self._cluster.remove_pod(info.pod.uid)
        else:
            self._cluster.events += self._unannounced.get(key, ())
        self._unregister(info.hold)
        return info.hold

    @contextmanager
    def hidden(self, holds: Iterable[Hold]) -> Iterator[None]:
        """Within, these holds take no room. Those that are not released are back afterwards."""
        cluster, hidden, outer = self._cluster, {}, {}
        for hold in holds:
            if (info := self._infos.get(hold.key)) and self._is_in_force(info):
                hidden[hold.key] = info
                if hold.key in self._unannounced:  # hidden before, and shown by `show_all`
                    outer[hold.key] = self._unannounced[hold.key]
                with cluster.quietly() as self._unannounced[hold.key]:
                    cluster.remove_pod(info.pod.uid)
        try:
            yield
        finally:
            with cluster.quietly():
                for key, info in hidden.items():
                    if key in outer:
                        self._unannounced[key] = outer[key]
                    else:
                        del self._unannounced[key]
                    if self._infos.get(key) is info and info.pod.uid not in cluster.pods:
                        cluster.add_pod(info)

    def show_all(self) -> None:
        """Within a trial: puts the hidden holds in force again."""
        for key in self._unannounced:
            if (info := self._infos.get(key)) and info.pod.uid not in self._cluster.pods:
                self._cluster.add_pod(info)

    def _announce(self, key: Hashable, hold: Hold | None, if_needed: bool) -> None:
        before = self.announced.pop(key, None), key in self.if_needed
        if hold:
            self.announced[key] = hold
        (self.if_needed.add if if_needed else self.if_needed.discard)(key)
        self.announcements += 1
        self.touch(key)
        self._cluster.on_undo(lambda: self._announce(key, *before))

    def _holds(self, keys: Iterable[Hashable]) -> list[Hold]:
        infos = sorted(map(self._infos.__getitem__, keys), key=attrgetter("serial"))
        return [info.hold for info in infos if info.hold]

    def _is_in_force(self, info: PodInfo) -> bool:
        return self._cluster.pods.get(info.pod.uid) is info

    def _register(self, hold: Hold, info: PodInfo) -> None:
        self._infos[hold.key] = info
        self.touch(hold.key)
        self._by_priority.add(hold.priority, hold.key)
        self._by_node.add(hold.node_name, hold.key)
        if hold.until is not None:
            self._cluster.timers.set((Hold, hold.key), hold.until, lambda: self.release(hold.key))
        self._cluster.on_undo(lambda: self._unregister(hold))

    def _unregister(self, hold: Hold) -> None:
        info = self._infos.pop(hold.key)
        self.touch(hold.key)
        self._by_priority.discard(hold.priority, hold.key)
        self._by_node.discard(hold.node_name, hold.key)
        self._cluster.timers.cancel((Hold, hold.key))
        self._cluster.on_undo(lambda: self._register(hold, info))
