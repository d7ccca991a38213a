"""Orders the draining of many nodes into few waves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.progress import Progress

from scheduler import Cause, Node, Pod
from scheduler.core.settings import Settings
from scheduler.offline.questions.drain_plan.emptying import Drainer, Emptied
from scheduler.offline.questions.drain_plan.options import Options
from scheduler.offline.questions.drain_plan.waves import Planner
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.inventory import Unjudged
from scheduler.offline.records import Record, some
from scheduler.offline.simulation.outages import Blocked
from scheduler.offline.simulation.rollouts import settled

MOST_PODS_TO_PLAN_AGAIN = 20_000  # since going back keeps every move in memory
MOST_PLANS = 6


class Wave(Record):
    nodes: list[str]
    evictions: list[str]  # in their order
    one_by_one: int  # so many of them, from the front, each need a node before the next goes
    moved: int  # pods that go to other nodes
    down: list[str]  # pods that wait for their node to come back
    interrupted: list[str]  # lone replicas that move, and are down until they have started
    paced_by: list[str]  # budgets that let a node's pods go only a few at a time
    stay_cordoned: list[str]  # nodes that were cordoned before, and that no pod waits for


class DrainPlan(Record):
    waves: list[Wave]
    blocked: list[Blocked]
    unjudged: list[Unjudged]
    notes: list[str]


class _Attempt(NamedTuple):
    waves: list[Wave]
    blocked: dict[str, list[Blocked]]
    notes: dict[str, dict[str, None]]  # the names for each text


class Planning:
    """A wave is drained and comes back before the next. Ask it once: a plan changes the cluster."""

    def __init__(
        self, options: Options, inventory: Inventory, settings: Settings, progress: Progress
    ) -> None:
        self._options, self._inventory, self._progress = options, inventory, progress
        self._simulation = simulation = settled(inventory, settings, progress)
        simulation.skip_scores_in_trials()
        drainer = Drainer(simulation, options)
        self.default_budget_of, self.workload_of = drainer.defaults.of, simulation.controllers.of
        self._planner = Planner(simulation, drainer, options)

    def next_wave(self, nodes: Sequence[Node]) -> tuple[Wave | None, list[Blocked]]:
        """With what is known by then to hold other nodes back, which is all if there is no wave."""
        planned = self._options.planned
        waves = self._planner.waves(nodes, planned, {name for wave in planned for name in wave})
        return next(map(self._describe, waves), None), _listed(self._planner.blocked)

    def whole_plan(self, nodes: Sequence[Node]) -> DrainPlan:
        inventory = self._inventory
        if len(inventory.objects(Pod)) > MOST_PODS_TO_PLAN_AGAIN:
            waves, blocked, notes = self._attempt(nodes, (), ())
        else:
            waves, blocked, notes = self._blocking_no_node_itself(nodes)
        for text, names in notes.items():
            inventory.note(text.format(some(list(names))))
        return DrainPlan(waves, _listed(blocked), inventory.unjudged, inventory.notes)

    def _blocking_no_node_itself(self, nodes: Sequence[Node]) -> _Attempt:
        """Moved pods may take the room that a later node needs. Such a node then goes first."""
        can_go_alone: dict[str, bool] = {}
        ahead: list[str] = []
        tried: list[tuple[list[str], list[str]]] = []
        while len(tried) < MOST_PLANS and all(ahead != earlier for _, earlier in tried):
            with self._simulation.trial():
                attempt = self._attempt(nodes, ahead, ())
            for name in sorted(attempt.blocked.keys() - can_go_alone.keys()):
                can_go_alone[name] = bool(attempt.waves) and self._planner.can_go_alone(name)
            if not (victims := [name for name in attempt.blocked if can_go_alone[name]]):
                return attempt
            tried.append((victims, ahead))
            ahead = list(dict.fromkeys(victims + ahead))
        victims, ahead = min(tried, key=lambda each: len(each[0]))
        return self._attempt(nodes, ahead, victims)

    def _attempt(
        self, nodes: Sequence[Node], ahead: Sequence[str], owed: Sequence[str]
    ) -> _Attempt:
        task = self._progress.add_task("Planning waves", total=len(nodes))
        waves: list[Wave] = []
        notes: dict[str, dict[str, None]] = {}
        for emptied in self._planner.waves(nodes, [[name] for name in ahead], owed):
            waves.append(self._describe(emptied))
            for text, name in _surprises(emptied, self._options):
                notes.setdefault(text, {})[name] = None
            self._progress.advance(task, len(emptied.nodes))
        self._progress.remove_task(task)
        return _Attempt(waves, self._planner.blocked, notes)

    def _describe(self, wave: Emptied) -> Wave:
        evicted = wave.evicted
        moved = [pod for pod in evicted.pods if pod.owner and pod.key not in evicted.down]
        return Wave(
            nodes=[node.name for node in wave.nodes],
            evictions=[pod.key for pod in evicted.pods],
            one_by_one=evicted.one_by_one,
            moved=len(moved),
            down=sorted(evicted.down),
            interrupted=sorted(pod.key for pod in moved if self._is_alone(pod)),
            paced_by=sorted(wave.paced_by),
            stay_cordoned=sorted(wave.stay_cordoned),
        )

    def _is_alone(self, pod: Pod) -> bool:
        if self.default_budget_of(pod) or not pod.shape.always_restarts:
            return False
        workload = self.workload_of(pod)
        return workload is not None and workload.replicas == 1


def _listed(blocked: dict[str, list[Blocked]]) -> list[Blocked]:
    return [entry for name in sorted(blocked) for entry in blocked[name]]


def _surprises(wave: Emptied, options: Options) -> Iterator[tuple[str, str]]:
    """What a plan does within the budgets, and yet may surprise."""
    for key, cause in wave.evicted.down.items():
        if cause is Cause.ROOM:
            yield "Earlier waves take the room for {}, which stays down meanwhile", key
        elif cause is not Cause.VOLUME:
            yield "It is not a volume, but constraints or devices, that keep {} down", key
    for pod in wave.evicted.pods:
        if not pod.owner:
            yield "Nothing would make {} again", pod.key
    for node in () if options.replace else wave.nodes:
        if node.cordoned and node.name not in wave.stay_cordoned:
            why = "for pods that can run only there. `berth drain` leaves that to you"
            yield f"The plan uncordons {{}}, {why}", node.name
