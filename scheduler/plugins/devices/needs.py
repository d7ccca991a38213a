"""A pod's claims, sorted by what is left to do for them."""

from dataclasses import dataclass, field

from scheduler import Pod
from scheduler.plugins.devices import extended
from scheduler.plugins.devices.index import Devices
from scheduler.plugins.devices.matching import REQUESTS
from scheduler.plugins.devices.model.claims import MOST_CONSUMERS, ResourceClaim
from scheduler.plugins.devices.model.requests import MOST_DEVICES, ClaimSpec, Demand

MOST_CLAIMS = 500  # while a pod waits, each change to one of them costs a look at all
_UNSUPPORTED = "which is not supported by Berth"


class Unusable(Exception):
    """Why no node will do."""


@dataclass(slots=True)
class Needs:
    pod: Pod
    fallback: int  # which of its alternatives a request tries first
    allocated: list[ResourceClaim] = field(default_factory=list)
    pending: list[ResourceClaim] = field(default_factory=list)
    resources: extended.Served = ()  # that need a claim on the nodes that do not offer them
    served: frozenset[str] = frozenset()  # those, or the ones that have a claim already

    def demands(self, resources: extended.Served) -> tuple[Demand, ...]:
        specs = [claim.spec for claim in self.pending]
        if resources:
            specs.append(extended.claim_for(self.pod.shape.extended, resources).parsed)
        return tuple(spec.demand.beginning_with(self.fallback) for spec in specs)

    def count_of(self, device_class: str) -> int:
        """How many devices of the class it asks for, by each request's first such alternative."""
        count = 0
        for request in (each for d in self.demands(self.resources) for each in d.requests):
            wish = next((w for w in request if w.criteria.device_class == device_class), None)
            if wish and not wish.admin_access:
                count += wish.count or MOST_DEVICES
        return count

    def key_of(self, position: int) -> str:
        is_named = position < len(self.pending)
        return self.pending[position].key if is_named else extended_key(self.pod)


def extended_key(pod: Pod) -> str:
    return f"{pod.namespace}/{extended.claim_name(pod)}"


def needs_of(pod: Pod, devices: Devices) -> Needs:
    """Raises Unusable."""
    if (count := len(pod.resource_claims)) > MOST_CLAIMS:
        raise Unusable(f"the pod has {count:,} resourceClaims, and Berth's limit is {MOST_CLAIMS}")
    needs = Needs(pod, devices.cluster.fallback)
    devices.cluster.spend(2 * len(pod.resource_claims) + len(pod.shape.extended), REQUESTS)
    for claim in _named_claims(pod, devices).values():
        if claim.allocation:
            _require_a_seat(pod, claim, devices)
            needs.allocated.append(claim)
        else:
            _require_possible(claim.key, claim.spec, devices)
            needs.pending.append(claim)
    if pod.shape.extended and (resources := extended.served(pod, devices.class_serving)):
        devices.cluster.spend(len(pod.shape.extended) ** 2 // 4, REQUESTS)  # as containers share
        needs.served = frozenset(name for name, _ in resources)
        if leftover(pod, devices):
            raise Unusable(f"the claim {extended_key(pod)} of an earlier attempt is being deleted")
        if own := devices.claim(extended_key(pod)):
            needs.allocated.append(own)
        else:
            needs.resources = resources
            for _, name in resources:
                _require_class(name, "", devices)
    return needs


def leftover(pod: Pod, devices: Devices) -> ResourceClaim | None:
    """The pod's claim for extended resources, if an earlier attempt left it half done."""
    claim = devices.claim(extended_key(pod))
    if claim is None or pod.uid in devices.holdings.attempts.get(claim.key, ()):
        return None
    is_done = claim.is_reserved_for(pod.uid) and pod.extended_resource_claim == claim.name
    return None if is_done and not claim.terminating else claim


def _named_claims(pod: Pod, devices: Devices) -> dict[str, ResourceClaim]:
    claims = {}
    for use in pod.resource_claims:
        if not (use.key or use.template):
            raise Unusable(
                f'the entry "{use.name}" of spec.resourceClaims names no claim or template'
            )
        if not use.key:
            raise Unusable(
                f'waiting for a resourceclaim to be made from the template "{use.template}"'
            )
        if (claim := devices.claim(use.key)) is None:
            raise Unusable(f'could not find ResourceClaim "{use.key}"')
        if claim.terminating:
            raise Unusable(f'resourceclaim "{claim.name}" is being deleted')
        if use.template and claim.owner_uid != pod.uid:
            raise Unusable(
                f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
            )
        claims[claim.key] = claim
    return claims


def _require_a_seat(pod: Pod, claim: ResourceClaim, devices: Devices) -> None:
    attempts = devices.holdings.attempts.get(claim.key, ())
    if len(claim.reserved_for) + len(attempts) >= MOST_CONSUMERS:
        users = {*attempts, *(consumer.uid for consumer in claim.reserved_for)}
        if len(users) >= MOST_CONSUMERS and pod.uid not in users:
            raise Unusable(f'resourceclaim "{claim.name}" is in use by {MOST_CONSUMERS} pods')


def _require_possible(key: str, spec: ClaimSpec, devices: Devices) -> None:
    if spec.unsupported:
        raise Unusable(f"claim {key} uses {spec.unsupported}, {_UNSUPPORTED}")
    fewest = 0
    for request in spec.demand.requests:
        devices.cluster.spend(1 + len(request) // 2, REQUESTS)
        fewest += min(wish.count or 1 for wish in request)
        for wish in request:
            _require_class(wish.criteria.device_class, wish.name, devices)
    if fewest > MOST_DEVICES:
        limit = f"exceeds the claim limit of {MOST_DEVICES}"
        raise Unusable(f"claim {key}: number of requested devices {fewest} {limit}")


def _require_class(name: str, request: str, devices: Devices) -> None:
    found = devices.classes.get(name)
    if found is None:
        raise Unusable(f"request {request}: device class {name} does not exist")
    if found.unsupported:
        raise Unusable(f"device class {name} uses {found.unsupported}, {_UNSUPPORTED}")
