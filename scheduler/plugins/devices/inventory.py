"""Every device in the cluster as a slot in columns, with the claims that hold it.

Slots are only appended, so what has been worked out for a slot holds until `generation` changes.
"""

from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter

import numpy as np

from scheduler import LARGEST, Integers, Mask, MultiMap, Recent, grown
from scheduler.plugins.devices.model.claims import DeviceId, Result
from scheduler.plugins.devices.model.slices import Nodes, ResourceSlice
from scheduler.plugins.devices.model.taints import DeviceTaintRule
from scheduler.plugins.devices.pools import Pool, PoolDevice, PoolId, applies, with_partitions

_JOURNAL = 4096


class Site:
    """The devices that the same nodes reach: one node's own, or those behind one selector."""

    __slots__ = ("devices", "faulty", "nodes", "number")

    def __init__(self, nodes: Nodes, number: int) -> None:
        self.nodes, self.number = nodes, number
        self.devices: list[PoolDevice] = []  # in the order of a search
        self.faulty: list[Pool] = []


class Kinds:
    """Numbers the devices so that those which agree in some respect get the same number."""

    def __init__(self, describe: Callable[[PoolDevice], Hashable]) -> None:
        self.of_slot: Integers = np.zeros(0, np.int64)
        self.examples: list[PoolDevice] = []
        self._describe = describe
        self._numbers: dict[Hashable, int] = {}

    def number_of(self, description: Hashable) -> int | None:
        return self._numbers.get(description)

    def extend(self, slots: list[PoolDevice]) -> None:
        added = []
        for device in slots[len(self.of_slot) :]:
            number = self._numbers.setdefault(self._describe(device), len(self.examples))
            if number == len(self.examples):
                self.examples.append(device)
            added.append(number)
        if added:
            self.of_slot = np.append(self.of_slot, added)


