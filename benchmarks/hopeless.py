"""What an ordinary pod costs beside 2,000 that can never be placed, with the retries it causes.

Each story returns a cluster of so many nodes, and a function from a number to a hopeless pod.
"""

from scheduler.memory.device_builders import (
    device_class,
    resource_slice,
)
from scheduler.model.node import HOSTNAME
from scheduler.model.storage import BIND_COMPLETED
from scheduler.testing import claim, manifest, node, pod, volume
from tests.support import specs

STORIES = {}
GPU = "example.com/gpu"
OWNER = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "name": "web",
    "uid": "",
    "controller": True,
}


def story(name):
    return lambda function: STORIES.setdefault(name, function)


def occupied(count):
    """Each node has a pod that could run elsewhere, if there were room for it."""
    yield manifest("ReplicaSet", "web")
    for n in range(count):
        yield node(f"n{n}", zone=f"z{n % 3}")
        yield specs.with_metadata(pod(f"web{n}", node=f"n{n}", cpu=3), ownerReferences=[OWNER])


@story("they shun all pods")
def shunning(count):
    def hopeless(n):
        others = {"matchExpressions": [specs.need("app", "NotIn", f"app{n}")]}
        term = {"topologyKey": HOSTNAME, "labelSelector": others, "namespaceSelector": {}}
        affinity = {"podAntiAffinity": {specs.REQUIRED: [term]}}
        return [pod(f"tenant/p{n}", labels={"app": f"app{n}"}, affinity=affinity)]

    return list(occupied(count)), hopeless


@story("they are tied to a zone, under make-way")
def tied(count):
    return list(occupied(count)), lambda n: [
        volume(f"v{n}", zone="z0"),
        claim(f"tenant/c{n}", volume=f"v{n}", annotations={BIND_COMPLETED: "yes"}),
        pod(f"tenant/p{n}", cpu=2, claims=[f"c{n}"]),
    ]


@story("they want devices")
def wanting_devices(count):
    """Each asks for three, which one node's device plugin and the others' slices lack."""
    cluster = [*occupied(count), device_class("gpu", extendedResourceName=GPU)]
    cluster += (resource_slice(f"n{n}", 2, node=f"n{n}") for n in range(count))
    cluster.append(node("device-plugin", allocatable={GPU: 2}))
    return cluster, lambda n: [pod(f"tenant/p{n}", requests={GPU: 3})]
