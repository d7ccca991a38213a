"""capacity-adds-up, where a driver's figure is not a total and so the sum only a preference."""

from scheduler import Floats, Nodes, Pod
from scheduler.plugins.scoring import share_of_masks
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.needs import needs_of


class CapacityAddsUp(VolumePlugin):
    defers = True
    weight = 12  # as much as all of kube-scheduler's scores together

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        needs = (
            needs_of(pod, self) if pod.claims and self.cluster.storage.capacity.classes else None
        )
        roomy = (supply.preferred_for_room() for supply in (needs.supplies if needs else ()))
        return share_of_masks([rows for rows in roomy if rows is not None])
