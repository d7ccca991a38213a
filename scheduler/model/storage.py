"""Volumes, claims and storage classes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, Self

import msgspec
from msgspec import Raw

from scheduler.model.disks import (
    CLAIM_FIELDS,
    DISK_FIELDS,
    MIGRATED_PROVISIONERS,
    ZONE_KEYS,
    Disk,
    WireSources,
)
from scheduler.model.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduler.model.quantity import Quantity, amounts, instant
from scheduler.model.requests import WireResources
from scheduler.model.selectors import (
    ANY_NODE,
    EVERYTHING,
    NO_MATCH,
    NodeSelector,
    Requirement,
    Selector,
    WireNodeSelector,
    WireRequirement,
    WireSelector,
    label_selector,
)
from scheduler.model.wire import (
    NULL,
    Metadata,
    Object,
    Wire,
    intern,
    part,
    shared_labels,
    text_map,
    under,
)

SELECTED_NODE = "volume.kubernetes.io/selected-node"  # an annotation of claims
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
DISABLE_RULES = "berth.scheduler/disable-rules"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


class Demand(NamedTuple):
    """What a claim asks of a volume of its class, apart from size."""

    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector

    def accepts(self, volume: "Volume") -> bool:
        return (
            self.volume_mode == volume.volume_mode
            and self.attributes_class == volume.attributes_class
            and self.access_modes <= volume.access_modes
            and self.selector.matches(volume.labels)
        )


class Source(NamedTuple):
    """What a claim's volume is to be a copy of."""

    group: str
    kind: str
    key: str


class Claim(Object, frozen=True):
    """A PersistentVolumeClaim."""

    api_version = "v1"
    kind = "PersistentVolumeClaim"
    plural = "persistentvolumeclaims"
    fields = (*under("spec", CLAIM_FIELDS), "status.phase")
    labels: Mapping[str, str]
    storage_class: str
    size: int  # in bytes
    demand: Demand
    volume_name: str
    is_bound: bool
    selected_node: str
    lost: bool
    terminating: bool
    owner_uid: str
    source: Source | None

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = _claim.decode(raw)
        meta, spec = wire.metadata, wire.spec
        annotations, owner = text_map(meta.annotations), meta.controller()
        source = spec.data_source_ref or spec.data_source
        requests = (spec.resources and spec.resources.requests) or {}
        return cls(
            *meta.identity(),
            labels=shared_labels(bytes(meta.labels))[1],
            storage_class=intern(annotations.get(_BETA_CLASS, spec.storage_class_name or "")),
            size=amounts(requests, "spec.resources.requests").get("storage", 0),
            demand=_shared_demand(
                _shared_modes(spec.access_modes),
                spec.volume_mode or "Filesystem",
                spec.volume_attributes_class_name or "",
                label_selector(spec.selector) if spec.selector else EVERYTHING,
            ),
            volume_name=spec.volume_name,
            is_bound=bool(spec.volume_name) and BIND_COMPLETED in annotations,
            selected_node=annotations.get(SELECTED_NODE, ""),
            lost=wire.status == _Phase("Lost"),
            terminating=meta.deletion_timestamp is not None,
            owner_uid=owner.uid if owner else "",
            source=Source(
                source.api_group or "",
                source.kind,
                f"{source.namespace or meta.namespace}/{source.name}",
            )
            if source
            else None,
        )


class Volume(Object, frozen=True):
    """A PersistentVolume."""

    api_version = "v1"
    kind = "PersistentVolume"
    plural = "persistentvolumes"
    namespaced = False
    fields = (
        "metadata.resourceVersion",
        *under("spec", "accessModes capacity claimRef nodeAffinity storageClassName volumeMode"),
        *under("spec", "volumeAttributesClassName csi.driver csi.volumeHandle"),
        "spec.csi.volumeAttributes.migratable",
        *under("spec", DISK_FIELDS),
        "status.phase",
    )
    labels: Mapping[str, str]
    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    nodes: NodeSelector  # its node affinity
    disk: Disk | None
    is_csi: bool
    is_migratable: bool  # between nodes, as the disk of a virtual machine
    claim_key: str
    claim_uid: str
    available: bool
    terminating: bool
    created: float

    @property
    def driver(self) -> str:
        """Its CSI driver, or the one that an in-tree disk has migrated to; empty if it has none."""
        return self.disk.driver if self.disk else ""

    @property
    def handle(self) -> str:
        """The driver's name for the disk."""
        return self.disk.handle if self.disk else ""

    @property
    def migrated_nodes(self) -> NodeSelector | None:
        """Of an in-tree disk: what stands for `nodes` on a node that has migrated it to CSI."""
        key = None if self.is_csi else ZONE_KEYS.get(self.driver)
        labelled = self.labels.get(ZONE), self.labels.get(BETA_ZONE)
        return _with_zone_key(self.nodes, labelled, key) if key else None

    @property
    def is_for_one_node(self) -> bool:
        return self.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))

    @property
    def is_free(self) -> bool:
        return self.available and not self.claim_key and not self.terminating

    def is_for(self, claim: Claim) -> bool:
        return self.claim_key == claim.key and self.claim_uid in ("", claim.uid)

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = _volume.decode(raw)
        meta, spec, owner = wire.metadata, wire.spec, wire.spec.claim_ref
        migrated = spec.migrated_disk()
        storage_class = text_map(meta.annotations).get(_BETA_CLASS, spec.storage_class_name or "")
        return cls(
            *meta.identity(),
            labels=shared_labels(bytes(meta.labels))[1],
            storage_class=intern(storage_class),
            size=amounts(spec.capacity or {}, "spec.capacity").get("storage", 0),
            access_modes=_shared_modes(spec.access_modes),
            volume_mode=intern(spec.volume_mode or "Filesystem"),
            attributes_class=spec.volume_attributes_class_name or "",
            nodes=_reach(bytes(spec.node_affinity)),
            disk=Disk(intern(spec.csi.driver), spec.csi.volume_handle) if spec.csi else migrated,
            is_csi=spec.csi is not None,
            is_migratable=bool(spec.csi and spec.csi.is_migratable()),
            claim_key=f"{owner.namespace}/{owner.name}" if owner else "",
            claim_uid=owner.uid if owner else "",
            available=wire.status == _Phase("Available"),
            terminating=meta.deletion_timestamp is not None,
            created=instant(meta.creation_timestamp),
        )


