"""Which pods may be moved to another node."""

import numpy as np

from scheduler import Cluster, Index, Pod, PodSet, ReplicaSet, ReplicationController, StatefulSet
from scheduler.plugins.volumes.storage import Storage
from scheduler.plugins.volumes.zone import full_reach, is_tying

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_KNOWN_CONTROLLERS = (ReplicaSet, ReplicationController, StatefulSet)


class Movable(Index):
    """It is there even while the rule is off, since `explain` names the pods that could move."""

    watches = _KNOWN_CONTROLLERS
    indexes = (Storage,)
    reads_annotations = (SAFE_TO_EVICT, DO_NOT_DISRUPT)

    def may_move(self, pod: Pod, for_pod: Pod) -> bool:
        """Whether it has anywhere to go, or a budget allows it, is not judged."""
        if not pod.node_name or pod.priority > for_pod.priority or pod.group_key:
            return False
        if not pod.shape.always_restarts or not self._is_made_again(pod):
            return False
        annotations = pod.annotations
        safe = annotations.get(SAFE_TO_EVICT)
        if safe == "false" or annotations.get(DO_NOT_DISRUPT, "false") != "false":
            return False
        return (safe == "true" or not pod.has_node_files) and not _is_tied(pod, self.cluster)

    def _is_made_again(self, pod: Pod) -> bool:
        if pod.owner is None or pod.owner[0] in ("DaemonSet", "Node", "Job"):
            return False
        for kind in _KNOWN_CONTROLLERS:
            if pod.owner[0] == kind.kind and pod.owner_version in ("", kind.api_version):
                owner: PodSet | None = self.cluster.objects(kind).get(
                    f"{pod.namespace}/{pod.owner[1]}"
                )
                # One whose template names a node would come straight back, or go there unchecked.
                return owner is not None and not (owner.terminating or owner.template_node)
        return True


def _is_tied(pod: Pod, cluster: Cluster) -> bool:
    volumes = filter(None, map(cluster.storage.volume_of, cluster.storage.claims_of(pod)))
    return any(is_tying(v) and np.count_nonzero(full_reach(v, cluster)) <= 1 for v in volumes)
