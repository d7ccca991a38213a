"""`berth audit --every`: audits a live cluster again and again, for Prometheus and a browser."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Hashable
from typing import NamedTuple

from scheduler.errors import UserError
from scheduler.offline.output.answers import audit_headline
from scheduler.offline.questions.audit import Audit
from scheduler.offline.questions.audit.findings import Finding
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.mirror import Mirror
from scheduler.offline.watching.metrics import Metrics
from scheduler.offline.watching.page import Page
from scheduler.runtime.lifecycle import run_daemon
from scheduler.runtime.probes import Probes

log = logging.getLogger(__name__)

_SECONDS_BEHIND = 5.0  # that a watch may take to open again before it is worth a word


class Listeners(NamedTuple):
    address: str
    port: int
    page_port: int


class Watch:
    def __init__(
        self, mirror: Mirror, audit: Callable[[Inventory], tuple[Audit, bytes]], interval: float
    ) -> None:
        """`audit` also gives the page."""
        self._mirror, self._audit, self._interval = mirror, audit, interval
        self._metrics, self._page = Metrics(interval), Page()
        self._findings: dict[Hashable, Finding] = {}
        self._notes: set[str] = set()
        self._headline = ""

    async def run(self, listeners: Listeners) -> int:
        address, port, page_port = listeners
        return await run_daemon(
            services=[*self._mirror.watches(), self._page.serve(page_port)],
            warm_up=self._caught_up,
            lease=None,
            lead=self._audit_for_ever,
            drain=lambda: asyncio.sleep(0),
            probes=Probes(
                address, port, self._metrics.registry, ready=lambda: bool(self._headline)
            ),
        )

    async def _audit_for_ever(self) -> None:
        while True:
            await self._caught_up()
            began = time.monotonic()
            await self._audit_once()
            gc.collect()  # the simulation is one large cycle
            took = time.monotonic() - began
            # However short the interval, the watches get their share of the time.
            await asyncio.sleep(max(self._interval - took, took / 4))

    async def _audit_once(self) -> None:
        read_at = time.time()
        try:
            answer, page = await self._mirror.ask(self._audit)
        except Exception as error:  # the object that has caused it may be gone next time
            self._metrics.failures.inc()
            log.error("The audit failed: %s", error, exc_info=not isinstance(error, UserError))
            return
        self._log_changes(answer)
        self._metrics.show(answer, read_at, time.time() - read_at)
        self._page.show(page, read_at)

    async def _caught_up(self) -> None:
        """An audit of a cluster that is out of sight must not count as a success."""
        began, has_said = time.monotonic(), False
        while behind := self._mirror.behind():
            if self._headline and not has_said and time.monotonic() - began > _SECONDS_BEHIND:
                log.warning("The findings stay as they were. Waiting for %s", behind)
                has_said = True
            await asyncio.sleep(0.1)
        if has_said:
            log.info("Following the cluster again")

    def _log_changes(self, answer: Audit) -> None:
        found = {_identity(finding): finding for finding in answer.findings}
        for note in (note for note in answer.notes if note not in self._notes):
            log.info("Note: %s", note)
        for gone in (each for key, each in self._findings.items() if key not in found):
            log.info("Resolved %s (%s): %s", gone.severity, gone.check, gone.message)
        for new in (each for key, each in found.items() if key not in self._findings):
            advice = f" What would help: {'; or '.join(new.remedies)}." if new.remedies else ""
            log.warning("New %s (%s): %s%s", new.severity, new.check, new.message, advice)
        if found.keys() != self._findings.keys() or not self._headline:
            log.info("%s", audit_headline(answer))
        self._findings, self._notes, self._headline = (
            found,
            set(answer.notes),
            audit_headline(answer),
        )


def _identity(finding: Finding) -> Hashable:
    """Not its message, in which numbers change while the trouble stays."""
    about = finding.pods, finding.nodes, finding.claims, finding.budgets
    return finding.check, finding.severity, finding.zone, finding.domain, *map(tuple, about)
