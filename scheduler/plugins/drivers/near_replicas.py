"""near-replicas: a replicated volume can be reached from anywhere, but is fast beside a replica.

To add a vendor, declare its kind as a subclass of Replica, and list it in VENDORS and the chart.
"""

from abc import abstractmethod

from scheduler import Cluster, Disk, Floats, Index, MultiMap, Nodes, Pod, Resource, Volume, under
from scheduler.plugins.drivers.known import LONGHORN
from scheduler.plugins.rules import Rule
from scheduler.plugins.scoring import share_of_lists
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.storage import Storage


class Replica(Resource, frozen=True):
    @abstractmethod
    def healthy_copies(self) -> list[tuple[Disk, str]]:
        """Each as a CSI driver and volume handle, and the name of the node that has it."""


class LonghornReplica(Replica, frozen=True):
    api_version = "longhorn.io/v1beta2"
    kind = "Replica"
    plural = "replicas"
    optional = True
    fields = under("spec", "active evictionRequested failedAt healthyAt nodeID volumeName")

    def healthy_copies(self) -> list[tuple[Disk, str]]:
        spec = self.get("spec", {})
        # Longhorn clears healthyAt before a rebuild, and keeps it when the replica fails.
        is_healthy = spec.get("active") and spec.get("healthyAt") and not spec.get("failedAt")
        if not is_healthy or spec.get("evictionRequested"):
            return []
        return [(Disk(LONGHORN, str(spec.get("volumeName"))), str(spec.get("nodeID")))]


VENDORS = (LonghornReplica,)


class Replicas(Index):
    watches = VENDORS

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.copies: MultiMap[Disk, tuple[str, str]] = MultiMap()  # each replica's UID and node

    def object_changed(self, old: Replica | None, new: Replica | None) -> None:
        for replica, change in ((old, self.copies.discard), (new, self.copies.add)):
            for disk, node_name in replica.healthy_copies() if replica else ():
                change(disk, (replica.uid if replica else "", node_name))


class NearReplicas(VolumePlugin):
    indexes = (Storage, Replicas)
    defers = True
    weight = 12  # as much as all of kube-scheduler's scores together

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        if not pod.claims or not (copies := self.cluster.index(Replicas).copies):
            return None
        storage = self.cluster.storage
        claims = storage.claims_under(Rule.NEAR_REPLICAS, pod)
        volumes = filter(None, map(storage.volume_of, claims))
        disks = [each.disk for each in volumes if each.disk and _is_read_directly(each)]
        disks = [disk for disk in disks if disk in copies]
        return share_of_lists([[name for _, name in copies[disk]] for disk in disks], nodes)


def _is_read_directly(volume: Volume) -> bool:
    """A filesystem that several nodes share comes from an NFS server, wherever its replicas are."""
    return volume.is_for_one_node or volume.is_migratable or volume.volume_mode == "Block"
