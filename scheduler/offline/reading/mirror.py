"""Follows a live cluster by watch, for the commands that ask about it again and again."""

import asyncio
import gc
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from msgspec import Raw

from scheduler.config import Setup
from scheduler.kube.advice import resource_of
from scheduler.kube.connection import Connection
from scheduler.kube.listing import Missing
from scheduler.kube.watch import Watcher
from scheduler.model import Kind, identify
from scheduler.model.kinds import collection_path, may_be_missing, other_paths
from scheduler.model.wire import recency
from scheduler.offline.progress import no_progress
from scheduler.offline.reading.cluster import load_stored
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.reading.kinds import ONLY_IN_FILES
from scheduler.offline.reading.loading import Sources, load, note_extenders
from scheduler.offline.records import some

T = TypeVar("T")


class Collection:
    """The objects of one kind as JSON, by key. A listener gets None for one that has gone."""

    def __init__(self) -> None:
        self.objects: dict[str, bytes] = {}
        self.listeners: list[Callable[[str, bytes | None], None]] = []
        self._unlisted: set[str] = set()
        self._written: dict[str, str] = {}  # the versions that the watch has yet to reach

    def put(self, raw: Raw, /) -> None:
        item = identify(raw)
        self._unlisted.discard(item.key)
        if item.recency >= recency(self._written.get(item.key, "")):
            self._written.pop(item.key, None)
            self._set(item.key, bytes(raw))

    def update(self, reply: bytes) -> None:
        """With the reply to a request, which may be ahead of the watch."""
        item = identify(reply)
        if (known := self.objects.get(item.key)) and identify(known).recency < item.recency:
            self._written[item.key] = item.version
            self._set(item.key, reply)

    def delete(self, raw: Raw, /) -> None:
        self._set(identify(raw).key, None)

    def list_started(self) -> None:
        self._unlisted, self._written = set(self.objects), {}

    def list_finished(self) -> None:
        while self._unlisted:
            self._set(self._unlisted.pop(), None)

    def _set(self, key: str, json: bytes | None) -> None:
        if json is None:
            self.objects.pop(key, None)
            self._written.pop(key, None)
        else:
            self.objects[key] = json
        for listener in self.listeners:
            listener(key, json)


class Mirror:
    def __init__(self, connection: Connection, setup: Setup) -> None:
        """A server that it cannot use from the start is a UserError. Later it keeps trying."""
        self._setup = setup
        kinds = [k for k in Inventory(setup.settings.kinds, 0).kinds if k not in ONLY_IN_FILES]
        self._collections = {kind: Collection() for kind in kinds}
        client = connection.client(connections=len(kinds))
        self._last_failure = ""
        logging.getLogger(Watcher.__module__).setLevel(logging.ERROR)  # `behind` speaks for all
        self._watchers = {
            kind: Watcher(
                client,
                collection_path(kind),
                collection,
                on_restart=partial(setattr, self, "_last_failure"),
                optional=may_be_missing(kind),
                other_paths=other_paths(kind),
            )
            for kind, collection in self._collections.items()
        }

    def __getitem__(self, kind: Kind) -> Collection:
        return self._collections[kind]

    def watches(self) -> list[Coroutine[Any, Any, None]]:
        """Each has to be running."""
        return [watcher.run() for watcher in self._watchers.values()]

    def lacks(self, kind: Kind) -> bool:
        return self._watchers[kind].missing is not None

    def behind(self) -> str:
        """What it waits for, unless it follows every kind right now."""
        late = [k.plural for k, w in self._watchers.items() if not (w.is_watching or w.missing)]
        cause = f" (last failure: {self._last_failure})" if self._last_failure else ""
        return f"the API server to show its {some(late)}{cause}" if late else ""

    async def ask(self, question: Callable[[Inventory], T]) -> T:
        """About the cluster as it is now. The watches go on while another thread answers."""
        objects = {kind: list(each.objects.values()) for kind, each in self._collections.items()}
        forbidden = [k for k, w in self._watchers.items() if w.missing is Missing.FORBIDDEN]
        answer: Future[T] = Future()

        def fill(inventory: Inventory) -> None:
            inventory.is_live = True
            for kind, stored in objects.items():
                for json in stored:
                    load_stored(kind, json, inventory)
            for kind in forbidden:
                why = f"grant the verbs list and watch on {resource_of(collection_path(kind))}"
                inventory.pass_over(f"Every {kind.kind}", f"missing permission: {why}")
                inventory.absent.add(kind)

        def work() -> None:
            answer.set_running_or_notify_cancel()
            setup = self._setup
            gc.collect()  # the last question's cluster is one large cycle
            gc.disable()  # this one's would be walked again and again
            try:
                inventory = load(
                    Sources(followed=fill), setup.settings, no_progress(), setup.operators
                )
                note_extenders(setup, inventory)
                answer.set_result(question(inventory))
            except BaseException as error:
                answer.set_exception(error)
            finally:
                gc.enable()

        # Not asyncio's own threads, for which the process would wait after Ctrl-C.
        threading.Thread(target=work, name="question", daemon=True).start()
        return await asyncio.wrap_future(answer)
