"""Everything that a decision reads, and the only ways to change it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from scheduler.containers.arrays import Mask
from scheduler.model import Kind, Namespace, NativePodGroup, Node, Object, Pod, PodGroup
from scheduler.model.affinity import PodQuery
from scheduler.model.kinds import AnyObject
from scheduler.model.placeholder import Placeholder
from scheduler.state import events
from scheduler.state.faults import CheckedObjects, Faults
from scheduler.state.guard import Guard
from scheduler.state.handle import Handle
from scheduler.state.holds import Hold, Holds
from scheduler.state.index import Index, Subscriber
from scheduler.state.labelled_pods import LabelledPods
from scheduler.state.missing_nodes import MissingNodes
from scheduler.state.node_info import PodInfo
from scheduler.state.nodes import Nodes
from scheduler.state.store import Store
from scheduler.state.subscribers import Subscribers
from scheduler.state.timers import Timer, Timers
from scheduler.state.trial import Trial
from scheduler.state.work import WorkBudget

AnyIndex = TypeVar("AnyIndex", bound=Index)
CORE_KINDS = (Namespace, Node, PodGroup, NativePodGroup, Pod)


class ClusterState:
    # The engine sets these two, since they need the profiles and the reservations.
    try_to_place: Callable[[Pod, Mask], Node | None]
    recheck: Callable[[str], None]

    def __init__(self, rules: Iterable[str] = (), handle: type[Handle] = Handle) -> None:
        self.rules = frozenset(rules)  # the names of Berth's own rules that are on
        self.scheduler_names: frozenset[str] = frozenset()
        self.now = 0.0
        self.guard = Guard()
        self.faults = Faults(self.guard)
        self.events: list[events.Event] = []
        self.work = WorkBudget()
        self.fallback = 0  # see `Plugin.fallbacks`
        self.timers = Timers()
        self.store = Store(self._object_changed, self.on_undo)
        self.store.objects |= {kind: {} for kind in CORE_KINDS}
        self.nodes = Nodes(self.spend)  # as rows of columns
        self.pods: dict[str, PodInfo] = {}  # those that take room on a node, by UID
        self.labelled = LabelledPods(self.pods)
        self.holds = Holds(self)  # room that is kept for pods that are not there
        self.missing_nodes = MissingNodes()
        self.cycle_states: dict[str, dict[Any, Any]] = {}  # of the attempts under way, by pod UID
        self.recently_assumed: list[Object] = []  # whoever reserves empties it first
        self._subscribers = Subscribers(self.guard, self.faults)
        self._announced_kinds: set[Kind] = set()
        self._indexes: dict[type[Index], Index] = {}
        self._trials: list[Trial] = []
        self.handle = handle(self)

    def objects(self, kind: type[AnyObject]) -> Mapping[str, AnyObject]:
        """By key, with what is assumed. The mapping stays up to date."""
        if kind not in self.store.objects:
            raise LookupError(f"{kind.kind} must be listed in `watches`")
        objects: Mapping[str, Object] = self.store.objects[kind]
        if kind.is_custom and not kind.optional:
            objects = CheckedObjects(objects, kind, self.faults)
        return cast("Mapping[str, AnyObject]", objects)

    def watched(self, kind: type[AnyObject], key: str) -> AnyObject | None:
        """As the API server last reported it, whatever is assumed."""
        self.faults.check(kind)
        return cast("AnyObject | None", self.store.watched(kind, key))

    def index(self, index: type[AnyIndex]) -> AnyIndex:
        """The one instance of a class that is listed in `indexes`."""
        if index not in self._indexes:
            raise LookupError(f"{index.__name__} must be listed in `indexes`")
        return self._indexes[index]  # type: ignore[return-value]

    def pods_on(self, node_name: str) -> list[Pod]:
        """Bound pods and those for which room is reserved or held."""
        row = self.nodes.row(node_name)
        return [info.pod for info in row.pods.values()] if row else []

    def holds_for(self, pod: Pod) -> list[Hold]:
        """Those that keep room for this very pod."""
        keys = [pod.uid, *self._subscribers.keys_of_holds("own_holds", pod)] if self.holds else ()
        return [hold for key in keys if (hold := self.holds.get(key))]

    def lesser_holds(self, *pods: Pod) -> list[Hold]:
        """Those that give way to these pods, if they fit nowhere else."""
        if not self.holds:
            return []
        keys = {k: None for p in pods for k in self._subscribers.keys_of_holds("yielding_holds", p)}
        yielding = [hold for key in keys if (hold := self.holds.get(key))]
        return yielding + self.holds.below(min(pod.priority for pod in pods))

    def has_attempt(self, pod: Pod) -> bool:
        """Whether Berth is placing it: true from its `pre_filter` until its `forget`."""
        return pod.uid in self.cycle_states

    def as_seen_by(self, pod: Pod) -> AbstractContextManager[None]:
        """Hides the holds that do not count against this pod."""
        return self.holds.hidden(self.holds_for(pod) + self.lesser_holds(pod))

    def selects(self, query: PodQuery, namespace: str, labels: Mapping[str, str]) -> bool:
        """Whether an affinity term's selectors match a pod of this namespace with these labels."""
        if namespace not in query.namespaces:
            if (chooser := query.namespace_selector) is None:
                return False
            found = self.objects(Namespace).get(namespace)
            if not chooser.matches(found.labels if found else {}):
                return False
        return query.selector.matches(labels)

    def is_node_gone(self, name: str) -> bool:
        """True once a fresh read has confirmed it. Asking starts one; NodeChecked follows it."""
        return self.nodes.get(name) is None and self.missing_nodes.is_gone(name)

    def spend(self, steps: int, on: str) -> None:
        """Draws on the attempt's budget, and ends the attempt if that is used up.

        Call it before work whose length a pod's author sets. A step is about a microsecond, and
        `on` names the work for the pod's message, such as "its device selectors".
        """
        self.work.spend(steps, on, may_end=not self.guard.is_notifying)

    def emit(self, event: events.Event) -> None:
        """Wakes the pods that listen to it."""
        if not isinstance(event, events.Event):
            raise TypeError(f"only an Event can be emitted, not {event!r}")
        self.events.append(event)

    def activate(self, pod: Pod) -> None:
        """Has a waiting pod tried again at once, whatever it listens to."""
        self.events.append(events.Activation(pod))

    def invite(self, pod: Pod, node_name: str, otherwise: Callable[[], object]) -> None:
        """Binds another scheduler's pod to a node where a hold is for it, if every filter passes.

        Berth preempts nobody for it, and writes nothing if it does not fit. It calls `otherwise`.
        """
        self.events.append(
            events.Invitation(pod, node_name, partial(self.guard.notify, [otherwise]))
        )

    def call_at(self, key: Hashable, when: float, action: Callable[[], object]) -> None:
        """Replaces any timer with this key. None runs before every cache has synced."""
        # One that sets itself again for the past must not run for ever.
        soonest = self.now + 0.01 if self.timers.is_running else 0.0
        self._change_timer(key, (max(soonest, when), partial(self.guard.notify, [action])))

    def cancel(self, key: Hashable) -> None:
        """Stops the timer with this key, if there is one."""
        self._change_timer(key, None)

    def trial(self) -> Trial:
        """For a `with` block, whose changes to the cluster are undone when it ends."""
        return Trial(self._trials, self.events, self.guard)

    @property
    def in_trial(self) -> bool:
        return bool(self._trials)

    def on_undo(self, undo: Callable[[], object]) -> None:
        """Adds a step to the undoing of the open trial. Outside one, it does nothing."""
        if self._trials:
            self._trials[-1].on_undo(undo)

    @contextmanager
    def quietly(self) -> Iterator[list[events.Event]]:
        """Nobody hears of the changes made within. Their events end up in the list."""
        heard, unheard = len(self.events), list[events.Event]()
        yield unheard
        unheard += self.events[heard:]
        del self.events[heard:]

    def assume(self, expected: Object) -> None:
        """Shows an object as a write will leave it."""
        self.store.assume(type(expected), expected.key, expected)
        self.recently_assumed.append(expected)

    def assume_deleted(self, item: Object) -> None:
        """Shows an object as gone."""
        self.store.assume(type(item), item.key, None)

    def retract(self, item: Object) -> None:
        """Takes back what was assumed of an object."""
        self.store.retract(type(item), item.key)

    def add_pod(self, info: PodInfo) -> None:
        """In a trial: puts any pod on any node."""
        self._add(info)
        self.on_undo(lambda: self._remove(info.pod.uid))

    def remove_pod(self, uid: str) -> PodInfo:
        """In a trial: takes a pod off its node. `add_pod` puts back what it returns."""
        self.work.spent += 10  # trials of many pods must show in the attempt's budget
        info = self._remove(uid)
        self.on_undo(lambda: self._add(info))
        return info

    def mark_evicted(self, uid: str, evicted: bool) -> None:
        """The pod keeps its room, so only its node's accounts change."""
        info = self.pods[uid]
        before = info.evicted
        self.nodes.count_pod(info, -1)
        info.evicted = evicted
        self.nodes.count_pod(info, 1)
        self.on_undo(lambda: self.mark_evicted(uid, before))

    def begin_eviction(self, victim: Pod, rule: str | None) -> None:
        self.mark_evicted(victim.uid, True)
        self._subscribers.evicting(victim, rule)

    def start(self, placeholders: Iterable[Placeholder], takes_over: bool) -> None:
        for placeholder in placeholders:
            self._subscribers.tell("placeholder_found", placeholder)
        if takes_over:
            self._subscribers.tell("started")

    def require(self, needing: type[Subscriber]) -> None:
        """Makes room for the kinds that it watches, and builds its indexes."""
        for kind in needing.watches:
            self.store.objects.setdefault(kind, {})
        for index in needing.indexes:
            self.build(index)

    def build(self, index: type[Index]) -> None:
        if index not in self._indexes:
            self.require(index)
            self._indexes[index] = index(self.handle)
            self._subscribers.add(self._indexes[index])

    def subscribe(self, plugin: Subscriber) -> None:
        self._subscribers.add(plugin)
        self._announced_kinds.update(type(plugin).watches)

    def watch(self, kind: Kind, key: str, old: Object | None, new: Object | None) -> None:
        """One change that the API server reported."""
        self.store.watch(kind, key, new)
        self._subscribers.object_event("object_seen", kind, old, new)

    def suppose(self, kind: Kind, key: str, item: Object | None) -> None:
        """Within a trial: as if the API server had reported it, but `object_seen` is not told."""
        if kind is not Pod:
            self.store.suppose(kind, key, item)
            return
        pod = cast("Pod | None", item)
        old = self._show_pod(key, pod)
        self.on_undo(partial(self._show_pod, key, old))
        if old and not (pod and pod.uid == old.uid):
            self.holds.release(old.uid)
            if old.uid in self.pods:
                self.remove_pod(old.uid)
        if not (pod and pod.node_name):
            return
        self.holds.release(pod.uid)
        info = self.pods.get(pod.uid)
        if info and info.is_reserved and info.pod.looks_like(pod):
            info.pod = pod  # the trial that has reserved its room gives that back
            return
        if info:
            self.remove_pod(pod.uid)
        if not pod.finished:
            self.add_pod(PodInfo(pod, pod.node_name))

    def _show_pod(self, key: str, pod: Pod | None) -> Pod | None:
        """Leaves its room alone, which `add_pod` and `remove_pod` restore to the last detail."""
        pods = self.store.objects[Pod]
        old = cast("Pod | None", pods.pop(key, None))
        if pod:
            pods[key] = pod
        if old or pod:
            self._subscribers.object_event("object_changed", Pod, old, pod)
        return old

    def _change_timer(self, key: Hashable, timer: Timer | None) -> None:
        """Indexes hear of a trial's undoing as of any change, but its log restores their timers."""
        if not any(trial.is_undoing for trial in self._trials):
            self.on_undo(partial(self.timers.put, key, self.timers.get(key)))
            self.timers.put(key, timer)

    def _object_changed(self, old: Any, new: Any) -> None:
        kind, heard = type(new or old), len(self.events)
        if kind is Pod:
            self._pod_changed(old, new)
        elif kind is Node:
            self._node_changed(old, new)
        elif kind is Namespace:
            self.emit(events.NamespaceChanged((new or old).name))
        if kind in self._announced_kinds:
            self.emit(events.ObjectChanged((new or old).key, old, new))
        self._subscribers.object_event("object_changed", kind, old, new)
        if len(self.events) > heard and old and new and replace(old, version=new.version) == new:
            del self.events[heard:]  # nothing that Berth reads has changed

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.node_name and not new.finished:
            self.holds.release(new.uid)
            info, evicted = self.pods.get(new.uid), False
            if info and info.node_name == new.node_name:
                if info.pod.looks_like(new):
                    if info.pod.started != new.started:  # which orders a node's victims
                        self.nodes.changes[self.nodes.index(new.node_name)] += 1
                    info.pod = new
                    return
                evicted = info.evicted
            if info:
                self._remove(new.uid)
            self._add(PodInfo(new, new.node_name, evicted))
        elif old and old.node_name and old.uid in self.pods:
            self._remove(old.uid)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new:
            self.nodes.put(new.name, new)
            self.events += _differences(old, new)
        elif new:
            self.nodes.put(new.name, new)
            if not self.store.is_assumed(new):
                self.missing_nodes.forget(new.name)
            self.emit(events.NodeAdded(new))
        elif old:
            self.nodes.put(old.name, None)
            self.emit(events.NodeRemoved(old))

    def _add(self, info: PodInfo) -> None:
        pod = info.indexed = info.pod
        self.pods[pod.uid] = info
        self.nodes.count_pod(info, 1)
        if self.labelled.by_key:
            self.labelled.count(info, 1)
        self._subscribers.pod_added(pod, info.node_name, info.hold)
        self.events.append(events.PodPlaced(pod, info.node_name))

    def _remove(self, uid: str) -> PodInfo:
        info = self.pods[uid]
        self._subscribers.pod_removed(info.indexed, info.node_name, info.hold)
        older = self.nodes.rows[self.nodes.index(info.node_name)].older_than(info)
        self.nodes.count_pod(info, -1)
        if self.labelled.by_key:
            self.labelled.count(info, -1)
        del self.pods[uid]
        self.events.append(events.PodRemoved(info.pod, info.node_name, info.serial, older))
        return info


def _differences(old: Node, new: Node) -> Iterator[events.Event]:
    if old.labels != new.labels:
        keys = frozenset(key for key, _ in old.labels.items() ^ new.labels.items())
        yield events.NodeLabelsChanged(new, keys)
    if (old.taints, old.cordoned) != (new.taints, new.cordoned):
        yield events.NodeTaintsChanged(new, old)
    if old.allocatable != new.allocatable:
        has_grown = any(n > old.allocatable.get(name, 0) for name, n in new.allocatable.items())
        yield events.NodeAllocatableChanged(new, has_grown)
    if old.features != new.features:
        yield events.NodeFeaturesChanged(new)
    if old.raw_annotations != new.raw_annotations:
        yield events.NodeAnnotationsChanged(new)
