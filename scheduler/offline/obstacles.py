"""Everything that stands between a pod and each node, and where its volumes tie it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.containers.arrays import Mask, without
from scheduler.errors import UserError
from scheduler.framework.answers import Cause, Refusal
from scheduler.framework.plugin import PluginError
from scheduler.framework.profile import Profile
from scheduler.framework.verdict import cause_of
from scheduler.model import Node, Pod
from scheduler.model.node import BETA_ZONE, ZONE
from scheduler.model.storage import Claim, Volume
from scheduler.plugins.volumes.zone import full_reach
from scheduler.state.cluster import Cluster

_NAMES_A_NODE = re.compile(r"(host|hostname|node|nodename|node-name|nodeid|metadata\.name)$", re.I)


class Record(msgspec.Struct, rename="camel"):
    """A part of a command's answer, as `-o json` prints it."""


class Obstacle(NamedTuple):
    plugin: str
    refusal: Refusal
    cause: Cause
    is_outright: bool = False  # it is about the pod, and no node was looked at


class VolumeLink(Record):
    claim: str
    state: str
    storage_class: str | None = None
    volume: str | None = None
    zones: list[str] | None = None  # None if the volume does not exist yet
    nodes: int | None = None  # how many can reach it


def some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def zone_of(node: Node) -> str:
    return node.labels.get(ZONE) or node.labels.get(BETA_ZONE, "")


def obstacles_of(pod: Pod, profile: Profile, among: Mask) -> list[Obstacle]:
    """Unlike a decision, this goes on past a plugin that rejects the pod outright."""
    found, plugins = [], list(profile.plugins)
    try:
        while (verdict := profile.run_filters(pod, among, thorough=True, only=plugins)).rejection:
            plugin, reject = verdict.rejection
            refusal = Refusal(among, reject.reason, False)
            found.append(Obstacle(plugin.name, refusal, type(plugin).cause, is_outright=True))
            plugins.remove(plugin)
    except PluginError as error:
        raise UserError(f"pod {pod.key}: {error}") from error
    finally:
        profile.forget(pod)
    for plugin, refusal in verdict.refusals:
        if not refusal.last_resort and (refusal.rows & among).any():
            found.append(Obstacle(plugin.name, refusal, cause_of(plugin, refusal)))
    return found


def unobstructed(obstacles: list[Obstacle], among: Mask) -> Mask:
    for obstacle in obstacles:
        among = among & ~obstacle.refusal.rows
    return among


def by_obstacles(obstacles: list[Obstacle], among: Mask) -> list[tuple[list[Obstacle], list[int]]]:
    """Nodes with the same obstacles; first those with the fewest, then the larger groups."""
    groups: list[tuple[tuple[int, ...], Mask]] = [((), among)] if among.any() else []
    for index, (_, refusal, *_) in enumerate(obstacles):
        halves = [((*held, index), rows & refusal.rows) for held, rows in groups]
        halves += [(held, without(rows, refusal.rows)) for held, rows in groups]
        groups = [(held, rows) for held, rows in halves if rows.any()]
    listed = [(held, np.flatnonzero(rows).tolist()) for held, rows in groups]
    listed.sort(key=lambda pair: (len(pair[0]), -len(pair[1]), pair[0]))
    return [([obstacles[index] for index in held], rows) for held, rows in listed]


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
