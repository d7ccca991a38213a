"""Handwritten manifests become what an API server and its controllers would make of them."""

import pytest
import yaml

from scheduler.errors import UserError
from scheduler.model import Pod
from scheduler.model.storage import Claim
from scheduler.offline.progress import progress_display
from scheduler.offline.reading import Sources, load
from scheduler.registry import settings_for
from scheduler.sandbox import kubernetes_version
from tests.support import wait_for

SURROUNDINGS = """
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 5,
   globalDefault: true}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 900,
   preemptionPolicy: Never}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: vm,
   overhead: {podFixed: {cpu: 250m}},
   scheduling: {nodeSelector: {vm: "yes"}, tolerations: [{key: vm, operator: Exists}]}}
- {apiVersion: v1, kind: LimitRange, metadata: {name: modest},
   spec: {limits: [{type: Container, default: {ephemeral-storage: 1Gi}}]}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: csi.example.com,
   volumeBindingMode: WaitForFirstConsumer,
   metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
"""
HANDWRITTEN = """
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
   spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: limited}
  spec:
    hostNetwork: true
    containers:
    - {name: a, image: a, ports: [{containerPort: 53, protocol: UDP}],
       resources: {limits: {cpu: 2, memory: 1Gi}, requests: {cpu: 0.5}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: pod-level}
  spec:
    resources: {limits: {cpu: 2, memory: 1Gi}}
    containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: classy, labels: {app: db, revision: "7"}}
  spec:
    priorityClassName: polite
    runtimeClassName: vm
    containers: [{name: a, image: a}]
    topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule,
       labelSelector: {matchLabels: {app: db}}, matchLabelKeys: [revision, absent]}
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [revision]}
"""
# By the version that first keeps each. An older server drops it.
NEWER_FIELDS = {
    (1, 31): ", mismatchLabelKeys: [revision]",
    (1, 34): "resources: {limits: {cpu: 2, memory: 1Gi}}",
}
DATABASE = """
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      replicas: 2
      podManagementPolicy: Parallel
      ordinals: {start: 1}
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec:
          containers: [{name: db}]
          volumes:
          - name: scratch
            ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 1Gi}}}}}
      volumeClaimTemplates:
      - metadata: {name: data}
        spec: {resources: {requests: {storage: 5Gi}}}
"""


def workload(kind, **spec):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "a"}]}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template, **spec},
    }


def test_defaults_are_those_of_a_real_api_server(plane, read):
    text = HANDWRITTEN
    for since, field in NEWER_FIELDS.items():
        text = text.replace(field, "") if kubernetes_version() < since else text
    surroundings, handwritten = yaml.safe_load(SURROUNDINGS), yaml.safe_load(text)
    plane.api.create(*surroundings)

    def admitted(manifest):  # admission reads from caches, which take a moment
        with plane.api.unless(403):
            path = plane.api.path(manifest["kind"], namespace="default")
            return plane.api.request("POST", f"{path}?dryRun=All", manifest)["spec"]

    wait_for(lambda: admitted(handwritten[0]).get("storageClassName") and admitted(handwritten[-1]))
    plane.api.create(*handwritten)
    real = load(Sources(kubeconfig=str(plane.kubeconfig)), settings_for(), progress_display())
    ours = read(*surroundings, *handwritten)

    def meaning(pod):
        shape = pod.shape
        # Before 1.34 the scheduler merges a spread's matchLabelKeys, and not the server.
        spread = [rule._replace(selector=rule.selector_for(pod.labels)) for rule in shape.spread]
        placement = (shape.node_selector, shape.affinity, spread, set(shape.tolerations))
        return shape.requests, shape.priority, shape.may_preempt, shape.host_ports, placement

    assert len(real.all(Pod)) == 3
    for pod in real.all(Pod):
        assert meaning(ours.get(Pod, pod.key)) == meaning(pod)
    assert ours.all(Claim)[0].storage_class == real.all(Claim)[0].storage_class == "fast"


