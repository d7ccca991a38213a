"""Applying a claim over the one of its name, which can only grow."""

from msgspec.structs import replace

from scheduler.memory.server import Manifest, Refused
from scheduler.model import Node
from scheduler.model.csi import StorageCapacity
from scheduler.model.quantity import whole
from scheduler.model.storage import Claim, StorageClass, Volume
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.records import amount


def change_claim(claim: Claim, spec: Manifest, inventory: Inventory) -> None:
    """Raises Refused. What `spec` leaves out stays as it is, and so does the binding."""
    fixed = {
        "storageClassName": claim.storage_class,
        "accessModes": claim.demand.access_modes,
        "volumeMode": claim.demand.volume_mode,
        "volumeName": claim.volume_name,
    }
    for field, value in fixed.items():
        given = frozenset(spec[field]) if isinstance(spec.get(field), list) else spec.get(field)
        if given and value and given != value:
            raise Refused(422, f"spec.{field} of a claim cannot be changed")
    if size_in(spec) and size_in(spec) < claim.size:
        raise Refused(422, f"a claim of {amount('storage', claim.size)} cannot shrink")
    grow_claim(claim, size_in(spec), inventory)


def size_in(spec: Manifest) -> int:
    return whole(spec.get("resources", {}).get("requests", {}).get("storage", 0))


def grow_claim(claim: Claim, size: int, inventory: Inventory) -> None:
    if size <= claim.size:
        return
    if not claim.volume_name:
        raise Refused(422, "a claim cannot grow before it is bound")
    made_by, name = inventory.find(StorageClass, claim.storage_class), claim.storage_class
    if not (made_by or {}).get("allowVolumeExpansion"):
        if name and (inventory.lacks(StorageClass) or inventory.is_of_old_format):
            why = f"nothing says whether its StorageClass {name} lets it grow"
            inventory.leave_out(f"{Claim.kind} {claim.key}", why)
        else:
            raise Refused(403, "a claim grows only if its StorageClass has allowVolumeExpansion")
    inventory.admission.require(replace(claim, size=size), b"")
    if (volume := inventory.get(Volume, claim.volume_name)) and size > volume.size:
        _take_from_pool(volume, size - volume.size, inventory)
        inventory.patch(Volume, volume.name, {"spec": {"capacity": {"storage": str(size)}}})
    grown = {"resources": {"requests": {"storage": str(size)}}}
    inventory.patch(Claim, claim.key, {"spec": grown})


def _take_from_pool(volume: Volume, more: int, inventory: Inventory) -> None:
    nodes = [node for node in inventory.all(Node) if volume.nodes.matches(node.name, node.labels)]
    pools = [
        pool
        for pool in inventory.all(StorageCapacity)
        if pool.storage_class == volume.storage_class and pool.capacity is not None
        if any(pool.nodes.matches(node.name, node.labels) for node in nodes)
    ]
    if pool := max(pools, key=lambda pool: pool.capacity or 0, default=None):
        if (left := (pool.capacity or 0) - more) < 0:
            wanted, free = amount("storage", more), amount("storage", left + more)
            raise Refused(507, f"its volume would grow by {wanted}, where {free} is free")
        inventory.patch(StorageCapacity, pool.key, {"capacity": str(left)})
