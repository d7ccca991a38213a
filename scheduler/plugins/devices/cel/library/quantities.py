"""Quantities and semantic versions."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from scheduler.plugins.devices.cel.functions import define, not_a, succeeds
from scheduler.plugins.devices.cel.values import CelError, Opaque, charge

_UNIT = 10**9
_LARGEST = 2**63 - 1
_LONGEST = 1000  # characters, and powers of ten
_QUANTITY = re.compile(
    r"([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]?))", re.A
)
_POWERS_OF_TEN = dict(zip(["n", "u", "m", "", *"kMGTPE"], range(-9, 19, 3), strict=True))
_NUMBER = "0|[1-9][0-9]{0,19}"
_PART = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_BUILD = r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
_SEMVER = re.compile(rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_PART}(?:\.{_PART})*))?{_BUILD}")


@dataclass(frozen=True, slots=True, order=True)
class Quantity(Opaque):
    type_name = "kubernetes.Quantity"
    billionths: int
    # Kubernetes goes by how it was written: 1000m, 1.0 and 1.5Gi are no integers.
    is_plain: bool = field(compare=False)

    @classmethod
    def of_thousandths(cls, amount: int) -> Self:
        return cls(amount * 10**6, amount % 1000 == 0)

    def is_integer(self) -> bool:
        return self.is_plain and -_LARGEST - 1 <= self.billionths // _UNIT <= _LARGEST

    def as_integer(self) -> int:
        if not self.is_integer():
            raise CelError("cannot convert value to integer")
        return self.billionths // _UNIT

    def as_float(self) -> float:
        return float(f"{self.billionths}e-9")

    def plus(self, other: "Quantity | int", sign: int) -> "Quantity":
        other = Quantity(other * _UNIT, True) if isinstance(other, int) else other
        is_plain = self.is_plain and other.is_plain
        return Quantity(self.billionths + sign * other.billionths, is_plain)


@dataclass(frozen=True, slots=True, order=True)
class Semver(Opaque):
    """Its fields are in the order of precedence, in which build metadata plays no part."""

    type_name = "kubernetes.Semver"
    numbers: tuple[int, ...]
    is_release: bool
    prerelease: tuple[tuple[bool, int, str], ...]


def _quantity(text: str) -> Quantity:
    if not 0 < len(text) <= _LONGEST or (found := _parse_quantity(text)) is None:
        raise not_a("a quantity such as 500m or 2Gi", text)
    return found


@lru_cache(maxsize=256)
def _parse_quantity(text: str) -> Quantity | None:
    """Rounded away from zero."""
    charge(10)
    if not (found := _QUANTITY.fullmatch(text)):
        return None
    sign, whole, fraction, binary, exponent, decimal = found.groups("")
    digits = len(whole.lstrip("0") or "0") + len(fraction)
    amount, power = int(whole + fraction or "0"), -len(fraction)
    if binary:
        step = "KMGTPE".index(binary) + 1
        amount, is_plain = amount << 10 * step, not fraction and digits + 3 * step <= 14
    else:
        power += int(exponent) if exponent else _POWERS_OF_TEN[decimal]
        is_plain = power >= 0 and digits <= 18
    power = max(-2 * _LONGEST, min(power + 9, _LONGEST))
    amount = amount * 10**power if power >= 0 else -(-amount // 10**-power)
    amount = min(amount, _LARGEST * _UNIT) if binary else amount
    return Quantity(-amount if sign == "-" else amount, is_plain)


def semver(text: str, normalize: bool = False) -> Semver:
    """Normalizing allows a leading v, leading zeros, and a missing minor or patch number."""
    if len(text) > _LONGEST or (found := _parse_semver(text, normalize)) is None:
        raise not_a("a version such as 1.2.3", text)
    return found


@lru_cache(maxsize=256)
def _parse_semver(text: str, normalize: bool) -> Semver | None:
    charge(10 + len(text) / 2)
    if normalize:
        parts = text.removeprefix("v").split(".", 2)
        if len(parts) < 3 and not {"+", "-"}.isdisjoint(parts[-1]):
            return None
        text = ".".join([*map(_without_zeros, parts), "0", "0"][:3])
    if not (found := _SEMVER.fullmatch(text)):
        return None
    *numbers, rest = found.groups("")
    parts = rest.split(".") if rest else []
    prerelease = tuple((False, int(p), "") if p.isdigit() else (True, 0, p) for p in parts)
    return Semver(tuple(map(int, numbers)), not rest, prerelease)


def _without_zeros(part: str) -> str:
    bare = part.lstrip("0")
    return part if len(part) < 2 else bare if bare[:1].isdigit() else f"0{bare}"


def _compare(left: Any, right: Any) -> int:
    return int(left > right) - int(left < right)


for _kind in (Quantity, Semver):
    define(".compareTo", [_kind, _kind], _compare, 1)
    define(".isGreaterThan", [_kind, _kind], lambda a, b: a > b)
    define(".isLessThan", [_kind, _kind], lambda a, b: a < b)
define("quantity", [str], _quantity)
define("isQuantity", [str], succeeds(_quantity), 1)
define("sign", [Quantity], lambda quantity: _compare(quantity.billionths, 0))
define(".isInteger", [Quantity], Quantity.is_integer)
define(".asInteger", [Quantity], Quantity.as_integer)
define(".asApproximateFloat", [Quantity], Quantity.as_float, 2)
define(".add", [Quantity, (Quantity, int)], lambda a, b: a.plus(b, 1), 1)
define(".sub", [Quantity, (Quantity, int)], lambda a, b: a.plus(b, -1), 1)
define("semver", [str], semver)
define("semver", [str, bool], semver)
define("isSemver", [str], succeeds(semver), 1)
define("isSemver", [str, bool], succeeds(semver), 1)
define(".major", [Semver], lambda version: version.numbers[0])
define(".minor", [Semver], lambda version: version.numbers[1])
define(".patch", [Semver], lambda version: version.numbers[2])
