"""What can be done for a pod whose volume no working node can reach. Berth never does it."""

import numpy as np
from msgspec.structs import replace

from scheduler import Claim, Cluster, Pod, Volume
from scheduler.model.node import UNREACHABLE
from scheduler.offline.diagnosis.obstacles import Obstacle, obstacles_of, unobstructed
from scheduler.offline.diagnosis.rehearsal import Rehearsal, Suggestion
from scheduler.offline.diagnosis.remedies import Remedies
from scheduler.offline.diagnosis.volumes import named_nodes, named_zones
from scheduler.offline.reading.pods import from_template
from scheduler.offline.reading.stand_ins import stand_in_for_volume
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.volumes.zone import full_reach, is_tying


def suggestions(pod: Pod, obstacles: list[Obstacle], simulation: Simulation) -> list[Suggestion]:
    """The ordinary remedies, unless a volume is lost. Then none of them would help."""
    cluster = simulation.cluster
    lost = [claim for claim in cluster.storage.claims_of(pod) if _is_lost(claim, cluster)]
    if not lost:
        return Remedies(simulation, pod).suggest(obstacles) or _as_a_last_resort(pod, simulation)
    returns = list(dict.fromkeys(filter(None, (way_back(claim, cluster) for claim in lost))))
    hopes = [Suggestion(returns, None, None, tried=False)] if returns else []
    return [*hopes, _starting_afresh(pod, lost, simulation)]


def way_back(claim: Claim, cluster: Cluster) -> str | None:
    volume = cluster.storage.volume_of(claim)
    if volume and (names := named_nodes(volume)):
        return f"bring {names[0]} back"
    zones = sorted(named_zones(volume)) if volume else []
    return f"add a node in zone {zones[0]}" if zones else None


def _is_lost(claim: Claim, cluster: Cluster) -> bool:
    if (volume := cluster.storage.volume_of(claim)) is None:
        return claim.lost
    nodes = (cluster.nodes[row] for row in np.flatnonzero(full_reach(volume, cluster)).tolist())
    keys = ({taint.key for taint in node.taints} for node in nodes)
    return is_tying(volume) and all(UNREACHABLE.key in each for each in keys)


def _as_a_last_resort(pod: Pod, simulation: Simulation) -> list[Suggestion]:
    """For a pod that nothing would let run beside its disk."""
    storage = simulation.cluster.storage
    volumes = ((claim, storage.volume_of(claim)) for claim in storage.claims_of(pod))
    tying = [claim for claim, volume in volumes if volume and is_tying(volume)]
    afresh = _starting_afresh(pod, tying, simulation) if tying else None
    return [afresh] if afresh and afresh.tried else []


def _starting_afresh(pod: Pod, lost: list[Claim], simulation: Simulation) -> Suggestion:
    """With whatever else it takes, if anything is enough."""
    cluster = simulation.cluster
    how = "with the pod" if pod.owner and pod.owner[0] == "StatefulSet" else "to make it anew"
    changes = [f"delete the claim {claim.key} {how}" for claim in lost]
    with simulation.trial():
        for claim in lost:
            spec = simulation.inventory.manifest(claim)["spec"] | {"volumeName": ""}
            if volume := cluster.storage.volume_of(claim):
                simulation.inventory.delete(Volume, volume.name)
            simulation.inventory.delete(Claim, claim.key)
            anew = from_template(Claim.kind, {"spec": spec}, claim.name, claim.namespace)
            simulation.inventory.put(anew)
        simulation.sync()
        for claim in cluster.storage.claims_of(pod):
            if not (claim.is_bound or cluster.storage.is_delayed(claim)):
                changes.append(f"provide a volume for the claim {claim.key}")
                stand_in_for_volume(claim, simulation.inventory)
        simulation.sync()
        obstacles = obstacles_of(pod, simulation, cluster.nodes.present)
        if (open_rows := unobstructed(obstacles, cluster.nodes.present)).any():
            found = [Rehearsal(pod, simulation).play([], cluster.nodes[int(open_rows.argmax())])]
        else:
            found = [*Remedies(simulation, pod).suggest(obstacles)]
    for more in filter(None, found):
        return replace(more, changes=changes + more.changes, loses_data=True)
    return Suggestion(changes, None, None, loses_data=True, tried=False)
