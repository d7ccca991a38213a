"""Elastic Cloud on Kubernetes' Elasticsearch: a StatefulSet for each node set, and one budget."""

import re
from collections.abc import Iterator

import msgspec

from scheduler.framework.operator import Surroundings
from scheduler.memory.server import Manifest, merged
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.model.wire import Object, under
from scheduler.offline.reading.operators import parts
from scheduler.offline.reading.operators.parts import PREFERRED, Count, Known, Metadata, Part
from scheduler.offline.reading.templates import TEMPLATE_FIELDS

_PREFIX = "elasticsearch.k8s.elastic.co"
CLUSTER, _SET = f"{_PREFIX}/cluster-name", f"{_PREFIX}/statefulset-name"
_DATA = "elasticsearch-data"
_DEFAULT_RESOURCES = {"requests": {"memory": "2Gi"}, "limits": {"memory": "2Gi"}}
_DEFAULT_CLAIM = parts.claim(_DATA, {"resources": {"requests": {"storage": "1Gi"}}})
_TIERS = ("data_cold", "data_content", "data_frozen", "data_hot", "data_warm")
_ROLES = ("master", "data", "ingest", "ml", "remote_cluster_client", "transform", "voting_only")
MASTER = f"{_PREFIX}/node-master"


class StoredElasticsearch(Object, frozen=True):
    api_version = f"{_PREFIX}/v1"
    kind = "Elasticsearch"
    plural = "elasticsearches"
    optional = True
    fields = (
        *under("spec", "podDisruptionBudget.spec version"),
        *under("spec.nodeSets", "config.node.roles count name resources zoneAwareness"),
        *under("spec.nodeSets.podTemplate", " ".join(TEMPLATE_FIELDS)),
        *under("spec.nodeSets.volumeClaimTemplates", "metadata.name spec"),
    )


class _Template(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: Manifest = {}


class _ZoneAwareness(Part):
    topology_key: str = ZONE
    zones: list[str] = []


class _NodeSet(Part):
    name: str
    count: Count = 0
    config: Manifest = {}
    resources: Manifest = {}
    zone_awareness: _ZoneAwareness | None = None
    pod_template: _Template = msgspec.field(default_factory=_Template)
    volume_claim_templates: list[Manifest] = []

    def has_role(self, role: str) -> bool:
        """As it is configured. Before `node.roles`, each role had a switch."""
        settings = {f"node.{k}": v for k, v in self.config.get("node", {}).items()} | self.config
        if (roles := settings.get("node.roles")) is not None:
            return role in (re.findall(r"\w+", roles) if isinstance(roles, str) else roles)
        if role in _TIERS or (role == "transform" and "node.transform" not in settings):
            return self.has_role("data")
        return str(settings.get(f"node.{role}", role != "voting_only")).lower() == "true"


class _Spec(Part):
    harmless = """
        auth http image remoteClusters remoteClusterServer revisionHistoryLimit secureSettings
        serviceAccountName transport updateStrategy volumeClaimDeletePolicy
    """
    node_sets: list[_NodeSet]
    version: str = ""
    pod_disruption_budget: dict[str, Manifest] | None = None
    monitoring: Manifest | None = None


class Elasticsearch(Known):
    api_version = StoredElasticsearch.api_version

    def expand(self, resource: Manifest, around: Surroundings) -> Iterator[Manifest]:
        name, spec = resource["metadata"]["name"], parts.spec_of(resource, _Spec, around)
        if spec.monitoring:
            around.unjudged("spec.monitoring adds containers to its pods")
        aware = next((each.zone_awareness for each in spec.node_sets if each.zone_awareness), None)
        for node_set in spec.node_sets:
            yield _stateful_set(name, spec.version, node_set, aware)
        running = around.pods({CLUSTER: name})
        wanted = {f"{name}-es-{node_set.name}" for node_set in spec.node_sets}
        if dropped := {pod.labels[_SET] for pod in running if _SET in pod.labels} - wanted:
            around.unjudged(f"the pods of {', '.join(sorted(dropped))} are taken to stay")
        # The budget of a cluster that runs follows its health and licence, so it stays as it is.
        if spec.pod_disruption_budget != {} and not running:
            own = (spec.pod_disruption_budget or {}).get("spec") or _default_budget(spec.node_sets)
            yield parts.budget(f"{name}-es-default", {CLUSTER: name}, **own)


def _default_budget(node_sets: list[_NodeSet]) -> Manifest:
    """One pod may go, unless it could be the only one with a role."""
    total = sum(each.count for each in node_sets)
    needed = (("master",), ("ingest",), ("data", *_TIERS))
    counts = (sum(s.count for s in node_sets if any(map(s.has_role, roles))) for roles in needed)
    return {"minAvailable": total if total > 1 and 1 in counts else max(total - 1, 0)}


def _stateful_set(
    cluster: str, version: str, node_set: _NodeSet, aware: _ZoneAwareness | None
) -> Manifest:
    name, given = f"{cluster}-es-{node_set.name}", node_set.pod_template
    selector = {"common.k8s.elastic.co/type": "elasticsearch", CLUSTER: cluster, _SET: name}
    labels = given.metadata.labels | selector | {f"{_PREFIX}/version": version}
    labels |= {
        f"{_PREFIX}/node-{role}": str(node_set.has_role(role)).lower()
        for role in (*_ROLES, *_TIERS)
    }
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {CLUSTER: cluster}}}
    apart = {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}
    pod = {"affinity": apart, **given.spec, "containers": _containers(node_set)}
    if aware:
        _keep_to_zones(
            pod, node_set.zone_awareness, aware.topology_key, {CLUSTER: cluster, _SET: name}
        )
    claims = node_set.volume_claim_templates
    if not claims and all(volume.get("name") != _DATA for volume in pod.get("volumes", ())):
        claims = [_DEFAULT_CLAIM]
    metadata = {"labels": labels, "annotations": given.metadata.annotations}
    spec = {
        "replicas": node_set.count,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": selector},
        "template": {"metadata": metadata, "spec": pod},
        "volumeClaimTemplates": claims,
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": spec,
    }


def _containers(node_set: _NodeSet) -> list[Manifest]:
    by_name = {each.get("name"): each for each in node_set.pod_template.spec.get("containers", ())}
    main = by_name.get("elasticsearch", {"name": "elasticsearch"})
    resources = merged(main.get("resources", {}), node_set.resources)
    if resources.keys().isdisjoint({"requests", "limits"}):
        resources |= _DEFAULT_RESOURCES
    return list((by_name | {"elasticsearch": {**main, "resources": resources}}).values())


def _keep_to_zones(
    pod: Manifest, own: _ZoneAwareness | None, clusters_key: str, siblings: dict[str, str]
) -> None:
    key = own.topology_key if own else clusters_key
    zones = {"operator": "In", "values": own.zones} if own and own.zones else {"operator": "Exists"}
    pod["affinity"] = parts.only_on_nodes(pod["affinity"], {"key": key, **zones})
    if own:
        selector = {"labelSelector": {"matchLabels": siblings}}
        rules = [
            selector | rule if rule.get("topologyKey") == key else rule
            for rule in pod.get("topologySpreadConstraints", ())
        ]
        if all(rule.get("topologyKey") != key for rule in rules):
            rules.append(
                {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **selector}
            )
        pod["topologySpreadConstraints"] = rules
