"""Pods."""

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Raw

from scheduler.model.annotations import unpacked
from scheduler.model.disks import CLAIM_FIELDS, DISK_FIELDS, Disk, DiskUse, WireSources
from scheduler.model.node import Taint
from scheduler.model.quantity import instant
from scheduler.model.resize import WireSizes, resized
from scheduler.model.shape import Shape, WireShape, shape_of
from scheduler.model.wire import (
    Metadata,
    Object,
    Value,
    Wire,
    intern,
    shared_labels,
    under,
)

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
# Before the key of a group that spec.schedulingGroup names, since a label may name another.
NATIVE_GROUP = "scheduling.k8s.io:"
_MOUNTS = "volumeMounts.bindMountOptions"
_CONTAINER = f"name image resources ports restartPolicy restartPolicyRules.action {_MOUNTS}"
_CONTAINER_STATUS = "name resources allocatedResources"
_FIELDS = (
    "metadata.resourceVersion",  # it orders the pods that were made within one second
    *under(
        "spec",
        "affinity hostNetwork nodeName nodeSelector overhead preemptionPolicy priority "
        "priorityClassName resourceClaims resources schedulerName schedulingGates "
        "hostUsers restartPolicy schedulingGroup tolerations topologySpreadConstraints workloadRef",
    ),
    *under("spec.containers", _CONTAINER),
    *under("spec.initContainers", _CONTAINER),
    *under("spec.ephemeralContainers", _MOUNTS),
    *under("spec.volumes", f"name persistentVolumeClaim {DISK_FIELDS}"),
    *under("spec.volumes", "csi.driver emptyDir.medium hostPath.type image.reference"),
    *under("spec.volumes.ephemeral.volumeClaimTemplate.spec", CLAIM_FIELDS),
    *under("status", "nominatedNodeName phase resize resourceClaimStatuses startTime"),
    *under("status", "allocatedResources nodeAllocatableResourceClaimStatuses resources"),
    "status.extendedResourceClaimStatus.resourceClaimName",
    *under("status.conditions", "type status reason"),
    *under("status.containerStatuses", _CONTAINER_STATUS),
    *under("status.initContainerStatuses", _CONTAINER_STATUS),
)


class ClaimUse(NamedTuple):
    """A pod's volume that has a PersistentVolumeClaim."""

    key: str
    name: str
    is_ephemeral: bool


class ResourceClaimUse(NamedTuple):
    """An entry of `spec.resourceClaims`."""

    name: str
    key: str  # of the ResourceClaim; empty until one has been made from the template
    template: str


class Condition(Value, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Pod(Object, frozen=True):
    api_version = "v1"
    kind = "Pod"
    plural = "pods"
    fields = _FIELDS
    labels: Mapping[str, str]
    labels_key: bytes  # equal for pods with equal labels
    raw_annotations: bytes
    shape: Shape
    group_key: str | None  # of its pod group
    claims: tuple[ClaimUse, ...]
    inline_disks: tuple[Disk, ...]
    disk_uses: tuple[DiskUse, ...]
    resource_claims: tuple[ResourceClaimUse, ...]
    extended_resource_claim: str  # the name that its status gives
    owner: tuple[str, str] | None  # its controller's kind and name
    owner_uid: str
    owner_version: str  # its apiVersion
    inline_drivers: tuple[str, ...]  # of its own CSI volumes, which have no claim
    has_node_files: bool  # in an emptyDir on disk, or under a hostPath
    preempted: bool  # it has a DisruptionTarget condition from a preemption
    node_name: str
    nominated_node: str
    phase: str
    created: float
    started: float
    terminating: bool
    grace_period: int  # seconds
    generation: int
    has_conditions: bool
    unready: bool  # it has a Ready condition, which is not true
    unscheduled: Condition | None  # PodScheduled, while it is false

    @classmethod
    def decode(cls, raw: bytes | Raw) -> "Pod":
        return _decode(raw)

    @property
    def annotations(self) -> Mapping[str, str]:
        return unpacked(self.raw_annotations)

    @property
    def priority(self) -> int:
        return self.shape.priority

    @property
    def requests(self) -> Mapping[str, int]:
        """CPU in millicores, the rest in whole units, and 1 of `pods`."""
        return self.shape.requests

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.shape.tolerations)

    def shares_a_port_with(self, other: "Pod") -> bool:
        """Whether their host ports keep them off one node."""
        addresses: dict[tuple[str, int], set[str]] = {}
        for protocol, port, address in self.shape.host_ports:
            addresses.setdefault((protocol, port), set()).add(address)
        return any(p.clashes_with(addresses.get(p[:2], ())) for p in other.shape.host_ports)

    def looks_like(self, other: "Pod") -> bool:
        """Whether another version of this pod means the same to every rule."""
        return (
            self.shape is other.shape
            and self.labels_key == other.labels_key
            and self.terminating == other.terminating
            and self.raw_annotations == other.raw_annotations
            and self.resource_claims == other.resource_claims
        )

    @property
    def signature(self) -> Hashable:
        """Equal for pods that fit on the same nodes."""
        own = self.claims, self.inline_disks, self.disk_uses, self.resource_claims
        return self.shape, self.labels_key, self.raw_annotations, *own


