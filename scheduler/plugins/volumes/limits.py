"""How many disks of each CSI driver a node can attach, and none if it lacks the driver."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from scheduler import (
    Cause,
    Disk,
    Event,
    Mask,
    NodeAdded,
    Nodes,
    Pod,
    PodPlaced,
    Refusal,
    Topic,
    has_any,
    without,
)
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.attachments import Slots, disk_to_come
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.events import (
    AttachSlotFreed,
    ClaimChanged,
    ClassChanged,
    VolumeOffered,
)
from scheduler.plugins.volumes.needs import needs_of
from scheduler.plugins.volumes.required_drivers import driver_topics, where_drivers_are_needed

_UNKNOWN_LIMIT = "node(s) may exceed max volume count, as their CSINode lacks a driver in use"


def _has_disks(pod: Pod) -> bool:
    return bool(pod.claims or pod.inline_disks)


def _too_many(rows: Mask, rule: Rule | None = None) -> Refusal:
    return Refusal(rows, "node(s) exceed max volume count", rule=rule, blames=_has_disks)


class NodeVolumeLimits(VolumePlugin):
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        storage, attachments = self.cluster.storage, self.cluster.storage.attachments
        if storage.required_drivers and (pod.claims or pod.inline_disks or pod.inline_drivers):
            yield from self._without_drivers(pod, nodes)
        if attachments.remembered.limits and _has_disks(pod):
            yield from self._full(pod, nodes)
        if attachments.unknown.limits and _has_disks(pod) and self._is_strict(pod):
            rows = self._truly_over(pod, nodes, attachments.unknown)
            yield Refusal(rows, _UNKNOWN_LIMIT, False, rule=Rule.STRICT_ATTACH_LIMITS)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        storage = self.cluster.storage
        yield from (NodeAdded, AttachSlotFreed)
        if storage.required_drivers or storage.attachments.unknown.limits:
            yield from driver_topics(pod, storage)
        for use in pod.claims:
            # A disk that another pod brings to a node takes no second slot there.
            yield from ((ClaimChanged, use.key), (PodPlaced, use.key))
        for claim in filter(storage.is_delayed, storage.claims_of(pod)):
            yield from ((kind, claim.storage_class) for kind in (ClassChanged, VolumeOffered))

    def may_help(self, pod: Pod, event: Event) -> bool:
        if not isinstance(event, AttachSlotFreed):
            return True
        storage, node = self.cluster.storage, self.cluster.nodes.get(event.node_name)
        volumes = [storage.volume_of(claim) for claim in storage.claims_of(pod)]
        if node is None or not all(storage.reaches(volume, node) for volume in volumes if volume):
            return False
        return not all(volumes) or any(disk.driver == event.name for disk in storage.disks_of(pod))

    def _is_strict(self, pod: Pod) -> bool:
        storage = self.cluster.storage
        classes = [claim.storage_class for claim in storage.claims_of(pod)] or [""]
        return any(storage.applies(Rule.STRICT_ATTACH_LIMITS, name) for name in classes)

    def _full(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        attachments = self.cluster.storage.attachments
        truly_over = self._truly_over(pod, nodes, attachments.remembered)
        if not (has_any(truly_over) or needs_of(pod, self)):
            return
        if not self._is_strict(pod):
            yield _too_many(self._over(self._disks(pod, {}), attachments.published))
        elif has_any(truly_over):
            over = self._over(self._disks(pod, {}), attachments.published)
            yield _too_many(over & truly_over)
            yield _too_many(without(truly_over, over), Rule.STRICT_ATTACH_LIMITS)

    def _without_drivers(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        """A node that lacks several is counted under the first."""
        storage, counted = self.cluster.storage, nodes.mask()

        def lacking(driver: str, _: str) -> Mask | None:
            return ~storage.listing.mask(driver) if driver in storage.required_drivers else None

        for driver, rows in where_drivers_are_needed(pod, self, lacking):
            reason = f"{driver} CSI driver is not installed on the node"
            yield Refusal(rows & ~counted, reason, curable_by_eviction=False, cause=Cause.VOLUME)
            counted |= rows

    def _truly_over(self, pod: Pod, nodes: Nodes, slots: Slots) -> Mask:
        """Counts each open claim against the driver of the volume that it will get."""
        if (needs := needs_of(pod, self)) is None:
            return self._over(self.cluster.storage.disks_of(pod), slots)
        possible = {
            claim.key: [
                disk_to_come(driver, claim.key) if driver else None for driver in supply.drivers
            ]
            for supply in needs.supplies
            for claim in supply.claims
        }
        over = self._over(self._disks(pod, possible), slots)
        mixed = [supply for supply in needs.supplies if len(supply.drivers) > 1]
        if not mixed:
            return over
        unsure = over & nodes.in_play
        for driver, rows in mixed[0].single_driver_nodes() if len(mixed) == 1 else ():
            disks = {
                c.key: [disk_to_come(driver, c.key) if driver else None] for c in mixed[0].claims
            }
            over[rows] = self._over(self._disks(pod, possible | disks), slots)[rows]
            unsure &= ~rows
        for row in np.flatnonzero(unsure).tolist():
            plan = needs.plan(row)
            matched = {claim.key: [volume.disk] for claim, volume in plan.matches}
            over[row] = not plan.trouble and self._over(self._disks(pod, matched), slots)[row]
        return over

    def _disks(self, pod: Pod, instead: dict[str, list[Disk | None]]) -> set[Disk]:
        storage = self.cluster.storage
        disks: set[Disk] = set(pod.inline_disks)
        for claim in storage.claims_of(pod):
            disks.update(filter(None, instead.get(claim.key, [storage.disk_of(claim)])))
        return disks

    def _over(self, disks: Collection[Disk], slots: Slots) -> Mask:
        nodes, storage = self.cluster.nodes, self.cluster.storage
        attached, over = storage.attachments.attached, nodes.mask()
        for driver in {disk.driver for disk in disks}:
            storage.spend(5 + len(disks))
            if (spare := slots.spare(driver)) is None:
                continue
            if slots is storage.attachments.unknown and not storage.attaches(driver):
                continue
            own = [disk for disk in disks if disk.driver == driver]
            if there := [attached[disk] for disk in own if disk in attached]:
                storage.spend(sum(5 + len(names) + nodes.size // 200 for names in there))
                new = len(own) - np.sum([nodes.named(names) for names in there], axis=0)
                over |= (new > spare) & (new > 0)
            else:
                over |= spare < len(own)
        return over
