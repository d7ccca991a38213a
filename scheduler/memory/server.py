"""Objects in memory, changed as the API server would change them."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from scheduler.model import Kind, Object, Pod, decode
from scheduler.model.kinds import AnyObject, qualified
from scheduler.timestamps import timestamp

K = TypeVar("K")
V = TypeVar("V")
Manifest = dict[str, Any]
Json = bytes | msgspec.Raw
# The lists that a strategic patch merges here, and by which field. It replaces any other.
_MERGE_KEYS = {"conditions": "type", "ownerReferences": "uid", "reservedFor": "uid"}
MADE_UID = re.compile(r"\d{8}-[0-9a-f]{8}")  # as `new_uid` makes them
_VERSION = "resourceVersion"


class Change(NamedTuple):
    item: Object
    json: Json
    deleted: bool = False


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def merged(base: Any, patch: Any, strategic: bool = False) -> Any:
    """A JSON merge patch, or a strategic one, applied to a copy."""
    if not isinstance(patch, Mapping):
        return deepcopy(patch)
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif strategic and key in _MERGE_KEYS:
            result[key] = _merged_list(result.get(key) or [], value, _MERGE_KEYS[key])
        else:
            result[key] = merged(result.get(key), value, strategic)
    return result


def _merged_list(base: list[Manifest], patch: list[Manifest], key: str) -> list[Manifest]:
    items = {item[key]: item for item in base}
    for item in patch:
        if item.get("$patch") == "delete":
            items.pop(item[key], None)
        else:
            items[item[key]] = merged(items.get(item[key]), item)
    return list(items.values())


class ApiServer:
    """A kind is given as its class or by its name, and an object by its key or, in `default`, name.

    Several classes may declare one kind. Each then has its own view of the same objects.
    """

    def __init__(self, kinds: Iterable[Kind], now: float) -> None:
        self.now = now
        self.observers: list[Callable[[Change], None]] = []
        # Each gets a pod before and after a change, and after the undoing of one.
        self.pod_indexes: list[Callable[[Pod | None, Pod | None], None]] = []
        self.on_undo: Callable[[Callable[[], object]], None] = lambda _: None  # a trial's log
        # Each gets an object before and after a `write`, and may raise Refused.
        self.validators: dict[Kind, Callable[[Manifest, Manifest], None]] = {}
        self._objects: dict[Kind, dict[str, Any]] = {kind: {} for kind in kinds}
        self._views: dict[Kind | str, list[Kind]] = {}  # by class, plain name and qualified name
        for kind in self._objects:
            views = self._views.setdefault(qualified(kind.api_version, kind.kind), [])
            views.append(kind)
        for kind in self._objects:
            self._views.setdefault(kind.kind, self.views_of(kind))
        self._json: dict[Kind, dict[str, Json]] = {views[0]: {} for views in self._views.values()}
        self._views |= {view: views for views in self._views.values() for view in views}
        self._manifests: dict[Kind, dict[str, Manifest]] = {}  # of the kinds that were asked for
        self._serials = count(1)
        self._version = 0

    @property
    def kinds(self) -> list[Kind]:
        return list(self._json)

    def kind(self, given: Kind | str) -> Kind:
        return self.views_of(given)[0]

    def find_kind(self, api_version: str, name: str) -> Kind | None:
        views = self._views.get(qualified(api_version, name))
        is_ours = views and qualified(views[0].api_version, name) == qualified(api_version, name)
        return views[0] if views and is_ours else None

    def key(self, kind: Kind | str, name: str) -> str:
        return f"default/{name}" if "/" not in name and self.kind(kind).namespaced else name

    def has(self, kind: Kind | str, key: str) -> bool:
        return key in self._json[self.kind(kind)]

    def objects(self, kind: type[AnyObject]) -> Mapping[str, AnyObject]:
        return self._objects[kind]

    def get(self, kind: type[AnyObject], key: str) -> AnyObject | None:
        found: AnyObject | None = self._objects[kind].get(key)
        return found

    def all(self, kind: type[AnyObject]) -> list[AnyObject]:
        return list(self.objects(kind).values())

    def manifest(self, target: Object) -> Manifest:
        """A copy that may be changed."""
        return self._manifest(self.kind(type(target)), target.key)

    def find(self, kind: Kind | str, name: str) -> Manifest | None:
        key = self.key(kind, name)
        return self._manifest(self.kind(kind), key) if self.has(kind, key) else None

    def manifests(self, kind: Kind | str) -> Mapping[str, Manifest]:
        """Of a kind with few objects, by key. Not to be changed."""
        kind = self.kind(kind)
        if kind not in self._manifests:
            self._manifests[kind] = {key: self._manifest(kind, key) for key in self._json[kind]}
        return self._manifests[kind]

    def json(self, target: Object) -> Json:
        """For reading a part of it. A pod's may be behind in its identity, node and status."""
        return self._json[self.kind(type(target))][target.key]

    def set_entry(self, entries: dict[K, V], key: K, value: V | None) -> None:
        """Sets or removes an entry of a controller's own, so that a trial undoes it."""
        if (before := entries.get(key)) is not value:
            _set_entry(entries, key, value)
            self.on_undo(partial(_set_entry, entries, key, before))

    def new_uid(self, kind: Kind, key: str) -> str:
        """The same on every run, and unlike those that an earlier run put in a snapshot."""
        return f"{next(self._serials):08}-{zlib.crc32(f'{kind.kind}/{key}'.encode()):08x}"

    def load(self, kind: Kind | str, json: Json) -> Object:
        """Takes an object as a real server stored it, and tells no observer. Raises BadObject."""
        views = self.views_of(kind)
        item = decode(kind := views[0], json)
        key, known = item.key, self._json[kind]
        is_followed = kind in self._manifests or (kind is Pod and self.pod_indexes)
        if len(views) > 1 or is_followed:
            self._store(views, key, json, [item, *(decode(view, json) for view in views[1:])])
        else:  # as for nearly all of a large cluster
            known[key], self._objects[kind][key] = json, item
        if item.version.isdecimal() and len(item.version) < 20:
            self._version = max(self._version, int(item.version))
        return item

    def create(self, manifest: Mapping[str, Any]) -> Object:
        kind, key = self._locate(manifest)
        if self.has(kind, key):
            raise Refused(409, f"{kind.kind} {key} exists already")
        return self.put(manifest)

    def put(self, manifest: Mapping[str, Any]) -> Object:
        """In place of any namesake. It gets a UID and a time if it has none."""
        kind, key = self._locate(manifest)
        uid = self.new_uid(kind, key)
        metadata = {"uid": uid, "creationTimestamp": timestamp(self.now), **manifest["metadata"]}
        if kind.namespaced:
            metadata["namespace"] = key.partition("/")[0]
        return self._save(kind, {**manifest, "metadata": metadata})

    def update(self, manifest: Mapping[str, Any]) -> Object:
        return self.patch(*self._locate(manifest), manifest)

    def patch(self, kind: Kind | str, name: str, patch: Mapping[str, Any]) -> Object:
        kind = self.kind(kind)
        return self._save(kind, merged(self._manifest(kind, self.key(kind, name)), patch))

    def delete(self, kind: Kind | str, name: str) -> None:
        """At once, whatever its finalizers."""
        key, views = self.key(kind, name), self.views_of(kind)
        json, gone = self._json[views[0]][key], [self._objects[view][key] for view in views]
        self._store(views, key, None, ())
        self._announce(gone, json, deleted=True)

    def restate(self, pod: Pod, json: Json | None = None) -> Pod:
        """Stores a pod that differs from its JSON only in its identity, node and status.

        The JSON is by default that of its namesake, and is not brought up to date until someone
        asks for the manifest. That is what makes it cheap to move every pod of a large cluster.
        """
        key, views = pod.key, self._views[Pod.kind]
        json = self._json[views[0]][key] if json is None else json
        if len(views) > 1:  # a plugin has a view of its own
            self._save(views[0], _restated(msgspec.json.decode(json), pod))
            return self.objects(Pod)[key]
        self._version += 1
        self._store(views, key, json, items := [pod := replace(pod, version=str(self._version))])
        self._announce(items, json)
        return pod

    def current(self, target: AnyObject) -> AnyObject | None:
        """None if it is gone, or only its namesake is left."""
        item = self.get(type(target), target.key)
        return item if item and item.uid == target.uid else None

    def write(
        self, target: Object, patch: Mapping[str, Any], version: str, strategic: bool = False
    ) -> Object:
        if (item := self.current(target)) is None:
            raise Refused(404, f"{target.kind} {target.key} not found")
        if item.version != version:
            raise Refused(409, "the object has been modified")
        kind, before = self.kind(type(target)), self.manifest(target)
        after = merged(before, patch, strategic)
        if validate := self.validators.get(kind):
            validate(before, after)
        return item if after == before else self._save(kind, after)

    def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str] | None = None) -> None:
        current = self.current(pod)
        if current is None or current.node_name or current.terminating:
            raise Refused(409 if current else 404, "the pod is gone, or bound already")
        if annotations:
            self.patch(Pod, pod.key, {"metadata": {"annotations": annotations}})
            current = self.objects(Pod)[pod.key]
        self.restate(
            replace(
                current,
                node_name=node_name,
                nominated_node="",
                has_conditions=True,
                unscheduled=None,
            )
        )

    def delete_gracefully(self, target: Object) -> None:
        """One with a finalizer stays, terminating, until `delete`."""
        if self.manifest(target)["metadata"].get("finalizers"):
            self.terminate(type(target), target.key)
        else:
            self.delete(type(target), target.key)

    def terminate(self, kind: Kind, name: str) -> None:
        self.patch(kind, name, {"metadata": {"deletionTimestamp": timestamp(self.now)}})

    def views_of(self, kind: Kind | str) -> list[Kind]:
        if views := self._views.get(kind):
            return views
        name = kind if isinstance(kind, str) else qualified(kind.api_version, kind.kind)
        if name not in self._views:
            raise KeyError(f"no plugin watches the kind {name}")
        return self._views[name]

    def _locate(self, manifest: Mapping[str, Any]) -> tuple[Kind, str]:
        kind = self.kind(qualified(manifest.get("apiVersion", ""), manifest["kind"]))
        name, namespace = manifest["metadata"]["name"], manifest["metadata"].get("namespace")
        return kind, f"{namespace or 'default'}/{name}" if kind.namespaced else name

    def _manifest(self, kind: Kind, key: str) -> Manifest:
        manifest = msgspec.json.decode(self._json[kind][key], type=Manifest)
        item = self._objects[kind][key]
        if isinstance(item, Pod) and item.version != manifest["metadata"].get(_VERSION, ""):
            manifest = _restated(manifest, item)
        return {"apiVersion": kind.api_version, "kind": kind.kind, **manifest}  # a list omits them

    def _save(self, kind: Kind, manifest: Manifest) -> Object:
        self._version += 1
        manifest["metadata"] = {**manifest["metadata"], _VERSION: str(self._version)}
        json = msgspec.json.encode(manifest)
        views = self.views_of(kind)
        items = [decode(view, json) for view in views]
        self._store(views, items[0].key, json, items)
        self._announce(items, json)
        return items[0]

    def _store(self, views: list[Kind], key: str, json: Json | None, items: Sequence[Any]) -> None:
        """Without JSON, it removes the object."""
        kind = views[0]
        old_json = self._json[kind].get(key)
        old = () if old_json is None else [self._objects[view][key] for view in views]
        if json is None:
            del self._json[kind][key]
            for view in views:
                del self._objects[view][key]
        else:
            self._json[kind][key] = json
            for item in items:
                self._objects[type(item)][key] = item
        if kind in self._manifests:
            _set_entry(self._manifests[kind], key, self._manifest(kind, key) if items else None)
        if kind is Pod:
            before, after = old[0] if old else None, items[0] if items else None
            for index in self.pod_indexes:
                index(before, after)
        self.on_undo(partial(self._store, views, key, old_json, old))

    def _announce(self, items: Sequence[Object], json: Json, deleted: bool = False) -> None:
        for item in items:
            change = Change(item, json, deleted)
            for observer in self.observers:
                observer(change)


def _set_entry(entries: dict[K, V], key: K, value: V | None) -> None:
    if value is None:
        entries.pop(key, None)
    else:
        entries[key] = value


def _restated(manifest: Manifest, pod: Pod) -> Manifest:
    metadata, status = manifest["metadata"], manifest.get("status") or {}
    if metadata.get("uid") != pod.uid:  # another pod was made in its image
        metadata |= {"uid": pod.uid, "creationTimestamp": timestamp(pod.created)}
        metadata.pop("deletionTimestamp", None)
        status = {"phase": pod.phase}
    metadata[_VERSION] = pod.version
    known = {"PodScheduled": "True"} if pod.node_name else {}
    known |= {"Ready": "False"} if pod.unready else {}
    others = [each for each in status.get("conditions") or () if each["type"] not in known]
    conditions = others + [{"type": name, "status": value} for name, value in known.items()]
    patch = {"conditions": conditions or None, "nominatedNodeName": pod.nominated_node or None}
    spec = merged(manifest["spec"], {"nodeName": pod.node_name or None})
    return manifest | {"spec": spec, "status": merged(status, patch)}