class Inventory:
    """Call `refresh` before reading: pools are rebuilt only then, once for many changes."""

    def __init__(self) -> None:
        self.generation = 0  # changes when the slots are numbered anew
        self.layout = 0  # changes with any pool
        self._slices: dict[PoolId, dict[str, ResourceSlice]] = {}
        self._rules: dict[tuple[str, str], DeviceTaintRule] = {}
        self._stale: dict[PoolId, None] = {}
        self._holdings: dict[str, tuple[Result, ...]] = {}
        self._holders: MultiMap[DeviceId, tuple[str, Result]] = MultiMap()
        self._journal: list[int] = []
        self._forgotten = 0
        self._empty()

    def _empty(self) -> None:
        self.pools: dict[PoolId, Pool] = {}
        self.sites: dict[Nodes, Site] = {}
        self.slots: list[PoolDevice] = []
        self.listed: Mask = np.zeros(0, np.bool_)  # false once its pool has been rebuilt
        self.free: Mask = np.zeros(0, np.bool_)
        self.shareable: Mask = np.zeros(0, np.bool_)
        self.in_use: Mask = np.zeros(0, np.bool_)
        self.unsupported: Mask = np.zeros(0, np.bool_)
        self.site: Integers = np.zeros(0, np.int64)
        self.position: Integers = np.zeros(0, np.int64)  # within its site
        self.condition: Integers = np.zeros(0, np.int64)  # a hash of counters and shared capacity
        self.consumed: dict[str, Integers] = {}
        self._kinds: Recent[Hashable, Kinds] = Recent(32)

    def replace_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old:
            del self._slices[old.driver, old.pool][old.name]
            self._stale[old.driver, old.pool] = None
        if new:
            self._slices.setdefault((new.driver, new.pool), {})[new.name] = new
            self._stale[new.driver, new.pool] = None

    def replace_rule(self, old: DeviceTaintRule | None, new: DeviceTaintRule | None) -> None:
        if old:
            del self._rules[old.api_version, old.name]
        if new:
            self._rules[new.api_version, new.name] = new
        effect = attrgetter("driver", "pool", "device", "taint")
        if not (old and new and effect(old) == effect(new)):
            for rule in filter(None, (old, new)):
                self._stale.update({pool: None for pool in self._slices if applies(rule, pool)})

    def hold(self, holder: str, results: Iterable[Result]) -> None:
        """Replaces what a claim holds. Its devices need not be in any slice."""
        taking = tuple(result for result in results if not result.admin_access)
        before = self._holdings.pop(holder, ())
        if taking:
            self._holdings[holder] = taking
        if taking == before:
            return
        for result in before:
            self._holders.discard(result.device, (holder, result))
        for result in taking:
            self._holders.add(result.device, (holder, result))
        ids = {result.device: None for result in before + taking}
        devices = list(filter(None, map(self.device, ids)))
        for device in devices:
            self._read_use(device)
        for changed in with_partitions(devices):
            self._write_columns(changed)
            self._journal.append(changed.slot)
        if len(self._journal) > _JOURNAL:
            self._forgotten += len(self._journal) - _JOURNAL // 2
            del self._journal[: -_JOURNAL // 2]

    def device(self, device_id: DeviceId) -> PoolDevice | None:
        pool = self.pools.get(device_id[:2])
        return pool.devices.get(device_id[2]) if pool else None

    def uses(self, device_id: DeviceId) -> Iterable[tuple[str, Result]]:
        return self._holders.get(device_id, ())

    def holders(self, device: PoolDevice) -> list[str]:
        """The claims that use it, or else another partition of the same hardware."""
        using = [device] if device.in_use else with_partitions([device])
        return sorted({holder for each in using for holder, _ in self.uses(each.id)})

    @property
    def changes(self) -> int:
        return self._forgotten + len(self._journal)

    def changed_since(self, changes: int) -> list[int] | None:
        """The slots whose use has changed; None if that is too long ago to tell."""
        return self._journal[changes - self._forgotten :] if changes >= self._forgotten else None

    def kinds(self, respect: Hashable, describe: Callable[[PoolDevice], Hashable]) -> Kinds:
        """The caller extends them to the slots that are new."""
        return self._kinds.obtain(respect, lambda: Kinds(describe))

    def refresh(self) -> None:
        if not self._stale:
            return
        self.layout += 1
        changed: dict[Site, None] = {}
        for pool_id in self._stale:
            if pool := self.pools.pop(pool_id, None):
                self.listed[[device.slot for device in pool.devices.values()]] = False
                changed.update({self.sites[nodes]: None for nodes in pool.reach})
            if not self._slices.get(pool_id):
                self._slices.pop(pool_id, None)
        stale = [pool_id for pool_id in self._stale if pool_id in self._slices]
        self._stale.clear()
        in_use = int(np.count_nonzero(self.listed)) + len(self.pools)
        if len(self.slots) + len(self.sites) > 3 * in_use + 64:
            self.generation += 1
            self._empty()
            stale, changed = list(self._slices), {}
        for site in changed:
            site.devices = [device for device in site.devices if self.listed[device.slot]]
            site.faulty = [pool for pool in site.faulty if (pool.driver, pool.name) in self.pools]
        self._add(stale, changed)

    def _add(self, pool_ids: list[PoolId], changed: dict[Site, None]) -> None:
        first = len(self.slots)
        for pool_id in pool_ids:
            pool = self.pools[pool_id] = Pool(self._slices[pool_id].values(), self._rules.values())
            for nodes in pool.reach:
                site = self.sites.setdefault(nodes, Site(nodes, len(self.sites)))
                changed[site] = None
                site.faulty += [pool] if pool.fault else []
            for device in pool.devices.values():
                device.slot = len(self.slots)
                self.slots.append(device)
                self.sites[device.nodes].devices.append(device)
                if device.id in self._holders:
                    self._read_use(device)
        size = len(self.slots)
        self.listed, self.free = grown(self.listed, size, True), grown(self.free, size)
        self.site, self.position = grown(self.site, size), grown(self.position, size)
        self.condition, self.in_use = grown(self.condition, size), grown(self.in_use, size)
        self.consumed = {name: grown(column, size) for name, column in self.consumed.items()}
        self.unsupported, self.shareable = (
            grown(self.unsupported, size),
            grown(self.shareable, size),
        )
        self.shareable[first:] = [device.device.shareable for device in self.slots[first:]]
        self.unsupported[first:] = [bool(device.unsupported) for device in self.slots[first:]]
        for device in self.slots[first:]:
            self._write_columns(device)
        for site in changed:
            site.devices.sort(key=attrgetter("order"))
            site.faulty.sort(key=str)
            slots = [device.slot for device in site.devices]
            self.site[slots], self.position[slots] = site.number, np.arange(len(slots))

    def _read_use(self, device: PoolDevice) -> None:
        """A share that both a claim and a hold have counts once."""
        device.use({result for _, result in self.uses(device.id)})

    def _write_columns(self, device: PoolDevice) -> None:
        listed, slot = device.device, device.slot
        self.free[slot] = not (device.taken or (listed.counters and device.lacks_counters))
        self.in_use[slot] = device.in_use
        if not (listed.counters or listed.shareable):
            return
        left = [device.pool.counters_left[counter] for counter, _ in listed.counters]
        used = sorted(device.consumed.items())
        partition = (device.index, listed.counters, *left) if listed.counters else ()
        sharing = listed.shareable and (listed.capacity, *used)
        self.condition[slot] = hash((partition, sharing, device.in_use)) or 1
        for name, _ in listed.capacity if listed.shareable else ():
            if name not in self.consumed:
                self.consumed[name] = np.zeros(len(self.slots), np.int64)
            self.consumed[name][slot] = min(device.consumed.get(name, 0), LARGEST)
