"""Writes the placeholders that the engine wants, on connections of their own.

Nothing expires a pod, so each belongs to a Job that never runs anything. Berth keeps extending
that Job's deadline. If it dies, the Job fails and is deleted, and its placeholders with it.
"""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

import msgspec

from scheduler.core.instructions import SyncPlaceholder
from scheduler.kube.client import JSON, MERGE_PATCH, Refused, Reply, Unreachable
from scheduler.kube.retry import retrying
from scheduler.live.api.dispatcher import Dispatcher, is_no_answer
from scheduler.live.loop import Loop
from scheduler.live.metrics import Metrics
from scheduler.model import Namespace, Pod
from scheduler.model.kinds import collection_path, object_path
from scheduler.model.placeholder import JOB_PREFIX, Placeholder, idle_pod_spec
from scheduler.model.wire import metadata_of

log = logging.getLogger(__name__)

OUTLIVES_BERTH_BY = 150  # seconds
RENEW_EVERY = 20.0
CHECK_AGAIN_AFTER = 30.0  # a right that was missing
# Before this version of Kubernetes 1, kube-scheduler retries no pod when a nomination ends.
WAKES_BY_ITSELF_FROM = 34
REFRESHED = "berth.scheduler/refreshed"

Manifest = dict[str, Any]


class _Version(msgspec.Struct):
    minor: str = ""


