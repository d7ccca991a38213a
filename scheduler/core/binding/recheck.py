"""Checking that pods still fit, since other schedulers cannot see Berth's reservations."""

from collections.abc import Container, Sequence

from scheduler.core.binding.reservations import Reservation
from scheduler.state.cluster import ClusterState
from scheduler.state.guard import PluginError


def misfits(
    cluster: ClusterState, reservations: Sequence[Reservation], own_pods: Container[object]
) -> list[Reservation]:
    """Places these pods on their nodes once more, in their first order, and on trial."""
    found: list[Reservation] = []
    if not reservations:
        return found
    with cluster.trial():
        infos = [cluster.remove_pod(each.queued.pod.uid) for each in reservations]
        for reservation, info in zip(reservations, infos, strict=True):
            reservation.disturbed = False
            if _still_fits(cluster, reservation, own_pods):
                cluster.add_pod(info)
            else:
                found.append(reservation)
    return found


def _still_fits(
    cluster: ClusterState, reservation: Reservation, own_pods: Container[object]
) -> bool:
    queued, name, holds = reservation.queued, reservation.node.name, cluster.holds
    if cluster.nodes.get(name) is None:
        return False

    def fits() -> bool:
        return queued.profile.run_filters(queued.pod, cluster.nodes.named([name]), again=True).fits

    # Berth's own holds there were made with this pod in view.
    own = [hold for hold in holds.on(name) if hold.rule or hold.key in own_pods]
    try:
        with holds.hidden(own + cluster.holds_for(queued.pod)):
            if fits():
                return True
            with holds.hidden(cluster.lesser_holds(queued.pod)):
                return fits()
    except PluginError:
        return False  # the next attempt will fail too, and say why
