"""The objects that Works keep in one member cluster."""

import asyncio
import hashlib
from collections.abc import Callable

import msgspec

from scheduler.federation.followers import Followers
from scheduler.federation.hub import Hub
from scheduler.federation.rules import keys
from scheduler.federation.rules.objects import Key, Manifest, key_of, type_of, version_of
from scheduler.federation.rules.ownership import marked, may_withdraw, outlives_its_work, released
from scheduler.federation.rules.retain import essence, replacement
from scheduler.federation.server import Collection, NotFound
from scheduler.kube.connection import Connection

CONNECTIONS = 4


class Member:
    """`wake` is called with a Work when one of its objects changes in the member."""

    def __init__(
        self,
        hub: Hub,
        connection: Connection,
        tasks: asyncio.TaskGroup,
        wake: Callable[[Key], None],
    ) -> None:
        self.connection = connection
        self._server = hub.server_on(connection.client(CONNECTIONS), "member")
        managed = f"{keys.MANAGED}=true"
        self._followers = Followers(connection.client(0), tasks, wake, hub.metrics, managed)
        # The member's defaults and webhooks make an object differ from its manifest for good.
        # While the two stay as our last write left them, another write would change nothing.
        self._settled: dict[Key, dict[int, bytes]] = {}

    async def apply(self, work: Key, ordinal: int, manifest: Manifest) -> tuple[Manifest, bool]:
        """The object as it now is, and whether we changed it."""
        manifest = marked(manifest, work)
        collection, key, observed = await self._read(work, manifest)
        if observed is None:
            result = await self._server.create(collection, manifest)
        else:
            wanted = replacement(manifest, observed)
            settled = self._settled.get(work, {}).get(ordinal) == _digest(manifest, observed)
            if settled or essence(wanted) == essence(observed):
                return observed, False
            result = await self._server.replace(collection, wanted)
        self._followers.saw(work, collection, key, result)
        self._settled.setdefault(work, {})[ordinal] = _digest(manifest, result)
        return result, observed is None or version_of(result) != version_of(observed)

    async def observe(self, work: Key, manifest: Manifest) -> Manifest | None:
        return (await self._read(work, manifest))[2]

    async def withdraw(self, work: Key, manifest: Manifest, *, preserve: bool) -> None:
        """Delete the object or, to preserve it, take our marks off. Only if it is ours."""
        try:
            collection, _, observed = await self._read(work, manifest)
        except NotFound:  # the member has no such kind, so no such object
            return
        if observed and may_withdraw(marked(manifest, work), observed):
            if preserve or outlives_its_work(manifest):
                await self._server.replace(collection, released(observed))
            else:
                await self._server.delete(collection, observed)

    def forget(self, work: Key) -> None:
        self._followers.forget(work)
        self._settled.pop(work, None)

    async def _read(self, work: Key, manifest: Manifest) -> tuple[Collection, Key, Manifest | None]:
        collection = await self._server.discover(*type_of(manifest))
        key = key_of(manifest) if collection.namespaced else Key("", key_of(manifest).name)
        if collection.namespaced and not key.namespace:
            raise NotFound(f"{manifest['kind']} {key} has no namespace")
        self._followers.follow(work, collection, key)
        if observed := await self._server.get(collection, key):
            self._followers.saw(work, collection, key, observed)
        return collection, key, observed


def _digest(manifest: Manifest, observed: Manifest) -> bytes:
    pair = msgspec.json.encode([manifest, essence(observed)], order="sorted")
    return hashlib.blake2b(pair, digest_size=16).digest()
