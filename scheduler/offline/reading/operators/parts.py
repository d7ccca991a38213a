"""What the operators have in common: reading a spec, and writing manifests."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec

from scheduler.framework.operator import Operator, Surroundings
from scheduler.memory.server import Manifest, merged
from scheduler.text.spelling import did_you_mean

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=10_000)]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Known(Operator):
    """One of those that Berth comes with."""

    @staticmethod
    def replaces(resource: Manifest) -> list[tuple[str, str]]:
        """The kinds and names of the budgets, and of pods' owners, that go unless it makes them."""
        return []


class Part(msgspec.Struct, rename="camel", kw_only=True):
    """Of a custom resource's spec, with only the fields that bear on scheduling."""

    harmless: ClassVar[str] = ""  # the names of the others


class Metadata(Part):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


def spec_of(resource: Manifest, kind: type[T], around: Surroundings | None = None) -> T:
    """`around` is told of the fields that are not known."""
    try:
        spec = msgspec.convert(resource.get("spec", {}), kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise ValueError(f"spec{path.rstrip('`')}: {problem}") from None
    if around:
        for complaint in _unknown(resource.get("spec", {}), spec, "spec"):
            around.unjudged(complaint)
    return spec


def _unknown(given: Any, read: object, path: str) -> Iterator[str]:
    if isinstance(read, list):
        for index, pair in enumerate(zip(given, read, strict=True)):
            yield from _unknown(*pair, f"{path}[{index}]")
    elif isinstance(read, Part):
        fields = dict(zip(read.__struct_encode_fields__, read.__struct_fields__, strict=True))
        for name, value in given.items():
            if name in fields:
                yield from _unknown(value, getattr(read, fields[name]), f"{path}.{name}")
            elif name not in (harmless := read.harmless.split()):
                advice = did_you_mean(name, [*fields, *harmless])
                yield f"{path}.{name} is not a field that Berth knows{advice}"


def standard_labels(name: str, instance: str, manager: str, **more: str) -> dict[str, str]:
    labels = {"name": name, "instance": instance, "managed-by": manager} | more
    return {f"app.kubernetes.io/{key.replace('_', '-')}": value for key, value in labels.items()}


def pod(name: str, labels: Mapping[str, str], spec: Manifest, **metadata: Any) -> Manifest:
    metadata |= {"name": name, "labels": dict(labels)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def claim(name: str, spec: Manifest) -> Manifest:
    spec = {"accessModes": ["ReadWriteOnce"], **spec}
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def mounted(volume: str, claim_name: str) -> Manifest:
    return {"name": volume, "persistentVolumeClaim": {"claimName": claim_name}}


def budget(name: str, labels: Mapping[str, str], **spec: Any) -> Manifest:
    spec = {"selector": {"matchLabels": dict(labels)}, **spec}
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return {**head, "metadata": {"name": name}, "spec": spec}


def only_on_nodes(affinity: Manifest | None, requirement: Manifest) -> Manifest:
    """The affinity, with one more requirement in each of its required terms."""
    given = (affinity or {}).get("nodeAffinity", {}).get(REQUIRED, {}).get("nodeSelectorTerms")
    terms = [
        {**term, "matchExpressions": [*term.get("matchExpressions", ()), requirement]}
        for term in given or [{}]
    ]
    narrowed: Manifest = merged(
        affinity, {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    )
    return narrowed
