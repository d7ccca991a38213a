"""`berth capacity`"""

import argparse

from scheduler.cli.asking import (
    add_question_flags,
    answer_with,
    exit_status,
    positive,
    read_question,
)
from scheduler.offline.output.answers import print_capacity
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.capacity import capacity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workload", metavar="KIND/NAME", help="such as statefulset/db")
    parser.add_argument(
        "--up-to",
        type=positive,
        default=10_000,
        metavar="N",
        help="stop counting here (default: %(default)s)",
    )
    add_question_flags(parser)
    parser.epilog = "Exit status: 0 if another replica would fit, 1 if not, 2 on an error."


def run(args: argparse.Namespace) -> int:
    with progress_display() as progress:
        inventory, settings = read_question(args, progress)
        answer = capacity(args.workload, args.up_to, inventory, settings, progress)
    answer_with(answer, print_capacity, inventory.notes, args)
    return exit_status(answer.more > 0, inventory, args)
