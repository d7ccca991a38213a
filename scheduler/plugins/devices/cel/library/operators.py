"""Operators, lookups and optional values."""

import math
import operator
from collections.abc import Callable
from typing import Any

from scheduler.plugins.devices.cel import syntax
from scheduler.plugins.devices.cel.functions import define
from scheduler.plugins.devices.cel.library.times import FIRST_SECOND
from scheduler.plugins.devices.cel.values import (
    MAPS,
    NONE,
    NUMBERS,
    CelError,
    Domains,
    Duration,
    Opaque,
    Optional,
    Timestamp,
    Uint,
    as_int,
    as_uint,
    compare,
    equal,
    no_overload,
    to_key,
    type_name,
)

HAS = "has(a.b)"
_ABSENT: Any = object()
_ZERO_TIMES = (Duration(0), Timestamp(FIRST_SECOND * 10**9))


def _equals(left: Any, right: Any) -> bool:
    if isinstance(left, Opaque) and type(right) not in (type(left), type(None)):
        raise no_overload("==", left, right)
    return equal(left, right)


def _quotient(left: int, right: int) -> int:
    """Rounded towards zero."""
    if not right:
        raise CelError("division by zero")
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _whole_numbers(kind: type, checked: Callable[[int], int]) -> None:
    define("+", [kind, kind], lambda a, b: checked(a + b))
    define("-", [kind, kind], lambda a, b: checked(a - b))
    define("*", [kind, kind], lambda a, b: checked(a * b))
    define("/", [kind, kind], lambda a, b: checked(_quotient(a, b)))
    define("%", [kind, kind], lambda a, b: checked(a - b * checked(_quotient(a, b))))


def _find(container: Any, key: Any) -> Any:
    if type(container) is list:
        if type(key) not in NUMBERS or key % 1 != 0:
            raise CelError(f"unsupported index of type {type_name(key)}")
        return container[int(key)] if 0 <= key < len(container) else _ABSENT
    if type(container) not in MAPS:
        return _ABSENT
    return container.get(to_key(key), {} if type(container) is Domains else _ABSENT)


def _look_up(container: Any, key: Any) -> Any:
    if (found := _find(container, key)) is _ABSENT:
        what = "index out of bounds" if type(container) is list else "no such key"
        raise CelError(f"{what}: {str(key)[:64] if type(key) in (str, int) else type_name(key)}")
    return found


def _look_up_optionally(container: Any, key: Any) -> Optional:
    found = _find(container.value if type(container) is Optional else container, key)
    return NONE if found is _ABSENT else found if type(found) is Optional else Optional(found)


def _value(optional: Optional) -> Any:
    if not optional.is_present:
        raise CelError("optional.none() dereference")
    return optional.value


def _unless_zero(value: Any) -> Optional:
    is_zero = value in _ZERO_TIMES if type(value) in (Duration, Timestamp) else not value
    return NONE if is_zero else Optional(value)


def _unwrap(optionals: list[Any]) -> list[Any]:
    if any(type(each) is not Optional for each in optionals):
        raise no_overload("unwrap", optionals)
    return [each.value for each in optionals if each.is_present]


define("==", [object, object], _equals, is_linear=False)
define("!=", [object, object], lambda a, b: not equal(a, b), is_linear=False)
define("<", [object, object], lambda a, b: compare(a, b) < 0, is_linear=False)
define("<=", [object, object], lambda a, b: compare(a, b) <= 0, is_linear=False)
define(">", [object, object], lambda a, b: compare(a, b) > 0, is_linear=False)
define(">=", [object, object], lambda a, b: compare(a, b) >= 0, is_linear=False)
define("!", [bool], operator.not_)
define("in", [object, list], lambda item, items: any(equal(item, each) for each in items))
define("in", [object, MAPS], lambda key, keys: to_key(key) in keys, is_linear=False)
define("size .size", [(str, bytes, list, *MAPS)], len, is_linear=False)

_whole_numbers(int, as_int)
_whole_numbers(Uint, as_uint)
for _kind in (float, str, bytes, list):
    define("+", [_kind, _kind], operator.add)
define("-", [float, float], operator.sub)
define("*", [float, float], operator.mul)
define("/", [float, float], _divide)
define(syntax.NEGATION, [int], lambda number: as_int(-number))
define(syntax.NEGATION, [float], operator.neg)

_LOOKUPS = f"{syntax.FIELD} {syntax.INDEX}"
define(_LOOKUPS, [Optional, object], _look_up_optionally, 1, is_linear=False)
define(_LOOKUPS, [object, object], _look_up, is_linear=False)
define(syntax.OPTIONAL_INDEX, [object, object], _look_up_optionally, 1, is_linear=False)
define(HAS, [object, str], lambda a, b: _look_up_optionally(a, b).is_present, 1, is_linear=False)

define("optional.of", [object], Optional, is_linear=False)
define("optional.ofNonZeroValue", [object], _unless_zero, is_linear=False)
define("optional.none", [], lambda: NONE)
define("optional.unwrap .unwrapOpt", [list], _unwrap)
define(".hasValue", [Optional], lambda optional: optional.is_present)
define(".value", [Optional], _value)
define(".first", [list], lambda items: Optional(items[0]) if items else NONE, is_linear=False)
define(".last", [list], lambda items: Optional(items[-1]) if items else NONE, is_linear=False)
