"""The fewest neighbours whose going lets a pod fit on one node, and where each could go."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduler import Cluster, NodeInfo, Pod, PodInfo, Shape, Verdict

SUMS = 2000  # selections that are added up, for one node
TRIALS = 24  # and those that are played out with every filter
ALWAYS_NEEDED = ("cpu", "memory", "pods")  # the others may be ignored, or be devices
ORDERS = 3  # in which the neighbours of one selection choose their new nodes


class Way(NamedTuple):
    node_name: str
    leaving: list[Pod]  # those that are on their way out already
    moves: list[tuple[Pod, str | None]]  # each with its new node, unless it need not have one

    @property
    def cost(self) -> int:
        return len(self.moves)


class Search:
    def __init__(
        self,
        cluster: Cluster,
        pod: Pod,
        verdict: Verdict,
        resources: Sequence[str],
        keeps_budgets: Callable[[Sequence[Pod]], bool],
        intruders: Collection[str] = (),
    ) -> None:
        """`intruders`, by UID, need not fit elsewhere."""
        self._cluster, self._pod, self._verdict, self._resources = cluster, pod, verdict, resources
        self._keeps_budgets, self._intruders = keeps_budgets, intruders
        self._sums = 0
        self._has_room: dict[Shape, bool] = {}

    def might_go(self, pod: Pod) -> bool:
        """Whether any node has room for its requests, or it needs none."""
        if pod.shape not in self._has_room:
            nodes, room = self._cluster.nodes, self._cluster.nodes.present
            for name in ALWAYS_NEEDED:
                room = room & (nodes.resource(name).free >= pod.requests.get(name, 0))
            self._has_room[pod.shape] = bool(room.any())
        return self._has_room[pod.shape] or pod.uid in self._intruders

    @property
    def without_room(self) -> list[Shape]:
        return [shape for shape, has_room in self._has_room.items() if not has_room]

    def fewest_by_sums(self, row: NodeInfo, movable: Sequence[Pod]) -> int | None:
        """How many must go at least; None if all of them would not free enough."""
        lacking = self._lacking(row)
        return next((n for n in range(len(movable) + 1) if _can_cover(movable, n, lacking)), None)

    def on(self, row: NodeInfo, movable: Sequence[Pod], at_most: int) -> Way | None:
        leaving = [info.pod for info in row.pods.values() if info.is_leaving]
        lacking = self._lacking(row)
        with self._cluster.trial():
            for pod in leaving:
                self._cluster.remove_pod(pod.uid)
            able = self._able(row, movable) if self._fits_without(row, movable) else None
            if able is None or not self._fits_without(row, able):
                return None
            moves = self._fewest(row, able, lacking, at_most)
        return (
            Way(self._cluster.nodes[row.index].name, leaving, moves) if moves is not None else None
        )

    def _lacking(self, row: NodeInfo) -> dict[str, int]:
        leaving = [info.pod for info in row.pods.values() if info.is_leaving]
        return {
            name: self._pod.requests.get(name, 0)
            - row.free(name)
            - sum(pod.requests.get(name, 0) for pod in leaving)
            for name in self._resources
        }

    def _able(self, row: NodeInfo, movable: Sequence[Pod]) -> list[Pod]:
        """Those that could go if they went alone. Intruders come first, and then the least."""
        answers: dict[object, bool] = {}
        for pod in movable:
            if (kind := self._kind(pod)) not in answers:
                answers[kind] = self._new_places(row, [pod]) is not None
        able = [p for p in movable if answers[self._kind(p)] and self._keeps_budgets([p])]

        def order(pod: Pod) -> tuple[object, ...]:
            sizes = (pod.requests.get(name, 0) for name in self._resources)
            return pod.uid not in self._intruders, pod.priority, *sizes, -pod.created, pod.name

        return sorted(able, key=order)

    def _kind(self, pod: Pod) -> object:
        return pod.signature, pod.uid in self._intruders

    def _fewest(
        self, row: NodeInfo, able: list[Pod], lacking: dict[str, int], at_most: int
    ) -> list[tuple[Pod, str | None]] | None:
        # With a sum of requests that says nothing of the obstacle, keep each pod that can stay.
        needed = list(able)
        for pod in reversed(able):
            if self._fits_without(row, fewer := [other for other in needed if other is not pod]):
                needed = fewer
        certain = [
            p for p in needed if not self._fits_without(row, [o for o in able if o is not p])
        ]
        others, self._sums, trials = [pod for pod in able if pod not in certain], 0, 0
        for count in range(len(certain), min(len(able), at_most) + 1):
            choices = self._covering(others, count - len(certain), _less(lacking, certain))
            for chosen in _with(certain, choices, needed if count == len(needed) else None):
                if not self._keeps_budgets(chosen) or (trials >= TRIALS and chosen is not needed):
                    continue
                trials += 1
                if (
                    self._fits_without(row, chosen)
                    and (moves := self._new_places(row, chosen)) is not None
                ):
                    return moves
        return None

    def _covering(
        self, pods: list[Pod], count: int, lacking: dict[str, int]
    ) -> Iterator[list[Pod]]:
        """Each choice of so many pods that frees enough. Replicas count as interchangeable."""
        self._sums += 1
        if self._sums > SUMS or not _can_cover(pods, count, lacking):
            return
        if count == 0:
            yield []
            return
        seen = set()
        for position, pod in enumerate(pods[: len(pods) - count + 1]):
            if (kind := self._kind(pod)) not in seen:
                seen.add(kind)
                for rest in self._covering(pods[position + 1 :], count - 1, _less(lacking, [pod])):
                    yield [pod, *rest]

    def _fits_without(self, row: NodeInfo, pods: Sequence[Pod]) -> bool:
        with self._cluster.trial():
            for pod in pods:
                self._cluster.remove_pod(pod.uid)
            return self._verdict.fits_on(row.index)

    def _new_places(
        self, row: NodeInfo, pods: Sequence[Pod]
    ) -> list[tuple[Pod, str | None]] | None:
        """With the pod in their place. One that finds no room goes first in the next try."""
        order = sorted(pods, key=lambda pod: (pod.uid in self._intruders, -self._scarcity(pod)))
        for _ in range(min(len(order), ORDERS) or 1):
            if len(moves := self._placed_in_turn(row, order)) == len(order):
                return moves
            if not moves:
                break
            order.insert(0, order.pop(len(moves)))
        return None

    def _placed_in_turn(self, row: NodeInfo, pods: Sequence[Pod]) -> list[tuple[Pod, str | None]]:
        """Up to the first that needs a node and finds none."""
        cluster, moves = self._cluster, []
        elsewhere = ~cluster.nodes.mask([row.index])
        with cluster.trial():
            for pod in pods:
                cluster.remove_pod(pod.uid)
            cluster.add_pod(PodInfo(self._pod, cluster.nodes[row.index].name))
            for pod in pods:
                node = cluster.try_to_place(pod, elsewhere)
                if node is None and pod.uid not in self._intruders:
                    break
                moves.append((pod, node.name if node else None))
        return moves

    def _scarcity(self, pod: Pod) -> float:
        """Its largest share of what is free in the cluster of any resource."""
        free = self._cluster.nodes.resource
        return max(n / (free(name).free.sum(dtype=float) or 1) for name, n in pod.requests.items())


def _with(
    certain: list[Pod], choices: Iterator[list[Pod]], last: list[Pod] | None
) -> Iterator[list[Pod]]:
    yield from (certain + chosen for chosen in choices)
    if last is not None:
        yield last


def _less(lacking: Mapping[str, int], pods: Sequence[Pod]) -> dict[str, int]:
    return {name: n - sum(pod.requests.get(name, 0) for pod in pods) for name, n in lacking.items()}


def _can_cover(pods: Sequence[Pod], count: int, lacking: Mapping[str, int]) -> bool:
    """Whether, resource by resource, the largest so many would free enough."""
    return count <= len(pods) and all(
        sum(sorted((pod.requests.get(name, 0) for pod in pods), reverse=True)[:count]) >= amount
        for name, amount in lacking.items()
        if amount > 0
    )
