"""What drivers say about their devices: ResourceSlices."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, Self, TypeVar

import msgspec
from msgspec import Raw

from scheduler import (
    ANY_NODE,
    NULL,
    Metadata,
    NodeSelector,
    Quantity,
    Taint,
    Value,
    Wire,
    WireNodeSelector,
    intern,
    millis,
)
from scheduler.plugins.devices.model import DeviceObject
from scheduler.plugins.devices.model.strict import Strict, StrictDecoder
from scheduler.plugins.devices.model.taints import WireTaint

T = TypeVar("T")


class Flag(NamedTuple):
    """A boolean attribute. A bare True would equal the integer 1."""

    value: bool


class Version(NamedTuple):
    text: str


Attribute = int | str | Flag | Version
Nodes = str | NodeSelector  # where a device can be used: one node's name, or a selector
Counter = tuple[str, str]  # a counter set's name, and a counter's in it
NOWHERE = NodeSelector(())


class Capacity(Value, frozen=True):
    """An amount and its `requestPolicy`. All amounts of devices are in thousandths."""

    value: int
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    minimum: int | None = None
    maximum: int | None = None
    step: int | None = None

    def consumed_by(self, requested: int | None) -> int | None:
        """What a request takes once the policy has rounded it up; None if it cannot be had."""
        amount: int | None = requested
        if requested is None:
            amount = self.value if self.default is None else self.default
        elif self.valid_values:
            amount = min((size for size in self.valid_values if size >= requested), default=None)
        elif self.minimum is not None:
            above = max(requested - self.minimum, 0)
            amount = self.minimum + above + (-above % self.step if self.step else 0)
        limit = self.value if self.maximum is None else min(self.value, self.maximum)
        return amount if amount is not None and amount <= limit else None


class Device(Value, frozen=True):
    name: str
    attribute_names: tuple[str, ...]  # apart from the values, so that devices can share them
    attribute_values: tuple[Attribute, ...]
    capacity: tuple[tuple[str, Capacity], ...]
    shareable: bool  # allowMultipleAllocations
    counters: tuple[tuple[Counter, int], ...]
    nodes: Nodes  # counts only under perDeviceNodeSelection
    taints: tuple[Taint, ...]
    binds_to_node: bool
    binding_conditions: tuple[str, ...]
    failure_conditions: tuple[str, ...]
    unsupported: str  # a field that is set and not implemented

    def attribute(self, driver: str, qualified_name: str) -> Attribute | None:
        for name in (qualified_name, qualified_name.removeprefix(f"{driver}/")):
            if name in self.attribute_names:
                return self.attribute_values[self.attribute_names.index(name)]
        return None


class ResourceSlice(DeviceObject, frozen=True):
    kind = "ResourceSlice"
    plural = "resourceslices"
    namespaced = False
    fields = ("spec",)
    driver: str
    pool: str
    generation: int
    slices_in_pool: int
    nodes: Nodes | None  # None where each device names its own
    devices: tuple[Device, ...]
    counters: tuple[tuple[Counter, int], ...]
    unsupported: str

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = _slice.decode(raw)
        spec, unsupported = _slice_spec.decode(wire.spec)
        return cls(
            *wire.metadata.identity(),
            driver=intern(spec.driver),
            pool=spec.pool.name,
            generation=spec.pool.generation,
            slices_in_pool=spec.pool.resource_slice_count,
            nodes=None if spec.per_device_node_selection else spec.nodes(),
            devices=tuple(_decode_device(bytes(device)) for device in spec.devices or ()),
            counters=_shared(
                tuple(_counters(spec.shared_counters or [], "spec.sharedCounters").items())
            ),
            unsupported=unsupported,
        )


class _Attribute(Strict):
    number: int | None = msgspec.field(default=None, name="int")
    flag: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None

    def parsed(self) -> Attribute | None:
        if self.string is not None:
            return intern(self.string)
        if self.version is not None:
            return _shared(Version(self.version))
        return self.number if self.flag is None else _shared(Flag(self.flag))


class _Range(Strict):
    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class _Policy(Strict):
    default: Quantity | None = None
    valid_values: list[Quantity] | None = None
    valid_range: _Range | None = None


class _Amount(Strict):
    value: Quantity


class _Capacity(_Amount):
    request_policy: _Policy | None = None

    def parsed(self, field: str) -> Capacity:
        policy = self.request_policy or _Policy()
        span = policy.valid_range or _Range()
        given = {"value": self.value, "default": policy.default, **msgspec.structs.asdict(span)}
        sizes = millis({name: size for name, size in given.items() if size is not None}, field)
        listed = {f"validValues[{i}]": size for i, size in enumerate(policy.valid_values or ())}
        valid = tuple(millis(listed, field).values())
        limits = map(sizes.get, ("min", "max", "step"))
        return Capacity(sizes["value"], sizes.get("default"), valid, *limits)


class _CounterSet(Strict):
    name: str
    counters: dict[str, _Amount] | None = None


class _Consumption(Strict):
    name: str = msgspec.field(name="counterSet")
    counters: dict[str, _Amount] | None = None


class _Located(Strict, kw_only=True):
    node_name: str | None = None
    node_selector: WireNodeSelector | None = None
    all_nodes: bool | None = None

    def nodes(self) -> Nodes:
        if self.node_selector and not self.node_name:
            return _shared(self.node_selector.parsed())
        return self.node_name or (ANY_NODE if self.all_nodes else NOWHERE)


class _Device(_Located):
    name: str
    attributes: dict[str, _Attribute] | None = None
    capacity: dict[str, _Capacity] | None = None
    allow_multiple_allocations: bool | None = None
    consumes_counters: list[_Consumption] | None = None
    taints: list[WireTaint] | None = None
    binds_to_node: bool | None = None
    binding_conditions: tuple[str, ...] | None = None
    binding_failure_conditions: tuple[str, ...] | None = None


class _Pool(Strict):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Located):
    driver: str
    pool: _Pool
    devices: list[Raw] | None = None
    per_device_node_selection: bool | None = None
    shared_counters: list[_CounterSet] | None = None
    partition_type_attribute: str | None = None  # only labels devices for people


class _Slice(Wire):
    metadata: Metadata
    spec: Raw = NULL


_slice = msgspec.json.Decoder(_Slice)
_slice_spec = StrictDecoder(_SliceSpec, "spec")
_device = StrictDecoder(_Device, "spec.devices[]")


@lru_cache(maxsize=4096, typed=True)
def _first_seen(value: object) -> object:
    return value


def _shared(value: T) -> T:
    return _first_seen(value)  # type: ignore[return-value]


def _counters(sets: list[_CounterSet] | list[_Consumption], field: str) -> Mapping[Counter, int]:
    found: dict[Counter, int] = {}
    for counter_set in sets:
        given = {name: amount.value for name, amount in (counter_set.counters or {}).items()}
        for name, amount in millis(given, f"{field}.{counter_set.name}").items():
            found[intern(counter_set.name), intern(name)] = amount
    return found


@lru_cache(maxsize=512)
def _decode_device(raw: bytes) -> Device:
    wire, unsupported = _device.decode(raw)
    field = f"spec.devices[{wire.name}]"
    parsed = ((name, given.parsed()) for name, given in (wire.attributes or {}).items())
    attributes = {name: value for name, value in parsed if value is not None}
    sizes = (wire.capacity or {}).items()
    capacity = tuple((name, size.parsed(f"{field}.capacity.{name}")) for name, size in sizes)
    counters = _counters(wire.consumes_counters or [], f"{field}.consumesCounters")
    return Device(
        intern(wire.name),
        _shared(tuple(attributes)),
        tuple(attributes.values()),
        _shared(capacity),
        bool(wire.allow_multiple_allocations),
        _shared(tuple(counters.items())),
        wire.nodes(),
        tuple(filter(None, (taint.blocking() for taint in wire.taints or ()))),
        bool(wire.binds_to_node),
        wire.binding_conditions or (),
        wire.binding_failure_conditions or (),
        unsupported,
    )
