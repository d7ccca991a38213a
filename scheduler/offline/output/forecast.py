"""`berth simulate` in a terminal."""

from collections import Counter

from rich.console import Console

from scheduler.offline.output.terminal import chain, heading, table, verdict
from scheduler.offline.questions.fates import Fate
from scheduler.offline.questions.simulate import Forecast
from scheduler.offline.records import some

CAUSES = {
    "volume": "its volume",
    "device": "its devices",
    "room": "lack of room",
    "rules": "its constraints",
    "admission": "a quota or limit",
    "no controller": "no controller",
}


def print_forecast(forecast: Forecast, console: Console) -> None:
    verdict(headline(forecast), not (forecast.failures or forecast.refused), console)
    if placed := [fate for fate in forecast.pods if fate.node]:
        heading("Would run", console)
        rows = [(f.pod, origin(f), f.node, f.zone, [v.claim for v in f.volumes]) for f in placed]
        table(("POD", "ORIGIN", "NODE", "ZONE", "CLAIMS"), rows, console)
    for title, header, troubles in trouble_tables(forecast):
        heading(title, console)
        table([column.upper() for column in header], troubles, console)


def trouble_tables(forecast: Forecast) -> list[tuple[str, list[str], list[list[str | list[str]]]]]:
    """Each with its title, header and rows. A cell may have several lines."""
    stuck: list[list[str | list[str]]] = [
        [f.pod, origin(f), CAUSES[f.cause], details(f)] for f in forecast.pods if f.cause
    ]
    stalled: list[list[str | list[str]]] = [
        [r.workload, r.strategy, some(r.left), r.message or ""] for r in forecast.rollouts if r.left
    ]
    blocked: list[list[str | list[str]]] = [
        [entry.node, some(entry.pods), entry.message] for entry in forecast.blocked
    ]
    refused: list[list[str | list[str]]] = [[each.what, each.why] for each in forecast.refused]
    tables = [
        ("Changes that would be refused", ["Object", "Why"], refused),
        ("Would not run", ["Pod", "Origin", "Stopped by", "Why"], stuck),
        ("Rollouts that would stall", ["Workload", "Strategy", "Never replaced", "Why"], stalled),
        ("Drains that would not finish", ["Node", "Not evicted", "Why"], blocked),
    ]
    return [each for each in tables if each[2]]


def headline(forecast: Forecast) -> str:
    events = [f"adding {len(forecast.added_nodes)} node(s)"] if forecast.added_nodes else []
    events += [f"losing zone {zone}" for zone in forecast.lost_zones]
    events += [f"losing {some(forecast.lost_nodes)}"] if forecast.lost_nodes else []
    events += [f"draining {some(forecast.drained_nodes)}"] if forecast.drained_nodes else []
    outcomes = [f"{len(forecast.refused)} change(s) would be refused"] if forecast.refused else []
    if forecast.pods:
        outcomes.append(f"{forecast.placed} of {len(forecast.pods)} pod(s) would run")
    if causes := Counter(CAUSES[fate.cause] for fate in forecast.pods if fate.cause):
        counted = ", ".join(f"{cause}: {count}" for cause, count in causes.most_common())
        outcomes.append(f"{forecast.not_placed} would not ({counted})")
    if stalled := sum(bool(rollout.left) for rollout in forecast.rollouts):
        outcomes.append(f"{stalled} rollout(s) would stall")
    if forecast.blocked:
        nodes = list(dict.fromkeys(entry.node for entry in forecast.blocked))
        outcomes.append(f"a budget would hold up the drain of {some(nodes)}")
    outcomes = outcomes or ["no pod has to move" if events else "No pod is new or pending"]
    outcomes += [f"{len(forecast.unjudged)} thing(s) not judged"] if forecast.unjudged else []
    return (f"After {' and '.join(events)}: " if events else "") + "; ".join(outcomes)


def origin(fate: Fate) -> str:
    if fate.preempted_by:
        return f"preempted by {fate.preempted_by}"
    if fate.origin == "replaced":
        return f"replaced, was on {fate.was_on}" if fate.was_on else fate.origin
    return f"was on {fate.was_on}" if fate.was_on else fate.origin


def details(fate: Fate) -> list[str]:
    return [*map(chain, fate.volumes if fate.cause == "volume" else ()), fate.message or ""]
