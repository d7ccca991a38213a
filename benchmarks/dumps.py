"""A large cluster with all the bulk of a real dump: environment, statuses and images.

Each node has two DaemonSets' pods and 28 others. Of the workloads a fifth are StatefulSets with
anti-affinity, on zonal disks or, every fourth one, on local ones. A fifth are Deployments with a
hard spread over the zones, and the rest plain Deployments. Two in three have a disruption budget.
"""

from itertools import count
from random import Random

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
PODS_PER_NODE, DAEMONS = 30, 2
_GROUPS = {"PodDisruptionBudget": "policy/v1"}
_GROUPS |= dict.fromkeys(("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"), "apps/v1")
_CREATED = "2024-01-01T00:00:00Z"
_MILLICORES = (100, 250, 500, 1000)


def stored(kind, name, spec, status=None, **metadata):
    metadata |= {"name": name, "uid": f"{kind}-{name}", "creationTimestamp": _CREATED}
    head = {"apiVersion": _GROUPS.get(kind, "v1"), "kind": kind}
    return {**head, "metadata": metadata, "spec": spec, "status": status}


def owner(kind, name):
    return [{"kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}]


def zone(node_number):
    return "abc"[node_number % 3]


def node(number, cpu):
    name, size = f"node-{number}", {"cpu": str(cpu), "memory": "64Gi", "pods": "110"}
    images = [{"names": [f"example.com/app-{n}:1"], "sizeBytes": 10**8} for n in range(20)]
    status = {"allocatable": size, "capacity": size, "images": images}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    return stored("Node", name, {}, status, labels={HOSTNAME: name, ZONE: zone(number)})


def pod_spec(app, millicores, **rules):
    resources = {
        "requests": {"cpu": f"{millicores}m", "memory": "1Gi"},
        "limits": {"memory": "1Gi"},
    }
    container = {"name": "main", "image": f"example.com/{app}:1", "resources": resources}
    container["env"] = [{"name": f"SETTING_{n}", "value": f"value of {n}"} for n in range(20)]
    return {"containers": [container], "priority": 0, "schedulerName": "berth", **rules}


def pod(name, spec, home, claim=None, **metadata):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
    spec, status = {**spec, "volumes": volumes}, {"phase": "Pending"}
    if home is not None:
        spec["nodeName"] = f"node-{home}"
        steps = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
        conditions = [{"type": s, "status": "True", "lastTransitionTime": _CREATED} for s in steps]
        statuses = [
            {"name": "main", "ready": True, "resources": spec["containers"][0]["resources"]}
        ]
        status = {"phase": "Running", "conditions": conditions, "containerStatuses": statuses}
    return stored("Pod", name, spec, status, **metadata)


def disk(name, namespace, key, value):
    place = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    volume = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "claimRef": {"namespace": namespace, "name": name},
        "csi": {"driver": "csi.example.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [place]}},
    }
    yield stored("PersistentVolume", name, volume, {"phase": "Bound"})
    claim = {"volumeName": name, "resources": {"requests": {"storage": "10Gi"}}}
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    yield stored(
        "PersistentVolumeClaim",
        name,
        claim,
        {"phase": "Bound"},
        namespace=namespace,
        annotations=done,
    )


def workload(number, homes, millicores):
    app, namespace = f"app-{number}", f"team-{number // 20}"
    labels, where = {"app": app}, {"namespace": namespace}
    selector, rules = {"matchLabels": labels}, {}
    if number % 5 == 0:
        apart = [{"topologyKey": HOSTNAME, "labelSelector": selector}]
        rules["affinity"] = {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}
        }
    elif number % 5 == 1:
        rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        rules["topologySpreadConstraints"] = [{**rule, "labelSelector": selector}]
    spec = pod_spec(app, millicores, **rules)
    own = {"replicas": len(homes), "selector": selector}
    own["template"] = {"metadata": {"labels": labels}, "spec": spec}
    if number % 3:
        most = {"selector": selector, "maxUnavailable": 1 if number % 3 == 1 else "40%"}
        yield stored("PodDisruptionBudget", app, most, **where)
    if number % 5:
        yield stored("Deployment", app, own, **where)
        yield stored(
            "ReplicaSet", f"{app}-1", own, ownerReferences=owner("Deployment", app), **where
        )
        where |= {"labels": labels | {"pod-template-hash": "1"}}
        where["ownerReferences"] = owner("ReplicaSet", f"{app}-1")
        yield from (pod(f"{app}-1-{n}", spec, home, **where) for n, home in enumerate(homes))
        return
    claims = [
        {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "10Gi"}}}}
    ]
    yield stored(
        "StatefulSet", app, own | {"volumeClaimTemplates": claims}, {"updateRevision": "1"}, **where
    )
    where["ownerReferences"] = owner("StatefulSet", app)
    for ordinal, home in enumerate(homes):
        name = f"{app}-{ordinal}"
        identity = {"statefulset.kubernetes.io/pod-name": name, "controller-revision-hash": "1"}
        yield pod(name, spec, home, f"data-{name}", labels=labels | identity, **where)
        place = (ZONE, zone(home)) if number % 20 else (HOSTNAME, f"node-{home}")
        yield from disk(f"data-{name}", namespace, *place)


def cluster(nodes, replicas, cpu):
    """The pods of a node ask for 13 of its `cpu`, give or take. The pod `stuck` fits nowhere."""
    yield from (node(number, cpu) for number in range(nodes))
    for app in (f"agent-{number}" for number in range(DAEMONS)):
        where, spec = {"namespace": "kube-system", "labels": {"app": app}}, pod_spec(app, 100)
        template = {"metadata": {"labels": where["labels"]}, "spec": spec}
        yield stored(
            "DaemonSet",
            app,
            {"selector": {"matchLabels": where["labels"]}, "template": template},
            **where,
        )
        where["ownerReferences"] = owner("DaemonSet", app)
        yield from (pod(f"{app}-{home}", spec, home, **where) for home in range(nodes))
    random, number = Random(0), 0
    for layer in range(PODS_PER_NODE - DAEMONS):  # each has one pod on every node
        zones = [list(range(first, nodes, 3)) for first in range(3)]
        for homes in zones:
            random.shuffle(homes)
        homes = [zones[turn % 3][turn // 3] for turn in range(nodes)]
        for first in range(0, nodes, replicas):
            yield from workload(number, homes[first : first + replicas], _MILLICORES[layer % 4])
            number += 1
    yield pod("stuck", pod_spec("stuck", 1000 * cpu), None, "data-stuck", namespace="default")
    yield from disk("data-stuck", "default", ZONE, "b")


def full_cluster(nodes):
    """Five pods of plain Deployments fill each node's CPUs, so a lost zone needs new nodes."""
    yield from (node(number, 4) for number in range(nodes))
    numbers = (number for number in count() if number % 5 > 1)
    for millicores in (2000, 1000, 500, 250, 250):
        for first in range(0, nodes, 10):
            yield from workload(next(numbers), range(first, min(first + 10, nodes)), millicores)


def hopeless_cluster(nodes):
    """For every five nodes there is a pod that fits nowhere, and no two of them are alike."""
    yield from (node(number, 4) for number in range(nodes))
    for number in range(nodes // 5):
        name = f"stuck-{number}"
        yield pod(name, pod_spec(name, 5000 + number), None, namespace="default")
