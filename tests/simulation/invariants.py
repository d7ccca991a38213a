"""What must hold of the engine after every step."""

from scheduler.core.states import RESERVED, State
from scheduler.framework.profile import Profile
from scheduler.model import Pod, PodGroup
from scheduler.model.placeholder import Placeholder, is_placeholder
from scheduler.plugins.devices.holdings import Holdings
from scheduler.plugins.devices.model.claims import ResourceClaim
from scheduler.plugins.volumes.capacity import PendingVolume
from scheduler.plugins.volumes.failures import ProvisioningFailures
from scheduler.registry import settings_for
from scheduler.state.cluster import ClusterState
from scheduler.state.node_info import PodInfo


def check_no_pod_is_lost(engine):
    cluster, reserved = engine.cluster, engine._reservations
    for pod in cluster.objects(Pod).values():
        info = cluster.pods.get(pod.uid)
        if pod.finished:
            assert info is None
        elif pod.node_name:
            assert (info.node_name, info.is_reserved, info.hold) == (pod.node_name, False, None)
        elif is_placeholder(pod):
            assert info is None and pod.uid not in engine.pods
        elif not pod.terminating:
            queued, has_room = engine.pods[pod.uid], info is not None and info.is_reserved
            assert (queued.state in RESERVED) == (pod.uid in reserved) == has_room
            if queued.state is State.ACTIVE:
                assert queued in engine._queue.active
            elif not has_room:
                assert queued in cluster.timers._set
    known = {pod.uid for pod in cluster.objects(Pod).values()}
    taking_room = {uid for uid, info in cluster.pods.items() if not (info.hold and info.hold.rule)}
    assert {*engine.pods, *taking_room, *reserved} <= known
    assert set(cluster.cycle_states) == set(reserved)
    assert all(set(uids) <= set(reserved) for uids in cluster.index(Holdings).attempts.values())


def check_every_hold_is_in_force(engine):
    """Whichever pod was tried last."""
    cluster = engine.cluster
    assert [hold.key for hold in cluster.holds if hold.until and hold.until < cluster.now] == []
    in_force = [info.hold for info in cluster.pods.values() if info.hold]
    assert {hold.key for hold in in_force} == {hold.key for hold in cluster.holds}


def check_placeholders_match_the_holds(storm):
    """At rest, each hold for Berth's own pods and each wait has one, and none outlives its hold."""
    cluster, reservations = storm.engine.cluster, storm.engine._reservations.values()
    leaving = (
        hold for hold in cluster.holds.announced.values() if hold.key not in cluster.holds.if_needed
    )
    held = [(hold.pod, hold.node_name) for hold in (*cluster.holds, *leaving)]
    held += [
        (each.queued.pod, each.node.name) for each in reservations if not each.queued.is_prebound
    ]
    expected = {
        (pod.key, name)
        for pod, name in held
        if pod.shape.scheduler == "berth" and cluster.nodes.get(name)
    }
    shown = map(Placeholder.read, filter(is_placeholder, storm.server.all(Pod)))
    assert {(each.pod_key, each.node_name) for each in shown} == expected


def check_groups_hold_all_or_nothing(engine):
    for group in engine._handlers.groups.values():
        if group.preparing():
            assert group.placed >= group.minimum


def check_indexes_match_a_rebuild(engine, probes):
    """The kept columns and indexes give the same answers as ones built from nothing."""
    kept, fresh = engine.cluster, ClusterState(engine.cluster.rules, type(engine.cluster.handle))
    fresh.now = kept.now
    rebuilt = Profile(settings_for().profiles[0], fresh)
    for kind in (
        kind for kind in fresh.store.objects if kind not in (Pod, PodGroup, ResourceClaim)
    ):
        for item in kept.objects(kind).values():
            fresh.watch(kind, item.key, None, item)
    for claim in kept.store.all_watched(ResourceClaim):
        fresh.watch(ResourceClaim, claim.key, None, claim)
    for claim in filter(kept.store.is_assumed, kept.objects(ResourceClaim).values()):
        fresh.assume(claim)
    for info in kept.pods.values():
        if info.hold:
            fresh.holds.add(info.hold)
        else:
            fresh.add_pod(PodInfo(info.pod, info.node_name, info.evicted))
    # These remember the past, so no rebuild can know them.
    fresh.index(ProvisioningFailures)._failed = kept.index(ProvisioningFailures)._failed
    fresh.missing_nodes = kept.missing_nodes
    for uid, made in kept.handle.storage.capacity.pending.items():
        if made.made_at is not None:
            copy = PendingVolume(made.storage_class, made.node_name, made.size, made.made_at)
            fresh.handle.storage.capacity.pending[uid] = copy
            fresh.handle.storage.capacity.subtract(copy)

    assert _accounts(kept) == _accounts(fresh)
    for pod in probes:
        if pod.uid not in kept.pods:
            assert _answers(engine.profiles["berth"], kept, pod) == _answers(rebuilt, fresh, pod)


def _by_name(cluster, column):
    return {node.name: column[cluster.nodes.index(node.name)].item() for node in cluster.nodes}


def _accounts(cluster):
    nodes, storage, holdings = cluster.nodes, cluster.handle.storage, cluster.index(Holdings)
    holdings.refresh()
    inventory = holdings.inventory
    listed = [device for device in inventory.slots if inventory.listed[device.slot]]
    columns = [nodes.cordoned, nodes.has_leavers, nodes.lowest_priority, nodes.obtainable("cpu", 5)]
    for resource in map(nodes.resource, ("cpu", "memory", "pods")):
        columns += [resource.free, resource.requested, resource.percent_left]
    return (
        [_by_name(cluster, column) for column in columns],
        storage.attachments.attached,
        storage.attachments.remembered.used,
        {uid: (each.node_name, each.size) for uid, each in storage.capacity.pending.items()},
        {name: free.drivers for name, free in storage.free.items()},
        {d.id: (inventory.free[d.slot], d.consumed, inventory.holders(d)) for d in listed},
    )


def _answers(profile, cluster, pod):
    verdict = profile.run_filters(pod)
    scores = profile.total_scores(pod, verdict.feasible) if verdict.fits else ()
    profile.forget(pod)
    return verdict.message(), {
        cluster.nodes[r].name: scores[r] for r in verdict.feasible.nonzero()[0]
    }
