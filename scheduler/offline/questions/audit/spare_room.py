"""Telling without a trial that the loss of a zone, or the like, would be harmless.

Moving a third of a large cluster's pods is most of an audit's work. It is needless if each of them
either stays down as it is meant to, or finds room in whatever order the others come. In any doubt
the answer is no, which only costs the time of the trial.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from scheduler import Cause, Counts, Node, Pod
from scheduler.containers.arrays import Mask
from scheduler.offline.diagnosis.causes import cause_among
from scheduler.offline.questions.audit.spare_nodes import SpareNodes
from scheduler.offline.simulation.outages import is_never_evicted
from scheduler.offline.simulation.pods import moves
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.base import Workload
from scheduler.offline.simulation.workloads.stateful import StatefulPods
from scheduler.plugins.affinity_index import AffinityIndex


class Loss:
    def __init__(self, lost: Sequence[Node], spare: SpareNodes, simulation: Simulation) -> None:
        self._simulation, self._cluster, self._spare = simulation, simulation.cluster, spare
        self._index, nodes = simulation.cluster.index(AffinityIndex), simulation.cluster.nodes
        self._lost = nodes.named(node.name for node in lost)
        self._left = nodes.present & ~self._lost
        self._moving: list[tuple[Pod, int]] = []  # one of each kind, and how many
        self._displaced: dict[Workload | None, list[Pod]] = defaultdict(list)
        for pod in filter(moves, simulation.bound_to(lost)):
            self._displaced[simulation.controllers.of(pod)].append(pod)

    def is_harmless(self) -> bool:
        if any(self._simulation.controllers.refusals()):  # they would compete for a quota
            return False
        for workload, pods in self._displaced.items():
            assert workload
            if not any(map(self._is_free_to_go, pods)):
                continue
            if workload.down or workload.has_work or not all(map(self._is_made_again, pods)):
                return False
            if not any(map(self._spare.wide_rules, pods)):
                self._moving += _kinds(pods)
            elif not self._are_barred(pods, workload):
                return False
        return self._has_room()

    def _is_free_to_go(self, pod: Pod) -> bool:
        return not pod.claims or bool((self._simulation.reach(pod) & self._left).any())

    def _is_made_again(self, pod: Pod) -> bool:
        return not is_never_evicted(pod) and self._spare.count(pod) >= 0

    def _are_barred(self, pods: list[Pod], workload: Workload) -> bool:
        """By their own rules, on which no other workload's pods have any bearing."""
        if len(pods) > 1 and isinstance(workload, StatefulPods) and workload.is_ordered:
            return False  # the first would hold back the others
        own = workload.pods()
        with self._cluster.trial():
            for pod in pods:
                self._cluster.remove_pod(pod.uid)
            for pod, _ in _kinds(pods):
                for query, _ in self._spare.wide_rules(pod):
                    selected = sum(self._cluster.selects(query, o.namespace, o.labels) for o in own)
                    everywhere = self._sum(self._index.counts(query), self._cluster.nodes.present)
                    if selected != len(own) or everywhere != len(own) - len(pods):
                        return False
                if pod.shape.affinity.pod_affinity or any(self._shunning(pod)):
                    return False
                anew = replace(pod, node_name="")
                if cause_among(anew, self._left, self._simulation) is Cause.ROOM:
                    return False
        return True

    def _has_room(self) -> bool:
        """Whether the pods together are too small to fill all the nodes that any one could have.

        Sizes are in average nodes' worth of free room. A pod counts by the resource of which it
        takes most, and a node by that of which it has least, beyond what the pod in question needs.
        """
        nodes = self._cluster.nodes
        names = {name for pod, _ in self._moving for name in pod.requests}
        free = {name: nodes.resource(name).free for name in names}
        unit = {name: max(float(free[name][self._left].mean()), 1) for name in names}
        load: dict[bytes, float] = defaultdict(float)  # by the nodes that the pods fit on now
        needs: dict[bytes, Counter[str]] = defaultdict(Counter)
        closed: Counter[bytes] = Counter()  # how many of those other moved pods may close, one each
        rivals = sum(count for pod, count in self._moving if _needs_more_than_room(pod))
        for pod, count in self._moving:
            shunning = list(self._shunning(pod))
            if not all(nodes.label(key).is_unique for key in dict(shunning)):
                return False
            rows, others = self._spare.rows(pod), rivals * _needs_more_than_room(pod)
            load[rows] += count * max(n / unit[name] for name, n in pod.requests.items())
            needs[rows] |= pod.requests
            closed[rows] = max(closed[rows], sum(n for _, n in shunning) + others)
        total = sum(load.values())
        for rows, most in needs.items():
            there = np.unpackbits(np.frombuffer(rows, np.uint8), count=nodes.size).view(bool)
            there &= self._left
            sizes = np.min([(free[name][there] - n) / unit[name] for name, n in most.items()], 0)
            room = sizes.clip(0).sum() - closed[rows] * sizes.max(initial=0)
            if room <= total and room <= _load_on(there, load):
                return False
        return True

    def _shunning(self, pod: Pod) -> Iterator[tuple[str, int]]:
        """By topology key, how many of the lost nodes' pods it may not be near."""
        index = self._index
        terms = [
            (t.topology_key, index.counts(t.pods)) for t in pod.shape.affinity.pod_anti_affinity
        ]
        terms += [(t.topology_key, t.carriers) for t in index.matching(index.repelling, pod)]
        return ((key, n) for key, counts in terms if (n := self._sum(counts, self._lost)))

    def _sum(self, pods: Counts, among: Mask) -> int:
        rows, counts = pods.counts(len(among))
        return int(counts @ among[rows])


def _needs_more_than_room(pod: Pod) -> bool:
    """An attach slot or a host port, which only another such pod can take from it."""
    return bool(pod.claims or pod.inline_disks or pod.disk_uses or pod.shape.host_ports)


def _kinds(pods: list[Pod]) -> list[tuple[Pod, int]]:
    """One of each signature, and how many have it."""
    samples = {pod.signature: pod for pod in pods}
    return [(samples[kind], count) for kind, count in Counter(p.signature for p in pods).items()]


def _load_on(there: Mask, load: dict[bytes, float]) -> float:
    bits = int.from_bytes(np.packbits(there).tobytes())
    return sum(size for rows, size in load.items() if int.from_bytes(rows) & bits)
