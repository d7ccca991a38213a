"""What storage drivers do beyond provisioning: they report their room, and take volumes back."""

from scheduler import Claim, Cluster, Node, Pod, Volume
from scheduler.memory.server import Change
from scheduler.model.csi import StorageCapacity
from scheduler.model.storage import StorageClass
from scheduler.offline.reading import Inventory


class Drivers:
    def __init__(self, inventory: Inventory, cluster: Cluster) -> None:
        self._inventory, self._cluster = inventory, cluster
        self._gone: list[Pod] = []  # whose ephemeral volumes go with them
        inventory.observers.append(self._observe)
        inventory.volume_controller.on_provisioned.append(self._provisioned)

    def sync(self) -> None:
        while self._gone:
            pod = self._gone.pop()
            for use in pod.claims:
                if use.is_ephemeral and (claim := self._inventory.get(Claim, use.key)):
                    self._inventory.delete(Claim, claim.key)
                    if volume := self._inventory.get(Volume, claim.volume_name):
                        self._take_back(volume, pod.node_name)

    def _observe(self, change: Change) -> None:
        if change.deleted and isinstance(pod := change.item, Pod) and pod.claims:
            self._gone.append(pod)

    def _provisioned(self, claim: Claim, _: Node | None) -> None:
        """The engine counts a volume that has been made only until its driver should have."""
        capacity = self._cluster.storage.capacity
        if pending := capacity.pending.get(claim.uid):
            self._report(capacity.of_class(claim.storage_class).pool_of(pending), -claim.size)

    def _take_back(self, volume: Volume, node_name: str) -> None:
        """One that was not provisioned is taken to be cleaned, and offered again."""
        inventory, row = self._inventory, self._cluster.nodes.row(node_name)
        made_by = inventory.get(StorageClass, volume.storage_class)
        if not (made_by and made_by.provisions):
            freed = {"spec": {"claimRef": None}, "status": {"phase": "Available"}}
            inventory.patch(Volume, volume.name, freed)
            return
        inventory.delete(Volume, volume.name)
        if row and (pools := self._cluster.storage.capacity.classes.get(volume.storage_class)):
            self._report(next(iter(pools.pools_at(row.index)), None), volume.size)

    def _report(self, known: StorageCapacity | None, change: int) -> None:
        if (pool := known and self._inventory.current(known)) and pool.capacity is not None:
            left = max(pool.capacity + change, 0)
            self._inventory.patch(StorageCapacity, pool.key, {"capacity": str(left)})
