"""`berth explain`"""

import argparse

from scheduler.cli.asking import add_question_flags, answer_with, exit_status, read_question
from scheduler.offline.output.explanation import print_explanation
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.explain import explain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pod", metavar="POD", help="NAME or NAMESPACE/NAME")
    add_question_flags(parser)
    parser.epilog = (
        "Exit status: 0 if the pod has a node or would get one, 1 if not, 2 on an error."
    )


def run(args: argparse.Namespace) -> int:
    with progress_display() as progress:
        inventory, settings = read_question(args, progress)
        progress.add_task("Explaining", total=None)
        answer = explain(args.pod, inventory, settings)
    answer_with(answer, print_explanation, inventory.notes, args)
    return exit_status(answer.can_run, inventory, args)
