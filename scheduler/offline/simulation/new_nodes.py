"""Adding copies of a node, as it was when it was new."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from scheduler.memory.server import Manifest
from scheduler.model import Node
from scheduler.model.csi import NodeDrivers, StorageCapacity
from scheduler.model.node import HOSTNAME
from scheduler.model.storage import Volume
from scheduler.offline.reading import Inventory
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.daemons import target_node
from scheduler.plugins.devices.model.slices import ResourceSlice

# Of a node's state, and not of its kind.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "karpenter.sh/disrupt",
    "ToBeDeleted",
    "DeletionCandidate",
)


def add_copies(model: Node, how_many: int, simulation: Simulation) -> list[str]:
    """Returns their names. A node's DaemonSets are on it before any other pod is."""
    inventory, controllers = simulation.inventory, simulation.controllers
    numbered = (f"{model.name}-copy-{number}" for number in count(1))
    names = list(islice((name for name in numbered if not inventory.has(Node, name)), how_many))
    originals = list(_belongings(model, inventory))
    own_names = {model.name, model.labels.get(HOSTNAME, model.name)}
    for name in names:
        for original in originals:
            given = original["metadata"]
            copy = _renamed(original, own_names, name)
            title = name if given["name"] == model.name else f"{given['name']}-{name}"
            kept = {
                key: copy["metadata"][key]
                for key in given.keys() & {"namespace", "labels", "annotations"}
            }
            inventory.put(copy | {"metadata": {**kept, "name": title}})
    for daemons in controllers.daemon_sets() if names else ():
        for pod in filter(None, map(simulation.pod, controllers.cover(daemons, names))):
            inventory.bind(pod, target_node(pod))
    return names


def _belongings(model: Node, inventory: Inventory) -> Iterator[Manifest]:
    """The node as it was when new, and what its drivers publish about it."""
    node = inventory.manifest(model)
    taints = (node.get("spec") or {}).get("taints") or ()
    node["spec"] = {"taints": [t for t in taints if not t["key"].startswith(_PASSING_TAINTS)]}
    node["status"] = {"allocatable": (node.get("status") or {}).get("allocatable")}
    node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    node["status"]["declaredFeatures"] = (inventory.manifest(model).get("status") or {}).get(
        "declaredFeatures"
    )
    yield node
    if drivers := inventory.find(NodeDrivers, model.name):
        yield drivers
    own_names = {model.name, model.labels.get(HOSTNAME, model.name)}

    def is_its_own(item: Volume | StorageCapacity) -> bool:
        needs = (need for term in item.nodes.terms for need in term.requirements)
        return any(own_names.intersection(need.values) for need in needs)

    volumes = list(filter(is_its_own, inventory.all(Volume)))
    for pool in filter(is_its_own, inventory.all(StorageCapacity)):
        used = sum(volume.size for volume in volumes if volume.storage_class == pool.storage_class)
        sizes = {"capacity": pool.capacity, "maximumVolumeSize": pool.largest_volume}
        yield inventory.manifest(pool) | {
            k: str(n + used) for k, n in sizes.items() if n is not None
        }
    for manifest in map(inventory.manifest, inventory.all(ResourceSlice)):
        if manifest["spec"].get("nodeName") == model.name:
            manifest["spec"]["pool"]["name"] = model.name
            yield manifest


def _renamed(value: Any, old: set[str], new: str) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, old, new) for item in value]
    return new if value in old else value
