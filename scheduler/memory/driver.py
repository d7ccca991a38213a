"""Runs an engine against the in-memory API server, as `berth run` does against a real one."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from random import Random
from typing import Protocol, assert_never

import msgspec

from scheduler.core import instructions as do
from scheduler.core.engine import Engine
from scheduler.core.extenders import ExtenderResult
from scheduler.core.settings import Settings
from scheduler.framework.answers import Bind, Create, Delete, Request, Verify, Write
from scheduler.memory.evictions import evict
from scheduler.memory.server import ApiServer, Change, Manifest, Refused
from scheduler.model import BadObject, Node, Object, Pod

REQUEST_ERRORS = (Refused, BadObject, KeyError, TypeError)


class Controller(Protocol):
    def sync(self) -> None:
        """Acts on whatever it has observed since the last call."""


class Driver:
    """Creating one is the start of a scheduler. `shows` picks the objects that it sees."""

    def __init__(
        self,
        server: ApiServer,
        settings: Settings,
        controllers: Iterable[Controller] = (),
        shows: Callable[[Object], bool] = lambda _: True,
        takes_over: bool = False,
    ) -> None:
        self.server, self.controllers = server, list(controllers)
        self.engine = Engine(settings, Random(0))
        self.on_event: Callable[[do.RecordEvent], None] = lambda _: None
        self.on_eviction: Callable[[do.Evict], None] = lambda _: None
        self.on_decision: Callable[[], None] = lambda: None
        # For a pod that waits though it has written nothing for a controller to act on.
        self.remind_controllers: Callable[[Pod], None] = lambda _: None
        self.moves = 0  # binds and evictions
        self.unseen: deque[Change] = deque()
        self.engine.advance(server.now)
        for kind in settings.kinds:
            for item in filter(shows, server.all(kind)):
                self.engine.put(item)
        self.engine.placeholders.switch(is_on=takes_over)
        self.engine.start(takes_over)
        self.kinds, self._shows = set(settings.kinds), shows
        server.observers.append(self._observe)

    def stop(self) -> None:
        self.server.observers.remove(self._observe)

    def settle(self, one_by_one: bool = False) -> None:
        """Until nothing more happens without time passing.

        With `one_by_one`, all that follows from a decision happens before the next.
        """
        engine = self.engine
        while True:
            engine.advance(self.server.now)
            self.sync_controllers()
            is_busy = bool(self.unseen)
            self.catch_up()
            instructions = engine.take_instructions()
            while not (one_by_one and (is_busy or instructions)) and engine.decide():
                is_busy = True
                self.on_decision()
            for instruction in instructions + engine.take_instructions():
                is_busy = True
                self.carry_out(instruction)
            if not is_busy:
                return

    def sync_controllers(self) -> None:
        for controller in self.controllers:
            controller.sync()

    def catch_up(self) -> None:
        while self.unseen:
            self.deliver(self.unseen.popleft())

    def deliver(self, change: Change) -> None:
        item = change.item
        if change.deleted:
            self.engine.delete(type(item), item.key, item.uid)
        else:
            self.engine.put(item)

    def carry_out(self, instruction: do.Instruction) -> None:
        engine, server = self.engine, self.server
        match instruction:
            case Bind():
                self._bind(instruction)
            case do.Send(pod, request, version):
                try:
                    made = self.request(request, version, pod.namespace)
                except REQUEST_ERRORS as error:
                    engine.answered(instruction, error=f"{do.describe(request)} failed: {error}")
                else:
                    engine.answered(instruction, made)
            case do.ShowStatus():
                self._show(instruction)
            case do.ShowGroupStatus(group, status):
                if server.current(group):
                    server.patch(type(group), group.key, {"status": msgspec.to_builtins(status)})
            case do.RecordEvent():
                self.on_event(instruction)
            case do.Evict():
                self._evict(instruction)
            case do.SyncPlaceholder(name):
                self._sync_placeholder(name)
            case do.CheckNodeGone(name):
                engine.node_checked(name, gone=not server.has(Node, name))
            case do.DeleteStranded(stranded):
                if server.current(stranded):
                    server.delete(type(stranded), stranded.key)
            case do.CallExtenders(_, node_names):  # there are none here, so every node passes
                engine.extenders_answered(instruction, ExtenderResult(frozenset(node_names)))
            case _:
                assert_never(instruction)

    def _observe(self, change: Change) -> None:
        if self.engine.cluster.in_trial:
            return  # the TrialDriver sees to it
        if type(change.item) in self.kinds and (change.deleted or self._shows(change.item)):
            self.unseen.append(change)

    def _bind(self, bind: Bind) -> None:
        engine, now = self.engine, self.server.now
        if not engine.start_bind(bind):
            return
        try:
            self.server.bind(bind.pod, bind.node_name, bind.annotations)
            self.moves += 1
        except Refused as error:
            if (
                engine.bind_answered(bind, do.BindOutcome.CONFLICT, str(error), now)
                is do.BindStep.READ_POD
            ):
                engine.bind_checked(bind, self.server.current(bind.pod), now)

    def request(self, request: Request, version: str, namespace: str) -> str:
        server = self.server
        match request:
            case Write(target, patch, subresource, strategic):
                if subresource == "status":
                    patch = {"status": patch.get("status", {})}
                return server.write(target, patch, version, strategic).version
            case Create(kind, manifest):
                metadata = {"namespace": namespace, **manifest["metadata"]}
                head = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
                server.create({**manifest, **head})
            case Delete(target):
                if server.current(target):
                    server.delete_gracefully(target)
            case Verify(target):
                current = server.current(target)
                if current is None or "deletionTimestamp" in server.manifest(current)["metadata"]:
                    raise Refused(404, "it was deleted")
            case _:
                assert_never(request)
        return ""

    def _show(self, show: do.ShowStatus) -> None:
        wanted = show.status
        status: Manifest = {"nominatedNodeName": wanted.nominated_node or None}
        if wanted.reason:
            condition = {"type": "PodScheduled", "status": "False", "reason": wanted.reason}
            status["conditions"] = [condition | {"message": wanted.message}]
        with suppress(Refused):  # the engine asks again when it sees the later version
            self.server.write(show.pod, {"status": status}, show.pod.version, strategic=True)

    def _sync_placeholder(self, name: str) -> None:
        placeholders, server = self.engine.placeholders, self.server
        key, wanted = f"{placeholders.namespace}/{name}", placeholders.wanted.get(name)
        pod = server.get(Pod, key)
        if wanted and not (pod and pod.nominated_node == wanted.node_name):
            manifest = wanted.manifest() | {"status": {"nominatedNodeName": wanted.node_name}}
            manifest["metadata"]["namespace"] = placeholders.namespace
            server.put(manifest)
        elif pod and not wanted:
            server.delete(Pod, key)
        placeholders.written(name)

    def _evict(self, instruction: do.Evict) -> None:
        engine, victim = self.engine, self.server.current(instruction.victim)
        if not engine.may_evict(instruction) or victim is None:
            return
        try:
            evict(self.server, victim, keeps_budgets=instruction.plan.method == "evict")
        except Refused as error:
            engine.eviction_failed(instruction, str(error), not_now=error.status == 429)
        else:
            self.moves += 1
            self.on_eviction(instruction)
            engine.evicted(instruction)
