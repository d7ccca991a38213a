"""The table of fields in docs/kubernetes-versions.md is complete, and true.

A new version of the Kubernetes client fails the first test, until its new fields are sorted.
"""

import re
from copy import deepcopy
from pathlib import Path

import pytest
from kubernetes_asyncio.client import models

from scheduler.model.resource import select, selection
from scheduler.registry import settings_for
from scheduler.testing import World
from tests.fields.stories import STORIES

OTHER_SOURCES = """azureFile cephfs fc flexVolume flocker glusterfs hostPath nfs
    photonPersistentDisk quobyte scaleIO storageos vsphereVolume"""
# What no filter or score of kube-scheduler reads. Berth's own rules read a few.
NO_BEARING = {
    "Pod spec": """activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy
        enableServiceLinks evictionResponders hostAliases hostIPC hostPID hostname hostnameOverride
        imagePullSecrets os priorityClassName readinessGates restartPolicy runtimeClassName
        securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace
        subdomain terminationGracePeriodSeconds""",
    "Pod spec.containers": """args command env envFrom imagePullPolicy lifecycle livenessProbe name
        readinessProbe resizePolicy restartPolicy securityContext startupProbe stdin stdinOnce
        terminationMessagePath terminationMessagePolicy tty volumeDevices workingDir""",
    "Pod spec.containers.volumeMounts": """mountPath mountPropagation name readOnly
        recursiveReadOnly subPath subPathExpr""",
    "Pod spec.volumes": f"""configMap downwardAPI emptyDir gitRepo name projected secret
        {OTHER_SOURCES}""",
    "Pod status": """ephemeralContainerStatuses extendedResourceClaimStatus hostIP hostIPs message
        observedGeneration podIP podIPs qosClass reason volumeHealth""",
    "Node spec": "configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID",
    "Node status": """addresses capacity conditions config daemonEndpoints features nodeInfo phase
        runtimeHandlers volumesAttached volumesInUse""",
    "PersistentVolume spec": f"""iscsi local mountOptions persistentVolumeReclaimPolicy rbd
        {OTHER_SOURCES}""",
    "PersistentVolume status": "lastPhaseTransitionTime message reason",
    "PersistentVolumeClaim status": """accessModes allocatedResourceStatuses allocatedResources
        capacity conditions currentVolumeAttributesClassName healthStatus modifyVolumeStatus""",
    "StorageClass": "allowVolumeExpansion mountOptions parameters reclaimPolicy",
    "CSIDriver spec": """attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds
        podInfoOnMount requiresRepublish seLinuxMount serviceAccountTokenInSecrets tokenRequests
        volumeLifecycleModes""",
    "CSINode": "spec.drivers.nodeID spec.drivers.topologyKeys status",
    "VolumeAttachment status": "attachmentMetadata detachError",
    "PodGroup": "spec.priorityClassName spec.workloadRef status",
}
# The parts of the fields that the table lists whole. tests/rules has their stories.
PARTS = {
    "V1Affinity": "nodeAffinity podAffinity podAntiAffinity",
    "V1NodeSelectorTerm": "matchExpressions matchFields",
    "V1PodAffinityTerm": """labelSelector matchLabelKeys mismatchLabelKeys namespaceSelector
        namespaces topologyKey""",
    "V1PodSchedulingGroup": "podGroupName",
    "V1Taint": "effect key timeAdded value",
    "V1Toleration": "effect key operator tolerationSeconds value",
    "V1TopologySpreadConstraint": """labelSelector matchLabelKeys maxSkew minDomains
        nodeAffinityPolicy nodeTaintsPolicy topologyKey whenUnsatisfiable""",
    "V1VolumeNodeAffinity": "required",
    "V1beta1DisruptionMode": "all single",
    "V1beta1GangSchedulingPolicy": "minCount",
    "V1beta1PodGroupSchedulingPolicy": "basic gang",
}
# An object without one of these cannot be read, so the field is emptied and not removed.
EMPTIED = {
    ("CSINode", "spec.drivers.name"): "",
    ("CSIStorageCapacity", "storageClassName"): "",
    ("PodGroup", "spec.schedulingPolicy"): {},
    ("VolumeAttachment", "spec.attacher"): "",
    ("VolumeAttachment", "spec.nodeName"): "",
    ("VolumeAttachment", "spec.source"): {},
}
KINDS = {(kind.api_version, kind.kind): kind for kind in settings_for().kinds}


def paths(heading, names):
    kind, _, parent = heading.replace("`", "").strip().partition(" ")
    return [(kind, f"{parent}.{name}".lstrip(".")) for name in names]


def documented(column):
    page = (Path(__file__).parents[2] / "docs/kubernetes-versions.md").read_text()
    table = page.partition("## Fields that bear on placement")[2]
    rows = [line.split("|")[1:] for line in table.splitlines() if line.startswith("|")][2:]
    return [path for row in rows for path in paths(row[0], re.findall("`(.+?)`", row[column]))]


HONOURED, REFUSED = documented(1), documented(2)


def unsorted(kind, model, known, parent=""):
    for attribute, name in model.attribute_map.items():
        path = parent + name
        if (kind, path) in known or path in ("apiVersion", "kind", "metadata"):
            continue
        if any(each[0] == kind and each[1].startswith(f"{path}.") for each in known):
            inner = model.openapi_types[attribute].removeprefix("list[").rstrip("]")
            yield from unsorted(kind, getattr(models, inner), known, f"{path}.")
        else:
            yield path


@pytest.mark.parametrize("kind", STORIES)
def test_every_field_is_honoured_or_refused_or_has_no_bearing(kind):
    others = [path for key, names in NO_BEARING.items() for path in paths(key, names.split())]
    model = getattr(models, "V1beta1PodGroup" if kind == "PodGroup" else f"V1{kind}")
    assert list(unsorted(kind, model, {*HONOURED, *REFUSED, *others})) == []


def test_no_constraint_has_gained_a_part():
    parts = {name: sorted(getattr(models, name).attribute_map.values()) for name in PARTS}
    assert parts == {name: sorted(known.split()) for name, known in PARTS.items()}


def outcome(manifests):
    """Where each pod is or why it waits, and whether it is still there."""
    world = World()
    world.add(*manifests)
    names = [item["metadata"]["name"] for item in manifests if item["kind"] == "Pod"]
    return {n: world.get("Pod", n) and (world.node_of(n), world.why_pending(n)) for n in names}


def drop(value, path, instead):
    name, _, rest = path.partition(".")
    for each in value if isinstance(value, list) else [value]:
        if rest:
            drop(each.get(name) or {}, rest, instead)
        elif instead is None:
            each.pop(name, None)
        else:
            each[name] = instead


def as_a_snapshot_keeps_it(item):
    kept = ("apiVersion", "kind", "metadata", *KINDS[item["apiVersion"], item["kind"]].fields)
    return select(item, selection(kept))


@pytest.mark.parametrize(("kind", "path"), HONOURED + REFUSED)
def test_a_field_changes_a_decision_and_a_snapshot_keeps_it(kind, path):
    story = STORIES[kind][path]
    without = deepcopy(story)
    for item in without:
        if item["kind"] == kind:
            drop(item, path, EMPTIED.get((kind, path)))
    assert outcome(story) == outcome(list(map(as_a_snapshot_keeps_it, story))) != outcome(without)


@pytest.mark.parametrize(("kind", "path"), REFUSED)
def test_a_refused_field_is_named(kind, path):
    node_name, message = outcome(STORIES[kind][path])["p"]
    assert node_name is None
    assert path in message
