"""Which nodes reach which sites, to turn columns over devices into columns over nodes."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler import Integers, Mask, NodeSelector
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.pools import Pool, PoolDevice


class Reach:
    """Holds until the inventory's layout, or the nodes' names or labels, change."""

    def __init__(
        self,
        inventory: Inventory,
        size: int,
        row_of: Callable[[str], int | None],
        matching: Callable[[NodeSelector], Mask],
    ) -> None:
        self.size = size
        self._inventory = inventory
        self._sites = list(inventory.sites.values())
        self.is_shared: Mask = np.zeros(len(self._sites), np.bool_)
        own_row = [-1] * len(self._sites)
        rows, sites = [], []
        for site in self._sites:
            if not (site.devices or site.faulty):
                continue
            if not isinstance(site.nodes, str):
                self.is_shared[site.number] = True
                rows.append(np.flatnonzero(matching(site.nodes)))
                sites.append(np.full(len(rows[-1]), site.number))
            elif (row := row_of(site.nodes)) is not None:
                own_row[site.number] = row
        self.own_row: Integers = np.array(own_row, np.int64)  # -1 unless it is one node's
        local = np.flatnonzero(self.own_row >= 0)
        paired_rows = np.concatenate([self.own_row[local], *rows])
        order = np.argsort(paired_rows, kind="stable")
        self._paired_rows: Integers = paired_rows[order]
        self._paired_sites: Integers = np.concatenate([local, *sites])[order]
        self._starts = np.searchsorted(self._paired_rows, np.arange(size + 1))
        self.steps_to_count = (len(inventory.slots) + len(paired_rows)) // 150
        self.has_faulty_pool: Mask = (
            self._by_row(np.array([bool(s.faulty) for s in self._sites], np.int64)) > 0
        )

    def count(self, slots: Mask) -> Integers:
        """How many of these devices each node reaches."""
        return self._by_row(np.bincount(self._inventory.site[slots], minlength=len(self._sites)))

    def most(self, sites: Integers, values: Integers) -> Integers:
        """For each node, the sum of the highest value at each site that it reaches."""
        by_site = np.zeros(len(self._sites), np.int64)
        np.maximum.at(by_site, sites, values)
        return self._by_row(by_site)

    def total(self, slots: Integers, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """For each node, the sum of the values of the devices that it reaches. It wraps around."""
        by_site = np.zeros(len(self._sites), np.uint64)
        np.add.at(by_site, self._inventory.site[slots], values)
        return self._by_row(by_site)

    def seen_from(self, row: int, wanted: bytes) -> tuple[list[PoolDevice], list[Pool]]:
        """A node's devices in the order of a search, if `wanted` by slot, and its faulty pools."""
        numbers = self._paired_sites[self._starts[row] : self._starts[row + 1]].tolist()
        sites = [self._sites[number] for number in numbers]
        devices = [device for site in sites for device in site.devices if wanted[device.slot]]
        if len(sites) > 1:
            devices.sort(key=attrgetter("order"))
        return devices, [pool for site in sites for pool in site.faulty]

    def _by_row(self, by_site: NDArray[Any]) -> NDArray[Any]:
        totals = np.zeros(self.size, by_site.dtype)
        np.add.at(totals, self._paired_rows, by_site[self._paired_sites])
        return totals
