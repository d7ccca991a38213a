"""The places that a new leader reads from the cluster: from placeholders, and from StatefulSets."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler import Cluster, Placeholder, Pod, StatefulSet
from scheduler.plugins.keep_place.place import Place
from scheduler.plugins.keep_place.replicas import (
    CONDITION_TAINTS,
    controller_of,
    is_closed,
    reach_of,
    tying_claims,
)
from scheduler.plugins.keep_place.showing import priority_of

Manifest = dict[str, Any]
LONGEST_GAP = 128  # of ordinals without a pod or a claim, since `replicas` may be any number


class _Note(msgspec.Struct, rename="camel"):
    """What a placeholder says of its pod, beside the name and the requests."""

    claims: list[str]
    owner: tuple[str, str, str, str]  # API version, kind, name and UID
    scheduler_name: str
    priority: int
    priority_class_name: str


def note_of(place: Place) -> str:
    pod, shape = place.pod, place.pod.shape
    owner = pod.owner_version, *(pod.owner or ("", "")), pod.owner_uid
    names = [key.partition("/")[2] for key in place.claims]
    note = _Note(names, owner, shape.scheduler, pod.priority, shape.priority_class)
    return msgspec.json.encode(note).decode()


def pod_behind(placeholder: Placeholder, cluster: Cluster) -> Pod | None:
    """A StatefulSet's template tells the rest, such as labels and affinity."""
    try:
        note = msgspec.json.decode(placeholder.note, type=_Note)
    except msgspec.DecodeError:
        return None
    spec = {
        "containers": [{"name": "main", "resources": {"requests": placeholder.quantities}}],
        "volumes": [_volume(name) for name in note.claims],
        "schedulerName": note.scheduler_name,
        "priority": note.priority,
        "priorityClassName": note.priority_class_name,
    }
    bare = _pod(placeholder.pod_key, note.owner, {}, spec)
    owner = controller_of(bare, cluster)
    if not isinstance(owner, StatefulSet):
        return bare
    template = _template(owner)
    spec = template["spec"] | {"initContainers": None, "resources": None} | spec
    return _pod(bare.key, note.owner, template["metadata"], spec)


def missing_replicas(cluster: Cluster) -> Iterator[Pod]:
    """Those that a StatefulSet wants and has not made, or that wait for a node to come back."""
    pods, claims = cluster.objects(Pod), cluster.storage.claims
    for owner in cluster.objects(StatefulSet).values():
        gap = 0
        for ordinal in () if owner.terminating else owner.ordinals or ():
            name = f"{owner.name}-{ordinal}"
            own = [f"{template}-{name}" for template in owner.claim_templates]
            if pod := pods.get(f"{owner.namespace}/{name}"):
                if not (pod.node_name or pod.terminating) and _is_shut_out(pod, cluster):
                    yield pod
            elif any(f"{owner.namespace}/{claim}" in claims for claim in own) or not (own or gap):
                yield _from_template(owner, name, own, cluster)
                gap += not own  # its replicas all name the same claims
            elif (gap := gap + 1) > LONGEST_GAP:
                break


def node_for(pod: Pod, cluster: Cluster) -> str | None:
    """Where it fits: by choice where a disk of its own is still attached."""
    nodes, storage, reach = cluster.nodes, cluster.storage, reach_of(pod, cluster)
    attached = nodes.named(
        attachment.node_name
        for claim in storage.claims_of(pod)
        for attachment in storage.attachments_of.get(claim.volume_name, ())
    )
    patient = _tolerating_conditions(pod, cluster)
    for trying, among in ((patient, reach & attached), (pod, reach), (patient, reach)):
        with cluster.trial():
            if among.any() and (node := cluster.try_to_place(trying, among)):
                return node.name
    return None


def _is_shut_out(pod: Pod, cluster: Cluster) -> bool:
    rows = reach_of(pod, cluster).nonzero()[0].tolist() if tying_claims(pod, cluster) else []
    return bool(rows) and all(is_closed(cluster.nodes[row], pod) for row in rows)


def _tolerating_conditions(pod: Pod, cluster: Cluster) -> Pod:
    keys = ("unschedulable", "not-ready", "unreachable")
    tolerations = [{"key": CONDITION_TAINTS + key, "operator": "Exists"} for key in keys]
    more = _pod(pod.key, ("", "", "", ""), {}, {"tolerations": tolerations}).shape.tolerations
    return replace(
        pod, shape=dataclasses.replace(pod.shape, tolerations=pod.shape.tolerations + more)
    )


def _from_template(owner: StatefulSet, name: str, claims: list[str], cluster: Cluster) -> Pod:
    """Without what would be made along with the pod, since that cannot be judged before."""
    template = _template(owner)
    spec = template["spec"]
    named = (each.get("persistentVolumeClaim") or {} for each in spec.get("volumes") or ())
    wanted = [*claims, *(source.get("claimName", "") for source in named if source)]
    existing = [claim for claim in wanted if f"{owner.namespace}/{claim}" in cluster.storage.claims]
    spec["volumes"], spec["resourceClaims"] = [_volume(claim) for claim in existing], None
    spec["priority"] = priority_of(spec.get("priorityClassName", ""), cluster)
    for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        resources = container.get("resources") or {}  # a pod's requests default to its limits
        resources["requests"] = (resources.get("limits") or {}) | (resources.get("requests") or {})
    reference = owner.api_version, owner.kind, owner.name, owner.uid
    return _pod(f"{owner.namespace}/{name}", reference, template["metadata"], spec)


def _template(owner: StatefulSet) -> Manifest:
    template = msgspec.json.decode(owner.template) or {}
    return {part: template.get(part) or {} for part in ("metadata", "spec")}


def _volume(claim_name: str) -> Manifest:
    return {"persistentVolumeClaim": {"claimName": claim_name}}


def _pod(key: str, owner: tuple[str, ...], template: Manifest, spec: Manifest) -> Pod:
    namespace, _, name = key.partition("/")
    reference = dict(zip(("apiVersion", "kind", "name", "uid"), owner, strict=True))
    metadata = {"name": name, "namespace": namespace, "uid": f"the successor of {key}"}
    more = {"labels": template.get("labels"), "ownerReferences": [reference | {"controller": True}]}
    return Pod.decode(msgspec.json.encode({"metadata": metadata | more, "spec": spec}))
