"""What keep-place needs to know of a replica: what ties it, and whether it will come back."""

from collections.abc import Mapping

from scheduler import (
    Cluster,
    Mask,
    Node,
    NodeInfo,
    Pod,
    PodSet,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    full_reach,
    is_tying,
)
from scheduler.plugins.keep_place.place import RULE

CONTROLLERS = (StatefulSet, ReplicaSet, ReplicationController)
CONDITION_TAINTS = "node.kubernetes.io/"  # those that come and go with a node's health


def tying_claims(pod: Pod, cluster: Cluster) -> tuple[str, ...]:
    """The keys of those that only some nodes can reach, and that no other pod uses."""
    storage, found = cluster.storage, []
    for use in pod.claims:
        claim = None if use.is_ephemeral else storage.claims.get(use.key)
        if not claim or not claim.is_bound or claim.terminating:
            continue
        volume, users = storage.volume_of(claim), storage.users.get(use.key, ())
        in_use = any(
            not (each.hold or each.is_leaving or each.pod.uid == pod.uid) for each in users
        )
        applies = not storage.opts_out(RULE, claim.storage_class)
        if applies and volume and is_tying(volume) and not in_use:
            found.append(use.key)
    return tuple(found)


def reach_of(pod: Pod, cluster: Cluster) -> Mask:
    """The nodes that can reach all of its volumes."""
    reach = cluster.nodes.present
    for volume in filter(None, map(cluster.storage.volume_of, cluster.storage.claims_of(pod))):
        reach = reach & full_reach(volume, cluster)
    return reach


def could_run(pod: Pod, row: NodeInfo, cluster: Cluster) -> bool:
    """Anyone can name a node for a pod that does not fit there, and must gain no place by it."""
    if row.node is None or not reach_of(pod, cluster)[row.index]:
        return False
    if pod.phase == "Running":
        return True
    own = pod.requests if pod.uid in row.pods else {}
    others = (info.pod for uid, info in row.pods.items() if uid != pod.uid)
    return (
        all(
            row.free(name) + row.held_below(name, pod.priority) + own.get(name, 0) >= amount
            for name, amount in pod.requests.items()
            if row.allocatable(name) or not pod.extended_resource_claim
        )
        and pod.shape.node_selector.matches(row.node.name, row.node.labels)
        and not (pod.shape.host_ports and any(pod.shares_a_port_with(other) for other in others))
    )


def controller_of(pod: Pod, cluster: Cluster) -> PodSet | None:
    """If it is of a kind that Berth reads, and still there."""
    for kind in CONTROLLERS:
        if _is_owned_by(pod, kind) and pod.owner:
            owner: PodSet | None = cluster.objects(kind).get(f"{pod.namespace}/{pod.owner[1]}")
            return owner if owner and pod.owner_uid in ("", owner.uid) else None
    return None


def is_wanted_again(pod: Pod, cluster: Cluster) -> bool:
    if pod.owner is None or pod.owner[0] == "Job":
        return False
    if not _is_owned_by(pod, StatefulSet):
        return True
    owner, ordinal = controller_of(pod, cluster), _ordinal(pod)
    if owner is None or owner.terminating:
        return False
    return owner.ordinals is None or ordinal is None or ordinal in owner.ordinals


def waits_for_lower_ordinal(pod: Pod, owner: StatefulSet, pods: Mapping[str, Pod]) -> bool:
    """Under OrderedReady, a replica is made only once all before it are ready."""
    ordinal = _ordinal(pod)
    if not owner.is_ordered or owner.ordinals is None or ordinal is None:
        return False
    lower = (pods.get(f"{owner.key}-{n}") for n in range(owner.ordinals.start, ordinal))
    return any(not p or p.terminating or p.unready or p.phase != "Running" for p in lower)


def is_closed(node: Node, pod: Pod) -> bool:
    """For the time being, as during an upgrade."""
    conditions = (t for t in node.taints if t.is_hard and t.key.startswith(CONDITION_TAINTS))
    return node.cordoned or not node.ready or not all(map(pod.tolerates, conditions))


def _is_owned_by(pod: Pod, kind: type[PodSet]) -> bool:
    return bool(pod.owner and pod.owner[0] == kind.kind) and pod.owner_version in (
        "",
        kind.api_version,
    )


def _ordinal(pod: Pod) -> int | None:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else None
