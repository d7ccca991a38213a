"""What a drain would lose for good, unless the user has agreed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec
import numpy as np

from scheduler import Claim, Node, Pod, Volume
from scheduler.memory.server import Json, Manifest
from scheduler.offline.diagnosis.volumes import named_nodes
from scheduler.offline.questions.audit.storage import place_of_data
from scheduler.offline.questions.drain_plan.options import Options
from scheduler.offline.records import some
from scheduler.offline.simulation.outages import Blocked, to_evict
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.make_way.movable import SAFE_TO_EVICT
from scheduler.plugins.volumes.zone import full_reach

_OF_A_ZONE = re.compile("zone|region")
LEAVES_HOST_PATH = "a StatefulSet's pod would leave its data in {} behind, so a drain needs --force"


def loss_by_eviction(pod: Pod, json: Json, options: Options) -> str | None:
    """Wherever it goes next."""
    if not is_alive(pod):
        return None
    if not (pod.owner or options.force):
        return "a pod that has no controller would be lost, so a drain needs --force"
    if options.delete_emptydir_data or not pod.has_node_files:
        return None
    if pod.annotations.get(SAFE_TO_EVICT) == "true":
        return None
    sources = (volume.get("emptyDir") for volume in _volumes(json))
    if any(source is not None and not source.get("medium") for source in sources):
        return "the files in an emptyDir would be lost, so a drain needs --delete-emptydir-data"
    return None


def host_path_data(pod: Pod, json: Json, options: Options) -> str:
    """Where it has data that it would miss on another node; empty if nowhere."""
    if options.force or not (pod.has_node_files and pod.owner and pod.owner[0] == "StatefulSet"):
        return ""
    on_host = (volume for volume in _volumes(json) if volume.get("hostPath") is not None)
    return some(list(filter(None, map(place_of_data, on_host))))


def _volumes(json: Json) -> Sequence[Manifest]:
    return msgspec.json.decode(json)["spec"].get("volumes") or ()


class DataLoss:
    def __init__(self, simulation: Simulation, options: Options) -> None:
        self._simulation, self._inventory, self._options = simulation, simulation.inventory, options

    def on(self, node: Node) -> list[Blocked]:
        found: dict[str, list[str]] = defaultdict(list)
        pods = to_evict(node, self._simulation)
        for pod in (pod for pod in pods if pod.has_node_files or not pod.owner):
            if why := loss_by_eviction(pod, self._inventory.json(pod), self._options):
                found[why].append(pod.key)
        if self._options.replace and (volumes := self._local_data(node)):
            claims = {volume.claim_key for volume in volumes}
            data = some(sorted(f"{each.claim_key} (volume {each.name})" for each in volumes), 10)
            found[f"replacing it would lose the local data of the claim {data}"] = [
                pod.key for pod in pods if any(use.key in claims for use in pod.claims)
            ]
        return [Blocked(node.name, None, sorted(keys), why) for why, keys in found.items()]

    def _local_data(self, node: Node) -> list[Volume]:
        """But for ephemeral volumes, which go with their pods in any case."""
        storage = self._simulation.cluster.storage
        found = {volume.claim_key: volume for volume in self._local_volumes.get(node.name, ())}
        for use in (use for pod in self._simulation.bound_to([node]) for use in pod.claims):
            volume = storage.volume_of(claim) if (claim := storage.claims.get(use.key)) else None
            if use.is_ephemeral:
                found.pop(use.key, None)
            elif volume and not volume.disk:  # a hostPath need not say which node has it
                spec = self._inventory.manifest(volume)["spec"]
                found |= {use.key: volume} if spec.get("hostPath") or spec.get("local") else {}
        return list(found.values())

    @cached_property
    def _local_volumes(self) -> dict[str, list[Volume]]:
        """Those that are bound, by the node's name."""
        found: dict[str, list[Volume]] = defaultdict(list)
        storage = self._simulation.cluster.storage
        for volume in self._inventory.all(Volume):
            claim = storage.claims.get(volume.claim_key)
            if volume.is_for(claim) if claim else volume.claim_key and self._inventory.lacks(Claim):
                for name in self._homes(volume):
                    found[name].append(volume)
        return found

    def _homes(self, volume: Volume) -> Iterator[str]:
        """A zone's disk is no local one, even if the zone has a single node."""
        cluster, is_named = self._simulation.cluster, bool(named_nodes(volume))
        if is_named or not all(map(_OF_A_ZONE.search, volume.nodes.keys())):
            rows = np.flatnonzero(full_reach(volume, cluster)).tolist()
            if is_named or (len(rows) == 1 and cluster.nodes.count > 1):
                yield from (cluster.nodes[row].name for row in rows)
