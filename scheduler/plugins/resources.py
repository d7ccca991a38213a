"""Whether a pod's requests fit, and how full they would leave each node."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler import (
    EVERY_ROW,
    NUDGE,
    Arguments,
    Cause,
    Cluster,
    Event,
    Floats,
    Node,
    NodeAdded,
    NodeAllocatableChanged,
    NodeEvent,
    Nodes,
    Plugin,
    Pod,
    PodRemoved,
    Refusal,
    Reject,
    Rows,
    Shape,
    Topic,
)
from scheduler.plugins.devices.events import ExtendedResourceFreed
from scheduler.plugins.devices.extended import SERVED_BY_DEVICES, served
from scheduler.plugins.devices.index import Devices
from scheduler.plugins.devices.needs import Needs
from scheduler.plugins.scoring import Ratio

# Any other resource is scored only for the pods that ask for it.
_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")


class ScoredResource(Arguments, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1  # 0 stands for the default


CPU_AND_MEMORY = (ScoredResource("cpu"), ScoredResource("memory"))


_Wanted = tuple[tuple[str, int, int], ...]  # each scored resource's name, weight and amount
# A resource's weight, 1 where a node has any, and the percentage that the pod would leave.
_Share = tuple[int, Floats | int, Floats]
_AMOUNT = itemgetter(2)


def _wanted_by(
    scored: tuple[ScoredResource, ...], requests_of: Callable[[Shape], Mapping[str, int]]
) -> Callable[[Shape], _Wanted]:
    @lru_cache(maxsize=1)  # replicas come in runs
    def wanted(shape: Shape) -> _Wanted:
        requests = requests_of(shape)
        listed = [each for each in scored if each.name in _ALWAYS_SCORED or each.name in requests]
        return tuple([(each.name, each.weight or 1, requests.get(each.name, 0)) for each in listed])

    return wanted


def _share(nodes: Nodes, name: str, weight: int, amount: int, rows: Rows) -> _Share:
    columns = nodes.resource(name)
    left = -100.0 * amount / columns.divisor[rows]
    left += columns.percent_left[rows]
    return weight, 1 if columns.offering == nodes.count else columns.offered[rows], left


def _shortage(resource: str) -> str:
    return "Too many pods" if resource == "pods" else f"Insufficient {resource}"


class ScoringStrategy(Arguments, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ScoredResource, ...] = ()
    requested_to_capacity_ratio: Ratio | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("type RequestedToCapacityRatio needs requestedToCapacityRatio.shape")


class NodeResourcesFitArgs(Arguments, frozen=True):
    ignored_resources: frozenset[str] = frozenset()
    ignored_resource_groups: frozenset[str] = frozenset()
    scoring_strategy: ScoringStrategy = ScoringStrategy()


class NodeResourcesFit(Plugin):
    reads_annotations = ()
    Args = NodeResourcesFitArgs
    cause = Cause.ROOM
    indexes = (Devices,)

    def __init__(self, cluster: Cluster, args: NodeResourcesFitArgs) -> None:
        super().__init__(cluster, args)
        strategy = args.scoring_strategy
        self._strategy = strategy.type
        self._wanted = _wanted_by(
            strategy.resources or CPU_AND_MEMORY, attrgetter("non_zero_requests")
        )
        self._may_be_devices = [each for each in strategy.resources if "/" in each.name]
        self._ignores_any = bool(args.ignored_resources or args.ignored_resource_groups)
        ratio = strategy.requested_to_capacity_ratio
        self._table = (
            ratio.table() if ratio and self._strategy == "RequestedToCapacityRatio" else None
        )

    def answers_are_local(self, pod: Pod) -> bool:
        has_devices = pod.shape.extended or (pod.resource_claims and self._may_be_devices)
        return not has_devices and self._table is None

    def filter(self, pod: Pod, node: Node) -> Reject | None:
        row = self.cluster.nodes.info(node)
        for name, amount in pod.shape.requests.items():
            is_short = amount > max(node.allocatable.get(name, 0) - row.requested.get(name, 0), 0)
            if is_short and not self._is_ignored(name):
                return Reject(_shortage(name))
        return None

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        by_devices = self.cycle_state(pod).get(SERVED_BY_DEVICES, ()) if pod.shape.extended else ()
        for name, amount in pod.requests.items():
            if self._ignores_any and self._is_ignored(name):
                continue
            reason, columns = _shortage(name), nodes.resource(name)
            if name in by_devices:  # a node that does not offer it may have devices instead
                yield Refusal((columns.free < amount) & (columns.offered > 0), reason)
            else:
                yield Refusal(columns.free < amount, reason, short_of=name)

    def score(self, pod: Pod, node: Node) -> float:
        used, total, weights = self.cluster.nodes.info(node).non_zero_requested, 0, 0
        for name, weight, amount in self._wanted(pod.shape):
            if offered := node.allocatable.get(name, 0):
                taken = min(used.get(name, 0) + amount, offered)
                share = offered - taken if self._strategy == "LeastAllocated" else taken
                total, weights = total + weight * (100 * share // offered), weights + weight
        return total // weights if weights else 0

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats:
        wanted = self._wanted(pod.shape)
        if self._may_be_devices and (devices := self._devices_wanted(pod)):
            others = tuple(each for each in wanted if each[0] not in devices)
            return self._score(nodes, others, EVERY_ROW, list(devices.values()))
        return nodes.by_usage((self, wanted), partial(self._score, nodes, wanted))

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        """The queue itself offers a pod freed room, unless devices may serve the resource."""
        resources = served(pod, self.cluster.index(Devices).class_serving)
        removals: list[Topic] = [(ExtendedResourceFreed, name) for name, _ in resources]
        return NodeAdded, NodeAllocatableChanged, *(removals or [PodRemoved])

    def may_help(self, pod: Pod, event: Event) -> bool:
        nodes = self.cluster.nodes
        if isinstance(event, ExtendedResourceFreed):
            # If it lacks anything else there, it must be refused for that, to hear when that comes.
            row = nodes.row(event.node_name)
            most = row.most_for(event.name, pod.priority) if row else 0
            return most >= pod.requests.get(event.name, 0)
        wanted = [(name, n) for name, n in pod.requests.items() if not self._is_ignored(name)]
        if isinstance(event, NodeEvent):
            offers, serving = event.node.allocatable, self.cluster.index(Devices).class_serving
            wanted = [(name, n) for name, n in wanted if name not in serving or offers.get(name)]
            return all(offers.get(name, 0) >= amount for name, amount in wanted)
        row = nodes.row(event.node_name) if isinstance(event, PodRemoved) else None
        return row is not None and all(row.most_for(name, pod.priority) >= n for name, n in wanted)

    def _devices_wanted(self, pod: Pod) -> dict[str, _Share]:
        """For each scored resource that names a DeviceClass of which the pod asks for devices."""
        needs: Needs | None = self.cycle_state(pod).get(Needs)
        devices, found = self.cluster.index(Devices), dict[str, _Share]()
        for scored in self._may_be_devices:
            name, device_class = scored.name, devices.class_serving.get(scored.name)
            if not (needs and device_class and (count := needs.count_of(device_class))):
                continue
            listed, unused = devices.usage(device_class)
            left = np.where(listed, 100 * (unused - count) / np.maximum(listed, 1) + NUDGE, 0.0)
            counts: Floats = (listed > 0).astype(float)
            if amount := pod.requests.get(name):  # where a node offers it, it is counted like CPU
                _, offered, left_there = _share(self.cluster.nodes, name, 0, amount, EVERY_ROW)
                left, counts = np.where(offered, left_there, left), np.maximum(offered, counts)
            found[name] = scored.weight or 1, counts, left
        return found

    def _score(
        self, nodes: Nodes, wanted: _Wanted, rows: Rows, more: Sequence[_Share] = ()
    ) -> Floats:
        """The weighted mean over the resources that a node has."""
        total: Floats | None = None
        weights: Floats | int = 0
        for weight, counts, score in (*[_share(nodes, *each, rows) for each in wanted], *more):
            if score.item(score.argmin()) < 0:  # looking is four times as fast as mending
                np.maximum(score, 0.0, out=score)
            if self._strategy != "LeastAllocated":
                score = (100 + 2 * NUDGE - score) * counts
            np.floor(score, score)
            if self._table is not None:
                score = self._table.take(score.astype(np.int64)) * counts
                counts = np.sign(score)
            if weight != 1:
                score *= weight
            total = score if total is None else np.add(total, score, total)
            weights = weights + counts * weight
        if total is None:
            return np.zeros(nodes.size)[rows]
        total /= float(weights) if isinstance(weights, int) else np.maximum(weights, 1.0)
        return np.floor(total if self._table is None else total + 0.5, total)

    def _is_ignored(self, name: str) -> bool:
        group, slash, _ = name.partition("/")
        if not slash or group.endswith("kubernetes.io"):
            return False
        return name in self.args.ignored_resources or group in self.args.ignored_resource_groups


class BalancedAllocationArgs(Arguments, frozen=True):
    resources: tuple[ScoredResource, ...] = ()


class NodeResourcesBalancedAllocation(Plugin):
    reads_annotations = ()
    Args = BalancedAllocationArgs

    def __init__(self, cluster: Cluster, args: BalancedAllocationArgs) -> None:
        super().__init__(cluster, args)
        self._wanted = _wanted_by(args.resources or CPU_AND_MEMORY, attrgetter("requests"))

    def answers_are_local(self, pod: Pod) -> bool:
        return len(self.args.resources) <= 2

    def score(self, pod: Pod, node: Node) -> float:
        """For up to two resources."""
        wanted = self._wanted(pod.shape)
        if not any(map(_AMOUNT, wanted)):
            return 0
        used, offered = self.cluster.nodes.info(node).requested, node.allocatable
        shares = [
            min((float(used.get(name, 0)) + amount) / offered[name], 1.0)
            for name, _, amount in wanted
            if offered.get(name)
        ]
        return int((2.0 - abs(shares[0] - shares[-1])) * 50.0) if shares else 100

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        wanted = self._wanted(pod.shape)
        if not any(map(_AMOUNT, wanted)):
            return None
        return nodes.by_usage((self, wanted), partial(_balance, nodes, wanted))


def _balance(nodes: Nodes, wanted: _Wanted, rows: Rows) -> Floats:
    """100, less the standard deviation of the shares in use of the resources that a node has."""
    shares, everywhere = [], True
    for name, _, amount in wanted:
        columns = nodes.resource(name)
        share = columns.requested[rows] + float(amount)
        share /= columns.divisor[rows]
        if share.item(share.argmax()) > 1:
            np.minimum(share, 1.0, out=share)
        shares.append(share)
        everywhere = everywhere and columns.offering == nodes.count
    if len(shares) == 2 and everywhere:
        score: Floats = np.subtract(shares[0], shares[1], shares[0])
        np.subtract(2.0, np.abs(score, score), score)
        score *= 50.0
        return np.floor(score, score)
    offered = np.array([nodes.resource(name).offered[rows] for name, _, _ in wanted])
    count, listed = offered.sum(axis=0), np.array(shares) * offered
    mean = listed.sum(axis=0) / np.maximum(count, 1)
    deviation = np.sqrt(((listed - mean) ** 2 * offered).sum(axis=0) / np.maximum(count, 1))
    # For two it is half their distance, which is the same but for rounding.
    distance = listed.max(axis=0) - np.where(offered, listed, 1).min(axis=0)
    scores: Floats = np.floor((1 - np.where(count == 2, distance / 2, deviation)) * 100)
    return scores
