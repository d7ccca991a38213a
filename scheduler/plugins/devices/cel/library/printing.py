"""`'%s of %d'.format([…])`, as version 2 of CEL's string extension prints for American English."""

import math
import re
from typing import Any

from scheduler.plugins.devices.cel.functions import FUNCTIONS, define
from scheduler.plugins.devices.cel.library.strings import quote
from scheduler.plugins.devices.cel.values import (
    MAPS,
    CelError,
    Duration,
    Timestamp,
    Type,
    Uint,
    Zero,
    charge,
    from_key,
    no_overload,
)

_CLAUSE = re.compile(r"%%|%(?:\.([0-9]{1,9}))?(.?)", re.DOTALL)
_WHOLE = (int, Uint, Zero)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+")
_TIMES_TEN = "\u00d710"
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def _format(template: str, values: list[Any]) -> str:
    remaining = list(reversed(values))

    def fill(clause: re.Match[str]) -> str:
        if clause[0] == "%%":
            return "%"
        if not remaining:
            raise CelError(f"index {len(values)} out of range")
        precision = int(clause[1] or 6)
        charge(3 + precision / 10)
        text = _clause(clause[2], precision, remaining.pop())
        charge(len(text) / 10)
        return text

    return _CLAUSE.sub(fill, template)


def _clause(verb: str, precision: int, value: Any) -> str:
    kind = type(value)
    if verb == "s":
        return _text(value)
    if verb in ("d", "b", "o", "x", "X") and (kind in _WHOLE or (kind, verb) == (bool, "b")):
        return format(value, verb)
    if verb in ("x", "X") and kind in (str, bytes):
        digits: str = (value.encode() if kind is str else value).hex()
        return digits.upper() if verb == "X" else digits
    if verb in ("f", "e") and (kind is float or (kind is str and value in _NOT_FINITE)):
        return _number(verb, precision, float(value))
    raise no_overload(f"%{verb}", value)


def _number(verb: str, precision: int, number: float) -> str:
    if not math.isfinite(number):
        text = "NaN" if math.isnan(number) else "∞" if number > 0 else "-∞"
    elif verb == "f":
        text = f"{number + 0.0:,.{precision}f}"
    else:
        digits, _, exponent = f"{number + 0.0:e}".partition("e")
        text = digits + _TIMES_TEN + exponent.translate(_SUPERSCRIPTS)
    return text.rjust(precision) if verb == "e" else text


def _text(value: Any) -> str:
    kind = type(value)
    if kind is list:
        return f"[{', '.join(map(_member, value))}]"
    if kind in MAPS:
        pairs = sorted((_member(from_key(key)), _member(each)) for key, each in value.items())
        return "{" + ", ".join(f"{key}:{each}" for key, each in pairs) + "}"
    if value is None:
        return "null"
    text: str = value.name if kind is Type else FUNCTIONS["string"][kind,](value)
    return text


def _member(value: Any) -> str:
    """Within a list or a map, a value is printed nearly as it would be written."""
    kind, text = type(value), _text(value)
    charge(3 + len(text) / 10)
    if kind is float:
        return f"{value:f}" if math.isfinite(value) else quote(text)
    if kind in (Duration, Timestamp):
        return f"{kind.__name__.lower()}({quote(text)})"
    if kind not in (str, bytes):
        return text
    charge(len(text) / 5)
    return "b" * (kind is bytes) + "".join(map(_printable, quote(text)))


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    code = ord(character)
    return (
        f"\\x{code:02x}"
        if code < 0x80
        else f"\\u{code:04x}"
        if code < 0x10000
        else f"\\U{code:08x}"
    )


define(".format", [str, list], _format, 2)
