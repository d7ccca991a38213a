"""A run from its start to its end: what it shows, in which order it goes on, and how it stops."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.console import Console

from scheduler.config import Setup
from scheduler.errors import UserError
from scheduler.kube.client import Refused, Unreachable
from scheduler.kube.connection import Connection
from scheduler.model import Node, Pod
from scheduler.model.node import CORDON
from scheduler.offline.output.answers import print_plan
from scheduler.offline.progress import no_progress
from scheduler.offline.questions.drain_plan import DrainPlan, Planning, Wave
from scheduler.offline.questions.drain_plan.default_budgets import DefaultBudget
from scheduler.offline.questions.drain_plan.options import Choice, Options
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.mirror import Mirror
from scheduler.offline.records import some
from scheduler.offline.simulation.outages import Blocked
from scheduler.upgrade.events import Events, Stopped
from scheduler.upgrade.lock import LEASE, Lock
from scheduler.upgrade.marks import Nodes, Step, mark_of
from scheduler.upgrade.pods import Pods
from scheduler.upgrade.selection import Selection, command_id
from scheduler.upgrade.server import Server
from scheduler.upgrade.wave import Waves
from scheduler.upgrade.work import answer_to

_STATUS_LAG_SECONDS = 3.0  # by which a budget's status may be behind its pods
_SECONDS_TO_UNCORDON = 30.0
_MOST_TRIES = 3  # for a node to which pods come that hold it back


class Request(NamedTuple):
    choice: Choice
    options: Options
    program: list[str] | None
    asks: bool
    start_over: bool


class _Next(NamedTuple):
    wave: Wave | None
    blocked: list[Blocked]
    budget_of: Callable[[Pod], DefaultBudget | None]


class Run:
    def __init__(
        self, request: Request, connection: Connection, setup: Setup, events: Events
    ) -> None:
        self._request, self._connection, self._setup = request, connection, setup
        self._events = events
        self.lock = Lock(connection.client(1), self._tell_of_lock)
        self.mirror = Mirror(connection, setup)
        self._server = Server(connection.client(8), self.lock, events)
        self._nodes, pods = Nodes(self.mirror[Node], self._server), Pods(self.mirror)
        command, options = command_id(request.choice), request.options
        self._waves = Waves(
            command, options, request.program, self._nodes, pods, self._server, events
        )
        self._selection = Selection(request.choice, request.start_over, self._nodes, events)

    async def check(self) -> None:
        await self._server.require_rights()
        try:
            await self.lock.wait_until_free()
        except (Refused, Unreachable) as error:
            raise UserError(f"cannot read the Lease {LEASE.name}: {error}") from None

    async def plan(self) -> DrainPlan:
        """It writes nothing."""
        await self._events.until(self.mirror.behind)
        is_resumed = self.lock.was_left_behind or any(map(self._nodes.mark, self._nodes.by_name))
        self._selection.choose(may_be_gone=self._request.options.replace and is_resumed)
        return await self._plan([name for name in self._to_do() if not self._is_resumed(name)])

    async def _plan(self, nodes: list[str]) -> DrainPlan:
        options = self._options(nodes)

        def plan(inventory: Inventory) -> DrainPlan:
            for node in filter(_is_cordoned_by_a_run, inventory.all(Node)):
                if node.name in self._selection.names:  # it will be back before the first wave
                    taints = inventory.manifest(node)["spec"].get("taints") or ()
                    kept = [taint for taint in taints if taint["key"] != CORDON.key]
                    inventory.patch(
                        Node, node.name, {"spec": {"unschedulable": None, "taints": kept}}
                    )
            planning = Planning(options, inventory, self._setup.settings, no_progress())
            return planning.whole_plan(_existing(nodes, inventory))

        return await self.mirror.ask(plan)

    def show(self, plan: DrainPlan, console: Console) -> None:
        credentials, server = self._connection.credentials, self._connection.server
        names = {"cluster": credentials.cluster, "context": credentials.context, "server": server}
        where = (
            "{cluster} at {server}, by the context {context}" if credentials.context else "{server}"
        )
        self._events.tell("cluster", f"Cluster: {where.format(**names)}", **names)
        self._selection.tell_of_earlier_runs()
        if self._events.as_json:
            self._events.tell("plan", f"{len(plan.waves)} wave(s)", plan=plan)
        if self._request.asks or not self._events.as_json:
            print_plan(plan, console)
            sys.stdout.flush()

    async def is_agreed(self, plan: DrainPlan) -> bool:
        has_work = plan.waves or any(map(self._nodes.mark, self._selection.names))
        if not (self._request.asks and has_work):
            return True
        where = self._connection.credentials.cluster or self._connection.server
        return await answer_to(f"Drain these nodes of {where}? [y/N]") in ("y", "yes")

    async def carry_out(self, plan: DrainPlan) -> bool:
        """With the lock. Returns whether no node was held back."""
        await self._selection.forget_finished()
        if under_way := [name for name in self._to_do() if self._nodes.mark(name)]:
            await self._waves.resume(under_way)
            plan = await self._plan(self._to_do())  # the first saw pods that were still starting
        blocked = await self._drain_all(plan)
        await self._selection.remove_marks()
        for entry in blocked:
            about = f" ({some(entry.pods)})" if entry.pods else ""
            text = f"{entry.node} is held back: {entry.message}{about}"
            self._events.tell(
                "held-back", text, node=entry.node, pods=entry.pods, budget=entry.budget
            )
        held, done = sorted({entry.node for entry in blocked}), self._waves.finished
        text = f"Finished {len(done)} node(s)"
        text += f"; {len(held)} held back. Name those to drain them later" if held else ""
        self._events.tell("finished", text, nodes=done, heldBack=held)
        return not held

    async def stop(self, why: str) -> None:
        """Uncordons the nodes on which no work has begun."""
        for name in () if self.lock.is_anothers else sorted(self._waves.untouched):
            try:
                async with asyncio.timeout(_SECONDS_TO_UNCORDON):
                    await self._waves.release(name)
            except (Stopped, TimeoutError):
                break
        nodes = [node for node in map(self._nodes.by_name.get, self._selection.names) if node]
        cordoned = [node.name for node in nodes if _is_cordoned_by_a_run(node)]
        text = f"Stopped: {why}." + (f" Still cordoned: {some(cordoned, 8)}." if cordoned else "")
        self._events.tell(
            "stopped", f"{text} The same command goes on from here", cordoned=cordoned
        )

    async def _drain_all(self, shown: DrainPlan) -> list[Blocked]:
        planned = [wave.nodes for wave in shown.waves]
        unexpected = {entry.node for entry in shown.blocked}
        tries: Counter[str] = Counter()
        given_up: dict[str, Blocked] = {}
        while names := [name for name in self._to_do() if name not in given_up]:
            wave, blocked, budget_of = await self._next(names, planned, unexpected)
            if wave is None:
                return [*blocked, *given_up.values()]
            text = f"Draining {some(wave.nodes, 8)}, with {len(names) - len(wave.nodes)} to follow"
            text += f"; down meanwhile: {some(wave.down)}" if wave.down else ""
            self._events.tell("wave", text, wave=wave)
            for name, why in (await self._waves.drain(wave, budget_of)).items():
                self._events.tell("postponed", f"Left {name} for later: {why}", node=name)
                tries[name] += 1
                if tries[name] == _MOST_TRIES:
                    given_up[name] = Blocked(name, None, [], why)
            del budget_of  # it holds a whole simulation
        return list(given_up.values())

    async def _next(
        self, names: list[str], planned: Sequence[Sequence[str]], unexpected: set[str]
    ) -> _Next:
        """If no node can go, it waits for those that the plan has counted on, if that may help."""
        found: list[_Next] = []
        began = time.monotonic()

        def plan(inventory: Inventory) -> _Next:
            planning = Planning(options, inventory, self._setup.settings, no_progress())
            return _Next(
                *planning.next_wave(_existing(names, inventory)), planning.default_budget_of
            )

        async def lacking() -> str:
            if behind := self.mirror.behind():
                return behind
            found.clear()
            found.append(await self.mirror.ask(plan))
            for_good = {entry.node for entry in found[0].blocked if not entry.may_pass}
            if time.monotonic() - began > min(_STATUS_LAG_SECONDS, self._events.timeout / 2):
                for_good |= unexpected
            awaited = [entry for entry in found[0].blocked if entry.node not in for_good]
            if found[0].wave or not awaited:
                return ""
            await asyncio.sleep(0.3)
            first = awaited[0]
            return f"{first.node} to be drainable: {first.message} ({some(first.pods)})"

        options = self._options(names)._replace(planned=planned)
        await self._events.until(lacking)
        return found[0]

    def _options(self, names: list[str]) -> Options:
        nodes = filter(None, map(self._nodes.by_name.get, names))
        theirs = (node.name for node in nodes if node.cordoned and not _is_cordoned_by_a_run(node))
        return self._request.options._replace(keep_cordoned=frozenset(theirs))

    def _to_do(self) -> list[str]:
        finished = set(self._waves.finished)
        return [name for name in self._selection.to_do() if name not in finished]

    def _is_resumed(self, name: str) -> bool:
        """It needs no plan, since its pods have left it."""
        step, node = self._nodes.step(name), self._nodes.by_name.get(name)
        if step is Step.RETURNING and not self._request.start_over:
            return True
        is_begun = step in (Step.WORKING, Step.RETURNING)
        return node is not None and is_begun and self._waves.is_drained(node)

    def _tell_of_lock(self, holder: str) -> None:
        text = f"Waiting up to {LEASE.duration:g} s, to see whether the run on {holder} is alive"
        self._events.tell("waiting", text)


def _is_cordoned_by_a_run(node: Node) -> bool:
    mark = mark_of(node)
    return node.cordoned and mark is not None and not (mark.was_cordoned or mark.step is Step.DONE)


def _existing(names: Sequence[str], inventory: Inventory) -> list[Node]:
    return list(filter(None, map(inventory.objects(Node).get, names)))
