"""Which placeholders there should be.

Each is for the key of a hold: one in force, one that a reservation has taken over, or one that a
rule has announced. Keys that have changed are looked at once the engine is at rest, so a hold that
ends and begins again costs no write. A placeholder's name follows from all that it shows, so a
change makes a new one, and the old one goes once that is there. The driver is only told a name,
and makes the server agree with `wanted` as it is by then.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from hashlib import blake2b

from scheduler.containers.counting import MultiMap
from scheduler.core.instructions import SyncPlaceholder
from scheduler.core.outbox import Outbox
from scheduler.core.placeholders.standing import Standing
from scheduler.framework.profile import Profile
from scheduler.model import Pod
from scheduler.model.placeholder import Placeholder, is_placeholder
from scheduler.state.cluster import ClusterState
from scheduler.state.holds import Hold

# Half of each is kept for the holds of rules, since those guard a pod that has nowhere else to go.
MOST_PER_NAMESPACE, MOST = 256, 2048
# A kube-scheduler that restarts forgets a gated pod's nomination until that pod is next written.
REFRESH_EVERY, REFRESHES_PER_SECOND = 10.0, 20
LONGEST_WAIT = 2.0  # of an eviction for its placeholder


class Placeholders:
    def __init__(
        self, cluster: ClusterState, namespace: str, outbox: Outbox, profiles: Mapping[str, Profile]
    ) -> None:
        self._cluster, self._outbox, self.namespace = cluster, outbox, namespace
        self.standing = Standing(cluster, profiles)
        self.is_on = False
        self.wanted: dict[str, Placeholder] = {}  # by name
        self.existing: dict[str, Pod] = {}  # by name
        self.over_limit: MultiMap[str, Hashable] = MultiMap()  # keys, by their pods' namespace
        self._by_key: dict[Hashable, Placeholder] = {}
        self._by_namespace: MultiMap[str, Hashable] = MultiMap()
        self._unwritten: dict[str, list[Callable[[], None]]] = {}  # what waits for each

    def pod_changed(self, old: Pod | None, new: Pod | None) -> bool:
        """Whether it is a pod like any other, and not one of our placeholders.

        Another installation's count like any nomination. Without a namespace, all are ours.
        """
        pod = new or old
        assert pod is not None
        if pod.shape.gates and is_placeholder(pod) and self.namespace in ("", pod.namespace):
            self._seen(old, new, pod.name)
            return False
        if pod.unscheduled or (old and old.unscheduled):
            self.standing.pod_changed(pod, exists=new is not None)
        return True

    def found(self) -> list[Placeholder]:
        return [Placeholder.read(pod) for pod in self.existing.values() if pod.nominated_node]

    def switch(self, is_on: bool) -> None:
        """The driver says whether it can write them."""
        self.is_on, holds = is_on and bool(self.namespace), self._cluster.holds
        holds.changed = dict.fromkeys([*holds.known_keys(), *self._by_key]) if self.is_on else None
        self._cluster.timers.cancel(self)
        if self.is_on:
            self._refresh_after(0)
        for name in list(self._unwritten):
            self.written(name)

    def update(self) -> None:
        if self.is_on:
            self.standing.review()
            changed = self._cluster.holds.changed
            while changed:
                for key in list(changed):
                    del changed[key]
                    self._update(key)

    def once_written(self, key: Hashable, action: Callable[[], None]) -> None:
        """Runs the action when this hold's placeholder is there, or is not going to be in time."""
        if self.is_on:
            self._update(key)
        placeholder = self._by_key.get(key) if self.is_on else None
        if placeholder and placeholder.name in self._unwritten:
            self._after(placeholder.name, action)
        else:
            action()

    def written(self, name: str) -> None:
        """The driver has done what it could."""
        self._cluster.timers.cancel((self, name))
        for action in self._unwritten.pop(name, ()):
            action()

    def _seen(self, old: Pod | None, new: Pod | None, name: str) -> None:
        if new:
            self.existing[name] = new
        else:
            self.existing.pop(name, None)
        has_lost_it = old and old.nominated_node and not (new and new.nominated_node)
        if self.is_on and name in self.wanted and (has_lost_it or not new):
            self._sync(self.wanted[name])
        elif self.is_on and not self._cluster.timers.get(self):
            self._refresh_after(REFRESH_EVERY)  # its create may have landed after its deletion

    def _update(self, key: Hashable) -> None:
        holds, old = self._cluster.holds, self._by_key.get(key)
        hold = (
            holds.get(key) or holds.taken_over.get(key) or self.standing.unless_idle(key, bool(old))
        )
        new = self._placeholder_for(hold) if hold and holds.is_shown(hold) else None
        if old == new and new:
            return
        if old:
            del self._by_key[key]
            self._by_namespace.discard(_tenant(old), key)
        for namespace in list(self.over_limit):
            self.over_limit.discard(namespace, key)
        if new and hold and not self._has_room(hold):
            self.over_limit.add(_tenant(new), key)
            new = None
        if new and hold:
            self._by_key[key] = self.wanted[new.name] = new
            self._by_namespace.add(_tenant(new), key)
            self._unwritten.setdefault(new.name, [])
            self._sync(new, is_urgent=bool(hold.rule or holds.get(key)))
            if not self._cluster.timers.get(self):
                self._refresh_after(REFRESH_EVERY)
        if old and new:
            self._after(new.name, partial(self._retire, key, old))
        elif old:
            self._retire(key, old)
            for keys in self.over_limit.values():
                holds.touch(next(iter(keys)))

    def _has_room(self, hold: Hold) -> bool:
        share = 1 if hold.rule and hold.key not in self._cluster.holds.if_needed else 2
        own = len(self._by_namespace.get(hold.pod.namespace, ()))
        return own < MOST_PER_NAMESPACE // share and len(self._by_key) < MOST // share

    def _placeholder_for(self, hold: Hold) -> Placeholder | None:
        pod, node = hold.pod, self._cluster.nodes.get(hold.node_name)
        if node is None:
            return None
        requests = {name: n for name, n in sorted(pod.requests.items()) if name in node.allocatable}
        priority = pod.shape.priority_class if hold.priority_class is None else hold.priority_class
        shown = hold.node_name, requests, priority, pod.key, str(hold.rule or ""), hold.note
        digest = blake2b(repr((str(hold.key), shown)).encode(), digest_size=10).hexdigest()
        return Placeholder(f"held-{digest}", *shown)

    def _retire(self, key: Hashable, old: Placeholder) -> None:
        if self._by_key.get(key) != old and old.name in self.wanted:
            del self.wanted[old.name]
            self._sync(old)
            self.written(old.name)

    def _after(self, name: str, action: Callable[[], None]) -> None:
        waiting, cluster = self._unwritten[name], self._cluster
        if not waiting:
            cluster.timers.set((self, name), cluster.now + LONGEST_WAIT, lambda: self.written(name))
        waiting.append(action)

    def _sync(self, placeholder: Placeholder, is_urgent: bool = True) -> None:
        self._outbox.append(SyncPlaceholder(placeholder.name, _tenant(placeholder), is_urgent))

    def _refresh_after(self, seconds: float) -> None:
        self._cluster.timers.set(self, self._cluster.now + seconds, self._refresh)

    def _refresh(self) -> None:
        self.update()
        for name, placeholder in self.wanted.items():
            if name not in self._unwritten:
                self._sync(placeholder, is_urgent=False)
        for name in sorted(self.existing.keys() - self.wanted.keys()):
            self._sync(Placeholder.read(self.existing[name]), is_urgent=False)
        if self.wanted or self.existing:
            self._refresh_after(max(REFRESH_EVERY, len(self.wanted) / REFRESHES_PER_SECOND))


def _tenant(placeholder: Placeholder) -> str:
    return placeholder.pod_key.partition("/")[0]
