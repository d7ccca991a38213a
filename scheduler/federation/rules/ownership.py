"""Whose an object in a member is, and so whether a Work may replace or delete it."""

from scheduler.federation.rules import keys
from scheduler.federation.rules.objects import (
    Failure,
    Key,
    Manifest,
    annotations_of,
    clone,
    drop,
    key_of,
    labels_of,
    type_of,
)

# Deleting one of these deletes a disk, or everything in it.
_HOLDS_DATA = {("v1", kind) for kind in ("PersistentVolumeClaim", "PersistentVolume", "Namespace")}
# Two hubs may give their Works the same name, but never the same value for one of these.
_IDS = (keys.WORK_ID, keys.TEMPLATE_UID, *(kind.id_label for kind in keys.BINDING_KINDS))


def marked(manifest: Manifest, work: Key) -> Manifest:
    """A Work that was written by hand lacks the marks by which we know its objects again."""
    names = {keys.WORK_NAMESPACE: work.namespace, keys.WORK_NAME: work.name}
    marks = {
        "labels": labels_of(manifest) | {keys.MANAGED: "true"},
        "annotations": annotations_of(manifest) | names,
    }
    return manifest | {"metadata": manifest["metadata"] | marks}


def outlives_its_work(manifest: Manifest) -> bool:
    """Whether it stays in the member even though the binding does not say so."""
    is_asked = annotations_of(manifest).get(keys.DELETE_IN_MEMBERS) == "true"
    return type_of(manifest) in _HOLDS_DATA and not is_asked


def require_replaceable(manifest: Manifest, observed: Manifest) -> None:
    left_by = annotations_of(observed).get(keys.LEFT_BY)
    if _overwrites(manifest):
        return
    if _is_managed(observed):
        if not (other := _other_work(manifest, observed)):
            return
        state = f"belongs to {other}"
    elif left_by and left_by == annotations_of(manifest).get(keys.TEMPLATE_UID):
        return
    else:
        state = "is not managed from the hub"
    raise Failure(
        f"{manifest['kind']} {key_of(manifest)} already exists in the member and {state}; "
        "conflictResolution: Overwrite on the binding takes it over"
    )


def may_withdraw(manifest: Manifest, observed: Manifest) -> bool:
    return _is_managed(observed) and (_overwrites(manifest) or not _other_work(manifest, observed))


def released(observed: Manifest) -> Manifest:
    """The object as it is left in the member when it outlives its Work."""
    result = clone(observed)
    for field in ("labels", "annotations"):
        drop(result["metadata"].get(field), *keys.MARKS)
    template = annotations_of(observed).get(keys.TEMPLATE_UID)
    if template and type_of(observed) in _HOLDS_DATA:
        # So that putting a mistyped cluster's name right is all it takes to get the claim back.
        result["metadata"]["annotations"][keys.LEFT_BY] = template
    return result


def _is_managed(observed: Manifest) -> bool:
    return labels_of(observed).get(keys.MANAGED) == "true"


def _overwrites(manifest: Manifest) -> bool:
    return annotations_of(manifest).get(keys.CONFLICT_RESOLUTION) == "overwrite"


def _other_work(manifest: Manifest, observed: Manifest) -> str:
    """Names the Work whose marks the object has; empty if it has none, or the manifest's own."""
    ours, theirs = (labels_of(each) | annotations_of(each) for each in (manifest, observed))
    work = Key(theirs.get(keys.WORK_NAMESPACE, ""), theirs.get(keys.WORK_NAME, ""))
    if work.name and work != (ours.get(keys.WORK_NAMESPACE), ours.get(keys.WORK_NAME)):
        return f"the Work {work}"
    # One is enough: a Work or a template that is made again has a new one.
    matches = [theirs[key] == ours.get(key) for key in _IDS if theirs.get(key)]
    return "a Work of another hub" if matches and not any(matches) else ""
