"""Making a pod, with the claims that belong to it."""

from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.memory.server import Json, Manifest, Refused
from scheduler.model import Node, Pod, decode
from scheduler.model.storage import Claim
from scheduler.offline.reading.defaults import admit
from scheduler.offline.reading.inventory import Inventory

MAX_NEW_PODS = 200_000


def create_pod(manifest: Manifest, inventory: Inventory) -> Pod:
    """Of a manifest that is complete. Raises Refused."""
    if inventory.admission.has_rules(manifest["metadata"]["namespace"]):
        json = msgspec.json.encode(manifest)
        inventory.admission.require(decode(Pod, json), json)
    key = inventory.put(manifest).key
    _create_claims(inventory.objects(Pod)[key], manifest, inventory)
    return inventory.objects(Pod)[key]


def create_copy(old: Pod, json: Json, node_name: str, inventory: Inventory) -> Pod:
    """Of a pod that was deleted. Moving it does not cure one that was unready on a sound node."""
    is_ill = old.unready and not (old.terminating or old.finished)
    if is_ill and (node := inventory.get(Node, old.node_name)):
        is_ill = node.ready
    devices = tuple(use._replace(key="") if use.template else use for use in old.resource_claims)
    copy = replace(
        old,
        uid=inventory.new_uid(Pod, old.key),
        node_name=node_name,
        nominated_node="",
        phase=old.phase if is_ill else "Pending",
        created=inventory.now,
        started=0.0,
        terminating=False,
        preempted=False,
        unready=is_ill,
        unscheduled=None,
        resource_claims=devices,
        extended_resource_claim="",
    )
    pod = inventory.restate(copy, json)
    if devices or any(use.is_ephemeral for use in pod.claims):
        _create_claims(pod, msgspec.json.decode(json), inventory)
    return inventory.objects(Pod)[pod.key]


def _create_claims(pod: Pod, manifest: Manifest, inventory: Inventory) -> None:
    for volume in manifest["spec"].get("volumes") or ():
        name = f"{pod.name}-{volume.get('name')}"
        if volume.get("ephemeral") and not inventory.has(Claim, f"{pod.namespace}/{name}"):
            template = volume["ephemeral"].get("volumeClaimTemplate", {})
            claim = from_template("PersistentVolumeClaim", template, name, pod.namespace)
            try:
                admit(owned_by(claim, "Pod", pod.name, pod.uid), inventory)
            except Refused as refusal:  # the pod is made all the same, and waits
                inventory.note(f"The claim {pod.namespace}/{name} is not made: {refusal}")
    inventory.claim_controller.sync()  # at once, since pods queue in the order of their versions


def require_within_limit(more: int, inventory: Inventory) -> None:
    before = inventory.wanted_pods
    if before + more > MAX_NEW_PODS:
        raise ValueError(f"this makes more than the limit of {MAX_NEW_PODS:,} new pods")
    inventory.wanted_pods += max(more, 0)
    inventory.on_undo(partial(setattr, inventory, "wanted_pods", before))


def unscheduled(manifest: Manifest) -> Manifest:
    """Turns a stored pod back into what its controller asked for."""
    for field in ("uid", "creationTimestamp", "deletionTimestamp"):
        manifest["metadata"].pop(field, None)
    manifest["spec"].pop("nodeName", None)
    manifest.pop("status", None)
    return manifest | {"kind": Pod.kind}


def from_template(kind: str, template: Manifest, name: str, namespace: str) -> Manifest:
    copy = copied(template)
    given = copy.get("metadata", {})
    metadata = {field: given.get(field, {}) for field in ("labels", "annotations")}
    metadata |= {"name": name, "namespace": namespace}
    return {"kind": kind, "metadata": metadata, "spec": copy.get("spec", {})}


def owned_by(manifest: Manifest, kind: str, name: str, uid: str) -> Manifest:
    reference = {"kind": kind, "name": name, "uid": uid, "controller": True}
    manifest["metadata"]["ownerReferences"] = [reference]
    return manifest


def copied(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
