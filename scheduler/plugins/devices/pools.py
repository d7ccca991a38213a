"""A pool: the devices in the newest generation of its slices, and how much of each is in use."""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter

from scheduler import Taint, bump
from scheduler.plugins.devices.model.claims import DeviceId, Result
from scheduler.plugins.devices.model.slices import Counter, Device, Nodes, ResourceSlice
from scheduler.plugins.devices.model.taints import DeviceTaintRule

PoolId = tuple[str, str]  # driver and name
INCOMPLETE = "is currently being updated"
_NOTHING: Mapping[str, int] = {}


class PoolDevice:
    __slots__ = (
        "consumed",
        "device",
        "in_use",
        "index",
        "nodes",
        "pool",
        "slot",
        "taints",
        "taken",
        "unsupported",
    )

    def __init__(self, pool: "Pool", source: ResourceSlice, device: Device) -> None:
        self.pool, self.device = pool, device
        self.index = len(pool.devices)
        self.slot = 0  # its place in the inventory's columns
        self.nodes: Nodes = device.nodes if source.nodes is None else source.nodes
        self.taints: tuple[Taint, ...] = device.taints
        self.unsupported = source.unsupported or device.unsupported
        self.in_use = False
        self.taken = False  # by a claim that does not share it
        self.consumed = _NOTHING

    def __str__(self) -> str:
        return "/".join(self.id)

    @property
    def id(self) -> DeviceId:
        return self.pool.driver, self.pool.name, self.device.name

    @property
    def order(self) -> tuple[bool, str, str, int]:
        """Where it comes in a search. Pools whose devices make a pod wait come last."""
        return self.pool.has_binding_conditions, self.pool.driver, self.pool.name, self.index

    @property
    def lacks_counters(self) -> bool:
        """Whether other partitions of the same hardware have used up what this one needs."""
        left = self.pool.counters_left
        return not self.in_use and any(left[name] < need for name, need in self.device.counters)

    def has_room_for(self, amounts: Iterable[tuple[str, int]]) -> bool:
        sizes, used = dict(self.device.capacity), self.consumed
        return all(used.get(name, 0) + amount <= sizes[name].value for name, amount in amounts)

    def use(self, results: Collection[Result]) -> None:
        """Replaces what is known of its use."""
        if self.in_use != bool(results):
            self.in_use = bool(results)
            for name, need in self.device.counters:
                self.pool.counters_left[name] += -need if results else need
        self.taken = any(not (result.share and self.device.shareable) for result in results)
        consumed: dict[str, int] = {}
        for result in results:
            for capacity, amount in result.consumed:
                bump(consumed, capacity, amount)
        self.consumed = consumed or _NOTHING


class Pool:
    """One with a fault offers no devices."""

    __slots__ = (
        "by_counter_set",
        "counters_left",
        "devices",
        "driver",
        "fault",
        "has_binding_conditions",
        "name",
        "reach",
    )

    def __init__(
        self, slices: Collection[ResourceSlice], rules: Iterable[DeviceTaintRule] = ()
    ) -> None:
        newest = max(each.generation for each in slices)
        current = sorted((s for s in slices if s.generation == newest), key=attrgetter("name"))
        self.driver, self.name = current[0].driver, current[0].pool
        self.fault = _fault(current)
        self.reach = tuple({nodes: None for each in current for nodes in _reach(each)})
        self.counters_left: dict[Counter, int] = {}
        self.by_counter_set: dict[str, list[PoolDevice]] = {}
        self.devices: dict[str, PoolDevice] = {}
        for source in () if self.fault else current:
            self._add(source)
        listed = self.devices.values()
        self.has_binding_conditions = any(d.device.binding_conditions for d in listed)
        # Counters with an unknown field may mean something else, whichever slice draws on them.
        if doubt := next((s.unsupported for s in current if s.counters and s.unsupported), ""):
            for device in listed:
                device.unsupported = doubt if device.device.counters else device.unsupported
        for rule in rules:
            self._taint(rule)

    def __str__(self) -> str:
        return f"{self.driver}/{self.name}"

    def _add(self, source: ResourceSlice) -> None:
        self.counters_left.update(source.counters)
        for device in source.devices:
            listed = self.devices[device.name] = PoolDevice(self, source, device)
            for name in {name for (name, _), _ in device.counters}:
                self.by_counter_set.setdefault(name, []).append(listed)

    def _taint(self, rule: DeviceTaintRule) -> None:
        if rule.taint and applies(rule, (self.driver, self.name)):
            for name, device in self.devices.items():
                if rule.device in ("", name):
                    device.taints += (rule.taint,)


def with_partitions(devices: Collection[PoolDevice]) -> list[PoolDevice]:
    """These devices, and the others that draw on one of their counter sets."""
    sets = {(d.pool, name): None for d in devices for (name, _), _ in d.device.counters}
    related = (other for pool, name in sets for other in pool.by_counter_set[name])
    return list(dict.fromkeys((*devices, *related)))


def applies(rule: DeviceTaintRule, pool: PoolId) -> bool:
    return rule.driver in ("", pool[0]) and rule.pool in ("", pool[1])


def _reach(source: ResourceSlice) -> list[Nodes]:
    return [device.nodes for device in source.devices] if source.nodes is None else [source.nodes]


def _fault(slices: list[ResourceSlice]) -> str:
    if any(each.slices_in_pool != len(slices) for each in slices):
        return INCOMPLETE
    devices = [device for each in slices for device in each.devices]
    if name := _repeated(device.name for device in devices):
        return f"is currently invalid: it lists the device {name} twice"
    if name := _repeated(n for each in slices for n in sorted({n for (n, _), _ in each.counters})):
        return f"is currently invalid: it lists the counter set {name} twice"
    known = {counter for each in slices for counter, _ in each.counters}
    for device in devices:
        for counter, _ in device.counters:
            if counter not in known:
                return f"is currently invalid: it has no counter {'/'.join(counter)}"
    return ""


def _repeated(names: Iterable[str]) -> str:
    seen = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return ""
