"""List a collection, then follow it, through every way in which a watch can end."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Protocol

import msgspec

from scheduler.kube.advice import PATIENCE_SECONDS, Patience, resource_of
from scheduler.kube.client import Client, Refused, Reply, Unreachable
from scheduler.kube.freshness import is_current
from scheduler.kube.listing import MISSING_BY_STATUS, PAGE_SIZE, Missing, is_served, read_page
from scheduler.kube.retry import Backoff, Outcome, cause_of, keep_trying, message_of, pause_after
from scheduler.kube.watch_stream import Event, open_watch

log = logging.getLogger(__name__)

TERM_SECONDS = (180, 300)  # after which the server is asked to end a watch
MISSING_PAUSE = Backoff(first=2.0, longest=60.0)
DISTANT_SECONDS = 0.15  # for the first page of a list
OBJECTS_PER_TURN = 250  # then other tasks get the loop


class Sink(Protocol):
    """Where objects go. A Raw pins the whole reply that it came in: decode it or copy it."""

    def put(self, raw: msgspec.Raw, /) -> None: ...

    def delete(self, raw: msgspec.Raw, /) -> None: ...

    def list_started(self) -> None:
        """Every object is about to be put. Comes again without a finish if the list fails."""

    def list_finished(self) -> None:
        """Whatever was not put since `list_started` no longer exists."""


class Watcher:
    """Keeps a sink equal to a collection, for as long as `run` runs.

    `on_restart` is told why a watch ended before its term. Until a watch has opened once, a
    failure that needs a person ends `run` with a UserError after `patience` seconds, or never
    if that is None. `on_listed` is told a list's resource version just before it finishes.

    An `optional` collection is empty while the server lacks or forbids it; `missing` says which,
    and `on_missing` is told when that changes.
    `other_paths`, such as those of other API versions, are tried where `path` does not exist.
    """

    def __init__(
        self,
        client: Client,
        path: str,
        sink: Sink,
        *,
        on_restart: Callable[[str], None],
        on_listed: Callable[[str], None] = lambda _: None,
        optional: bool = False,
        on_missing: Callable[[Missing | None], None] = lambda _: None,
        other_paths: Sequence[str] = (),
        patience: float | None = PATIENCE_SECONDS,
    ) -> None:
        self.synced = asyncio.Event()
        self.missing: Missing | None = None
        self.is_watching = False  # right now
        self._client = client
        self._path = path
        self._paths = [path, *other_paths]
        self._sink = sink
        self._on_restart = on_restart
        self._on_listed = on_listed
        self._optional = optional
        self._on_missing = on_missing
        self._patience = None if patience is None else Patience(client.connection, patience)
        self._version = ""  # where to resume; empty when a list is due
        self._verb = "list"
        self._failures = 0
        self._polls = 0  # for a missing collection
        self._watchable = not optional
        self._refused_since: float | None = None
        self._catching_up: list[asyncio.Event] = []
        self._interruption: asyncio.Timeout | None = None

    async def run(self) -> None:
        while True:
            await keep_trying(self._list_or_watch, self._recover)

    async def _list_or_watch(self) -> None:
        if self._version and not self._catching_up:
            async with self._until_catch_up():
                await self._watch()
            return
        waiting = len(self._catching_up)  # later callers need a later list
        await self._list()
        self.synced.set()
        for _ in range(waiting):
            self._catching_up.pop(0).set()
        if self.missing and not self._catching_up:
            self._polls += 1
            async with self._until_catch_up():
                await asyncio.sleep(MISSING_PAUSE(self._polls))

    async def catch_up(
        self, cached_versions: Callable[[], Mapping[str, str]] | None = None
    ) -> None:
        """Return once the sink has seen all that the server holds now. `run` must be running.

        It lists everything again, unless the sink's versions, by UID, show that to be needless.
        """
        if cached_versions and self._version:
            with contextlib.suppress(Refused, Unreachable, ValueError):
                if await is_current(
                    self._client, self._path, lambda: self._version, cached_versions
                ):
                    return
        listed = asyncio.Event()
        self._catching_up.append(listed)
        if self._interruption and not self._interruption.expired():
            self._interruption.reschedule(0)
        await listed.wait()

    @contextlib.asynccontextmanager
    async def _until_catch_up(self) -> AsyncIterator[None]:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as self._interruption:
                    yield
        finally:
            self._interruption = None

    async def _list(self) -> None:
        self._version = ""
        try:
            self._version = await self._read_first_served()
        except Refused as error:
            if error.reply.status == 410:
                # Paging took longer than the server keeps history, and could do so again.
                self._on_restart("410")
                self._version = await self._read_pages(limit=0)
            elif missing := self._why_missing(error.reply):
                if missing is Missing.FORBIDDEN and not await self._is_served():
                    missing = Missing.ABSENT
                self._sink.list_started()
                self._sink.list_finished()
                self._set_missing(missing)
                return
            else:
                raise
        self._on_listed(self._version)
        self._sink.list_finished()
        self._set_missing(None)

    async def _read_first_served(self) -> str:
        for path in self._paths[:-1]:
            self._path = path
            try:
                return await self._read_pages(PAGE_SIZE)
            except Refused as error:
                if error.reply.status != 404:
                    raise
        self._path = self._paths[-1]
        return await self._read_pages(PAGE_SIZE)

    async def _is_served(self) -> bool:
        """The server checks rights first, so it also forbids the kinds that it does not have."""
        for path in self._paths:
            if await is_served(self._client, path):
                return True
        return False

    def _why_missing(self, refusal: Reply) -> Missing | None:
        if not self._optional or refusal.status not in MISSING_BY_STATUS:
            return None
        if self.synced.is_set() and not self.missing:
            # An API server that is starting refuses everyone, which must not empty a cache.
            self._refused_since = self._refused_since or time.monotonic()
            if time.monotonic() - self._refused_since < PATIENCE_SECONDS:
                return None
        return MISSING_BY_STATUS[refusal.status]

    def _set_missing(self, missing: Missing | None) -> None:
        self._refused_since = None
        if missing:
            self._patience, self._failures, self._watchable = None, 0, False
        if missing is self.missing:
            return
        self.missing, self._polls, resource = missing, 0, resource_of(self._path)
        self._on_missing(missing)
        if missing is Missing.FORBIDDEN:
            log.warning("Going on without %s: grant the verbs list and watch on them", resource)
        elif missing:
            log.info("Going on without %s, which the API server does not have", resource)
        else:
            log.info("Now watching %s", resource)

    async def _read_pages(self, limit: int) -> str:
        self._verb = "list"
        self._sink.list_started()  # first, so that the list has all that was written before
        started = time.monotonic()
        page = await read_page(self._client, self._path, "", limit)
        is_distant = time.monotonic() - started > DISTANT_SECONDS
        if not self._watchable:  # or the objects of a kind that may only be listed would flicker
            self._verb = "watch"
            async with open_watch(self._client, self._path, page.metadata.version, term=1):
                self._watchable = True
        while True:
            for count, item in enumerate(page.items or (), 1):
                self._deliver(self._sink.put, item)
                if count % OBJECTS_PER_TURN == 0:
                    await asyncio.sleep(0)
            metadata = page.metadata
            if not metadata.token:
                return metadata.version
            limit = page.next_limit(limit) if is_distant else limit  # larger ones cost memory
            del page  # or two pages would be in memory at once
            page = await read_page(self._client, self._path, metadata.token, limit)

    async def _watch(self) -> None:
        self._verb = "watch"
        term, first_version = random.randint(*TERM_SECONDS), self._version
        async with open_watch(self._client, self._path, self._version, term) as batches:
            self._patience, started = None, time.monotonic()
            self.is_watching = True
            try:
                async for events in batches:
                    await self._handle(events)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                self._version = ""
                raise Unreachable("garbled", True, str(error)) from None
            finally:
                self.is_watching = False
                lasted = time.monotonic() - started
                if worked := lasted >= 1 or self._version not in ("", first_version):
                    self._failures = 0
        if not worked:
            raise Unreachable("closed", True, "the watch ended at once")
        if lasted < term - 1:
            self._on_restart("closed")  # as the server does to any watcher in a burst

    async def _handle(self, events: list[Event]) -> None:
        for count, event in enumerate(events, 1):
            if event.type == "ADDED" or event.type == "MODIFIED":
                self._deliver(self._sink.put, event.object)
            elif event.type == "DELETED":
                self._deliver(self._sink.delete, event.object)
            elif event.type == "ERROR":
                refusal = event.refusal()
                if refusal.status != 429:
                    self._version = ""
                elif count > 1:
                    self._version = events[count - 2].version()
                raise Refused(refusal)
            if count % OBJECTS_PER_TURN == 0:
                self._version = event.version()  # the watch may be given up meanwhile
                await asyncio.sleep(0)
        if events:
            self._version = events[-1].version()

    def _deliver(self, receive: Callable[[msgspec.Raw], None], raw: msgspec.Raw) -> None:
        try:
            receive(raw)
        except Exception:
            log.exception("Skipping an object of %s", resource_of(self._path))

    def _recover(self, _: int, failure: Outcome) -> float:
        if self._optional and isinstance(failure, Reply) and failure.status in MISSING_BY_STATUS:
            self._version, self._watchable = "", False
            return pause_after(4, failure)  # the next lists settle whether it is missing
        self._refused_since = None
        if self._patience:
            self._patience.failed(self._verb, self._path, failure)
        cause = cause_of(failure)
        self._on_restart(cause)
        if cause in ("404", "410", "504"):  # 504: our version is ahead of the server's
            self._version = ""
        self._failures += 1
        # The first failure is usually the end of one connection, and the next one works.
        log.log(
            logging.WARNING if self._failures > 1 and not self._patience else logging.DEBUG,
            "Cannot %s %s at %s: %s",
            self._verb,
            resource_of(self._path),
            self._client.connection.server,
            message_of(failure),
        )
        if self._failures == 1 and not _asks_for_a_pause(failure):
            return 0
        return pause_after(min(self._failures, 4) if self._patience else self._failures, failure)


def _asks_for_a_pause(failure: Outcome) -> bool:
    return isinstance(failure, Reply) and (failure.status == 429 or bool(failure.retry_after))
