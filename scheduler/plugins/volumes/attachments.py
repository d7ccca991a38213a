"""Which disks are on which nodes, against each driver's limit there."""

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache

from scheduler import Disk, Event, Integers, NodeDrivers, Nodes, bump
from scheduler.plugins.by_node import ByNode
from scheduler.plugins.volumes.events import AttachSlotFreed

PORTWORX = "pxd.portworx.com"

UNLIMITED = 2**40
_NOT_MADE = "claim "


class DiskNodes(dict[Disk, dict[str, int]]):
    """For each disk, its holders on each node."""

    def count(self, disk: Disk, node_name: str, sign: int) -> bool:
        """Whether the disk has just come to the node or left it."""
        nodes = self.setdefault(disk, {})
        holders = bump(nodes, node_name, sign)
        if not nodes:
            del self[disk]
        return holders == (sign > 0)


class Slots:
    """One way to count: a limit and a use for each driver and node."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.limits: dict[str, dict[str, int]] = {}
        self.used: dict[tuple[str, str], int] = {}
        self._spare: dict[str, ByNode] = {}

    def spare(self, driver: str) -> Integers | None:
        """Free slots on each node; None if no node limits the driver."""
        return self._spare[driver].column() if driver in self._spare else None

    def has_slot(self, driver: str, node_name: str) -> bool:
        return driver not in self._spare or self._spare[driver].values.get(node_name, 1) > 0

    def use(self, driver: str, node_name: str, sign: int) -> None:
        used = bump(self.used, (driver, node_name), sign)
        if driver in self.limits and (limit := self.limits[driver].get(node_name)) is not None:
            self._spare[driver].set(node_name, limit - used)

    def limit(self, driver: str, node_name: str, limit: int | None) -> bool:
        """Whether there is more room than before."""
        if driver not in self.limits:
            self.limits[driver], self._spare[driver] = {}, ByNode(self._nodes, UNLIMITED)
        limits = self.limits[driver]
        before = limits.pop(node_name, UNLIMITED)
        if limit is None:
            self._spare[driver].set(node_name, None)
        else:
            limits[node_name] = limit
            self.use(driver, node_name, 0)
        if not limits:
            del self.limits[driver], self._spare[driver]
        return limits.get(node_name, UNLIMITED) > before


class Attachments:
    """A holder is one disk of a pod, or a VolumeAttachment."""

    def __init__(self, nodes: Nodes, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self.in_use = DiskNodes()  # by pods
        self.attached = DiskNodes()  # by any holder
        self.published = Slots(nodes)  # by the limits that CSINodes list now
        self.remembered = Slots(nodes)  # also by those of drivers that have dropped out
        self.unknown = Slots(nodes)  # 0 where a node has a driver's disks, and has not listed it
        self._held: dict[Hashable, tuple[str, Disk]] = {}
        self._present: dict[str, dict[str, int]] = {}  # disks that exist, by node and driver
        self._known: dict[str, frozenset[str]] = {}  # the drivers that each CSINode has listed

    def hold(
        self, node_name: str, disks: Iterable[tuple[Hashable, Disk | None]], by_pod: bool
    ) -> None:
        """Replaces the disk of each holder."""
        freed: dict[tuple[str, str], int] = {}
        for holder, disk in disks:
            before, after = self._held.pop(holder, None), (node_name, disk) if disk else None
            if after:
                self._held[holder] = after
            for sign, held in ((1, after), (-1, before)) if before != after else ():
                if held and self._count(*held, sign, by_pod):
                    bump(freed, (held[1].driver, held[0]), -sign)
        # A claim that gets its volume swaps one disk for another and frees nothing.
        for (driver, name), count in freed.items():
            if count > 0:
                self._announce(driver, name)

    def put_limits(self, node_name: str, drivers: NodeDrivers | None, *, forget: bool) -> None:
        listed = drivers.limits if drivers else {}
        for driver in {*self.remembered.limits, *listed}:
            raised = self.published.limit(driver, node_name, listed.get(driver))
            if forget or driver in listed:
                raised |= self.remembered.limit(driver, node_name, listed.get(driver))
            if raised:
                self._announce(driver, node_name)
        before = self._known.pop(node_name, frozenset())
        if drivers:
            # Portworx's in-tree plugin needs no CSI driver on a node that has not migrated it.
            in_tree = () if PORTWORX in drivers.migrated else (PORTWORX,)
            self._known[node_name] = _shared(
                frozenset((*listed, *in_tree, *(() if forget else before)))
            )
        for driver in self._present.get(node_name, ()):
            if self._doubt(driver, node_name):
                self._announce(driver, node_name)

    def _count(self, node_name: str, disk: Disk, sign: int, by_pod: bool) -> bool:
        """Whether the disk has just come to the node or left it."""
        if by_pod:
            self.in_use.count(disk, node_name, sign)
        if not self.attached.count(disk, node_name, sign):
            return False
        self.published.use(disk.driver, node_name, sign)
        self.remembered.use(disk.driver, node_name, sign)
        if not disk.handle.startswith(_NOT_MADE):
            present = self._present.setdefault(node_name, {})
            if bump(present, disk.driver, sign) == (sign > 0):
                self._doubt(disk.driver, node_name)
            if not present:
                del self._present[node_name]
        return True

    def _doubt(self, driver: str, node_name: str) -> bool:
        """Brings `unknown` up to date. Returns whether that has opened the node."""
        is_unlisted = node_name in self._known and driver not in self._known[node_name]
        is_unknown = is_unlisted and driver in self._present[node_name]
        if not is_unknown and driver not in self.unknown.limits:
            return False
        return self.unknown.limit(driver, node_name, 0 if is_unknown else None)

    def _announce(self, driver: str, node_name: str) -> None:
        self._emit(AttachSlotFreed(driver, node_name, self.published.has_slot))


def disk_to_come(driver: str, claim_key: str) -> Disk:
    """Stands for the volume that a claim is yet to get."""
    return Disk(driver, _NOT_MADE + claim_key)


@lru_cache(maxsize=64)
def _shared(drivers: frozenset[str]) -> frozenset[str]:
    return drivers
