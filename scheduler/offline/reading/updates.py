"""Applying a workload over the one of its name, and bringing its pods to the number it wants."""

from scheduler.memory.server import Manifest
from scheduler.offline.reading.inventory import Inventory, Update, WorkloadName
from scheduler.offline.reading.templates import (
    DIGEST,
    digest,
    have_same_template,
    template_of,
)


def record_update(
    name: WorkloadName,
    manifest: Manifest,
    whole_template: object,
    inventory: Inventory,
    source: WorkloadName | None = None,
) -> None:
    """Completes a checked manifest from the object that it is about to replace, if any."""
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
    is_comparable = template_of(earlier) is not None and source is None
    inventory.updates[name] = Update(
        earlier=earlier if template_of(earlier) else None,
        has_changed=not have_same_template(earlier, manifest) if is_comparable else None,
        source=source,
    )
    if is_comparable and _claim_templates(earlier) != _claim_templates(manifest):
        inventory.pass_over(
            str(name),
            "the API server refuses a change of volumeClaimTemplates; claims that exist are "
            "taken to stay as they are",
        )


def _claim_templates(workload: Manifest) -> list[tuple[object, str]]:
    templates = workload["spec"].get("volumeClaimTemplates") or ()
    return [
        ((each.get("metadata") or {}).get("name"), digest(each.get("spec"))) for each in templates
    ]
