"""One run at a time in a cluster, since two would each count on the replicas of the other."""

import asyncio
from collections.abc import Callable
from typing import Any

from scheduler.errors import UserError
from scheduler.kube.client import Client
from scheduler.kube.retry import keep_trying
from scheduler.runtime.lease import Lease, LeaseSettings

LEASE = LeaseSettings("berth-drain", "kube-system", duration=30, renew_deadline=20, retry=2)


class Lock(Lease):
    """Where a standby would wait its turn, this is a UserError once the holder shows life."""

    def __init__(self, client: Client, on_found: Callable[[str], None]) -> None:
        super().__init__(client, LEASE)
        self.was_left_behind = False  # by an earlier run
        self.has_been_held, self.is_anothers = False, False
        self._on_found, self._acquired = on_found, asyncio.Event()

    async def wait_until_free(self) -> None:
        """It writes nothing."""
        while True:
            spec = (await keep_trying(self._read, attempts=8) or {}).get("spec") or {}
            if not (spec.get("holderIdentity") and self._must_wait(spec)):
                return
            await asyncio.sleep(0.5)

    async def acquire(self) -> None:
        await super().acquire()
        self.has_been_held = True
        self._acquired.set()

    async def hold(self) -> None:
        """Once acquired. The API server may be upgraded too, so a lapse only pauses the writes."""
        await self._acquired.wait()
        while True:
            await self.keep()
            await self.acquire()

    def _must_wait(self, spec: dict[str, Any]) -> bool:
        if spec and spec != self._rival:
            holder = str(spec["holderIdentity"]).rpartition("_")[0] or spec["holderIdentity"]
            if self._rival or self.has_been_held:
                self.is_anothers = True
                raise UserError(
                    f"another `berth drain` is running, on {holder}: it renews the Lease "
                    f"{LEASE.namespace}/{LEASE.name}"
                )
            self.was_left_behind = True
            self._on_found(holder)
        return super()._must_wait(spec)
