"""Choosing one pod's node and taking room there, within the current trial."""

from collections.abc import Callable
from math import inf
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from scheduler.containers.arrays import Mask
from scheduler.core.queued import QueuedPod
from scheduler.framework.answers import Preemption, Request
from scheduler.framework.verdict import Verdict
from scheduler.model import Node, Object
from scheduler.state.cluster import ClusterState
from scheduler.state.holds import Hold
from scheduler.state.node_info import PodInfo

T = TypeVar("T")


class Placement(NamedTuple):
    queued: QueuedPod
    node: Node
    requests: list[Request]
    assumed: tuple[Object, ...]
    took: tuple[Hold, ...]  # the holds that were for it, and that have ended with this
    plan: Preemption | None = None  # if victims must go first


def past_holds(
    cluster: ClusterState,
    queued: QueuedPod,
    run_filters: Callable[[QueuedPod], Verdict],
    conclude: Callable[[QueuedPod, Verdict], T],
) -> T:
    """Hides the pod's own holds, and lesser ones only if it fits nowhere else.

    That also spares nearly every decision the work of hiding them.
    """
    holds = cluster.holds
    if not holds:
        return conclude(queued, run_filters(queued))
    with holds.hidden(cluster.holds_for(queued.pod)):
        verdict = run_filters(queued)
        if verdict.fits or not (lesser := cluster.lesser_holds(queued.pod)):
            return conclude(queued, verdict)
        with holds.hidden(lesser):
            return conclude(queued, run_filters(queued))


def place(
    cluster: ClusterState,
    queued: QueuedPod,
    feasible: Mask,
    random: Random,
    on_scored: Callable[[], object] = lambda: None,
) -> Placement:
    """On the best of the nodes that have passed the filters."""
    row = best_row(cluster, queued, feasible, random)
    on_scored()
    return reserve(cluster, queued, row)


def nominated_node(cluster: ClusterState, queued: QueuedPod) -> str:
    hold = cluster.holds.get(queued.pod.uid)
    return hold.node_name if hold else ""


def best_row(cluster: ClusterState, queued: QueuedPod, feasible: Mask, random: Random) -> int:
    row = cluster.nodes.row(nominated_node(cluster, queued)) if cluster.holds else None
    if row and feasible[row.index]:
        return row.index
    if np.count_nonzero(feasible) == 1:
        return int(feasible.argmax())
    scores = queued.profile.total_scores(queued.pod, feasible)
    highest = scores.item(scores.argmax())  # a plugin's may be no number, or infinitely bad
    best = (scores == highest if highest > -inf else feasible).nonzero()[0]
    return int(best.item(int(random.random() * len(best))))


def reserve(cluster: ClusterState, queued: QueuedPod, row: int) -> Placement:
    pod, profile, node = queued.pod, queued.profile, cluster.nodes[row]
    cluster.on_undo(lambda: profile.forget(pod))
    cluster.recently_assumed.clear()
    own = cluster.holds_for(pod) if cluster.holds else ()
    requests = profile.reserve(pod, node)
    if not queued.is_prebound:
        cluster.holds.release(pod.uid)
        cluster.add_pod(PodInfo(pod, node.name))
        if pod.uid in cluster.faults.failures:
            # An index has failed on this pod. If the filters need that index they fail now, which
            # is better than that the pod is bound and holds up the others.
            profile.run_filters(pod, cluster.nodes.mask([row]), thorough=True)
    took = tuple(hold for hold in own if not cluster.holds.get(hold.key)) if own else ()
    return Placement(queued, node, requests, tuple(cluster.recently_assumed), took)
