"""Saying what happens, and waiting in a way that says what for and does not last for ever."""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import Awaitable, Callable
from inspect import isawaitable

import msgspec

from scheduler.errors import printable
from scheduler.timestamps import timestamp

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 1.0  # a shorter wait is not worth a line
_REMINDER_SECONDS = 60.0

# Says what is still lacking, and why. Nothing is, if it is empty.
Check = Callable[[], str | Awaitable[str]]


class Stopped(Exception):
    """The run cannot go on, and touches no further node."""


class Events:
    def __init__(self, as_json: bool, timeout: float) -> None:
        self.as_json, self.timeout = as_json, timeout

    def tell(self, event: str, message: str, **fields: object) -> None:
        now = time.time()
        if self.as_json:
            entry = {"time": timestamp(now), "event": event, "message": message, **fields}
            line = json.dumps(msgspec.to_builtins(entry))
        else:
            line = f"{time.strftime('%H:%M:%S', time.localtime(now))} {printable(message)}"
        with contextlib.suppress(OSError):  # a terminal that has gone must not end the run
            print(line, file=sys.stdout, flush=True)

    async def until(self, check: Check, progress: Callable[[], object] = lambda: None) -> None:
        """Raises Stopped after the timeout, which starts anew whenever `progress` changes."""
        began = told_at = time.monotonic()
        told, seen = "", progress()
        while True:
            asked_at = time.monotonic()
            if not (lacking := await found if isawaitable(found := check()) else found):
                return
            now = time.monotonic()
            if seen != (seen := progress()):
                began = now
            if now - began >= self.timeout:
                raise Stopped(f"waited {self.timeout:g} s for {lacking}")
            if now - told_at >= (_REMINDER_SECONDS if lacking == told else _QUIET_SECONDS):
                self.tell("waiting", f"Waiting for {lacking}")
                told, told_at = lacking, now
            # A costly check leaves most of the time to the watches.
            await asyncio.sleep(min(max(_POLL_SECONDS, 2 * (now - asked_at)), self.timeout))
