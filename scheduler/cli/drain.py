"""`berth drain`"""

import argparse
import asyncio
import signal
import sys
import traceback

from scheduler.cli.asking import EXIT_UNJUDGED, console_on, print_notes
from scheduler.cli.deciding import add_decision_flags, setup_of
from scheduler.cli.drain_plan import add_plan_flags, choice_of, options_of
from scheduler.cli.flags import add_connection_flags, positive_duration
from scheduler.config import Setup
from scheduler.errors import UserError
from scheduler.kube.connection import connect
from scheduler.runtime.lifecycle import Tasks
from scheduler.runtime.logs import configure_logging
from scheduler.upgrade.events import Events, Stopped
from scheduler.upgrade.run import Request, Run
from scheduler.upgrade.work import program_words

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_flags(parser)
    parser.add_argument(
        "--exec",
        metavar="PROGRAM",
        help="run this for each drained node, with the node's name as its last argument and no "
        "shell. It must return only when its work, a reboot included, is done "
        "(default: ask you to do the work)",
    )
    parser.add_argument(
        "--timeout",
        type=positive_duration,
        default="30m",
        metavar="DURATION",
        help="stop if any one wait, or PROGRAM, takes longer (default: %(default)s)",
    )
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask before the first wave")
    parser.add_argument(
        "--start-over", action="store_true", help="forget which nodes an earlier run has finished"
    )
    parser.add_argument(
        "-o",
        "--output",
        choices=["table", "json"],
        default="table",
        help="json prints an event on each line (default: %(default)s)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help=f"change nothing, and exit with {EXIT_UNJUDGED}, if the plan has guessed something",
    )
    add_connection_flags(parser)
    add_decision_flags(parser)
    parser.epilog = (
        "It cordons nodes and evicts pods. Exit status: 0 if every node is done, 1 if one was held "
        "back or the run has stopped, 2 if it could not start."
    )


def run(args: argparse.Namespace) -> int:
    choice = choice_of(args)
    if not (sys.stdin and sys.stdin.isatty()) and not (args.yes and args.exec is not None):
        raise UserError("there is no terminal to ask on, so both --yes and --exec are needed")
    program = None if args.exec is None else program_words(args.exec)
    configure_logging("warning", "text")
    request = Request(choice, options_of(args), program, not args.yes, args.start_over)
    return asyncio.run(_run(args, request, setup_of(args)))


async def _run(args: argparse.Namespace, request: Request, setup: Setup) -> int:
    connection = await connect(args.kubeconfig, args.context)
    drain = Run(request, connection, setup, Events(args.output == "json", args.timeout))
    tasks, signals = Tasks(), asyncio.Queue[int]()
    for number in _SIGNALS:
        if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):  # as by nohup
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    for service in (*drain.mirror.watches(), drain.lock.hold()):
        tasks.start(service)
    work, interrupt = tasks.start(_steps(drain, args)), tasks.start(signals.get())
    try:
        try:
            if await tasks.first_of(work, interrupt) is work:
                return int(work.result())
            status, why = 128 + int(interrupt.result()), "it was interrupted"
        except Exception as error:  # whatever it is, nodes must not be left cordoned in vain
            if not drain.lock.has_been_held and not isinstance(error, Stopped):
                raise
            if not isinstance(error, Stopped | UserError):
                traceback.print_exc()
            status, why = 1, str(error)
        work.cancel()
        await asyncio.wait([work])
        if drain.lock.has_been_held or status == 1:
            stopping = asyncio.create_task(drain.stop(why))
            again = tasks.start(signals.get())
            await asyncio.wait([stopping, again], return_when=asyncio.FIRST_COMPLETED)
        return status
    finally:
        await tasks.cancel()
        await drain.lock.release()
        await connection.close()


async def _steps(drain: Run, args: argparse.Namespace) -> int:
    await drain.check()
    plan = await drain.plan()
    print_notes([] if args.output == "json" and args.yes else plan.notes)  # the event has them
    drain.show(plan, console_on(sys.stderr if args.output == "json" else sys.stdout))
    if args.strict and plan.unjudged:
        return EXIT_UNJUDGED
    if not await drain.is_agreed(plan):
        print("Nothing was changed", file=sys.stderr)
        return 1
    await drain.lock.acquire()
    return 0 if await drain.carry_out(plan) else 1
