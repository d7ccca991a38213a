"""Services, controllers and disruption budgets, found by the pods that they select."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from scheduler import (
    EVERYTHING,
    Budget,
    Cluster,
    Index,
    Memo,
    Pod,
    PodSet,
    ReplicaSet,
    ReplicationController,
    Selector,
    SelectorIndex,
    Service,
    StatefulSet,
)

T = TypeVar("T", Budget, PodSet)


class _Selecting(Index, Generic[T]):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._objects: dict[str, T] = {}
        self._found = Memo(4096)  # by a pod's namespace and labels
        self._by_namespace: dict[str, SelectorIndex[str]] = {}

    def object_changed(self, old: T | None, new: T | None) -> None:
        self._found.clear()
        if old:
            del self._objects[old.key]
            self._by_namespace[old.namespace].remove(old.key)
            if not self._by_namespace[old.namespace]:
                del self._by_namespace[old.namespace]
        if new:
            self._objects[new.key] = new
            self._by_namespace.setdefault(new.namespace, SelectorIndex()).add(new.key, new.selector)

    def of(self, pod: Pod) -> tuple[T, ...]:
        found: tuple[T, ...] | None = self._found.get(key := (pod.namespace, pod.labels_key))
        if found is None:
            index = self._by_namespace.get(pod.namespace)
            keys = index.candidates(pod.labels) if index is not None else ()
            candidates = map(self._objects.__getitem__, keys)
            matching = [each for each in candidates if each.selector.matches(pod.labels)]
            found = self._found.keep(key, tuple(matching))
        return found


class Budgets(_Selecting[Budget]):
    watches = (Budget,)


class Services(_Selecting[PodSet]):
    watches = (Service,)


class PodSets(Index):
    watches = (ReplicationController, ReplicaSet, StatefulSet)
    indexes = (Services,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._services = cluster.index(Services)
        self._controllers: dict[str, Mapping[str, PodSet]] = {
            kind.kind: cluster.objects(kind) for kind in self.watches
        }

    def siblings(self, pod: Pod) -> Selector:
        """The pods that share this one's Services and its controller."""
        sets = list(self._services.of(pod))
        controllers = self._controllers.get(pod.owner[0]) if pod.owner else None
        if (
            pod.owner
            and controllers
            and (owner := controllers.get(f"{pod.namespace}/{pod.owner[1]}"))
        ):
            sets.append(owner)
        if len(sets) < 2:
            return sets[0].selector if sets else EVERYTHING
        needs = tuple(need for each in sets for need in each.selector.requirements)
        self.cluster.spend(len(needs), "the Services that select it")
        return EVERYTHING.joined(Selector(needs))
