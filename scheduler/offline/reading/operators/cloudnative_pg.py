"""CloudNativePG's Cluster: pods numbered from 1, each with its claims, and two budgets."""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from scheduler.framework.operator import Surroundings
from scheduler.memory.server import Manifest, merged
from scheduler.model.node import HOSTNAME
from scheduler.model.wire import Object, under
from scheduler.offline.reading.operators import parts
from scheduler.offline.reading.operators.parts import (
    PREFERRED,
    REQUIRED,
    Count,
    Known,
    Metadata,
    Part,
)

_CLUSTER, _ROLE, _POD_ROLE = "cnpg.io/cluster", "cnpg.io/instanceRole", "cnpg.io/podRole"


class StoredCluster(Object, frozen=True):
    api_version = "postgresql.cnpg.io/v1"
    kind = "Cluster"
    plural = "clusters"
    optional = True
    fields = (
        *under("spec", "affinity enablePDB ephemeralVolumeSource imageName instances resources"),
        *under("spec", "inheritedMetadata.labels nodeMaintenanceWindow priorityClassName"),
        *under("spec", "schedulerName storage tablespaces.name tablespaces.storage walStorage"),
        *under("spec", "topologySpreadConstraints"),
    )


class _Storage(Part):
    harmless = "resizeInUseVolumes"
    size: str | int | None = None
    storage_class: str | None = None
    pvc_template: Manifest = {}


class _Tablespace(Part):
    harmless = "owner temporary"
    name: str
    storage: _Storage


class _Affinity(Part):
    enable_pod_anti_affinity: bool = True
    pod_anti_affinity_type: Literal["", "preferred", "required"] = "preferred"
    topology_key: str = ""
    node_selector: Manifest | None = None
    node_affinity: Manifest | None = None
    tolerations: list[Manifest] | None = None
    additional_pod_affinity: Manifest | None = None
    additional_pod_anti_affinity: dict[str, list[Manifest]] = {}


class _Window(Part):
    in_progress: bool = False
    reuse_pvc: bool = msgspec.field(default=True, name="reusePVC")


class _Spec(Part):
    harmless = """
        backup certificates description enableSuperuserAccess env envFrom ephemeralVolumesSizeLimit
        externalClusters failoverDelay imageCatalogRef imagePullPolicy imagePullSecrets
        livenessProbeTimeout logLevel managed maxSyncReplicas minSyncReplicas monitoring
        podSecurityContext podSelectorRefs postgresGID postgresql postgresUID primaryLease
        primaryUpdateMethod primaryUpdateStrategy probes projectedVolumeTemplate replica
        replicationSlots seccompProfile securityContext serviceAccountName serviceAccountTemplate
        smartShutdownTimeout startDelay stopDelay superuserSecret switchoverDelay
    """
    instances: Count = 1
    storage: _Storage = msgspec.field(default_factory=_Storage)
    wal_storage: _Storage | None = None
    tablespaces: list[_Tablespace] = []
    resources: Manifest = {}
    affinity: _Affinity = msgspec.field(default_factory=_Affinity)
    topology_spread_constraints: list[Manifest] | None = None
    priority_class_name: str | None = None
    scheduler_name: str | None = None
    image_name: str | None = None
    inherited_metadata: Metadata = msgspec.field(default_factory=Metadata)
    enable_pdb: bool = msgspec.field(default=True, name="enablePDB")
    ephemeral_volume_source: Manifest | None = None
    node_maintenance_window: _Window = msgspec.field(default_factory=_Window)
    bootstrap: dict[str, Manifest] = {}
    plugins: list[Manifest] = []


class Cluster(Known):
    api_version = StoredCluster.api_version

    @staticmethod
    def replaces(resource: Manifest) -> list[tuple[str, str]]:
        name, budget = resource["metadata"]["name"], "PodDisruptionBudget"
        return [("Cluster", name), (budget, name), (budget, f"{name}-primary")]

    def expand(self, resource: Manifest, around: Surroundings) -> Iterator[Manifest]:
        name, spec = resource["metadata"]["name"], parts.spec_of(resource, _Spec, around)
        annotations = resource["metadata"].get("annotations", {})
        for gap in _gaps(spec, annotations):
            around.unjudged(gap)
        if annotations.get("cnpg.io/hibernation") == "on":  # its claims stay
            return
        roles = _instances(name, spec.instances, around)
        labels = spec.inherited_metadata.labels | {_CLUSTER: name, _POD_ROLE: "instance"}
        labels |= parts.standard_labels("postgresql", name, "cloudnative-pg", component="database")
        if version := re.search(r":(\d+)[^/]*$", (spec.image_name or "").partition("@")[0]):
            labels["app.kubernetes.io/version"] = version[1]
        for instance, role in roles.items():
            disks = {"pgdata": (instance, "storage", spec.storage)}
            if spec.wal_storage:
                disks["pg-wal"] = (f"{instance}-wal", "walStorage", spec.wal_storage)
            for space in spec.tablespaces:
                volume = "tbs-" + space.name.replace("$", "_").replace("_", "-").lower()
                disks[volume] = (f"{instance}-{volume}", "tablespaces[].storage", space.storage)
            yield from (_claim(*disk) for disk in disks.values())
            volumes = [parts.mounted(volume, disk[0]) for volume, disk in disks.items()]
            if spec.ephemeral_volume_source:
                volumes.append({"name": "scratch-data", "ephemeral": spec.ephemeral_volume_source})
            yield parts.pod(
                instance,
                labels | {"cnpg.io/instanceName": instance, _ROLE: role, "role": role},
                _pod_spec(name, spec) | {"volumes": volumes},
                annotations=spec.inherited_metadata.annotations,
            )
        window = spec.node_maintenance_window
        is_lifted = window.in_progress and window.reuse_pvc
        if spec.enable_pdb and not (is_lifted and len(roles) == 1):
            yield _budget(f"{name}-primary", name, "primary", 1)
        if spec.enable_pdb and not is_lifted and len(roles) > 2:
            yield _budget(name, name, "replica", len(roles) - 2)


