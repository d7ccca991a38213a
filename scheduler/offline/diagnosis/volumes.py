"""Where a pod's volumes tie it."""

import re
from collections.abc import Iterator

import numpy as np

from scheduler import Claim, Cluster, Pod, Volume
from scheduler.model.node import BETA_ZONE, ZONE
from scheduler.offline.records import Record, zone_of
from scheduler.plugins.volumes.zone import full_reach

_NAMES_A_NODE = re.compile(r"(host|hostname|node|nodename|node-name|nodeid|metadata\.name)$", re.I)


class VolumeLink(Record):
    claim: str
    state: str
    storage_class: str | None = None
    volume: str | None = None
    zones: list[str] | None = None  # None if the volume does not exist yet
    nodes: int | None = None  # how many can reach it


def zones_of(volume: Volume, cluster: Cluster) -> list[str]:
    """Where it can be used; for want of any node there, the zones that it names."""

    def find() -> list[str]:
        rows = np.flatnonzero(full_reach(volume, cluster)).tolist()
        return sorted({zone_of(cluster.nodes[row]) for row in rows} - {""} or named_zones(volume))

    return cluster.nodes.cached((zones_of, volume.nodes, *_labelled_zones(volume)), find)


def volume_links(pod: Pod, cluster: Cluster) -> Iterator[VolumeLink]:
    storage = cluster.storage
    for use in pod.claims:
        if (claim := storage.claims.get(use.key)) is None:
            yield VolumeLink(claim=use.name, state="missing")
            continue
        link = VolumeLink(
            claim=use.name,
            state=_state(claim, cluster),
            storage_class=claim.storage_class or None,
            volume=claim.volume_name or None,
        )
        if volume := storage.volume_of(claim):
            link.volume, link.zones = volume.name, zones_of(volume, cluster)
            link.nodes = int(np.count_nonzero(full_reach(volume, cluster)))
        yield link


def _state(claim: Claim, cluster: Cluster) -> str:
    storage = cluster.storage
    if claim.terminating:
        return "being deleted"
    if claim.lost or (claim.volume_name and not storage.volume_of(claim)):
        return "its volume is missing"
    if claim.is_bound:
        return "bound"
    if claim.storage_class and claim.storage_class not in storage.classes:
        return "its class is missing"
    if claim.selected_node:
        return f"being provisioned on {claim.selected_node}"
    return "waits for its pod's node" if storage.is_delayed(claim) else "unbound"


def _labelled_zones(volume: Volume) -> list[str]:
    listed = volume.labels.get(ZONE) or volume.labels.get(BETA_ZONE)
    return listed.split("__") if listed else []


def named_zones(volume: Volume) -> set[str]:
    needs = (need for term in volume.nodes.terms for need in term.requirements)
    zonal = (need for need in needs if need.key.endswith("/zone") and need.operator == "In")
    return {*_labelled_zones(volume), *(zone for need in zonal for zone in need.values)}


def named_nodes(volume: Volume) -> list[str]:
    """By its hostname, or by a driver's own label such as openebs.io/nodename."""
    needs = (need for term in volume.nodes.terms for need in term.requirements)
    naming = (need for need in needs if need.operator == "In" and _NAMES_A_NODE.search(need.key))
    return sorted({name for need in naming for name in need.values})