class StorageClass(Object, frozen=True):
    api_version = "storage.k8s.io/v1"
    kind = "StorageClass"
    plural = "storageclasses"
    namespaced = False
    fields = (
        "allowedTopologies",
        "provisioner",
        "volumeBindingMode",
        # Those that say how a driver behaves, as they are commonly spelt. Others may be secret.
        *under("parameters", "fsType fstype overProvision overprovision poolpattern scope type"),
        *under("parameters", "replication-type skuName skuname storageAccountType"),
        *under("parameters", "storageaccounttype thinProvision thinprovision volGroup volgroup"),
    )
    provisioner: str
    waits_for_consumer: bool
    nodes: NodeSelector
    disabled_rules: frozenset[str]
    parameters: Mapping[str, str]  # with the keys in lower case

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", NO_PROVISIONER)

    @property
    def driver(self) -> str:
        return MIGRATED_PROVISIONERS.get(self.provisioner, self.provisioner)

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = _class.decode(raw)
        disabled = text_map(wire.metadata.annotations).get(DISABLE_RULES, "")
        terms = tuple(term.parsed() for term in wire.allowed_topologies or ())
        return cls(
            *wire.metadata.identity(),
            provisioner=wire.provisioner,
            waits_for_consumer=wire.volume_binding_mode == "WaitForFirstConsumer",
            nodes=NodeSelector(terms) if terms else ANY_NODE,
            disabled_rules=frozenset(disabled.replace(",", " ").split()),
            parameters={key.lower(): str(value) for key, value in (wire.parameters or {}).items()},
        )


class _Phase(Wire):
    phase: str = ""


class _Source(Wire):
    api_group: str | None = None
    kind: str = ""
    namespace: str | None = None
    name: str = ""


class _ClaimSpec(Wire):
    data_source: _Source | None = None
    data_source_ref: _Source | None = None
    access_modes: frozenset[str] | None = None
    resources: WireResources | None = None
    selector: WireSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str | None = None
    volume_name: str = ""


class _Claim(Wire):
    metadata: Metadata
    spec: _ClaimSpec
    status: _Phase | None = None


class _Attributes(Wire):
    migratable: object = None


class _Csi(Wire):
    driver: str
    volume_handle: str = ""
    volume_attributes: _Attributes | None = None

    def is_migratable(self) -> bool:
        given = self.volume_attributes and self.volume_attributes.migratable
        return str(given).lower() in ("true", "t", "1")


class _Reference(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _VolumeSpec(WireSources):
    access_modes: frozenset[str] | None = None
    capacity: dict[str, Quantity] | None = None
    claim_ref: _Reference | None = None
    csi: _Csi | None = None
    node_affinity: Raw = NULL
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str | None = None


class _Volume(Wire):
    metadata: Metadata
    spec: _VolumeSpec
    status: _Phase | None = None


class _VolumeAffinity(Wire):
    required: WireNodeSelector | None = None


class _Topology(Wire):
    match_label_expressions: list[WireRequirement] | None = None

    def parsed(self) -> Selector:
        needs = tuple(need.parsed() for need in self.match_label_expressions or ())
        return Selector(needs) if needs else NO_MATCH


class _Class(Wire):
    metadata: Metadata
    provisioner: str = ""
    volume_binding_mode: str | None = None
    parameters: dict[str, object] | None = None
    allowed_topologies: list[_Topology] | None = None


_claim = msgspec.json.Decoder(_Claim)
_volume = msgspec.json.Decoder(_Volume)
_affinity = msgspec.json.Decoder(_VolumeAffinity | None)
_class = msgspec.json.Decoder(_Class)
_shared_demand = lru_cache(maxsize=256)(Demand)


@lru_cache(maxsize=64)
def _shared_modes(modes: frozenset[str] | None) -> frozenset[str]:
    return modes or frozenset()


@lru_cache(maxsize=1024)
def _reach(raw: bytes) -> NodeSelector:
    wire = part(_affinity, raw, "spec.nodeAffinity")
    return wire.required.parsed() if wire and wire.required else ANY_NODE


@lru_cache(maxsize=256)
def _with_zone_key(nodes: NodeSelector, labelled: tuple[str | None, ...], key: str) -> NodeSelector:
    """The zone in the affinity gets the driver's key. For want of one, the zone label is added."""
    zone_labels = dict(zip((ZONE, BETA_ZONE), labelled, strict=True))
    in_affinity = [zone for zone in zone_labels if zone in nodes.keys()]  # noqa: SIM118
    zone = next(iter(in_affinity + [zone for zone in zone_labels if zone_labels[zone]]), ZONE)
    renamed = {zone: key} | ({BETA_REGION: REGION} if zone == BETA_ZONE else {})
    terms = (
        Selector(tuple(r._replace(key=renamed.get(r.key, r.key)) for r in term.requirements))
        for term in nodes.terms
    )
    translated = NodeSelector(tuple(terms))
    zones = tuple(filter(None, map(str.strip, (zone_labels[zone] or "").split("__"))))
    if in_affinity or not zones:
        return translated
    return translated.narrowed(Selector((Requirement(key, "In", zones),)))
