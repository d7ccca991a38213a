"""The nodes that a command is about, and which of them are left after earlier runs of it."""

import zlib

from msgspec.structs import replace

from scheduler.model import Node
from scheduler.offline.questions.drain_plan.options import Choice
from scheduler.upgrade.events import Events
from scheduler.upgrade.marks import Mark, Nodes, Step


def command_id(choice: Choice) -> str:
    """The same for every run that chooses its nodes in the same words."""
    return f"{zlib.crc32(repr((sorted(choice.names), choice.as_typed)).encode()):08x}"


class Selection:
    def __init__(self, choice: Choice, start_over: bool, nodes: Nodes, events: Events) -> None:
        self._choice, self._start_over, self._id = choice, start_over, command_id(choice)
        self._nodes, self._events = nodes, events
        self.names: list[str] = []

    def choose(self, may_be_gone: bool) -> None:
        """An earlier run may have replaced some of the nodes, or changed their labels."""
        choice, nodes, own = self._choice, self._nodes.by_name, self._own_marks()
        replaced = {mark.replaces for mark in own.values()}
        named = [name.removeprefix("node/") for name in choice.names]
        gone = [name for name in named if name not in nodes and (may_be_gone or name in replaced)]
        for name in gone:
            self._events.tell("gone", f"{name} is not in the cluster any more", node=name)
        names = {name for name, mark in own.items() if mark.step is not Step.DONE}
        if named:
            if len(gone) < len(named):
                left = choice._replace(names=[name for name in named if name not in gone])
                names.update(node.name for node in left.among(nodes))
        elif not own or any(choice.selector.matches(node.labels) for node in nodes.values()):
            names.update(node.name for node in choice.among(nodes))
        self.names = sorted(names)

    def to_do(self) -> list[str]:
        """With `start_over`, all of them until `forget_finished` is called."""
        names = [name for name in self.names if name in self._nodes.by_name]
        if self._start_over:
            return names
        if any(mark.is_last for mark in self._own_marks().values()):
            return []
        return [name for name in names if self._nodes.step(name) is not Step.DONE]

    def tell_of_earlier_runs(self) -> None:
        for name in sorted({*self.names, *self._own_marks()}):
            if (mark := self._nodes.mark(name)) is None:
                continue
            if mark.step is not Step.DONE:
                text = f"{name} has been {mark.step} since {mark.since}, and is taken up again"
                self._events.tell("resumed", text, node=name, since=mark.since, step=mark.step)
            else:
                what = "which is forgotten" if self._start_over else "so it is left out"
                text = f"{name} was finished by an earlier run at {mark.since}, {what}"
                text += "" if self._start_over else " unless you --start-over"
                self._events.tell("finished-earlier", text, node=name, since=mark.since)

    async def forget_finished(self) -> None:
        for name in self._marked() if self._start_over else ():
            await self._nodes.change(name, _not_done)
        self._start_over = False

    async def remove_marks(self) -> None:
        """One says that the run has ended, and goes last. Or a kill now would repeat the rest."""

        def as_last(node: Node, mark: Mark | None) -> tuple[Mark | None, bool]:
            return mark and replace(mark, command=self._id, is_last=True), node.cordoned

        done = [name for name in self._marked() if self._nodes.step(name) is Step.DONE]
        if len(done) > 1:
            await self._nodes.change(done[-1], as_last)
        for name in done:
            await self._nodes.forget(name)

    def _marked(self) -> list[str]:
        """The marks of another command stay, unless they are on nodes of this one."""
        return sorted({*filter(self._nodes.mark, self.names), *self._own_marks()})

    def _own_marks(self) -> dict[str, Mark]:
        marks = ((name, self._nodes.mark(name)) for name in self._nodes.by_name)
        return {name: mark for name, mark in marks if mark and mark.command == self._id}


def _not_done(node: Node, mark: Mark | None) -> tuple[Mark | None, bool]:
    if mark and mark.step is Step.RETURNING and node.cordoned:
        return replace(mark, step=Step.WORKING), True
    return None if mark and mark.step in (Step.RETURNING, Step.DONE) else mark, node.cordoned
