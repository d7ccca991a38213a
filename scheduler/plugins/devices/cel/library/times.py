"""Durations and timestamps."""

import re
import zoneinfo
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import cache, partial

from scheduler.plugins.devices.cel.functions import define, not_a
from scheduler.plugins.devices.cel.values import CelError, Duration, Timestamp, as_int, charge

_SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FIRST_SECOND, _LAST_SECOND = -62135596800, 253402300799  # of the years 1 to 9999
_CYCLE = timedelta(days=146097)  # 400 years, after which the calendar repeats
_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6}
_UNITS |= {"s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_PART = re.compile(rf"(?=\.?\d)0*(\d{{0,20}})(?:\.(\d{{0,20}})\d*)?({'|'.join(_UNITS)})", re.A)
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:\d\d)", re.A)
_OFFSET = re.compile(r"([+-]?)(\d{1,4}):(\d{1,4})", re.A)
_FIELDS: dict[str, Callable[[datetime], int]] = {
    "FullYear": lambda time: time.year,
    "Month": lambda time: time.month - 1,
    "DayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "DayOfMonth": lambda time: time.day - 1,
    "Date": lambda time: time.day,
    "DayOfWeek": lambda time: time.isoweekday() % 7,
    "Hours": lambda time: time.hour,
    "Minutes": lambda time: time.minute,
    "Seconds": lambda time: time.second,
    "Milliseconds": lambda time: time.microsecond // 1000,
}
_zones = cache(zoneinfo.available_timezones)


def duration(nanoseconds: int) -> Duration:
    return Duration(as_int(nanoseconds))


def timestamp(nanoseconds: int) -> Timestamp:
    if not FIRST_SECOND <= nanoseconds // _SECOND <= _LAST_SECOND:
        raise CelError("timestamp overflow")
    return Timestamp(nanoseconds)


def _parse_duration(text: str) -> Duration:
    charge(len(text))
    at, total = int(text[:1] in ("+", "-")), 0
    if text[at:] == "0":
        return Duration(0)
    while part := _PART.match(text, at):
        whole, fraction, unit = part.groups("")
        total += int(whole + fraction or "0") * _UNITS[unit] // 10 ** len(fraction)
        if (at := part.end()) == len(text):
            return duration(-total if text[0] == "-" else total)
    raise not_a("a duration such as 1h30m", text)


def _parse_timestamp(text: str) -> Timestamp:
    found = _TIME.fullmatch(text)
    whole, fraction, offset = found.groups("") if found else ("", "", "")
    try:
        seconds = (datetime.fromisoformat(whole + offset) - _EPOCH) // timedelta(seconds=1)
    except ValueError:
        raise not_a("a time such as 2030-01-31T08:00:00Z", text) from None
    return timestamp(seconds * _SECOND + int(fraction[:9].ljust(9, "0")))


def _read(field: str, time: Timestamp, zone: str = "UTC") -> int:
    shift = timedelta()
    place: tzinfo = UTC
    if offset := _OFFSET.fullmatch(zone):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3])) * int(f"{offset[1]}1")
    elif zone not in ("", "UTC", "Local"):
        charge(100)
        if zone not in _zones():
            raise not_a("a time zone", zone)
        place = zoneinfo.ZoneInfo(zone)
    utc = _in_utc(time)
    cycles = (utc.year < 400) - (utc.year > 9600)  # a zone's date may lie beyond Python's years
    local = (utc + cycles * _CYCLE + shift).astimezone(place)
    return _FIELDS[field](local) - (400 * cycles if field == "FullYear" else 0)


def _in_utc(time: Timestamp) -> datetime:
    return _EPOCH + timedelta(microseconds=time.nanoseconds // 1000)


def _timestamp_text(time: Timestamp) -> str:
    fraction = f".{time.nanoseconds % _SECOND:09}".rstrip("0").rstrip(".")
    return f"{_in_utc(time).isoformat()[:19]}{fraction}Z"


def _duration_text(span: Duration) -> str:
    return f"{Decimal(repr(span.nanoseconds / _SECOND)).normalize():f}s"


def _duration_field(name: str, unit: str) -> None:
    define(f".get{name}", [Duration], lambda span: int(span.nanoseconds / _UNITS[unit]))


define("duration", [str], _parse_duration, 2)
define("duration", [Duration], lambda span: span)
define("duration", [int], duration)
define("timestamp", [str], _parse_timestamp, 5)
define("timestamp", [Timestamp], lambda time: time)
define("timestamp", [int], lambda seconds: timestamp(seconds * _SECOND))
define("int", [Duration], lambda span: span.nanoseconds)
define("int", [Timestamp], lambda time: time.nanoseconds // _SECOND)
define("string", [Duration], _duration_text, 3)
define("string", [Timestamp], _timestamp_text, 6)
define("+", [Duration, Duration], lambda a, b: duration(a.nanoseconds + b.nanoseconds))
define("+", [Duration, Timestamp], lambda a, b: timestamp(a.nanoseconds + b.nanoseconds))
define("+", [Timestamp, Duration], lambda a, b: timestamp(a.nanoseconds + b.nanoseconds))
define("-", [Duration, Duration], lambda a, b: duration(a.nanoseconds - b.nanoseconds))
define("-", [Timestamp, Timestamp], lambda a, b: duration(a.nanoseconds - b.nanoseconds))
define("-", [Timestamp, Duration], lambda a, b: timestamp(a.nanoseconds - b.nanoseconds))
for _name in _FIELDS:
    define(f".get{_name}", [Timestamp], partial(_read, _name), 6)
    define(f".get{_name}", [Timestamp, str], partial(_read, _name), 8)
for _name, _unit in {"Hours": "h", "Minutes": "m", "Seconds": "s", "Milliseconds": "ms"}.items():
    _duration_field(_name, _unit)
