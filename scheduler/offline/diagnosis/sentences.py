"""The real obstacle to a pod, in one sentence."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import asdict

from scheduler import Cause, Claim, Cluster, Node, Pod, Volume
from scheduler.containers.arrays import Mask
from scheduler.model.node import CORDON
from scheduler.offline.diagnosis.obstacles import Obstacle, by_obstacles, unobstructed
from scheduler.offline.diagnosis.volumes import named_nodes, named_zones, volume_links, zones_of
from scheduler.offline.records import amount, resource_name, some
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.node_affinity import NodeAffinity
from scheduler.plugins.taints import TaintToleration
from scheduler.plugins.volumes.zone import full_reach

_MOST_GROUPS = 3
_OF_A_CLAIM = {
    "missing": "Its claim {claim} does not exist",
    "being deleted": "Its claim {claim} is being deleted",
    "its volume is missing": "Its claim {claim} is bound to the volume {volume}, which is gone",
    "its class is missing": "Its claim {claim} asks for the StorageClass {storage_class}, which "
    "does not exist",
    "unbound": "Its claim {claim} has no volume yet, and no scheduler can give it one",
}
_ILLNESS = {
    "node.kubernetes.io/unreachable": "is unreachable",
    "node.kubernetes.io/not-ready": "is not ready",
}


def diagnose(pod: Pod, obstacles: list[Obstacle], cluster: Cluster) -> str | None:
    """None if some node would take it."""
    nodes = cluster.nodes
    if not nodes.count:
        return "The cluster has no node."
    if unobstructed(obstacles, nodes.present).any():
        return None
    for link in volume_links(pod, cluster):
        if sentence := _OF_A_CLAIM.get(link.state):
            return f"{sentence.format(**asdict(link))}."
    for claim, volume in unreachable_volumes(pod, cluster):
        return f"The volume of its claim {claim.name} {whereabouts(volume)}."
    if outright := next((each for each in obstacles if each.is_outright), None):
        return f"No node can take it: {outright.refusal.reason}."
    among, volumes = nodes.present, [volume for _, volume in _volumes(pod, cluster)]
    for volume in volumes:
        among = among & full_reach(volume, cluster)
    if not among.any():
        return f"No node can reach all of its volumes, {some([v.name for v in volumes])}."
    opening = _tie(volumes, among, cluster)
    selected = unobstructed(
        [each for each in obstacles if isinstance(each.plugin, NodeAffinity)], among
    )
    if not (selected.any() or opening):
        return f"No node matches its {_selector(pod)}."
    clauses = list(_clauses(pod, obstacles, selected if selected.any() else among, cluster))
    if not opening and np.count_nonzero(selected) < nodes.count:
        opening = f"Its {_selector(pod)} leaves it {np.count_nonzero(selected)} node(s), and"
    return f"{opening or 'No node takes it:'} {'; '.join(clauses)}."


def unreachable_volumes(pod: Pod, cluster: Cluster) -> Iterator[tuple[Claim, Volume]]:
    return (pair for pair in _volumes(pod, cluster) if not full_reach(pair[1], cluster).any())


def missing_sources(pod: Pod, simulation: Simulation) -> Iterator[str]:
    """No scheduler waits for a source, so the pod gets a node and then no volume."""
    storage, inventory = simulation.cluster.storage, simulation.inventory
    for claim in storage.claims_of(pod):
        if (source := claim.source) and not claim.volume_name and storage.lacks(source):
            original = f"the {source.kind} {source.key}"
            if not inventory.does_without(inventory.kind(source.kind)):
                yield f"Its claim {claim.name} is to be a copy of {original}, which was not found."


def whereabouts(volume: Volume) -> str:
    """Of one that no node can reach."""
    if names := named_nodes(volume):
        return f"is on the node {some(names)}, which is gone"
    if zones := named_zones(volume):
        return f"is in zone {some(sorted(zones))}, where no node can reach it"
    return "has a node affinity that no node matches"


def _volumes(pod: Pod, cluster: Cluster) -> list[tuple[Claim, Volume]]:
    storage = cluster.storage
    return [(c, volume) for c in storage.claims_of(pod) if (volume := storage.volume_of(c))]


def _tie(volumes: list[Volume], among: Mask, cluster: Cluster) -> str:
    nodes, count = cluster.nodes, int(np.count_nonzero(among))
    if not volumes or (count == nodes.count and not any(map(named_nodes, volumes))):
        return ""
    tightest = min(volumes, key=lambda volume: np.count_nonzero(full_reach(volume, cluster)))
    if named_zones(tightest) and not named_nodes(tightest):
        return f"Its volume {tightest.name} is in zone {some(zones_of(tightest, cluster))}, where"
    names = sorted(nodes[row].name for row in np.flatnonzero(among).tolist())
    return f"Its volume {tightest.name} ties it to {some(names)}, and"


def _selector(pod: Pod) -> str:
    labels = (f"{need.key}={need.values[0]}" for need in pod.shape.required_labels.requirements)
    given = ",".join(labels)
    return (
        f"node selector ({given})"
        if given and not pod.shape.affinity.nodes.keys()
        else "node affinity"
    )


def _clauses(pod: Pod, obstacles: list[Obstacle], among: Mask, cluster: Cluster) -> Iterator[str]:
    """About the node that lacks least, of each set with the same obstacles."""
    nodes = cluster.nodes
    groups = by_obstacles(obstacles, among)
    groups.sort(key=lambda group: (len(group[0]), any(o.cause is not Cause.ROOM for o in group[0])))
    for held, mask in groups[:_MOST_GROUPS]:
        rows = best = np.flatnonzero(mask)
        for name in filter(None, (each.refusal.short_of for each in held)):
            free = nodes.resource(name).free[best]
            best = best[free == free.max()]
        row = int(best[0])
        phrases = dict.fromkeys(_phrase(each, pod, nodes[row], cluster) for each in held)
        alike = f" (and {len(rows) - 1:,} more alike)" if len(rows) > 1 else ""
        yield f"{nodes[row].name} {' and '.join(phrases)}{alike}"
    if others := sum(np.count_nonzero(rows) for _, rows in groups[_MOST_GROUPS:]):
        yield f"{others:,} more node(s) have other obstacles"


def _phrase(obstacle: Obstacle, pod: Pod, node: Node, cluster: Cluster) -> str:
    refusal, row = obstacle.refusal, cluster.nodes.rows[cluster.nodes.index(node.name)]
    if resource := refusal.short_of:
        lacking = amount(resource, pod.requests[resource] - row.free(resource))
        held = ", counting room that is held for other pods" if row.held else ""
        return f"lacks {lacking} {resource_name(resource)}{held}"
    if isinstance(obstacle.plugin, TaintToleration):
        return _taints(pod, node)
    if isinstance(obstacle.plugin, NodeAffinity):
        return f"does not match its {_selector(pod)}"
    phrase = refusal.phrase or f'is refused by {obstacle.plugin.name} ("{refusal.reason}")'
    return f"{phrase}, by the rule {refusal.rule}" if refusal.rule else phrase


def _taints(pod: Pod, node: Node) -> str:
    barring: Sequence[str] = [
        "is cordoned"
        if taint.key == CORDON.key
        else _ILLNESS.get(taint.key)
        or f"has the taint {taint.key}{'=' * bool(taint.value)}{taint.value}"
        for taint in node.taints
        if taint.is_hard and not pod.tolerates(taint)
    ]
    return " and ".join(dict.fromkeys(barring))
