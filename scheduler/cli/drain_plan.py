"""`berth drain-plan`"""

import argparse

from scheduler.cli.asking import (
    add_question_flags,
    answer_with,
    exit_status,
    positive,
    print_notes,
    read_question,
)
from scheduler.config.label_selector import parse_selector
from scheduler.errors import UserError
from scheduler.model import Node
from scheduler.model.selectors import Selector
from scheduler.offline.output.answers import print_plan
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.drain_plan import drain_plan
from scheduler.offline.questions.drain_plan.commands import script
from scheduler.offline.simulation.outages import nodes_called


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
        help="give up pods that have no controller, as kubectl's does",
    )
    parser.add_argument(
        "--commands", action="store_true", help="print the plan as a script of kubectl commands"
    )
    add_question_flags(parser)
    parser.epilog = (
        "It changes nothing. Exit status: 0 if every node can be drained, 1 if not, 2 on an error."
    )


def run(args: argparse.Namespace) -> int:
    if bool(args.nodes) + (args.selector is not None) + args.all != 1:
        raise UserError("choose the nodes in one way: by name, with -l, or with --all")
    if args.commands and args.output == "json":
        raise UserError("choose between --commands and -o json")
    try:
        selector = Selector(() if args.selector is None else parse_selector(args.selector))
    except ValueError as error:
        raise UserError(f"--selector: {error}") from None
    with progress_display() as progress:
        inventory, settings = read_question(args, progress)
        nodes = nodes_called(args.nodes, inventory) if args.nodes else inventory.all(Node)
        if not (nodes := [node for node in nodes if selector.matches(node.labels)]):
            raise UserError(
                f"no node matches {args.selector}" if args.selector else "there is no node"
            )
        plan = drain_plan(nodes, args.max_parallel, args.force, inventory, settings, progress)
    if args.commands:
        print_notes(inventory.notes)
        given = {"--kubeconfig": args.kubeconfig, "--context": args.context}
        kubectl = ["kubectl", *(f"{flag}={value}" for flag, value in given.items() if value)]
        print("\n".join(script(plan, kubectl, args.force)))
    else:
        answer_with(plan, print_plan, inventory.notes, args)
    return exit_status(not plan.blocked, inventory, args)
