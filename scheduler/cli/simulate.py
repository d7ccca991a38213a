"""`berth simulate`"""

import argparse

from scheduler.cli.asking import (
    add_question_flags,
    answer_with,
    exit_status,
    page_file,
    read_question,
)
from scheduler.offline.output.forecast import print_forecast
from scheduler.offline.output.forecast_page import render_page
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.more_nodes import with_more_nodes
from scheduler.offline.questions.simulate import Play, Scenario
from scheduler.offline.simulation.simulator import Simulation

_EVENTS = {
    "--restart": ("KIND/NAME", "the workload's pods are replaced, by its strategy"),
    "--lose-zone": ("ZONE", "every node of the zone fails"),
    "--lose-node": ("NODE", "the node fails"),
    "--drain": ("NODE", "the node is cordoned and emptied, as far as the budgets allow"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, (metavar, effect) in _EVENTS.items():
        parser.add_argument(
            flag, action="append", default=[], metavar=metavar, help=f"{effect}; repeatable"
        )
    parser.add_argument(
        "--add-nodes-like",
        metavar="NODE",
        help="add the fewest copies of this node that let everything run",
    )
    parser.add_argument("--html", metavar="FILE", help="also draw the result on a page")
    add_question_flags(parser)
    parser.epilog = (
        "Exit status: 0 if every pod would run and every rollout and drain would finish, "
        "1 if not, 2 on an error."
    )


def run(args: argparse.Namespace) -> int:
    page = page_file(args)
    with progress_display() as progress:
        inventory, settings = read_question(args, progress)
        scenario = Scenario(args.lose_zone, args.lose_node, args.drain, args.restart)
        simulation = Simulation(inventory, settings)
        if args.add_nodes_like:
            forecast = with_more_nodes(args.add_nodes_like, simulation, scenario, progress)
        else:
            forecast = Play(simulation, scenario, progress).forecast()
        if page:
            progress.add_task("Drawing", total=None)
            page.write([render_page(forecast, simulation).encode()])
    answer_with(forecast, print_forecast, forecast.notes, args)
    return exit_status(not forecast.failures, simulation.inventory, args)
