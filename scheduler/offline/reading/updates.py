"""Applying a workload over the one of its name, and what autoscalers make of its size."""

import re
from collections.abc import Iterator

from scheduler.memory.server import Manifest, Refused
from scheduler.model.disks import CLAIM_FIELDS
from scheduler.model.resource import select, selection
from scheduler.model.storage import Claim
from scheduler.offline.reading.claims import grow_claim, size_in
from scheduler.offline.reading.files import Origin
from scheduler.offline.reading.inventory import Inventory, Update, WorkloadName
from scheduler.offline.reading.kinds import Autoscaler
from scheduler.offline.reading.templates import (
    DIGEST,
    could_have_made,
    digest,
    have_same_template,
    template_of,
)

_SCALABLE = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


def record_update(
    name: WorkloadName,
    manifest: Manifest,
    whole_template: object,
    inventory: Inventory,
    source: WorkloadName | None = None,
) -> None:
    """Completes a checked manifest from the object that it is about to replace. Raises Refused."""
    metadata, spec = manifest["metadata"], manifest.get("spec", {})
    if template_of(manifest) is None:
        raise ValueError("spec.template is missing")
    if min(spec.get("replicas", 0), spec.get("parallelism", 0)) < 0:
        raise ValueError("the number of replicas is negative")
    metadata.setdefault("annotations", {}).setdefault(DIGEST, digest(whole_template))
    earlier = inventory.find(name.kind, name.key) or {"metadata": {}}
    # It is the same object to its pods, and an autoscaler's number of replicas stays.
    metadata |= {key: earlier["metadata"][key] for key in {"uid"} & earlier["metadata"].keys()}
    if "replicas" in (earlier.get("spec") or {}):
        spec.setdefault("replicas", earlier["spec"]["replicas"])
    if name.kind == "Job" and "status" in earlier:
        manifest["status"] = earlier["status"]
    if first := inventory.updates.get(name):  # several files have it, and the last one counts
        earlier = first.earlier or earlier
    has_changed = None
    if template_of(earlier) and source is None:
        for field in _fixed_and_changed(name.kind, earlier["spec"], spec):
            raise Refused(422, f"spec.{field} of a {name.kind} cannot be changed")
        has_changed = name.kind != "Job" and not have_same_template(earlier, manifest)
    elif source and name.kind == "StatefulSet":  # its operator resizes the claims
        _grow_claims(name, spec, inventory)
    inventory.updates[name] = Update(earlier if template_of(earlier) else None, has_changed, source)


def autoscale(written: dict[str, Origin], inventory: Inventory) -> None:
    """Load is not known, so each only raises its workload to the minimum. `written` is by key."""
    for scaler in inventory.all(Autoscaler):
        kind, origin = scaler.get("spec.scaleTargetRef.kind"), written.get(scaler.key)
        name = WorkloadName(scaler.namespace, kind, scaler.get("spec.scaleTargetRef.name"))
        target = inventory.find(kind, name.key) if kind in _SCALABLE else None
        if not (target and template_of(target)):
            if origin:
                why = f"it scales {name}, which is not a workload at hand"
                inventory.leave_out(f"{scaler.kind} {scaler.key}", why)
            continue
        least, replicas = scaler.get("spec.minReplicas", 1), target["spec"].get("replicas", 1)
        if type(least) is type(replicas) is int and 0 < replicas < least:  # 0 switches it off
            inventory.patch(kind, name.key, {"spec": {"replicas": least}})
            inventory.note(f"{scaler.kind} {scaler.key} raises {name} to {least} replicas")
            if origin:
                inventory.updates.setdefault(name, Update(target, has_changed=False))
                inventory.origins.setdefault(name, (origin, scaler.kind))


def _fixed_and_changed(kind: str, old: Manifest, new: Manifest) -> Iterator[str]:
    """What a snapshot may have dropped is compared only if it is there."""
    if kind == "Job":  # to whose template the server has added labels
        if not (old.get("suspend") or could_have_made(new["template"], old["template"])):
            yield "template"
        return
    if kind != "ReplicationController" and _differ(old.get("selector"), new.get("selector")):
        yield "selector"
    if kind != "StatefulSet":
        return
    if len({each.get("podManagementPolicy") or "OrderedReady" for each in (old, new)}) > 1:
        yield "podManagementPolicy"
    if _differ(old.get("serviceName"), new.get("serviceName")):
        yield "serviceName"
    before, after = (each.get("volumeClaimTemplates") or [] for each in (old, new))
    kept = ["metadata.name", *(f"spec.{field}" for field in CLAIM_FIELDS.split())]
    kept += ["metadata.labels"] * any((each.get("metadata") or {}).get("labels") for each in before)
    if len({digest(select(each, selection(tuple(kept)))) for each in (before, after)}) > 1:
        yield "volumeClaimTemplates"


def _differ(old: object, new: object) -> bool:
    return bool(old and new) and digest(old) != digest(new)


def _grow_claims(name: WorkloadName, spec: Manifest, inventory: Inventory) -> None:
    for template in spec.get("volumeClaimTemplates", ()):
        prefix = f"{name.namespace}/{template.get('metadata', {}).get('name')}-{name.name}-"
        for key in filter(
            re.compile(rf"{re.escape(prefix)}\d+").fullmatch, [*inventory.objects(Claim)]
        ):
            grow_claim(inventory.objects(Claim)[key], size_in(template.get("spec", {})), inventory)
