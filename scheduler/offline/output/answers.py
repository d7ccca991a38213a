"""`berth audit`, `berth drain-plan` and `berth capacity` in a terminal."""

from itertools import groupby
from operator import attrgetter

from rich.console import Console
from rich.text import Text

from scheduler.offline.output.forecast import CAUSES
from scheduler.offline.output.terminal import heading, styled, table, verdict
from scheduler.offline.questions.audit import Audit
from scheduler.offline.questions.capacity import Capacity
from scheduler.offline.questions.drain_plan import DrainPlan, Wave
from scheduler.offline.records import some

_MOST_OF_A_CHECK = 20


def audit_headline(audit: Audit) -> str:
    found = f"{audit.errors:,} error(s) and {audit.warnings:,} warning(s)"
    silenced = f"; {audit.silenced:,} silenced" if audit.silenced else ""
    size = f"{audit.nodes:,} node(s) and {audit.pods:,} pod(s)"
    return f"{found if audit.findings else 'No findings'} on {size}{silenced}"


def print_audit(audit: Audit, console: Console) -> None:
    verdict(audit_headline(audit), not audit.errors, console)
    for (severity, check), group in groupby(audit.findings, attrgetter("severity", "check")):
        findings, colour = list(group), "red" if severity == "error" else "yellow"
        console.print()
        console.print(styled(f"{severity}: {check}", f"bold {colour}"))
        for finding in findings[:_MOST_OF_A_CHECK]:
            _indented(styled(finding.message), 2, console)
            for remedy in finding.remedies:
                _indented(styled(f"- {remedy}", "dim"), 4, console)
        if (more := len(findings) - _MOST_OF_A_CHECK) > 0:
            console.print(f"  ... and {more:,} more; -o json has them all")


def _indented(text: Text, columns: int, console: Console) -> None:
    for line in text.wrap(console, console.width - columns):
        line.rstrip()
        console.print(Text(" " * columns) + line)


def print_plan(plan: DrainPlan, console: Console) -> None:
    count, blocked = sum(len(wave.nodes) for wave in plan.waves), {b.node for b in plan.blocked}
    trouble = f"; {len(blocked):,} cannot be drained" if blocked else ""
    verdict(f"{count:,} node(s) in {len(plan.waves):,} wave(s){trouble}", not blocked, console)
    if plan.waves:
        console.print()
        rows = [
            (number, some(w.nodes, 8), w.moved, _down(w), some(w.paced_by))
            for number, w in enumerate(plan.waves, 1)
        ]
        table(("WAVE", "NODES", "PODS MOVED", "DOWN", "PACED BY"), rows, console)
    if plan.blocked:
        heading("Cannot be drained", console)
        table(
            ("NODE", "PODS", "WHY"),
            [(b.node, some(b.pods), b.message) for b in plan.blocked],
            console,
        )


def _down(wave: Wave) -> list[str]:
    moving = [f"while it moves: {some(wave.interrupted)}"] if wave.interrupted else []
    return [some(wave.down)] * bool(wave.down) + moving


def print_capacity(answer: Capacity, console: Console) -> None:
    count = f"{answer.more:,}" if answer.cause else f"At least {answer.more:,}"
    fits = f"{count} more replica(s) of {answer.workload} would fit, beside its {answer.replicas:,}"
    verdict(fits, answer.more > 0, console)
    if answer.zones:
        console.print(styled(", ".join(f"zone {zone}: {n:,}" for zone, n in answer.zones.items())))
    if answer.cause:
        heading(f"The next is stopped by {CAUSES[answer.cause]}", console)
        console.print(styled(answer.diagnosis or ""))
    else:
        console.print("The count stopped there; --up-to raises it")
