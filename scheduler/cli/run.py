"""`berth run`"""

import argparse
import gc
import logging
import re
from dataclasses import replace

import uvloop

from scheduler.cli.deciding import add_decision_flags, setup_of
from scheduler.cli.flags import add_daemon_flags
from scheduler.config import Setup, schema
from scheduler.kube.connection import connect
from scheduler.live.daemon import Daemon
from scheduler.model.placeholder import KUBE_SCHEDULER
from scheduler.model.quantity import duration
from scheduler.runtime.lease import LeaseSettings
from scheduler.runtime.logs import configure_logging

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_decision_flags(parser)
    parser.add_argument(
        "--placeholder-namespace",
        type=_namespace,
        metavar="NAME",
        help="where to write the placeholders that show held room to kube-scheduler; empty for "
        "none (default: the first scheduler name and -placeholders)",
    )
    add_daemon_flags(parser)


def run(args: argparse.Namespace) -> int:
    configure_logging(args.log_level, args.log_format)
    setup = setup_of(args)
    for note in setup.notes:
        log.info("%s", note)
    names, namespace = [each.name for each in setup.settings.profiles], args.placeholder_namespace
    if KUBE_SCHEDULER in names:
        log.warning("Serving default-scheduler: kube-scheduler must not be running too")
        namespace = ""
    elif namespace is None:
        namespace = f"{names[0].replace('.', '-')[:50]}-placeholders"
    setup = replace(setup, settings=replace(setup.settings, placeholder_namespace=namespace))
    # Nearly all garbage is freed by its count of references, so the collector can run seldom.
    gc.set_threshold(20_000, 20, 50)
    return uvloop.run(_run(args, setup))


async def _run(args: argparse.Namespace, setup: Setup) -> int:
    kubeconfig = args.kubeconfig or setup.file.client_connection.kubeconfig or None
    connection = await connect(kubeconfig, args.context)
    try:
        first_name = setup.settings.profiles[0].name
        election = _election(args, setup.file.leader_election, first_name, connection.namespace)
        daemon = Daemon(connection, setup.settings, election, setup.file.extenders)
        return await daemon.run(args.bind_address, args.port)
    finally:
        await connection.close()


def _namespace(text: str) -> str:
    if not re.fullmatch(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a namespace")
    return text


def _election(
    args: argparse.Namespace, file: schema.LeaderElection, name: str, namespace: str
) -> LeaseSettings | None:
    if not (file.leader_elect if args.leader_elect is None else args.leader_elect):
        return None
    return LeaseSettings(
        args.leader_elect_resource_name or file.resource_name or name,
        args.leader_elect_resource_namespace or file.resource_namespace or namespace,
        duration(file.lease_duration),
        duration(file.renew_deadline),
        duration(file.retry_period),
    )
