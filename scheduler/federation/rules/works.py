"""From a binding and its template to one Work for each cluster."""

from collections.abc import Mapping

from scheduler.federation.rules import keys
from scheduler.federation.rules.binding import Owner, Spec
from scheduler.federation.rules.objects import (
    Failure,
    Key,
    Manifest,
    annotations_of,
    clone,
    dig,
    finalizers_of,
    is_terminating,
    key_of,
    labels_of,
)
from scheduler.federation.rules.ownership import outlives_its_work
from scheduler.federation.rules.policies import Overridden, Policies, override
from scheduler.federation.rules.prune import prune
from scheduler.federation.rules.replicas import fnv1a, replicas_by_cluster, revisions

WORK_TYPE = {"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work"}

_WITHOUT_WORDS = str.maketrans("0123456789", "456789bcdf")


def work_key(cluster: str, manifest: Manifest) -> Key:
    namespace, name = key_of(manifest)
    name = name.lower().replace(":", ".")
    identity = "-".join(filter(None, (namespace, name, manifest["kind"]))).lower()
    suffix = str(fnv1a(identity)).translate(_WITHOUT_WORDS)
    return Key(keys.EXECUTION_NAMESPACE_PREFIX + cluster, f"{name}-{suffix}")


def cluster_of(work: Key) -> str:
    """The cluster that a Work is for; empty outside the execution namespaces."""
    prefix = keys.EXECUTION_NAMESPACE_PREFIX
    return work.namespace.removeprefix(prefix) if work.namespace.startswith(prefix) else ""


def manifests_of(work: Manifest) -> list[Manifest]:
    return dig(work, "spec", "workload", "manifests") or []


def binding_named_by(work: Manifest) -> Key | None:
    annotations = annotations_of(work)
    for kind in keys.BINDING_KINDS:
        if name := annotations.get(kind.name_annotation):
            return Key(annotations.get(kind.namespace_annotation, ""), name)
    return None


def binding_ids_of(work: Manifest) -> list[str]:
    return [id_ for kind in keys.BINDING_KINDS if (id_ := labels_of(work).get(kind.id_label))]


def owns(owner: Owner, work: Manifest) -> bool:
    """The id alone is not enough: a copy of a binding's YAML has the same one."""
    same_id = labels_of(work).get(owner.kind.id_label) == owner.id
    return same_id and binding_named_by(work) in (None, owner.key)


def copies(
    spec: Spec,
    template: Manifest,
    clusters: Mapping[str, Manifest],
    policies: Policies,
    *,
    scheduled: bool,
) -> dict[str, Overridden]:
    """Each target's copy of the template, with its replicas set and its overrides applied."""
    replicas = replicas_by_cluster(spec, clusters, scheduled=scheduled)
    result = {}
    for name, numbers in revisions(spec, template, replicas).items():
        copy = clone(template)
        if numbers:
            copy["spec"] |= numbers
        if name in clusters:
            result[name] = override(copy, clusters[name], policies)
        else:
            result[name] = Overridden(copy, failure="there is no such Cluster")
    return result


def build_work(
    owner: Owner, spec: Spec, key: Key, copy: Overridden, existing: Manifest | None, new_id: str
) -> Manifest:
    """The Work as it should be, keeping what others have put on the existing one."""
    if existing:
        _check_free(owner, existing)
    work = existing or {**WORK_TYPE, "metadata": {"namespace": key.namespace, "name": key.name}}
    labels = {
        owner.kind.id_label: owner.id,
        keys.WORK_ID: labels_of(work).get(keys.WORK_ID) or new_id,
    }
    annotations = {
        owner.kind.name_annotation: owner.key.name,
        keys.CONFLICT_RESOLUTION: _conflict_resolution(spec, copy.manifest),
    }
    if owner.key.namespace:
        annotations[owner.kind.namespace_annotation] = owner.key.namespace
    suspended = spec.suspension is not None and spec.suspension.covers(cluster_of(key))
    # Said in the Work, since in a pull-mode member it is Karmada's agent that deletes.
    preserve = spec.preserve_resources_on_deletion or outlives_its_work(copy.manifest)
    return {
        **work,
        "metadata": {
            **work["metadata"],
            "labels": labels_of(work) | labels,
            "annotations": annotations_of(work) | annotations | copy.annotations,
            "finalizers": sorted({*finalizers_of(work), keys.EXECUTION_FINALIZER}),
        },
        "spec": {
            "workload": {"manifests": [_shipped(copy.manifest, key, labels, annotations)]},
            "preserveResourcesOnDeletion": preserve,
            "suspendDispatching": suspended,
        },
    }


def _check_free(owner: Owner, work: Manifest) -> None:
    if is_terminating(work):
        raise Failure(f"the Work {key_of(work)} is being deleted")
    # A Work that names this binding under another id is from an earlier life of it.
    named, ids = binding_named_by(work), binding_ids_of(work)
    if named != owner.key and not owns(owner, work) and (named or ids):
        other = Owner(named, "") if named else f"the one with the id {ids[0]}"
        raise Failure(f"the Work {key_of(work)} belongs to another binding, {other}")


def _conflict_resolution(spec: Spec, manifest: Manifest) -> str:
    own = annotations_of(manifest).get(keys.CONFLICT_RESOLUTION, "")
    if own in ("overwrite", "abort"):
        return own
    return "overwrite" if spec.conflict_resolution == "Overwrite" else "abort"


def _shipped(
    copy: Manifest, work: Key, labels: dict[str, str], annotations: dict[str, str]
) -> Manifest:
    manifest = clone(copy)
    prune(manifest)
    labels = labels_of(manifest) | labels | {keys.MANAGED: "true"}
    annotations = {
        **annotations_of(manifest),
        **annotations,
        keys.WORK_NAMESPACE: work.namespace,
        keys.WORK_NAME: work.name,
        keys.TEMPLATE_UID: str(copy["metadata"].get("uid", "")),
        keys.MANAGED_LABELS: ",".join(sorted(labels)),
    }
    if generation := copy["metadata"].get("generation"):
        annotations[keys.TEMPLATE_GENERATION] = str(generation)
    annotations[keys.MANAGED_ANNOTATIONS] = ",".join(
        sorted({*annotations, keys.MANAGED_ANNOTATIONS})
    )
    manifest["metadata"] |= {"labels": labels, "annotations": annotations}
    return manifest
