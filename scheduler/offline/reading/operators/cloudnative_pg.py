"""CloudNativePG's Cluster: pods numbered from 1, each with its claims, and two budgets."""

from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from scheduler import Operator
from scheduler.framework.operator import Surroundings
from scheduler.memory.server import Manifest, merged
from scheduler.model.node import HOSTNAME
from scheduler.offline.reading.operators import parts
from scheduler.offline.reading.operators.parts import PREFERRED, REQUIRED, Count, Metadata, Part

_CLUSTER, _ROLE, _POD_ROLE = "cnpg.io/cluster", "cnpg.io/instanceRole", "cnpg.io/podRole"


class _Storage(Part):
    size: str | int | None = None
    storage_class: str | None = None
    pvc_template: Manifest = {}


class _Tablespace(Part):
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


class _Spec(Part):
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
    plugins: list[Manifest] = []


class Cluster(Operator):
    api_version = "postgresql.cnpg.io/v1"

    def expand(self, resource: Manifest, around: Surroundings) -> Iterator[Manifest]:
        name, spec = resource["metadata"]["name"], parts.spec_of(resource, _Spec)
        if spec.plugins:
            around.unjudged("spec.plugins may add containers to its pods")
        if "cnpg.io/podPatch" in resource["metadata"].get("annotations", {}):
            around.unjudged("the annotation cnpg.io/podPatch may change its pods")
        roles = _instances(name, spec.instances, around)
        for instance, role in roles.items():
            disks = {"pgdata": (instance, "storage", spec.storage)}
            if spec.wal_storage:
                disks["pg-wal"] = (f"{instance}-wal", "walStorage", spec.wal_storage)
            for space in spec.tablespaces:
                volume = "tbs-" + space.name.replace("$", "_").replace("_", "-").lower()
                disks[volume] = (f"{instance}-{volume}", "tablespaces[].storage", space.storage)
            yield from (_claim(*disk) for disk in disks.values())
            labels = {_CLUSTER: name, _POD_ROLE: "instance", "cnpg.io/instanceName": instance}
            volumes = [parts.mounted(volume, disk[0]) for volume, disk in disks.items()]
            yield parts.pod(
                instance,
                spec.inherited_metadata.labels | labels | {_ROLE: role},
                _pod_spec(name, spec) | {"volumes": volumes},
                annotations=spec.inherited_metadata.annotations,
            )
        if spec.enable_pdb:
            yield parts.budget(
                f"{name}-primary", {_CLUSTER: name, _ROLE: "primary"}, minAvailable=1
            )
        if spec.enable_pdb and len(roles) > 2:
            replicas = {_CLUSTER: name, _ROLE: "replica"}
            yield parts.budget(name, replicas, minAvailable=len(roles) - 2)


def as_a_drain_meets_it(spec: Manifest) -> Manifest | None:
    """A budget's spec, or None if another speaks for it.

    The primary's budget allows no eviction, but when its node is cordoned the operator makes a
    replica the primary. So the two budgets let one instance go at a time, unless it is alone.
    """
    labels: Mapping[str, str] = (spec.get("selector") or {}).get("matchLabels") or {}
    role = labels.get(_ROLE) or labels.get("role")
    if _CLUSTER not in labels or role not in ("primary", "replica"):
        return spec
    of_instances = {"key": _ROLE if _ROLE in labels else "role", "operator": "Exists"}
    selector = {"matchLabels": {_CLUSTER: labels[_CLUSTER]}, "matchExpressions": [of_instances]}
    joint = {"selector": selector, "minAvailable": 1, "maxUnavailable": 1}
    return joint if role == "primary" else None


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
