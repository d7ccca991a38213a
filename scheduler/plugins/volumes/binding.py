"""Keeps a pod with its volumes, and finds or orders the ones that wait for it."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from scheduler import (
    ANY_NODE,
    SELECTED_NODE,
    Arguments,
    Cause,
    Claim,
    Cluster,
    Event,
    Floats,
    Mask,
    Node,
    NodeAdded,
    NodeLabelsChanged,
    Nodes,
    Pod,
    Refusal,
    Reject,
    Request,
    Topic,
    Volume,
    Write,
)
from scheduler.plugins.rules import Rule
from scheduler.plugins.scoring import Ratio, ShapePoint
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.events import (
    ClaimChanged,
)
from scheduler.plugins.volumes.failures import ProvisioningFailures
from scheduler.plugins.volumes.hints import may_help, topics_of
from scheduler.plugins.volumes.needs import Needs, may_choose_anew, needs_of
from scheduler.plugins.volumes.storage import Storage
from scheduler.plugins.volumes.supply import Plan
from scheduler.plugins.volumes.utilization import UtilizationScore
from scheduler.plugins.volumes.zone import full_reach

_OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
_NO_SUCH_VOLUME = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
MOST_CLAIMS = 500  # while a pod waits, each change to one of them costs a look at all
_FAILURES_RANKED = 32
_MOST_RANKED = 16  # claims, and terms of a selector, since no budget bounds the queue
_STEPS_TO_ASSUME = 50


class VolumeBindingArgs(Arguments, frozen=True):
    bind_timeout_seconds: Annotated[int, Meta(ge=0)] = 600
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        Ratio(self.shape)  # which checks the order of its points


class _Reserved(NamedTuple):
    claims: list[Claim]  # all of the pod's
    plan: Plan
    writes: list[Write]


class VolumeBinding(VolumePlugin):
    Args = VolumeBindingArgs
    cause = Cause.VOLUME
    indexes = (Storage, ProvisioningFailures)

    def __init__(self, cluster: Cluster, args: VolumeBindingArgs) -> None:
        super().__init__(cluster, args)
        self.patience = args.bind_timeout_seconds
        self._storage = cluster.storage
        self._failures = cluster.index(ProvisioningFailures)
        self.defers = not args.shape  # by default kube-scheduler has this score only from 1.37
        self._score = UtilizationScore(args.shape)

    def prepares(self, pod: Pod) -> bool:
        return any(
            self._storage.applies(Rule.NAMED_NODE_VOLUMES, claim.storage_class if claim else "")
            for claim in (self._storage.claims.get(use.key) for use in pod.claims)
            if not (claim and claim.volume_name)
        )

    def was_under_way(self, pod: Pod) -> bool:
        storage = self._storage
        return any(
            pod.nominated_node
            or (not claim.is_bound and (claim.selected_node or storage.volume_of(claim)))
            for claim in storage.claims_of(pod)
            if storage.applies(Rule.RESUME_FIRST, claim.storage_class)
        )

    def queue_key(self, pod: Pod) -> float:
        """The number of nodes that the pod's volumes leave it, if that is not all."""
        if not pod.claims or Rule.TIED_FIRST not in self.cluster.rules:
            return inf
        nodes, storage = self.cluster.nodes, self._storage
        reach = nodes.present
        for claim in storage.claims_of(pod)[:_MOST_RANKED]:
            if not storage.applies(Rule.TIED_FIRST, claim.storage_class):
                continue
            if volume := storage.volume_of(claim):
                reach = reach & full_reach(volume, self.cluster)
            elif claim.selected_node:
                reach = reach & nodes.named([claim.selected_node])
            elif storage.is_delayed(claim):
                free = storage.free.get(claim.storage_class)
                is_simple = len(claim.demand.selector.requirements) <= _MOST_RANKED
                if free and is_simple and not storage.classes[claim.storage_class].provisions:
                    reach = reach & (free.count_suiting(claim) > 0)
        count = int(np.count_nonzero(reach))
        return count if count < nodes.count else inf

    def pre_filter(self, pod: Pod) -> Reject | None:
        if (count := len(pod.claims)) > MOST_CLAIMS:
            return Reject(
                f"the pod has {count:,} volume claims, and Berth's limit is {MOST_CLAIMS}"
            )
        waits = False
        for use in pod.claims:
            claim = self._storage.claims.get(use.key)
            if (
                claim
                and claim.is_bound
                and not (claim.lost or claim.terminating or use.is_ephemeral)
            ):
                continue
            named = f'persistentvolumeclaim "{use.name}"'
            if claim is None and use.is_ephemeral:
                return Reject(f"waiting for ephemeral volume controller to create the {named}")
            if claim is None:
                return Reject(f"{named} not found")
            if claim.lost:
                return Reject(
                    f'{named} bound to non-existent persistentvolume "{claim.volume_name}"'
                )
            if claim.terminating:
                return Reject(f"{named} is being deleted")
            if use.is_ephemeral and claim.owner_uid != pod.uid:
                return Reject(f"PVC {use.key} was not created for pod {pod.key} (pod is not owner)")
            waits = waits or not (claim.is_bound or self._storage.is_delayed(claim))
        return Reject("pod has unbound immediate PersistentVolumeClaims") if waits else None

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if not pod.claims:
            return
        reach = nodes.present
        for claim in self._storage.claims_of(pod):
            volume = self._storage.volumes.get(claim.volume_name)
            if claim.volume_name and volume is None:
                yield Refusal(reach, _NO_SUCH_VOLUME, curable_by_eviction=False)
                break
            if volume and not (volume.nodes is ANY_NODE and volume.is_csi):
                reach = reach & self._storage.reach(volume)
        if reach is not nodes.present:
            yield Refusal(~reach, _OUT_OF_REACH, curable_by_eviction=False)
        if needs := needs_of(pod, self):
            for (reason, rule), rows in needs.troubles(nodes.in_play).items():
                yield Refusal(rows, reason, curable_by_eviction=False, rule=rule)
            for rows in self._failed_lately(pod, needs, nodes):
                yield Refusal(rows, "node(s) lately failed to provision a volume", last_resort=True)

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        needs = needs_of(pod, self) if pod.claims else None
        return self._score(needs.supplies, nodes) if needs else None

    def reserve(self, pod: Pod, node: Node) -> None:
        if not pod.claims:
            return
        needs = needs_of(pod, self)
        plan = needs.plan(self.cluster.nodes.index(node.name)) if needs else Plan()
        if plan.trouble:
            raise ValueError(plan.trouble.reason)
        # Only what will be written is assumed, since an assumption hides the watch until then.
        writes = []
        self._storage.spend(_STEPS_TO_ASSUME * (len(plan.matches) + len(plan.provisions)))
        for claim, volume in plan.matches:
            if volume.claim_uid != claim.uid:
                self.cluster.assume(replace(volume, claim_key=claim.key, claim_uid=claim.uid))
                writes.append(Write(volume, _set_aside(volume, claim)))
        for claim in plan.provisions:
            if claim.selected_node != node.name:
                self.cluster.assume(replace(claim, selected_node=node.name))
                writes.append(
                    Write(claim, {"metadata": {"annotations": {SELECTED_NODE: node.name}}})
                )
        self.cycle_state(pod)[Plan] = _Reserved(self._storage.claims_of(pod), plan, writes)

    def pre_bind(self, pod: Pod, node: Node) -> Iterable[Request]:
        reserved: _Reserved | None = self.cycle_state(pod).get(Plan) if pod.claims else None
        return reserved.writes if reserved else ()

    def ready(self, pod: Pod, node: Node) -> bool | Reject:
        reserved: _Reserved | None = self.cycle_state(pod).get(Plan) if pod.claims else None
        if reserved is None:
            return True
        planned, plan, _ = reserved
        matched = {claim.uid: volume.name for claim, volume in plan.matches}
        ready = True
        for before in planned:
            answer = self._progress(before, matched.get(before.uid), node)
            if isinstance(answer, str):
                return Reject(f'binding volumes: persistentvolumeclaim "{before.name}" {answer}')
            ready = ready and answer
        return ready

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        yield from ((ClaimChanged, use.key) for use in pod.claims)
        if pod.claims:
            yield from topics_of(pod, self._storage, has_node=Plan in self.cycle_state(pod))

    def may_help(self, pod: Pod, event: Event) -> bool:
        if isinstance(event, NodeAdded | NodeLabelsChanged) and self.pre_filter(pod):
            return False
        return may_help(pod, event, self._storage)

    def _progress(self, before: Claim, matched: str | None, node: Node) -> bool | str:
        """Whether the claim is bound, or what has gone wrong."""
        claim = self._storage.claims.get(before.key)
        if claim is None or claim.uid != before.uid or claim.terminating:
            return "was deleted"
        if volume := self._storage.volume_of(claim):
            if not self._storage.reaches(volume, node):
                return f'has volume "{volume.name}", which node "{node.name}" cannot reach'
            return claim.is_bound
        if claim.volume_name:
            return False  # the watch of volumes is behind
        if matched:
            return f'lost volume "{matched}"'
        if claim.selected_node != node.name or may_choose_anew(claim, self.cluster):
            return f'was not provisioned on node "{node.name}"'
        return False

    def _failed_lately(self, pod: Pod, needs: Needs, nodes: Nodes) -> Iterator[Mask]:
        """All of them; and should no other node be left, the latest failure is tried last."""
        for storage_class in (supply.storage_class for supply in needs.supplies):
            names = self._failures.latest_first(storage_class, pod.namespace)
            if names and self._storage.applies(Rule.RESELECT_NODE, storage_class.name):
                yield nodes.named(names)
                yield from (nodes.named([name]) for name in names[:_FAILURES_RANKED])


def _set_aside(volume: Volume, claim: Claim) -> dict[str, Any]:
    reference = {"apiVersion": "v1", "kind": claim.kind, "namespace": claim.namespace}
    reference |= {"name": claim.name, "uid": claim.uid, "resourceVersion": claim.version}
    patch: dict[str, Any] = {"spec": {"claimRef": reference}}
    if not volume.claim_key:  # one that its owner set aside must stay so when the claim goes
        patch["metadata"] = {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
    return patch
