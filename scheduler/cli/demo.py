"""`berth demo`"""

import argparse
import contextlib
import os
import signal
from importlib.util import find_spec

from rich.console import Console

from scheduler.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "story",
        nargs="?",
        choices=["upgrade"],
        help="show `berth drain` instead, as it upgrades the nodes under a database",
    )
    parser.add_argument(
        "--federation",
        action="store_true",
        help="show `berth federate` instead, on a hub and one member",
    )
    parser.add_argument(
        "--keep",
        action="store_true",
        help="print the kubeconfig, and keep everything running until Ctrl-C",
    )
    parser.add_argument(
        "--binaries",
        metavar="FOLDER",
        help="take etcd, kube-apiserver, kube-controller-manager and kube-scheduler from here "
        "and download nothing (default: $BERTH_BINARIES)",
    )


def run(args: argparse.Namespace) -> int:
    if args.story and args.federation:
        raise UserError(f"choose between {args.story} and --federation")
    if not (find_spec("trustme") and find_spec("rattler")):
        raise UserError("the demo needs its extra: run `pip install '.[demo]'` in Berth's folder")
    from scheduler.sandbox import programs

    if args.binaries:
        os.environ[programs.OWN_BINARIES] = args.binaries
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(markup=False, highlight=False, soft_wrap=True)
    show = (
        _show_upgrade if args.story else _show_federation if args.federation else _show_scheduling
    )
    try:
        show(console, args.keep)
    except TimeoutError as error:
        raise UserError(f"the demo {error}") from None
    return 0


def _show_scheduling(console: Console, keep: bool) -> None:
    from scheduler import sandbox
    from scheduler.demo import rolling, zones
    from scheduler.demo.daemon import Daemon

    console.print("Starting etcd, kube-apiserver and the controllers on 127.0.0.1")
    with (
        sandbox.ControlPlane(rolling.CONTROLLERS) as plane,
        sandbox.Provisioner(plane.api),
        sandbox.Kubelet(plane.api, rolling.STOP_TAKES),
    ):
        berth = Daemon(plane, "run")
        rolling.play(plane, berth, console)
        zones.play(plane, berth, console)
        if keep:
            _keep(zones.things_to_try(plane), console)


def _show_upgrade(console: Console, keep: bool) -> None:
    from scheduler import sandbox
    from scheduler.demo import rolling, upgrade

    console.print("Starting etcd, kube-apiserver and the controllers on 127.0.0.1")
    with (
        sandbox.ControlPlane(rolling.CONTROLLERS) as plane,
        sandbox.Kubelet(plane.api, rolling.STOP_TAKES, upgrade.START_TAKES),
    ):
        upgrade.play(plane, console)
        if keep:
            _keep(upgrade.things_to_try(plane), console)


def _show_federation(console: Console, keep: bool) -> None:
    from scheduler.demo import federation
    from scheduler.sandbox import ControlPlane

    console.print("Starting a hub and a member on 127.0.0.1, each with etcd and kube-apiserver")
    with ControlPlane(controllers=()) as hub, ControlPlane(controllers=()) as member:
        federation.play(hub, member, console)
        if keep:
            _keep(federation.things_to_try(hub, member), console)


def _keep(commands: list[str], console: Console) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        console.print("\nEverything is still running; Ctrl-C stops it. In another terminal, try:\n")
        for command in commands:
            console.print(f"  {command}")
        signal.pause()
