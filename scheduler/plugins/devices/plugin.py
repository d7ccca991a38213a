"""Gives a pod's ResourceClaims their devices, and keeps the pod where those can be used."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler import (
    NODE_NAME,
    Arguments,
    Cause,
    Cluster,
    Delete,
    Event,
    Floats,
    Mask,
    Node,
    NodeAdded,
    NodeAllocatableChanged,
    NodeLabelsChanged,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    Refusal,
    Reject,
    Request,
    Requirement,
    Selector,
    Topic,
    Verdict,
    duration,
)
from scheduler.plugins.devices import extended
from scheduler.plugins.devices.allocation import allocation_of
from scheduler.plugins.devices.allocator import Choice
from scheduler.plugins.devices.binding import Binding, is_alone, leaving
from scheduler.plugins.devices.events import (
    DeviceClassChanged,
    DevicesChanged,
    DevicesFreed,
    ResourceClaimChanged,
)
from scheduler.plugins.devices.index import Devices
from scheduler.plugins.devices.matching import REQUESTS
from scheduler.plugins.devices.model.claims import FINALIZER, ResourceClaim
from scheduler.plugins.devices.model.requests import Demand
from scheduler.plugins.devices.needs import (
    MOST_CLAIMS,
    Needs,
    Unusable,
    extended_key,
    leftover,
    needs_of,
)
from scheduler.plugins.devices.reasons import CANNOT_ALLOCATE, Reasons
from scheduler.plugins.devices.survey import ERRS, NOT_SEARCHED, Survey
from scheduler.plugins.rules import Rule

# A new pod's claims often come a moment after it. For this long it is not called unschedulable.
CLAIMS_MAY_LAG = 3.0
_STEPS_TO_ALLOCATE = 30  # for each device
_NOT_AVAILABLE = "resourceclaim not available on the node"


class DynamicResourcesArgs(Arguments, frozen=True):
    binding_timeout: str = "10m"

    def __post_init__(self) -> None:
        if duration(self.binding_timeout) < 1:
            raise ValueError("bindingTimeout must be at least 1s")


class DynamicResources(Plugin):
    Args = DynamicResourcesArgs
    cause = Cause.DEVICE
    indexes = (Devices,)
    reads_annotations = ()
    weight = 2

    def __init__(self, cluster: Cluster, args: DynamicResourcesArgs) -> None:
        super().__init__(cluster, args)
        self.patience = duration(args.binding_timeout)
        self._devices = cluster.index(Devices)
        self._holdings = self._devices.holdings

    @staticmethod
    def applies_to(pod: Pod) -> object:
        return pod.resource_claims or pod.shape.extended

    def was_under_way(self, pod: Pod) -> bool:
        claims = filter(None, map(self._devices.claim, self._keys(pod)))
        begun = (c for c in claims if FINALIZER in c.finalizers and is_alone(pod, c, self._devices))
        return Rule.RESUME_FIRST in self.cluster.rules and any(begun)

    def pre_enqueue(self, pod: Pod) -> Reject | None:
        if not 0 < len(pod.resource_claims) <= MOST_CLAIMS:
            return None
        cluster, until = self.cluster, pod.created + CLAIMS_MAY_LAG
        awaited = (use for use in pod.resource_claims if use.key or use.template)
        if cluster.now >= until or all(self._devices.claim(use.key) for use in awaited):
            cluster.cancel((ResourceClaim, pod.uid))
            return None
        news = ResourceClaimChanged(pod.uid)
        cluster.call_at((ResourceClaim, pod.uid), until, lambda: cluster.emit(news))
        return Reject("waiting for its resourceclaims to be made")

    def pre_filter(self, pod: Pod) -> Reject | None:
        if not (pod.resource_claims or pod.shape.extended) or pod.node_name:
            return None
        state = self.cycle_state(pod)
        try:
            needs = state[Needs] = needs_of(pod, self._devices)
        except Unusable as error:
            return Reject(str(error))
        state[extended.SERVED_BY_DEVICES] = needs.served
        return None

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if not (pod.resource_claims or pod.shape.extended) or pod.node_name:
            return
        state = self.cycle_state(pod)
        needs: Needs = state[Needs]
        rows = nodes.in_play
        for claim in needs.allocated:
            rows = rows & self._usable_on(claim)
        if needs.allocated:
            yield Refusal(nodes.in_play & ~rows, _NOT_AVAILABLE, curable_by_eviction=False)
        for resources, among in extended.by_node(needs.resources, nodes, rows):
            if (demands := needs.demands(resources)) and Unusable not in state:
                try:
                    yield from self._shortages(needs, demands, among)
                except Unusable as error:  # for the whole attempt, or preemption would still try
                    state[Unusable] = str(error)
        if Unusable in state:
            yield Refusal(rows, state[Unusable], curable_by_eviction=False)

    def post_filter(self, pod: Pod, verdict: Verdict) -> Preemption | list[Request] | None:
        if not (pod.resource_claims or pod.shape.extended):
            return None
        if pod.shape.extended:
            verdict.waiting_plugins.append(self)  # a class may come to serve the resource
            if old := leftover(pod, self._devices):
                return self._discard(pod, old)
        if verdict.rejection:
            return None
        if survey := self.cycle_state(pod).get(Survey):  # later filters refused all that it found
            survey.is_thorough = True
            verdict.turns_needed = max(verdict.turns_needed, verdict.turn + 2)
        return self._deallocate_one(pod, verdict) or self._await_abandoned_claims(pod, verdict)

    def is_stated(self, pod: Pod) -> bool:
        return True

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        """Higher where the requests get earlier alternatives."""
        needs: Needs | None = self.cycle_state(pod).get(Needs) if pod.resource_claims else None
        if not (needs and any(len(r) > 1 for c in needs.pending for r in c.spec.demand.requests)):
            return None
        scores = np.zeros(nodes.size)
        for resources, among in extended.by_node(needs.resources, nodes, nodes.in_play):
            survey = self._devices.survey(needs.demands(resources))
            scores[among] = np.maximum(survey.outcomes(among)[among], 0)
        return np.floor(100 * scores / max(scores.max(), 1))

    def fallbacks(self, pod: Pod) -> int:
        claims = filter(None, (self._devices.claim(use.key) for use in pod.resource_claims))
        requests = (
            r for claim in claims if not claim.allocation for r in claim.spec.demand.requests
        )
        return max(map(len, requests), default=1) - 1

    def reserve(self, pod: Pod, node: Node) -> None:
        if not (pod.resource_claims or pod.shape.extended) or pod.node_name:
            return
        devices, needs = self._devices, needs_of(pod, self._devices)
        resources = tuple(each for each in needs.resources if not node.allocatable.get(each[0]))
        pending, claims, own = list(needs.pending), list(needs.allocated), None
        if resources:
            own = extended.claim_for(pod.shape.extended, resources)
            pending.append(ResourceClaim.decode(msgspec.json.encode(own.manifest(pod))))
        if pending:
            survey = devices.survey(needs.demands(resources))
            solution = survey.solve(self.cluster.nodes.index(node.name))
            if solution.shortages:
                raise Unusable(f'{CANNOT_ALLOCATE} on node "{node.name}"')
            choices: list[list[Choice]] = [[] for _ in pending]
            for choice in solution.choices:
                choices[choice.claim].append(choice)
                self.cluster.spend(_STEPS_TO_ALLOCATE * len(choice.picks), REQUESTS)
            for claim, chosen in zip(pending, choices, strict=True):
                allocation = allocation_of(claim, chosen, devices.classes, node.name)
                claims.append(replace(claim, allocation=allocation))
        if claims or pod.extended_resource_claim:
            self.cycle_state(pod)[Binding] = Binding(devices, claims, own)
        for claim in claims:
            self.cluster.assume(claim)  # even unchanged, so that sharers' writes follow each other
            self._holdings.attempt(claim.key, pod, has_begun=True)

    def pre_bind(self, pod: Pod, node: Node) -> Iterable[Request]:
        return binding.creations(pod) if (binding := self._binding(pod)) else ()

    def ready(self, pod: Pod, node: Node) -> bool | Reject:
        return binding.progress(pod) if (binding := self._binding(pod)) else True

    def when_ready(self, pod: Pod, node: Node) -> Iterable[Request]:
        return binding.writes(pod) if (binding := self._binding(pod)) else ()

    def unreserve(self, pod: Pod, node: Node) -> Iterable[Request]:
        return binding.undoing(pod) if (binding := self._binding(pod)) else ()

    def forget(self, pod: Pod) -> None:
        for claim in binding.claims if (binding := self._binding(pod)) else ():
            self._holdings.attempt(claim.key, pod, has_begun=False)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        yield from ((ResourceClaimChanged, key) for key in self._keys(pod))
        if self._binding(pod) or not (pod.resource_claims or pod.shape.extended):
            return
        yield DeviceClassChanged
        if pod.resource_claims or extended.served(pod, self._devices.class_serving):
            yield ResourceClaimChanged, pod.uid
            yield from (DevicesChanged, NodeAdded, NodeLabelsChanged, *self._freed_for(pod))
            yield from [NodeAllocatableChanged] if pod.shape.extended else ()

    def may_help(self, pod: Pod, event: Event) -> bool:
        if isinstance(event, ResourceClaimChanged | DeviceClassChanged | DevicesFreed):
            return True
        try:
            needs_of(pod, self._devices)
        except Unusable:
            return False
        return True

    def _freed_for(self, pod: Pod) -> list[Topic]:
        """Without a survey, which only an attempt may make, any freed device may help."""
        try:
            needs = needs_of(pod, self._devices)
        except Unusable:
            return []
        if not (demands := needs.demands(needs.resources)):
            return []
        if (survey := self._devices.known_survey(demands)) is None:
            return [DevicesFreed]
        # On a node that offers an extended resource itself, the pod needs fewer devices.
        is_exact = not needs.resources or len(demands) == len(needs.resources) == 1
        needed = survey.least_needed if is_exact and not survey.wants_shared_devices else []
        return [(DevicesFreed, self._holdings.waits.of(pod, survey.wanted, needed))]

    def _binding(self, pod: Pod) -> Binding | None:
        is_ours = pod.resource_claims or pod.shape.extended
        return self.cycle_state(pod).get(Binding) if is_ours else None

    def _keys(self, pod: Pod) -> list[str]:
        keys = [use.key for use in pod.resource_claims if use.key]
        return [*keys, extended_key(pod)] if pod.shape.extended else keys

    def _usable_on(self, claim: ResourceClaim) -> Mask:
        nodes, allocation = self.cluster.nodes, claim.allocation
        assert allocation is not None
        self.cluster.spend(10 + len(allocation.results), REQUESTS)
        is_overdue = 0 < allocation.made <= self.cluster.now - self.patience
        if claim.failed_condition() or (is_overdue and not claim.meets_binding_conditions()):
            return nodes.mask()
        match allocation.nodes.terms:  # a mask for each node's name would crowd out the cache
            case [Selector([Requirement(key, "In", names)])] if key == NODE_NAME:
                return nodes.named(names)
        return nodes.matching(allocation.nodes)

    def _shortages(
        self, needs: Needs, demands: tuple[Demand, ...], among: Mask
    ) -> Iterator[Refusal]:
        survey = self._devices.survey(demands)
        if any(claim.key in self._holdings.would_be_freed for claim in needs.allocated):
            yield Refusal(among, CANNOT_ALLOCATE)  # these victims would take its own claim along
            return
        outcomes = survey.outcomes(among)
        if (refused := among & (outcomes < 0)).any():
            if (refused & (outcomes == NOT_SEARCHED)).any():
                self.cycle_state(needs.pod)[Survey] = survey
            reasons = Reasons(self._devices, needs, survey)
            if survey.may_err and (erring := refused & (outcomes == ERRS)).any():
                raise Unusable(reasons.selector_error(int(erring.argmax())))
            yield from reasons.refusals(outcomes, refused)

    def _discard(self, pod: Pod, claim: ResourceClaim) -> list[Request] | None:
        watched = self.cluster.watched(ResourceClaim, claim.key)
        if watched is None or watched.terminating or watched.owner_uid != pod.uid:
            return None
        return [
            *[leaving(pod, watched, deallocate=True)] * bool(watched.allocation),
            Delete(watched),
        ]

    def _deallocate_one(self, pod: Pod, verdict: Verdict) -> list[Request] | None:
        """A claim that nobody else uses, if its devices keep the pod from a node that would do."""
        barred = [rows for _, each, rows in verdict.first_refusals if each.reason == _NOT_AVAILABLE]
        for claim in self.cycle_state(pod)[Needs].allocated if barred else ():
            is_in_the_way = (barred[0] & ~self._usable_on(claim)).any()
            if is_in_the_way and not claim.is_planned and is_alone(pod, claim, self._devices):
                return [leaving(pod, claim, deallocate=True)]
        return None

    def _await_abandoned_claims(self, pod: Pod, verdict: Verdict) -> Preemption | None:
        """A victim's devices are freed a moment after it has gone, and nobody else need go."""
        nodes, nomination = self.cluster.nodes, self.cluster.holds.get(pod.uid)
        self._holdings.refresh()
        could_evict = pod.shape.may_preempt and (nodes.lowest_priority < pod.priority).any()
        if not (self._holdings.abandoned and (nomination or could_evict)):
            return None
        self._holdings.hope()
        feasible = verdict.filter_again(verdict.curable(), False).feasible
        if nomination and (feasible & nodes.named([nomination.node_name])).any():
            return Preemption(nomination.node_name, ())
        return Preemption(nodes[int(feasible.argmax())].name, ()) if feasible.any() else None


class NoDynamicResources(Plugin):
    """Stands in where a config switches DynamicResources off."""

    reads_annotations = ()
    wakes_on = ()

    def pre_filter(self, pod: Pod) -> Reject | None:
        reason = "the pod uses spec.resourceClaims, and the plugin DynamicResources is disabled"
        return Reject(reason) if pod.resource_claims else None
