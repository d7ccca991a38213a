"""Claims, volumes and classes, and the indexes that follow them."""

import logging
from collections.abc import Hashable, Iterable
from typing import Any

from scheduler import (
    Attachment,
    Claim,
    Cluster,
    Disk,
    DiskUse,
    Driver,
    Event,
    Hold,
    Index,
    Mask,
    MultiMap,
    Node,
    NodeDrivers,
    Pod,
    PodInfo,
    Source,
    StorageCapacity,
    StorageClass,
    Volume,
    bump,
    did_you_mean,
)
from scheduler.plugins.by_node import NodeSets
from scheduler.plugins.drivers.known import capacity_is_total
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.attachments import Attachments, disk_to_come
from scheduler.plugins.volumes.capacity import PendingVolume
from scheduler.plugins.volumes.events import (
    ClaimChanged,
    ClassChanged,
    DriverChanged,
    VolumeOffered,
)
from scheduler.plugins.volumes.free_volumes import FreeVolumes
from scheduler.plugins.volumes.pending_capacity import PendingCapacity
from scheduler.plugins.volumes.snapshots import CLAIM, SNAPSHOT, VolumeSnapshot

log = logging.getLogger(__name__)
_FEW_CLAIMS = 4


class Storage(Index):
    """`cluster.storage`. Its mappings are by key, and stay up to date."""

    watches = (
        Node,
        StorageClass,
        Driver,
        NodeDrivers,
        StorageCapacity,
        Volume,
        Claim,
        Attachment,
        VolumeSnapshot,
    )
    reads_annotations = (
        "storage.alpha.kubernetes.io/migrated-plugins",
        "pv.kubernetes.io/",
        "storageclass.beta.kubernetes.io/",
        "storageclass.kubernetes.io/",
        "volume.beta.kubernetes.io/",
        "volume.kubernetes.io/",
    )

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.version = 0  # changes with every claim, volume, class and driver
        self.claims = cluster.objects(Claim)  # by namespace/name
        self.volumes = cluster.objects(Volume)
        self.classes = cluster.objects(StorageClass)
        self._snapshots = cluster.objects(VolumeSnapshot)
        self.drivers = cluster.objects(Driver)
        self.required_drivers: set[str] = set()  # by preventPodSchedulingIfMissing
        self.free: dict[str, FreeVolumes] = {}  # by class
        self.users: MultiMap[str, PodInfo] = MultiMap()  # by claim
        self.inline_users: MultiMap[DiskUse, PodInfo] = MultiMap()
        self.capacity = PendingCapacity(cluster, self._can_be_made, self.users)
        self.attachments = Attachments(cluster.nodes, cluster.emit)
        self.listing = NodeSets(cluster.nodes)  # the nodes whose CSINode lists a driver
        self._migrated = NodeSets(cluster.nodes)  # and those where it serves in-tree disks
        self._meant_for: MultiMap[str, str] = MultiMap()  # claim -> volumes that name it
        self._wanted_by: MultiMap[str, str] = MultiMap()  # volume -> claims that name it
        self._copies: MultiMap[Source, str] = MultiMap()  # the claims that wait for a volume
        self.attachments_of: MultiMap[str, Attachment] = MultiMap()  # by volume
        self._last_uses: object = None
        self._last_claims: list[Claim] = []
        self._held_volumes: dict[str, int] = {}
        self._held_capacity: dict[object, list[PendingVolume]] = {}  # by the hold's key

    def volume_of(self, claim: Claim) -> Volume | None:
        """The volume that a claim has, or the one that is set aside for it."""
        if claim.volume_name:
            return self.volumes.get(claim.volume_name)
        for name in self._meant_for.get(claim.key, ()):
            volume = self.volumes[name]
            if _is_set_aside(volume, claim):
                return volume
        return None

    def claims_of(self, pod: Pod) -> list[Claim]:
        """Those that exist. It pays for one operation on columns for each."""
        if len(pod.claims) > _FEW_CLAIMS:
            self.spend(len(pod.claims) * (2 + self.cluster.nodes.size // 1000))
        if pod.claims is not self._last_uses:  # a dozen rules ask about one pod in a row
            self._last_uses = pod.claims
            self._last_claims = [
                self.claims[use.key] for use in pod.claims if use.key in self.claims
            ]
        return self._last_claims[:]

    def spend(self, steps: int) -> None:
        self.cluster.spend(steps, "its volumes")

    def lacks(self, source: Source) -> bool:
        """False for a kind of source that Berth does not know."""
        if source[:2] == SNAPSHOT:
            return source.key not in self._snapshots
        return source[:2] == CLAIM and source.key not in self.claims

    def claims_under(self, rule: str, pod: Pod) -> list[Claim]:
        """Those to which a rule `applies`."""
        return [claim for claim in self.claims_of(pod) if self.applies(rule, claim.storage_class)]

    def delayed_claims_of(self, pod: Pod) -> list[Claim]:
        return [c for c in self.claims_of(pod) if not c.volume_name and self.is_delayed(c)]

    def is_delayed(self, claim: Claim) -> bool:
        """Whether it is the scheduler's to find this claim a volume."""
        storage_class = self.classes.get(claim.storage_class)
        return not claim.volume_name and bool(storage_class and storage_class.waits_for_consumer)

    def disk_of(self, claim: Claim) -> Disk | None:
        """A volume that is yet to be made counts as a disk of its class's driver."""
        if volume := self.volume_of(claim):
            return volume.disk
        storage_class = self.classes.get(claim.storage_class)
        return disk_to_come(storage_class.driver, claim.key) if storage_class else None

    def applies(self, rule: str, class_name: str) -> bool:
        """Whether a rule is on, and the class has not opted out of it."""
        return rule in self.cluster.rules and not self.opts_out(rule, class_name)

    def opts_out(self, rule: str, class_name: str) -> bool:
        """Whether the class names the rule in its `berth.scheduler/disable-rules` annotation."""
        storage_class = self.classes.get(class_name)
        return storage_class is not None and rule in storage_class.disabled_rules

    def adds_up(self, class_name: str) -> bool:
        """Whether claims must fit together into those of the class's figures that are totals."""
        storage_class = self.classes.get(class_name)
        is_total = storage_class is not None and capacity_is_total(storage_class)
        return is_total and self.applies(Rule.CAPACITY_ADDS_UP, class_name)

    def attaches(self, driver: str) -> bool:
        """Whether the driver's volumes need a VolumeAttachment."""
        return driver not in self.drivers or self.drivers[driver].attaches

    def reach(self, volume: Volume) -> Mask:
        """The nodes that its node affinity allows."""
        nodes = self.cluster.nodes
        if volume.is_csi or (translated := volume.migrated_nodes) is None:
            return nodes.matching(volume.nodes)
        migrated = self._migrated.mask(volume.driver)
        return (migrated & nodes.matching(translated)) | (nodes.matching(volume.nodes) & ~migrated)

    def reaches(self, volume: Volume, node: Node) -> bool:
        translated = volume.migrated_nodes if self._migrated.has(volume.driver, node.name) else None
        return (translated or volume.nodes).matches(node.name, node.labels)

    def is_on_offer(self, volume_name: str) -> bool:
        volume = self.volumes.get(volume_name)
        return bool(volume and volume.is_free and volume_name not in self._held_volumes)

    def object_changed(self, old: Any, new: Any) -> None:
        match new or old:
            case Claim(key=key):
                self._last_uses = None
                self._put_claim(key, old, new)
            case Volume(name=name):
                self._put_volume(name, old, new)
            case StorageClass(name=name):
                if name in self.classes:
                    _warn_of_unknown_rules(self.classes[name])
                for key in self.users:
                    if key in self.claims and self.claims[key].storage_class == name:
                        self._recount_users(key)
                self._announce(ClassChanged(name))
            case Driver(name=name):
                required = self.required_drivers
                (required.add if new and new.is_required else required.discard)(name)
                self._announce(DriverChanged(name))
                for storage_class in self.classes.values():
                    if storage_class.provisioner == name:
                        self._announce(ClassChanged(storage_class.name))
            case StorageCapacity():
                self.capacity.put_pool(old, new)
            case NodeDrivers(name=name):
                self._put_node_drivers(name, old, new)
            case Attachment():
                self._put_attachment(old, new)
            case VolumeSnapshot(key=key):
                self._review_copies(Source(*SNAPSHOT, key))

    def object_seen(self, old: Any, new: Any) -> None:
        if new is None and isinstance(old, Node):
            drivers = self.cluster.objects(NodeDrivers).get(old.name)
            self.attachments.put_limits(old.name, drivers, forget=True)
            self.capacity.node_removed(old.name)
        elif isinstance(old, Claim) and (new is None or new.terminating):
            for user in self.users.get(old.key, ()):
                self.cluster.recheck(user.node_name)

    def pod_added(self, pod: Pod, node_name: str) -> None:
        if pod.claims or pod.inline_disks or pod.disk_uses:
            info = self.cluster.pods[pod.uid]
            is_user = self._is_user(info)
            for claim in pod.claims if is_user else ():
                self.users.add(claim.key, info)
            for use in pod.disk_uses:
                self.inline_users.add(use, info)
            disks: list[tuple[Hashable, Disk | None]]
            disks = [((pod.uid, use.key), self._disk_at(use.key)) for use in pod.claims]
            disks += [((pod.uid, disk), disk) for disk in pod.inline_disks]
            self.attachments.hold(node_name, disks, by_pod=is_user)
            self._review(use.key for use in pod.claims)

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        if pod.claims or pod.inline_disks or pod.disk_uses:
            info = self.cluster.pods[pod.uid]
            for claim in pod.claims:
                self.users.discard(claim.key, info)
            for use in pod.disk_uses:
                self.inline_users.discard(use, info)
            parts = [*(use.key for use in pod.claims), *pod.inline_disks]
            nothing = (((pod.uid, part), None) for part in parts)
            self.attachments.hold(node_name, nothing, by_pod=self._is_user(info))
            self._review(use.key for use in pod.claims)

    def hold_added(self, hold: Hold) -> None:
        """Keeps a nominee's volumes and capacity, so that two pods do not evict for one disk."""
        for item in hold.assumed:
            if isinstance(item, Claim):
                pending = PendingVolume(item.storage_class, hold.node_name, item.size)
                self._held_capacity.setdefault(hold.key, []).append(pending)
                self.capacity.subtract(pending)
            elif isinstance(item, Volume):
                if self.is_on_offer(item.name):
                    self._withdraw(self.volumes[item.name])
                bump(self._held_volumes, item.name, 1)
            self.version += 1

    def hold_removed(self, hold: Hold) -> None:
        for pending in self._held_capacity.pop(hold.key, ()):
            self.capacity.give_back(pending)
        for item in hold.assumed:
            if isinstance(item, Volume):
                bump(self._held_volumes, item.name, -1)
                if self.is_on_offer(item.name):
                    self._offer(self.volumes[item.name])

    @staticmethod
    def _is_user(info: PodInfo) -> bool:
        """A rule's hold takes attach slots, but keeps no other pod from its claims."""
        return not (info.hold and info.hold.rule)

    def _announce(self, event: Event) -> None:
        self.version += 1
        self.cluster.emit(event)

    def _offer(self, volume: Volume) -> None:
        if volume.storage_class not in self.free:
            self.free[volume.storage_class] = FreeVolumes(self.cluster.nodes, self.spend)
        self.free[volume.storage_class].add(volume)
        self._announce(VolumeOffered(volume.storage_class, volume, self.is_on_offer))

    def _withdraw(self, volume: Volume) -> None:
        self.free[volume.storage_class].remove(volume)
        if not self.free[volume.storage_class]:
            del self.free[volume.storage_class]

    def _put_claim(self, key: str, old: Claim | None, new: Claim | None) -> None:
        if old and old.volume_name:
            self._wanted_by.discard(old.volume_name, key)
        if old and not new:
            self.capacity.follow(old, self.volume_of(old), exists=False)
        if new and new.volume_name:
            self._wanted_by.add(new.volume_name, key)
        for claim, change in ((old, self._copies.discard), (new, self._copies.add)):
            if claim and claim.source and not claim.volume_name:
                change(claim.source, key)
        self._claim_changed(key)
        if not (old and new):
            self._review_copies(Source(*CLAIM, key))
        if new and new.selected_node and not (old and old.selected_node):
            self.capacity.recover_soon(key, self.volume_of)

    def _put_volume(self, name: str, old: Volume | None, new: Volume | None) -> None:
        if old and old.is_free and name not in self._held_volumes:
            self._withdraw(old)
        elif old:
            self._meant_for.discard(old.claim_key, name)
        if new and self.is_on_offer(name):
            self._offer(new)
        elif new and new.claim_key:
            self._meant_for.add(new.claim_key, name)
        self.version += 1
        owners = [side.claim_key for side in (old, new) if side and side.claim_key]
        for key in dict.fromkeys([*owners, *self._wanted_by.get(name, ())]):
            self._claim_changed(key)
        for attachment in self.attachments_of.get(name, ()):
            self._count_attachment(attachment, new)

    def _put_node_drivers(
        self, name: str, old: NodeDrivers | None, new: NodeDrivers | None
    ) -> None:
        self.attachments.put_limits(name, new, forget=new is None)
        for sets, field in ((self.listing, "limits"), (self._migrated, "migrated")):
            before, after = set(getattr(old, field, ())), set(getattr(new, field, ()))
            for driver in sorted(before ^ after):
                (sets.add if driver in after else sets.discard)(driver, name)
                self._announce(DriverChanged(driver))

    def _put_attachment(self, old: Attachment | None, new: Attachment | None) -> None:
        if old:
            self.attachments_of.discard(old.volume_name, old)
        if new:
            self.attachments_of.add(new.volume_name, new)
            self._count_attachment(new, self.volumes.get(new.volume_name))
        elif old:
            self._count_attachment(old, None)

    def _claim_changed(self, key: str) -> None:
        if claim := self.claims.get(key):
            self.capacity.follow(claim, self.volume_of(claim), exists=True)
        self._recount_users(key)
        self._announce(ClaimChanged(key))

    def _recount_users(self, key: str) -> None:
        for user in self.users.get(key, ()):
            disks = [((user.pod.uid, key), self._disk_at(key))]
            self.attachments.hold(user.node_name, disks, by_pod=True)

    def _disk_at(self, claim_key: str) -> Disk | None:
        return self.disk_of(claim) if (claim := self.claims.get(claim_key)) else None

    def _can_be_made(self, claim: Claim) -> bool:
        """A CSI provisioner refuses a claim that has a selector."""
        lacks_source = claim.source and self.lacks(claim.source)
        return not (claim.terminating or claim.demand.selector.requirements or lacks_source)

    def _review_copies(self, source: Source) -> None:
        self._review(self._copies.get(source, ()))

    def _review(self, claim_keys: Iterable[str]) -> None:
        for claim in filter(
            None, map(self.claims.get, claim_keys if self.capacity.pending else ())
        ):
            self.capacity.review(claim)

    def disks_of(self, pod: Pod) -> tuple[Disk, ...]:
        disks = [disk for claim in self.claims_of(pod) if (disk := self.disk_of(claim))]
        return tuple(dict.fromkeys([*disks, *pod.inline_disks]))

    def _count_attachment(self, attachment: Attachment, volume: Volume | None) -> None:
        disk = Disk(attachment.driver, volume.disk.handle) if volume and volume.disk else None
        self.attachments.hold(attachment.node_name, [(attachment.name, disk)], by_pod=False)


def _is_set_aside(volume: Volume, claim: Claim) -> bool:
    return (
        volume.is_for(claim)
        and not volume.terminating
        and volume.size >= claim.size
        and volume.storage_class == claim.storage_class
        and volume.volume_mode == claim.demand.volume_mode
        and volume.attributes_class == claim.demand.attributes_class
    )


def _warn_of_unknown_rules(storage_class: StorageClass) -> None:
    for name in sorted(storage_class.disabled_rules.difference(Rule)):
        suggestion = did_you_mean(name, list(Rule))
        problem = f"berth.scheduler/disable-rules names no rule {name!r}{suggestion}"
        log.warning("StorageClass %s: the annotation %s", storage_class.name, problem)
