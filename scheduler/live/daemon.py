"""`berth run`: the engine, driven by watches."""

import asyncio
import gc
import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import assert_never

from scheduler.config.schema import Extender
from scheduler.core import instructions as do
from scheduler.core.engine import Engine
from scheduler.core.settings import Settings
from scheduler.framework.answers import Bind
from scheduler.kube.connection import Connection
from scheduler.kube.listing import Missing
from scheduler.kube.watch import Sink, Watcher
from scheduler.live.api.bind import Binder
from scheduler.live.api.dispatcher import CONNECTIONS, Dispatcher
from scheduler.live.api.events import Events
from scheduler.live.api.evict import check_node, delete_stranded, evict
from scheduler.live.api.pod_status import Statuses
from scheduler.live.api.requests import make_request
from scheduler.live.extenders import ExtenderCalls
from scheduler.live.groups import PodGroups
from scheduler.live.informer import Informer
from scheduler.live.loop import Loop
from scheduler.live.metrics import Metrics
from scheduler.live.placeholders import PlaceholderWriter
from scheduler.model import Kind, Node, PodGroup
from scheduler.model.kinds import collection_path, may_be_missing, other_paths
from scheduler.runtime.lease import Lease, LeaseSettings
from scheduler.runtime.lifecycle import run_daemon
from scheduler.runtime.probes import Probes
from scheduler.state.guard import interrupt

log = logging.getLogger(__name__)

STANDBY_TICK = 5.0
DRAIN_BINDS = 10.0
DRAIN_REPORTS = 2.0
# The loop gets a turn after this many decisions or seconds, whichever comes first.
DECISIONS_PER_TURN = 16
SECONDS_PER_TURN = 0.02


