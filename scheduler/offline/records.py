"""What answers are made of."""

from collections.abc import Sequence

import msgspec

from scheduler.model import Node
from scheduler.model.node import BETA_ZONE, ZONE


class Record(msgspec.Struct, rename="camel"):
    """A part of a command's answer, as `-o json` prints it."""


def some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def zone_of(node: Node) -> str:
    return node.labels.get(ZONE) or node.labels.get(BETA_ZONE, "")
