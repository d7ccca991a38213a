"""ResourceClaims, what they were given, and the templates that they are made from."""

from typing import Any, Self

import msgspec
from msgspec import Raw

from scheduler import (
    ANY_NODE,
    Metadata,
    NodeSelector,
    Quantity,
    Value,
    Wire,
    WireNodeSelector,
    instant,
    intern,
    millis,
    under,
)
from scheduler.plugins.devices.model import DeviceObject
from scheduler.plugins.devices.model.requests import NO_FIELDS, ClaimSpec, Demand, claim_spec

FINALIZER = "resource.kubernetes.io/delete-protection"
MOST_CONSUMERS = 256

DeviceId = tuple[str, str, str]  # driver, pool and name


class Result(Value, frozen=True):
    """One device of an allocation."""

    request: str
    device: DeviceId
    admin_access: bool = False
    share: str = ""  # set where the device may be allocated to others too
    consumed: tuple[tuple[str, int], ...] = ()
    binding_conditions: tuple[str, ...] = ()
    failure_conditions: tuple[str, ...] = ()


class Allocation(Value, frozen=True):
    results: tuple[Result, ...]
    nodes: NodeSelector
    made: float = 0.0  # allocationTimestamp
    planned: dict[str, Any] | None = None  # its manifest, if Berth only assumes it so far


class Consumer(Value, frozen=True, rename="camel", omit_defaults=True):
    resource: str
    name: str
    uid: str
    api_group: str = ""


class ResourceClaim(DeviceObject, frozen=True):
    kind = "ResourceClaim"
    plural = "resourceclaims"
    fields = (
        "metadata.finalizers",
        *under("spec.devices", "constraints requests"),
        *under("status.allocation", "allocationTimestamp devices.results nodeSelector"),
        *under("status.devices", "driver pool device shareID conditions.type conditions.status"),
        "status.reservedFor",
    )
    spec: ClaimSpec
    owner_uid: str  # its controller's
    finalizers: tuple[str, ...]
    terminating: bool
    allocation: Allocation | None
    reserved_for: tuple[Consumer, ...]
    conditions: tuple[tuple[DeviceId, str, str], ...]  # device, share and type of the true ones

    @property
    def is_planned(self) -> bool:
        return self.allocation is not None and self.allocation.planned is not None

    def as_planned(self) -> "ResourceClaim":
        """For a hold, which then keeps its devices after the claim has let go of them."""
        allocation = self.allocation and msgspec.structs.replace(self.allocation, planned={})
        return msgspec.structs.replace(self, allocation=allocation)

    def is_reserved_for(self, uid: str) -> bool:
        return any(consumer.uid == uid for consumer in self.reserved_for)

    def meets_binding_conditions(self) -> bool:
        return all(
            (result.device, result.share, condition) in self.conditions
            for result in (self.allocation.results if self.allocation else ())
            for condition in result.binding_conditions
        )

    def failed_condition(self) -> str:
        for result in self.allocation.results if self.allocation and self.conditions else ():
            for condition in result.failure_conditions:
                if (result.device, result.share, condition) in self.conditions:
                    return condition
        return ""

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = _claim.decode(raw)
        meta, status = wire.metadata, wire.status or _Status()
        owner = meta.controller()
        try:
            spec = claim_spec(bytes(wire.spec))
        except ValueError:
            if not status.allocation:
                raise
            spec = ClaimSpec(Demand(()))  # its devices are taken all the same
        return cls(
            *meta.identity(),
            spec=spec,
            owner_uid=owner.uid if owner else "",
            finalizers=tuple(map(intern, meta.finalizers or ())),
            terminating=meta.deletion_timestamp is not None,
            allocation=status.allocation.parsed() if status.allocation else None,
            reserved_for=status.reserved_for or (),
            conditions=tuple(
                (device.id(), device.share or "", condition.type)
                for device in status.devices or ()
                for condition in device.conditions or ()
                if condition.status == "True"
            ),
        )


class ResourceClaimTemplate(DeviceObject, frozen=True):
    kind = "ResourceClaimTemplate"
    plural = "resourceclaimtemplates"
    fields = under("spec.spec.devices", "constraints requests")
    spec: ClaimSpec

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Template)
        return cls(*wire.metadata.identity(), claim_spec(bytes(wire.spec.spec)))


class _OfDevice(Wire, kw_only=True):
    driver: str
    pool: str
    device: str
    share: str | None = msgspec.field(default=None, name="shareID")

    def id(self) -> DeviceId:
        return intern(self.driver), intern(self.pool), intern(self.device)


class _Result(_OfDevice):
    request: str = ""
    admin_access: bool | None = None
    consumed_capacity: dict[str, Quantity] | None = None
    binding_conditions: tuple[str, ...] | None = None
    binding_failure_conditions: tuple[str, ...] | None = None

    def parsed(self) -> Result:
        field = "status.allocation.devices.results[].consumedCapacity"
        return Result(
            intern(self.request),
            self.id(),
            bool(self.admin_access),
            self.share or "",
            tuple(sorted(millis(self.consumed_capacity or {}, field).items())),
            self.binding_conditions or (),
            self.binding_failure_conditions or (),
        )


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results | None = None
    node_selector: WireNodeSelector | None = None
    allocation_timestamp: str | None = None

    def parsed(self, planned: dict[str, Any] | None = None) -> Allocation:
        results = (self.devices and self.devices.results) or ()
        nodes = self.node_selector.parsed() if self.node_selector else ANY_NODE
        made = instant(self.allocation_timestamp)
        return Allocation(tuple(result.parsed() for result in results), nodes, made, planned)


class _Condition(Wire):
    type: str = ""
    status: str = ""


class _DeviceStatus(_OfDevice):
    conditions: list[_Condition] | None = None


class _Status(Wire):
    allocation: _Allocation | None = None
    reserved_for: tuple[Consumer, ...] | None = None
    devices: list[_DeviceStatus] | None = None


class _ClaimMetadata(Metadata):
    finalizers: list[str] | None = None


class _Claim(Wire):
    metadata: _ClaimMetadata
    spec: Raw = NO_FIELDS
    status: _Status | None = None


class _TemplateSpec(Wire):
    spec: Raw = NO_FIELDS


class _Template(Wire):
    metadata: Metadata
    spec: _TemplateSpec


_claim = msgspec.json.Decoder(_Claim)


def planned_allocation(manifest: dict[str, Any]) -> Allocation:
    return msgspec.convert(manifest, _Allocation).parsed(manifest)
