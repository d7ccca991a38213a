"""Small containers that drop what has become empty, so that churn leaves nothing behind."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

import numpy as np

from scheduler.containers.arrays import EVERY_ROW, Floats, Mask, Rows
from scheduler.model.selectors import Selector

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)
_DENSE_FROM = 128


def bump(counts: dict[K, int], key: K, change: int) -> int:
    """Adds to a count, which is dropped at 0."""
    count = counts.get(key, 0) + change
    if count:
        counts[key] = count
    else:
        counts.pop(key, None)
    return count


def bump_all(counts: dict[K, int], changes: Mapping[K, int], sign: int) -> None:
    """`bump` for each of the changes, times the sign."""
    for key, change in changes.items():
        if count := counts.get(key, 0) + sign * change:
            counts[key] = count
        else:
            counts.pop(key, None)


class MultiMap(dict[K, dict[V, None]]):
    """Values by key, in the order of their arrival."""

    def add(self, key: K, value: V) -> None:
        values = self.get(key)
        if values is None:
            self[key] = {value: None}
        else:
            values[value] = None

    def discard(self, key: K, value: V) -> None:
        values = self.get(key)
        if values is not None:
            values.pop(value, None)
            if not values:
                del self[key]


class Counts:
    """A count for each node: sparse while few nodes have any, then also kept as a column."""

    __slots__ = ("_column", "_sparse", "rows")

    def __init__(self) -> None:
        self.rows: dict[int, int] = {}
        self._column: Floats | None = None
        self._sparse: tuple[Rows, Floats] | None = None  # several rules read it for one pod

    def add(self, row: int, change: int) -> None:
        count = bump(self.rows, row, change)
        self._sparse = None
        if self._column is not None:
            if row < len(self._column):
                self._column[row] = count
            else:
                self._column = None

    def __bool__(self) -> bool:
        return bool(self.rows)

    def mask(self, size: int) -> Mask:
        if len(self.rows) >= _DENSE_FROM:
            return self._dense(size) > 0
        found = np.zeros(size, np.bool_)
        found[np.fromiter(self.rows, np.int64, len(self.rows))] = True
        return found

    def counts(self, size: int) -> tuple[Rows, Floats]:
        """Which rows of a column of this size, and their counts. The other rows have none."""
        rows, length = self.rows, len(self.rows)
        if length >= _DENSE_FROM:
            return EVERY_ROW, self._dense(size)
        if self._sparse is None:
            counts = np.fromiter(rows.values(), float, length)
            self._sparse = np.fromiter(rows, np.int64, length), counts
        return self._sparse

    def _dense(self, size: int) -> Floats:
        if self._column is None or len(self._column) != size:
            self._column = np.zeros(size)
            self._column[list(self.rows)] = list(self.rows.values())
        return self._column


class CountSum(Counts):
    """Other counts added up, each times a factor, as they are now."""

    __slots__ = ("_sum",)

    def __init__(self, parts: Iterable[tuple[int, Counts]], size: int) -> None:
        self._sum = np.zeros(size)
        for factor, part in parts:
            rows, counts = part.counts(size)
            self._sum[rows] += factor * counts

    def __bool__(self) -> bool:
        return bool(self._sum.any())

    def mask(self, size: int) -> Mask:
        return self._sum > 0

    def counts(self, size: int) -> tuple[Rows, Floats]:
        return EVERY_ROW, self._sum


Anchor = tuple[str, str] | str | None  # a label, a label's key, or anything


class SelectorIndex(Generic[K]):
    """Finds the selectors that may match a set of labels without trying them all."""

    def __init__(self) -> None:
        self._by_label: MultiMap[Anchor, K] = MultiMap()
        self._by_keys = 0
        self._anchors: dict[K, list[Anchor]] = {}

    def __bool__(self) -> bool:
        return bool(self._anchors)

    def add(self, key: K, selector: Selector) -> None:
        choices: list[list[Anchor]] = [
            [(need.key, value) for value in need.values]
            for need in selector.requirements
            if need.operator == "In"
        ]
        choices += [[need.key] for need in selector.requirements if need.operator == "Exists"]
        anchors = self._anchors[key] = min(choices or [[None]], key=self._crowding)
        for anchor in anchors:
            self._by_label.add(anchor, key)
            self._by_keys += isinstance(anchor, str)

    def remove(self, key: K) -> None:
        for anchor in self._anchors.pop(key, ()):
            self._by_label.discard(anchor, key)
            self._by_keys -= isinstance(anchor, str)

    def candidates(self, *label_sets: Mapping[str, str]) -> list[K]:
        by_label = self._by_label
        found = [*by_label.get(None, ())]
        for labels in label_sets:
            for label in labels.items():
                if label in by_label:
                    found += by_label[label]
            for key in labels if self._by_keys else ():
                found += by_label.get(key, ())
        return found

    def _crowding(self, anchors: list[Anchor]) -> tuple[bool, int]:
        """A whole label tells more than a key, however many selectors share it."""
        crowd = sum(len(self._by_label.get(anchor, ())) for anchor in anchors)
        return any(isinstance(anchor, str) for anchor in anchors), crowd
