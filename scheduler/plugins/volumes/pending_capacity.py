"""Volumes that a driver's reported capacity does not show yet.

A claim's size is subtracted from the time it is given a node, until the driver reports again after
its volume was made. Whoever can write a claim can name a node in it, so that lasts only while the
volume can be expected.
"""

from collections.abc import Callable, Container
from operator import gt

from scheduler import Claim, Cluster, StorageCapacity, Volume, recency
from scheduler.plugins.volumes.capacity import ClassCapacity, PendingVolume
from scheduler.plugins.volumes.events import CapacityChanged

# Drivers do not report a figure that has not changed, so the wait for one cannot be for ever.
REPORTING_TIME = 120.0
# How long a volume is expected if no pod waits for it, at most, and if one does.
WITHOUT_POD, WITH_POD = 300.0, 7200.0
_CHECKS = 2  # within the shorter time, so that a pod's pause between two attempts ends nothing


class PendingCapacity:
    def __init__(
        self, cluster: Cluster, can_be_made: Callable[[Claim], bool], used: Container[str]
    ) -> None:
        """`used` has the keys of the claims whose pods have a node, or wait to be bound to one."""
        self._cluster, self._can_be_made, self._used = cluster, can_be_made, used
        self.version = 0  # changes with every figure
        self.classes: dict[str, ClassCapacity] = {}
        self.pending: dict[str, PendingVolume] = {}  # by claim UID
        self._made: dict[PendingVolume, str] = {}

    def of_class(self, name: str) -> ClassCapacity:
        if name not in self.classes:
            self.classes[name] = ClassCapacity(self._cluster.nodes)
        return self.classes[name]

    def put_pool(self, old: StorageCapacity | None, new: StorageCapacity | None) -> None:
        if old and not new:
            self.classes[old.storage_class].remove(old)
            self._tidy(old.storage_class)
            self.version += 1
        if new:
            pools = self.of_class(new.storage_class)
            if old and (old.capacity, old.largest_volume) == (new.capacity, new.largest_volume):
                return
            before = pools.figures(new.key) if old else (-1, -1)
            pools.put(new)
            self.version += 1
            for volume in pools.pending_in(new) if self._made else ():
                if volume in self._made and _follows(new.version, volume.made_version):
                    with self._cluster.quietly():  # the new figure has it, so nothing is gained
                        self._end(self._made[volume])
            if not old or any(map(gt, pools.figures(new.key), before)):
                self._cluster.emit(CapacityChanged(new.storage_class, new.key))

    def follow(self, claim: Claim, volume: Volume | None, *, exists: bool) -> None:
        """Brings what is subtracted for a claim in line with what is now known of it."""
        pending = self.pending.get(claim.uid)
        if pending and pending.made_at is not None:
            return
        if volume or claim.volume_name:
            if pending:
                self._was_made(claim, pending, self._cluster.now, (volume or claim).version)
                pool = self.classes[pending.storage_class].pool_of(pending)
                if pool and _follows(pool.version, pending.made_version):
                    self._end(claim.uid)
            return
        node_name = claim.selected_node if exists else ""
        if pending and pending.node_name != node_name:
            self._end(claim.uid)
        if node_name and claim.uid not in self.pending:
            self._begin(claim)
        self.review(claim)

    def review(self, claim: Claim) -> None:
        """Whether its volume is still expected, or is again."""
        pending = self.pending.get(claim.uid)
        if pending is None or pending.made_at is not None:
            return
        if pending.is_expected != (is_expected := self._expects(claim, pending)):
            pending.is_expected, pools = is_expected, self.classes[pending.storage_class]
            pools.weigh(pending)
            self.version += 1
            if not is_expected:
                self._cluster.emit(CapacityChanged(pending.storage_class))

    def recover_soon(self, key: str, volume_of: Callable[[Claim], Volume | None]) -> None:
        """For a volume that was made while nobody watched, once every cache has synced."""
        cluster, claims = self._cluster, self._cluster.objects(Claim)

        def recover() -> None:
            if (claim := claims.get(key)) and (volume := volume_of(claim)):
                self._recover(claim, volume)

        if claims[key].uid not in self.pending:
            cluster.call_at((self, key), cluster.now, recover)

    def node_removed(self, node_name: str) -> None:
        """No volume will be made for it now. Should it return, its claims count again."""
        for pending in self.pending.values():
            if pending.node_name == node_name and pending.made_at is None:
                self.give_back(pending)
                pending.segment = None
                self.subtract(pending)

    def subtract(self, pending: PendingVolume) -> None:
        self.of_class(pending.storage_class).subtract(pending)
        self.version += 1

    def give_back(self, pending: PendingVolume) -> None:
        pools = self.classes[pending.storage_class]
        pool = None if pending.segment is None else pools.pool_of(pending)
        pools.give_back(pending)
        self._tidy(pending.storage_class)
        self.version += 1
        self._cluster.emit(CapacityChanged(pending.storage_class, pool.key if pool else ""))

    def _recover(self, claim: Claim, volume: Volume) -> None:
        row, pools = (
            self._cluster.nodes.row(claim.selected_node),
            self.classes.get(claim.storage_class),
        )
        if claim.uid in self.pending or self._cluster.now - volume.created >= REPORTING_TIME:
            return
        if row and pools and not any(_is_newer(p, volume) for p in pools.pools_at(row.index)):
            self._was_made(claim, self._begin(claim), volume.created, "")

    def _begin(self, claim: Claim) -> PendingVolume:
        pending = PendingVolume(claim.storage_class, claim.selected_node, claim.size)
        pending.asked_at = self._cluster.now
        pending.is_expected = self._expects(claim, pending)
        self.pending[claim.uid] = pending
        self.subtract(pending)
        self._check_later(claim.key, pending)
        return pending

    def _expects(self, claim: Claim, pending: PendingVolume) -> bool:
        is_awaited = claim.key in self._used or pending.checks_without_pod < _CHECKS
        return is_awaited and not pending.is_overdue and self._can_be_made(claim)

    def _check_later(self, key: str, pending: PendingVolume) -> None:
        cluster = self._cluster

        def check() -> None:
            claim = cluster.objects(Claim).get(key)
            if claim and self.pending.get(claim.uid) is pending:
                has_pod = key in self._used
                pending.checks_without_pod = 0 if has_pod else pending.checks_without_pod + 1
                pending.is_overdue = cluster.now - pending.asked_at >= WITH_POD
                self.review(claim)
                if not pending.is_overdue:
                    self._check_later(key, pending)

        cluster.call_at(pending, cluster.now + WITHOUT_POD / _CHECKS, check)

    def _was_made(self, claim: Claim, pending: PendingVolume, when: float, version: str) -> None:
        uid = self._made[pending] = claim.uid
        pending.made_at, pending.made_version = when, version
        self.classes[pending.storage_class].weigh(pending)
        self.version += 1
        self._cluster.call_at(pending, when + REPORTING_TIME, lambda: self._end(uid))

    def _end(self, uid: str) -> None:
        pending = self.pending.pop(uid)
        self._made.pop(pending, None)
        self._cluster.cancel(pending)
        self.give_back(pending)

    def _tidy(self, storage_class: str) -> None:
        if not self.classes[storage_class]:
            del self.classes[storage_class]


def _is_newer(pool: StorageCapacity, volume: Volume) -> bool:
    if pool.updated != volume.created:
        return pool.updated > volume.created
    return _follows(pool.version, volume.version)


def _follows(version: str, other: str) -> bool:
    """Watches lag behind each other, so the order of arrival does not tell which came first.

    Versions do, as long as volumes and capacities are kept in one etcd.
    """
    return recency(version) > recency(other)
