"""follow-source: a clone or a restore is made where its source is."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from scheduler import (
    Cause,
    Cluster,
    Event,
    Index,
    Node,
    NodeAdded,
    NodeRemoved,
    Nodes,
    ObjectChanged,
    Pod,
    Refusal,
    Resource,
    Topic,
)
from scheduler.model.disks import Disk
from scheduler.model.node import HOSTNAME
from scheduler.model.selectors import NODE_NAME
from scheduler.model.storage import Claim, Source, Volume
from scheduler.plugins.rules import Rule
from scheduler.plugins.topics import node_labels
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.events import ClaimChanged, ClassChanged
from scheduler.plugins.volumes.storage import Storage
from scheduler.plugins.volumes.zone import full_reach, is_tying

_SNAPSHOTS = "snapshot.storage.k8s.io"


class VolumeSnapshot(Resource, frozen=True):
    api_version = f"{_SNAPSHOTS}/v1"
    plural = "volumesnapshots"
    optional = True
    fields = ("spec.source", "status.boundVolumeSnapshotContentName")


class VolumeSnapshotContent(Resource, frozen=True):
    api_version = f"{_SNAPSHOTS}/v1"
    plural = "volumesnapshotcontents"
    optional = True
    namespaced = False
    fields = ("spec.driver", "spec.source.volumeHandle")


def is_missing(source: Source, cluster: Cluster) -> bool:
    """Of the kinds of source that Berth knows, and watches."""
    if source[:2] == (_SNAPSHOTS, VolumeSnapshot.kind) and Rule.FOLLOW_SOURCE in cluster.rules:
        return source.key not in cluster.objects(VolumeSnapshot)
    return source[:2] == ("", Claim.kind) and source.key not in cluster.storage.claims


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
        """The volume that is to be copied, or that the snapshot was taken of."""
        cluster, storage, claim_key = self.cluster, self.cluster.storage, source.key
        if source[:2] == (_SNAPSHOTS, VolumeSnapshot.kind):
            if (snapshot := cluster.objects(VolumeSnapshot).get(source.key)) is None:
                return None
            name = snapshot.get("status.boundVolumeSnapshotContentName")
            content = cluster.objects(VolumeSnapshotContent).get(str(name))
            # The claim may have been made anew since, with another volume.
            if content and (handle := content.get("spec.source.volumeHandle")):
                return self._volume_with(Disk(str(content.get("spec.driver")), str(handle)))
            claim_key = (
                f"{snapshot.namespace}/{snapshot.get('spec.source.persistentVolumeClaimName')}"
            )
        elif source[:2] != ("", Claim.kind):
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

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        for claim, volume in self._sources(pod) if pod.claims else ():
            rows = np.flatnonzero(reach := full_reach(volume, self.cluster))
            if not len(rows):
                continue
            is_same_driver = (
                volume.driver == self.cluster.storage.classes[claim.storage_class].driver
            )
            is_required = (
                is_same_driver and len(rows) == 1 and _is_its_own(volume, nodes[int(rows[0])])
            )
            reason = "node(s) did not have the source of a volume that is to be copied"
            # Restoring into another zone is how people survive the loss of one.
            yield Refusal(
                ~reach, reason, False, rule=Rule.FOLLOW_SOURCE, last_resort=not is_required
            )

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        yield from (NodeAdded, NodeRemoved)
        for claim, volume in self._sources(pod):
            yield from ((ClaimChanged, key) for key in (claim.key, volume.claim_key))
            yield ClassChanged, claim.storage_class
            yield from node_labels(volume.nodes.keys())

    def may_help(self, pod: Pod, event: Event) -> bool:
        """A snapshot that is new or ready takes no obstacle away."""
        return not isinstance(event, ObjectChanged) or event.new is None

    def _sources(self, pod: Pod) -> Iterator[tuple[Claim, Volume]]:
        storage = self.cluster.storage
        for claim in storage.claims_of(pod):
            if not claim.source or not storage.is_delayed(claim) or storage.volume_of(claim):
                continue
            is_open = not self.cluster.nodes.get(claim.selected_node)
            if is_open and storage.applies(Rule.FOLLOW_SOURCE, claim.storage_class):
                volume = self.cluster.index(Sources).volume_of(claim.source)
                if volume and is_tying(volume) and storage.classes[claim.storage_class].provisions:
                    yield claim, volume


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
