"""The objects that gather pods: namespaces, services, controllers and budgets."""

from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

import msgspec
from msgspec import Raw

from scheduler.model.pod import Pod
from scheduler.model.selectors import Selector, WireSelector, label_selector
from scheduler.model.wire import NULL, Metadata, Object, Wire, intern, metadata_of, text_map, under

T = TypeVar("T")


class Namespace(Object, frozen=True):
    api_version = "v1"
    kind = "Namespace"
    plural = "namespaces"
    namespaced = False
    labels: Mapping[str, str]

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        meta = metadata_of(raw)
        return cls(*meta.identity(), text_map(meta.labels, "metadata.labels"))


class PodSet(Object, frozen=True):
    """An object that selects pods, which are then spread by default."""

    fields = under("spec", "selector replicas ordinals template.spec.nodeName")
    selector: Selector
    terminating: bool
    ordinals: range | None  # those of a StatefulSet's pods; None if it does not say
    template_node: str  # the nodeName in its pods' template
    template_scheduler: str

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire: _Set[Any]
        if cls.api_version == "v1":  # the oldest kinds select by labels alone
            selector = Selector.of((wire := _by_labels.decode(raw)).selector() or {})
        else:
            selector = label_selector((wire := _by_selector.decode(raw)).selector())
        spec, is_terminating = wire.spec or _Selecting(), bool(wire.metadata.deletion_timestamp)
        first = spec.ordinals.start if spec.ordinals else 0
        ordinals = None if spec.replicas is None else range(first, first + spec.replicas)
        pods = spec.template.spec if spec.template and spec.template.spec else _PodSpec()
        identity, scheduler = wire.metadata.identity(), intern(pods.scheduler_name)
        return cls(*identity, selector, is_terminating, ordinals, pods.node_name, scheduler)


class Service(PodSet, frozen=True):
    api_version = "v1"
    kind = "Service"
    plural = "services"


class ReplicationController(PodSet, frozen=True):
    api_version = "v1"
    kind = "ReplicationController"
    plural = "replicationcontrollers"


class ReplicaSet(PodSet, frozen=True):
    api_version = "apps/v1"
    kind = "ReplicaSet"
    plural = "replicasets"


class StatefulSet(PodSet, frozen=True):
    api_version = "apps/v1"
    kind = "StatefulSet"
    plural = "statefulsets"
    template: bytes = b"null"  # as JSON
    claim_templates: tuple[str, ...] = ()  # their names
    is_ordered: bool = True
    min_ready: int = 0  # seconds

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        spec = _stateful.decode(raw).spec or _StatefulSpec()
        return msgspec.structs.replace(
            super().decode(raw),
            template=bytes(spec.template),
            claim_templates=tuple(c.metadata.name for c in spec.volume_claim_templates or ()),
            is_ordered=spec.pod_management_policy != "Parallel",
            min_ready=spec.min_ready_seconds or 0,
        )


class PriorityClass(Object, frozen=True):
    api_version = "scheduling.k8s.io/v1"
    kind = "PriorityClass"
    plural = "priorityclasses"
    namespaced = False
    optional = True
    fields = ("globalDefault", "preemptionPolicy", "value")
    value: int
    is_default: bool

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_PriorityClass)
        return cls(*wire.metadata.identity(), wire.value, bool(wire.global_default))


class Budget(Object, frozen=True):
    """A PodDisruptionBudget."""

    api_version = "policy/v1"
    kind = "PodDisruptionBudget"
    plural = "poddisruptionbudgets"
    fields = ("spec", *under("status", "disruptedPods disruptionsAllowed"))
    selector: Selector
    disruptions_allowed: int
    already_disrupted: frozenset[str]
    lets_unready_pods_go: bool  # whatever it allows

    def covers(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and self.selector.matches(pod.labels)

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Budget)
        status = wire.status or _BudgetStatus()
        return cls(
            *wire.metadata.identity(),
            selector=label_selector(wire.selector()),
            disruptions_allowed=status.disruptions_allowed,
            already_disrupted=frozenset(status.disrupted_pods or ()),
            lets_unready_pods_go=0 < status.desired_healthy <= status.current_healthy
            or bool(wire.spec and wire.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"),
        )


class _Ordinals(Wire):
    start: int = 0


class _PodSpec(Wire):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"


class _Template(Wire):
    spec: _PodSpec | None = None


class _Selecting(Wire, Generic[T]):
    template: _Template | None = None
    selector: T | None = None
    replicas: int | None = None
    ordinals: _Ordinals | None = None
    unhealthy_pod_eviction_policy: str | None = None  # of a budget


class _Set(Wire, Generic[T]):
    metadata: Metadata
    spec: _Selecting[T] | None = None

    def selector(self) -> T | None:
        return self.spec.selector if self.spec else None


class _Name(Wire):
    name: str = ""


class _ClaimTemplate(Wire):
    metadata: _Name = msgspec.field(default_factory=_Name)


class _StatefulSpec(Wire):
    template: Raw = NULL
    volume_claim_templates: list[_ClaimTemplate] | None = None
    pod_management_policy: str | None = None
    min_ready_seconds: int | None = None


class _StatefulSet(Wire):
    spec: _StatefulSpec | None = None


class _PriorityClass(Wire):
    metadata: Metadata
    value: int = 0
    global_default: bool | None = None


class _BudgetStatus(Wire):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, Raw] | None = None


class _Budget(_Set[WireSelector]):
    status: _BudgetStatus | None = None


_stateful = msgspec.json.Decoder(_StatefulSet)
_by_labels = msgspec.json.Decoder(_Set[dict[str, str]])
_by_selector = msgspec.json.Decoder(_Set[WireSelector])
