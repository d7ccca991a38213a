"""Where each member of a group could go on its own, which guides and bounds the search."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from scheduler.containers.arrays import Floats, Mask
from scheduler.core.queued import QueuedPod
from scheduler.framework.verdict import Verdict
from scheduler.state.cluster import ClusterState


@dataclass
class _Kind:
    """Members of one shape to which the same nodes are open."""

    feasible: Mask
    curable: Mask
    resources: list[str]  # those that a filter checks
    members: list[QueuedPod] = field(default_factory=list)

    @property
    def follows_others(self) -> bool:
        shape = self.members[0].pod.shape
        return bool(shape.affinity.pod_affinity or shape.spread)


class Bounds:
    def __init__(
        self,
        cluster: ClusterState,
        members: Sequence[QueuedPod],
        run_filters: Callable[[QueuedPod, Mask | None], Verdict],
    ) -> None:
        self._cluster, self._nodes = cluster, cluster.nodes
        kinds: dict[Hashable, _Kind] = {}
        twins: dict[Hashable, _Kind] = {}
        for member in members:
            pod = member.pod
            twin = pod.signature
            if twin not in twins:
                verdict = run_filters(member, None)
                resources = [r.short_of for _, r in verdict.refusals if r.short_of]
                kind = _Kind(verdict.feasible, verdict.curable(), resources)
                alike = (pod.shape, np.packbits([kind.feasible, kind.curable]).tobytes())
                twins[twin] = kinds.setdefault(alike, kind)
            twins[twin].members.append(member)
        self._kinds = list(kinds.values())

    def most_constrained_first(self) -> list[QueuedPod]:
        """Those with no node at all come last: they may be waiting for another member."""

        def order(kind: _Kind) -> tuple[bool, int, int, int]:
            open_nodes, requests = np.count_nonzero(kind.feasible), kind.members[0].pod.requests
            size = -requests.get("cpu", 0), -requests.get("memory", 0)
            return not open_nodes, int(open_nodes), *size

        return [member for kind in sorted(self._kinds, key=order) for member in kind.members]

    def most_that_could_fit(self, evict: bool) -> int:
        """An upper bound, as if each kind had the cluster to itself."""
        return sum(int(min(len(k.members), self._seats(k, evict).sum())) for k in self._kinds)

    def domains(self, evict: bool) -> Iterator[Callable[[QueuedPod], Mask | None]]:
        """Ways to keep the members that must be together in one domain, the roomiest first."""
        terms = {
            term: None for k in self._kinds for term in k.members[0].pod.shape.affinity.pod_affinity
        }
        for key in dict.fromkeys(term.topology_key for term in terms):
            queries = [term.pods for term in terms if term.topology_key == key]
            together = {
                member
                for kind in self._kinds
                for member in kind.members
                if any(term.topology_key == key for term in member.pod.shape.affinity.pod_affinity)
                or any(
                    self._cluster.selects(q, member.pod.namespace, member.pod.labels)
                    for q in queries
                )
            }
            codes = self._nodes.label(key).codes
            seated, seats = np.zeros((2, codes.max(initial=0) + 1))
            for kind in (kind for kind in self._kinds if kind.members[0] in together):
                in_domain = np.bincount(codes, self._seats(kind, evict))
                seated += np.minimum(in_domain, len(kind.members))
                seats += in_domain
            for code in np.lexsort((-seats, -seated)).tolist():
                if code and seated[code]:
                    yield partial(_confine, together, codes == code)

    def _seats(self, kind: _Kind, evict: bool) -> Floats:
        """How many members of this kind each node's resources could hold."""
        nodes, pod = self._nodes, kind.members[0].pod
        open_nodes = kind.curable if evict else kind.feasible
        seats: Floats = (nodes.present if kind.follows_others else open_nodes) * float(
            len(kind.members)
        )
        for name in kind.resources:
            room = nodes.obtainable(name, pod.priority) if evict else nodes.resource(name).free
            seats = np.minimum(seats, np.maximum(room, 0) // pod.requests.get(name, 1))
        return seats


def _confine(together: set[QueuedPod], domain: Mask, member: QueuedPod) -> Mask | None:
    return domain if member in together else None
