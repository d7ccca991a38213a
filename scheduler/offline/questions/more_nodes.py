"""The fewest copies of a node with which a simulation goes well."""

from collections import Counter
from collections.abc import Hashable
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace
from rich.progress import Progress

from scheduler.model import Node
from scheduler.offline.diagnosis.causes import why_not_running
from scheduler.offline.diagnosis.obstacles import obstacles_of
from scheduler.offline.questions.simulate import Forecast, Play, Scenario
from scheduler.offline.records import some
from scheduler.offline.simulation.new_nodes import add_copies
from scheduler.offline.simulation.outages import nodes_called
from scheduler.offline.simulation.pods import is_node_bound
from scheduler.offline.simulation.simulator import Simulation

MOST_COPIES = 4096
_PODS_ASKED_WHY = 200


class _Attempt(NamedTuple):
    copies: int
    failures: int
    has_spare_copy: bool
    why_no_more: str
    lacking: float  # copies, by the sums of what is still pending


def with_more_nodes(
    like: str, simulation: Simulation, scenario: Scenario, progress: Progress
) -> Forecast:
    """Each number is played from the start in a trial, and the best one for good.

    A play is costly, so sums say which number to try next. Where they fail, the steps double.
    """
    (model,) = nodes_called([like], simulation.inventory.objects(Node))
    task = progress.add_task("Adding nodes", total=None)

    def attempt(count: int) -> _Attempt:
        progress.update(task, description=f"Trying {count} more node(s)")
        with simulation.trial():
            names = add_copies(model, count, simulation)
            outcome = Play(simulation, scenario, progress).outcome()
            why = _why_no_more(model, names, outcome, simulation) if names else ""
            is_spare = _has_spare_copy(names, simulation)
            lacking = _copies_lacking(model, outcome, simulation) if outcome.failures else 0
            return _Attempt(count, outcome.failures, is_spare, why, lacking)

    best = latest = before = attempt(0)
    too_few, count, step, why = -1, 0, 1, None
    while best.failures and why is None:
        tried, count = count, min(count + max(_further(before, latest), step), MOST_COPIES)
        before, latest, step = latest, attempt(count), 2 * step
        if latest.failures < best.failures:
            best, too_few = latest, tried
        elif count - tried >= latest.failures or latest.has_spare_copy:
            why = latest.why_no_more
        if why is None and count >= MOST_COPIES and best.failures:
            why = f"{MOST_COPIES:,} copies of {model.name} are not enough, and no more were tried"
    step = 1
    while best.copies - too_few > 1:
        middle, step = attempt(max((best.copies + too_few) // 2, best.copies - step)), 2 * step
        if middle.failures <= best.failures:
            best = middle
        else:
            too_few = middle.copies
    progress.remove_task(task)
    names = add_copies(model, best.copies, simulation)
    forecast = Play(simulation, scenario, progress).forecast()
    forecast.added_nodes = names
    if why and forecast.failures:
        forecast.why_no_more_nodes = why
        simulation.inventory.note(why)
    return forecast


def _further(before: _Attempt, latest: _Attempt) -> int:
    """Scraps of room go unused, so further copies are taken to help as much as the last did."""
    gain, added = before.lacking - latest.lacking, latest.copies - before.copies
    return ceil(latest.lacking * (min(max(added / gain, 1), 4) if gain > 0 else 1))


def _copies_lacking(model: Node, outcome: Forecast, simulation: Simulation) -> float:
    """Within a trial. Only the pods that would fit on an empty copy count."""
    keys = [fate.pod for fate in outcome.pods if not simulation.node_of(fate.pod)]
    pods = [simulation.pod(key) or simulation.controllers.predecessor(key) for key in keys]
    (name,) = add_copies(model, 1, simulation)
    nodes, asked = simulation.cluster.nodes, Counter[str]()
    there, row = nodes.named([name]), nodes.rows[nodes.index(name)]
    fits: dict[Hashable, bool] = {}
    for pod in filter(None, pods):
        if (kind := pod.signature) not in fits:
            fits[kind] = simulation.verdict(replace(pod, uid="(new)", node_name=""), there).fits
        if fits[kind]:
            asked.update(pod.requests)
    return max((n / row.free(r) for r, n in asked.items() if row.free(r) > 0), default=0)


def _has_spare_copy(names: list[str], simulation: Simulation) -> bool:
    """An empty one shows that more would not help, unless a group needs several at once."""
    has_empty = any(all(map(is_node_bound, simulation.cluster.pods_on(name))) for name in names)
    return has_empty and not any(pod.group_key for pod in simulation.waiting())


def _why_no_more(model: Node, names: list[str], outcome: Forecast, simulation: Simulation) -> str:
    cluster = simulation.cluster
    emptiest = cluster.nodes.named([min(names, key=lambda name: len(cluster.pods_on(name)))])
    stuck = [fate.pod for fate in outcome.pods if not simulation.node_of(fate.pod)]
    reasons: Counter[str] = Counter()
    for key in stuck[:_PODS_ASKED_WHY]:
        pod = simulation.pod(key)
        found = obstacles_of(pod, simulation, emptiest) if pod and not pod.node_name else []
        reasons.update(
            [each.refusal.reason for each in found] or [why_not_running(key, simulation).message]
        )
    reasons.update(entry.message for entry in outcome.blocked if not stuck)
    pods = stuck or [key for entry in outcome.blocked for key in entry.pods]
    why = "; ".join(reason for reason, _ in reasons.most_common(3))
    disks = ". A copy has none of its PersistentVolumes" if "persistent volumes" in why else ""
    return (
        f"No further node like {model.name} would help {some(pods) or 'the rollout'}: {why}{disks}"
    )
