"""Which nodes reach which topology segments: the node selectors of volumes, or of pools."""

import numpy as np
from numpy.typing import NDArray

from scheduler import (
    NODE_NAME,
    Floats,
    Integers,
    Mask,
    Nodes,
    NodeSelector,
    SelectorIndex,
    bump_all,
)
from scheduler.plugins.hashes import Hashes

_MANY_REQUIREMENTS = 100


class TopologySegments:
    """Numbers the segments. Numbers of segments that were removed are given out again."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._selectors: list[NodeSelector | None] = []
        self._vacant: list[int] = []
        self._stale: set[int] = set()
        self._layout = nodes.layout
        self._terms: SelectorIndex[tuple[int, int]] = SelectorIndex()  # by segment and position
        self.keys: dict[str, int] = {}  # of the labels that any segment reads
        # One edge for each node that reaches a segment.
        self._edge_segments: Integers = np.zeros(0, np.int64)
        self._edge_rows: Integers = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._selectors)

    def add(self, selector: NodeSelector) -> int:
        if not self._vacant:
            self._vacant.append(len(self._selectors))
            self._selectors.append(None)
        segment = self._vacant.pop()
        self._selectors[segment] = selector
        self._stale.add(segment)
        for position, term in enumerate(selector.terms):
            self._terms.add((segment, position), term)
        bump_all(self.keys, dict.fromkeys(selector.keys(), 1), 1)
        if sum(len(term.requirements) for term in selector.terms) > _MANY_REQUIREMENTS:
            self._find_edges([segment])  # now, and not at the cost of whichever pod comes next
        return segment

    def remove(self, segment: int) -> None:
        """Its edges stay until the number is reused; owners give a vacant segment no value."""
        selector, self._selectors[segment] = self._selectors[segment], None
        assert selector is not None
        for position in range(len(selector.terms)):
            self._terms.remove((segment, position))
        bump_all(self.keys, dict.fromkeys(selector.keys(), 1), -1)
        self._vacant.append(segment)

    def per_node(self, per_segment: NDArray[np.generic]) -> Floats:
        """For each node the sum over the segments that it reaches."""
        self._refresh()
        weights = per_segment.astype(np.float64, copy=False).take(self._edge_segments)
        return np.bincount(self._edge_rows, weights, self._nodes.size).astype(float, copy=False)

    def hash_per_node(self, per_segment: Hashes) -> Hashes:
        self._refresh()
        sums = np.zeros(self._nodes.size, np.uint64)
        np.add.at(sums, self._edge_rows, per_segment.take(self._edge_segments))
        return sums

    def least_per_node(self, per_segment: Floats) -> Floats:
        """Infinite for a node that reaches none."""
        self._refresh()
        least = np.full(self._nodes.size, np.inf)
        np.minimum.at(least, self._edge_rows, per_segment.take(self._edge_segments))
        return least

    def most_per_node(self, per_segment: Floats) -> Floats:
        """Never below 0."""
        self._refresh()
        most = np.zeros(self._nodes.size)
        np.maximum.at(most, self._edge_rows, per_segment.take(self._edge_segments))
        return most

    def at(self, row: int) -> list[int]:
        self._refresh()
        segments = self._edge_segments[self._edge_rows == row].tolist()
        return [segment for segment in segments if self._selectors[segment] is not None]

    def _refresh(self) -> None:
        nodes = self._nodes
        if self._layout != nodes.layout:
            changed, self._layout = nodes.changed_since(self._layout), nodes.layout
            if changed is None:
                self._stale = set(range(len(self._selectors)))
            else:
                edges = [(segment, row) for row in changed for segment in self._reached_by(row)]
                self._replace(_any_of(self._edge_rows, changed, nodes.size), edges)
        if self._stale:
            self._find_edges(sorted(self._stale))

    def _find_edges(self, segments: list[int]) -> None:
        """Keeps what it has found if the attempt runs out of work, since every pod needs it."""
        edges, done = list[tuple[int, int]](), set[int]()
        try:
            for segment in segments:
                if (selector := self._selectors[segment]) is not None:
                    edges += [(segment, row) for row in self._nodes.rows_matching(selector)]
                done.add(segment)
        finally:
            self._replace(_any_of(self._edge_segments, done, len(self)), edges)
            self._stale -= done

    def _reached_by(self, row: int) -> list[int]:
        node = self._nodes.rows[row].node
        if node is None:
            return []
        terms = self._terms.candidates(node.labels, {NODE_NAME: node.name})
        selectors = {segment: self._selectors[segment] for segment, _ in terms}
        return [s for s, each in selectors.items() if each and each.matches(node.name, node.labels)]

    def _replace(self, dropped: Mask, edges: list[tuple[int, int]]) -> None:
        segments, rows = np.array(edges, np.int64).reshape(-1, 2).T
        self._edge_segments = np.concatenate([self._edge_segments[~dropped], segments])
        self._edge_rows = np.concatenate([self._edge_rows[~dropped], rows])


def _any_of(column: Integers, wanted: set[int], size: int) -> Mask:
    table = np.zeros(size, np.bool_)
    table[list(wanted)] = True
    return table.take(column)
