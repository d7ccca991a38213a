"""The nodes on which a provisioner has lately given a claim back."""

from scheduler import Claim, Cluster, Index, MultiMap, StorageClass

AVOIDED_FOR = 600.0


class ProvisioningFailures(Index):
    """By UID, since a class or a node that is made anew deserves a new chance.

    Also by namespace, since a tenant can make its own claims fail wherever it likes.
    """

    watches = (StorageClass, Claim)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._failed: MultiMap[tuple[str, str], tuple[str, str]] = MultiMap()  # oldest first

    def object_seen(self, old: object, new: object) -> None:
        if not (isinstance(old, Claim) and isinstance(new, Claim)):
            return
        if old.selected_node and not new.selected_node and not new.volume_name:
            cluster = self.cluster
            storage_class = cluster.objects(StorageClass).get(new.storage_class)
            if storage_class and (node := cluster.nodes.get(old.selected_node)):
                entry = (storage_class.uid, new.namespace), (node.uid, node.name)
                self._failed.discard(*entry)
                self._failed.add(*entry)
                cluster.call_at(
                    (self, entry), cluster.now + AVOIDED_FOR, lambda: self._failed.discard(*entry)
                )

    def latest_first(self, storage_class: StorageClass, namespace: str) -> list[str]:
        nodes, failed = self.cluster.nodes, self._failed.get((storage_class.uid, namespace), {})
        return [name for uid, name in reversed(failed) if (n := nodes.get(name)) and n.uid == uid]
