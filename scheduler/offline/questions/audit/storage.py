"""Volumes and devices that are not where, or not whose, they should be."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from scheduler import Node, Pod, Volume
from scheduler.memory.server import MADE_UID, Manifest
from scheduler.offline.diagnosis.devices import abandoned_claims, freeing
from scheduler.offline.diagnosis.lost_volumes import way_back
from scheduler.offline.diagnosis.sentences import whereabouts
from scheduler.offline.diagnosis.volumes import named_nodes, named_zones
from scheduler.offline.questions.audit.findings import Finding, Subject, finding
from scheduler.offline.reading.kinds import PROVISIONED_BY
from scheduler.offline.records import some
from scheduler.offline.simulation.workloads.base import Workload
from scheduler.offline.simulation.workloads.stateful import StatefulPods
from scheduler.plugins.volumes.zone import full_reach, is_tying

_PROVISIONER = "local-volume-provisioner"  # then its node's name and UID
# Of a volume that holds nothing which a pod would miss.
_PASSING = re.compile(
    r"(^|-)(te?mp(dir)?|cache|scratch|conf(ig)?|logs?|run|shm|sock(et)?s?|certs?|tls|bin|plugins"
    r"|home|localtime|timezone|istio|linkerd)($|-)"
)
_HOLDS_DATA = (None, "", "Directory", "DirectoryOrCreate", "BlockDevice")


def unreachable_volumes(subject: Subject) -> Iterator[Finding]:
    cluster, storage = subject.cluster, subject.cluster.storage
    for claim in subject.track(list(storage.claims.values()), "Reaching volumes"):
        volume = storage.volume_of(claim)
        if not (volume or claim.volume_name) or (volume and full_reach(volume, cluster).any()):
            continue
        if not subject.reports("unreachable-volume", claim):
            continue
        nodes = named_nodes(volume) if volume else []
        zones = sorted(named_zones(volume)) if volume and not nodes else []
        yield finding(
            "unreachable-volume",
            f"The volume of the claim {claim.key} {whereabouts(volume) if volume else 'is gone'}.",
            subject.users.get(claim.key, ()),
            [
                *filter(None, [way_back(claim, cluster)]),
                f"delete the claim {claim.key} (THIS LOSES DATA)",
            ],
            nodes=nodes,
            zone=zones[0] if zones else None,
            claims=[claim.key],
        )


def stale_volumes(subject: Subject) -> Iterator[Finding]:
    """A node that is made again under its name has new disks, but matches the old volumes."""
    on_path: dict[tuple[str, str], list[Volume]] = defaultdict(list)
    for volume in filter(is_tying, subject.cluster.storage.volumes.values()):
        rows = full_reach(volume, subject.cluster).nonzero()[0]
        if len(rows) != 1:
            continue
        node, manifest = subject.cluster.nodes[int(rows[0])], subject.inventory.manifest(volume)
        spec = manifest["spec"]
        if path := (spec.get("local") or spec.get("hostPath") or {}).get("path"):
            on_path[node.name, posixpath.normpath(path)].append(volume)
        if _is_of_an_earlier(node, manifest["metadata"]):
            message = (
                f"The volume {volume.name} was made on an earlier node called {node.name}, so its "
                "data may be gone, and its path empty or another's."
            )
            remedy = (
                "unless the disk has survived, delete the volume and its claim (THIS LOSES DATA)"
            )
            yield from _about_volumes([volume], node.name, message, remedy, subject)
    for (name, path), volumes in on_path.items():
        if len(volumes) > 1:
            names = some(sorted(volume.name for volume in volumes))
            message = f"The volumes {names} are all {path} on {name}, so their pods share files."
            remedy = "find out whose data is there, and give the other claims new volumes"
            yield from _about_volumes(volumes, name, message, remedy, subject)


def _is_of_an_earlier(node: Node, metadata: Manifest) -> bool:
    owners = metadata.get("ownerReferences") or ()
    uids = [o.get("uid") for o in owners if (o.get("kind"), o.get("name")) == ("Node", node.name)]
    made_by = (metadata.get("annotations") or {}).get(PROVISIONED_BY) or ""
    if made_by.startswith(prefix := f"{_PROVISIONER}-{node.name}-"):
        uids.append(made_by.removeprefix(prefix))
    return any(uid and uid != node.uid for uid in uids) and not MADE_UID.fullmatch(node.uid)


def _about_volumes(
    volumes: list[Volume], node_name: str, message: str, remedy: str, subject: Subject
) -> Iterator[Finding]:
    claims = [subject.cluster.storage.claims.get(volume.claim_key) for volume in volumes]
    if any(subject.reports("stale-volume", c or v) for c, v in zip(claims, volumes, strict=True)):
        keys = sorted(claim.key for claim in claims if claim)
        pods = [pod for key in keys for pod in subject.users.get(key, ())]
        yield finding("stale-volume", message, pods, [remedy], nodes=[node_name], claims=keys)


def unclaimed_data(subject: Subject) -> Iterator[Finding]:
    sets: dict[Workload, list[Pod]] = defaultdict(list)
    for pod in subject.running:
        if pod.has_node_files and all(use.is_ephemeral for use in pod.claims):
            workload, selector = subject.simulation.controllers.of(pod), pod.shape.node_selector
            is_tied = selector.keys() and subject.cluster.nodes.matching(selector).sum() == 1
            if isinstance(workload, StatefulPods) and not (is_tied or workload.pinned_to):
                sets[workload].append(pod)
    for workload, pods in sets.items():
        volumes = subject.inventory.manifest(pods[0])["spec"].get("volumes") or ()
        places = list(filter(None, map(place_of_data, volumes)))
        if places and (pods := [pod for pod in pods if subject.reports("unclaimed-data", pod)]):
            yield finding(
                "unclaimed-data",
                f"{workload.name} has no claim, and keeps files in {some(places)}. Nothing ties a "
                "pod to its node, so one that is made again may start without them.",
                pods,
                ["give it volumeClaimTemplates, with a class of local volumes if need be"],
            )


def place_of_data(volume: Manifest) -> str | None:
    name, on_host, empty = volume.get("name", ""), volume.get("hostPath"), volume.get("emptyDir")
    if _PASSING.search(name) and "data" not in name.split("-"):
        return None
    if on_host is not None and on_host.get("type") in _HOLDS_DATA:
        return f"the hostPath {name}"
    return f"the emptyDir {name}" if empty is not None and not empty.get("medium") else None


def held_devices(subject: Subject) -> Iterator[Finding]:
    for claim in abandoned_claims(subject.inventory):
        if claim.allocation and subject.reports("held-device", claim):
            devices = some(["/".join(result.device) for result in claim.allocation.results])
            whom = some([consumer.name for consumer in claim.reserved_for]) or "a pod"
            message = f"The ResourceClaim {claim.key} holds {devices} for {whom}, which is gone."
            remedy = freeing(claim, subject.inventory).text
            yield finding("held-device", message, (), [remedy], claims=[claim.key])
