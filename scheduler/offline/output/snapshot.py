"""Writes a cluster as a List that holds only what decisions read.

Each kind names the fields to keep, not those to drop, so a new place for secrets is left out too.
"""

from collections.abc import Iterator

import msgspec
from rich.progress import Progress

from scheduler.core.settings import Settings
from scheduler.memory.server import Manifest
from scheduler.model import Budget, Kind, Pod
from scheduler.model.annotations import is_listed
from scheduler.model.disks import CLAIM_FIELDS
from scheduler.model.kinds import qualified
from scheduler.model.resource import Selection, select, selection
from scheduler.model.storage import StorageClass, Volume
from scheduler.model.wire import under
from scheduler.model.workloads import ReplicaSet
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.reading.kinds import ONLY_IN_FILES, PROVISIONED_BY, WORKLOAD_KINDS
from scheduler.offline.reading.snapshots import FORMAT, START, Header, kept_annotations
from scheduler.offline.reading.templates import (
    DIGEST,
    TEMPLATE_FIELDS,
    template_of,
    whole_digest,
)

# Most kinds leave their resourceVersion out, which would only clutter a diff.
_METADATA = under(
    "metadata", "name namespace uid creationTimestamp deletionTimestamp labels ownerReferences"
)
_WORKLOAD = (
    *under("spec", "ordinals paused podManagementPolicy replicas selector serviceName"),
    *under("spec", "strategy updateStrategy"),
    *(f"spec.template.{path}" for path in (*TEMPLATE_FIELDS, "spec.activeDeadlineSeconds")),
    *under("spec.volumeClaimTemplates.metadata", "name labels"),
    *under("spec.volumeClaimTemplates.spec", CLAIM_FIELDS),
    *under("status", "currentNumberScheduled observedGeneration replicas updatedNumberScheduled"),
    *under("status", "updatedReplicas updateRevision"),
)
# What the scheduler has no use for.
_READ_ONLY_HERE: dict[Kind, tuple[str, ...]] = {
    Budget: ("status.expectedPods",),
    Pod: ("spec.activeDeadlineSeconds",),
    StorageClass: ("allowVolumeExpansion",),
    Volume: ("spec.local.path", "spec.hostPath.path"),
}


def snapshot_chunks(
    inventory: Inventory, settings: Settings, progress: Progress
) -> Iterator[bytes]:
    """JSON with one object on each line, so that grep and diff work on it."""
    kinds = [kind for kind in inventory.kinds if kind not in ONLY_IN_FILES]
    kept = {kind: _kept_fields(kind, inventory) for kind in kinds}
    annotations = kept_annotations(settings)
    names = [qualified(kind.api_version, kind.kind) for kind in kinds if not inventory.lacks(kind)]
    header = Header(FORMAT - inventory.is_of_old_format, names, annotations, inventory.unjudged)
    yield b'%b%b,"items":[' % (START, msgspec.json.encode(header))
    items = [item for kind in kinds for item in inventory.all(kind)]
    for index, item in enumerate(progress.track(items, description="Saving")):
        reduced = _reduced(inventory.manifest(item), type(item), kept[type(item)], annotations)
        yield (b",\n" if index else b"\n") + msgspec.json.encode(reduced)
    yield b"\n]}\n"


def _kept_fields(kind: Kind, inventory: Inventory) -> Selection:
    paths = [path for view in inventory.views_of(kind) for path in view.fields]
    paths += _WORKLOAD if kind in WORKLOAD_KINDS else ()
    return selection((*_METADATA, *paths, *_READ_ONLY_HERE.get(kind, ())))


def _reduced(manifest: Manifest, kind: Kind, kept: Selection, annotations: list[str]) -> Manifest:
    reduced = {"apiVersion": kind.api_version, "kind": kind.kind, **select(manifest, kept)}
    _keep_annotations(
        manifest, reduced, [*annotations, PROVISIONED_BY] if kind is Volume else annotations
    )
    if kind is Pod and not manifest["spec"].get("nodeName"):  # with what its scheduler has said
        given, kept_status = manifest.get("status") or {}, reduced.get("status") or {}
        for whole, part in zip(
            given.get("conditions") or (), kept_status.get("conditions") or (), strict=True
        ):
            if whole.get("type") == "PodScheduled" and "message" in whole:
                part["message"] = whole["message"]
    if kind in WORKLOAD_KINDS and template_of(manifest):
        if kind is ReplicaSet and manifest["metadata"].get("ownerReferences"):
            del reduced["spec"]["template"]  # its Deployment speaks for it
        else:
            _keep_annotations(
                manifest["spec"]["template"], reduced["spec"]["template"], annotations
            )
            reduced["metadata"].setdefault("annotations", {})[DIGEST] = whole_digest(manifest)
    return reduced


def _keep_annotations(whole: Manifest, reduced: Manifest, kept: list[str]) -> None:
    if isinstance(given := (whole.get("metadata") or {}).get("annotations"), dict):
        listed = {key: value for key, value in given.items() if is_listed(key, kept)}
        reduced["metadata"]["annotations"] = listed
