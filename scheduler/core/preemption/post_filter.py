"""Asking plugins for victims, and checking that their going would help."""

from collections.abc import Callable
from dataclasses import replace

from scheduler.core.placement import Placement, reserve
from scheduler.core.queued import QueuedPod
from scheduler.framework.answers import Preemption, Request
from scheduler.framework.hooks import checked_requests
from scheduler.framework.plugin import Plugin
from scheduler.framework.verdict import Verdict
from scheduler.model import Pod
from scheduler.state.cluster import ClusterState
from scheduler.state.handle import state_behind
from scheduler.state.holds import Hold


def seek(
    cluster: ClusterState,
    queued: QueuedPod,
    verdict: Verdict,
    on_requests: Callable[[list[Request]], None],
) -> list[Placement]:
    """A lone pod's place once its victims have left, if there is one. It changes nothing."""
    with cluster.trial():
        plan = find_victims(cluster, queued, verdict, on_requests)
        if plan is None:
            return []
        return [reserve(cluster, queued, cluster.nodes.index(plan.node_name))._replace(plan=plan)]


def find_victims(
    cluster: ClusterState,
    queued: QueuedPod,
    verdict: Verdict,
    on_requests: Callable[[list[Request]], None],
) -> Preemption | None:
    """Removes the victims within the current trial, if there are some that make the pod fit."""
    if plan := _plan_under_way(cluster, queued, verdict):
        with cluster.trial() as trial:
            if verdict.fits_on(_remove_victims(cluster, plan)):
                trial.keep()
                return plan
    verdict.turn, profile = queued.failures, queued.profile
    at = profile.begin(queued.pod)
    if verdict.rejection:  # the plugins after that one have not been shown the pod
        skipped = at["preFilter"][at["preFilter"].index(verdict.rejection[0]) + 1 :]
        profile.pre_filter(queued.pod, [p for p in skipped if p in at["postFilter"]])
    for plugin in at["postFilter"]:
        with cluster.trial() as trial:
            answer = cluster.guard.call(
                plugin, "post_filter", _proposal, plugin, queued.pod, verdict
            )
            if isinstance(answer, list):
                if answer:
                    on_requests(answer)
                    return None
                continue
            if verdict.fits_on(cluster.nodes.index(answer.node_name)):
                trial.keep()
                return answer
    return None


def _proposal(plugin: Plugin, pod: Pod, verdict: Verdict) -> Preemption | list[Request]:
    """A plan's victims are removed under the guard, since they may not be on any node."""
    answer = plugin.post_filter(pod, verdict)
    if not isinstance(answer, Preemption):
        return checked_requests(answer)
    if not all(isinstance(hold, Hold) for hold in answer.holds):
        raise TypeError("holds must be a tuple of Hold")
    answer = replace(answer, victims=tuple(answer.victims))
    _remove_victims(state_behind(plugin.cluster), answer)
    return answer


def _plan_under_way(
    cluster: ClusterState, queued: QueuedPod, verdict: Verdict
) -> Preemption | None:
    """While its victims leave, a pod looks for no others unless the plan has gone stale."""
    plan = queued.plan
    row = cluster.nodes.row(plan.node_name) if plan else None
    if not (plan and row and verdict.among[row.index]):
        return None
    left = [info for victim in plan.victims if (info := cluster.pods.get(victim.uid))]
    if not left or not all(info.is_leaving for info in left):
        return None
    return replace(plan, victims=tuple(info.pod for info in left))


def _remove_victims(cluster: ClusterState, plan: Preemption) -> int:
    for victim in plan.victims:
        cluster.remove_pod(victim.uid)
    return cluster.nodes.index(plan.node_name)
