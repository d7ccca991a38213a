"""follow-source: a clone or a restore is made where its source is."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from scheduler import (
    HOSTNAME,
    NODE_NAME,
    Cause,
    Claim,
    Cluster,
    Disk,
    Event,
    Floats,
    Index,
    Node,
    NodeAdded,
    NodeRemoved,
    Nodes,
    ObjectChanged,
    Pod,
    Refusal,
    Source,
    Topic,
    Volume,
)
from scheduler.plugins.drivers.known import Copy, facts_of
from scheduler.plugins.rules import Rule
from scheduler.plugins.scoring import share_of_masks
from scheduler.plugins.topics import node_labels
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.events import ClaimChanged, ClassChanged
from scheduler.plugins.volumes.snapshots import (
    CLAIM,
    SNAPSHOT,
    VolumeSnapshot,
    VolumeSnapshotContent,
)
from scheduler.plugins.volumes.storage import Storage
from scheduler.plugins.volumes.zone import full_reach, is_tying


class _Copy(NamedTuple):
    claim: Claim
    source: Volume
    is_tied: bool  # it cannot be made away from the source


class Sources(Index):
    watches = (Volume, VolumeSnapshot, VolumeSnapshotContent)
    indexes = (Storage,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._by_disk: dict[Disk | None, str] | None = None  # built when a restore first needs it

    def object_changed(self, old: Any, new: Any) -> None:
        if self._by_disk is not None and isinstance(new or old, Volume):
            if old and self._by_disk.get(old.disk) == old.name:
                del self._by_disk[old.disk]
            if new:
                self._by_disk[new.disk] = new.name

    def volume_of(self, source: Source) -> Volume | None:
        """The volume that is to be copied, or that the snapshot was taken of. A backup has none."""
        cluster, storage, claim_key = self.cluster, self.cluster.storage, source.key
        if source[:2] == SNAPSHOT:
            if (snapshot := cluster.objects(VolumeSnapshot).get(source.key)) is None:
                return None
            name = snapshot.get("status.boundVolumeSnapshotContentName")
            if content := cluster.objects(VolumeSnapshotContent).get(str(name)):
                driver = str(content.get("spec.driver"))
                if str(content.get("status.snapshotHandle")).startswith(facts_of(driver).backups):
                    return None
                # The claim may have been made anew since, with another volume.
                if handle := content.get("spec.source.volumeHandle"):
                    return self._volume_with(Disk(driver, str(handle)))
            claim_key = (
                f"{snapshot.namespace}/{snapshot.get('spec.source.persistentVolumeClaimName')}"
            )
        elif source[:2] != CLAIM:
            return None
        return storage.volume_of(claim) if (claim := storage.claims.get(claim_key)) else None

    def _volume_with(self, disk: Disk) -> Volume | None:
        volumes = self.cluster.storage.volumes
        if self._by_disk is None:
            self._by_disk = {volume.disk: volume.name for volume in volumes.values()}
        return volumes.get(self._by_disk.get(disk, ""))


class FollowSource(VolumePlugin):
    watches = (VolumeSnapshot, VolumeSnapshotContent)
    indexes = (Storage, Sources)
    cause = Cause.VOLUME
    defers = True
    weight = 50  # above all other scores together: a copy elsewhere is slow, if it can be made

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        for copy in self._copies(pod) if pod.claims else ():
            if copy.is_tied:
                reason = "node(s) did not have the source of a volume that is to be copied"
                elsewhere = ~full_reach(copy.source, self.cluster)
                yield Refusal(elsewhere, reason, False, rule=Rule.FOLLOW_SOURCE)

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        sources = [copy.source for copy in self._copies(pod) if not copy.is_tied]
        return share_of_masks([full_reach(volume, self.cluster) for volume in sources])

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        yield from (NodeAdded, NodeRemoved)
        for claim, volume, _ in self._copies(pod):
            yield from ((ClaimChanged, key) for key in (claim.key, volume.claim_key))
            yield ClassChanged, claim.storage_class
            yield from node_labels(volume.nodes.keys())

    def may_help(self, pod: Pod, event: Event) -> bool:
        """A snapshot that is new or ready takes no obstacle away."""
        return not isinstance(event, ObjectChanged) or event.new is None

    def _copies(self, pod: Pod) -> Iterator[_Copy]:
        storage = self.cluster.storage
        for claim in storage.claims_of(pod):
            if not claim.source or not storage.is_delayed(claim) or storage.volume_of(claim):
                continue
            is_open = not self.cluster.nodes.get(claim.selected_node)
            if is_open and storage.applies(Rule.FOLLOW_SOURCE, claim.storage_class):
                volume = self.cluster.index(Sources).volume_of(claim.source)
                if volume and is_tying(volume) and (copy := self._copy(claim, volume)):
                    yield copy

    def _copy(self, claim: Claim, volume: Volume) -> _Copy | None:
        """None if the source plays no part in the choice of a node."""
        storage_class = self.cluster.storage.classes[claim.storage_class]
        facts, is_clone = facts_of(storage_class.driver), claim.source and claim.source[:2] == CLAIM
        where = facts.clone(storage_class.parameters) if is_clone else facts.restore
        rows = np.flatnonzero(full_reach(volume, self.cluster))
        if where is Copy.ANYWHERE or not (storage_class.provisions and len(rows)):
            return None
        is_tied = where is Copy.ONLY_AT_SOURCE
        if where is Copy.UNKNOWN:  # restoring into another zone is how people survive losing one
            is_tied = len(rows) == 1 and _is_its_own(volume, self.cluster.nodes[int(rows[0])])
        return _Copy(claim, volume, is_tied and volume.driver == storage_class.driver)


def _is_its_own(volume: Volume, node: Node) -> bool:
    """Whether the volume names this node, and not a zone that happens to have no other."""
    names = {node.name, node.labels.get(HOSTNAME)}
    for need in (need for term in volume.nodes.terms for need in term.requirements):
        word = need.key.rpartition("/")[2].lower()
        if need.operator != "In" or "zone" in word or "region" in word:
            continue
        is_about_nodes = need.key == NODE_NAME or "node" in word or "host" in word
        if is_about_nodes or names.intersection(need.values):
            return True
    return False
