"""Disks that cannot be shared: by two pods, or by two nodes."""

from collections.abc import Iterable, Iterator

from scheduler import (
    Event,
    NodeAdded,
    Nodes,
    Pod,
    PodEvent,
    PodRemoved,
    Refusal,
    Reject,
    Topic,
    Volume,
    without,
)
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.events import ClaimChanged, DriverChanged

_ONE_POD = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)
_ONE_NODE = "node(s) could not attach a ReadWriteOnce volume that is in use on another node"


class VolumeRestrictions(VolumePlugin):
    def pre_filter(self, pod: Pod) -> Reject | None:
        for use in pod.claims:
            if not use.is_ephemeral and use.key not in self.cluster.storage.claims:
                return Reject(f'persistentvolumeclaim "{use.name}" not found')
        return None

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        storage, left = self.cluster.storage, nodes.present
        if pod.disk_uses:
            clashing = nodes.named(self._clashing_nodes(pod))
            yield Refusal(
                clashing, "node(s) had no available disk", blames=lambda p: bool(p.disk_uses)
            )
            left = without(left, clashing)
        used = [storage.claims.get(use.key) for use in pod.claims if use.key in storage.users]
        if used and any(c and "ReadWriteOncePod" in c.demand.access_modes for c in used):
            keys = {use.key for use in pod.claims}
            yield Refusal(left, _ONE_POD, blames=lambda p: any(use.key in keys for use in p.claims))
            return
        for holders in self._holders(pod):
            elsewhere = without(left, nodes.named(holders))
            yield Refusal(elsewhere, _ONE_NODE, curable_by_eviction=False, rule=Rule.SINGLE_ATTACH)
            left = without(left, elsewhere)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        yield NodeAdded
        yield from ((DriverChanged, disk.driver) for disk in self.cluster.storage.disks_of(pod))
        for use in pod.claims:
            yield from ((ClaimChanged, use.key), (PodRemoved, use.key))
        holders = [name for names in self._holders(pod) for name in names]
        yield from ((PodRemoved, name) for name in [*holders, *self._clashing_nodes(pod)])

    def may_help(self, pod: Pod, event: Event) -> bool:
        if isinstance(event, PodEvent):
            return bool(event.pod.claims or event.pod.disk_uses)
        return isinstance(event, ClaimChanged) or self.pre_filter(pod) is None

    def _clashing_nodes(self, pod: Pod) -> Iterator[str]:
        storage = self.cluster.storage
        for use in pod.disk_uses:
            for writes in (True, False) if use.writes else (True,):
                users = storage.inline_users.get(use._replace(writes=writes), ())
                storage.spend(2 + len(users))
                yield from (user.node_name for user in users)

    def _holders(self, pod: Pod) -> Iterator[Iterable[str]]:
        """For each disk in use that attaches to one node only, the node that has it."""
        storage = self.cluster.storage
        for claim in storage.claims_of(pod):
            volume = storage.volume_of(claim)
            holders = (
                storage.attachments.in_use.get(volume.disk) if volume and volume.disk else None
            )
            applies = holders and storage.applies(Rule.SINGLE_ATTACH, claim.storage_class)
            if volume and holders and applies and self._attaches_once(volume):
                storage.spend(len(holders))
                yield holders

    def _attaches_once(self, volume: Volume) -> bool:
        return self.cluster.storage.attaches(volume.driver) and volume.is_for_one_node
