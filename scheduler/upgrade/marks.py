"""How far a run has come with each node. It is kept on the node, so that it outlives a kill."""

import time
from collections.abc import Callable
from enum import StrEnum

import msgspec

from scheduler.kube.client import MERGE_PATCH
from scheduler.model import Node, decode
from scheduler.model.kinds import object_path
from scheduler.model.wire import metadata_of
from scheduler.offline.reading.mirror import Collection
from scheduler.timestamps import timestamp
from scheduler.upgrade.events import Stopped
from scheduler.upgrade.server import Server

ANNOTATION = "berth.scheduler/drain"
_MOST_CONFLICTS = 20


class Step(StrEnum):
    DRAINING = "draining"
    WORKING = "working"  # the user's work has begun, and is not known to have succeeded
    RETURNING = "returning"  # the node or its workloads are not back yet
    DONE = "done"


class Newest(msgspec.Struct, frozen=True):
    """The last nodes to have joined. Their time is the server's, and counts only whole seconds."""

    created: str = ""
    uids: tuple[str, ...] = ()  # the start of each

    def had_joined(self, created: str, uid: str) -> bool:
        return created < self.created or (created == self.created and uid.startswith(self.uids))


class Mark(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    step: Step
    command: str = ""  # which one has made it
    since: str = ""
    was_cordoned: bool = False  # before any run, so it stays so
    ready: dict[str, int] = {}  # how many pods each of its workloads had ready
    pods: list[str] = []  # those that were ready on it
    newest: Newest = Newest()  # any later node may be a replacement
    replaces: str = ""
    is_last: bool = False  # the run has ended, and has only its marks left to remove


# Gets a node as it is now and its mark. Returns its new mark, and whether it is to be cordoned.
Change = Callable[[Node, Mark | None], tuple[Mark | None, bool]]


def mark_of(node: Node) -> Mark | None:
    """One that cannot be read counts as none, so that its node is done again, and not skipped."""
    if ANNOTATION.encode() not in node.raw_annotations:
        return None
    try:
        return msgspec.json.decode(node.annotations.get(ANNOTATION, ""), type=Mark)
    except msgspec.DecodeError:
        return None


class Nodes:
    """The cluster's nodes as the watch shows them, and the one way to change them."""

    def __init__(self, collection: Collection, server: Server) -> None:
        self._collection, self._server = collection, server
        self.by_name: dict[str, Node] = {}
        self.created: dict[str, str] = {}  # by name
        collection.listeners.append(self._changed)

    def mark(self, name: str) -> Mark | None:
        return mark_of(self.by_name[name]) if name in self.by_name else None

    def step(self, name: str) -> Step | None:
        return mark.step if (mark := self.mark(name)) else None

    def newest(self) -> Newest:
        last = max(self.created.values(), default="")
        nodes = (node for name, node in self.by_name.items() if self.created[name] == last)
        return Newest(last, tuple(sorted(node.uid[:8] for node in nodes)))

    async def read(self, name: str) -> Node | None:
        reply = await self._server.request("GET", object_path(Node, "", name))
        if not reply.ok:
            return None
        self._collection.update(reply.body)
        return decode(Node, reply.body)

    async def change(self, name: str, change: Change) -> Node | None:
        """Mark and cordon change in one write. None if there is no such node."""
        for _ in range(_MOST_CONFLICTS):
            if (node := await self.read(name)) is None:
                return None
            mark, is_cordoned = change(node, before := mark_of(node))
            if (mark, is_cordoned) == (before, node.cordoned):
                return node
            text = None
            if mark:
                since = before.since if before and before.step is mark.step else ""
                mark = msgspec.structs.replace(mark, since=since or timestamp(time.time()))
                text = msgspec.json.encode(mark).decode()
            metadata = {"resourceVersion": node.version, "annotations": {ANNOTATION: text}}
            patch = {"metadata": metadata, "spec": {"unschedulable": is_cordoned or None}}
            path = object_path(Node, "", name)
            if (reply := await self._server.request("PATCH", path, patch, MERGE_PATCH)).ok:
                self._collection.update(reply.body)
                return decode(Node, reply.body)
        raise Stopped(f"node {name} keeps changing, so that no write to it lands")

    async def advance(self, name: str, step: Step) -> None:
        """Unless the node has no mark, as a namesake that has replaced it has not."""
        await self.change(
            name,
            lambda node, mark: (mark and msgspec.structs.replace(mark, step=step), node.cordoned),
        )

    async def forget(self, name: str) -> None:
        await self.change(name, lambda node, _: (None, node.cordoned))

    def _changed(self, name: str, json: bytes | None) -> None:
        if json is None:
            self.by_name.pop(name, None)
            self.created.pop(name, None)
        else:
            self.by_name[name] = decode(Node, json)
            self.created[name] = metadata_of(json).creation_timestamp or ""
