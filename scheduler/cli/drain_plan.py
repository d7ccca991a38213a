"""`berth drain-plan`"""

import argparse

from scheduler.cli.asking import (
    add_question_flags,
    answer_with,
    exit_status,
    positive,
    read_question,
)
from scheduler.config.label_selector import parse_selector
from scheduler.errors import UserError
from scheduler.model import Node
from scheduler.model.selectors import Selector
from scheduler.offline.output.answers import print_plan
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.drain_plan import Planning
from scheduler.offline.questions.drain_plan.options import Choice, Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_flags(parser)
    add_question_flags(parser)
    parser.epilog = (
        "It changes nothing; `berth drain` carries a plan out. "
        "Exit status: 0 if every node can be drained, 1 if not, 2 on an error."
    )


def add_plan_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help="the nodes to drain")
    parser.add_argument("-l", "--selector", metavar="LABELS", help="or those with these labels")
    parser.add_argument("--all", action="store_true", help="or every node")
    parser.add_argument(
        "--max-parallel",
        type=positive,
        metavar="N",
        help="at most so many nodes in a wave (default: as many as budgets and room allow)",
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="give up pods that have no controller, and a StatefulSet's data in a hostPath",
    )
    parser.add_argument(
        "--delete-emptydir-data", action="store_true", help="give up the files in emptyDir volumes"
    )
    parser.add_argument(
        "--replace",
        action="store_true",
        help="the nodes do not come back: new ones, without their local volumes, take over",
    )


def choice_of(args: argparse.Namespace) -> Choice:
    if bool(args.nodes) + (args.selector is not None) + args.all != 1:
        raise UserError("choose the nodes in one way: by name, with -l, or with --all")
    if args.selector is not None and not args.selector.strip():  # as an unset variable leaves it
        raise UserError("--selector is empty; --all chooses every node")
    try:
        selector = Selector(() if args.selector is None else parse_selector(args.selector))
    except ValueError as error:
        raise UserError(f"--selector: {error}") from None
    return Choice(args.nodes, selector, args.selector or "")


def options_of(args: argparse.Namespace) -> Options:
    return Options(args.max_parallel, args.force, args.delete_emptydir_data, args.replace)


def run(args: argparse.Namespace) -> int:
    choice = choice_of(args)
    with progress_display() as progress:
        inventory, settings = read_question(args, progress)
        nodes = choice.among(inventory.objects(Node))
        plan = Planning(options_of(args), inventory, settings, progress).whole_plan(nodes)
    answer_with(plan, print_plan, inventory.notes, args)
    return exit_status(not plan.blocked, inventory, args)
