"""The names and labels that an API server accepts."""

import re
from collections.abc import Mapping

_WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(r"[a-z0-9][-a-z0-9]{0,62}+(?<!-)")
_SUBDOMAIN = re.compile(rf"{_WORD}(\.{_WORD})*")
_LABEL_PART = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?")
_NAMED_BY_DNS_LABEL = ("Namespace", "Service", "StatefulSet")
_ENDS = "with a letter or digit at each end"


def require_object_name(kind: str, name: str) -> None:
    if _DNS_LABEL.fullmatch(name):  # which suits every kind
        return
    if kind in _NAMED_BY_DNS_LABEL:
        require_dns_label(name, "metadata.name")
    elif kind == "PodDisruptionBudget":  # which only has to fit in a URL's path
        _require(name, not ({*name} & {*"/%"}) and name not in (".", ".."), "metadata.name", "")
    else:
        folded = name.lower() if kind == "CSIDriver" else name
        advice = f"at most 253 of a-z, 0-9, - and ., {_ENDS}"
        _require(name, _is_subdomain(folded), "metadata.name", advice)


def require_dns_label(name: str, field: str) -> None:
    if not _DNS_LABEL.fullmatch(name):
        _require(name, False, field, f"at most 63 of a-z, 0-9 and -, {_ENDS}")


def require_labels(labels: Mapping[str, str], field: str) -> None:
    advice = f"at most 63 of A-Z, a-z, 0-9, -, _ and ., {_ENDS}"
    for key, value in labels.items():
        prefix, slash, name = key.rpartition("/")
        is_valid = _is_label_part(name) and (not slash or _is_subdomain(prefix))
        _require(key, is_valid, f"a key of {field}", f"{advice}, perhaps after a domain and a /")
        _require(value, not value or _is_label_part(value), f"{field}.{key}", advice)


def _is_subdomain(name: str) -> bool:
    return len(name) <= 253 and bool(_SUBDOMAIN.fullmatch(name))


def _is_label_part(text: str) -> bool:
    return len(text) <= 63 and bool(_LABEL_PART.fullmatch(text))


def _require(text: str, is_valid: bool, field: str, advice: str) -> None:
    if not is_valid:
        cure = f"; use {advice}" if advice else ""
        raise ValueError(f"{field} is {text[:80]!r}, which the API server would refuse{cure}")
