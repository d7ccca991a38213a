"""Extended resources, such as nvidia.com/gpu, that a DeviceClass serves.

Where a node's device plugin offers the resource, it is counted like CPU. On any other node the
pod gets a claim of its own, and its status tells the kubelet which container has which request.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from scheduler import ExtendedRequest, Mask, Nodes, Pod
from scheduler.plugins.devices.model.requests import ClaimSpec, claim_spec

# A key of the cycle state: the pod's resources that need no allocatable.
SERVED_BY_DEVICES = "resources served by devices"
Manifest = dict[str, Any]
Served = tuple[tuple[str, str], ...]  # resources, each with its class


class ExtendedClaim(NamedTuple):
    spec: Manifest
    parsed: ClaimSpec
    mappings: list[Manifest]

    def manifest(self, pod: Pod) -> Manifest:
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
        metadata = {
            "name": claim_name(pod),
            "namespace": pod.namespace,
            "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
            "ownerReferences": [owner | {"controller": True}],
        }
        return {"metadata": metadata, "spec": self.spec}


def claim_name(pod: Pod) -> str:
    """The same on every try, so that a lost reply or a restart leaves no second claim."""
    suffix = blake2b(pod.uid.encode(), digest_size=4).hexdigest()
    return f"{pod.name[:200].rstrip('.-')}-extended-resources-{suffix}"


def served(pod: Pod, class_serving: Mapping[str, str]) -> Served:
    names = sorted({request.resource for request in pod.shape.extended})
    return tuple((name, class_serving[name]) for name in names if name in class_serving)


def by_node(resources: Served, nodes: Nodes, among: Mask) -> list[tuple[Served, Mask]]:
    """Splits the nodes by which of the resources they can only give as devices."""
    groups: list[tuple[Served, Mask]] = [((), among)]
    for resource in resources:
        offered = nodes.resource(resource[0]).offered > 0
        halves = (
            half
            for needed, rows in groups
            for half in ((needed, rows & offered), ((*needed, resource), rows & ~offered))
        )
        groups = [(needed, rows) for needed, rows in halves if rows.any()]
    return groups


@lru_cache(maxsize=256)
def claim_for(wanted: tuple[ExtendedRequest, ...], resources: Served) -> ExtendedClaim:
    requests, mappings = {}, []
    for resource, device_class in resources:
        for user, source, count in _uses([each for each in wanted if each.resource == resource]):
            name = f"container-{source.position}-request-{source.rank}"
            exactly = {"deviceClassName": device_class, "allocationMode": "ExactCount"}
            requests[name] = {"name": name, "exactly": exactly | {"count": count}}
            mappings.append(
                {"containerName": user.container, "resourceName": resource, "requestName": name}
            )
    spec = {"devices": {"requests": [requests[name] for name in sorted(requests)]}}
    return ExtendedClaim(spec, claim_spec(msgspec.json.encode(spec)), mappings)


def _uses(wanted: list[ExtendedRequest]) -> Iterator[tuple[ExtendedRequest, ExtendedRequest, int]]:
    """Each container with a request that it uses: whose that is, and for how many devices.

    An init container borrows the devices of the containers that start after it. Those that need
    more than that share one further request.
    """
    lasting = [each for each in wanted if not each.is_brief]
    yield from ((each, each, each.amount) for each in lasting)
    lacking = {}
    for brief in (each for each in wanted if each.is_brief):
        missing = brief.amount
        for lender in lasting:
            if lender.position > brief.position and missing > 0:
                missing -= lender.amount
                yield brief, lender, lender.amount
        if missing > 0:
            lacking[brief] = missing
    if lacking:
        neediest = max(lacking, key=lacking.__getitem__)
        yield from ((brief, neediest, lacking[neediest]) for brief in lacking)
