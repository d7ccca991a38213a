"""What CSI drivers publish: their abilities, limits, capacity and attachments."""

from collections.abc import Mapping
from typing import Self

import msgspec
from msgspec import Raw

from scheduler.model.disks import MIGRATED_PROVISIONERS
from scheduler.model.quantity import Quantity, amounts, instant
from scheduler.model.selectors import NodeSelector, WireSelector, label_selector
from scheduler.model.wire import Metadata, Object, Wire, text_map, under

_RESOURCE_EXHAUSTED = 8
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


class Driver(Object, frozen=True):
    """A CSIDriver."""

    api_version = "storage.k8s.io/v1"
    kind = "CSIDriver"
    plural = "csidrivers"
    namespaced = False
    fields = under("spec", "attachRequired preventPodSchedulingIfMissing storageCapacity")
    attaches: bool
    publishes_capacity: bool
    is_required: bool  # on the node of a pod that uses it

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Driver)
        spec = wire.spec or _DriverSpec()
        return cls(
            *wire.metadata.identity(),
            attaches=spec.attach_required is not False,
            publishes_capacity=bool(spec.storage_capacity),
            is_required=bool(spec.prevent_pod_scheduling_if_missing),
        )


class NodeDrivers(Object, frozen=True):
    """A CSINode."""

    api_version = "storage.k8s.io/v1"
    kind = "CSINode"
    plural = "csinodes"
    namespaced = False
    fields = under("spec.drivers", "name allocatable topologyKeys")
    limits: Mapping[str, int | None]  # for every driver that it lists
    migrated: tuple[str, ...]  # the drivers that serve in-tree disks here

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_NodeDrivers)
        drivers = (wire.spec or _NodeSpec()).drivers or ()
        limits = {driver.name: (driver.allocatable or _Count()).count for driver in drivers}
        plugins = text_map(wire.metadata.annotations).get(MIGRATED_PLUGINS, "").split(",")
        migrated = tuple(filter(None, map(MIGRATED_PROVISIONERS.get, plugins)))
        return cls(*wire.metadata.identity(), limits, migrated)


class StorageCapacity(Object, frozen=True):
    """A CSIStorageCapacity."""

    api_version = "storage.k8s.io/v1"
    kind = "CSIStorageCapacity"
    plural = "csistoragecapacities"
    fields = (
        "capacity",
        "maximumVolumeSize",
        "nodeTopology",
        "storageClassName",
        # They tell whether its figure is newer than a volume.
        *under("metadata", "resourceVersion managedFields.time"),
    )
    storage_class: str
    nodes: NodeSelector
    capacity: int | None
    largest_volume: int | None
    updated: float

    @property
    def is_total(self) -> bool:
        """One that allows a volume larger than itself is thin, or gives only that size."""
        return self.capacity is not None and (self.largest_volume or 0) <= self.capacity

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Pool)
        meta = wire.metadata
        given = {"capacity": wire.capacity, "maximumVolumeSize": wire.maximum_volume_size}
        sizes = amounts({name: size for name, size in given.items() if size is not None}, "")
        times = [meta.creation_timestamp, *(write.time for write in meta.managed_fields or ())]
        return cls(
            *meta.identity(),
            storage_class=wire.storage_class_name,
            nodes=NodeSelector((label_selector(wire.node_topology),)),
            capacity=sizes.get("capacity"),
            largest_volume=sizes.get("maximumVolumeSize"),
            updated=max(map(instant, times)),
        )


class Attachment(Object, frozen=True):
    """A VolumeAttachment."""

    api_version = "storage.k8s.io/v1"
    kind = "VolumeAttachment"
    plural = "volumeattachments"
    namespaced = False
    fields = (
        *under("spec", "attacher nodeName source.persistentVolumeName"),
        *under("status", "attached attachError.errorCode attachError.time"),
    )
    driver: str
    node_name: str
    volume_name: str
    is_attached: bool
    exhausted_at: str | None  # when attaching failed for lack of slots

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Attachment)
        spec = wire.spec
        volume_name = spec.source.persistent_volume_name or ""
        status = wire.status or _AttachmentStatus()
        error = status.attach_error or _AttachError()
        # Before Kubernetes 1.34 only the message has the gRPC code.
        is_exhausted = (
            error.error_code == _RESOURCE_EXHAUSTED or "ResourceExhausted" in error.message
        )
        exhausted_at = (error.time or "") if is_exhausted and not status.attached else None
        return cls(
            *wire.metadata.identity(),
            spec.attacher,
            spec.node_name,
            volume_name,
            status.attached,
            exhausted_at,
        )


class _DriverSpec(Wire):
    attach_required: bool | None = None
    storage_capacity: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None


class _Driver(Wire):
    metadata: Metadata
    spec: _DriverSpec | None = None


class _Count(Wire):
    count: int | None = None


class _NodeDriver(Wire):
    name: str
    allocatable: _Count | None = None


class _NodeSpec(Wire):
    drivers: list[_NodeDriver] | None = None


class _NodeDrivers(Wire):
    metadata: Metadata
    spec: _NodeSpec | None = None


class _Write(Wire):
    time: str | None = None


class _PoolMetadata(Metadata):
    managed_fields: list[_Write] | None = None


class _Pool(Wire):
    metadata: _PoolMetadata
    storage_class_name: str
    node_topology: WireSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class _Source(Wire):
    persistent_volume_name: str | None = None


class _AttachmentSpec(Wire):
    attacher: str
    node_name: str
    source: _Source


class _AttachError(Wire):
    error_code: int | None = None
    message: str = ""
    time: str | None = None


class _AttachmentStatus(Wire):
    attached: bool = False
    attach_error: _AttachError | None = None


class _Attachment(Wire):
    metadata: Metadata
    spec: _AttachmentSpec
    status: _AttachmentStatus | None = None
