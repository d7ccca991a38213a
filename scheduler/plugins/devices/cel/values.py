"""CEL's values, their equality and their order, and the meter of the work done on them.

A bool, int, double, string, bytes, list, map or null is Python's own. Values are told apart by
their exact class, since Python takes a bool for an int.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

_REPORT_EVERY = 10_000


class CelError(Exception):
    """An error as CEL knows it, which `true || …` and the like can absorb."""


class CostLimitExceeded(Exception):
    pass


class Meter:
    """Counts the steps of the evaluation that is running. A step is about a microsecond."""

    def start(self, limit: int, report: Callable[[int], None]) -> None:
        self._left, self._unreported, self._report = limit, 0.0, report

    def charge(self, steps: float) -> None:
        """Comes before the work, and before the memory is taken."""
        self._unreported += steps
        if self._unreported > _REPORT_EVERY:
            self.report()

    def report(self) -> None:
        steps, self._unreported = int(self._unreported), 0.0
        self._left -= steps
        if self._left < 0:
            raise CostLimitExceeded
        self._report(steps)


meter = Meter()
charge = meter.charge


class Uint(int):
    __slots__ = ()


class Zero(int):
    """The sum of an empty list. Only a type checker would know which kind of zero that is."""

    __slots__ = ()


class Domains(dict[str, Any]):
    """A device's attributes or capacities, in which an unknown domain is an empty map."""


@dataclass(frozen=True, slots=True)
class Optional:
    value: Any = None
    is_present: bool = True


NONE = Optional(is_present=False)


@dataclass(frozen=True, slots=True)
class Type:
    name: str


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    nanoseconds: int


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    nanoseconds: int  # since 1970


class Opaque:
    """One of Kubernetes' own types. To compare it with another type is an error, and not false."""

    __slots__ = ()
    type_name: ClassVar[str]


NUMBERS = (int, Uint, float, Zero)
MAPS = (dict, Domains)
ORDERED = (*NUMBERS, bool, str, bytes, Duration, Timestamp)
TYPE_NAMES: dict[type, str] = {
    **{kind: kind.__name__ for kind in (bool, int, bytes, list)},
    Zero: "int",
    Uint: "uint",
    float: "double",
    str: "string",
    dict: "map",
    Domains: "map",
    type(None): "null_type",
    Type: "type",
    Optional: "optional_type",
    Duration: "google.protobuf.Duration",
    Timestamp: "google.protobuf.Timestamp",
}


def type_name(value: Any) -> str:
    return TYPE_NAMES.get(type(value)) or value.type_name


def no_overload(function: str, *arguments: Any) -> CelError:
    types = ", ".join(map(type_name, arguments))
    return CelError(f"no such overload: {function.lstrip('.')}({types})")


def as_int(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise CelError("integer overflow")
    return number


def as_uint(number: int) -> Uint:
    if not 0 <= number < 2**64:
        raise CelError("unsigned integer overflow")
    return Uint(number)


def to_key(value: Any) -> Hashable:
    """How a map holds this key. Python would take `true` for 1."""
    kind = type(value)
    if kind is str or kind is bytes:
        charge(len(value) / 1000)
    elif kind is list or kind is Optional or kind in MAPS:
        raise CelError(f"unsupported key type: {type_name(value)}")
    key: Hashable = (value,) if kind is bool else value
    return key


def from_key(key: Hashable) -> Any:
    return key[0] if type(key) is tuple else key


def equal(left: Any, right: Any) -> bool:
    kind = type(left)
    if kind is str or kind is bytes:
        charge(len(left) / 1000)
        return kind is type(right) and bool(left == right)
    if kind in NUMBERS:
        if kind is float or type(right) is float:
            return type(right) in NUMBERS and float(left) == float(right)
        return type(right) in NUMBERS and bool(left == right)
    if kind is list:
        if type(right) is not list or len(left) != len(right):
            return False
        charge(len(left))
        return all(map(equal, left, right))
    if kind in MAPS:
        if type(right) not in MAPS or len(left) != len(right):
            return False
        charge(len(left))
        return all(key in right and equal(value, right[key]) for key, value in left.items())
    if kind is not type(right):
        return False
    if kind is Optional:
        charge(1)
        return left.is_present == right.is_present and equal(left.value, right.value)
    return bool(left == right)


def compare(left: Any, right: Any) -> int:
    """-1, 0 or 1."""
    kind = type(left)
    if kind in NUMBERS and type(right) in NUMBERS:
        if kind is float or type(right) is float:
            left, right = float(left), float(right)
            if left != left or right != right:
                raise CelError("NaN values cannot be ordered")
    elif kind is not type(right) or kind not in ORDERED:
        raise no_overload("<", left, right)
    elif kind is str or kind is bytes:
        charge(len(left) / 1000)
    return int(left > right) - int(left < right)
