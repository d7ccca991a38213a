"""`format.dns1123Label().validate(text)` and the other named formats.

A text gets as many complaints as Kubernetes has for it, in fewer words.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial

from scheduler.plugins.devices.cel.functions import define, succeeds
from scheduler.plugins.devices.cel.library.network import request_uri
from scheduler.plugins.devices.cel.values import NONE, Opaque, Optional, charge

_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = "[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"
_UUID = "(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_BASE64 = "(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:.\d+)?(?:z|[+-]\d\d:\d\d)"
Check = Callable[[str], list[str]]


@dataclass(frozen=True, slots=True)
class Format(Opaque):
    type_name = "kubernetes.NamedFormat"
    name: str


def _fits(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text, re.ASCII) is not None


def _name(pattern: str, longest: int, what: str, text: str) -> list[str]:
    too_long = [f"must be no more than {longest} characters"] * (len(text.encode()) > longest)
    return too_long + [f"must be {what}"] * (not _fits(pattern, text))


def _as_prefix(check: Check) -> Check:
    """The start of a generated name may end in a dash."""
    return lambda text: check(text[:-2] + "a" if len(text) > 1 and text[-1] == "-" else text)


def _qualified_name(text: str) -> list[str]:
    *prefixes, name = text.split("/")
    if len(prefixes) > 1:
        return ["must be a name with an optional prefix and '/'"]
    complaints = []
    for prefix in prefixes:
        complaints += _subdomain(prefix) if prefix else ["prefix part must be non-empty"]
    complaints += ["name part must be non-empty"] * (not name)
    return complaints + _name(_WORD, 63, "a qualified name", name)


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(re.sub("^0000", "2000", text))
    except ValueError:
        return False
    return _fits(r"\d{4}-\d\d-\d\d", text)


def _is_datetime(text: str) -> bool:
    day, clock, *_ = *text.lower().split("t"), ""
    return _is_date(day) and _fits(_CLOCK, clock)


def _unless(holds: Callable[[str], bool], complaint: str) -> Check:
    return lambda text: [] if holds(text) else [complaint]


_label = partial(_name, _LABEL, 63, "a lowercase RFC 1123 label")
_subdomain = partial(_name, _SUBDOMAIN, 253, "a lowercase RFC 1123 subdomain")
_strict_label = partial(_name, f"(?=[a-z]){_LABEL}", 63, "a DNS-1035 label")
_CHECKS: dict[str, Check] = {
    "dns1123Label": _label,
    "dns1123Subdomain": _subdomain,
    "dns1035Label": _strict_label,
    "dns1123LabelPrefix": _as_prefix(_label),
    "dns1123SubdomainPrefix": _as_prefix(_subdomain),
    "dns1035LabelPrefix": _as_prefix(_strict_label),
    "qualifiedName": _qualified_name,
    "labelValue": partial(_name, f"(?:{_WORD})?", 63, "a valid label value"),
    "uri": _unless(succeeds(request_uri), "invalid URI for request"),
    "uuid": _unless(partial(_fits, _UUID), "does not match the UUID format"),
    "byte": _unless(partial(_fits, _BASE64), "invalid base64"),
    "date": _unless(_is_date, "invalid date"),
    "datetime": _unless(_is_datetime, "invalid datetime"),
}


def _validate(named: Format, text: str) -> Optional:
    charge(5 + len(text) / 2)
    complaints = _CHECKS[named.name](text)
    return Optional(complaints) if complaints else NONE


define(".validate", [Format, str], _validate)
define("format.named", [str], lambda name: Optional(Format(name)) if name in _CHECKS else NONE, 1)
for _each in _CHECKS:
    define(f"format.{_each}", [], partial(Format, _each))
