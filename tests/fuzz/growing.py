"""One tenant's pod, claims, volumes and slices, in which any list or map can be made long.

Each list and map is an *axis*. With none of them grown, the pod is ordinary and fits.
"""

import json
from random import Random

from scheduler.memory.device_builders import device, device_request, resource_claim, resource_slice
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.testing import (
    claim,
    manifest,
    pod,
    volume,
)
from tests.support import specs
from tests.support.specs import PREFERRED, REQUIRED, need

SERVER_LIMIT = 1_400_000  # bytes; etcd takes 1.5 MiB, with what the server adds
MOST_OBJECTS = 1000  # where each entry of a list is an object of its own


class Tenant:
    """`lengths` are those of the grown axes, and the seed chooses what is in them."""

    def __init__(self, lengths, seed):
        self.lengths, self.axes, random = lengths, {}, Random(seed)
        self.is_running = random.random() < 0.5
        self.real_keys = random.random() < 0.5
        self.everywhere = random.random() < 0.7
        self.operator = random.choice(["In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
        self.hard = random.random() < 0.5
        self.priority = random.choice([0, 50])
        self.objects = [*self.storage(), *self.devices(), *self.selecting(), self.pod()]

    def along(self, axis, least=0, most=None):
        self.axes[axis] = None
        return range(min(max(self.lengths.get(axis, 0), least), most or SERVER_LIMIT))

    def labels(self, axis, most=None):
        return {f"k{i}": "v" for i in self.along(axis, most=most)}

    def needs(self, owner, serial):
        has_values = self.operator in ("In", "NotIn")
        values = [f"v{i}" for i in self.along(f"{owner}: values", 1) if has_values]
        keys = (f"k{serial}-{i}" for i in self.along(f"{owner}: requirements", 1))
        return [need(key, self.operator, *values) for key in keys]

    def selector(self, owner, serial):
        labels = self.labels(f"{owner}: matchLabels")
        return {"matchExpressions": self.needs(owner, serial), "matchLabels": labels}

    def node_terms(self, owner):
        terms = [
            {"matchExpressions": self.needs(owner, i)} for i in self.along(f"{owner}: terms", 1)
        ]
        return [*terms, {"matchExpressions": [need(HOSTNAME, "Exists")]}]

    def terms(self, owner, least=0):
        return [
            {
                "topologyKey": (HOSTNAME, ZONE)[i % 2] if self.real_keys else f"key{i}",
                "labelSelector": self.selector("pod terms", i),
                "namespaces": [f"ns{k}" for k in self.along("pod terms: namespaces")],
                **({"namespaceSelector": self.namespaces(i)} if self.everywhere else {}),
            }
            for i in self.along(owner, least)
        ]

    def namespaces(self, serial):
        keys = (f"n{serial}-{i}" for i in self.along("pod terms: namespaceSelector"))
        return {"matchExpressions": [need(key, "DoesNotExist") for key in keys]}

    def affinity(self):
        def wishes(terms, field="podAffinityTerm"):
            return [{"weight": 1 + i % 100, field: term} for i, term in enumerate(terms)]

        return {
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": self.node_terms("node affinity")},
                PREFERRED: wishes(self.node_terms("preferred nodes"), "preference"),
            },
            "podAffinity": {
                REQUIRED: self.terms("affinity"),
                PREFERRED: wishes(self.terms("preferred affinity")),
            },
            "podAntiAffinity": {
                REQUIRED: self.terms("anti-affinity", 1),
                PREFERRED: wishes(self.terms("preferred anti-affinity", 1)),
            },
        }

    def containers(self, axis, least=0, **fields):
        found = []
        for i in self.along(axis, least):
            asked = {f"example.com/{axis[0]}{i}-{k}": "1" for k in self.along(f"{axis}: resources")}
            ports = [
                {
                    "containerPort": 80,
                    "hostPort": 1 + k % 100,
                    "hostIP": f"10.{i % 250}.{k // 100 % 250}.{i // 250}",
                }
                for k in self.along(f"{axis}: host ports", most=25_000)
            ]
            resources = {"requests": asked, "limits": asked}
            name = f"{axis[:4]}{i}"
            found.append(
                {"name": name, "image": name, "resources": resources, "ports": ports} | fields
            )
        return found

    def pod(self):
        spread = [
            {
                "topologyKey": f"key{i}" if i else ZONE,
                "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule" if self.hard else "ScheduleAnyway",
                "labelSelector": self.selector("spread", i),
                "matchLabelKeys": [f"m{k}" for k in self.along("spread: matchLabelKeys")],
            }
            for i in self.along("spread", 1)
        ]
        sidecars = self.containers("sidecars", restartPolicy="Always")
        claims = [f"bound{i}" for i in self.along("bound claims", 1, MOST_OBJECTS)]
        claims += [f"open{i}" for i in self.along("open claims", 1, MOST_OBJECTS)]
        claims += [f"absent{i}" for i in self.along("absent claims")]
        made = pod(
            "tenant/big",
            claims=claims,
            resource_claims=[f"gpus{i}" for i in self.along("device claims", 1, MOST_OBJECTS)],
            labels=self.labels("labels") | {"app": "big"},
            annotations=self.labels("annotations", most=25_000),
            containers=self.containers("containers", 1),
            initContainers=sidecars + self.containers("init containers"),
            nodeSelector=self.labels("nodeSelector"),
            affinity=self.affinity(),
            topologySpreadConstraints=spread,
            tolerations=[{"key": f"t{i}", "operator": "Exists"} for i in self.along("tolerations")],
            schedulingGates=[]
            if self.is_running
            else [{"name": f"g{i}"} for i in self.along("gates")],
            **({"node": "n0", "schedulerName": "default-scheduler"} if self.is_running else {}),
        )
        made["spec"]["volumes"] += [
            *(
                {"name": f"csi{i}", "csi": {"driver": f"d{i}.example.com"}}
                for i in self.along("inline volumes")
            ),
            *(
                {"name": f"pd{i}", "gcePersistentDisk": {"pdName": f"pd{i}"}}
                for i in self.along("in-tree disks")
            ),
        ]
        owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": "big", "uid": "u"}
        owners = [owner | {"name": f"o{i}", "uid": f"u{i}"} for i in self.along("owners")]
        return specs.with_metadata(made, ownerReferences=[*owners, owner | {"controller": True}])

    def storage(self):
        for i in self.along("bound claims", 1, MOST_OBJECTS):
            affinity = {"required": {"nodeSelectorTerms": self.node_terms("volume affinity")}}
            labels = self.labels("volume labels")
            yield volume(f"big{i}", nodeAffinity=affinity, labels=labels)
            yield claim(f"tenant/bound{i}", volume=f"big{i}", labels=self.labels("claim labels"))
        for i in self.along("open claims", 1, MOST_OBJECTS):
            affinity = {"required": {"nodeSelectorTerms": self.node_terms("free volume affinity")}}
            labels = self.labels("free volume labels")
            yield volume(f"free{i}", storage_class="local", nodeAffinity=affinity, labels=labels)
            selector = self.selector("claim selector", i)
            yield claim(f"tenant/open{i}", storage_class="local", selector=selector)

    def devices(self):
        """The API has limits of its own here."""
        attributes = {f"a{i}": i for i in self.along("device attributes", 1, 16)}
        capacity = {f"c{i}": "1Gi" for i in self.along("device capacities", 1, 16)}
        taints = [
            {"key": f"t{i}", "effect": "NoSchedule"} for i in self.along("device taints", most=4)
        ]
        tolerations = [
            {"key": f"t{i}", "operator": "Exists"}
            for i in self.along("device tolerations", most=16)
        ]
        counters = {f"c{i}": {"value": "1"} for i in self.along("device counters", most=8)}
        draws = [{"counterSet": "chip", "counters": counters}] if counters else []
        chips = [{"name": "chip", "counters": {name: {"value": "20"} for name in counters}}]
        for i in self.along("slices", 1, MOST_OBJECTS):
            devices = [
                device(
                    f"d{k}",
                    attributes | {"a0": 128 * i + k},
                    capacity=capacity,
                    taints=taints,
                    consumesCounters=draws,
                )
                for k in self.along("devices", 2, 128)
            ]
            reach = {"nodeSelectorTerms": [{"matchExpressions": self.needs("slice selector", i)}]}
            yield resource_slice(
                f"big{i}", devices, nodeSelector=reach, sharedCounters=chips if counters else []
            )
        numbers = list(self.along("a selector's loops", 1, 90))
        loops = f"{numbers}.all(a, {numbers}.all(b, a + b >= 0))"
        for i in self.along("device claims", 1, MOST_OBJECTS):
            selectors = [
                f"device.attributes['gpu.example.com'].a0 != -{1 + 32 * i + k} && {loops}"
                for k in self.along("device selectors", 1, 32)
            ]
            count = len(self.along("device count", 1, 32))
            wish = device_request(*selectors, count=count, tolerations=tolerations)
            choices = [wish for _ in self.along("alternatives", most=8)]
            requests = {f"r{k}": choices or wish for k in self.along("device requests", 1, 32)}
            constraints = [
                {"matchAttribute": f"gpu.example.com/a{k}"}
                for k in self.along("constraints", most=32)
            ]
            yield resource_claim(f"tenant/gpus{i}", requests, constraints=constraints)

    def selecting(self):
        for i in self.along("services", most=MOST_OBJECTS):
            spec = {
                "selector": self.labels("service selector") | {"app": "big"},
                "clusterIP": "None",
            }
            yield manifest("Service", f"tenant/s{i}", spec=spec)
        for i in self.along("budgets", 1, MOST_OBJECTS):
            spec = {"selector": self.selector("budget", i), "maxUnavailable": 1}
            yield manifest("PodDisruptionBudget", f"tenant/b{i}", spec=spec)


AXES = list(Tenant({"services": 1, "sidecars": 1, "init containers": 1}, seed=0).axes)


def size_of(tenant):
    return len(json.dumps(tenant.objects, separators=(",", ":")))


def grown(axes, seed, size):
    """Along these axes, each at a pace of its own, until the objects are about so large."""
    random = Random(seed)
    paces = {axis: random.choice([1, 1, 0.8, 0.5]) for axis in axes}
    scale, best = 1.0, Tenant({}, seed)
    while scale < size / 4:
        scale *= 1.5
        tenant = Tenant({axis: int(scale**pace) for axis, pace in paces.items()}, seed)
        if size_of(tenant) > size:
            break
        best = tenant
    return best
