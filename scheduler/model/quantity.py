"""Kubernetes quantities, Go durations and RFC 3339 times."""

import re
from datetime import datetime
from functools import lru_cache

Quantity = str | int | float
LARGEST = 2**63 - 1  # amounts stop here, so that they fit a column
LONGEST_TEXT = 128

_NUMBER = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
_QUANTITY = re.compile(rf"([+-]?){_NUMBER}(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))")
_POWERS_OF_TEN = dict(zip(["n", "u", "m", "", *"kMGTPE"], range(-9, 19, 3), strict=True))
_POWERS_OF_TWO = {f"{letter}i": 10 * step for step, letter in enumerate("KMGTPE", 1)}

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3}
_SECONDS |= {"s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(f"{_NUMBER}({'|'.join(_SECONDS)})")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


@lru_cache(maxsize=4096, typed=True)
def thousandths(quantity: Quantity) -> int:
    """A quantity in thousandths of its unit, rounded up and capped as the API server does."""
    text = str(quantity).strip()
    found = _QUANTITY.fullmatch(text) if len(text) <= LONGEST_TEXT else None
    if not found:
        raise ValueError(f"{text[:LONGEST_TEXT]!r} is not a quantity such as 500m or 2Gi")
    sign, number, binary, exponent, decimal = found.groups()
    whole_part, _, fraction = number.partition(".")
    amount = int(whole_part + fraction) << _POWERS_OF_TWO.get(binary, 0)
    power = 3 - len(fraction) + (int(exponent) if exponent else _POWERS_OF_TEN[decimal or ""])
    # Past this the result is the cap or the least unit, and the power itself would take long.
    power = max(-3 * LONGEST_TEXT, min(power, 3 * LONGEST_TEXT))
    amount = amount * 10**power if power >= 0 else -(-amount // 10**-power)
    return min(amount, LARGEST * 1000) * (-1 if sign == "-" else 1)


def whole(quantity: Quantity) -> int:
    return -(-thousandths(quantity) // 1000)


def in_units(resource: str, milli: int) -> int:
    """CPU counts in millicores and everything else in whole units."""
    return min(milli if resource == "cpu" else -(-milli // 1000), LARGEST)


def amounts(quantities: dict[str, Quantity], field: str) -> dict[str, int]:
    return {name: in_units(name, milli) for name, milli in millis(quantities, field).items()}


def millis(quantities: dict[str, Quantity], field: str) -> dict[str, int]:
    """A resource list in thousandths. `field` names it in any error."""
    parsed = {}
    for name, quantity in quantities.items():
        try:
            parsed[name] = thousandths(quantity)
        except ValueError as error:
            raise ValueError(f"{field}.{name}: {error}".lstrip(".")) from None
        if parsed[name] < 0:
            raise ValueError(f"{field}.{name}: {quantity} is negative".lstrip("."))
    return parsed


def duration(text: str) -> float:
    """Seconds in a duration such as 90s or 1h30m."""
    if text == "0":
        return 0.0
    parts = _DURATION_PART.findall(text) if len(text) <= LONGEST_TEXT else []
    if not parts or "".join(number + unit for number, unit in parts) != text:
        raise ValueError(f"{text[:LONGEST_TEXT]!r} is not a duration such as 90s or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


@lru_cache(maxsize=256)
def instant(text: str | None) -> float:
    """Seconds since the epoch of an RFC 3339 time; 0 where there is none."""
    if not text:
        return 0.0
    if len(text) > LONGEST_TEXT or not _TIME.fullmatch(text.upper()):
        raise ValueError(f"{text[:LONGEST_TEXT]!r} is not a time such as 2030-01-31T08:00:00Z")
    return datetime.fromisoformat(text.upper()).timestamp()
