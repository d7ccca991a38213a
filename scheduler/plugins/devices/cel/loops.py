"""The macros that go through a list or a map, such as `all` and `transformMap`."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cmp_to_key
from typing import Any, NamedTuple

from scheduler.plugins.devices.cel.values import (
    MAPS,
    ORDERED,
    CelError,
    charge,
    compare,
    from_key,
    no_overload,
    to_key,
    type_name,
)

STEPS_PER_ERROR = 5
Body = Callable[[list[Any]], Any]
# Each turn gives the value of the first variable, and the frame with the variables set.
Turns = Iterator[tuple[Any, list[Any]]]


def turns(over: Any, frame: list[Any], places: list[int], cost: float) -> Turns:
    """One variable takes a list's items or a map's keys. Two take an index or key, and a value."""
    pairs: Iterable[tuple[Any, Any]]
    if type(over) is list:
        pairs = enumerate(over) if len(places) == 2 else zip(over, over, strict=True)
    elif type(over) in MAPS:
        pairs = ((from_key(key), value) for key, value in over.items())
    else:
        raise CelError(f"cannot iterate over a value of type {type_name(over)}")
    for first, second in pairs:
        charge(cost)
        frame[places[-1]], frame[places[0]] = second, first
        yield first, frame


def truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise no_overload("?:", value)
    return value


def decide(operands: Iterable[tuple[Body, list[Any]]], decisive: bool) -> bool:
    """`||` or `&&`. A decisive operand outweighs an error, even one that comes before it."""
    failure = None
    for operand, frame in operands:
        try:
            if type(value := operand(frame)) is not bool:
                raise no_overload("||" if decisive else "&&", value)
            if value == decisive:
                return decisive
        except CelError as error:
            charge(STEPS_PER_ERROR)
            failure = failure or error.args
    if failure:
        raise CelError(*failure)
    return not decisive


def sorted_by(items: list[Any], keys: list[Any]) -> list[Any]:
    charge(len(keys) * len(keys).bit_length())
    if len(set(map(type_name, keys))) > 1 or (keys and type(keys[0]) not in ORDERED):
        raise CelError("list elements must be comparable, and of one type")
    comparable = list(map(cmp_to_key(compare), keys))
    order = sorted(range(len(keys)), key=comparable.__getitem__)
    return [items[at] for at in order]


def _mapped(each: Turns, *body: Body) -> Iterator[tuple[Any, Any]]:
    """Of two parts of a body, the first is a filter."""
    for first, frame in each:
        if len(body) == 1 or truth(body[0](frame)):
            yield first, body[-1](frame)


def _all(each: Turns, test: Body) -> bool:
    return decide(((test, frame) for _, frame in each), decisive=False)


def _exists(each: Turns, test: Body) -> bool:
    return decide(((test, frame) for _, frame in each), decisive=True)


def _filter(each: Turns, test: Body) -> list[Any]:
    return [first for first, frame in each if truth(test(frame))]


def _exists_one(each: Turns, test: Body) -> bool:
    return len(_filter(each, test)) == 1


def _to_list(each: Turns, *body: Body) -> list[Any]:
    return [value for _, value in _mapped(each, *body)]


def _to_map(each: Turns, *body: Body) -> dict[Hashable, Any]:
    return {to_key(first): value for first, value in _mapped(each, *body)}


def _merge(each: Turns, *body: Body) -> dict[Hashable, Any]:
    merged: dict[Hashable, Any] = {}
    for _, entries in _mapped(each, *body):
        if type(entries) not in MAPS:
            raise no_overload("transformMapEntry", entries)
        charge(len(entries))
        if any(key in merged for key in entries):
            raise CelError("insert failed: key already exists")
        merged |= entries
    return merged


def _sort_by(each: Turns, key: Body) -> list[Any]:
    pairs = list(_mapped(each, key))
    return sorted_by([item for item, _ in pairs], [value for _, value in pairs])


class Loop(NamedTuple):
    variables: int
    run: Callable[..., Any]


# By name and number of arguments.
LOOPS: dict[tuple[str, int], Loop] = {
    (f".{name}", variables + parts): Loop(variables, run)
    for name, run, counts_of_variables, counts_of_parts in (
        ("all", _all, (1, 2), (1,)),
        ("exists", _exists, (1, 2), (1,)),
        ("exists_one", _exists_one, (1, 2), (1,)),
        ("existsOne", _exists_one, (1, 2), (1,)),
        ("filter", _filter, (1,), (1,)),
        ("map", _to_list, (1,), (1, 2)),
        ("sortBy", _sort_by, (1,), (1,)),
        ("transformList", _to_list, (2,), (1, 2)),
        ("transformMap", _to_map, (2,), (1, 2)),
        ("transformMapEntry", _merge, (2,), (1, 2)),
    )
    for variables in counts_of_variables
    for parts in counts_of_parts
}
