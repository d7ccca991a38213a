"""What the benchmarks schedule."""

from functools import partial

from scheduler.memory.device_builders import (
    device,
    device_class,
    device_request,
    resource_claim,
    resource_slice,
)
from scheduler.model.node import REGION, ZONE
from scheduler.model.pod import GROUP_LABEL
from scheduler.model.storage import BIND_COMPLETED
from scheduler.testing import claim, manifest, node, pod, storage_class, volume
from tests.support.devices import CAPACITY
from tests.support.specs import PREFERRED, REQUIRED, apart, spread

ZONES = 3
REPLICAS = 50
NODES = 5000
MEMBERS = 1000
GROUP_STORIES = ("fits", "one zone holds it", "does not fit", "preempts", "preempts among budgets")


def in_zone(name, zone, namespace="default"):
    """A bound claim and its volume, which a label and its node affinity both hold to a zone."""
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    fields = {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return [
        volume(name, zone=zone, claimRef={"namespace": namespace, "name": name}, **fields),
        claim(f"{namespace}/{name}", volume=name, annotations={BIND_COMPLETED: "yes"}),
    ]


def gpu(host, index):
    traits = {"uuid": f"GPU-{host}-{index}", "index": index}
    return device(f"d{index}", traits, capacity={"memory": "40Gi" if index < 4 else "80Gi"})


def backlog(workload, count):
    """Pods in applications of 50 replicas, and as many nodes, or a quarter as many."""
    yield device_class("gpu") if workload == "devices" else storage_class("local")
    for n in range(count // 4 if workload in ("devices", "distant") else count):
        yield node(f"n{n}", zone=f"z{n % ZONES}", cpu=32, memory="128Gi")
        if workload == "devices":
            yield resource_slice(f"n{n}", map(partial(gpu, n), range(8)), node=f"n{n}")
        elif workload == "preempt":
            yield from (pod(f"lesser-{n}-{k}", cpu=7.5, node=f"n{n}") for k in range(4))
    for n in range(count):
        app, name = n // REPLICAS, f"p{n}"
        labels = {"app": f"app-{app}"}
        fields = {"cpu": f"{100 + app % 50 * 10}m", "memory": f"{100 + app % 9 * 50}Mi"}
        if workload == "zonal":
            yield from in_zone(name, f"z{n % ZONES}")
        elif workload == "local":
            yield volume(name, storage_class="local", node=f"n{n}")
            yield claim(name, storage_class="local")
        elif workload == "devices":  # every other application needs a large one
            least = f"quantity('{app % 40 + 1 + app % 2 * 40}Gi')"
            selector = f"{CAPACITY}.memory.compareTo({least}) >= 0"
            yield resource_claim(name, {"gpu": device_request(selector)})
            fields["resource_claims"] = [name]
        elif workload == "preempt":  # each must evict two
            fields = {"cpu": 16, "priorityClassName": "system-cluster-critical"}
        elif workload == "spread":
            fields |= {
                "affinity": apart(**labels),
                "topologySpreadConstraints": spread(labels=labels),
            }
        yield pod(name, labels=labels, claims=[name] * (workload in ("zonal", "local")), **fields)


def group_nodes(story, residents):
    """Where the story says so, a zone has one large node too few for the group."""
    for n in range(NODES):
        is_scarce = story == "does not fit" or (story == "one zone holds it" and n % ZONES != 2)
        is_small = is_scarce and n >= (MEMBERS - 1) * ZONES
        yield node(f"n{n}", zone=f"z{n % ZONES}", cpu=16 if is_small else 32)
        lesser = {"cpu": 3, "priority": -1} if story.startswith("preempts") else {"cpu": 1}
        if story == "preempts among budgets":  # each covers 50 pods on five nodes, and allows one
            lesser["labels"] = labels = {"app": f"app-{n // 5}"}
            spec, status = {"selector": {"matchLabels": labels}}, {"disruptionsAllowed": 1}
            if n % 5 == 0:
                yield manifest("PodDisruptionBudget", labels["app"], spec=spec, status=status)
        yield from (pod(f"r{n}-{k}", node=f"n{n}", **lesser) for k in range(residents))


def group_members():
    """Each takes most of a large node. They must share a zone, and prefer the first."""
    labels = {GROUP_LABEL: "g"}
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": labels}}
    first_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["z0"]}]}
    affinity = {
        "podAffinity": {REQUIRED: [term]},
        "nodeAffinity": {PREFERRED: [{"weight": 100, "preference": first_zone}]},
    }
    return [pod(f"w{n}", cpu=20, labels=labels, affinity=affinity) for n in range(MEMBERS)]


class Fleet:
    """A cluster as people run them. A third of the applications are databases with a zonal disk
    and anti-affinity, a third spread over zones, and a third have the default spreading.

    With `different`, no two pods have the same requests or labels.
    """

    def __init__(self, nodes, different):
        self._nodes, self._different = nodes, different

    def node(self, n, heartbeat="2030-01-01T00:00:00Z"):
        labels = {REGION: "r", "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        labels |= {"node.kubernetes.io/instance-type": f"type-{n % 7}", "pool": f"pool-{n % 11}"}
        taints = [{"key": "dedicated", "effect": "NoSchedule"}] if n % 20 == 19 else []
        made = node(
            f"n{n}", zone=f"z{n % ZONES}", cpu=64, memory="256Gi", labels=labels, taints=taints
        )
        made["status"]["conditions"][0]["lastHeartbeatTime"] = heartbeat
        images = [f"example.com/app-{(n + k) % 200}:1" for k in range(20)]
        made["status"]["images"] = [{"names": [name], "sizeBytes": 3 * 10**8} for name in images]
        return made

    def nodes(self, **fields):
        for n in range(self._nodes):
            yield self.node(n, **fields)
            driver = {"name": "csi.example.com", "nodeID": f"n{n}", "allocatable": {"count": 39}}
            yield manifest("CSINode", f"n{n}", spec={"drivers": [driver]})

    def pod_key(self, index):
        return f"team-{index // REPLICAS % 100}/p{index}"

    def pod(self, index, placed):
        """The pod, after whatever it needs."""
        app, key, host = index // REPLICAS, self.pod_key(index), index % self._nodes
        namespace, name = key.split("/")
        own = {"app.kubernetes.io/instance": f"app-{app}"}
        labels = own | {"app.kubernetes.io/name": f"chart-{app % 40}", "team": namespace}
        labels |= {"app.kubernetes.io/managed-by": "Helm", "revision": f"{app * 7919:010x}"}
        size = index if self._different else app
        outages = [f"node.kubernetes.io/{kind}" for kind in ("not-ready", "unreachable")]
        fields = {
            "cpu": f"{100 + size % 900}m",
            "memory": f"{200_000 + size}Ki",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [
                {"key": k, "operator": "Exists", "effect": "NoExecute"} for k in outages
            ],
            "node": f"n{host}" if placed else None,
        }
        needs = []
        if self._different or app % 3 == 0:
            labels["statefulset.kubernetes.io/pod-name"] = name
        if app % 3 == 0:
            needs = in_zone(name, f"z{host % ZONES}", namespace)
            fields |= {"claims": [name], "affinity": apart(**own)}
        elif app % 3 == 1:
            fields["topologySpreadConstraints"] = spread(labels=own)
        if index % REPLICAS == 0:
            needs.append(manifest("Service", f"{namespace}/app-{app}", spec={"selector": own}))
        made = pod(key, labels=labels, **fields)
        made["spec"]["containers"][0]["image"] = f"example.com/app-{app % 200}:1"
        return [*needs, made]
