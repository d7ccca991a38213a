"""Plugins' requests: writes, creations, deletions and fresh reads."""

import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, assert_never

import msgspec

from scheduler.core.binding.outcomes import LINGERS_FOR
from scheduler.core.instructions import BindOutcome, Send, describe
from scheduler.framework.answers import Create, Delete, Verify, Write
from scheduler.kube.client import MERGE_PATCH, PROTOBUF, STRATEGIC_PATCH, Refused, Reply
from scheduler.kube.retry import Outcome
from scheduler.live.api.bind import outcome_of
from scheduler.live.api.dispatcher import Dispatcher, is_no_answer
from scheduler.live.loop import Loop
from scheduler.model import identify, path_of
from scheduler.model.kinds import collection_path, object_path
from scheduler.model.protobuf import with_additions
from scheduler.model.wire import metadata_of

Persist = Callable[..., Awaitable[Reply]]


class _MayHaveLanded(Refused):
    """A try got no answer, and somebody has changed the object since."""

    def __init__(self, reply: Reply, version: str) -> None:
        super().__init__(reply)
        self.version = version


async def make_request(send: Send, dispatcher: Dispatcher, loop: Loop) -> None:
    request, persist = send.request, partial(dispatcher.persist, namespace=send.pod.namespace)
    version, alone = "", True
    try:
        match request:
            case Write():
                version, alone = await _write(request, send.version, persist)
            case Create():
                await _create(request, send.pod.namespace, persist)
            case Delete(target):
                options = {"preconditions": {"uid": target.uid}}
                _require(await persist("DELETE", path_of(target), options), 404, 409)
            case Verify(target):
                fresh = metadata_of(_require(await persist("GET", path_of(target))).body)
                if fresh.uid != target.uid or fresh.deletion_timestamp:
                    raise Refused(Reply(404, b"it was deleted"))
            case _:
                assert_never(request)
    except Refused as error:
        version = error.version if isinstance(error, _MayHaveLanded) else ""
        loop.engine().answered(send, version, f"{describe(request)} failed: {error}")
    except (TypeError, ValueError, AttributeError, KeyError) as error:
        loop.engine().answered(send, error=f"a plugin's patch cannot be sent: {error}")
    else:
        loop.engine().answered(send, version, alone=alone)


async def _write(write: Write, version: str, persist: Persist) -> tuple[str, bool]:
    """The object's version after it, and whether that is certainly of this write alone."""
    path, patch = path_of(write.target), dict(write.patch)
    patch["metadata"] = {**patch.get("metadata", {}), "resourceVersion": version}
    may_land_until: list[float] = []  # for each try whose outcome is unknown

    def goes_on(failure: Outcome) -> bool:
        if (outcome := outcome_of(failure)) in (BindOutcome.NO_ANSWER, BindOutcome.FAILED):
            lingers = LINGERS_FOR if outcome is BindOutcome.NO_ANSWER else 0
            may_land_until.append(time.monotonic() + lingers)
        is_open = time.monotonic() < max(may_land_until, default=0)
        return is_no_answer(failure) or (is_open and not _ends_every_try(failure))

    url = f"{path}/{write.subresource}".rstrip("/")
    kind = STRATEGIC_PATCH if write.strategic else MERGE_PATCH
    reply = await persist("PATCH", url, patch, kind, retry_if=goes_on)
    is_respaced = reply.status == 422 and "immutable" in reply.message
    if is_respaced and write.protobuf is not None:
        served = await persist("GET", path, None, PROTOBUF)
        if served.ok:
            body = with_additions(served.body, version, write.protobuf)
            reply = await persist("PUT", url, body, PROTOBUF, retry_if=goes_on)
    if reply.ok or reply.status == 404 or not (reply.status == 409 or may_land_until):
        stored = _require(reply).body
        if write.if_dropped and not _contains(
            msgspec.json.decode(stored), write.patch, write.strategic
        ):
            raise Refused(Reply(422, write.if_dropped.encode()))
        return identify(stored).version, True
    wanted = [write.patch, {"metadata": {"uid": write.target.uid}}]
    current, has_landed = await _read(path, wanted, persist, write.strategic)
    if has_landed:
        return current, False
    raise _MayHaveLanded(reply, current) if may_land_until else Refused(reply)


def _ends_every_try(refusal: Outcome) -> bool:
    """Whether an earlier try that is still on its way must fail in the same way.

    It carries the same version and patch, so it must if the version is past or the patch is
    invalid. A refusal by RBAC or admission may be over by then, as while a server starts.
    """
    if not isinstance(refusal, Reply):
        return False
    is_invalid = refusal.status == 422 and " is invalid: " in refusal.message
    return is_invalid or refusal.status in (404, 409)


async def _create(create: Create, namespace: str, persist: Persist) -> None:
    kind, metadata = create.kind, create.manifest["metadata"]
    namespace, name = metadata.get("namespace", namespace), metadata["name"]
    body = {**create.manifest, "apiVersion": kind.api_version, "kind": kind.kind}
    reply = await persist("POST", collection_path(kind, namespace), body)
    path = object_path(kind, namespace, name)
    if not (reply.status == 409 and (await _read(path, [{"metadata": metadata}], persist))[1]):
        _require(reply)


async def _read(
    path: str, parts: list[Mapping[str, Any]], persist: Persist, merges_lists: bool = False
) -> tuple[str, bool]:
    """The object's version, and whether it has these parts.

    A try whose reply was lost makes its own repetition conflict.
    """
    reply = await persist("GET", path)
    if not reply.ok:
        return "", False
    current = msgspec.json.decode(reply.body)
    return identify(reply.body).version, all(_contains(current, p, merges_lists) for p in parts)


def _require(reply: Reply, *harmless: int) -> Reply:
    if not reply.ok and reply.status not in harmless:
        raise Refused(reply)
    return reply


def _contains(whole: object, part: object, merges_lists: bool) -> bool:
    contains = partial(_contains, merges_lists=merges_lists)
    if isinstance(part, Mapping):
        return isinstance(whole, dict) and all(contains(whole.get(k), v) for k, v in part.items())
    if isinstance(part, list | tuple) and isinstance(whole, list):  # the server adds defaults
        if merges_lists:
            return all(any(contains(item, wanted) for item in whole) for wanted in part)
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part
