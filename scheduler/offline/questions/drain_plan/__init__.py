"""Orders the draining of many nodes into few waves."""

from collections import Counter
from collections.abc import Sequence

from rich.progress import Progress

from scheduler import Cause, Node
from scheduler.core.settings import Settings
from scheduler.offline.questions.drain_plan.emptying import Emptied
from scheduler.offline.questions.drain_plan.waves import Planner
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.inventory import Unjudged
from scheduler.offline.records import Record, some
from scheduler.offline.simulation.outages import Blocked
from scheduler.offline.simulation.rollouts import settled
from scheduler.offline.simulation.simulator import Simulation


class Wave(Record):
    nodes: list[str]
    moved: int  # pods that go to other nodes
    down: list[str]  # pods that wait for their node to come back
    paced_by: list[str]  # budgets that let a node's pods go only a few at a time
    stay_cordoned: list[str]  # nodes that were cordoned before, and that no pod waits for


class DrainPlan(Record):
    waves: list[Wave]
    blocked: list[Blocked]
    unjudged: list[Unjudged]
    notes: list[str]


def drain_plan(
    nodes: Sequence[Node],
    max_parallel: int | None,
    force: bool,
    inventory: Inventory,
    settings: Settings,
    progress: Progress,
) -> DrainPlan:
    """A wave is drained and comes back before the next."""
    simulation = settled(inventory, settings, progress)
    simulation.skip_scores_in_trials()
    planner = Planner(simulation, nodes, max_parallel or len(nodes), force)
    task, waves = progress.add_task("Planning waves", total=len(nodes)), []
    warnings = _Warnings(simulation)
    for emptied in planner.waves():
        waves.append(_describe(emptied))
        warnings.look_at(emptied)
        progress.advance(task, len(emptied))
    warnings.give()
    blocked = [entry for name in sorted(planner.blocked) for entry in planner.blocked[name]]
    return DrainPlan(waves, blocked, inventory.unjudged, inventory.notes)


def _describe(wave: list[Emptied]) -> Wave:
    down = sorted(key for each in wave for key in each.down)
    return Wave(
        nodes=sorted(each.node.name for each in wave),
        moved=sum(bool(pod.owner) for each in wave for pod in each.evicted) - len(down),
        down=down,
        paced_by=sorted({account.key for each in wave for account in each.paced_by}),
        stay_cordoned=sorted(each.node.name for each in wave if each.stays_cordoned),
    )


class _Warnings:
    """About what a plan does within the budgets, and yet may surprise."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._found: dict[str, dict[str, None]] = {}

    def look_at(self, wave: list[Emptied]) -> None:
        evicted = (pod for each in wave for pod in each.evicted)
        unguarded = (pod for pod in evicted if not self._simulation.budgets.of(pod))
        for workload, taken in Counter(map(self._simulation.controllers.of, unguarded)).items():
            if workload is None or taken < 2 or workload.name.kind == "Job":
                continue
            replicas, name = workload.replicas, workload.name
            if taken >= (replicas - replicas // 2 if name.kind == "StatefulSet" else replicas):
                text = "No budget guards {}, so one wave evicts most or all of the pods at once"
                self._add(text, str(name))
        for each in wave:
            for key in (key for key, cause in each.down.items() if cause is not Cause.VOLUME):
                self._add("It is not a volume, but constraints or devices, that keep {} down", key)
            for key in each.at_risk:
                self._add("There is no room for {} if other pods are evicted first", key)
            for key in (pod.key for pod in each.evicted if not pod.owner):
                self._add("Nothing would make {} again", key)
            if each.node.cordoned and not each.stays_cordoned:
                self._add("The plan uncordons {}, for pods that can run only there", each.node.name)

    def give(self) -> None:
        for text, names in self._found.items():
            self._simulation.inventory.note(text.format(some(list(names))))

    def _add(self, text: str, name: str) -> None:
        self._found.setdefault(text, {})[name] = None
