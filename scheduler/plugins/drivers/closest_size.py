"""closest-size: a small claim leaves the large free volumes for the claims that need them."""

import numpy as np

from scheduler import Floats, Nodes, Pod
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.base import VolumePlugin


class ClosestSize(VolumePlugin):
    defers = True
    weight = 2

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        """By how much larger a node's volumes are than the best that any node has."""
        storage, shares = self.cluster.storage, []
        for claim in storage.claims_of(pod) if pod.claims and storage.free else ():
            free = storage.free.get(claim.storage_class)
            if not free or claim.selected_node or storage.volume_of(claim):
                continue
            applies = storage.applies(Rule.CLOSEST_SIZE, claim.storage_class)
            if applies and (sizes := free.smallest_suiting(claim)) is not None:
                # A node without one has a volume made to measure.
                best = max(sizes.take(nodes.scored_rows).min(), 1.0)
                is_larger = (best < sizes) & (sizes < np.inf)
                shares.append(np.divide(best, sizes, out=np.ones(nodes.size), where=is_larger))
        return np.floor(100 * np.mean(shares, axis=0)) if shares else None
