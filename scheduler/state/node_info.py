"""Pods that take room on a node, and each node's exact accounts of them."""

from itertools import count
from typing import TYPE_CHECKING

from scheduler.containers.counting import bump_all
from scheduler.model import Node, Pod

if TYPE_CHECKING:
    from scheduler.state.holds import Hold

serials = count()


class PodInfo:
    """A pod that is bound to the node, has it reserved, or has a hold there."""

    __slots__ = ("evicted", "hold", "indexed", "node_name", "pod", "serial")

    def __init__(
        self, pod: Pod, node_name: str, evicted: bool = False, hold: "Hold | None" = None
    ) -> None:
        self.pod = pod  # its latest version
        self.indexed = pod  # the version that the indexes were given, which looks the same
        self.node_name = node_name
        self.evicted = evicted  # by Berth, though it may not be terminating yet
        self.hold = hold  # if the pod is only held there
        self.serial = next(serials)  # a trial that takes it away puts it back in this order

    @property
    def is_leaving(self) -> bool:
        """Terminating, or being evicted."""
        return self.evicted or self.pod.terminating

    @property
    def is_reserved(self) -> bool:
        """Chosen by Berth, and not yet seen bound."""
        return not self.pod.node_name and self.hold is None


class NodeInfo:
    """Outlives its node while pods still name it. Python's integers cannot overflow."""

    __slots__ = (
        "_is_shuffled",
        "_pods",
        "by_priority",
        "held",
        "index",
        "leaving",
        "node",
        "non_zero_requested",
        "requested",
    )

    def __init__(self, index: int) -> None:
        self.index = index  # its row
        self.node: Node | None = None
        self._pods: dict[str, PodInfo] = {}
        self._is_shuffled = False
        self.requested: dict[str, int] = {}
        self.non_zero_requested: dict[str, int] = {}  # as scores count it
        self.by_priority: dict[int, dict[str, int]] = {}  # requests that eviction could free
        self.held: dict[int, dict[str, int]] = {}  # those of holds, by priority
        self.leaving = 0

    @property
    def pods(self) -> dict[str, PodInfo]:
        """By UID, in the order of their arrival."""
        if self._is_shuffled:
            self._pods = dict(sorted(self._pods.items(), key=lambda each: each[1].serial))
            self._is_shuffled = False
        return self._pods

    def older_than(self, info: PodInfo) -> Pod | None:
        """The first pod, if it came before this one and is no easier to preempt."""
        first = next(iter(self._pods.values()))
        is_older = first.serial < info.serial and not first.hold
        return first.pod if is_older and first.pod.priority >= info.pod.priority else None

    def count(self, info: PodInfo, sign: int) -> None:
        shape, pods = info.pod.shape, self._pods
        if sign > 0:
            if pods and info.serial < next(reversed(pods.values())).serial:
                self._is_shuffled = True
            pods[info.pod.uid] = info
        else:
            del pods[info.pod.uid]
        bump_all(self.requested, shape.requests, sign)
        bump_all(self.non_zero_requested, shape.non_zero_requests, sign)
        if info.hold:
            levels, priority = self.held, info.hold.priority
        else:
            levels, priority = self.by_priority, shape.priority
            self.leaving += sign * info.is_leaving
        level = levels.setdefault(priority, {})
        bump_all(level, shape.requests, sign)
        if not level:
            del levels[priority]

    def evictable(self, resource: str, below: int) -> int:
        return _requested_below(self.by_priority, resource, below)

    def held_below(self, resource: str, below: int) -> int:
        """What the holds below this priority keep."""
        return _requested_below(self.held, resource, below)

    def most_for(self, resource: str, priority: int) -> int:
        """What a pod of this priority could have, at the cost of all lesser pods and holds."""
        lesser = self.evictable(resource, priority) + self.held_below(resource, priority)
        return max(self.free(resource) + lesser, 0)

    def allocatable(self, resource: str) -> int:
        return self.node.allocatable.get(resource, 0) if self.node else 0

    def free(self, resource: str) -> int:
        """Allocatable less requests, with reservations and holds."""
        return self.allocatable(resource) - self.requested.get(resource, 0)


def _requested_below(levels: dict[int, dict[str, int]], resource: str, below: int) -> int:
    return sum(level.get(resource, 0) for priority, level in levels.items() if priority < below)
