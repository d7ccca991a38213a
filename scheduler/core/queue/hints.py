"""Queueing hints: which waiting pods hear which events."""

from collections.abc import Hashable, Iterable

from scheduler.containers.counting import MultiMap
from scheduler.core.queued import QueuedPod
from scheduler.framework.hooks import call_or
from scheduler.framework.plugin import Plugin, Topic
from scheduler.state.events import Event, ObjectChanged, PodRemoved
from scheduler.state.guard import Guard
from scheduler.state.handle import state_behind
from scheduler.state.node_info import serials

Listener = tuple[QueuedPod, Plugin | None]
_ANY: list[Topic] = [Event]


class QueueingHints:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._by_type: dict[type, MultiMap[Hashable, Listener]] = {}

    def add(self, queued: QueuedPod, plugin: Plugin) -> None:
        topics = self._guard.call_or(_ANY, plugin, "listens_to", _topics, plugin, queued)
        watched = [(ObjectChanged, kind) for kind in type(plugin).watches]
        self.add_topics(queued, [*topics, *watched], plugin)

    def add_topics(
        self, queued: QueuedPod, topics: Iterable[Topic], plugin: Plugin | None = None
    ) -> None:
        queued.heard = next(serials)
        for topic in topics:
            kind, subject = topic if isinstance(topic, tuple) else (topic, None)
            if kind not in self._by_type:
                self._by_type[kind] = MultiMap()
            self._by_type[kind].add(subject, (queued, plugin))
            queued.topics.append((kind, subject, plugin))

    def remove(self, queued: QueuedPod) -> None:
        while queued.topics:
            kind, subject, plugin = queued.topics.pop()
            if (subjects := self._by_type.get(kind)) is not None:
                subjects.discard(subject, (queued, plugin))
                if not subjects:
                    del self._by_type[kind]

    def listeners(self, event: Event) -> list[Listener]:
        found: list[Listener] = []
        for kind in type(event).__mro__ if self._by_type else ():
            if subjects := self._by_type.get(kind):
                about = self._guard.call_or(None, event, "subjects", _subjects, event)
                for subject in subjects if about is None else about:
                    found += subjects.get(subject, ())
        if isinstance(event, PodRemoved):
            placed = event.serial
            return [
                (queued, plugin)
                for queued, plugin in found
                if queued.heard > placed or not (plugin and plugin.is_memoryless)
            ]
        return found


def _subjects(event: Event) -> dict[Hashable, None]:
    return dict.fromkeys((None, *event.subjects()))


def _topics(plugin: Plugin, queued: QueuedPod) -> list[Topic]:
    topics = list(dict.fromkeys(plugin.listens_to(queued.pod)))
    for topic in topics:
        kind = topic[0] if isinstance(topic, tuple) and len(topic) == 2 else topic
        if not (isinstance(kind, type) and issubclass(kind, Event)):
            raise TypeError(f"a topic is a class of Event, or one with a subject, not {topic!r}")
    return topics


def helps(queued: QueuedPod, plugin: Plugin | None, event: Event) -> bool | None:
    """None if the event is of no use to the pod; else whether it ends a backoff too."""
    queued.heard = next(serials)
    if plugin is None:
        return True
    state_behind(plugin.cluster).work.spent += 3 + queued.pod.shape.size // 200
    if not call_or(True, plugin, plugin.may_help, queued.pod, event):
        return None
    if isinstance(event, ObjectChanged) and type(event.new or event.old) in type(plugin).watches:
        return True
    names_events = plugin.wakes_on is not None or type(plugin).listens_to is not Plugin.listens_to
    return names_events and plugin.wakes_at_once