class PlaceholderWriter:
    def __init__(self, loop: Loop, dispatcher: Dispatcher, metrics: Metrics) -> None:
        self._loop, self._dispatcher, self._metrics = loop, dispatcher, metrics
        self._state = loop.engine().placeholders
        self._namespace = self._state.namespace
        self._namespaces = loop.engine().cluster.objects(Namespace)
        self._pods = collection_path(Pod, self._namespace)
        self._jobs = f"/apis/batch/v1/namespaces/{self._namespace}/jobs"
        self._owner: Manifest | None = None
        self._owner_made = self._owner_renewed = self._checked = -inf
        self._owner_lock = asyncio.Lock()
        self._created: set[str] = set()  # or perhaps, and not deleted since
        self._busy: dict[str, bool] = {}  # each with whether it must be looked at again
        self._obstacle: str | None = None
        self._must_wake, self._has_deleted = False, False

    def start(self) -> None:
        """Hopes for the rights, so that the first decisions need not wait for a check."""
        if self._namespace:
            self._set_obstacle(self._missing_namespace())

    async def run(self) -> None:
        while self._namespace:
            with suppress(Unreachable, Refused):  # the next round tries again
                await self._check()
                if self._state.is_on and self._state.wanted:
                    await self._current_owner()
                if self._has_deleted and self._must_wake and self._state.standing.waiting:
                    await self._wake_kube_scheduler()
                self._has_deleted = False
            await asyncio.sleep(0.5)

    def sync(self, instruction: SyncPlaceholder) -> None:
        job = partial(self._sync, instruction)
        lane = self._dispatcher.reports.placeholders(instruction.is_urgent)
        lane.add(instruction.tenant, instruction.name, job)

    async def _sync(self, instruction: SyncPlaceholder) -> None:
        name = instruction.name
        if name in self._busy:
            self._busy[name] = True
            return
        self._busy[name] = False
        try:
            if self._state.is_on:
                wanted = self._state.wanted.get(name)
                await (self._show(wanted) if wanted else self._delete(name))
        except Unreachable:
            self._busy[name] = True
        except Refused as error:
            if is_no_answer(error.reply):
                self._busy[name] = True
            else:
                self._refused(name, error)
        if self._busy.pop(name):
            self.sync(instruction)
        else:
            self._loop.engine().placeholders.written(name)

    async def _show(self, placeholder: Placeholder) -> None:
        name, path = placeholder.name, object_path(Pod, self._namespace, placeholder.name)
        seen = self._state.existing.get(name)
        if seen and seen.nominated_node == placeholder.node_name:
            # This also takes over an earlier leader's.
            owners, note = [await self._current_owner()], {REFRESHED: f"{time.time():.3f}"}
            patch = {"metadata": {"ownerReferences": owners, "annotations": note}}
            if (await self._send("PATCH", path, patch, 404)).ok:
                return
        nomination = {"status": {"nominatedNodeName": placeholder.node_name}}
        may_exist = seen is not None or name in self._created
        if may_exist and (await self._send("PATCH", f"{path}/status", nomination, 404)).ok:
            return
        manifest = placeholder.manifest()
        # If one has gone, that may be because its Job has.
        manifest["metadata"]["ownerReferences"] = [await self._current_owner(doubt=may_exist)]
        self._created.add(name)
        await self._send("POST", self._pods, manifest, 409)
        await self._send("PATCH", f"{path}/status", nomination, 404)

    async def _delete(self, name: str) -> None:
        if name in self._created or name in self._state.existing:
            await self._send("DELETE", object_path(Pod, self._namespace, name), None, 404)
            self._created.discard(name)
            self._has_deleted = True

    async def _current_owner(self, doubt: bool = False) -> Manifest:
        async with self._owner_lock:
            now = time.monotonic()
            if self._owner and (doubt or now - self._owner_renewed > RENEW_EVERY):
                await self._renew_owner(self._owner, now)
            if self._owner is None:
                made = metadata_of((await self._send("POST", self._jobs, _job())).body)
                reference = {"apiVersion": "batch/v1", "kind": "Job"}
                self._owner = reference | {"name": made.name, "uid": made.uid}
                self._owner_made = self._owner_renewed = now
            return self._owner

    async def _renew_owner(self, owner: Manifest, now: float) -> None:
        if now - self._owner_renewed < OUTLIVES_BERTH_BY - RENEW_EVERY:
            deadline = int(now - self._owner_made) + OUTLIVES_BERTH_BY
            patch = {"spec": {"activeDeadlineSeconds": deadline}}
            reply = await self._send("PATCH", f"{self._jobs}/{owner['name']}", patch, 404)
            if reply.ok and not metadata_of(reply.body).deletion_timestamp:
                self._owner_renewed = now
                return
        self._owner = None

    async def _wake_kube_scheduler(self) -> None:
        """It retries its waiting pods when a bound pod is deleted, even one on no real node."""
        self._has_deleted = False
        metadata = {"generateName": "wake-", "ownerReferences": [await self._current_owner()]}
        spec = idle_pod_spec({}) | {"nodeName": "no-such-node.berth.invalid"}
        reply = await self._send("POST", self._pods, {"metadata": metadata, "spec": spec})
        await self._send("DELETE", f"{self._pods}/{metadata_of(reply.body).name}", None, 404)

    async def _check(self) -> None:
        if missing := self._missing_namespace():
            self._checked = -inf
            self._set_obstacle(missing)
            return
        is_in_doubt = self._obstacle is not None or self._checked == -inf
        if not is_in_doubt or time.monotonic() < self._checked + CHECK_AGAIN_AFTER:
            return
        sample = Placeholder("check", "", {}, "", "", "", "").manifest()
        try:
            await self._send("POST", f"{self._jobs}?dryRun=All", _job())
            await self._send("POST", f"{self._pods}?dryRun=All", sample)
        except Refused as error:
            if is_no_answer(error.reply):
                raise
            self._set_obstacle(str(error))
        else:
            self._set_obstacle(None)
        self._checked = time.monotonic()
        version = msgspec.json.decode((await self._send("GET", "/version")).body, type=_Version)
        self._must_wake = int("0" + version.minor.rstrip("+")) < WAKES_BY_ITSELF_FROM

    def _missing_namespace(self) -> str | None:
        exists = self._namespace in self._namespaces
        return None if exists else f"the namespace {self._namespace} does not exist"

    def _set_obstacle(self, obstacle: str | None) -> None:
        if obstacle and not self._obstacle:
            log.warning("kube-scheduler will not see the room that Berth holds: %s", obstacle)
        elif self._obstacle and not obstacle:
            log.info("Now writing placeholders in %s", self._namespace)
        self._obstacle = obstacle
        self._metrics.placeholders_unavailable.set(obstacle is not None)
        if self._state.is_on != (obstacle is None):
            self._loop.engine().placeholders.switch(obstacle is None)

    def _refused(self, name: str, error: Refused) -> None:
        """It may be about this one alone, as when its priority class is gone. A check will tell."""
        self._metrics.placeholder_errors.inc()
        if time.monotonic() > self._checked + CHECK_AGAIN_AFTER > -inf:
            log.warning("Cannot write the placeholder %s: %s", name, error)
            self._checked = -inf

    async def _send(self, method: str, path: str, body: object = None, *harmless: int) -> Reply:
        kind = MERGE_PATCH if method == "PATCH" else JSON
        send = partial(self._dispatcher.send, method, path, body, kind)
        reply = await retrying(send, attempts=3, retry_if=is_no_answer)
        if not reply.ok and reply.status not in harmless:
            raise Refused(reply)
        return reply


def _job() -> Manifest:
    spec = {
        "parallelism": 0,
        "activeDeadlineSeconds": OUTLIVES_BERTH_BY,
        "ttlSecondsAfterFinished": 0,
        "template": {"spec": idle_pod_spec({})},
    }
    return {"metadata": {"generateName": JOB_PREFIX}, "spec": spec}
