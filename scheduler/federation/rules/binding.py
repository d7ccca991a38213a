"""A ResourceBinding or ClusterResourceBinding, with only the fields that are used."""

from dataclasses import dataclass
from typing import Any, Self

from scheduler.federation.rules import keys
from scheduler.federation.rules.matching import ClusterAffinity
from scheduler.federation.rules.objects import Failure, Key, Manifest, key_of, labels_of, parse
from scheduler.model.wire import Wire


class Resource(Wire):
    api_version: str
    kind: str
    name: str
    namespace: str = ""
    uid: str = ""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class Target(Wire):
    name: str
    replicas: int | None = None


class Dependant(Wire):
    clusters: tuple[Target, ...] = ()


class Eviction(Wire):
    from_cluster: str
    purge_mode: str = ""


class StaticWeight(Wire):
    target_cluster: ClusterAffinity
    weight: int


class WeightPreference(Wire):
    static_weight_list: tuple[StaticWeight, ...] = ()
    dynamic_weight: str = ""


class ReplicaScheduling(Wire):
    replica_scheduling_type: str = "Divided"
    replica_division_preference: str = ""
    weight_preference: WeightPreference | None = None


class Placement(Wire):
    replica_scheduling: ReplicaScheduling | None = None


class ClusterNames(Wire):
    cluster_names: tuple[str, ...] = ()


class Suspension(Wire):
    dispatching: bool = False
    dispatching_on_clusters: ClusterNames | None = None

    def covers(self, cluster: str) -> bool:
        some = self.dispatching_on_clusters
        return self.dispatching or (some is not None and cluster in some.cluster_names)


class Spec(Wire):
    resource: Resource
    clusters: tuple[Target, ...] = ()
    required_by: tuple[Dependant, ...] = ()
    graceful_eviction_tasks: tuple[Eviction, ...] = ()
    replicas: int = 0
    replica_requirements: dict[str, Any] | None = None
    components: tuple[Any, ...] = ()
    placement: Placement | None = None
    suspension: Suspension | None = None
    conflict_resolution: str = ""
    preserve_resources_on_deletion: bool = False

    @property
    def is_workload(self) -> bool:
        return self.replicas > 0 or self.replica_requirements is not None or bool(self.components)

    @property
    def division(self) -> ReplicaScheduling | None:
        """How the replicas are divided; None if there are none or each cluster has them all."""
        return self._scheduling("Divided") if self.replicas > 0 else None

    @property
    def targets(self) -> dict[str, int]:
        """The clusters that get a Work, with the replicas written for each."""
        unwritten = self.replicas if self._scheduling("Duplicated") else 0
        targets: dict[str, int] = {}
        for clusters in (self.clusters, *(each.clusters for each in self.required_by)):
            for it in clusters:
                targets.setdefault(it.name, unwritten if it.replicas is None else it.replicas)
        return targets

    def _scheduling(self, of_type: str) -> ReplicaScheduling | None:
        scheduling = self.placement.replica_scheduling if self.placement else None
        return scheduling if scheduling and scheduling.replica_scheduling_type == of_type else None

    @property
    def held(self) -> set[str]:
        """The clusters that may keep a Work."""
        tasks = self.graceful_eviction_tasks
        return {*self.targets, *(it.from_cluster for it in tasks if it.purge_mode != "Directly")}

    @property
    def purged(self) -> set[str]:
        """The clusters whose Work must be gone before any other is written."""
        return {
            it.from_cluster for it in self.graceful_eviction_tasks if it.purge_mode == "Directly"
        }


@dataclass(frozen=True)
class Owner:
    """A binding as its Works know it."""

    key: Key
    id: str

    @classmethod
    def of(cls, binding: Manifest) -> Self:
        key = key_of(binding)
        return cls(key, labels_of(binding).get(kind_of(key).id_label, ""))

    @property
    def kind(self) -> keys.BindingKind:
        return kind_of(self.key)

    def __str__(self) -> str:
        return f"{self.kind.name}({self.key})"


def kind_of(binding: Key) -> keys.BindingKind:
    return keys.NAMESPACED if binding.namespace else keys.CLUSTER_WIDE


def spec_of(binding: Manifest) -> Spec:
    return parse(binding.get("spec"), Spec, "the binding's spec")


def check_reach(binding: Key, resource: Resource, namespaced: bool) -> None:
    """Refuse a template that the binding's author may have no right to read."""
    named = f"spec.resource names {resource.kind} {resource.key}"
    if not binding.namespace:
        if namespaced:
            raise Failure(
                f"{named}, but a ClusterResourceBinding carries only cluster-scoped kinds"
            )
    elif not namespaced or resource.namespace != binding.namespace:
        raise Failure(
            f"{named}{'' if namespaced else ', which is cluster-scoped'}, but a ResourceBinding "
            f"may name only a template in its own namespace, {binding.namespace}"
        )
