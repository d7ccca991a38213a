"""`int()`, `string()` and their like, and protobuf's well-known types, such as `Int64Value{}`."""

import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from scheduler.plugins.devices.cel import syntax
from scheduler.plugins.devices.cel.functions import define, not_a
from scheduler.plugins.devices.cel.library import times
from scheduler.plugins.devices.cel.values import (
    MAPS,
    CelError,
    Type,
    Uint,
    as_int,
    as_uint,
    type_name,
)

_DECIMAL = re.compile(r"[-+.e\d_]+|[+-]?inf(?:inity)?|nan", re.A)
_HEXADECIMAL = re.compile(r"[+-]?0x(?:[\da-f]+(?:\.[\da-f]*)?|\.[\da-f]+)p[+-]?\d+", re.A)
_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
# What each message is without any field. With its one field, it is that field's value.
_WRAPPERS: dict[str, Any] = {
    "BoolValue": False,
    "BytesValue": b"",
    "StringValue": "",
    "ListValue": [],
    "Struct": {},
    "Value": None,
    **dict.fromkeys(("DoubleValue", "FloatValue"), 0.0),
    **dict.fromkeys(("Int32Value", "Int64Value"), 0),
    **dict.fromkeys(("UInt32Value", "UInt64Value"), Uint(0)),
}


def _whole(text: str, signs: str) -> int:
    sign = text[:1] if text[:1] in signs else ""
    digits = text[len(sign) :]
    if not (digits.isascii() and digits.isdigit()):
        raise not_a("a whole number", text)
    return int(sign + (digits.lstrip("0")[:21] or "0"))


def _truncated(number: float, above: float) -> int:
    if not above < number < math.inf:
        raise CelError("integer overflow")
    return int(number)


def _double(text: str) -> float:
    lower = text.lower()
    with suppress(ValueError, OverflowError):
        if _HEXADECIMAL.fullmatch(lower):
            return float.fromhex(lower)
        if _DECIMAL.fullmatch(lower) and ("inf" in lower or not math.isinf(float(lower))):
            return float(lower)
    raise not_a("a number", text)


def double_text(number: float) -> str:
    """With the fewest digits, and with an exponent if that is below -4 or above 5."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    exact = Decimal(repr(number)).normalize()
    exponent = exact.adjusted()
    return f"{exact:f}" if -4 <= exponent < 6 else f"{exact.scaleb(-exponent):f}e{exponent:+03}"


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise CelError("invalid UTF-8 in bytes, cannot convert to string") from None


def _boolean(text: str) -> bool:
    if text not in _BOOLEANS:
        raise not_a("a boolean", text)
    return _BOOLEANS[text]


def _message(name: str, fields: dict[str, Any]) -> Any:
    short = name.removeprefix("google.protobuf.")
    if short in _WRAPPERS:
        return None if "null_value" in fields else next(iter(fields.values()), _WRAPPERS[short])
    seconds, nanos = fields.get("seconds", 0), fields.get("nanos", 0)
    if short not in ("Duration", "Timestamp") or {type(seconds), type(nanos)} != {int}:
        raise not_a("a message that can be made", name)
    return (times.duration if short == "Duration" else times.timestamp)(seconds * 10**9 + nanos)


define("dyn", [object], lambda value: value, is_linear=False)
define("type", [object], lambda value: Type(type_name(value)), 1, is_linear=False)
define("int", [(int, Uint)], lambda number: as_int(int(number)))
define("int", [float], lambda number: as_int(_truncated(number, -(2.0**63))))
define("int", [str], lambda text: as_int(_whole(text, "+-")), 1)
define("uint", [(int, Uint)], as_uint)
define("uint", [float], lambda number: as_uint(_truncated(number, -5e-324)))
define("uint", [str], lambda text: as_uint(_whole(text, "")), 1)
define("double", [(int, Uint, float)], float)
define("double", [str], _double, 2)
define("string", [(int, Uint, str)], str)
define("string", [bool], lambda value: str(value).lower())
define("string", [float], double_text, 4)
define("string", [bytes], _decoded)
define("bytes", [bytes], bytes)
define("bytes", [str], str.encode)
define("bool", [bool], bool)
define("bool", [str], _boolean)
define(syntax.MESSAGE, [str, MAPS], _message, 2)
