"""The user's own work on the drained nodes: a program, or a person who says when it is done."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys

from scheduler.errors import UserError, printable
from scheduler.upgrade.events import Events, Stopped

_SECONDS_TO_END = 10  # between SIGTERM and SIGKILL


class NotStarted(Stopped):
    pass


def program_words(given: str) -> list[str]:
    """Split as a shell would, though none is involved, unless it is all one path."""
    try:
        words = [given] if os.path.isfile(given) else shlex.split(given)
    except ValueError as error:
        raise UserError(f"--exec: {str(error).lower()}") from None
    if not (words and shutil.which(words[0])):
        name = words[0] if words else given
        is_here = os.path.isfile(name) and os.access(name, os.X_OK)
        raise UserError(
            f"--exec: {name!r} is not an executable program" + f"; try ./{name}" * is_here
        )
    return words


async def run_program(words: list[str], node_name: str, events: Events) -> None:
    """Its output goes to standard error, which leaves standard output to the events."""
    command = shlex.join([*words, node_name])
    try:
        # In a session of its own, so that whatever it has started can be ended with it.
        process = subprocess.Popen(  # noqa: ASYNC220 - there must be no await before the `try`
            [*words, node_name], stdin=subprocess.DEVNULL, stdout=2, start_new_session=True
        )
    except OSError as error:
        raise NotStarted(f"cannot run {command}: {error.strerror}") from None
    events.tell("work", f"Running {command}", node=node_name)
    try:
        await events.until(lambda: f"{command} to end" if process.poll() is None else "")
    finally:
        if process.poll() is None:
            await _end(process)
    if status := process.returncode:
        how = f"failed with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise Stopped(f"{command} {how}")


async def _end(process: "subprocess.Popen[bytes]") -> None:
    try:
        os.killpg(process.pid, signal.SIGTERM)
        await asyncio.to_thread(process.wait, _SECONDS_TO_END)
    except (subprocess.TimeoutExpired, OSError):
        pass
    finally:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


async def answer_to(question: str) -> str | None:
    """None if the input has ended. The lock is renewed meanwhile."""
    loop, has_input = asyncio.get_running_loop(), asyncio.Event()
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    loop.add_reader(sys.stdin, has_input.set)
    try:
        await has_input.wait()
    finally:
        loop.remove_reader(sys.stdin)
    line = os.read(sys.stdin.fileno(), 4096)  # a terminal gives one line at a time
    return line.decode(errors="replace").strip().lower() if line else None
