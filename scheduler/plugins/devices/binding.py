"""From a reservation to the bind: the writes to a pod's claims, and the wait for their effect."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scheduler import Create, Delete, Pod, Reject, Request, Write, protobuf_field, timestamp
from scheduler.plugins.devices.extended import ExtendedClaim
from scheduler.plugins.devices.holdings import NOMINEE
from scheduler.plugins.devices.index import Devices
from scheduler.plugins.devices.model.claims import FINALIZER, ResourceClaim, Result
from scheduler.plugins.devices.pools import with_partitions

_NO_EXTENDED_RESOURCES = (
    "the API server dropped status.extendedResourceClaimStatus, without which the kubelet gives "
    "the pod no device. Use a ResourceClaim, or switch on the feature gate DRAExtendedResource"
)


@dataclass(slots=True)
class Binding:
    devices: Devices
    claims: list[ResourceClaim]  # each with the allocation that the pod relies on
    extended: ExtendedClaim | None  # then the last claim is yet to be created
    has_written: bool = False

    def creations(self, pod: Pod) -> list[Request]:
        """The pod's status comes first: if the server drops it, no device would reach the pod."""
        if not self.extended:
            return []
        mappings = self.extended.mappings
        named = {"resourceClaimName": self.claims[-1].name, "requestMappings": mappings}
        patch = {"status": {"extendedResourceClaimStatus": named}}
        naming = Write(pod, patch, "status", if_dropped=_NO_EXTENDED_RESOURCES)
        return [naming, Create(ResourceClaim, self.extended.manifest(pod))]

    def progress(self, pod: Pod) -> bool | Reject:
        """Before the writes, whether they can be made; after them, whether the watch shows them."""
        ready = True
        for claim in self.claims:
            answer = self._progress(pod, claim)
            if isinstance(answer, str):
                return Reject(f'binding devices: resourceclaim "{claim.name}" {answer}')
            ready = ready and answer
        return ready

    def writes(self, pod: Pod) -> Iterator[Request]:
        """Each holds only for the version that was watched, so a stale cache does no harm.

        That is why a claim that seems to be reserved for the pod already is written too.
        """
        self.has_written = True
        if self.claims:
            self.devices.holdings.writers.add(pod.uid)
        named = pod.extended_resource_claim
        if not self.extended and named not in ("", *(claim.name for claim in self.claims)):
            yield Write(pod, {"status": {"extendedResourceClaimStatus": None}}, "status")
        for claim in self.claims:
            watched = self._watched(claim)
            assert watched and claim.allocation
            if watched.allocation:
                yield _joining(pod, watched)
                continue
            if FINALIZER not in watched.finalizers:
                patch = {"metadata": {"finalizers": [*watched.finalizers, FINALIZER]}}
                yield Write(
                    watched, patch, protobuf=protobuf_field(1, protobuf_field(14, FINALIZER))
                )
            allocation = {**(claim.allocation.planned or {}), **self._stamp(claim)}
            status = {"allocation": allocation, "reservedFor": [_consumer(pod)]}
            yield Write(watched, {"status": status}, "status", strategic=True)

    def undoing(self, pod: Pod) -> Iterator[Request]:
        now = self.devices.cluster.objects(Pod).get(pod.key)
        if not now or now.uid != pod.uid or now.node_name or now.terminating or now.finished:
            return  # the controller deallocates a claim only if it finds such a pod's entry
        for claim in self.claims:
            watched = self._watched(claim)
            if watched is None or watched.uid != (claim.uid or watched.uid):
                continue
            # Devices must not sit idle for part of a group, nor stay with a pod that is preempted.
            frees = not claim.uid or bool(pod.group_key and claim.is_planned)
            frees = (frees or self._is_promised(claim)) and is_alone(pod, watched, self.devices)
            if self.has_written or (frees and watched.allocation):
                yield leaving(pod, watched, deallocate=frees)
            if not claim.uid:
                yield Delete(watched)

    def _watched(self, claim: ResourceClaim) -> ResourceClaim | None:
        return self.devices.cluster.watched(ResourceClaim, claim.key)

    def _progress(self, pod: Pod, claim: ResourceClaim) -> bool | str:
        watched = self._watched(claim)
        if watched is None and not (claim.uid or self.has_written):
            return False
        if watched is None or watched.terminating or watched.uid != (claim.uid or watched.uid):
            return "was deleted"
        if not claim.uid and watched.spec.demand != claim.spec.demand:
            return "is left from an earlier attempt"
        if not watched.allocation:
            if not claim.is_planned:
                return "was deallocated"
            return False if self.has_written else self._lost_device(claim) or True
        if _devices(watched) != _devices(claim):
            return "was allocated other devices meanwhile"
        if not self.has_written:
            return True
        if failed := watched.failed_condition():
            return f"has a device that reports {failed}"
        return watched.is_reserved_for(pod.uid) and watched.meets_binding_conditions()

    def _lost_device(self, claim: ResourceClaim) -> str:
        """The wait for volumes can be long, and other schedulers cannot see what is assumed."""
        self.devices.holdings.refresh()
        inventory = self.devices.inventory
        for result in _results(claim):
            device, name = inventory.device(result.device), "/".join(result.device)
            if device is None:
                return f"lost device {name}, which is no longer offered"
            if not all(
                map(claim.spec.demand.wish(result.request).criteria.tolerates, device.taints)
            ):
                return f"lost device {name}, which has been tainted"
            for holder, other in () if result.admin_access else inventory.uses(result.device):
                is_rival = holder != claim.key and not holder.startswith(NOMINEE)
                if is_rival and not (result.share and other.share):
                    return f"lost device {name} to claim {holder}"
        return ""

    def _stamp(self, claim: ResourceClaim) -> dict[str, str]:
        """Only the first of the pods that share a claim sets the time, which cannot be changed."""
        holdings = self.devices.holdings
        if not any(result.binding_conditions for result in _results(claim)):
            return {}
        is_first = len(holdings.writers.intersection(holdings.attempts[claim.key])) == 1
        return {"allocationTimestamp": timestamp(holdings.cluster.now)} if is_first else {}

    def _is_promised(self, claim: ResourceClaim) -> bool:
        inventory = self.devices.inventory
        listed = filter(None, (inventory.device(result.device) for result in _results(claim)))
        related = with_partitions(list(listed))
        return any(self.devices.holdings.is_nominated(device.id) for device in related)


