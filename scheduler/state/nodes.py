"""All nodes as rows of columns."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import islice
from operator import and_
from typing import Any, TypeVar, cast

import numpy as np

from scheduler.containers.arrays import (
    EVERY_ROW,
    Floats,
    Integers,
    Mask,
    Memo,
    Recent,
    Rows,
    grown,
    roomier,
    without,
)
from scheduler.containers.counting import MultiMap, bump
from scheduler.containers.labels import LabelColumn
from scheduler.model import Node, Pod, Taint
from scheduler.model.selectors import NODE_NAME, NodeSelector, Requirement, Selector
from scheduler.state.columns import ResourceColumns
from scheduler.state.node_info import NodeInfo, PodInfo

T = TypeVar("T")
NO_PRIORITY = 2**40
_JOURNAL = 512


class Nodes:
    """Columns are shared: read them and compute new ones, but never write to them."""

    def __init__(self, spend: Callable[[int, str], None] = lambda *_: None) -> None:
        self._spend = spend
        self.label_keys: dict[str, int] = {}  # how many nodes have each
        self._offered: dict[str, int] = {}  # and each resource
        self.size = 0  # the length of every column; some rows are vacant
        self.count = 0  # how many rows hold a node
        self.layout = 0  # changes with the rows, their labels and their taints
        self.present: Mask = np.zeros(0, np.bool_)  # the rows that hold a node
        self.cordoned: Mask = np.zeros(0, np.bool_)
        self.cordons = 0  # how many nodes are cordoned
        # The nodes with a pod that is terminating or being evicted.
        self.has_leavers: Mask = np.zeros(0, np.bool_)
        self.rule_holds: Integers = np.zeros(0, np.int64)  # how many holds there name a rule
        self.lowest_priority: Integers = np.zeros(0, np.int64)  # of each node's pods
        self.changes: Integers = np.zeros(0, np.int64)  # to each row's resources and pods
        self.in_play: Mask = self.present  # the nodes whose answer matters to the running hook
        self.rows: list[NodeInfo] = []  # by row
        self._named: dict[str, NodeInfo] = {}
        self._vacant: list[int] = []
        self._tainted: MultiMap[tuple[Taint, ...], int] = MultiMap()
        self._image_sizes: dict[str, dict[int, int]] = {}
        self._by_images = Memo(256)
        self._labels: Recent[str, LabelColumn] = Recent(128)
        self._resources: Recent[str, ResourceColumns] = Recent(64)
        self._static = Memo(512)
        self._by_usage: Recent[Hashable, list[Any]] = Recent(32)
        self._used_once = Memo(64)
        self._relaid: deque[int] = deque(maxlen=64)  # a row for each of the latest layouts
        self._touched: list[int] = []
        self.touches = 0  # counts the changes to any row's resources
        self.images_version = 0

    @property
    def scored_rows(self) -> Integers:
        """`in_play` as a list."""
        return self.in_play.nonzero()[0]

    def __getitem__(self, row: int) -> Node:
        node = self.rows[row].node
        if node is None:
            raise IndexError(f"row {row} holds no node")
        return node

    def __iter__(self) -> Iterator[Node]:
        return (row.node for row in self._named.values() if row.node)

    def get(self, name: str) -> Node | None:
        row = self._named.get(name)
        return row.node if row else None

    def row(self, name: str) -> NodeInfo | None:
        return self._named.get(name)

    def info(self, node: Node) -> NodeInfo:
        return self._named[node.name]

    def index(self, name: str) -> int:
        """The row of a node's name."""
        return self._named[name].index

    def mask(self, rows: Iterable[int] = ()) -> Mask:
        """True at these rows."""
        mask = np.zeros(self.size, np.bool_)
        if listed := list(rows):
            mask[listed] = True
        return mask

    def named(self, names: Iterable[str]) -> Mask:
        return self.mask(self._named[name].index for name in names if name in self._named)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keeps what depends only on the key and the nodes' names, labels, taints, features."""
        return self._static.obtain(key, compute)

    def changed_since(self, layout: int) -> set[int] | None:
        """The rows whose names, labels or taints have changed; None if it may be any."""
        behind = self.layout - layout
        return set(islice(reversed(self._relaid), behind)) if behind <= len(self._relaid) else None

    def by_usage(self, key: Hashable, compute: Callable[[Rows], Floats]) -> Floats:
        """Keeps a column that follows each node's own resources, and redoes the changed rows."""
        if key not in self._used_once:  # keeping its column would only crowd out those that recur
            self._used_once.keep(key, None)
            if key not in self._by_usage:
                return compute(EVERY_ROW)
        entry = self._by_usage.obtain(key, lambda: [None, -1])
        if self.touches - entry[1] > len(self._touched):
            entry[0] = compute(EVERY_ROW)
        elif entry[1] < self.touches:
            changed = np.array(self.touched_since(entry[1]))
            entry[0][changed] = compute(changed)
        entry[1] = self.touches
        return cast(Floats, entry[0])

    def touched_since(self, touches: int) -> list[int]:
        """The rows whose resources have changed, if those are between 1 and 256 changes."""
        return self._touched[touches - self.touches :]

    def label(self, key: str) -> LabelColumn:
        """A label's values, for sums over topology domains."""
        column = self._labels.get(key)
        if column is None:
            if key not in self.label_keys and key != NODE_NAME:  # made-up ones must crowd none out
                return self.cached(LabelColumn, lambda: LabelColumn(self.size, ()))
            self._spend(self.count, "node labels")
            values = ((row.index, _value(row.node, key)) for row in self._named.values())
            column = self._labels.obtain(key, lambda: LabelColumn(self.size, values))
        return column

    def labelled(self, key: str, *values: str) -> Mask:
        """The nodes that have the label, with one of these values if any are given."""
        return self.label(key).passing(Requirement(key, "In" if values else "Exists", values))

    def matching(self, selector: NodeSelector) -> Mask:
        """The nodes that a pod's or a volume's node selector matches."""
        return self._static.obtain(selector, lambda: self._match(selector))

    def outside(self, *selectors: NodeSelector) -> Mask | None:
        """The nodes that fail any of these; None if there are none."""

        def find() -> Mask | None:
            rows = without(self.present, reduce(and_, map(self.matching, selectors), self.present))
            return rows if rows.any() else None

        return self.cached(("outside", selectors), find)

    def rows_matching(self, selector: NodeSelector) -> list[int]:
        match selector.terms:
            case [Selector([Requirement(key, "In", values)])]:
                rows = self.label(key).rows
                return [row for value in values for row in rows.get(value, ())]
        return np.flatnonzero(self._match(selector)).tolist()

    def untolerated(self, pod: Pod, hard: bool = True) -> Floats | None:
        """How many of each node's hard, or soft, taints the pod does not tolerate; None if none."""

        def count() -> Floats | None:
            self._spend(sum(map(len, self._tainted)) * len(pod.shape.tolerations) // 4, "taints")
            counts = np.zeros(self.size)
            for taints, rows in self._tainted.items():
                if found := sum(t.is_hard == hard and not pod.tolerates(t) for t in taints):
                    counts[list(rows)] = found
            return counts if counts.any() else None

        return self.cached((pod.shape.tolerations, hard), count) if self._tainted else None

    def tainted_against(self, pod: Pod) -> Mask | None:
        """The nodes with a hard taint that the pod does not tolerate; None if there are none."""

        def find() -> Mask | None:
            counts = self.untolerated(pod)
            return None if counts is None else counts > 0

        return self.cached((Taint, pod.shape.tolerations), find) if self._tainted else None

    def resource(self, name: str) -> ResourceColumns:
        """CPU is in millicores, and the rest in whole units."""
        columns = self._resources.get(name)
        if columns is None:
            if name not in self._offered:
                return self.cached(ResourceColumns, lambda: ResourceColumns(self.size))
            self._spend(3 * self.count, "its requests")
            columns = self._resources.obtain(name, lambda: ResourceColumns(self.size))
            for row in self._named.values():
                columns.resize(row.index, row.allocatable(name))
                columns.use(row, name)
        return columns

    def obtainable(self, resource: str, priority: int) -> Floats:
        """What would be free on each node without the pods below this priority."""

        def compute(changed: Rows) -> Floats:
            rows = [self.rows[index] for index in np.arange(self.size)[changed].tolist()]
            self._spend(2 * len(rows), "its requests")
            return np.array(
                [r.free(resource) + r.evictable(resource, priority) for r in rows], float
            )

        return self.by_usage((resource, priority), compute)

    def by_images(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Like `cached`, for what also depends on the nodes' images."""
        return self._by_images.obtain(key, compute)

    def with_image(self, image: str) -> Mapping[int, int]:
        """The rows that hold it, and its size there."""
        return self._image_sizes.get(image, {})

    def put(self, name: str, node: Node | None) -> None:
        row = self._occupy(name)
        old, row.node, index = row.node, node, row.index
        before, after = (old.images if old else {}), (node.images if node else {})
        if before != after:
            self._index_images(index, before, after)
        if not (old and node and old.allocatable == node.allocatable):
            _recount(
                self._offered, old.allocatable if old else (), node.allocatable if node else ()
            )
            for resource, columns in self._resources.items():
                columns.resize(index, row.allocatable(resource))
            self._account(row, self._resources)
        if not (old and node and _looks(old) == _looks(node)):
            _recount(self.label_keys, old.labels if old else (), node.labels if node else ())
            self.count += (node is not None) - (old is not None)
            self.present[index] = node is not None
            self.cordoned[index] = node is not None and node.cordoned
            self.cordons += bool(node and node.cordoned) - bool(old and old.cordoned)
            if old:
                self._tainted.discard(old.taints, index)
            if node and node.taints:
                self._tainted.add(node.taints, index)
            for key, column in self._labels.items():
                column.change(index, _value(old, key), _value(node, key))
            self._relaid.append(index)
            self._relayout()
        self._vacate_if_unused(name, row)

    def count_pod(self, info: PodInfo, sign: int) -> None:
        row = self._occupy(info.node_name)
        levels, leaving = len(row.by_priority), row.leaving
        row.count(info, sign)
        self._account(row, info.pod.shape.non_zero_requests)
        if len(row.by_priority) != levels:
            self.lowest_priority[row.index] = min(row.by_priority, default=NO_PRIORITY)
        if row.leaving != leaving:
            self.has_leavers[row.index] = row.leaving > 0
        if info.hold and info.hold.rule:
            self.rule_holds[row.index] += sign
        self._vacate_if_unused(info.node_name, row)

    def _match(self, selector: NodeSelector) -> Mask:
        found = np.zeros(self.size, np.bool_)
        for term in selector.terms:
            passing = self.present
            for need in term.requirements:
                column = self.label(need.key)
                compared = len(column.rows) if need.operator in ("Gt", "Lt") else len(need.values)
                self._spend(5 + self.size // 500 + compared, "node selectors")
                passing = passing & column.passing(need)
            found |= passing
        return found

    def _index_images(self, row: int, before: Mapping[str, int], after: Mapping[str, int]) -> None:
        for image in before.keys() - after.keys():
            del self._image_sizes[image][row]
            if not self._image_sizes[image]:
                del self._image_sizes[image]
        for image, size in after.items():
            self._image_sizes.setdefault(image, {})[row] = size
        self._by_images.clear()
        self.images_version += 1

    def _account(self, row: NodeInfo, resources: Iterable[str]) -> None:
        for name in resources:
            if (columns := self._resources.get(name)) is not None:
                columns.use(row, name)
        self.changes[row.index] += 1
        self._touched.append(row.index)
        self.touches += 1
        if len(self._touched) > _JOURNAL:
            del self._touched[: _JOURNAL // 2]

    def _occupy(self, name: str) -> NodeInfo:
        row = self._named.get(name)
        if row is None:
            if not self._vacant:
                self._grow()
            row = self._named[name] = self.rows[self._vacant.pop()]
        return row

    def _vacate_if_unused(self, name: str, row: NodeInfo) -> None:
        if row.node is None and not row.pods:
            self._vacant.append(self._named.pop(name).index)

    def _grow(self) -> None:
        added = range(self.size, roomier(self.size))
        self.size = added.stop
        self.rows += [NodeInfo(index) for index in added]
        self._vacant += reversed(added)
        self.in_play = self.present = grown(self.present, self.size)
        self.cordoned = grown(self.cordoned, self.size)
        self.changes = grown(self.changes, self.size)
        self.has_leavers = grown(self.has_leavers, self.size)
        self.rule_holds = grown(self.rule_holds, self.size)
        self.lowest_priority = grown(self.lowest_priority, self.size, NO_PRIORITY)
        for cache in (self._labels, self._resources, self._by_usage, self._relaid):
            cache.clear()
        self._relayout()

    def _relayout(self) -> None:
        self.layout += 1
        self._static.clear()
        self._by_images.clear()


def _value(node: Node | None, key: str) -> str | None:
    if node is None:
        return None
    return node.name if key == NODE_NAME else node.labels.get(key)


def _recount(counts: dict[str, int], before: Iterable[str], after: Iterable[str]) -> None:
    for sign, keys in ((1, after), (-1, before)):
        for key in keys:
            bump(counts, key, sign)


def _looks(node: Node) -> object:
    return node.labels, node.taints, node.cordoned, node.features
