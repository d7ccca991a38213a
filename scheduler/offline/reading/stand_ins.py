"""Objects that take the place of unknown ones, and stand in no pod's way."""

from scheduler.model.storage import BIND_COMPLETED, Claim, Volume
from scheduler.offline.reading.inventory import Inventory


def stand_in_for_volume(claim: Claim, inventory: Inventory) -> None:
    """Binds the claim to one that any number of nodes can reach."""
    name, bound = claim.volume_name or f"unknown-{claim.uid}", {"status": {"phase": "Bound"}}
    spec = {
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": str(claim.size)},
        "claimRef": {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid},
    }
    inventory.put({"kind": Volume.kind, "metadata": {"name": name}, "spec": spec, **bound})
    done = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}}
    inventory.patch(Claim, claim.key, {"spec": {"volumeName": name}, **done, **bound})