class Daemon:
    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        election: LeaseSettings | None,
        extenders: Sequence[Extender] = (),
    ) -> None:
        self._metrics = metrics = Metrics()
        self._engine = engine = Engine(settings, observer=metrics)
        metrics.follow(engine)
        self._loop = loop = Loop(engine)
        self._lease = Lease(connection.client(2), election) if election else None
        self._dispatcher = dispatcher = Dispatcher(
            connection.client(CONNECTIONS), self._may_write, loop.stir, metrics.events_dropped.inc
        )
        self._binder = Binder(loop, dispatcher, metrics)
        self._extenders = ExtenderCalls(extenders, loop, dispatcher)
        self._binder.delegate = self._extenders.bind if extenders else None
        self._events = Events(dispatcher)
        self._statuses = Statuses(engine, dispatcher)
        self._placeholders = PlaceholderWriter(loop, dispatcher, metrics)
        reader = connection.client(2 * len(settings.kinds))
        informers = {kind: Informer(kind, loop, metrics.unreadable) for kind in settings.kinds}
        self._groups = PodGroups(reader, informers.pop(PodGroup), loop, dispatcher)
        sinks: dict[Kind, Sink] = {
            **informers,
            Node: self._extenders.watching_nodes(informers[Node]),
        }
        self._informers = list(informers.values())
        self._watchers = [
            Watcher(
                reader,
                collection_path(kind),
                sink,
                on_restart=partial(metrics.watch_restarted, kind.kind),
                optional=may_be_missing(kind),
                on_missing=partial(self._missing, kind),
                other_paths=other_paths(kind),
            )
            for kind, sink in sinks.items()
        ]
        self._sources: list[Watcher | PodGroups] = [*self._watchers, self._groups]
        self._is_leading = asyncio.Event()

    async def run(self, address: str, port: int) -> int:
        services = [watcher.run() for watcher in self._watchers]
        services += [self._groups.sweep(), self._follow_groups(), self._keep_time()]
        services.append(self._keep_placeholders())
        try:
            return await run_daemon(
                services=services,
                warm_up=self._sync,
                lease=self._lease,
                lead=self._lead,
                drain=self._drain,
                probes=Probes(address, port, self._metrics.registry, ready=self._has_synced),
                progress=lambda: self._engine.cluster.guard.returned,
                interrupt=interrupt,
            )
        finally:
            await self._dispatcher.close()
            await self._extenders.close()

    def _missing(self, kind: Kind, why: Missing | None) -> None:
        self._loop.engine().forbid(kind, why is Missing.FORBIDDEN)
        if kind in self._engine.cluster.faults.forbidden:
            log.error("Pods will wait if a plugin reads %s for them", kind.plural)

    def _may_write(self) -> bool:
        return self._lease is None or self._lease.held

    def _has_synced(self) -> bool:
        return all(source.synced.is_set() for source in self._sources)

    async def _sync(self) -> None:
        for source in self._sources:
            await source.synced.wait()

    async def _follow_groups(self) -> None:
        await self._sync()  # so that a missing permission is told once, and in Berth's words
        await self._groups.follow()

    async def _keep_placeholders(self) -> None:
        await self._is_leading.wait()
        await self._placeholders.run()

    async def _keep_time(self) -> None:
        """A standby has timers too, or what its indexes remember would never end."""
        await self._sync()
        self._engine.has_synced = True
        while True:
            self._loop.engine().advance(time.time())
            await asyncio.sleep(STANDBY_TICK)

    async def _lead(self) -> None:
        if self._lease:
            watched = zip(self._watchers, self._informers, strict=True)
            others = (watcher.catch_up(informer.versions) for watcher, informer in watched)
            await asyncio.gather(self._groups.catch_up(), *others)
        engine = self._loop.engine()
        self._placeholders.start()
        engine.start()
        self._is_leading.set()
        gc.freeze()  # the collector need not walk the caches again and again
        self._metrics.leader.set(1)
        names, nodes = ", ".join(engine.profiles), engine.cluster.nodes.count
        log.info("Scheduling for %s on %d nodes", names, nodes)
        while True:
            engine.advance(time.time())
            if engine.has_groups and not self._groups.is_forbidden:
                self._groups.in_use.set()
            pause = self._dispatcher.pause
            may_decide = not pause and self._may_write()
            if may_decide:
                self._decide_for_a_while()
            for instruction in engine.take_instructions():
                self._carry_out(instruction)
            if may_decide and engine.has_work:
                await asyncio.sleep(0)
            else:
                await self._loop.rest(pause)

    def _decide_for_a_while(self) -> None:
        deadline = time.monotonic() + SECONDS_PER_TURN
        for _ in range(DECISIONS_PER_TURN):
            if not self._engine.decide() or time.monotonic() > deadline:
                return

    def _carry_out(self, instruction: do.Instruction) -> None:
        dispatcher, loop, start = self._dispatcher, self._loop, self._dispatcher.start
        match instruction:
            case Bind():
                start(self._binder.bind(instruction))
            case do.RecordEvent():
                log.debug(
                    "%s %s: %s", instruction.reason, instruction.regarding.key, instruction.note
                )
                self._events.record(instruction)
            case do.ShowStatus():
                self._statuses.show(instruction)
            case do.ShowGroupStatus():
                self._groups.show(instruction)
            case do.Send():
                start(make_request(instruction, dispatcher, loop))
            case do.Evict():
                start(evict(instruction, dispatcher, loop))
            case do.SyncPlaceholder():
                self._placeholders.sync(instruction)
            case do.CheckNodeGone():
                start(check_node(instruction, dispatcher, loop))
            case do.CallExtenders():
                start(self._extenders.advise(instruction))
            case do.DeleteStranded():
                start(delete_stranded(instruction, dispatcher))
            case _:
                assert_never(instruction)

    async def _drain(self) -> None:
        self._metrics.leader.set(0)
        await self._dispatcher.drain(DRAIN_BINDS, reports=False)
        for instruction in self._engine.take_instructions():
            if isinstance(instruction, do.RecordEvent):
                self._events.record(instruction)
        await self._dispatcher.drain(DRAIN_REPORTS, reports=True)
