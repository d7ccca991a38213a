"""Comparing pod templates, of which one may be handwritten and the other stored."""

import zlib
from contextlib import suppress
from typing import Any

import msgspec

from scheduler.memory.server import Json, Manifest
from scheduler.model import Pod
from scheduler.model.quantity import thousandths
from scheduler.model.resource import select, selection

# Stands in for the parts of a template that Berth does not keep. At 32 bits it tells no more about
# them than the pod-template-hash label does.
DIGEST = "berth.scheduler/template-digest"
TEMPLATE_FIELDS = ("metadata.labels", *(path for path in Pod.fields if path.startswith("spec.")))

_SERVER_DEFAULTS = {
    "apiVersion": "v1",
    "defaultMode": 0o644,
    "divisor": "0",
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "path": "/",
    "periodSeconds": 10,
    "protocol": "TCP",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
    "volumeMode": "Filesystem",
}
# The server copies the first from serviceAccountName, and `kubectl apply` leaves the second alone.
_NOT_THE_AUTHORS = ("serviceAccount", "kubectl.kubernetes.io/restartedAt")
_QUANTITIES = ("limits", "overhead", "requests", "sizeLimit")


def digest(template: Any) -> str:
    """Equal for two templates that the API server would store alike."""
    return f"{zlib.crc32(msgspec.json.encode(_normal(template), order='sorted')):08x}"


def whole_digest(workload: Manifest) -> str:
    """Of its template as it was before anything was dropped from it."""
    annotations = workload["metadata"].get("annotations") or {}
    return annotations.get(DIGEST) or digest(template_of(workload))


def template_of(workload: Manifest) -> Manifest | None:
    spec = workload.get("spec")
    template = spec.get("template") if isinstance(spec, dict) else None
    return template if template and isinstance(template, dict) else None


def have_same_template(one: Manifest, other: Manifest) -> bool:
    digests = [(whole_digest(w), digest(reduced(template_of(w)))) for w in (one, other)]
    return digests[0] == digests[1]


def reduced(template: Any) -> Any:
    return select(template, selection(TEMPLATE_FIELDS))


def could_have_made(template: Manifest, pod: Manifest) -> bool:
    """Whether the pod has all that the template asks for, beside what admission has added."""
    return _is_within(_normal(reduced(template)), _normal(reduced(pod)))


def _normal(value: Any, is_quantity: bool = False) -> Any:
    """Without defaults and empty values, and with one spelling for each quantity."""
    if isinstance(value, list):
        return [_normal(item) for item in value]
    if not isinstance(value, dict):
        with suppress(ValueError):
            return thousandths(value) if is_quantity else value
        return value
    normal = {}
    for key, given in value.items():
        if key not in _NOT_THE_AUTHORS and given != _default(key, value):
            item = _normal(given, is_quantity or key in _QUANTITIES)
            if item or key == "labelSelector":
                normal[key] = item
    return normal


def _default(key: str, parent: Manifest) -> object:
    if key == "imagePullPolicy":
        name = str(parent.get("image")).rpartition("/")[2]
        is_latest = name.partition("@")[0].endswith(":latest") or ":" not in name
        return "Always" if is_latest else "IfNotPresent"
    if key == "restartPolicy" and "containers" not in parent:
        return None  # on an init container, Always makes a sidecar
    return _SERVER_DEFAULTS.get(key)


def _is_within(part: Any, whole: Any, key: str = "") -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_within(item, whole.get(name), name) for name, item in part.items())
    if isinstance(part, list) and isinstance(whole, list) and key != "values":
        if key == "nodeSelectorTerms" and len(part) != len(whole):  # of which any one will do
            return False
        return all(any(_is_within(item, other) for other in whole) for item in part)
    return bool(part == whole)


class _Metadata(msgspec.Struct, rename="camel"):
    owner_references: list[object] | None = None
    deletion_timestamp: object = None


class _Spec(msgspec.Struct):
    template: msgspec.Raw = msgspec.Raw(b"null")


class _Workload(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _Spec | None = None


def runs_on_its_own(kind: str, json: Json, even_if_bare: bool = False) -> bool:
    """An old snapshot keeps no templates, and a Deployment speaks for its ReplicaSets."""
    workload = msgspec.json.decode(json, type=_Workload)
    has_template = workload.spec and bytes(workload.spec.template) not in (b"null", b"{}")
    needs_one = even_if_bare and kind in ("DaemonSet", "Deployment", "Job")
    is_delegate = kind == "ReplicaSet" and workload.metadata.owner_references
    return bool(
        (has_template or needs_one) and not (is_delegate or workload.metadata.deletion_timestamp)
    )
