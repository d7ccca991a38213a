"""Manifests with devices, and a judge of allocations that reads manifests alone."""

from collections import Counter

from scheduler.memory.device_builders import (
    DEVICE_DRIVER,
    device,
    device_request,
    resource_claim,
    resource_slice,
)
from scheduler.model.quantity import thousandths
from scheduler.plugins.devices.model.claims import FINALIZER
from scheduler.testing import node

ATTRIBUTES = f"device.attributes['{DEVICE_DRIVER}']"
CAPACITY = f"device.capacity['{DEVICE_DRIVER}']"


def has_devices(api):
    return api.has_kind("ResourceClaim", "resource.k8s.io/v1")


def machine(name, devices, **fields):
    return node(name, **fields), resource_slice(name, devices, node=name)


def same(attribute, *requests):
    return {"matchAttribute": f"{DEVICE_DRIVER}/{attribute}", "requests": list(requests)}


def distinct(attribute, *requests):
    return {"distinctAttribute": f"{DEVICE_DRIVER}/{attribute}", "requests": list(requests)}


def counters(name="chip", key="counterSet", **amounts):
    return [{key: name, "counters": {k: {"value": str(v)} for k, v in amounts.items()}}]


# The partitions of an A100: a share of its seven engines and of its eight slices of memory, and
# where in the memory each can begin.
PROFILES = {"7g": (7, 8, [0]), "1g": (1, 1, range(7)), "2g": (2, 2, [0, 2, 4])}
PROFILES |= {"3g": (3, 4, [0, 4]), "4g": (4, 4, [0])}


def partitioned(node, gpus):
    """A slice for each GPU, which is split on demand."""
    for gpu in (f"gpu{n}" for n in range(gpus)):
        parts = [
            device(
                f"{gpu}-{name}-{start}",
                {"profile": name, "parent": f"{node}-{gpu}"},
                consumesCounters=counters(gpu, **_shares(engines, range(start, start + size))),
            )
            for name, (engines, size, starts) in PROFILES.items()
            for start in starts
        ]
        whole = counters(gpu, "name", **_shares(7, range(8)))
        yield resource_slice(
            f"{node}-{gpu}", parts, node=node, pool=node, slices=gpus, sharedCounters=whole
        )


def _shares(engines, slices):
    return {"engines": engines, "memory": len(slices), **{f"slice{n}": 1 for n in slices}}


def profiles(*names):
    return {
        f"r{n}": device_request(f"{ATTRIBUTES}.profile == '{name}'") for n, name in enumerate(names)
    }


def puzzle(spare=0):
    """At most 22 of these differ in both x and y, which no sum shows."""
    pairs = [(n, n) for n in range(20)]
    pairs += [pair for n in range(100, 110 + spare) for pair in ((99, n), (n, 99))]
    return [device(f"d{at}", {"x": x, "y": y}) for at, (x, y) in enumerate(pairs)]


UNSOLVABLE = {
    "requests": {"r": device_request(count=23)},
    "constraints": [distinct("x"), distinct("y")],
}


def in_zone(zone):
    need = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}
    return {"nodeSelectorTerms": [{"matchExpressions": [need]}]}


def allocated(name, device, **fields):
    """A claim that has `node/device`, and that no pod uses."""
    pool, device = device.split("/")
    result = {"request": "gpu", "driver": DEVICE_DRIVER, "pool": pool, "device": device}
    pin = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}]
    allocation = {
        "devices": {"results": [result], **fields},
        "nodeSelector": {"nodeSelectorTerms": pin},
    }
    made = resource_claim(name) | {"status": {"allocation": allocation}}
    made["metadata"]["finalizers"] = [FINALIZER]
    return made


def status_of(server, claim):
    return server.get("ResourceClaim", claim).get("status", {})


def results(claim):
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def devices_of(server, claim):
    return [f"{r['pool']}/{r['device']}" for r in results(server.get("ResourceClaim", claim))]


def violations(pods, claims, capacity="0"):
    """`capacity` is that of every shareable device. A pool has its node's name, or `network`."""
    given, consumed = Counter(), Counter()
    for result in (r for claim in claims for r in results(claim) if not r.get("adminAccess")):
        name = f"{result['pool']}/{result['device']}"
        given[name] += "shareID" not in result
        consumed[name] += sum(map(thousandths, result.get("consumedCapacity", {}).values()))
    yield from (f"device {name} is given {n} times" for name, n in given.items() if n > 1)
    yield from (
        f"device {d} is overdrawn" for d, n in consumed.items() if n > thousandths(capacity)
    )
    by_name = {claim["metadata"]["name"]: claim for claim in claims}
    for pod in (pod for pod in pods if pod["spec"].get("nodeName")):
        status, uid = pod.get("status", {}), pod["metadata"]["uid"]
        entries = [*pod["spec"].get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())]
        entries.append(status.get("extendedResourceClaimStatus", {}))
        for name in filter(None, (entry.get("resourceClaimName") for entry in entries)):
            claim = by_name[name]
            users = [user["uid"] for user in claim.get("status", {}).get("reservedFor", ())]
            if uid not in users or FINALIZER not in claim["metadata"].get("finalizers", ()):
                yield f"pod {pod['metadata']['name']} is bound without its claim {name}"
            if any(r["pool"] not in (pod["spec"]["nodeName"], "network") for r in results(claim)):
                yield f"pod {pod['metadata']['name']} is away from the devices of {name}"
