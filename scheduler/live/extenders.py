"""Calls to HTTP extenders, in kube-scheduler's protocol: filter, prioritize and bind."""

import asyncio
import contextlib
import logging
import ssl
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import aiohttp
import msgspec
from msgspec import Raw

from scheduler.config.schema import Extender
from scheduler.core.extenders import ExtenderResult
from scheduler.core.instructions import CallExtenders
from scheduler.errors import UserError
from scheduler.framework.answers import Bind
from scheduler.kube.client import Reply, Unreachable, accept_as_go_does
from scheduler.kube.watch import Sink
from scheduler.live.api.dispatcher import Dispatcher
from scheduler.live.loop import Loop
from scheduler.model import identify, path_of
from scheduler.model.quantity import duration

log = logging.getLogger(__name__)

SCORE_SCALE = 10  # an extender scores up to 10, and a plugin up to 100
_GATEWAY_STATUSES = (502, 504)


class ExtenderError(Exception):
    def __init__(self, extender: Extender, verb: str, cause: object, unclear: bool = False) -> None:
        host = extender.url_prefix.rpartition("@")[2]  # without any password
        super().__init__(f"extender {host} failed in {verb}: {str(cause)[:500]}")
        self.unclear = unclear  # it may have acted on the request


# Go matches field names whatever their case, so replies are read with their keys in lower case.
_DEEPEST_FIELD = 4  # nodes.items[].metadata.name


class _Metadata(msgspec.Struct):
    name: str = ""


