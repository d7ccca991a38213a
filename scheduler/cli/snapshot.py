"""`berth snapshot`"""

import argparse
import sys

from scheduler.cli.asking import add_source_flags, print_notes, sources_of
from scheduler.cli.deciding import add_plugin_flags
from scheduler.cli.saving import Output
from scheduler.config import Options, set_up
from scheduler.offline.output.snapshot import snapshot_chunks
from scheduler.offline.progress import progress_display
from scheduler.offline.reading import load
from scheduler.offline.reading.snapshots import STARTS
from scheduler.offline.simulation.controllers import Controllers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="a new file, or an earlier snapshot to replace (default: standard output)",
    )
    add_source_flags(parser)
    add_plugin_flags(parser.add_argument_group("plugins whose kinds and annotations are kept too"))


def run(args: argparse.Namespace) -> int:
    file = None if args.file == "-" else Output(args.file, "snapshot", STARTS, args.filename)
    setup = set_up(Options(args.config, plugins=args.plugin))
    with progress_display() as progress:
        inventory = load(sources_of(args), setup.settings, progress, setup.operators)
        Controllers(inventory).start(only_those_of_files=True)
        inventory.volume_controller.sync()
        chunks = list(snapshot_chunks(inventory, setup.settings, progress))
    print_notes(inventory.notes)
    (file.write if file else sys.stdout.buffer.writelines)(chunks)
    return 0
