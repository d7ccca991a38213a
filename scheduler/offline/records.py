"""What answers are made of."""

from collections.abc import Sequence

import msgspec

from scheduler.model import Node
from scheduler.model.node import BETA_ZONE, ZONE

_BINARY = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


class Record(msgspec.Struct, rename="camel"):
    """A part of a command's answer, as `-o json` prints it."""


def some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def zone_of(node: Node) -> str:
    return node.labels.get(ZONE) or node.labels.get(BETA_ZONE, "")


def amount(resource: str, count: int) -> str:
    """Rounded up, so that what is said to be lacking is enough."""
    if resource == "cpu":
        return f"{count}m" if count % 1000 else str(count // 1000)
    if resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, unit in _BINARY:
            if count >= unit and (count % unit == 0 or count >= 100 * unit or unit <= 2**20):
                return f"{-(-count // unit)}{suffix}"
    return str(count)


def resource_name(resource: str) -> str:
    return {"cpu": "CPU", "pods": "pod slot"}.get(resource, resource)
