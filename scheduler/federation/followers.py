"""Wakes whoever depends on an object of any kind when it changes: a template, or its copy."""

import asyncio
from collections.abc import Callable

import msgspec

from scheduler.federation.metrics import Metrics
from scheduler.federation.rules.objects import Key, Manifest, version_of
from scheduler.federation.server import Collection
from scheduler.kube.client import Client
from scheduler.kube.listing import with_query
from scheduler.kube.watch import Watcher
from scheduler.model.wire import Wire

IDLE_SECONDS = 60.0  # between looks for an unused watch; not at once, as a new one costs a list


class _Metadata(Wire):
    name: str
    resource_version: str = ""
    namespace: str = ""


class _Object(Wire):
    metadata: _Metadata


_decode = msgspec.json.Decoder(_Object).decode


class Followers:
    """Watches a kind for as long as it is needed. Keeps no objects, only versions."""

    def __init__(
        self,
        client: Client,
        tasks: asyncio.TaskGroup,
        wake: Callable[[Key], None],
        metrics: Metrics,
        label_selector: str = "",
    ) -> None:
        self._client = client
        self._tasks = tasks
        self._wake = wake
        self._metrics = metrics
        self._label_selector = label_selector
        self._kinds: dict[Collection, _Kind] = {}
        self._followed: dict[Key, set[tuple[Collection, Key]]] = {}

    def follow(self, follower: Key, collection: Collection, key: Key) -> None:
        """Call this before reading the object, so that no change falls between the two."""
        if collection not in self._kinds:
            self._kinds[collection] = _Kind(self._wake)
            self._tasks.create_task(self._watch(collection))
        self._kinds[collection].followers.setdefault(key, {}).setdefault(follower, "")
        self._followed.setdefault(follower, set()).add((collection, key))

    def saw(self, follower: Key, collection: Collection, key: Key, manifest: Manifest) -> None:
        """This version is no news to the follower."""
        self._kinds[collection].followers[key][follower] = version_of(manifest)

    def forget(self, follower: Key) -> None:
        for collection, key in self._followed.pop(follower, ()):
            followers = self._kinds[collection].followers
            del followers[key][follower]
            if not followers[key]:
                del followers[key]

    async def _watch(self, collection: Collection) -> None:
        kind = self._kinds[collection]
        watcher = Watcher(
            self._client,
            with_query(collection.path(), labelSelector=self._label_selector),
            kind,
            on_restart=self._metrics.watch_restarted,
            optional=True,
            patience=None,
        )
        watching = self._tasks.create_task(watcher.run())
        while kind.followers:  # noqa: ASYNC110 - the delay is wanted
            await asyncio.sleep(IDLE_SECONDS)
        del self._kinds[collection]
        watching.cancel()


class _Kind:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self.followers: dict[Key, dict[Key, str]] = {}  # the version that each last saw
        self._wake = wake
        self._listed: set[Key] | None = None

    def put(self, raw: msgspec.Raw) -> None:
        metadata = _decode(raw).metadata
        key = Key(metadata.namespace, metadata.name)
        if self._listed is not None:
            self._listed.add(key)
        self._changed(key, metadata.resource_version)

    def delete(self, raw: msgspec.Raw) -> None:
        metadata = _decode(raw).metadata
        self._changed(Key(metadata.namespace, metadata.name), None)

    def list_started(self) -> None:
        self._listed = set()

    def list_finished(self) -> None:
        listed, self._listed = self._listed or set(), None
        for key in self.followers.keys() - listed:
            self._changed(key, None)

    def _changed(self, key: Key, version: str | None) -> None:
        for follower, seen in self.followers.get(key, {}).items():
            if seen != version:
                self._wake(follower)
