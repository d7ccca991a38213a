"""Which refused pods a freed device could help, found without a look at each of them.

A pod listens to a `Wait`, which it shares with all that want the same devices and were refused
while the same ones were in use. A set of devices is an integer here, with a bit for each slot.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from scheduler import Mask, Nodes, Pod
from scheduler.plugins.devices.inventory import Inventory, Site
from scheduler.plugins.devices.model.claims import DeviceId
from scheduler.plugins.devices.pools import PoolDevice, with_partitions


@dataclass(eq=False)
class _Want:
    layout: int  # of the inventory, which numbers the slots
    wanted: int
    needed: tuple[tuple[int, int], ...]  # a node must have so many free of each of these sets
    evicts_below: float
    waits: "WeakValueDictionary[int, Wait]" = field(default_factory=WeakValueDictionary)


@dataclass(eq=False)
class Wait:
    """It lasts as long as some pod listens to it."""

    want: _Want
    in_use: int


class _Change(NamedTuple):
    """The state of a site where devices were freed."""

    listed: int
    free: int
    lowest_priority: float


class Waits:
    def __init__(self, inventory: Inventory, nodes: Nodes) -> None:
        self._inventory, self._nodes = inventory, nodes
        self._wants: WeakValueDictionary[Hashable, _Want] = WeakValueDictionary()

    def __bool__(self) -> bool:
        return bool(self._wants)

    def of(self, pod: Pod, wanted: Mask, needed: Iterable[tuple[Mask, int]]) -> Wait:
        """For a pod that has just been refused."""
        counts = tuple((_bits(devices), count) for devices, count in needed)
        evicts_below = pod.priority if pod.shape.may_preempt else -inf
        key = self._inventory.layout, _bits(wanted), counts, evicts_below
        if (want := self._wants.get(key)) is None:
            want = self._wants[key] = _Want(*key)
        in_use = _bits(self._inventory.in_use)
        return want.waits.setdefault(in_use, Wait(want, in_use))

    def helped_by(self, freed: Iterable[DeviceId], nominated: Iterable[DeviceId]) -> Iterator[Wait]:
        """A pod gains nothing if there are too few, or if all were free when it was refused."""
        inventory = self._inventory
        devices = list(filter(None, map(inventory.device, freed)))
        affected = with_partitions(devices)
        sites = {inventory.sites[device.nodes]: None for device in affected}
        changes = [self._change(site) for site in sites]
        nearby = sum(change.listed for change in changes)  # partitions can lie at several sites
        released = nearby & ~_bits(inventory.in_use) | _bits_of(devices)
        has_nominee = bool(nearby & _bits_of(filter(None, map(inventory.device, nominated))))
        touched = _bits_of(affected)
        for want in list(self._wants.values()):
            if want.layout != inventory.layout:
                yield from want.waits.values()
            elif want.wanted & touched and any(_could_suit(want, c, has_nominee) for c in changes):
                yield from (w for w in want.waits.values() if has_nominee or w.in_use & released)

    def _change(self, site: Site) -> _Change:
        inventory = self._inventory
        listed = inventory.listed & (inventory.site == site.number)
        row = self._nodes.row(site.nodes) if isinstance(site.nodes, str) else None
        lowest = self._nodes.lowest_priority.item(row.index) if row else inf
        return _Change(_bits(listed), _bits(listed & inventory.free), lowest)


def _could_suit(want: _Want, change: _Change, has_nominee: bool) -> bool:
    """The devices of lesser pods can be had too, and those kept for a nominee may be its own."""
    can_displace = has_nominee or change.lowest_priority < want.evicts_below
    obtainable = change.listed if can_displace else change.free
    return all((devices & obtainable).bit_count() >= count for devices, count in want.needed)


def _bits(slots: Mask) -> int:
    return int.from_bytes(np.packbits(slots, bitorder="little").tobytes(), "little")


def _bits_of(devices: Iterable[PoolDevice]) -> int:
    slots = [device.slot for device in devices]
    mask = np.zeros(max(slots, default=0) + 1, np.bool_)
    mask[slots] = True
    return _bits(mask)
