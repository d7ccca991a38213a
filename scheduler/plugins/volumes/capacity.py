"""The published capacity of one storage class, less what is promised and not yet published."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from scheduler import (
    LARGEST,
    Floats,
    Integers,
    Mask,
    MultiMap,
    Nodes,
    StorageCapacity,
    grown,
    roomier,
)
from scheduler.plugins.hashes import Hashes, scrambled
from scheduler.plugins.volumes.topology import TopologySegments

_PACKING_STEPS = 500
_MOST_SUMS = 1024
_MOST_PACKED = 100  # of a node's pending volumes; the others go to its roomiest pool


@dataclass(eq=False, slots=True)
class PendingVolume:
    storage_class: str
    node_name: str
    size: int
    made_at: float | None = None  # when its volume appeared
    made_version: str = ""
    segment: int | None = None
    is_expected: bool = True  # whether there is reason to think that it will be made
    subtracted: int = 0  # from its segment
    asked_at: float = 0.0
    checks_without_pod: int = 0  # in a row
    is_overdue: bool = False


class ClassCapacity:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.segments = TopologySegments(nodes)
        self._segment_of: dict[str, int] = {}
        self._pools: dict[int, StorageCapacity] = {}
        self._pending: MultiMap[int, PendingVolume] = MultiMap()
        self._subtracted: dict[int, int] = {}
        self._unassigned: MultiMap[str, PendingVolume] = MultiMap()  # by node
        self._without_pool: MultiMap[str, PendingVolume] = MultiMap()  # their nodes reach no pool
        self._layout = nodes.layout
        self._largest: Integers = np.zeros(0, np.int64)
        self._room: Integers = np.zeros(0, np.int64)
        self._limit: Integers = np.zeros(0, np.int64)  # the room, if the figure is a total
        self._not_totals: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._pools or self._unassigned or self._without_pool)

    def put(self, pool: StorageCapacity) -> None:
        segment = self._segment_of.get(pool.key)
        if segment is None:
            segment = self._segment_of[pool.key] = self.segments.add(pool.nodes)
            self._layout = -1
        if segment >= len(self._room):
            self._largest = grown(self._largest, roomier(segment), -1)
            self._room = grown(self._room, roomier(segment), -1)
            self._limit = grown(self._limit, roomier(segment), -1)
        self._pools[segment] = pool
        (self._not_totals.discard if pool.is_total else self._not_totals.add)(segment)
        self._account(segment, 0)
        for volume in self._pending.get(segment, ()):
            self.weigh(volume)

    def remove(self, pool: StorageCapacity) -> None:
        segment = self._segment_of.pop(pool.key)
        for volume in self._pending.pop(segment, ()):
            volume.segment, volume.subtracted = None, 0
            self._unassigned.add(volume.node_name, volume)
        del self._pools[segment], self._subtracted[segment]
        self._largest[segment] = self._room[segment] = self._limit[segment] = -1
        self._not_totals.discard(segment)
        self.segments.remove(segment)

    def subtract(self, volume: PendingVolume) -> None:
        if volume.segment is None:
            self._unassigned.add(volume.node_name, volume)
        else:
            self._pending.add(volume.segment, volume)
            self.weigh(volume)

    def weigh(self, volume: PendingVolume) -> None:
        """Subtracts nothing for a volume that will not come, or that is too large for its pool."""
        if volume.segment is not None:
            may_come = volume.is_expected and volume.size <= self._largest.item(volume.segment)
            size = volume.size if may_come or volume.made_at is not None else 0
            self._account(volume.segment, size - volume.subtracted)
            volume.subtracted = size

    def give_back(self, volume: PendingVolume) -> None:
        if volume.segment is None:
            self._unassigned.discard(volume.node_name, volume)
            self._without_pool.discard(volume.node_name, volume)
        else:
            self._pending.discard(volume.segment, volume)
            self._account(volume.segment, -volume.subtracted)
            volume.subtracted = 0

    @property
    def has_only_totals(self) -> bool:
        return not self._not_totals

    def pending_in(self, pool: StorageCapacity) -> list[PendingVolume]:
        self.assign_pending()
        return list(self._pending.get(self._segment_of[pool.key], ()))

    def pool_of(self, volume: PendingVolume) -> StorageCapacity | None:
        self.assign_pending()
        return None if volume.segment is None else self._pools[volume.segment]

    def pools_at(self, row: int) -> list[StorageCapacity]:
        return [self._pools[segment] for segment in self.segments.at(row)]

    def count_offering(self, size: int) -> Floats:
        """For each node, its pools whose published figure allows one volume of this size."""
        return self.segments.per_node(self._largest >= size)

    def largest_at(self, row: int) -> int:
        """The largest volume that the published figures allow on this node."""
        return max(map(self._largest.item, self.segments.at(row)), default=-1)

    def figures(self, pool_key: str) -> tuple[int, int]:
        """The largest volume that a pool allows, and how much it allows in all."""
        self.assign_pending()
        segment = self._segment_of.get(pool_key)
        return (
            (-1, -1)
            if segment is None
            else (self._largest.item(segment), self._limit.item(segment))
        )

    def room_per_node(self) -> Floats:
        self.assign_pending()
        return self.segments.per_node(np.maximum(self._room, 0))

    def limit_per_node(self) -> Floats:
        """Like the room, but without bounds for a pool whose figure is not a total."""
        self.assign_pending()
        return self.segments.per_node(np.maximum(self._limit, 0))

    def most_room_for(self, size: int) -> Floats:
        """For each node, what is left in the roomiest pool that allows a volume of this size."""
        self.assign_pending()
        return self.segments.most_per_node(
            np.multiply(self._room, self._largest >= size, dtype=float)
        )

    def signatures(self, sizes: Sequence[int]) -> Hashes:
        """Equal for nodes whose pools can hold the same choices of these sorted sizes."""
        self.assign_pending()
        sums = {0}
        for size in sizes:
            sums |= (
                {min(total + size, LARGEST) for total in sums} if len(sums) < _MOST_SUMS else sums
            )
        room = (
            self._limit
            if len(sums) >= _MOST_SUMS
            else np.searchsorted(sorted(sums), self._limit, "right")
        )
        allowed = np.searchsorted(sizes, self._largest, "right")
        return self.segments.hash_per_node(
            scrambled((scrambled(room) + np.uint64(1)) * scrambled(allowed))
        )

    def holding_all(self, sizes: Sequence[int]) -> Mask:
        """The nodes with one pool that has room for all of these."""
        self.assign_pending()
        return (
            self.segments.per_node(
                (self._largest >= max(sizes)) & (self._limit >= min(sum(sizes), LARGEST))
            )
            > 0
        )

    def can_pack(self, sizes: Sequence[int], row: int, spend: Callable[[int], None]) -> bool:
        """Whether there is a pool for each size on this node."""
        self.assign_pending()
        return self._pack(sizes, self.segments.at(row), spend) is not None

    def assign_pending(self) -> None:
        """Done late, since a claim can be seen before its node or its pool."""
        if self._layout != self._nodes.layout:
            self._layout = self._nodes.layout
            for name in list(self._without_pool):
                self._unassigned.setdefault(name, {}).update(self._without_pool.pop(name))
        while self._unassigned:
            name, volumes = self._unassigned.popitem()
            row = self._nodes.row(name)
            segments = self.segments.at(row.index) if row else []
            if not segments:
                self._without_pool.setdefault(name, {}).update(volumes)
                continue
            self._assign(list(volumes), segments)

    def _assign(self, volumes: list[PendingVolume], segments: list[int]) -> None:
        largest = max(map(self._largest.item, segments))
        coming = [each for each in volumes if each.is_expected and each.size <= largest]
        coming = coming[:_MOST_PACKED]
        packed = self._pack([each.size for each in coming], segments, lambda _: None)
        chosen = dict(zip(coming, packed, strict=True)) if packed else {}
        for volume in volumes:
            allowing = [each for each in segments if volume.size <= self._largest.item(each)]
            volume.segment = chosen.get(volume, max(allowing or segments, key=self._room.item))
            self.subtract(volume)

    def _pack(
        self, sizes: Sequence[int], segments: list[int], spend: Callable[[int], None]
    ) -> list[int] | None:
        """Largest first into the tightest pool, going back on a dead end, within a budget."""
        order = sorted(range(len(sizes)), key=lambda position: -sizes[position])
        ways: list[tuple[list[int], dict[int, int]]] = [
            ([], {p: self._limit.item(p) for p in segments})
        ]
        for chosen, room in islice(
            iter(lambda: ways.pop() if ways else None, None), len(sizes) + _PACKING_STEPS
        ):
            if len(chosen) == len(sizes):
                return [segment for _, segment in sorted(zip(order, chosen, strict=True))]
            size = sizes[order[len(chosen)]]
            spend(2 + len(room) * (1 + (len(chosen) + len(room)) // 50))
            for segment in sorted(room, key=room.__getitem__, reverse=True):
                if size <= min(room[segment], self._largest.item(segment)):
                    ways.append(([*chosen, segment], room | {segment: room[segment] - size}))
        return None

    def _account(self, segment: int, change: int) -> None:
        pool = self._pools[segment]
        subtracted = self._subtracted[segment] = self._subtracted.get(segment, 0) + change
        largest = pool.capacity if pool.largest_volume is None else pool.largest_volume
        self._largest[segment] = -1 if largest is None else largest
        self._room[segment] = (
            LARGEST if pool.capacity is None else max(pool.capacity - subtracted, -1)
        )
        self._limit[segment] = self._room[segment] if pool.is_total else LARGEST
