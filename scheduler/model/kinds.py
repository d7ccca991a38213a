"""Where the API serves a kind, and how its objects are decoded."""

from functools import lru_cache
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Raw

from scheduler.model.wire import Object, Wire

Kind = type[Object]
AnyObject = TypeVar("AnyObject", bound=Object)


class BadObject(ValueError):
    """Says which object, which field and why."""


class _Identity(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Identified(Wire):
    metadata: _Identity


_identified = msgspec.json.Decoder(_Identified)


def identify(raw: bytes | Raw) -> Object:
    """Name, UID and version alone, even of an object that is otherwise unreadable."""
    try:
        meta = _identified.decode(raw).metadata
    except (ValueError, RecursionError):
        meta = _Identity()
    return Object(meta.name, meta.namespace, meta.uid, meta.resource_version)


def decode(kind: type[AnyObject], raw: bytes | Raw) -> AnyObject:
    try:
        return kind.decode(raw)
    except Exception as error:  # a plugin's kind may have a `decode` of its own
        raise BadObject(f"{kind.kind} {identify(raw).key or '(unnamed)'}: {error}") from None


def may_be_missing(kind: Kind) -> bool:
    return kind.optional or kind.is_custom


def qualified(api_version: str, kind: str) -> str:
    """Such as `Pod` or `StatefulSet.apps`. Two groups may each have a kind of one name."""
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if group else kind


@lru_cache(maxsize=1024)
def collection_path(kind: Kind, namespace: str = "") -> str:
    """Of its objects in one namespace, or in all."""
    root = "/api/v1" if kind.api_version == "v1" else f"/apis/{kind.api_version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if kind.namespaced and namespace else ""
    return f"{root}{scope}/{kind.plural}"


def other_paths(kind: Kind) -> list[str]:
    """Where else a server may have its objects, in the order in which to try them."""
    group = kind.api_version.partition("/")[0]
    return [f"/apis/{group}/{version}/{kind.plural}" for version in kind.other_versions]


def object_path(kind: Kind, namespace: str, name: str) -> str:
    return f"{collection_path(kind, namespace)}/{quote(name, safe='')}"


def path_of(target: Object) -> str:
    return object_path(type(target), target.namespace, target.name)
