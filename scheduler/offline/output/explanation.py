"""`berth explain` in a terminal."""

from collections.abc import Sequence

from rich.console import Console

from scheduler.offline.diagnosis.rehearsal import remedy_text
from scheduler.offline.output.terminal import chain, heading, styled, table, verdict
from scheduler.offline.questions.explain import Explanation, Reason
from scheduler.offline.records import some

_MOST_GROUPS = 25


def print_explanation(answer: Explanation, console: Console) -> None:
    verdict(answer.diagnosis, answer.can_run, console)
    if answer.scheduler is None:
        return
    console.print(styled(_verdict(answer)))
    if answer.not_found:
        console.print(styled(f"Its own scheduler says: {answer.reported}"))
    requests = ", ".join(f"{name} {count}" for name, count in answer.requests.items())
    console.print(styled(f"Scheduler {answer.scheduler}; requests {requests or 'nothing'}"))
    if answer.volumes:
        heading("Volumes", console)
        for link in answer.volumes:
            console.print(styled(f"{answer.pod.partition('/')[2]} -> {chain(link)}"))
    if answer.node_groups:
        heading(
            "Nodes, if it were scheduled anew" if answer.outcome == "bound" else "Nodes", console
        )
        rows = [
            (len(g.nodes), some(g.nodes), some(g.zones), _reasons(g.reasons) or "fits")
            for g in answer.node_groups
        ]
        table(("COUNT", "NODES", "ZONES", "REFUSED BY"), rows, console, _MOST_GROUPS)
    if answer.scores:
        heading("Best nodes, by weighted score", console)
        best = answer.scores
        points = [(name, *(f"{s.plugins[name]:g}" for s in best)) for name in best[0].plugins]
        total = ("total", *(f"{score.total:g}" for score in best))
        table(("PLUGIN", *(score.node for score in best)), [*points, total], console)
    if answer.suggestions:
        heading(
            "Any one of these would let it run (each was tried, unless it says otherwise)", console
        )
        for suggestion in answer.suggestions:
            console.print(styled(f"- {remedy_text(suggestion)}"))


def _verdict(answer: Explanation) -> str:
    return {
        "bound": f"{answer.pod} is on {answer.node}",
        "fits": f"{answer.pod} fits, and would go to {answer.node}",
        "preempts": f"{answer.pod} would go to {answer.node} by preempting {some(answer.victims)}",
        "held": f"{answer.pod} is not being tried: {answer.message}",
        "unschedulable": f"{answer.pod} cannot be scheduled: {answer.message}",
    }[answer.outcome]


def _reasons(reasons: Sequence[Reason]) -> list[str]:
    lines = []
    for reason in reasons:
        rule = f" [rule {reason.rule}]" if reason.rule else ""
        lines += [f"{reason.plugin}: {reason.reason}{rule}", *(f"- {d}" for d in reason.details)]
    return lines
