"""From proposed victims to evictions that are all needed, and all of use."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from scheduler.containers.counting import MultiMap
from scheduler.core.binding.reservations import Reservations
from scheduler.core.groups import Groups
from scheduler.core.placement import Placement, reserve
from scheduler.model import Pod
from scheduler.state.cluster import ClusterState


def vet(
    cluster: ClusterState,
    groups: Groups,
    reservations: Reservations,
    placements: Sequence[Placement],
) -> list[Placement]:
    """The placements with the victims that they need as a whole; none if they would not hold."""

    def leaving(plans: Sequence[Placement]) -> set[str]:
        victims = {victim.uid for placement in plans for victim in _victims(placement)}
        return {*victims, *reservations.lost_with(victims)}

    if spared := _needless(cluster, placements):
        fewer = _with_whole_groups([_sparing(each, spared) for each in placements], groups)
        if _fit_without(cluster, placements, leaving(fewer)):
            return fewer
    vetted = _with_whole_groups(placements, groups)
    gone = leaving(vetted)
    holds = not _relies_on(cluster, placements, gone) or _fit_without(cluster, placements, gone)
    return vetted if holds else []


def _with_whole_groups(placements: Sequence[Placement], groups: Groups) -> list[Placement]:
    """No pod is evicted for one that does not outrank it, whatever its group says."""
    going = {victim.uid for placement in placements for victim in _victims(placement)}
    widened = []
    for placement in placements:
        priority, plan = placement.queued.pod.priority, placement.plan
        fellows = groups.evicted_with(_victims(placement))
        more = [pod for pod in fellows if pod.uid not in going and pod.priority < priority]
        going.update(pod.uid for pod in more)
        plan = replace(plan, victims=(*plan.victims, *more)) if plan and more else plan
        widened.append(placement._replace(plan=plan))
    return widened


def _victims(placement: Placement) -> tuple[Pod, ...]:
    return placement.plan.victims if placement.plan else ()


def _sparing(placement: Placement, spared: set[str]) -> Placement:
    victims = tuple(victim for victim in _victims(placement) if victim.uid not in spared)
    return placement._replace(plan=placement.plan and replace(placement.plan, victims=victims))


def _needless(cluster: ClusterState, placements: Sequence[Placement]) -> set[str]:
    """One member's victim may be needless once a later member's has gone."""
    by_node: MultiMap[str, int] = MultiMap()
    for position, placement in enumerate(placements):
        by_node.add(placement.node.name, position)
    spared = set()
    for positions in by_node.values():
        there = [placements[position] for position in positions]
        if sum(bool(_victims(placement)) for placement in there) > 1:
            victims = [victim for placement in there for victim in _victims(placement)]
            going = {victim.uid for victim in victims}
            for victim in sorted(victims, key=lambda victim: -victim.priority):
                if _fit_without(cluster, there, going - {victim.uid}):
                    going.remove(victim.uid)
                    spared.add(victim.uid)
    return spared


def _relies_on(cluster: ClusterState, placements: Sequence[Placement], uids: Iterable[str]) -> bool:
    """Whether the going of these pods could take a place away, and not only make room."""
    shapes = {placement.queued.pod.shape for placement in placements}
    selectors = {term.pods.selector for shape in shapes for term in shape.affinity.pod_affinity}
    selectors |= {rule.selector for shape in shapes for rule in shape.spread}
    return any(s.matches(cluster.pods[uid].pod.labels) for uid in uids for s in selectors)


def _fit_without(
    cluster: ClusterState, placements: Sequence[Placement], uids: Collection[str]
) -> bool:
    with cluster.trial():
        for uid in uids:
            cluster.remove_pod(uid)
        for queued, node, *_ in placements:
            row = cluster.nodes.index(node.name)
            if not queued.profile.run_filters(queued.pod, cluster.nodes.mask([row])).fits:
                return False
            reserve(cluster, queued, row)
    return True
