"""Writes a cluster as a List that holds only what decisions read.

Fields are kept by name rather than dropped by name, so a new place for secrets is left out too.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from rich.progress import Progress

from scheduler.model import KINDS
from scheduler.offline.reading.inventory import Inventory, Manifest
from scheduler.offline.reading.kinds import ADMISSION_KINDS, API_VERSIONS

# A shape names the fields to keep, each with the shape of its value or None for all of it.
Shape = dict[str, "Shape | None"]


def _keep(names: str = "", **parts: Shape) -> Shape:
    return {**dict.fromkeys(names.split()), **parts}


# Others, such as kubectl's last-applied-configuration, can hold anything.
_ANNOTATIONS = (
    "berth.scheduler/",
    "pv.kubernetes.io/",
    "storageclass.beta.kubernetes.io/",
    "storageclass.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.kubernetes.io/",
)
_METADATA = _keep("name namespace uid creationTimestamp deletionTimestamp labels ownerReferences")
# Their versions say which of two things came first. Those of other kinds would only clutter a diff.
_ORDERED_BY_VERSION = ("CSIStorageCapacity", "PersistentVolume", "Pod")
_DISKS = dict.fromkeys(
    (
        "awsElasticBlockStore",
        "azureDisk",
        "cinder",
        "gcePersistentDisk",
        "iscsi",
        "portworxVolume",
        "rbd",
    ),
    _keep("diskName diskURI image iqn monitors pdName pool readOnly volumeID"),
)
_CLAIM_SPEC = _keep(
    "accessModes resources selector storageClassName volumeAttributesClassName "
    "volumeMode volumeName"
)
_CONTAINER = _keep("name image resources ports restartPolicy")
_CONTAINER_STATUS = _keep("name resources allocatedResources")
_SELECTOR = _keep(spec=_keep("selector"))
_SHAPES = {
    "Pod": _keep(
        spec=_keep(
            "affinity hostNetwork nodeName nodeSelector overhead preemptionPolicy priority "
            "priorityClassName resourceClaims resources schedulerName schedulingGates "
            "schedulingGroup tolerations topologySpreadConstraints workloadRef",
            containers=_CONTAINER,
            initContainers=_CONTAINER,
            volumes=_keep(
                "name persistentVolumeClaim",
                ephemeral=_keep(volumeClaimTemplate=_keep(spec=_CLAIM_SPEC)),
                **_DISKS,
            ),
        ),
        status=_keep(
            "nominatedNodeName phase startTime",
            conditions=_keep("type status reason"),
            containerStatuses=_CONTAINER_STATUS,
            initContainerStatuses=_CONTAINER_STATUS,
        ),
    ),
    "Node": _keep(
        spec=_keep("taints unschedulable"),
        status=_keep("allocatable capacity images", conditions=_keep("type status")),
    ),
    "PersistentVolume": _keep(
        spec=_keep(
            "accessModes capacity claimRef nodeAffinity storageClassName "
            "volumeAttributesClassName volumeMode",
            csi=_keep("driver volumeHandle"),
            **_DISKS,
        ),
        status=_keep("phase"),
    ),
    "PersistentVolumeClaim": _keep(spec=_CLAIM_SPEC, status=_keep("phase")),
    "StorageClass": _keep("allowedTopologies provisioner volumeBindingMode"),
    "CSIDriver": _keep(spec=_keep("attachRequired storageCapacity")),
    "CSINode": _keep(spec=_keep(drivers=_keep("name allocatable topologyKeys"))),
    "CSIStorageCapacity": _keep("capacity maximumVolumeSize nodeTopology storageClassName"),
    "VolumeAttachment": _keep(
        spec=_keep("attacher nodeName", source=_keep("persistentVolumeName"))
    ),
    "Namespace": {},
    "Service": _SELECTOR,
    "ReplicationController": _SELECTOR,
    "ReplicaSet": _SELECTOR,
    "StatefulSet": _SELECTOR,
    "PodDisruptionBudget": _keep("spec", status=_keep("disruptedPods disruptionsAllowed")),
    "PodGroup": _keep("spec status"),
    "PriorityClass": _keep("globalDefault preemptionPolicy value"),
    "RuntimeClass": _keep("handler overhead scheduling"),
    "LimitRange": _keep("spec"),
}


def snapshot_chunks(inventory: Inventory, progress: Progress) -> Iterator[bytes]:
    """JSON with one object on each line, so that grep and diff work on it."""
    entries = [
        (kind, entry) for kind in [*ADMISSION_KINDS, *KINDS] for entry in inventory.entries(kind)
    ]
    yield b'{"apiVersion":"v1","kind":"List","items":['
    for index, (kind, entry) in enumerate(progress.track(entries, description="Saving")):
        yield (b",\n" if index else b"\n") + msgspec.json.encode(_reduced(kind, entry.manifest()))
    yield b"\n]}\n"


def _reduced(kind: str, manifest: Manifest) -> Manifest:
    metadata = _cut(manifest["metadata"], _METADATA)
    annotations = manifest["metadata"].get("annotations")
    if isinstance(annotations, dict):
        metadata["annotations"] = {
            k: v for k, v in annotations.items() if k.startswith(_ANNOTATIONS)
        }
    if kind in _ORDERED_BY_VERSION:
        metadata |= _cut(manifest["metadata"], _keep("resourceVersion"))
    if kind == "CSIStorageCapacity":  # which says when its figure was last written
        metadata |= _cut(manifest["metadata"], _keep(managedFields=_keep("time")))
    head = {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata}
    return {**head, **_cut(manifest, _SHAPES[kind])}


def _cut(value: Any, shape: Shape | None) -> Any:
    if shape is None:
        return value
    if isinstance(value, list):
        return [_cut(item, shape) for item in value]
    if not isinstance(value, dict):
        return None
    return {name: _cut(part, shape[name]) for name, part in value.items() if name in shape}
