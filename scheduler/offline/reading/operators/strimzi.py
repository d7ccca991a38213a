"""Strimzi's Kafka and its node pools: pods whose numbers are unique across the pools."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal

import msgspec

from scheduler.framework.operator import Surroundings
from scheduler.memory.server import ApiServer, Manifest
from scheduler.model import Pod
from scheduler.model.wire import Object, under
from scheduler.offline.reading.operators import parts
from scheduler.offline.reading.operators.parts import Count, Known, Metadata, Part

_CLUSTER, _NAME, _POOL = "strimzi.io/cluster", "strimzi.io/name", "strimzi.io/pool-name"
CONTROLLER = "strimzi.io/controller-role"
_NOT_INHERITED = re.compile(
    r"app\.kubernetes\.io/(?!part-of)|kustomize\.toolkit\.fluxcd\.io|strimzi\.io/"
)
_KEPT = (  # of a component, in a snapshot
    "rack replicas resources roles storage template.podDisruptionBudget.maxUnavailable "
    "template.pod.affinity template.pod.hostUsers template.pod.metadata.labels "
    "template.pod.priorityClassName template.pod.schedulerName template.pod.tolerations "
    "template.pod.topologySpreadConstraints template.pod.volumes.name "
    "template.pod.volumes.persistentVolumeClaim topicOperator.resources userOperator.resources"
)


class StoredPool(Object, frozen=True):
    api_version = "kafka.strimzi.io/v1"
    other_versions = ("v1beta2",)
    kind = "KafkaNodePool"
    plural = "kafkanodepools"
    optional = True
    fields: ClassVar[tuple[str, ...]] = under("spec", _KEPT)


class StoredKafka(StoredPool, frozen=True):
    kind = "Kafka"
    plural = "kafkas"
    fields = tuple(
        path
        for part in ("cruiseControl", "entityOperator", "kafka", "kafkaExporter", "zookeeper")
        for path in under(f"spec.{part}", _KEPT)
    )


class _Storage(Part):
    harmless = "deleteClaim kraftMetadata sizeLimit"
    type: Literal["ephemeral", "jbod", "persistent-claim"] = "ephemeral"
    id: int = 0
    size: str | int | None = None
    storage_class: str | None = msgspec.field(default=None, name="class")
    selector: dict[str, str] | None = None
    volume_attributes_class: str | None = None
    volumes: list["_Storage"] = []


class _Budget(Part):
    harmless = "metadata"
    max_unavailable: Count = 1


class _Pod(Part):
    harmless = """
        dnsConfig dnsPolicy enableServiceLinks hostAliases imagePullSecrets securityContext
        terminationGracePeriodSeconds tmpDirSizeLimit
    """
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    affinity: Manifest | None = None
    host_users: bool | None = None
    priority_class_name: str | None = None
    scheduler_name: str | None = None
    tolerations: list[Manifest] | None = None
    topology_spread_constraints: list[Manifest] | None = None
    volumes: list[Manifest] = []


class _Template(Part):
    harmless = """
        apiService bootstrapService brokersService clientService clusterCaCert clusterRoleBinding
        container cruiseControlContainer deployment entityOperatorRole externalBootstrapIngress
        externalBootstrapRoute externalBootstrapService initContainer jmxSecret kafkaContainer
        nodesService perPodIngress perPodRoute perPodService persistentVolumeClaim podSet service
        serviceAccount statefulset topicOperatorContainer topicOperatorRoleBinding
        userOperatorContainer userOperatorRoleBinding zookeeperContainer
    """
    pod: _Pod | None = None
    pod_disruption_budget: _Budget = msgspec.field(default_factory=_Budget)


class _Component(Part):
    harmless = """
        apiUsers authorization autoRebalance brokerCapacity brokerRackInitImage config
        enableSaramaLogging groupExcludeRegex groupRegex image jmxOptions jvmOptions listeners
        livenessProbe logging metadataVersion metricsConfig quotas readinessProbe
        reconciliationIntervalMs reconciliationIntervalSeconds secretPrefix showAllOffsets
        startupProbe tieredStorage topicExcludeRegex topicRegex version watchedNamespace
    """
    replicas: Count | None = None
    roles: list[str] = []
    resources: Manifest | None = None
    storage: _Storage = msgspec.field(default_factory=_Storage)
    template: _Template = msgspec.field(default_factory=_Template)
    rack: Manifest = {}
    topic_operator: "_Component | None" = None
    user_operator: "_Component | None" = None


class _Kafka(Part):
    harmless = "clientsCa clusterCa maintenanceTimeWindows"
    kafka: _Component = msgspec.field(default_factory=_Component)
    zookeeper: _Component | None = None
    entity_operator: _Component | None = None
    cruise_control: _Component | None = None
    kafka_exporter: _Component | None = None


class KafkaNodePool(Known):
    api_version = StoredPool.api_version

    @staticmethod
    def replaces(resource: Manifest) -> list[tuple[str, str]]:
        return [("StrimziPodSet", f"{_cluster_of(resource)}-{resource['metadata']['name']}")]

    def expand(self, resource: Manifest, around: Surroundings) -> Iterator[Manifest]:
        name, pool = resource["metadata"]["name"], parts.spec_of(resource, _Component, around)
        if not (cluster := _cluster_of(resource)):
            raise ValueError(f"the label {_CLUSTER} is missing, so it belongs to no Kafka")
        if pool.replicas is None:
            raise ValueError("spec.replicas is missing")
        owners = [each for each in around.resources("Kafka") if each["metadata"]["name"] == cluster]
        kafka = parts.spec_of(owners[0], _Kafka).kafka if owners else _Component()
        if not owners:
            around.unjudged(
                f"its Kafka {cluster}, whose rack and template it takes, is not at hand"
            )
        pool.resources = kafka.resources if pool.resources is None else pool.resources
        pool.template.pod = kafka.template.pod if pool.template.pod is None else pool.template.pod
        pool.rack = kafka.rack if "broker" in pool.roles else {}
        labels = _labels(cluster, "kafka", resource) | {_POOL: name}
        for role in ("broker", "controller"):
            labels[f"strimzi.io/{role}-role"] = str(role in pool.roles).lower()
        return _pod_set(f"{cluster}-{name}", _node_ids(cluster, around)[name], labels, pool)


class Kafka(Known):
    api_version = KafkaNodePool.api_version

    def expand(self, resource: Manifest, around: Surroundings) -> Iterator[Manifest]:
        name, spec = resource["metadata"]["name"], parts.spec_of(resource, _Kafka, around)
        pools = [pool for pool in around.resources("KafkaNodePool") if _cluster_of(pool) == name]
        annotations = resource["metadata"].get("annotations", {})
        if annotations.get("strimzi.io/pause-reconciliation") == "true":
            around.unjudged("its reconciliation is paused, which is ignored")
        has_pools = pools or annotations.get("strimzi.io/node-pools") == "enabled"
        sets = {"kafka": spec.kafka, "zookeeper": spec.zookeeper}
        for role, given in sets.items():
            if given is None:
                continue
            most = given.template.pod_disruption_budget.max_unavailable
            yield parts.budget(f"{name}-{role}", _selector(name, role), maxUnavailable=most)
            if given.replicas is not None and not (role == "kafka" and has_pools):
                labels = _labels(name, role, resource)
                yield from _pod_set(f"{name}-{role}", range(given.replicas), labels, given)
            elif not pools:
                around.unjudged("its pods come from KafkaNodePools; add those to the files")
        for pool in pools:
            if "uid" in pool["metadata"]:  # it is not applied, but takes what has changed here
                yield from KafkaNodePool().expand(pool, around)
        helpers = {"cruise-control": spec.cruise_control, "kafka-exporter": spec.kafka_exporter}
        for role, given in (helpers | {"entity-operator": spec.entity_operator}).items():
            if given and (deployment := _helper(resource, role, given)):
                yield deployment


def replicas_of_pool(pod: Pod, server: ApiServer) -> int:
    """Of the one that the pod belongs to; 0 if that is not at hand."""
    pool = server.find(StoredPool, f"{pod.namespace}/{pod.labels.get(_POOL)}") or {}
    replicas = (pool.get("spec") or {}).get("replicas")
    return replicas if type(replicas) is int else 0


def _cluster_of(pool: Manifest) -> str | None:
    cluster: str | None = pool["metadata"].get("labels", {}).get(_CLUSTER)
    return cluster


def _selector(cluster: str, role: str) -> dict[str, str]:
    return {_CLUSTER: cluster, "strimzi.io/kind": "Kafka", _NAME: f"{cluster}-{role}"}


def _labels(cluster: str, role: str, resource: Manifest) -> dict[str, str]:
    own = resource["metadata"].get("labels", {})
    labels = {key: value for key, value in own.items() if not _NOT_INHERITED.match(key)}
    whole = f"strimzi-{cluster}"[:63].rstrip("-_.")
    labels |= parts.standard_labels(role, cluster, "strimzi-cluster-operator", part_of=whole)
    return labels | _selector(cluster, role) | {"strimzi.io/component-type": role}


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
    of_set = {"strimzi.io/controller": "strimzipodset", "strimzi.io/controller-name": name}
    for pod_name in (f"{name}-{number}" for number in ids):
        yield from (_claim(f"{volume}-{pod_name}", disk) for volume, disk in disks.items())
        mounted = [parts.mounted(volume, f"{volume}-{pod_name}") for volume in disks]
        yield parts.pod(
            pod_name,
            labels | of_set | {"strimzi.io/pod-name": pod_name} | metadata.labels,
            spec | {"volumes": [*mounted, *spec["volumes"]]},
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
    template = given.template.pod or _Pod()
    spec: Manifest = msgspec.to_builtins(template)
    del spec["metadata"]
    spec["containers"] = [{"name": n, "resources": c.resources} for n, c in containers.items()]
    return template.metadata, spec


def _helper(kafka: Manifest, role: str, given: _Component) -> Manifest | None:
    cluster = kafka["metadata"]["name"]
    containers = {f"{cluster}-{role}" if role == "kafka-exporter" else role: given}
    if role == "entity-operator":
        both = {"topic-operator": given.topic_operator, "user-operator": given.user_operator}
        containers = {name: part for name, part in both.items() if part}
    labels, (metadata, pod) = _selector(cluster, role), _pod_template(given, containers)
    template = {
        "metadata": {"labels": _labels(cluster, role, kafka) | metadata.labels},
        "spec": pod,
    }
    spec: Manifest = {"selector": {"matchLabels": labels}, "template": template}
    if role == "entity-operator":
        spec["strategy"] = {"type": "Recreate"}
    head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels[_NAME]}}
    return {**head, "spec": spec} if containers else None
