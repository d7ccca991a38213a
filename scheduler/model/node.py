"""Nodes, their taints, and the tolerations that answer them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Self

import msgspec
from msgspec import Raw

from scheduler.model.quantity import Quantity, amounts
from scheduler.model.wire import (
    NULL,
    Metadata,
    Object,
    Value,
    Wire,
    intern,
    part,
    shared_labels,
    text_map,
    under,
)

HOSTNAME = "kubernetes.io/hostname"  # a label's key
ZONE = "topology.kubernetes.io/zone"  # a label's key
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
TOLERATION_OPERATORS = frozenset({"", "Equal", "Exists", "Gt", "Lt"})
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(Value, frozen=True):
    key: str
    value: str = ""
    effect: str = "NoSchedule"

    @property
    def is_hard(self) -> bool:
        """An effect that is unknown here is taken to forbid."""
        return self.effect != "PreferNoSchedule"


class Toleration(Value, frozen=True, cache_hash=True, rename="camel"):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        if self.operator in ("Gt", "Lt"):
            bound, value = _int64(self.value), _int64(taint.value)
            if bound is None or value is None:
                return False
            return value > bound if self.operator == "Gt" else value < bound
        return self.operator == "Exists"


def _int64(text: str) -> int | None:
    """Stricter than a node selector's: no plus sign, and no leading zero."""
    return int(text) if _PLAIN_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


CORDON = Taint("node.kubernetes.io/unschedulable")  # the taint that a cordon amounts to
UNREACHABLE = Taint("node.kubernetes.io/unreachable")


class Node(Object, frozen=True):
    api_version = "v1"
    kind = "Node"
    plural = "nodes"
    namespaced = False
    fields = (
        *under("spec", "taints unschedulable"),
        *under("status", "allocatable capacity images conditions.type conditions.status"),
        "status.declaredFeatures",
    )
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    cordoned: bool
    ready: bool
    allocatable: Mapping[str, int]
    images: Mapping[str, int]
    features: frozenset[str]  # that its kubelet declares
    raw_annotations: bytes

    @property
    def annotations(self) -> Mapping[str, str]:
        return text_map(self.raw_annotations)

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = _node.decode(raw)
        spec, status = wire.spec or _Spec(), wire.status or _Status()
        return cls(
            *wire.metadata.identity(),
            labels=shared_labels(bytes(wire.metadata.labels))[1],
            taints=spec.taints or (),
            cordoned=bool(spec.unschedulable),
            ready=_Condition("Ready", "True") in (status.conditions or ()),
            allocatable=_allocatable(bytes(status.allocatable)),
            images=_image_sizes(bytes(status.images)),
            features=_shared_features(status.declared_features or ()),
            raw_annotations=bytes(wire.metadata.annotations),
        )


class _Condition(Wire):
    type: str = ""
    status: str = ""


class _Image(Wire):
    names: list[str] | None = None
    size_bytes: int = 0


class _Spec(Wire):
    taints: tuple[Taint, ...] | None = None
    unschedulable: bool | None = None


class _Status(Wire):
    allocatable: Raw = NULL
    conditions: list[_Condition] | None = None
    images: Raw = NULL
    declared_features: tuple[str, ...] | None = None


class _Node(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None


_node = msgspec.json.Decoder(_Node)
_quantities = msgspec.json.Decoder(dict[str, Quantity] | None)
_images = msgspec.json.Decoder(list[_Image] | None)
_shared_features = lru_cache(maxsize=64)(frozenset[str])


@lru_cache(maxsize=256)
def _allocatable(raw: bytes) -> Mapping[str, int]:
    quantities = part(_quantities, raw, "status.allocatable")
    return amounts(quantities or {}, "status.allocatable")


@lru_cache(maxsize=64)
def _image_sizes(raw: bytes) -> Mapping[str, int]:
    images = part(_images, raw, "status.images") or ()
    return {intern(name): image.size_bytes for image in images for name in image.names or ()}
