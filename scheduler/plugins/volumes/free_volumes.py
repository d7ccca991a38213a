"""The free volumes of one storage class: as columns for all nodes, and in order for one."""

from bisect import bisect_left, insort
from collections.abc import Callable
from heapq import merge, nsmallest

import numpy as np

from scheduler import (
    EVERYTHING,
    Claim,
    Demand,
    Floats,
    Integers,
    LabelColumn,
    Mask,
    Memo,
    Nodes,
    NodeSelector,
    Recent,
    Selector,
    Volume,
    bump,
    bump_all,
    grown,
    roomier,
)
from scheduler.plugins.hashes import Hashes
from scheduler.plugins.volumes.topology import TopologySegments


def _order(volume: Volume) -> tuple[int, str]:
    return volume.size, volume.name


class FreeVolumes:
    """A volume has a slot in each column. A mask here is over slots, not over nodes."""

    def __init__(self, nodes: Nodes, spend: Callable[[int], None]) -> None:
        self._nodes, self.spend = nodes, spend
        self._label_keys: dict[str, int] = {}  # how many free volumes have each
        self.drivers: dict[str, int] = {}  # how many free volumes each one has
        self.segments = TopologySegments(nodes)
        self._segment_of: dict[NodeSelector, int] = {}
        self._in_segment: dict[int, list[Volume]] = {}
        self._slot_of: dict[str, int] = {}
        self._volumes: dict[int, Volume] = {}
        self._vacant: list[int] = []
        self._sizes: Integers = np.zeros(0, np.int64)  # -1 in a vacant slot
        self._segments: Integers = np.zeros(0, np.int64)
        self._variants: Integers = np.zeros(0, np.int64)
        # Volumes that differ only in size, labels and place, each with its number and an example.
        self._examples: dict[object, tuple[int, Volume]] = {}
        self._labels: Recent[str, LabelColumn] = Recent(16)
        self._known = Memo(256)

    def __bool__(self) -> bool:
        return bool(self._volumes)

    def add(self, volume: Volume) -> None:
        segment = self._segment_of.get(volume.nodes)
        if segment is None:
            segment = self._segment_of[volume.nodes] = self.segments.add(volume.nodes)
        insort(self._in_segment.setdefault(segment, []), volume, key=_order)
        if not self._vacant:
            self._grow()
        slot = self._slot_of[volume.name] = self._vacant.pop()
        variant = (volume.volume_mode, volume.attributes_class, volume.access_modes, volume.driver)
        self._variants[slot], _ = self._examples.setdefault(variant, (len(self._examples), volume))
        self._volumes[slot], self._sizes[slot], self._segments[slot] = volume, volume.size, segment
        for key, column in self._labels.items():
            column.change(slot, None, volume.labels.get(key))
        bump(self.drivers, volume.driver, 1)
        bump_all(self._label_keys, dict.fromkeys(volume.labels, 1), 1)
        self._known.clear()

    def remove(self, volume: Volume) -> None:
        segment, slot = self._segment_of[volume.nodes], self._slot_of.pop(volume.name)
        volumes = self._in_segment[segment]
        del volumes[bisect_left(volumes, _order(volume), key=_order)], self._volumes[slot]
        if not volumes:
            del self._in_segment[segment], self._segment_of[volume.nodes]
            self.segments.remove(segment)
        self._sizes[slot] = -1
        self._vacant.append(slot)
        for key, column in self._labels.items():
            column.change(slot, volume.labels.get(key), None)
        bump(self.drivers, volume.driver, -1)
        bump_all(self._label_keys, dict.fromkeys(volume.labels, 1), -1)
        self._known.clear()

    def suiting(self, claim: Claim) -> Mask:
        """It pays for a count of them on each node as well."""
        self.spend(10 + len(claim.demand.selector.requirements) + len(self._sizes) // 200)
        accepted = self._known.obtain(claim.demand, lambda: self._accepted_by(claim.demand))
        return accepted & (self._sizes >= claim.size)

    def of_driver(self, driver: str) -> Mask:
        return np.array([v.driver == driver for _, v in self._examples.values()]).take(
            self._variants
        )

    def count(self, volumes: Mask) -> Floats:
        """How many of these each node reaches."""
        per_segment = np.bincount(self._segments.compress(volumes), minlength=len(self.segments))
        return self.segments.per_node(per_segment)

    def count_suiting(self, claim: Claim) -> Floats:
        key = (claim.demand, claim.size, self._nodes.layout)
        return self._known.obtain(key, lambda: self.count(self.suiting(claim)))

    def smallest_suiting(self, claim: Claim, if_sizes_differ: bool = True) -> Floats | None:
        """Its size on each node, or infinity; None if none suits the claim, or all are alike."""
        suiting = self.suiting(claim)
        sizes = self._sizes.compress(suiting)
        if not len(sizes) or (if_sizes_differ and sizes.min() == sizes.max()):
            return None
        per_segment = np.full(len(self.segments), np.inf)
        np.minimum.at(per_segment, self._segments.compress(suiting), sizes.astype(float))
        return self.segments.least_per_node(per_segment)

    def hash_per_node(self, per_volume: Hashes) -> Hashes:
        per_segment = np.zeros(len(self.segments), np.uint64)
        np.add.at(per_segment, self._segments, per_volume)
        return self.segments.hash_per_node(per_segment)

    def fitting(self, claim: Claim, row: int, most: int) -> list[Volume]:
        """The volumes that this node reaches and the claim accepts, smallest first."""
        segments = self.segments.at(row)
        if claim.demand.selector.requirements:  # it may want one volume of thousands
            slots = np.flatnonzero(self.suiting(claim) & np.isin(self._segments, segments))
            self.spend(len(slots))
            return nsmallest(most, map(self._volumes.__getitem__, slots.tolist()), key=_order)
        runs = []
        for segment in segments:
            volumes = self._in_segment[segment]
            start = bisect_left(volumes, (claim.size, ""), key=_order)
            runs.append(map(volumes.__getitem__, range(start, len(volumes))))
        found, steps = [], 5 + 3 * len(runs) + len(self.segments) // 1000
        for volume in merge(*runs, key=_order):
            steps += 1
            if claim.demand.accepts(volume):
                found.append(volume)
                if len(found) == most:
                    break
        self.spend(steps)
        return found

    def _accepted_by(self, demand: Demand) -> Mask:
        plain = demand._replace(selector=EVERYTHING)
        table = np.array([plain.accepts(example) for _, example in self._examples.values()])
        accepted: Mask = table.take(self._variants)
        for need in demand.selector.requirements:
            if need.key in self._label_keys:
                self.spend(5 + len(need.values) + len(accepted) // 500)
                accepted &= self._label(need.key).passing(need)
            elif not Selector((need,)).matches({}):
                return np.zeros_like(accepted)
        return accepted

    def _label(self, key: str) -> LabelColumn:
        self.spend(0 if key in self._labels else len(self._volumes))
        values = ((slot, volume.labels.get(key)) for slot, volume in self._volumes.items())
        return self._labels.obtain(key, lambda: LabelColumn(len(self._sizes), values))

    def _grow(self) -> None:
        added = range(len(self._sizes), roomier(len(self._sizes)))
        self._vacant += reversed(added)
        self._sizes = grown(self._sizes, added.stop, -1)
        self._segments = grown(self._segments, added.stop)
        self._variants = grown(self._variants, added.stop)
        self._labels.clear()
