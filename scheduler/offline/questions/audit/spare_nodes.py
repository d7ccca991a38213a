"""Telling without a trial that a pod could restart, or that a node's loss would be harmless.

On a large cluster that holds for nearly all of them. In any doubt the answer is no, which only
costs the time of the trial.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler import Node, Pod
from scheduler.framework.plugin import Plugin
from scheduler.model.affinity import PodQuery
from scheduler.model.shape import Shape
from scheduler.offline.simulation.outages import is_never_evicted
from scheduler.offline.simulation.pods import moves
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.spread import HARD, PodTopologySpread

_Rule = tuple[PodQuery, str]  # the pods that it counts, and its topology key


class _Fit(NamedTuple):
    uid: str  # of the replica that was asked about
    nodes: int
    rows: bytes


class SpareNodes:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._cluster = simulation, simulation.cluster
        profiles = simulation.engine.profiles.values()
        self._is_knowable = all(_is_known(p) for profile in profiles for p in profile.plugins)
        self._rules: dict[Shape, list[_Rule]] = {}
        self._fits: dict[Hashable, _Fit] = {}
        self._counts: dict[str, int] = {}  # by UID

    def count(self, pod: Pod) -> int:
        """On how many other nodes it would fit at least; below 0 if perhaps not on its own either.

        The answer is kept, also for the pod's replicas, so ask only outside trials.
        """
        if (count := self._counts.get(pod.uid)) is None:
            count = -1
            is_known = self._is_knowable and self._cluster.nodes.get(pod.node_name)
            if is_known and self._comes_back_as_it_is(pod):
                fit = self._fit(pod)
                count = fit.nodes - (1 if fit.uid == pod.uid else 2)
            self._counts[pod.uid] = count
        return count

    def rows(self, pod: Pod) -> bytes:
        """The nodes on which it would fit, as packed bits."""
        return self._fit(pod).rows

    def _fit(self, pod: Pod) -> _Fit:
        cluster, kind = self._cluster, pod.signature
        if rules := self.wide_rules(pod):
            labels = cluster.nodes[cluster.nodes.index(pod.node_name)].labels
            kind = kind, *[labels.get(key) for _, key in rules]
        if (fit := self._fits.get(kind)) is None:
            with cluster.trial():
                cluster.remove_pod(pod.uid)
                feasible = self._simulation.verdict(replace(pod, node_name="")).feasible
            rows = np.packbits(feasible).tobytes()
            fit = self._fits[kind] = _Fit(pod.uid, int(np.count_nonzero(feasible)), rows)
        return fit

    def can_lose(self, node: Node) -> bool:
        """Whether each of its pods waits for its disk, or has a node that no other could take."""
        simulation = self._simulation
        pods = simulation.bound_to([node])
        moving = list(filter(moves, pods))
        for pod in moving:
            workload = simulation.controllers.of(pod)
            if is_never_evicted(pod) or (workload and workload.down):
                return False
            for query, _ in self.wide_rules(pod):
                others = (other for other in pods if other is not pod)
                if any(self._cluster.selects(query, o.namespace, o.labels) for o in others):
                    return False
            if self.count(pod) < len(moving):
                has_sibling = any(o.owner == pod.owner and o is not pod for o in moving)
                elsewhere = simulation.reach(pod) & ~self._cluster.nodes.named([node.name])
                if has_sibling or elsewhere.any():
                    return False
        return True

    def _comes_back_as_it_is(self, pod: Pod) -> bool:
        inventory, workload = self._simulation.inventory, self._simulation.controllers.of(pod)
        if pod.resource_claims or pod.shape.extended or pod.group_key:
            return False
        if any(rule.honours_taints for rule in pod.shape.spread):
            return False
        if any(use.is_ephemeral or self._is_shared(use.key) for use in pod.claims):
            return False
        if workload is None:
            return True
        json = inventory.json(pod)
        is_barred = workload.pinned_to or inventory.admission.refusal(pod, json)
        return not is_barred and workload.comes_back(pod, json)

    def _is_shared(self, claim_key: str) -> bool:
        """Where the other pods with that claim are then bears on this one."""
        storage = self._cluster.storage
        claim = storage.claims.get(claim_key)
        volume = claim and claim.is_bound and storage.volume_of(claim)
        return not volume or (volume.is_for_one_node and len(storage.users[claim_key]) > 1)

    def wide_rules(self, pod: Pod) -> list[_Rule]:
        """Its hard rules by which one pod's place can open or close more than one node."""
        if (rules := self._rules.get(pod.shape)) is None:
            rules = self._rules[pod.shape] = list(self._find_wide_rules(pod))
        return rules

    def _find_wide_rules(self, pod: Pod) -> Iterator[_Rule]:
        affinity, nodes = pod.shape.affinity, self._cluster.nodes
        wide = [t for t in affinity.pod_anti_affinity if not nodes.label(t.topology_key).is_unique]
        yield from ((term.pods, term.topology_key) for term in (*affinity.pod_affinity, *wide))
        for rule in pod.shape.spread:
            if rule.when_unsatisfiable == HARD:
                yield PodQuery(rule.selector, (pod.namespace,)), rule.topology_key


def _is_known(plugin: Plugin) -> bool:
    """Nothing is known of what a user's plugin reads, and a default spread may be anyone's."""
    if isinstance(plugin, PodTopologySpread):
        return all(rule.when_unsatisfiable != HARD for rule in plugin.args.default_constraints)
    return type(plugin).__module__.startswith("scheduler.")