class _Node(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _NodeList(msgspec.Struct):
    items: list[_Node] = []


class _Result(msgspec.Struct):
    nodes: _NodeList = msgspec.field(default_factory=_NodeList)
    nodenames: list[str] | None = None
    failednodes: dict[str, str] = {}
    failedandunresolvablenodes: dict[str, str] = {}
    error: str = ""


class _Priority(msgspec.Struct):
    host: str = ""
    score: int = 0


class WholeNodes:
    """Passes a watch on, and keeps each node's JSON for the extenders that cache none."""

    def __init__(self, sink: Sink, by_name: dict[str, Raw]) -> None:
        self._sink, self._by_name = sink, by_name
        self._unlisted: set[str] = set()

    def put(self, raw: Raw, /) -> None:
        name = identify(raw).name
        self._by_name[name] = raw.copy()
        self._unlisted.discard(name)
        self._sink.put(raw)

    def delete(self, raw: Raw, /) -> None:
        self._by_name.pop(identify(raw).name, None)
        self._sink.delete(raw)

    def list_started(self) -> None:
        self._unlisted = set(self._by_name)
        self._sink.list_started()

    def list_finished(self) -> None:
        while self._unlisted:
            self._by_name.pop(self._unlisted.pop(), None)
        self._sink.list_finished()


class ExtenderCalls:
    def __init__(self, extenders: Sequence[Extender], loop: Loop, dispatcher: Dispatcher) -> None:
        self._extenders, self._loop, self._dispatcher = extenders, loop, dispatcher
        self._tls = {id(extender): _tls_context(extender) for extender in extenders}
        self._nodes: dict[str, Raw] = {}
        self._session: aiohttp.ClientSession | None = None
        # Extenders are written for a scheduler that asks about one pod at a time.
        self._turns = {id(extender): asyncio.Lock() for extender in extenders}
        self._queues: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    def watching_nodes(self, sink: Sink) -> Sink:
        asked = (e for e in self._extenders if e.filter_verb or e.prioritize_verb)
        cached = all(extender.node_cache_capable for extender in asked)
        return sink if cached else WholeNodes(sink, self._nodes)

    async def advise(self, ask: CallExtenders) -> None:
        asked = (e for e in self._extenders if e.filter_verb or e.prioritize_verb)
        interested = [extender for extender in asked if extender.cares_for(ask.pod.requests)]
        turns = tuple(self._turns[id(extender)] for extender in interested)
        # Only one pod of a namespace waits for an extender's turn, so namespaces alternate.
        queue = self._queues.setdefault((ask.pod.namespace, turns), asyncio.Lock())
        async with queue, contextlib.AsyncExitStack() as taken:
            reply = await self._dispatcher.persist("GET", path_of(ask.pod))
            if reply.ok:
                for turn in turns:
                    await taken.enter_async_context(turn)
                advice = await self._advice(ask, Raw(reply.body), interested)
            else:
                advice = ExtenderResult(
                    error=f"reading the pod for an extender failed: {reply.message}"
                )
            self._loop.engine().extenders_answered(ask, advice)

    async def bind(self, bind: Bind) -> Reply | None:
        """The outcome as the API server would put it; None if no extender binds this pod."""
        pod = bind.pod
        binders = (e for e in self._extenders if e.bind_verb and e.cares_for(pod.requests))
        if (extender := next(binders, None)) is None:
            return None
        if not self._dispatcher.may_write():
            raise Unreachable("closed", sent=False)
        request = {
            "PodName": pod.name,
            "PodNamespace": pod.namespace,
            "PodUID": pod.uid,
            "Node": bind.node_name,
        }
        try:
            await self._call(extender, extender.bind_verb, request, _Result)
        except ExtenderError as error:
            if error.unclear:
                log.warning("Pod %s: %s", pod.key, error)
                raise Unreachable("extender", sent=True) from None
            # After a conflict the binder reads the pod before it believes the refusal.
            return Reply(409, msgspec.json.encode({"message": str(error)}))
        return Reply(201, b"")

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _advice(
        self, ask: CallExtenders, pod: Raw, interested: list[Extender]
    ) -> ExtenderResult:
        names, reasons = list(ask.node_names), dict[str, str]()
        for extender in interested:
            try:
                if extender.filter_verb and names:
                    names = await self._filter(extender, pod, names, reasons)
            except ExtenderError as error:
                if not extender.ignorable:
                    return ExtenderResult(error=str(error))
                log.warning("Pod %s: going on, though %s", ask.pod.key, error)
        scores: dict[str, float] = {}
        for extender in interested:
            try:
                if extender.prioritize_verb and len(names) > 1:
                    await self._prioritize(extender, pod, names, scores)
            except ExtenderError as error:  # a preference is not worth failing a pod for
                log.warning("Pod %s: going on, though %s", ask.pod.key, error)
        return ExtenderResult(frozenset(names), reasons, scores)

    async def _filter(
        self, extender: Extender, pod: Raw, names: list[str], reasons: dict[str, str]
    ) -> list[str]:
        request = self._request(extender, pod, names)
        result: _Result = await self._call(extender, extender.filter_verb, request, _Result)
        reasons |= result.failednodes | result.failedandunresolvablenodes
        if extender.node_cache_capable and result.nodenames is not None:
            passed = set(result.nodenames)
        else:
            passed = {node.metadata.name for node in result.nodes.items}
        return [name for name in names if name in passed]

    async def _prioritize(
        self, extender: Extender, pod: Raw, names: list[str], scores: dict[str, float]
    ) -> None:
        request, expected = self._request(extender, pod, names), list[_Priority] | None
        for given in await self._call(extender, extender.prioritize_verb, request, expected) or ():
            points = given.score * extender.weight * SCORE_SCALE
            scores[given.host] = scores.get(given.host, 0) + points

    def _request(self, extender: Extender, pod: Raw, names: list[str]) -> dict[str, object]:
        if extender.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": names}
        nodes = [self._nodes[name] for name in names if name in self._nodes]
        return {"Pod": pod, "Nodes": {"metadata": {}, "items": nodes}, "NodeNames": None}

    async def _call(self, extender: Extender, verb: str, request: object, expected: Any) -> Any:
        seconds = duration(extender.http_timeout) or 5
        if self._session is None:
            self._session = aiohttp.ClientSession(headers={"Content-Type": "application/json"})
        try:
            async with self._session.post(
                f"{extender.url_prefix.rstrip('/')}/{verb}",
                data=msgspec.json.encode(request),
                ssl=self._tls[id(extender)],
                server_hostname=extender.tls_config.server_name or None,
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            sent = not isinstance(error, aiohttp.ClientConnectorError)
            cause = str(error) or f"no answer within {seconds:g} s"
            raise ExtenderError(extender, verb, cause, unclear=sent) from None
        if status != 200:
            raise ExtenderError(extender, verb, f"HTTP {status}", status in _GATEWAY_STATUSES)
        try:
            result = msgspec.convert(_lower_keys(msgspec.json.decode(body)), expected)
        except (ValueError, RecursionError) as error:
            raise ExtenderError(extender, verb, f"its answer is unreadable: {error}") from None
        if isinstance(result, _Result) and result.error:
            raise ExtenderError(extender, verb, result.error)
        return result


def _lower_keys(value: object, depth: int = _DEEPEST_FIELD) -> object:
    """Also leaves out a field that is null, which Go reads as one that is absent."""
    if isinstance(value, list):
        return [_lower_keys(item, depth) for item in value]
    if not isinstance(value, dict) or not depth:
        return value
    return {
        k.lower(): _lower_keys(part, depth - 1) for k, part in value.items() if part is not None
    }


def _tls_context(extender: Extender) -> ssl.SSLContext:
    tls = extender.tls_config
    try:
        context = ssl.create_default_context(
            cafile=tls.ca_file or None, cadata=tls.ca_data.decode() or None
        )
        certificate = tls.cert_data or (Path(tls.cert_file).read_bytes() if tls.cert_file else b"")
        key = tls.key_data or (Path(tls.key_file).read_bytes() if tls.key_file else b"")
        if certificate:
            # Python loads keys only from files, and /dev/shm is writable under a read-only root.
            folder = "/dev/shm" if Path("/dev/shm").is_dir() else None
            with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as file:
                file.write(b"\n".join((key, certificate)))
                context.load_cert_chain(file.name)
    except (OSError, ValueError) as error:
        raise UserError(str(ExtenderError(extender, "tlsConfig", error))) from None
    accept_as_go_does(context)
    if tls.insecure or (extender.enable_https and not (tls.ca_file or tls.ca_data)):
        log.warning("An extender's certificate is not verified; give it a tlsConfig.caFile")
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
