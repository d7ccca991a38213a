"""Methods of lists, and lists taken as sets."""

from collections.abc import Iterable
from functools import cmp_to_key
from itertools import pairwise
from typing import Any

from scheduler.plugins.devices.cel.functions import FUNCTIONS, define
from scheduler.plugins.devices.cel.loops import sorted_by
from scheduler.plugins.devices.cel.values import (
    ORDERED,
    CelError,
    Duration,
    Uint,
    Zero,
    charge,
    compare,
    equal,
    no_overload,
)


def _position(items: list[Any], item: Any, order: Iterable[int]) -> int:
    return next((at for at in order if equal(items[at], item)), -1)


def _has(items: list[Any], item: Any) -> bool:
    charge(1 + len(items) / 2)
    return any(equal(item, each) for each in items)


def _has_all(items: list[Any], others: list[Any]) -> bool:
    return all(_has(items, other) for other in others)


def _ordered(name: str, items: list[Any]) -> list[Any]:
    charge(len(items))
    if any(type(item) not in ORDERED for item in items):
        raise no_overload(name, items)
    return items


def _order(left: Any, right: Any) -> int:
    """Values that cannot be compared count as being in order."""
    try:
        return compare(left, right)
    except CelError:
        return 0


def _extreme(name: str, items: list[Any]) -> Any:
    if not items:
        raise CelError(f"{name} called on empty list")
    return (min if name == "min" else max)(_ordered(name, items), key=cmp_to_key(_order))


def _is_sorted(items: list[Any]) -> bool:
    return all(_order(*pair) <= 0 for pair in pairwise(_ordered("isSorted", items)))


def _sum(items: list[Any]) -> Any:
    total = items[0] if items else Zero()
    if type(total) not in (int, Uint, float, Duration, Zero):
        raise no_overload("sum", items)
    for item in items[1:]:
        total = FUNCTIONS["+"][type(total), type(item)](total, item)
    return total


def _slice(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise CelError(f"cannot slice({start}, {end}), list is length {len(items)}")
    charge((end - start) / 2)
    return items[start:end]


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise CelError("level must be non-negative")
    while depth and any(type(item) is list for item in items):
        charge(len(items) + sum(len(item) for item in items if type(item) is list) / 2)
        items = [each for item in items for each in (item if type(item) is list else [item])]
        depth -= 1
    return items


def _distinct(items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if not _has(kept, item):
            kept.append(item)
    return kept


def _range(count: int) -> list[int]:
    charge(max(count, 0))
    return list(range(count))


define(".indexOf", [list, object], lambda a, b: _position(a, b, range(len(a))))
define(".lastIndexOf", [list, object], lambda a, b: _position(a, b, reversed(range(len(a)))))
define(".includes", [list, object], _has)
define(".includes", [object, object], equal)
define(".isSorted", [list], _is_sorted)
define(".min", [list], lambda items: _extreme("min", items))
define(".max", [list], lambda items: _extreme("max", items))
define(".sum", [list], _sum)
define(".slice", [list, int, int], _slice, is_linear=False)
define(".flatten", [list], _flatten)
define(".flatten", [list, int], _flatten)
define(".distinct", [list], _distinct)
define(".reverse", [list], lambda items: items[::-1])
define(".sort", [list], lambda items: sorted_by(items, items), 2)
define("lists.range", [int], _range)
define("sets.contains", [list, list], _has_all)
define("sets.equivalent", [list, list], lambda a, b: _has_all(a, b) and _has_all(b, a))
define("sets.intersects", [list, list], lambda a, b: any(_has(a, each) for each in b))
