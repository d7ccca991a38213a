"""What the commands that only read share."""

import argparse
import gc
import json
import sys
from collections.abc import Callable, Sequence
from typing import TextIO, TypeVar

import msgspec
from rich.console import Console
from rich.progress import Progress

from scheduler.cli.deciding import add_decision_flags, setup_of
from scheduler.cli.flags import add_connection_flags
from scheduler.cli.saving import Output
from scheduler.core.settings import Settings
from scheduler.errors import printable
from scheduler.model import Node, Pod
from scheduler.offline.output.markup import PAGE_START
from scheduler.offline.reading import Inventory, Sources, load
from scheduler.offline.reading.loading import note_extenders

Answer = TypeVar("Answer")

EXIT_UNJUDGED = 3
_WIDTH_IN_A_PIPE = 10_000  # so that no row is folded, and grep finds it whole
_MOST_NOTES = 20


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        action="append",
        default=[],
        metavar="PATH",
        help="a file, a folder or - for standard input; repeatable. "
        "Files that hold no Node are laid over the live cluster",
    )
    parser.add_argument(
        "--live",
        action="store_true",
        help="lay the files over the live cluster even if they hold a Node",
    )
    parser.add_argument(
        "-n", "--namespace", help="for whatever names none (default: the context's, or default)"
    )
    add_connection_flags(parser)


def add_question_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", choices=["table", "json"], default="table", help="default: %(default)s"
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help=f"exit with {EXIT_UNJUDGED}, not 0, also if something was guessed or the cluster is "
        "not fully known. A change in your files that was not played always does that",
    )
    add_source_flags(parser)
    add_decision_flags(parser)


def read_question(args: argparse.Namespace, progress: Progress) -> tuple[Inventory, Settings]:
    setup = setup_of(args)
    # Nothing that is read is ever freed, and the collector would walk it again and again.
    gc.disable()
    try:
        inventory = load(sources_of(args), setup.settings, progress, setup.operators)
    finally:
        gc.freeze()
        # The engine's indexes are as lasting, and trials leave no cycles.
        gc.set_threshold(1_000_000)
        gc.enable()
    note_extenders(setup, inventory)
    _note_lone_nodes(inventory, args)
    return inventory, setup.settings


def _note_lone_nodes(inventory: Inventory, args: argparse.Namespace) -> None:
    """Files with nodes on which nothing runs were more likely meant to add them."""
    is_empty = not inventory.is_saved and not any(pod.node_name for pod in inventory.all(Pod))
    if not inventory.is_live and (is_empty or args.kubeconfig or args.context):
        inventory.note(
            f"The files hold {len(inventory.objects(Node))} Node(s), so they are taken for the "
            "whole cluster. With --live they are added to the live one"
        )


def exit_status(is_good: bool, inventory: Inventory, args: argparse.Namespace) -> int:
    if not is_good or inventory.refused:
        return 1
    return EXIT_UNJUDGED if inventory.has_left_out or (args.strict and inventory.unjudged) else 0


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def answer_with(
    answer: Answer,
    print_table: Callable[[Answer, Console], None],
    notes: Sequence[str],
    args: argparse.Namespace,
) -> None:
    print_notes(notes)
    if args.output == "json":
        print(json.dumps(msgspec.to_builtins(answer), indent=2))  # which escapes all but ASCII
    else:
        print_table(answer, console_on(sys.stdout))


def console_on(stream: TextIO) -> Console:
    return Console(
        file=stream, width=None if stream.isatty() else _WIDTH_IN_A_PIPE, highlight=False
    )


def page_file(args: argparse.Namespace) -> Output | None:
    return Output(args.html, "page", (PAGE_START.encode(),), args.filename) if args.html else None


def sources_of(args: argparse.Namespace) -> Sources:
    return Sources(args.filename, args.kubeconfig, args.context, args.namespace, args.live)


def print_notes(notes: Sequence[str]) -> None:
    for note in notes[:_MOST_NOTES]:
        print(f"note: {printable(note)}", file=sys.stderr)
    if len(notes) > _MOST_NOTES:
        print(f"note: and {len(notes) - _MOST_NOTES} more", file=sys.stderr)
