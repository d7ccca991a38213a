"""Hands what a watch delivers to the engine."""

import logging
from collections.abc import Callable

from msgspec import Raw

from scheduler.live.loop import Loop
from scheduler.model import BadObject, Kind, decode, identify

log = logging.getLogger(__name__)


class Informer:
    def __init__(self, kind: Kind, loop: Loop, on_unreadable: Callable[[str], None]) -> None:
        self._kind, self._loop, self._on_unreadable = kind, loop, on_unreadable
        self._store = loop.engine().cluster.store
        self._unlisted: set[str] = set()  # cached, and not yet met in the list under way

    def put(self, raw: Raw | bytes, /) -> None:
        if self._unlisted:
            listed = identify(raw)
            self._unlisted.discard(listed.key)
            cached = self._store.watched(self._kind, listed.key)
            if cached and (cached.uid, cached.version) == (listed.uid, listed.version):
                return
        try:
            item = decode(self._kind, raw)
        except BadObject as error:
            log.error("Skipping %s", error)
            self._on_unreadable(self._kind.kind)
        else:
            self._loop.engine().put(item)

    def delete(self, raw: Raw | bytes, /) -> None:
        gone = identify(raw)
        self._loop.engine().delete(self._kind, gone.key, gone.uid)

    def versions(self) -> dict[str, str]:
        """By UID."""
        return {item.uid: item.version for item in self._store.all_watched(self._kind)}

    def list_started(self) -> None:
        self._unlisted = {item.key for item in self._store.all_watched(self._kind)}

    def list_finished(self) -> None:
        while self._unlisted:
            self._loop.engine().delete(self._kind, self._unlisted.pop())
