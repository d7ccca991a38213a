"""Which nodes to drain, what the user allows, and what a drain under way has to keep to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.errors import UserError
from scheduler.model import Node
from scheduler.model.selectors import Selector
from scheduler.offline.simulation.outages import nodes_called


class Choice(NamedTuple):
    names: Sequence[str]  # or else those that match
    selector: Selector
    as_typed: str

    def among(self, by_name: Mapping[str, Node]) -> list[Node]:
        nodes = nodes_called(self.names, by_name) if self.names else list(by_name.values())
        if not (nodes := [node for node in nodes if self.selector.matches(node.labels)]):
            why = f"no node matches {self.as_typed}" if self.as_typed else "there is no node"
            raise UserError(why)
        return nodes


class Options(NamedTuple):
    max_parallel: int | None = None
    force: bool = False
    delete_emptydir_data: bool = False
    replace: bool = False  # the nodes do not come back
    # The waves of an earlier plan. They come first, as far as they still work.
    planned: Sequence[Sequence[str]] = ()
    keep_cordoned: frozenset[str] = frozenset()  # whatever waits for them
