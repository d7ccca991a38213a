"""`berth audit`"""

import argparse

from scheduler.cli.asking import (
    add_question_flags,
    answer_with,
    exit_status,
    page_file,
    read_question,
)
from scheduler.cli.flags import add_serving_flags, port, positive_duration
from scheduler.errors import UserError
from scheduler.offline.output.answers import print_audit
from scheduler.offline.output.audit_page import render_audit
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.audit import audit
from scheduler.offline.questions.audit.findings import CHECKS
from scheduler.text.spelling import did_you_mean


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, effect in (("--check", "run only these checks"), ("--skip", "leave these out")):
        parser.add_argument(
            flag,
            action="extend",
            type=_checks,
            default=[],
            metavar="NAMES",
            help=f"{effect}; repeatable: {', '.join(CHECKS)}",
        )
    parser.add_argument(
        "--domain",
        action="append",
        default=[],
        metavar="LABEL",
        help="also lose the nodes that share each value of this label, such as a rack; repeatable",
    )
    parser.add_argument("--html", metavar="FILE", help="also draw the findings on a page")
    add_question_flags(parser)
    group = parser.add_argument_group("keeping watch")
    group.add_argument(
        "--every",
        type=positive_duration,
        metavar="DURATION",
        help="audit the live cluster so often until stopped, log the findings as they come and "
        "go, and serve metrics",
    )
    add_serving_flags(group, "127.0.0.1")
    group.add_argument(
        "--page-port",
        type=port,
        metavar="PORT",
        help="where the latest page is served, on loopback only (default: the one after --port)",
    )
    parser.epilog = (
        "With -n, only that namespace's findings are reported. "
        "Exit status: 0 if no finding is an error, 1 if one is, 2 if the audit failed."
    )


def run(args: argparse.Namespace) -> int:
    if not (checks := set(args.check or CHECKS) - set(args.skip)):
        raise UserError("no check is left to run")
    page = page_file(args)
    if args.every:
        from scheduler.cli.audit_every import keep_watch  # its libraries would slow one audit down

        return keep_watch(checks, page, args)
    with progress_display() as progress:
        inventory, settings = read_question(args, progress)
        answer, subject = audit(checks, args.namespace, args.domain, inventory, settings, progress)
        if page:
            progress.add_task("Drawing", total=None)
            page.write([render_audit(answer, subject.cluster).encode()])
    answer_with(answer, print_audit, inventory.notes, args)
    return exit_status(not answer.errors, inventory, args)


def _checks(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in CHECKS:
            advice = did_you_mean(name, CHECKS) or f"; the checks are {', '.join(CHECKS)}"
            raise argparse.ArgumentTypeError(f"there is no check {name!r}{advice}")
    return names
