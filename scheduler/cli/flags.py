"""Flags that several commands share."""

import argparse

from scheduler.model.quantity import duration


def add_connection_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("connection")
    group.add_argument(
        "--kubeconfig",
        metavar="FILE",
        help="default: $KUBECONFIG, the pod's service account, then ~/.kube/config",
    )
    group.add_argument("--context", metavar="NAME", help="default: the current context")


def add_daemon_flags(parser: argparse.ArgumentParser) -> None:
    """The leader election flags are None unless given, so that a config file can fill them."""
    add_connection_flags(parser)
    group = parser.add_argument_group("leader election")
    group.add_argument(
        "--leader-elect",
        type=_boolean,
        nargs="?",
        const=True,
        metavar="true|false",
        help="work only while holding a Lease (default: true)",
    )
    group.add_argument("--leader-elect-resource-name", metavar="NAME", help="the Lease's name")
    group.add_argument(
        "--leader-elect-resource-namespace",
        metavar="NAMESPACE",
        help="the Lease's namespace (default: the context's or the service account's)",
    )
    add_serving_flags(parser.add_argument_group("probes, metrics and logs"), "0.0.0.0")


def add_serving_flags(group: "argparse._ArgumentGroup", address: str) -> None:
    group.add_argument(
        "--bind-address",
        default=address,
        metavar="ADDRESS",
        help="where /healthz, /readyz and /metrics are served (default: %(default)s)",
    )
    group.add_argument("--port", type=port, default=10259, help="default: %(default)s")
    group.add_argument(
        "--log-level",
        type=str.lower,
        choices=["debug", "info", "warning", "error"],
        default="info",
        help="default: %(default)s",
    )
    group.add_argument(
        "--log-format", choices=["text", "json"], default="text", help="default: %(default)s"
    )


def positive_duration(text: str) -> float:
    try:
        if seconds := duration(text):
            return seconds
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    raise argparse.ArgumentTypeError(f"{text!r} is no time at all")


def _boolean(text: str) -> bool:
    if text.lower() in ("true", "t", "1"):
        return True
    if text.lower() in ("false", "f", "0"):
        return False
    raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
