"""What the operators have in common: reading a spec, and writing manifests."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from scheduler.memory.server import Manifest, merged

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=10_000)]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Part(msgspec.Struct, rename="camel", kw_only=True):
    """Of a custom resource's spec, with only the fields that bear on scheduling."""


class Metadata(Part):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


def spec_of(resource: Manifest, kind: type[T]) -> T:
    try:
        return msgspec.convert(resource.get("spec", {}), kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise ValueError(f"spec{path.rstrip('`')}: {problem}") from None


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
