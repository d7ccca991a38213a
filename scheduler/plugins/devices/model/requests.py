"""What is asked for: the `spec.devices` of a claim or a template, and DeviceClasses."""

from functools import lru_cache
from typing import Self

import msgspec
from msgspec import Raw

from scheduler import Metadata, Quantity, Taint, Toleration, Value, Wire, instant, millis, under
from scheduler.plugins.devices.model import DeviceObject
from scheduler.plugins.devices.model.strict import Strict, StrictDecoder

MOST_DEVICES = 32  # in one claim's allocation
NO_FIELDS = Raw(b"{}")


class DeviceToleration(Toleration, frozen=True, rename="camel", omit_defaults=True):
    toleration_seconds: int | None = None


class Criteria(Value, frozen=True, cache_hash=True):
    """Which devices would do."""

    device_class: str
    selectors: tuple[str, ...] = ()
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: tuple[tuple[str, int], ...] = ()

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


class Alternative(Value, frozen=True):
    """A request's `exactly`, or one entry of its `firstAvailable`."""

    name: str  # `request` or `request/alternative`
    criteria: Criteria
    count: int | None = 1  # None asks for all
    admin_access: bool = False

    def is_among(self, names: tuple[str, ...]) -> bool:
        """Whether a constraint or a configuration for these requests applies to it."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(Value, frozen=True):
    attribute: str
    distinct: bool
    requests: tuple[str, ...]

    def __str__(self) -> str:
        return f"{'distinct' if self.distinct else 'match'}Attribute {self.attribute}"


class Demand(Value, frozen=True, cache_hash=True):
    """All of a claim that decides which devices it gets."""

    requests: tuple[tuple[Alternative, ...], ...]
    constraints: tuple[Constraint, ...] = ()

    def beginning_with(self, rank: int) -> "Demand":
        """Each request tries that alternative or its last, then later ones, then earlier ones."""
        if not rank:
            return self
        starts = ((request, min(rank, len(request) - 1)) for request in self.requests)
        return Demand(tuple(each[at:] + each[:at][::-1] for each, at in starts), self.constraints)

    def wish(self, name: str) -> Alternative:
        return next(wish for request in self.requests for wish in request if wish.name == name)


class Config(Value, frozen=True):
    requests: tuple[str, ...]
    opaque: bytes  # JSON for the driver


class ClaimSpec(Value, frozen=True):
    demand: Demand
    config: tuple[Config, ...] = ()
    unsupported: str = ""  # a field that is set and not implemented


class DeviceClass(DeviceObject, frozen=True):
    kind = "DeviceClass"
    plural = "deviceclasses"
    namespaced = False
    fields = under("spec", "extendedResourceName selectors")
    selectors: tuple[str, ...]
    config: tuple[Config, ...]
    extended_resource: str
    created: float
    unsupported: str

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Class)
        spec, unsupported = _class_spec.decode(wire.spec)
        return cls(
            *wire.metadata.identity(),
            selectors=_expressions(spec.selectors),
            config=_config(spec.config),
            extended_resource=spec.extended_resource_name or "",
            created=instant(wire.metadata.creation_timestamp),
            unsupported=unsupported,
        )


class _Cel(Strict):
    expression: str


class _Selector(Strict):
    cel: _Cel | None = None


class _Config(Strict):
    requests: tuple[str, ...] | None = None
    opaque: Raw = NO_FIELDS


class _CapacityRequests(Strict):
    requests: dict[str, Quantity] | None = None


class _Toleration(Strict):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class _Exact(Strict):
    device_class_name: str
    name: str = ""
    selectors: list[_Selector] | None = None
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool | None = None
    tolerations: list[_Toleration] | None = None
    capacity: _CapacityRequests | None = None

    def parsed(self, request: str) -> Alternative:
        name = f"{request}/{self.name}" if self.name else request
        field = f"spec.devices.requests[{name}]"
        if self.count < 1 and self.allocation_mode != "All":
            raise ValueError(f"{field}.count: {self.count} is less than 1")
        sizes = (self.capacity and self.capacity.requests) or {}
        criteria = Criteria(
            self.device_class_name,
            _expressions(self.selectors),
            tuple(DeviceToleration(*msgspec.structs.astuple(t)) for t in self.tolerations or ()),
            tuple(millis(sizes, f"{field}.capacity.requests").items()),
        )
        count = None if self.allocation_mode == "All" else self.count
        return Alternative(name, criteria, count, bool(self.admin_access))


class _Request(Strict):
    name: str
    exactly: _Exact | None = None
    first_available: list[_Exact] | None = None

    def alternatives(self) -> list[_Exact]:
        return [self.exactly] if self.exactly else self.first_available or []


class _Constraint(Strict):
    requests: tuple[str, ...] | None = None
    match_attribute: str | None = None
    distinct_attribute: str | None = None

    def parsed(self) -> Constraint:
        attribute = self.match_attribute or self.distinct_attribute or ""
        return Constraint(attribute, not self.match_attribute, self.requests or ())


class _Devices(Strict):
    requests: list[_Request] | None = None
    constraints: list[_Constraint] | None = None
    config: list[_Config] | None = None


class _ClaimSpec(Strict):
    devices: _Devices | None = None


class _ClassSpec(Strict):
    selectors: list[_Selector] | None = None
    config: list[_Config] | None = None
    extended_resource_name: str | None = None


class _Class(Wire):
    metadata: Metadata
    spec: Raw = NO_FIELDS


_claim_spec = StrictDecoder(_ClaimSpec, "spec")
_class_spec = StrictDecoder(_ClassSpec, "spec")


def _expressions(selectors: list[_Selector] | None) -> tuple[str, ...]:
    return tuple(selector.cel.expression if selector.cel else "" for selector in selectors or ())


def _config(entries: list[_Config] | None) -> tuple[Config, ...]:
    return tuple(Config(entry.requests or (), bytes(entry.opaque)) for entry in entries or ())


@lru_cache(maxsize=1024)
def claim_spec(raw: bytes) -> ClaimSpec:
    """One copy for all the claims that a template gives."""
    wire, unsupported = _claim_spec.decode(raw)
    devices = wire.devices or _Devices()
    requests = []
    for request in devices.requests or ():
        field = f"spec.devices.requests[{request.name}]"
        if not (request.alternatives() or unsupported):
            raise ValueError(f"{field}: needs `exactly` or `firstAvailable`")
        for alternative in request.alternatives():
            if alternative.allocation_mode not in ("ExactCount", "All"):
                unsupported = f"{field}.allocationMode: {alternative.allocation_mode}"
        requests.append(tuple(each.parsed(request.name) for each in request.alternatives()))
    constraints = tuple(constraint.parsed() for constraint in devices.constraints or ())
    return ClaimSpec(Demand(tuple(requests), constraints), _config(devices.config), unsupported)
