"""Tells by columns which nodes look alike to a pod's claims, so that one search serves them all."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler import Integers, Mask
from scheduler.plugins.devices.inventory import Inventory, Kinds
from scheduler.plugins.devices.reach import Reach

Hashes = NDArray[np.uint64]
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Likeness:
    """A node's look is the sum of the hashes of the wanted devices that it reaches."""

    def __init__(
        self,
        inventory: Inventory,
        reach: Reach,
        wanted: Mask,
        traits: Iterable[NDArray[Any]],
        attributes: Sequence[Kinds],
        order_matters: bool,
    ) -> None:
        self._inventory, self._reach = inventory, reach
        self._slots = slots = np.flatnonzero(wanted)
        # Shared and partitioned devices are not told apart by their traits alone.
        placed = (inventory.condition[slots] != 0) | order_matters
        columns = [np.where(placed, inventory.position[slots], -1)]
        columns += [trait[slots] for trait in traits]
        columns += [self._values(attribute) for attribute in attributes]
        self._lasting = _mixed(np.zeros(len(slots), np.uint64), columns)
        self._first_values = columns[-len(attributes)] if attributes else None

    def looks(self) -> Hashes:
        columns = self._inventory.condition[self._slots], self._inventory.free[self._slots]
        totals = self._reach.total(self._slots, _mixed(self._lasting, columns))
        return totals + self._reach.has_faulty_pool

    def promise(self) -> Integers:
        """For each node, the most free devices that agree in the first constraint's attribute."""
        inventory = self._inventory
        is_free = inventory.free[self._slots]
        sites = inventory.site[self._slots][is_free]
        values = 0 if self._first_values is None else self._first_values[is_free] % 2**32
        pairs, counts = np.unique(sites * 2**32 + values, return_counts=True)
        return self._reach.most(pairs // 2**32, counts)

    def _values(self, kinds: Kinds) -> Integers:
        """Numbers the values of a constraint's attribute.

        A constraint only asks which devices agree. So a value that is found on no shared device is
        named after the first of the node's devices to have it, which is the same on similar nodes.
        """
        inventory, slots = self._inventory, self._slots
        values, sites = kinds.of_slot[slots], inventory.site[slots]
        is_global = np.zeros(len(kinds.examples), np.bool_)
        is_global[values[self._reach.is_shared[sites]]] = True
        if (missing := kinds.number_of(None)) is not None:
            is_global[missing] = True
        pairs = sites * len(kinds.examples) + values
        _, first, inverse = np.unique(pairs, return_index=True, return_inverse=True)
        return np.where(is_global[values], values, -1 - inventory.position[slots][first][inverse])


def _mixed(hashes: Hashes, columns: Iterable[NDArray[Any]]) -> Hashes:
    for column in columns:
        hashes = (hashes + column.astype(np.uint64) + _ODD) * _ODD
        hashes ^= hashes >> np.uint64(29)
        hashes *= _ODD
        hashes ^= hashes >> np.uint64(32)
    return hashes
