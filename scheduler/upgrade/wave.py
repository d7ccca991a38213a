"""The steps for the nodes of one wave: cordon, evict, work, uncordon, and wait for the pods."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from scheduler.model import Node, Pod
from scheduler.model.node import CORDON
from scheduler.offline.questions.drain_plan import Wave
from scheduler.offline.questions.drain_plan.default_budgets import DefaultBudget
from scheduler.offline.questions.drain_plan.options import Options
from scheduler.offline.records import some
from scheduler.upgrade.events import Events, Stopped
from scheduler.upgrade.evicting import Evictor
from scheduler.upgrade.marks import Mark, Newest, Nodes, Step, mark_of
from scheduler.upgrade.pods import Pods, is_serving, workload_of
from scheduler.upgrade.server import Server
from scheduler.upgrade.work import NotStarted, answer_to, run_program

MOST_PROGRAMS = 32  # at once, unless --max-parallel says otherwise


class Waves:
    def __init__(
        self,
        command: str,
        options: Options,
        program: list[str] | None,
        nodes: Nodes,
        pods: Pods,
        server: Server,
        events: Events,
    ) -> None:
        self._command, self._options, self._program = command, options, program
        self._nodes, self._pods, self._server, self._events = nodes, pods, server, events
        self.finished: list[str] = []
        self.untouched: set[str] = set()  # the nodes that were cordoned, with no work begun
        self._marks: dict[str, Mark] = {}  # of those under way, which may be deleted meanwhile
        self._uids: dict[str, str] = {}
        self._newest = Newest()  # as the wave began
        self._replaced_by: dict[str, str] = {}  # as an earlier run has found
        self._no_replacements: set[str] = set()  # by UID: the nodes that were there, or are taken

    async def drain(
        self, wave: Wave, budget_of: Callable[[Pod], DefaultBudget | None]
    ) -> dict[str, str]:
        """Returns the nodes that it had to give up, each with the reason."""
        pods, nodes, events = self._pods, self._nodes, self._events
        self._no_replacements = {node.uid for node in nodes.by_name.values()}
        self._newest = nodes.newest()
        for name in wave.nodes:
            await self._cordon(name, pods.to_evict(name))
        events.tell("cordoned", f"Cordoned {some(wave.nodes, 8)}", nodes=wave.nodes)
        with pods.grouped(budget_of) as members:
            evictor = Evictor(
                wave,
                self._options,
                budget_of,
                members,
                pods,
                nodes,
                self._server,
                events,
                self._cordon,
            )
            await evictor.empty()
        for name in evictor.given_up:
            await self.release(name)
        await self._finish([name for name in self._marks if name not in evictor.given_up])
        return evictor.given_up

    async def resume(self, names: Sequence[str]) -> None:
        """With the nodes that an earlier run had under way. Those with pods are planned anew."""
        drained, newest = [], set[Newest]()
        for name in names:
            if (node := await self._nodes.read(name)) and (mark := mark_of(node)):
                self._marks[name], self._uids[name] = mark, node.uid
                newest.add(mark.newest)
                if mark.step is Step.DRAINING:
                    await self.release(name)
                elif mark.step is Step.RETURNING or self.is_drained(node):
                    drained.append(name)
                else:
                    del self._marks[name]
        marks = {name: self._nodes.mark(name) for name in self._nodes.by_name}
        self._replaced_by = {mark.replaces: name for name, mark in marks.items() if mark}
        self._no_replacements = {
            node.uid
            for name, node in self._nodes.by_name.items()
            if marks[name]
            or any(each.had_joined(self._nodes.created[name], node.uid) for each in newest)
        }
        await self._finish(drained)

    def is_drained(self, node: Node) -> bool:
        left = (pod for pod in self._pods.to_evict(node.name) if not pod.terminating)
        return node.cordoned and all(pod.tolerates(CORDON) for pod in left)

    async def release(self, name: str) -> None:
        """Leaves a node on which no work has begun as it was found."""

        def as_found(node: Node, mark: Mark | None) -> tuple[Mark | None, bool]:
            if mark and (mark.step is Step.DRAINING or name in self.untouched):
                return None, mark.was_cordoned
            return mark, node.cordoned

        if (node := await self._nodes.change(name, as_found)) and not node.cordoned:
            self._events.tell("uncordoned", f"Uncordoned {name}, which is as it was", node=name)
        self.untouched.discard(name)

    async def _cordon(self, name: str, leaving: list[Pod]) -> None:
        """And notes what must be ready again once these pods have left it."""
        ready = {w: self._pods.count(w) for w in map(workload_of, leaving) if w}
        keys = {pod.key for pod in leaving if is_serving(pod) and workload_of(pod)}

        def cordoned(node: Node, mark: Mark | None) -> tuple[Mark, bool]:
            mark = mark or Mark(
                Step.DRAINING, self._command, was_cordoned=node.cordoned, newest=self._newest
            )
            if mark.step is Step.DRAINING:
                self.untouched.add(name)  # before the write, whose reply may never come
            return replace(mark, ready=ready | mark.ready, pods=sorted({*keys, *mark.pods})), True

        if (node := await self._nodes.change(name, cordoned)) and (mark := mark_of(node)):
            self._marks[name], self._uids[name] = mark, node.uid

    async def _finish(self, drained: list[str]) -> None:
        """A failure lets the work that has begun run to its end, and no other begin."""
        to_work = [name for name in drained if self._marks[name].step is not Step.RETURNING]
        if to_work and self._program is None:
            await self._leave_to_the_user(to_work)
        slots = asyncio.Semaphore(self._options.max_parallel or MOST_PROGRAMS)
        failures: list[Stopped] = []
        successors: dict[str, str] = {}

        async def work_and_return(name: str) -> None:
            try:
                if name in to_work and self._program:
                    async with slots:
                        if failures or not await self._begin(name):
                            return
                        await self._work(self._program, name)
                successors[name] = await self._bring_back(name)
            except Stopped as failure:
                failures.append(failure)

        async with asyncio.TaskGroup() as tasks:
            for name in drained:
                tasks.create_task(work_and_return(name))
        if failures:
            raise Stopped(some(list(map(str, failures))))
        await self._await_workloads()
        for name, successor in successors.items():
            await self._nodes.advance(name, Step.DONE)
            self.finished.append(name)
            how = "" if successor == name else f", replaced by {successor}"
            self._events.tell("done", f"{name} is done{how}", node=name)
        self._marks, self._uids = {}, {}

    async def _begin(self, name: str) -> bool:
        """False if the node has gone, as an autoscaler may see to once it is empty."""
        node = await self._nodes.read(name)
        if node is None or node.uid != self._uids[name]:
            self._events.tell("gone", f"{name} has left the cluster", node=name)
            return False
        if not node.cordoned:
            raise Stopped(f"someone has uncordoned {name}, so pods may be on their way to it")
        await self._nodes.advance(name, Step.WORKING)
        return True

    async def _work(self, program: list[str], name: str) -> None:
        was_untouched = name in self.untouched
        self.untouched.discard(name)
        try:
            await run_program(program, name, self._events)
        except NotStarted:
            self.untouched |= {name} if was_untouched else set()
            raise
        await self._nodes.advance(name, Step.RETURNING)

    async def _leave_to_the_user(self, names: list[str]) -> None:
        names = [name for name in names if await self._begin(name)]
        self.untouched.difference_update(names)
        self._events.tell(
            "work", f"Drained, and ready for your work: {' '.join(names)}", nodes=names
        )
        while (answer := await answer_to("Is your work on them done? [yes/no]")) not in (
            "y",
            "yes",
        ):
            if answer in (None, "n", "no"):
                raise Stopped(f"your work on {some(names)} is not done")
        for name in names:
            await self._nodes.advance(name, Step.RETURNING)

    async def _bring_back(self, name: str) -> str:
        """Returns the name of the node that is ready in its place, which is usually its own."""
        found: list[Node] = []
        await self._nodes.read(name)  # the watch may still show it as it was before the work

        def lacking() -> str:
            node = self._nodes.by_name.get(name)
            if node and node.uid == self._uids[name] and not self._options.replace:
                found[:] = [node] if node.ready else []
                return "" if found else f"node {name} to be ready"
            found[:] = self._replacements_for(name)[:1]
            self._no_replacements.update(each.uid for each in found)
            return "" if found else f"a new node to be ready in the place of {name}"

        await self._events.until(lacking)
        if found[0].uid != self._uids[name]:
            # Or a run that is resumed would take it for one that is yet to be replaced.
            done = Mark(Step.DONE, self._command, replaces=name)
            await self._nodes.change(
                found[0].name, lambda node, mark: (mark or done, node.cordoned)
            )
        elif self._marks[name].was_cordoned:
            self._events.tell("ready", f"{name} is ready, and stays cordoned as it was", node=name)
        else:
            await self._nodes.change(name, lambda _, mark: (mark, False))
            self._events.tell("uncordoned", f"{name} is ready, and uncordoned", node=name)
        return found[0].name

    def _replacements_for(self, name: str) -> list[Node]:
        """A namesake is the only one, and is no other node's."""
        nodes = self._nodes.by_name
        if name in nodes and nodes[name].uid != self._uids[name]:
            return [nodes[name]] if nodes[name].ready else []
        new = [node for node in nodes.values() if node.uid not in self._no_replacements]
        earlier = [nodes[each] for each in [self._replaced_by.get(name, "")] if each in nodes]
        return [node for node in earlier + new if node.ready and node.name not in self._marks]

    async def _await_workloads(self) -> None:
        before: dict[str, int] = {}
        for mark in self._marks.values():
            before |= {w: max(count, before.get(w, 0)) for w, count in mark.ready.items()}
        keys = [key for mark in self._marks.values() for key in mark.pods]
        await self._events.until(
            lambda: (why := self._pods.short(before, keys=keys)) and f"pods to be ready: {why}"
        )
