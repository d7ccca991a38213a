"""Values that are known by a node's name, as a column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler import Mask, Nodes


class ByNode:
    """The column follows the nodes as they come and go, at a cost for the changed rows only."""

    def __init__(self, nodes: Nodes, default: bool | int) -> None:
        self._nodes, self._default = nodes, default
        self.values: dict[str, int] = {}
        self._column: NDArray[Any] = np.full(0, default)
        self._layout = -(2**62)

    def set(self, node_name: str, value: int | None) -> None:
        if value is None:
            self.values.pop(node_name, None)
        else:
            self.values[node_name] = value
        if (row := self._nodes.row(node_name)) and row.index < len(self._column):
            self._column[row.index] = self._default if value is None else value

    def column(self) -> NDArray[Any]:
        nodes = self._nodes
        if self._layout != nodes.layout:
            changed = nodes.changed_since(self._layout)
            if changed is None:
                self._column = np.full(nodes.size, self._default)
                changed = {row.index for name in self.values if (row := nodes.row(name))}
            for index in changed:
                node = nodes.rows[index].node
                self._column[index] = self.values.get(node.name if node else "", self._default)
            self._layout = nodes.layout
        return self._column


class NodeSets:
    """Sets of nodes by key, as masks."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._sets: dict[str, ByNode] = {}

    def __bool__(self) -> bool:
        return bool(self._sets)

    def __contains__(self, key: str) -> bool:
        return key in self._sets

    def has(self, key: str, node_name: str) -> bool:
        return key in self._sets and node_name in self._sets[key].values

    def add(self, key: str, node_name: str) -> None:
        if key not in self._sets:
            self._sets[key] = ByNode(self._nodes, False)
        self._sets[key].set(node_name, True)

    def discard(self, key: str, node_name: str) -> None:
        if members := self._sets.get(key):
            members.set(node_name, None)
            if not members.values:
                del self._sets[key]

    def mask(self, key: str) -> Mask:
        return self._sets[key].column() if key in self._sets else self._nodes.mask()
