"""The objects that have been read, by kind and name."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from scheduler.model import KINDS, Object, decode, identify

Manifest = dict[str, Any]
AnyObject = TypeVar("AnyObject", bound=Object)


class Entry(NamedTuple):
    object: Object
    raw: bytes | msgspec.Raw

    def manifest(self) -> Manifest:
        """A copy that may be changed."""
        return msgspec.json.decode(self.raw, type=Manifest)


class Inventory:
    def __init__(self, now: float, namespace: str = "default") -> None:
        self.now = now
        self.namespace = namespace  # of what names none
        self.notes: list[str] = []  # what the reader should know about how it was read
        self.new_pods: list[str] = []  # the keys of the pods that no API server has seen
        self.changed: list[Object] = []  # by `create`; whoever follows them empties the list
        self._noted: set[str] = set()
        self._entries: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._serial = itertools.count(1)
        self._timestamp = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._manifests: dict[str, list[Manifest]] = {}

    def put(self, kind: str, raw: bytes | msgspec.Raw) -> Object:
        """Add an object as the API server holds it, in place of any namesake. Raises BadObject."""
        found = decode(kind, raw) if kind in KINDS else identify(raw)
        self._entries[kind][found.key] = Entry(found, raw)
        self._manifests.pop(kind, None)
        return found

    def create(self, manifest: Manifest) -> Object:
        """Add or change an object. A new one gets a UID and a time, as from an API server."""
        metadata = manifest["metadata"]
        # The same on every run, and unlike those that an earlier run put in a snapshot.
        identity = f"{manifest['kind']}/{metadata.get('namespace')}/{metadata['name']}"
        metadata.setdefault("uid", f"{next(self._serial):08}-{zlib.crc32(identity.encode()):08x}")
        metadata.setdefault("creationTimestamp", self._timestamp)
        metadata.pop("resourceVersion", None)
        self.changed.append(self.put(manifest["kind"], msgspec.json.encode(manifest)))
        return self.changed[-1]

    def remove(self, kind: str, key: str) -> None:
        self._entries[kind].pop(key, None)
        self._manifests.pop(kind, None)

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.notes.append(text)

    def has(self, kind: str, key: str) -> bool:
        return key in self._entries[kind]

    def get(self, kind: type[AnyObject], key: str) -> AnyObject | None:
        entry = self._entries[kind.kind].get(key)
        return cast(AnyObject, entry.object) if entry else None

    def all(self, kind: type[AnyObject]) -> list[AnyObject]:
        return [cast(AnyObject, entry.object) for entry in self._entries[kind.kind].values()]

    def entries(self, kind: str) -> Iterator[Entry]:
        return iter(self._entries[kind].values())

    def manifest(self, target: Object) -> Manifest:
        """A copy that may be changed, and created again."""
        return {**self._entries[target.kind][target.key].manifest(), "kind": target.kind}

    def manifests(self, kind: str) -> list[Manifest]:
        """Of a kind with few objects. Not to be changed."""
        if kind not in self._manifests:
            self._manifests[kind] = [entry.manifest() for entry in self.entries(kind)]
        return self._manifests[kind]
