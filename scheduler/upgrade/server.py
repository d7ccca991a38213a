"""The requests of a drain."""

import asyncio
import time
from collections.abc import Iterator

import msgspec

from scheduler.errors import UserError
from scheduler.kube.advice import advise
from scheduler.kube.client import JSON, Client, Reply, Unreachable
from scheduler.kube.listing import Page, with_query
from scheduler.kube.retry import Outcome, is_transient, message_of, retrying
from scheduler.model import BadObject, Pod, decode, path_of
from scheduler.model.kinds import collection_path
from scheduler.upgrade.events import Events, Stopped
from scheduler.upgrade.lock import LEASE, Lock

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Server:
    def __init__(self, client: Client, lock: Lock, events: Events) -> None:
        self._client, self._lock, self._events = client, lock, events

    async def request(
        self, method: str, path: str, body: object = None, content_type: str = JSON
    ) -> Reply:
        """Tries until the timeout. Any refusal but a 404 or a 409 stops the run."""
        deadline, what = time.monotonic() + self._events.timeout, f"{method} {path}"
        failures = 0

        def is_worth_another_try(failure: Outcome) -> bool:
            nonlocal failures
            # An API server that is starting refuses everyone for a moment.
            may_pass = is_transient(failure) or (failures < 6 and _status(failure) in (401, 403))
            if (failures := failures + 1) % 12 == 4 and may_pass:
                self._events.tell("waiting", f"Waiting for the API server: {message_of(failure)}")
            return may_pass and time.monotonic() < deadline

        try:
            reply = await retrying(
                lambda: self._send(method, path, body, content_type),
                attempts=None,
                retry_if=is_worth_another_try,
            )
        except Unreachable as error:
            raise Stopped(f"the API server does not answer {what}: {error}") from None
        if not (reply.ok or reply.status in (404, 409)):
            raise Stopped(f"the API server refuses {what}: {reply.message}")
        return reply

    async def pods(self, namespace: str = "", **selectors: str) -> list[tuple[Pod, bytes]]:
        """As they are now, which a watch cannot promise."""
        reply = await self.request("GET", with_query(collection_path(Pod, namespace), **selectors))
        try:
            items = msgspec.json.decode(reply.body, type=Page).items or ()
            return [(decode(Pod, item), bytes(item)) for item in items]
        except (BadObject, msgspec.DecodeError) as error:
            raise Stopped(f"cannot read the pods: {error}") from None

    async def evict(self, pod: Pod) -> Outcome:
        """Once, since the cluster must be looked at again before another try."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            return await self._send("POST", f"{path_of(pod)}/eviction", eviction, JSON)
        except Unreachable as error:
            return error

    async def require_rights(self) -> None:
        """Those to write. The watches find out about the rest."""
        answers = await asyncio.gather(*map(self._lacks, _rights()))
        if lacking := list(filter(None, answers)):
            raise UserError(
                f"missing permission: grant {'; '.join(lacking)}. The chart's roles for "
                "`berth drain` have them all. Nothing was changed"
            )

    async def _lacks(self, right: dict[str, str]) -> str:
        review = msgspec.json.encode({"spec": {"resourceAttributes": right}})
        try:
            reply: Outcome = await retrying(
                lambda: self._client.request("POST", _REVIEWS, review), attempts=8
            )
        except Unreachable as error:
            reply = error
        if not (isinstance(reply, Reply) and reply.ok):
            advice = advise(self._client.connection, "create", _REVIEWS, reply)
            raise UserError(advice or f"cannot check the rights: {message_of(reply)}")
        if msgspec.json.decode(reply.body)["status"].get("allowed"):
            return ""
        resource = "/".join(filter(None, (right["resource"], right.get("subresource"))))
        place = f" in {right['namespace']}" if "namespace" in right else ""
        return f"{right['verb']} on {resource}{place}"

    async def _send(self, method: str, path: str, body: object, content_type: str) -> Reply:
        if method != "GET" and not self._lock.held:
            raise Unreachable("the lock could not be renewed", sent=False)
        payload = None if body is None else msgspec.json.encode(body)
        timeout = min(30.0, max(self._events.timeout, 5.0))
        return await self._client.request(
            method, path, payload, content_type=content_type, timeout=timeout
        )


def _status(outcome: Outcome) -> int:
    return outcome.status if isinstance(outcome, Reply) else 0


def _rights() -> Iterator[dict[str, str]]:
    yield from ({"verb": verb, "resource": "nodes"} for verb in ("get", "patch"))
    yield {"verb": "create", "resource": "pods", "subresource": "eviction"}
    leases = {"group": "coordination.k8s.io", "resource": "leases", "namespace": LEASE.namespace}
    yield {"verb": "create", **leases}
    yield from ({"verb": verb, "name": LEASE.name, **leases} for verb in ("get", "update"))
