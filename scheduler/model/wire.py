"""What the JSON of every kind has in common."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import ClassVar, Concatenate, ParamSpec, Self, TypeVar

import msgspec
from msgspec import Raw

T = TypeVar("T")
P = ParamSpec("P")
LONG = 4096  # bytes of JSON
NULL = Raw(b"null")
NOTHING: Mapping[str, str] = MappingProxyType({})
_texts = msgspec.json.Decoder(dict[str, str | None] | None)


class Wire(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    """A part of an object as the API server sends it, with only the fields that are used."""


class Value(msgspec.Struct, frozen=True, gc=False):
    """A part that is kept just as it was sent."""


@lru_cache(maxsize=16384)
def intern(text: str) -> str:
    """One copy of a string that recurs. `sys.intern` never frees any on Python 3.12."""
    return text


def recurring(
    maxsize: int,
) -> Callable[[Callable[Concatenate[bytes, P], T]], Callable[Concatenate[bytes, P], T]]:
    """Like `lru_cache`, for a parser. It passes over long input, which could fill the memory."""

    def decorate(parse: Callable[Concatenate[bytes, P], T]) -> Callable[Concatenate[bytes, P], T]:
        cached: Callable[..., T] = lru_cache(maxsize)(parse)
        return lambda raw, /, *more, **named: (parse if len(raw) > LONG else cached)(
            raw, *more, **named
        )

    return decorate


class Owner(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Wire):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: Raw = NULL
    annotations: Raw = NULL
    owner_references: list[Owner] | None = None

    def identity(self) -> tuple[str, str, str, str]:
        return self.name, intern(self.namespace), self.uid, self.resource_version

    def controller(self) -> Owner | None:
        for owner in self.owner_references or ():
            if owner.controller:
                return owner
        return None


class _Named(Wire):
    metadata: Metadata


_named = msgspec.json.Decoder(_Named)


def metadata_of(raw: bytes | Raw) -> Metadata:
    return _named.decode(raw).metadata


def recency(version: str) -> tuple[int, str]:
    """Resource versions are numbers of any length."""
    return len(version), version


def under(parent: str, names: str) -> tuple[str, ...]:
    """Dotted paths for `Object.fields`, from names with spaces between them."""
    return tuple(f"{parent}.{name}" for name in names.split())


class Object(msgspec.Struct, frozen=True, gc=False):
    """Each subclass declares a kind: where the API serves it, and what Berth keeps of it."""

    api_version: ClassVar[str]
    other_versions: ClassVar[tuple[str, ...]] = ()  # of its group, for a server that lacks that
    kind: ClassVar[str]
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = True
    optional: ClassVar[bool] = False  # it counts as empty if the server lacks or forbids it
    is_custom: ClassVar[bool] = False  # it counts as empty if the server lacks it
    # What a snapshot keeps beside the metadata, as dotted paths that pass through lists.
    fields: ClassVar[tuple[str, ...]] = ()

    name: str
    namespace: str
    uid: str
    version: str

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        return cls(*metadata_of(raw).identity())

    @property
    def recency(self) -> tuple[int, str]:
        """Orders objects by their last write."""
        return recency(self.version)

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone outside namespaces."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def text_map(raw: bytes | Raw, field: str = "metadata.annotations") -> Mapping[str, str]:
    texts = part(_texts, raw, field)
    return {key: value or "" for key, value in texts.items()} if texts else NOTHING


@recurring(4096)
def shared_labels(raw: bytes) -> tuple[bytes, Mapping[str, str]]:
    """One copy of a set of labels for all the replicas that carry it, and a key for it."""
    labels = text_map(raw, "metadata.labels")
    return raw, {intern(key): intern(value) for key, value in labels.items()}


def part(decoder: "msgspec.json.Decoder[T]", raw: bytes | Raw, field: str) -> T:
    """Decodes a field that was left raw, naming it in any error."""
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError as error:
        raise ValueError(f"{field}: {error}") from None
