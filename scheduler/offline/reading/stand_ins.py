"""Objects that take the place of unknown ones, and stand in no pod's way.

A dump often lacks a whole kind. What a pod names of such a kind is then unknown, and not missing.
"""

from itertools import chain

from scheduler.memory.server import Change, Manifest
from scheduler.model import Kind, NativePodGroup, Pod, PodGroup
from scheduler.model.storage import BIND_COMPLETED, Claim, StorageClass, Volume
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.reading.pods import owned_by
from scheduler.plugins.devices.model.claims import ResourceClaim, ResourceClaimTemplate
from scheduler.plugins.devices.model.requests import DeviceClass


class StandIns:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._due: list[Pod | Claim | ResourceClaim] = []
        self._volumes: dict[str, str] = {}  # by the key of their claim
        if inventory.lacks(Claim):
            self._volumes = {volume.claim_key: volume.name for volume in inventory.all(Volume)}
        if inventory.absent:
            for kind in (Pod, Claim, ResourceClaim):
                for item in inventory.all(kind):
                    self._observe(Change(item, b""))
            inventory.observers.append(self._observe)

    def sync(self) -> None:
        while self._due:
            match self._inventory.current(self._due.pop()):
                case Pod() as pod if not pod.finished:
                    self._for_pod(pod)
                case Claim() as claim:
                    self._for_claim(claim)
                case ResourceClaim() as devices:
                    for wish in chain(*devices.spec.demand.requests):
                        if self._is_unknown(DeviceClass, name := wish.criteria.device_class):
                            self._put(DeviceClass, name, {})

    def _observe(self, change: Change) -> None:
        item = change.item
        if isinstance(item, Pod):
            self._due += [item] * bool(item.claims or item.resource_claims or item.group_key)
        elif isinstance(item, Claim | ResourceClaim):
            self._due.append(item)

    def _for_pod(self, pod: Pod) -> None:
        inventory = self._inventory
        for use in pod.claims:
            # The ephemeral claims of a pod that was made here exist, unless a quota refused them.
            is_made_here = use.is_ephemeral and pod.created >= int(inventory.began)
            if not is_made_here and self._is_unknown(Claim, use.key):
                claim = _manifest(Claim, use.key, {"volumeName": self._volumes.get(use.key, "")})
                inventory.put(
                    owned_by(claim, "Pod", pod.name, pod.uid) if use.is_ephemeral else claim
                )
                stand_in_for_volume(inventory.objects(Claim)[use.key], inventory)
        for devices in pod.resource_claims:
            if devices.key and self._is_unknown(ResourceClaim, devices.key):
                self._put(ResourceClaim, devices.key, {})
            template = f"{pod.namespace}/{devices.template}"
            if devices.template and self._is_unknown(ResourceClaimTemplate, template):
                made = inventory.find(ResourceClaim, devices.key) if devices.key else None
                self._put(ResourceClaimTemplate, template, {"spec": (made or {}).get("spec", {})})
        if pod.group_key and not pod.node_name:
            kind = NativePodGroup if pod.shape.pod_group else PodGroup
            if self._is_unknown(kind, key := pod.group_key.rpartition(":")[2]):
                self._put(kind, key, {"schedulingPolicy": {"basic": {}}})

    def _for_claim(self, claim: Claim) -> None:
        inventory, name = self._inventory, claim.storage_class
        if claim.volume_name:
            if not claim.lost and self._is_unknown(Volume, claim.volume_name):
                stand_in_for_volume(claim, inventory)
        elif name and inventory.lacks(StorageClass):
            inventory.volume_controller.sync()  # a class of volumes needs no object
            if not inventory.objects(Claim)[claim.key].volume_name:
                inventory.does_without(StorageClass)
                stand_in_for_volume(claim, inventory)

    def _is_unknown(self, kind: Kind, key: str) -> bool:
        return not self._inventory.has(kind, key) and self._inventory.does_without(kind)

    def _put(self, kind: Kind, key: str, spec: Manifest) -> None:
        self._inventory.put(_manifest(kind, key, spec))


def stand_in_for_volume(claim: Claim, inventory: Inventory) -> None:
    """Binds the claim to one that any number of nodes can reach, unless its own is there."""
    name, bound = claim.volume_name or f"unknown-{claim.uid}", {"status": {"phase": "Bound"}}
    spec: Manifest = {"accessModes": ["ReadWriteMany"], "capacity": {"storage": str(claim.size)}}
    owner = {"claimRef": {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}}
    if inventory.has(Volume, name):
        inventory.patch(Volume, name, {"spec": owner})
    else:
        inventory.put(_manifest(Volume, name, spec | owner) | bound)
    done = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}}
    inventory.patch(Claim, claim.key, {"spec": {"volumeName": name}, **done, **bound})


def _manifest(kind: Kind, key: str, spec: Manifest) -> Manifest:
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec}