def is_the_operators(budget: Manifest) -> bool:
    owners = budget.get("metadata", {}).get("ownerReferences") or ()
    return any(str(owner.get("apiVersion")).startswith("postgresql.cnpg.io/") for owner in owners)


def _budget(name: str, cluster: str, role: str, least: int) -> Manifest:
    budget = parts.budget(name, {_CLUSTER: cluster, _ROLE: role}, minAvailable=least)
    owner = {"apiVersion": Cluster.api_version, "kind": "Cluster", "name": cluster}
    budget["metadata"]["ownerReferences"] = [owner]
    return budget


def _gaps(spec: _Spec, annotations: Manifest) -> Iterator[str]:
    if spec.plugins:
        yield "spec.plugins may add containers to its pods"
    if "volumeSnapshots" in spec.bootstrap.get("recovery", {}):
        yield "spec.bootstrap.recovery.volumeSnapshots may tie its volumes to where those are"
    if spec.node_maintenance_window.in_progress and not spec.node_maintenance_window.reuse_pvc:
        yield "without reusePVC, a drain in its maintenance window gives instances new volumes"
    if "cnpg.io/podPatch" in annotations:
        yield "the annotation cnpg.io/podPatch may change its pods"
    for name in ("cnpg.io/reconciliationLoop", "cnpg.io/reconcilePodSpec"):
        if annotations.get(name) == "disabled":
            yield f"the annotation {name} keeps its operator from acting, which is ignored"


def _instances(name: str, count: int, around: Surroundings) -> dict[str, str]:
    """Each one's role. Those that run keep their numbers, and the primary is the last to go."""
    running = {}
    for pod in around.pods({_CLUSTER: name}):
        if (serial := pod.name.removeprefix(f"{name}-")).isdecimal():
            running[int(serial)] = pod.labels.get(_ROLE)
    serials = sorted(running, key=lambda serial: (running[serial] != "primary", serial))[:count]
    first_free = max(running, default=0) + 1
    serials += range(first_free, first_free + count - len(serials))
    return {f"{name}-{n}": "primary" if n == serials[0] else "replica" for n in serials}


def _claim(name: str, field: str, storage: _Storage) -> Manifest:
    spec = dict(storage.pvc_template)
    if storage.storage_class is not None:
        spec["storageClassName"] = storage.storage_class
    if storage.size:
        spec = merged(spec, {"resources": {"requests": {"storage": storage.size}}})
    if "resources" not in spec:
        raise ValueError(f"spec.{field}.size is missing")
    return parts.claim(name, spec)


def _pod_spec(name: str, spec: _Spec) -> Manifest:
    given = spec.affinity
    apart = dict(given.additional_pod_anti_affinity)
    if given.enable_pod_anti_affinity:
        wanted = {_CLUSTER: name, _POD_ROLE: "instance"}
        needs = [{"key": key, "operator": "In", "values": [value]} for key, value in wanted.items()]
        term: Manifest = {"labelSelector": {"matchExpressions": needs}}
        term["topologyKey"] = given.topology_key or HOSTNAME
        if given.pod_anti_affinity_type == "required":
            apart[REQUIRED] = [term, *apart.get(REQUIRED, ())]
        else:
            apart[PREFERRED] = [{"weight": 100, "podAffinityTerm": term}, *apart.get(PREFERRED, ())]
    return {
        "containers": [{"name": "postgres", "image": spec.image_name, "resources": spec.resources}],
        "affinity": {
            "nodeAffinity": given.node_affinity,
            "podAffinity": given.additional_pod_affinity,
            "podAntiAffinity": apart,
        },
        "nodeSelector": given.node_selector,
        "tolerations": given.tolerations,
        "topologySpreadConstraints": spec.topology_spread_constraints,
        "priorityClassName": spec.priority_class_name,
        "schedulerName": spec.scheduler_name,
    }
