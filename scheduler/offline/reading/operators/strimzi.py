"""Strimzi's Kafka and its node pools: pods whose numbers are unique across the pools."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from scheduler import Operator
from scheduler.framework.operator import Surroundings
from scheduler.memory.server import Manifest
from scheduler.offline.reading.operators import parts
from scheduler.offline.reading.operators.parts import Count, Metadata, Part

_CLUSTER, _NAME, _POOL = "strimzi.io/cluster", "strimzi.io/name", "strimzi.io/pool-name"
_PASSED_ON = (
    "affinity",
    "priorityClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
)


class _Storage(Part):
    type: Literal["ephemeral", "jbod", "persistent-claim"] = "ephemeral"
    id: int = 0
    size: str | int | None = None
    storage_class: str | None = msgspec.field(default=None, name="class")
    selector: dict[str, str] | None = None
    volume_attributes_class: str | None = None
    volumes: list["_Storage"] = []


class _Budget(Part):
    max_unavailable: Count = 1


class _Template(Part):
    pod: Manifest | None = None
    pod_disruption_budget: _Budget = msgspec.field(default_factory=_Budget)


class _Component(Part):
    replicas: Count | None = None
    roles: list[str] = []
    resources: Manifest | None = None
    storage: _Storage = msgspec.field(default_factory=_Storage)
    template: _Template = msgspec.field(default_factory=_Template)
    rack: Manifest = {}
    topic_operator: "_Component | None" = None
    user_operator: "_Component | None" = None


class _Kafka(Part):
    kafka: _Component = msgspec.field(default_factory=_Component)
    zookeeper: _Component | None = None
    entity_operator: _Component | None = None
    cruise_control: _Component | None = None
    kafka_exporter: _Component | None = None


class KafkaNodePool(Operator):
    api_version = "kafka.strimzi.io/v1"

    def expand(self, resource: Manifest, around: Surroundings) -> Iterator[Manifest]:
        name, pool = resource["metadata"]["name"], parts.spec_of(resource, _Component)
        if not (cluster := _cluster_of(resource)):
            raise ValueError(f"the label {_CLUSTER} is missing, so it belongs to no Kafka")
        if pool.replicas is None:
            raise ValueError("spec.replicas is missing")
        owners = [each for each in around.resources("Kafka") if each["metadata"]["name"] == cluster]
        kafka = parts.spec_of(owners[0], _Kafka).kafka if owners else _Component()
        if not owners:
            around.unjudged(f"the files lack the Kafka {cluster}, whose rack and template it takes")
        pool.resources = kafka.resources if pool.resources is None else pool.resources
        pool.template.pod = kafka.template.pod if pool.template.pod is None else pool.template.pod
        pool.rack = kafka.rack if "broker" in pool.roles else {}
        labels = _labels(cluster, "kafka") | {_POOL: name}
        for role in ("broker", "controller"):
            labels[f"strimzi.io/{role}-role"] = str(role in pool.roles).lower()
        return _pod_set(f"{cluster}-{name}", _node_ids(cluster, around)[name], labels, pool)


class Kafka(Operator):
    api_version = KafkaNodePool.api_version

    def expand(self, resource: Manifest, around: Surroundings) -> Iterator[Manifest]:
        name, spec = resource["metadata"]["name"], parts.spec_of(resource, _Kafka)
        pools = [pool for pool in around.resources("KafkaNodePool") if _cluster_of(pool) == name]
        mode = resource["metadata"].get("annotations", {}).get("strimzi.io/node-pools")
        sets = {"kafka": spec.kafka, "zookeeper": spec.zookeeper}
        for role, given in sets.items():
            if given is None:
                continue
            labels = _labels(name, role)
            most = given.template.pod_disruption_budget.max_unavailable
            yield parts.budget(f"{name}-{role}", labels, maxUnavailable=most)
            if given.replicas is not None and not (
                role == "kafka" and (pools or mode == "enabled")
            ):
                yield from _pod_set(f"{name}-{role}", range(given.replicas), labels, given)
            elif all("uid" in pool["metadata"] for pool in pools):
                around.unjudged("its pods come from KafkaNodePools; add those to the files")
        helpers = {"cruise-control": spec.cruise_control, "kafka-exporter": spec.kafka_exporter}
        for role, given in (helpers | {"entity-operator": spec.entity_operator}).items():
            if given and (deployment := _helper(name, role, given)):
                yield deployment


def _cluster_of(pool: Manifest) -> str | None:
    cluster: str | None = pool["metadata"].get("labels", {}).get(_CLUSTER)
    return cluster


def _labels(cluster: str, role: str) -> dict[str, str]:
    return {_CLUSTER: cluster, "strimzi.io/kind": "Kafka", _NAME: f"{cluster}-{role}"}


def _node_ids(cluster: str, around: Surroundings) -> dict[str, list[int]]:
    """By pool. A pool keeps its lowest numbers, and takes the lowest that no pool has."""
    ids: dict[str, list[int]] = {}
    for pod in around.pods({_CLUSTER: cluster}):
        pool, _, number = pod.name.removeprefix(f"{cluster}-").rpartition("-")
        if number.isdecimal() and pod.labels.get(_NAME, "-kafka").endswith("-kafka"):
            ids.setdefault(pool, []).append(int(number))
    taken = {number for numbers in ids.values() for number in numbers}
    free = (number for number in itertools.count() if number not in taken)
    for resource in around.resources("KafkaNodePool"):
        if _cluster_of(resource) == cluster:
            name, count = resource["metadata"]["name"], parts.spec_of(resource, _Component).replicas
            kept = itertools.chain(sorted(ids.get(name, ())), free)
            ids[name] = list(itertools.islice(kept, count or 0))
    return ids


def _pod_set(
    name: str, ids: Iterable[int], labels: dict[str, str], given: _Component
) -> Iterator[Manifest]:
    storage = given.storage
    disks = (
        {f"data-{d.id}": d for d in storage.volumes}
        if storage.type == "jbod"
        else {"data": storage}
    )
    disks = {volume: disk for volume, disk in disks.items() if disk.type == "persistent-claim"}
    container = "zookeeper" if labels[_NAME].endswith("-zookeeper") else "kafka"
    metadata, spec = _pod_template(given, {container: given})
    if key := given.rack.get("topologyKey"):
        spec["affinity"] = parts.only_on_nodes(spec["affinity"], {"key": key, "operator": "Exists"})
    for pod_name in (f"{name}-{number}" for number in ids):
        yield from (_claim(f"{volume}-{pod_name}", disk) for volume, disk in disks.items())
        yield parts.pod(
            pod_name,
            metadata.labels | labels | {"strimzi.io/pod-name": pod_name},
            spec | {"volumes": [parts.mounted(volume, f"{volume}-{pod_name}") for volume in disks]},
            annotations=metadata.annotations,
            ownerReferences=[{"kind": "StrimziPodSet", "name": name}],
        )


def _claim(name: str, disk: _Storage) -> Manifest:
    if not disk.size:
        raise ValueError("a persistent-claim in its storage has no size")
    spec = {
        "resources": {"requests": {"storage": disk.size}},
        "storageClassName": disk.storage_class,
        "volumeAttributesClassName": disk.volume_attributes_class,
        "selector": {"matchLabels": disk.selector} if disk.selector else None,
    }
    return parts.claim(name, spec)


def _pod_template(
    given: _Component, containers: dict[str, _Component]
) -> tuple[Metadata, Manifest]:
    template = given.template.pod or {}
    spec = {field: template.get(field) for field in _PASSED_ON}
    spec["containers"] = [{"name": n, "resources": c.resources} for n, c in containers.items()]
    return msgspec.convert(template.get("metadata", {}), Metadata), spec


def _helper(cluster: str, role: str, given: _Component) -> Manifest | None:
    containers = {f"{cluster}-{role}" if role == "kafka-exporter" else role: given}
    if role == "entity-operator":
        both = {"topic-operator": given.topic_operator, "user-operator": given.user_operator}
        containers = {name: part for name, part in both.items() if part}
    labels, (metadata, pod) = _labels(cluster, role), _pod_template(given, containers)
    template = {"metadata": {"labels": metadata.labels | labels}, "spec": pod}
    spec: Manifest = {"selector": {"matchLabels": labels}, "template": template}
    if role == "entity-operator":
        spec["strategy"] = {"type": "Recreate"}
    head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels[_NAME]}}
    return {**head, "spec": spec} if containers else None
