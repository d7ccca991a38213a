"""Short ways to write manifests. A real API server accepts them too.

A name may be `namespace/name`. Any further keyword is a field of the spec, as the API spells it.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from scheduler.model import Kind
from scheduler.model.disks import MIGRATED_PROVISIONERS
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.model.storage import NO_PROVISIONER
from scheduler.registry import builtin_kinds

Manifest = dict[str, Any]
Texts = Mapping[str, str] | None
DRIVER = "csi.example.com"
# Provisioners whose volumes are a part of one node's own disks.
_NODE_LOCAL = {
    "directpv-min-io",
    "docker.io/hostpath",
    "hostpath.csi.k8s.io",
    "k8s.io/minikube-hostpath",
    "kubevirt.io.hostpath-provisioner",
    "kubevirt.io/hostpath-provisioner",
    "local.csi.aliyun.com",
    "local.csi.openebs.io",
    "lvm.csi.metal-stack.io",
    "microk8s.io/hostpath",
    "openebs.io/local",
    "rancher.io/local-path",
    "rawfile.csi.openebs.io",
    "topolvm.cybozu.com",
    "topolvm.io",
    "zfs.csi.openebs.io",
}


def manifest(
    kind: str | Kind,
    name: str,
    /,
    *,
    labels: Texts = None,
    annotations: Texts = None,
    **fields: Any,
) -> Manifest:
    """An object of a kind that Berth reads, or of a plugin's class.

    Keywords are top-level fields.
    """
    if isinstance(kind, str):
        kind = builtin_kinds()[kind]
    namespace, _, name = name.rpartition("/")
    metadata: Manifest = {"name": name}
    if kind.namespaced:
        metadata["namespace"] = namespace or "default"
    if labels:
        metadata["labels"] = dict(labels)
    if annotations:
        metadata["annotations"] = dict(annotations)
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}


def node(
    name: str,
    *,
    zone: str | None = None,
    cpu: str | float = 4,
    memory: str = "16Gi",
    allocatable: Mapping[str, str | int] | None = None,
    labels: Texts = None,
    annotations: Texts = None,
    **spec: Any,
) -> Manifest:
    room = {"cpu": cpu, "memory": memory, "pods": 110, **(allocatable or {})}
    room = {resource: str(amount) for resource, amount in room.items()}
    ready = [{"type": "Ready", "status": "True"}]
    status = {"capacity": room, "allocatable": dict(room), "conditions": ready}
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return manifest("Node", name, labels=labels, annotations=annotations, spec=spec, status=status)


def pod(
    name: str,
    *,
    cpu: str | float | None = None,
    memory: str | None = None,
    requests: Mapping[str, str | int] | None = None,
    claims: Iterable[str] = (),
    resource_claims: Iterable[str] = (),
    claim_templates: Iterable[str] = (),
    node: str | None = None,
    labels: Texts = None,
    annotations: Texts = None,
    **spec: Any,
) -> Manifest:
    asked = {"cpu": cpu, "memory": memory, **(requests or {})}
    amounts = {resource: str(amount) for resource, amount in asked.items() if amount is not None}
    # The API server wants a limit for whatever cannot be overcommitted.
    limits = {r: n for r, n in amounts.items() if "/" in r or r.startswith("hugepages-")}
    resources = {"requests": amounts, "limits": limits}
    defaults: Manifest = {
        "schedulerName": "berth",
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "main", "image": "example.com/app:1", "resources": resources}],
    }
    if volumes := [{"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims]:
        defaults["volumes"] = volumes
    entries = [{"name": name, "resourceClaimName": name} for name in resource_claims]
    entries += [{"name": name, "resourceClaimTemplateName": name} for name in claim_templates]
    if entries:
        defaults["resourceClaims"] = entries
    if node:
        defaults["nodeName"] = node
    return manifest("Pod", name, labels=labels, annotations=annotations, spec=defaults | spec)


def volume(
    name: str,
    *,
    size: str = "1Gi",
    storage_class: str = "",
    mode: str = "ReadWriteOnce",
    zone: str | None = None,
    node: str | None = None,
    labels: Texts = None,
    **spec: Any,
) -> Manifest:
    """A CSI volume. `zone` becomes its zone label, and `node` its node affinity."""
    defaults: Manifest = {
        "capacity": {"storage": size},
        "storageClassName": storage_class,
        "accessModes": [mode],
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }
    if node:
        defaults["nodeAffinity"] = _affinity([[{"key": HOSTNAME, "values": [node]}]])
    labels = {**({ZONE: zone} if zone else {}), **(labels or {})}
    return manifest("PersistentVolume", name, labels=labels, spec=defaults | spec)


def claim(
    name: str,
    *,
    size: str = "1Gi",
    storage_class: str = "",
    mode: str = "ReadWriteOnce",
    volume: str | None = None,
    labels: Texts = None,
    annotations: Texts = None,
    **spec: Any,
) -> Manifest:
    defaults: Manifest = {
        "resources": {"requests": {"storage": size}},
        "storageClassName": storage_class,
        "accessModes": [mode],
        **({"volumeName": volume} if volume else {}),
    }
    kind = "PersistentVolumeClaim"
    return manifest(kind, name, labels=labels, annotations=annotations, spec=defaults | spec)


def storage_class(name: str, *, provisioner: str = NO_PROVISIONER, **fields: Any) -> Manifest:
    """WaitForFirstConsumer by default. Further keywords are top-level fields."""
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    return manifest("StorageClass", name, **fields)


def provisioned_volume(
    claim: Manifest,
    storage_class: Manifest,
    node: Manifest | None,
    csi_node: Manifest | None = None,
) -> Manifest:
    """What a provisioner would make for this node; with none, for wherever the class allows."""
    metadata, wanted = claim["metadata"], claim["spec"]
    name, provisioner = f"pvc-{metadata['uid']}", storage_class["provisioner"]
    driver: str = MIGRATED_PROVISIONERS.get(provisioner) or provisioner
    if node is None:
        allowed = storage_class.get("allowedTopologies") or ()
        terms = [each.get("matchLabelExpressions") or [] for each in allowed]
    else:
        labels = {HOSTNAME: node["metadata"]["name"], **node["metadata"].get("labels", {})}
        keys = _topology_keys(driver, storage_class, labels, csi_node)
        terms = [[{"key": key, "values": [labels[key]]} for key in keys if key in labels]]
    return volume(
        name,
        size=wanted["resources"]["requests"]["storage"],
        storage_class=storage_class["metadata"]["name"],
        csi={"driver": driver, "volumeHandle": name},
        accessModes=wanted.get("accessModes"),
        volumeMode=wanted.get("volumeMode"),
        volumeAttributesClassName=wanted.get("volumeAttributesClassName"),
        claimRef={field: metadata[field] for field in ("namespace", "name", "uid")},
        nodeAffinity=_affinity(terms) if any(terms) else None,
    )


def _topology_keys(
    driver: str, storage_class: Manifest, labels: Mapping[str, str], csi_node: Manifest | None
) -> list[str]:
    """What the driver says on that node; for want of that the zone, or else the node itself."""
    known = known_topology_keys(driver, storage_class, csi_node)
    return [ZONE if ZONE in labels else HOSTNAME] if known is None else known


def known_topology_keys(
    driver: str, storage_class: Manifest, csi_node: Manifest | None
) -> list[str] | None:
    """The labels that a new volume takes from its node; None if nothing says which."""
    if (storage_class.get("parameters") or {}).get("scope") == "node":
        return [HOSTNAME]
    is_local = driver in _NODE_LOCAL or driver.endswith("local-path-provisioner")  # its chart's
    for listed in ((csi_node or {}).get("spec") or {}).get("drivers") or ():
        if listed["name"] == driver and not is_local:
            return list(listed.get("topologyKeys") or ())
    return [HOSTNAME] if is_local else None


def _affinity(terms: list[list[Manifest]]) -> Manifest:
    """Any of the terms, each a list of labels with the values that they may have."""
    listed = [{"matchExpressions": [{**need, "operator": "In"} for need in term]} for term in terms]
    return {"required": {"nodeSelectorTerms": listed}}
