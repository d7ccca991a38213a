"""What the hub gave an object, and must not travel with it."""

from scheduler.federation.rules.objects import Manifest, dig, drop, key_of, mappings_in

TOKEN_SECRET = "kubernetes.io/service-account-token"

_SERVER_METADATA = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
)
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_JOB_NAME_LABELS = ("job-name", "batch.kubernetes.io/job-name")
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_OF_A_CLAIMS_BINDING = (
    _BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
)


def prune(manifest: Manifest) -> None:
    drop(manifest, "status")
    drop(manifest["metadata"], *_SERVER_METADATA)
    annotations, spec = manifest["metadata"].get("annotations"), manifest.get("spec")
    match manifest["kind"]:
        case "Deployment":
            revision = "deployment.kubernetes.io/revision"
            drop(annotations, revision, f"{revision}-history")
        case "Job":
            drop(spec, "ttlSecondsAfterFinished")
            if not dig(spec, "manualSelector"):
                drop(dig(spec, "selector", "matchLabels"), *_JOB_UID_LABELS)
                pod_labels = dig(spec, "template", "metadata", "labels")
                drop(pod_labels, *_JOB_UID_LABELS, *_JOB_NAME_LABELS)
        case "Service" if dig(spec, "clusterIP") != "None":
            drop(spec, "clusterIP", "clusterIPs")
        case "PersistentVolumeClaim":
            if dig(annotations, _BOUND_BY_CONTROLLER):  # or else its author chose the volume
                drop(spec, "volumeName")
            drop(annotations, *_OF_A_CLAIMS_BINDING)
        case "PersistentVolume":
            if dig(annotations, _BOUND_BY_CONTROLLER):
                drop(spec, "claimRef")
            # With the UID of the hub's claim, the member would find it released and reclaim it.
            drop(dig(spec, "claimRef"), "uid", "resourceVersion")
            drop(annotations, _BOUND_BY_CONTROLLER)
        case "ServiceAccount" if secrets := mappings_in(manifest.get("secrets")):
            token = f"{key_of(manifest).name}-token-"
            manifest["secrets"] = [
                it for it in secrets if not str(it.get("name")).startswith(token)
            ]
        case "Secret" if manifest.get("type") == TOKEN_SECRET:
            drop(manifest, "data")
            drop(annotations, "kubernetes.io/service-account.uid")