def test_a_stateful_set_gets_its_ordinals_and_claims(read):
    inventory = read(DATABASE)
    assert inventory.new_pods == ["shop/db-1", "shop/db-2"]
    pod = inventory.get(Pod, "shop/db-2")
    assert [use.name for use in pod.claims] == ["db-2-scratch", "data-db-2"]
    assert inventory.get(Claim, "shop/data-db-2").size == 5 * 2**30
    assert inventory.get(Claim, "shop/db-2-scratch").owner_uid == pod.uid


@pytest.mark.parametrize(
    ("manifest", "count"),
    [
        (workload("Deployment"), 1),
        (workload("Deployment", replicas=0), 0),
        (workload("ReplicaSet", replicas=3), 3),
        (workload("Job", parallelism=4), 4),
        (workload("Job", parallelism=4, completions=2), 2),
        (workload("Job", suspend=True), 0),
    ],
)
def test_a_workload_makes_as_many_pods_as_its_controller_would(read, manifest, count):
    assert len(read(manifest).new_pods) == count


@pytest.mark.parametrize(
    ("kind", "owner", "counts"),
    [
        ("Deployment", None, True),
        ("Deployment", ("ReplicaSet", "web-5d8f7"), True),
        ("Deployment", ("ReplicaSet", "web-canary-5d8f7"), False),
        ("Deployment", ("StatefulSet", "web"), False),
        ("ReplicaSet", ("ReplicaSet", "web"), True),
        ("Job", ("Job", "web"), True),  # with a manual selector its pods have no job-name label
    ],
)
def test_a_workloads_own_pods_count_towards_its_replicas(read, kind, owner, counts):
    metadata = {"name": "web-0", "namespace": "default", "labels": {"app": "web"}, "uid": "1"}
    metadata["creationTimestamp"] = "2030-01-01T00:00:00Z"
    if owner:
        metadata["ownerReferences"] = [{"kind": owner[0], "name": owner[1], "controller": True}]
    running = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "a"}}
    inventory = read(running, workload(kind, **{"parallelism" if kind == "Job" else "replicas": 2}))
    assert inventory.new_pods == ["default/web-1", "default/web-2"][: 1 if counts else 2]


LOW = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}}


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (workload("Deployment", replicas=10**9), "limit of 200,000 new pods"),
        (workload("Deployment", replicas="3"), "spec.replicas must be a whole number"),
        (workload("Deployment", selector=None), "spec.selector is missing"),
        (workload("Deployment", template=None), "spec.template is missing"),
        (workload("Job", template={"spec": {}}), "no containers"),
        (
            workload("Job", template={"spec": {"containers": [{}], "priorityClassName": "high"}}),
            "no PriorityClass called high",
        ),
    ],
)
def test_what_the_server_would_refuse_is_refused(read, manifest, complaint):
    with pytest.raises(UserError, match=f"cluster.yaml:1: .*{complaint}"):
        read(manifest, LOW)


def test_a_dumps_workload_that_cannot_be_expanded_stops_nothing(read):
    spec = {"containers": [{"name": "a"}], "priorityClassName": "left-out"}
    stored = workload("Job", template={"spec": spec})
    stored["metadata"] = {"name": "old", "namespace": "x", "uid": "1", "creationTimestamp": "2030"}
    inventory = read(stored, workload("Deployment"), LOW)
    assert inventory.new_pods == ["default/web-0"]
    assert "Made no pods for x/old" in inventory.notes[0]


def test_claims_that_wait_for_no_pod_are_bound_first(read):
    def volume(name, size):
        spec = {"capacity": {"storage": size}}
        return {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": spec,
        }

    def claim(name, **spec):
        spec["resources"] = {"requests": {"storage": "2Gi"}}
        return {**volume(name, ""), "kind": "PersistentVolumeClaim", "spec": spec}

    volumes = [
        volume("large", "9Gi"),
        volume("tiny", "1Gi"),
        volume("m", "3Gi"),
        volume("s", "2Gi"),
    ]
    inventory = read(*volumes, claim("any"), claim("named", volumeName="s"))
    bound = {found.name: found.volume_name for found in inventory.all(Claim) if found.is_bound}
    assert bound == {"any": "m", "named": "s"}
