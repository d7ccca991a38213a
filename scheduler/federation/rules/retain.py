"""Replacing an object in a member without losing what the member has given it."""

from typing import Any

from scheduler.federation.rules import keys
from scheduler.federation.rules.objects import (
    Manifest,
    annotations_of,
    clone,
    dig,
    drop,
    labels_of,
    mappings_in,
    type_of,
)
from scheduler.federation.rules.ownership import require_replaceable
from scheduler.federation.rules.prune import TOKEN_SECRET

_BOOKKEEPING = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")


def essence(manifest: Manifest) -> Manifest:
    """The object without its status and without what every write changes."""
    metadata = {it: value for it, value in manifest["metadata"].items() if it not in _BOOKKEEPING}
    return {it: value for it, value in manifest.items() if it != "status"} | {"metadata": metadata}


def replacement(manifest: Manifest, observed: Manifest) -> Manifest:
    """What to write over the member's object. Fails if that object is not ours to replace."""
    require_replaceable(manifest, observed)
    result = clone(manifest)
    for field in ("resourceVersion", "finalizers", "ownerReferences"):
        _mirror(result["metadata"], observed["metadata"], field)
    for field, record in (
        ("labels", keys.MANAGED_LABELS),
        ("annotations", keys.MANAGED_ANNOTATIONS),
    ):
        from_hub = {*annotations_of(observed).get(record, "").split(","), keys.LEFT_BY}
        present = observed["metadata"].get(field) or {}
        local = {key: value for key, value in present.items() if key not in from_hub}
        if merged := local | (result["metadata"].get(field) or {}):
            result["metadata"][field] = merged
    _retain_by_kind(result, observed)
    return result


def _retain_by_kind(result: Manifest, observed: Manifest) -> None:
    def keep(*path: str) -> None:
        if (value := dig(observed, *path)) not in (None, ""):
            _put(result, path, value)

    match type_of(result):
        case ("v1", "PersistentVolumeClaim"):
            keep("spec", "volumeName")
        case ("v1", "PersistentVolume"):
            keep("spec", "claimRef")
        case ("v1", "Service"):
            keep("spec", "clusterIP")
            keep("spec", "healthCheckNodePort")
        case ("batch/v1", "Job"):
            keep("spec", "selector", "matchLabels")
            keep("spec", "template", "metadata", "labels")
        case ("apps/v1", "Deployment") if labels_of(result).get(keys.RETAIN_REPLICAS) == "true":
            keep("spec", "replicas")
        case ("v1", "Secret") if result.get("type") == TOKEN_SECRET:
            keep("data")
        case ("v1", "Pod") if isinstance(result.get("spec"), dict):
            _retain_pod(result["spec"], observed["spec"])
        case ("v1", "ServiceAccount"):
            for field in ("secrets", "imagePullSecrets"):
                ours = mappings_in(result.get(field))
                names = [it.get("name") for it in ours]
                if theirs := [it for it in observed.get(field, ()) if it.get("name") not in names]:
                    result[field] = ours + theirs


def _retain_pod(spec: Manifest, observed: Manifest) -> None:
    for field in ("nodeName", "serviceAccountName", "volumes"):
        _mirror(spec, observed, field)
    for field in ("containers", "initContainers"):
        for container in mappings_in(spec.get(field)):
            for running in observed.get(field, ()):
                if running["name"] == container.get("name"):
                    _mirror(container, running, "volumeMounts")


def _mirror(target: Manifest, source: Manifest, field: str) -> None:
    if field in source:
        target[field] = source[field]
    else:
        drop(target, field)


def _put(target: Manifest, path: tuple[str, ...], value: Any) -> None:
    for step in path[:-1]:
        if not isinstance(target.get(step), dict):
            target[step] = {}
        target = target[step]
    target[path[-1]] = value
