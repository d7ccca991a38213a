"""Checks a handwritten manifest against the Kubernetes client's description of its kind."""

from functools import cache
from typing import Any

from scheduler.kube.deferral import generated_model
from scheduler.memory.server import Manifest
from scheduler.offline.reading.names import require_dns_label, require_labels
from scheduler.text.spelling import did_you_mean

# The description calls quantities strings, but a number will do.
_QUANTITIES = {
    "allocatable",
    "allocatedResources",
    "capacity",
    "default",
    "defaultRequest",
    "divisor",
    "hard",
    "limits",
    "max",
    "maxLimitRequestRatio",
    "maximumVolumeSize",
    "min",
    "overhead",
    "podFixed",
    "requests",
    "sizeLimit",
    "used",
}
_LABELS = (".labels", ".matchLabels", ".nodeSelector", ".selector")
_NAMED_BY_DNS_LABEL = ("V1Container", "V1Volume")
_SCALARS = {"str": str, "datetime": str, "int": int, "bool": bool}
_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "a map"}
# Nothing in these bears on scheduling, so a fault there is not ours to refuse.
_UNCHECKED = {"args", "command", "env", "envFrom", "managedFields", "securityContext"}


def checked(manifest: Manifest, unknown_fields: list[str]) -> Manifest:
    """The manifest without its nulls, which mean "absent". A wrong type is a ValueError."""
    described = f"V1{manifest['kind']}"
    group = manifest.get("apiVersion", "").rpartition("/")[0]
    # The kinds of devices have a check of their own, which knows the newest fields.
    is_custom = group == "resource.k8s.io" or ("." in group and not group.endswith(".k8s.io"))
    if is_custom or not generated_model(described):
        metadata = _check(
            manifest.get("metadata") or {}, "V1ObjectMeta", "metadata", unknown_fields
        )
        return {**manifest, "metadata": metadata}
    result: Manifest = _check(manifest, described, "", unknown_fields)
    return result


@cache
def _fields(model: str) -> dict[str, str]:
    described = generated_model(model)
    return {described.attribute_map[name]: kind for name, kind in described.openapi_types.items()}


def _check(value: Any, kind: str, path: str, unknown: list[str], is_quantity: bool = False) -> Any:
    if kind in _SCALARS:
        if not (is_quantity and type(value) in (int, float)):
            _require(value, _SCALARS[kind], path)
        return value
    if kind.startswith("list["):
        _require(value, list, path)
        return [
            _check(item, kind[len("list[") : -1], f"{path}[{index}]", unknown)
            for index, item in enumerate(value)
            if item is not None
        ]
    if kind.startswith("dict(str, "):
        _require(value, dict, path)
        inner = kind[len("dict(str, ") : -1]
        empty = 0 if is_quantity else ""
        entries = {
            key: _check(
                empty if item is None else item, inner, f"{path}.{key}", unknown, is_quantity
            )
            for key, item in value.items()
        }
        if path.endswith(_LABELS):
            require_labels(entries, path)
        return entries
    if not generated_model(kind):
        return value
    _require(value, dict, path)
    fields, result = _fields(kind), {}
    for key, item in value.items():
        inner = f"{path}.{key}".lstrip(".")
        if key not in fields:
            unknown.append(f"{inner} is not a field that Berth knows{did_you_mean(key, fields)}")
            result[key] = item
        elif item is not None and key not in _UNCHECKED:
            result[key] = _check(item, fields[key], inner, unknown, key in _QUANTITIES)
    if kind in _NAMED_BY_DNS_LABEL and "name" in result:
        require_dns_label(result["name"], f"{path}.name")
    return result


def _require(value: object, wanted: type, path: str) -> None:
    if type(value) is not wanted:
        found = _NAMES.get(type(value), "a number")
        advice = "; put it in quotes" if wanted is str and type(value) in (bool, int, float) else ""
        raise ValueError(f"{path} must be {_NAMES[wanted]}, not {found}{advice}")