class _ClaimSource(Wire):
    claim_name: str


class _InlineCsi(Wire):
    driver: str = ""


class _EmptyDir(Wire):
    medium: str = ""


class _Image(Wire):
    reference: str = ""


class _Volume(WireSources):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: Wire | None = None
    csi: _InlineCsi | None = None
    empty_dir: _EmptyDir | None = None
    host_path: Wire | None = None
    image: _Image | None = None


class _ResourceClaim(Wire):
    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class _Spec(WireShape):
    resource_claims: list[_ResourceClaim] | None = None
    node_name: str = ""
    termination_grace_period_seconds: int | None = None
    volumes: list[_Volume] | None = None


class _Status(WireSizes):
    phase: str = "Pending"
    conditions: list[Condition] | None = None
    nominated_node_name: str = ""
    resize: str = ""  # before 1.33, which has a condition instead
    start_time: str | None = None
    resource_claim_statuses: list[_ResourceClaim] | None = None
    extended_resource_claim_status: _ResourceClaim | None = None


class _Pod(Wire):
    metadata: Metadata
    spec: _Spec
    status: _Status | None = None


_pod = msgspec.json.Decoder(_Pod)


@lru_cache(maxsize=1024)
def _shared_owner(kind: str, name: str) -> tuple[str, str]:
    return kind, name


def _resource_claims(namespace: str, spec: _Spec, status: _Status) -> Iterator[ResourceClaimUse]:
    made = {each.name: each.resource_claim_name for each in status.resource_claim_statuses or ()}
    for entry in spec.resource_claims or ():
        name = entry.resource_claim_name or made.get(entry.name)
        template = "" if entry.resource_claim_name else entry.resource_claim_template_name or ""
        if name or entry.name not in made:  # a status without a name says that none is needed
            key = f"{namespace}/{name}" if name else ""
            yield ResourceClaimUse(intern(entry.name), key, intern(template))


def _decode(raw: bytes | Raw) -> Pod:
    wire = _pod.decode(raw)
    meta, spec, status = wire.metadata, wire.spec, wire.status or _Status()
    unscheduled, infeasible, unready, preempted = None, status.resize == "Infeasible", False, False
    for condition in status.conditions or ():
        if condition.type == "PodScheduled" and condition.status == "False":
            unscheduled = condition
        elif condition.type == "PodResizePending":
            infeasible = condition.reason == "Infeasible"
        elif condition.type == "Ready":
            unready = condition.status != "True"
        elif condition.type == "DisruptionTarget" and condition.status == "True":
            preempted = condition.reason == "PreemptionByScheduler"

    claims: dict[str, ClaimUse] = {}
    disks: list[Disk] = []
    uses: list[DiskUse] = []
    drivers: list[str] = []
    images: list[str] = []
    has_node_files = False
    for volume in spec.volumes or ():
        source = volume.persistent_volume_claim
        if source or volume.ephemeral:
            name = source.claim_name if source else f"{meta.name}-{volume.name}"
            claims[name] = ClaimUse(f"{meta.namespace}/{name}", name, source is None)
        elif volume.csi:
            drivers.append(intern(volume.csi.driver))
        elif volume.image:
            images.append(volume.image.reference)
        elif volume.empty_dir or volume.host_path:
            has_node_files |= not (volume.empty_dir and volume.empty_dir.medium)
        else:
            uses += volume.uses()
            if disk := volume.migrated_disk():
                disks.append(disk)

    node_name = intern(spec.node_name)
    devices = tuple(_resource_claims(meta.namespace, spec, status)) if spec.resource_claims else ()
    extended = status.extended_resource_claim_status
    spec.node_name, spec.volumes, spec.resource_claims = "", None, None  # replicas differ in these
    labels_key, labels = shared_labels(bytes(meta.labels))
    shape = shape_of(spec, meta.namespace, images)
    if wire.status and node_name:
        shape = resized(shape, spec, status, infeasible)
    group = shape.pod_group or labels.get(GROUP_LABEL)
    group_kind = NATIVE_GROUP if shape.pod_group else ""
    owner, grace_period = meta.controller(), spec.termination_grace_period_seconds
    return Pod(
        *meta.identity(),
        labels,
        labels_key,
        bytes(meta.annotations),
        shape,
        intern(f"{group_kind}{meta.namespace}/{group}") if group else None,
        tuple(claims.values()),
        tuple(disks),
        tuple(uses),
        devices,
        (extended and extended.resource_claim_name) or "",
        _shared_owner(owner.kind, owner.name) if owner else None,
        intern(owner.uid) if owner else "",
        intern(owner.api_version) if owner else "",
        tuple(drivers),
        has_node_files,
        preempted,
        node_name,
        status.nominated_node_name,
        intern(status.phase),
        instant(meta.creation_timestamp),
        instant(status.start_time),
        meta.deletion_timestamp is not None,
        30 if grace_period is None else grace_period,
        meta.generation,
        bool(status.conditions),
        unready,
        unscheduled,
    )
