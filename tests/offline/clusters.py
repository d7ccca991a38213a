"""Builders for clusters as a dump shows them, and for the workloads that people apply to them."""

import pytest

from scheduler.memory.server import merged
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.testing import claim, manifest, node, pod, storage_class, volume

ZONAL = storage_class("zonal", provisioner="csi.example.com")
both_ways = pytest.mark.parametrize("put", ["dump", "snapshot"], indirect=True)
_API_VERSIONS = {"Job": "batch/v1", "ReplicationController": "v1"}


def stored(item):
    metadata = item["metadata"]
    uid = f"{item['kind']}/{metadata['name']}"
    return merged(item, {"metadata": {"uid": uid, "creationTimestamp": "2020-01-01T00:00:00Z"}})


def nodes(*names, **fields):
    """A name such as a1 is in zone a, and one such as n1 in none."""
    return [node(name, zone=None if name[0] == "n" else name[0], **fields) for name in names]


def workload(kind, name, replicas=None, *, spec=None, disk=None, **pod_fields):
    """`spec` has more of the workload's fields, and other keywords are those of `pod`."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name, **pod_fields)["spec"]}
    own = {"selector": {"matchLabels": labels}, "template": template, "replicas": replicas}
    if disk is not None:
        wanted = claim("data", storage_class=disk)["spec"]
        own["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": wanted}]
    head = {"apiVersion": _API_VERSIONS.get(kind, "apps/v1"), "kind": kind}
    return merged(
        {**head, "metadata": {"name": name, "namespace": "default"}},
        {"spec": merged(own, spec or {})},
    )


def owned(item, kind, name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"{kind}/{name}"}
    return merged(item, {"metadata": {"ownerReferences": [{**owner, "controller": True}]}})


def ready(item, is_ready=True):
    conditions = [{"type": "Ready", "status": str(is_ready)}]
    return {**item, "status": {"phase": "Running", "conditions": conditions}}


def running(kind, name, on, *, spec=None, disks=None, unready=(), **pod_fields):
    """A workload with a pod on each of these nodes, and with `disks` ("local" or "zonal")."""
    replicas = None if kind == "DaemonSet" else len(on)
    items = [workload(kind, name, replicas, spec=spec, disk=disks, **pod_fields)]
    labels, owner = {"app": name}, (kind, name)
    if kind == "Deployment":
        labels["pod-template-hash"], owner = "old", ("ReplicaSet", f"{name}-old")
        selector = {"selector": {"matchLabels": labels}}
        items.append(owned(workload(*owner, replicas, spec=selector), kind, name))
    for number, home in enumerate(on):
        pod_name = f"{owner[1]}-{number}"
        claims = [f"data-{pod_name}"] if disks else []
        made = pod(pod_name, node=home, labels=labels, **{"claims": claims, **pod_fields})
        made = ready(made, number not in unready) if home else made
        items.append(owned(made, *owner))
        if disks:
            items += bound(claims[0], **({"node": home} if disks == "local" else {"zone": home[0]}))
    return items


def bound(name, **where):
    """A claim and its volume."""
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    disk = volume(f"pv-{name}", claimRef={"namespace": "default", "name": name}, **where)
    return [disk, claim(name, volume=f"pv-{name}", annotations=done)]


def budget(app, name=None, status=None, **spec):
    selector = {"selector": {"matchLabels": {"app": app}}}
    return manifest("PodDisruptionBudget", name or app, spec=selector | spec, status=status)


def apart(app, key=HOSTNAME):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def spread(app, **fields):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return [{**rule, "labelSelector": {"matchLabels": {"app": app}}, **fields}]


def fates(answer, origin=None):
    """Each pod's node, or what stops it."""
    return {
        fate["pod"].removeprefix("default/"): fate["node"] or fate["cause"]
        for fate in answer["pods"]
        if origin in (None, fate["origin"])
    }


def quota(hard, used=None, **spec):
    head = {"apiVersion": "v1", "kind": "ResourceQuota"}
    metadata = {"name": "team", "namespace": "default"}
    return {**head, "metadata": metadata, "spec": {"hard": hard, **spec}, "status": {"used": used}}


def limit_range(kind, **rule):
    spec = {"limits": [{"type": kind, **rule}]}
    metadata = {"name": "bounds", "namespace": "default"}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec}