def is_alone(pod: Pod, claim: ResourceClaim, devices: Devices) -> bool:
    """Whether nobody else has the claim or is about to, apart from members that wait with it."""
    if any(consumer.uid != pod.uid for consumer in claim.reserved_for):
        return False
    placed = devices.cluster.pods
    others = (uid for uid in devices.holdings.attempts.get(claim.key, ()) if uid != pod.uid)
    group = pod.group_key
    return all(group and uid in placed and placed[uid].pod.group_key == group for uid in others)


def _consumer(pod: Pod) -> dict[str, str]:
    return {"resource": "pods", "name": pod.name, "uid": pod.uid}


def _joining(pod: Pod, claim: ResourceClaim) -> Write:
    entry = protobuf_field(
        3,
        protobuf_field(
            2, protobuf_field(3, "pods"), protobuf_field(4, pod.name), protobuf_field(5, pod.uid)
        ),
    )
    addition = b"" if claim.is_reserved_for(pod.uid) else entry
    patch = {"status": {"reservedFor": [_consumer(pod)]}}
    return Write(claim, patch, "status", strategic=True, protobuf=addition)


def leaving(pod: Pod, claim: ResourceClaim, deallocate: bool) -> Write:
    """The server refuses to deallocate a claim that has come to be reserved for another pod."""
    status: dict[str, Any] = {"reservedFor": [{"$patch": "delete", "uid": pod.uid}]}
    if deallocate:
        status |= {"allocation": None, "devices": None}
    return Write(claim, {"status": status}, "status", strategic=True)


def _results(claim: ResourceClaim) -> tuple[Result, ...]:
    return claim.allocation.results if claim.allocation else ()


def _devices(claim: ResourceClaim) -> object:
    nodes = claim.allocation and claim.allocation.nodes
    return nodes, [result.device for result in _results(claim)]
