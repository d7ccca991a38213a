"""The `berth` command.

Each command is a module of this package with `add_arguments(parser)` and `run(args) -> int`.
Only the chosen one is imported, so that none pays for another's libraries.
"""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from scheduler.errors import UserError, printable
from scheduler.kube.deferral import defer_generated_classes

COMMANDS = {
    "run": "schedule pods on a cluster",
    "audit": "find what would hurt in a cluster, before it does",
    "explain": "say why a pod is pending, and what would let it run",
    "simulate": "show what a change, a drain or the loss of a node or a zone would do",
    "drain-plan": "order the draining of nodes into few waves",
    "drain": "drain nodes wave by wave, run your upgrade on each, and bring them back",
    "capacity": "say how many more replicas of a workload would fit",
    "snapshot": "save what the commands that only read need from a cluster",
    "federate": "carry ResourceBindings to member clusters",
    "demo": "watch Berth at work on a throwaway local control plane",
}
EXIT_ERROR = 2  # as argparse's own; 1 is left for an answer that is "no"


def main(argv: Sequence[str] | None = None) -> int:
    # numpy's BLAS would start a thread for each core, and Berth has no work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    words = list(sys.argv[1:] if argv is None else argv)
    gc.disable()  # importing makes no garbage, and looking for it would take a sixth of the time
    parser = _parser(chosen=words[0] if words else None)
    gc.freeze()
    gc.enable()
    args = parser.parse_args(words)
    if args.version:
        from importlib.metadata import version

        print(f"berth {version('berth-scheduler')}")
        return 0
    if args.command is None:
        parser.print_help(sys.stderr)
        return EXIT_ERROR
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        status: int = args.run_command(args)
        sys.stdout.flush()
    except UserError as error:
        print(f"{parser.prog}: {printable(str(error))}", file=sys.stderr)
        return EXIT_ERROR
    except MemoryError:
        print(f"{parser.prog}: out of memory; the input is too large", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception:  # Python's own status would be 1, which a pipeline takes for an answer
        traceback.print_exc()
        return EXIT_ERROR
    return status


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    as_kubectl_plugin = Path(sys.argv[0]).stem == "kubectl-berth"
    parser = argparse.ArgumentParser(
        prog="kubectl berth" if as_kubectl_plugin else "berth",
        description="A Kubernetes scheduler for workloads with disks.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
        )
        if name == chosen:
            if name == "run":
                defer_generated_classes()
            module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    return parser
