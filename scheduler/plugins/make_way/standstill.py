"""The pods for which no neighbour could move, as on a full cluster, and what could change that.

Most pods that leave free too little for any of those neighbours. Waking the waiting pods for each
would repeat every search in vain, so they sleep until some node has room for the least of them.
"""

from collections.abc import Iterable

from scheduler import Cluster, Index, Pod, Recent, Shape
from scheduler.plugins.make_way.moves import MayMakeWay
from scheduler.plugins.make_way.search import ALWAYS_NEEDED


class Standstill(Index):
    watches = (Pod,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._pages: Recent[str, int] = Recent(16384)  # still to be found so, by the pod's UID
        self._least: dict[str, int] = {}  # that any neighbour without room asks of each resource

    def holds_for(self, pod: Pod) -> bool:
        return self._pages.get(pod.uid, 1) <= 0

    def found(self, pod: Pod, pages: int, without_room: Iterable[Shape]) -> None:
        """On one of so many pages of its nodes."""
        self._pages[pod.uid] = self._pages.obtain(pod.uid, lambda: pages) - 1
        for shape in without_room:
            asked = ((name, shape.requests.get(name, 0)) for name in ALWAYS_NEEDED)
            self._least = {name: min(n, self._least.get(name, n)) for name, n in asked}

    def end(self, pod: Pod) -> None:
        self._pages.pop(pod.uid, None)

    def end_all(self) -> None:
        """Once the waiting pods hear the event, which a trial may yet take back."""
        self._pages.clear()
        self._least = {}

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        least = self._least
        row = self.cluster.nodes.row(node_name) if least else None
        if row and all(
            row.free(name) + pod.requests.get(name, 0) >= n for name, n in least.items()
        ):
            self.cluster.emit(MayMakeWay())

    def object_seen(self, old: Pod | None, new: Pod | None) -> None:
        """A pod may have become movable, or left its budget."""
        stays = old and new and old.node_name and not new.terminating
        if self._pages and stays and old and new and not old.looks_like(new):
            self.cluster.emit(MayMakeWay())
