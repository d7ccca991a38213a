"""What a pod or a claim asks for, as quotas and limit ranges see it. Amounts are in thousandths."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from scheduler.memory.server import Json
from scheduler.model.quantity import Quantity, millis
from scheduler.model.requests import Millis, WireContainer, WireResources, add, sum_of
from scheduler.model.storage import Claim
from scheduler.model.wire import Wire
from scheduler.offline.records import amount

ATTRIBUTES_CLASS = "VolumeAttributesClass"  # the only scope that a claim can be in


class Part(NamedTuple):
    type: str  # as a LimitRange names it
    name: str
    requests: Millis
    limits: Millis


class Demand(NamedTuple):
    parts: tuple[Part, ...]
    charges: Millis  # by the names that quotas use
    scopes: Mapping[str, str]  # those that it is in, with a value if the scope has any
    unspecified: frozenset[str] = frozenset()  # a quota that counts one of these refuses it


def in_words(name: str, milli: int) -> str:
    resource = name.rpartition(".")[2] if name.startswith(("requests.", "limits.")) else name
    resource = "storage" if name.endswith("/requests.storage") else resource
    return amount(resource, milli if resource == "cpu" else -(-milli // 1000))


def of_claim(claim: Claim) -> Demand:
    size = claim.size * 1000
    charges = {"persistentvolumeclaims": 1000, "requests.storage": size}
    charges |= {
        f"{claim.storage_class}.storageclass.storage.k8s.io/{k}": n for k, n in charges.items()
    }
    charges["count/persistentvolumeclaims"] = 1000
    tier, sizes = claim.demand.attributes_class, {"storage": size}
    part = Part(Claim.kind, "the claim", sizes, sizes)
    return Demand((part,), charges, {ATTRIBUTES_CLASS: tier} if tier else {})


def of_pod(json: Json, has_finished: bool = False) -> Demand:
    demand = _of_spec(msgspec.json.encode(_pod.decode(json).spec))
    return demand._replace(charges={"count/pods": 1000}) if has_finished else demand


class _Resources(WireResources):
    limits: dict[str, Quantity] | None = None


class _Container(Wire):
    name: str = ""
    resources: _Resources | None = None
    restart_policy: str | None = None


class _Spec(Wire):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: _Resources | None = None
    overhead: dict[str, Quantity] | None = None
    priority_class_name: str | None = None
    active_deadline_seconds: int | None = None
    affinity: dict[str, dict[str, Any] | None] | None = None


class _Pod(Wire):
    spec: _Spec


_pod = msgspec.json.Decoder(_Pod)


@lru_cache(maxsize=4096)
def _of_spec(json: bytes) -> Demand:
    spec = msgspec.json.decode(json, type=_Spec)
    containers = [
        Part("Container", f"container {each.name}", *_amounts(each.resources))
        for each in (*(spec.init_containers or ()), *(spec.containers or ()))
    ]
    own_requests, own_limits = _amounts(spec.resources)
    whole = Part(
        "Pod",
        "the pod",
        _total(spec, "requests") | own_requests,
        _total(spec, "limits") | own_limits,
    )
    overhead = millis(spec.overhead or {}, "spec.overhead")
    requests = add(dict(whole.requests), overhead)
    charges = {"pods": 1000, "count/pods": 1000}
    charges |= {name: n for name, n in requests.items() if "/" not in name}
    charges |= {f"requests.{name}": n for name, n in requests.items()}
    charges |= {f"limits.{k}": n + overhead.get(k, 0) for k, n in whole.limits.items()}
    unspecified = () if own_requests or own_limits else _unspecified(containers)
    return Demand((*containers, whole), charges, _scopes(spec, whole), frozenset(unspecified))


def _amounts(given: _Resources | None) -> tuple[Millis, Millis]:
    requests, limits = (given.requests, given.limits) if given else (None, None)
    return millis(requests or {}, "resources.requests"), millis(limits or {}, "resources.limits")


def _total(spec: _Spec, side: str) -> Millis:
    def asking(listed: list[_Container] | None) -> list[WireContainer]:
        return [
            WireContainer(
                resources=WireResources(getattr(each.resources, side, None)),
                restart_policy=each.restart_policy,
            )
            for each in listed or ()
        ]

    return sum_of(asking(spec.containers), asking(spec.init_containers), {})


def _unspecified(containers: list[Part]) -> Iterator[str]:
    for resource in ("cpu", "memory"):
        if any(resource not in each.requests for each in containers):
            yield from (resource, f"requests.{resource}")
        if any(resource not in each.limits for each in containers):
            yield f"limits.{resource}"


def _scopes(spec: _Spec, whole: Part) -> dict[str, str]:
    asks = any(side.get(name) for side in whole[2:] for name in ("cpu", "memory"))
    scopes = {"NotBestEffort" if asks else "BestEffort": ""}
    scopes["NotTerminating" if spec.active_deadline_seconds is None else "Terminating"] = ""
    if spec.priority_class_name:
        scopes["PriorityClass"] = spec.priority_class_name
    sides = ((spec.affinity or {}).get(side) or {} for side in ("podAffinity", "podAntiAffinity"))
    listed = (term for side in sides for terms in side.values() for term in terms or ())
    for term in (each.get("podAffinityTerm", each) for each in listed):
        if term.get("namespaces") or term.get("namespaceSelector") is not None:
            scopes["CrossNamespacePodAffinity"] = ""
    return scopes
