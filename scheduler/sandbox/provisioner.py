"""Plays the part of a CSI driver's provisioner, since the sandbox has no storage."""

from scheduler.memory.builders import DRIVER as DRIVER, provisioned_volume
from scheduler.model.storage import SELECTED_NODE
from scheduler.sandbox.api import Api, Manifest
from scheduler.sandbox.stand_in import StandIn

_CLAIM = "PersistentVolumeClaim"


class Provisioner(StandIn):
    """Within a `with`, makes a volume for each claim of `driver` once a node is selected for it.

    On the nodes in `failing_nodes` provisioning fails.
    """

    def __init__(self, api: Api, driver: str = DRIVER) -> None:
        super().__init__(api, _CLAIM)
        self.failing_nodes: set[str] = set()
        self._driver = driver

    def _consider(self, claim: Manifest) -> None:
        node = claim["metadata"].get("annotations", {}).get(SELECTED_NODE)
        if not node or claim["spec"].get("volumeName"):
            return
        storage_class = self._api.get("StorageClass", claim["spec"].get("storageClassName", ""))
        if storage_class.get("provisioner") != self._driver:
            return
        if node in self.failing_nodes:
            self._give_back(claim["metadata"])
        else:
            self._api.create(provisioned_volume(claim, storage_class, self._api.get("Node", node)))

    def _give_back(self, metadata: Manifest) -> None:
        """Removing the annotation is how a provisioner asks for another node."""
        change = {
            "resourceVersion": metadata["resourceVersion"],
            "annotations": {SELECTED_NODE: None},
        }
        self._api.patch(_CLAIM, metadata["name"], {"metadata": change}, metadata["namespace"])
