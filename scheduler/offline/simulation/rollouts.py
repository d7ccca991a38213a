"""Replacing a workload's pods, as fast as its strategy allows. Disruption budgets have no say."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from rich.progress import Progress

from scheduler.core.settings import Settings
from scheduler.errors import UserError
from scheduler.memory.server import Json
from scheduler.model import Pod
from scheduler.offline.reading import Inventory
from scheduler.offline.records import Record, some
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.base import Strategy, Vacancy, Workload
from scheduler.offline.simulation.workloads.interchangeable import DeploymentPods


class Rollout(Record):
    workload: str
    strategy: str
    replaced: int  # pods whose successors were asked for
    left: list[str]  # the old pods that it never gets to, because it stalls
    message: str | None = None  # what it then waits for


def settled(inventory: Inventory, settings: Settings, progress: Progress) -> Simulation:
    """The cluster once the pending pods have had their turn, and the files' rollouts have run."""
    task = progress.add_task("Indexing", total=None)
    simulation = Simulation(inventory, settings, as_it_is=True)
    progress.remove_task(task)
    with simulation.showing(progress, "Scheduling"):
        simulation.settle()
        roll_out(simulation)
    simulation.budgets.recount()
    return simulation


def roll_out(simulation: Simulation, restarts: Sequence[str] = ()) -> list["Roller"]:
    """Of the workloads whose templates the files change, and of those that are restarted."""
    inventory, controllers, rollers = simulation.inventory, simulation.controllers, []
    restarted = {w.name: w for given in restarts for w in controllers.find(given)}
    for name, workload in (
        {n: controllers.called(n) for n in inventory.updates} | restarted
    ).items():
        if name in restarted and name.kind in ("Job", "Node"):
            raise UserError(f"{name} cannot be restarted")
        try:
            old = workload.rolling_order() if name in restarted else _outdated(workload, inventory)
            strategy = workload.strategy(restarts=name in restarted)
        except ValueError as error:
            raise UserError(f"{name}: {error}") from None
        if old and name.kind == "Job":
            inventory.refuse(str(name), "spec.template of a Job cannot be changed")
        elif old and strategy.held_by:
            why = f"no pod is replaced: {strategy.held_by}; --restart tries the new template"
            inventory.leave_out(str(name), why)
        elif old:
            if strategy.name == "OnDelete":
                inventory.note(
                    f"{name} is OnDelete, so its pods are taken to be deleted one by one"
                )
            rollers.append(_roller(workload, strategy, old, simulation))
            rollers[-1].run()
        elif name in restarted:
            inventory.note(f"{name} has no pod that a restart would replace")
    return rollers


def under_way(workloads: Iterable[Workload], simulation: Simulation) -> Iterator["Roller"]:
    """The rollouts that the cluster is in the middle of."""
    for workload in workloads:
        if old := workload.left_by_rollout():
            strategy = workload.strategy(restarts=False)
            if not strategy.held_by and strategy.name != "OnDelete":
                yield _roller(workload, strategy, old, simulation)


def _roller(
    workload: Workload, strategy: Strategy, old: list[Pod], simulation: Simulation
) -> "Roller":
    kind = _SurgingDaemons if strategy.surge else Roller
    kind = _Deployment if isinstance(workload, DeploymentPods) else kind
    return kind(workload, strategy, old, simulation)


def _outdated(workload: Workload, inventory: Inventory) -> list[Pod]:
    has_changed = workload.update and workload.update.has_changed
    if has_changed is False:
        return workload.left_by_rollout()
    pods = workload.rolling_order()
    old = [pod for pod in pods if not workload.is_up_to_date(pod, inventory.json(pod))]
    is_estimate = workload.update and workload.update.source
    if pods and not (old or is_estimate) and not {p.key for p in pods} <= set(inventory.new_pods):
        inventory.pass_over(
            str(workload.name),
            "its earlier template is not at hand. Its pods agree with the new one in what bears on "
            "scheduling, so none is replaced; --restart replaces them",
        )
    return old


class Roller:
    """As it stands, one that deletes each old pod before its successor is made."""

    def __init__(
        self, workload: Workload, strategy: Strategy, old: list[Pod], simulation: Simulation
    ) -> None:
        self.workload, self._strategy, self._simulation = workload, strategy, simulation
        self._old = dict.fromkeys(pod.key for pod in old)  # not yet deleted
        self._unpaired = deque((pod, simulation.inventory.json(pod)) for pod in old)
        self.successors: dict[str, Pod] = {}  # by its successor's key, each old pod

    def run(self) -> None:
        has_settled = False
        while True:
            before = len(self._old), len(self.successors)
            self._step()
            if before != (len(self._old), len(self.successors)):
                self._simulation.controllers.nudge(self.workload)
                self._simulation.run()
                has_settled = False
            elif has_settled:
                return
            else:
                self._simulation.settle()
                has_settled = True

    def resume(self) -> None:
        """After an outage, which may have taken away what it waited for, and some old pods."""
        if not isinstance(self.workload, DeploymentPods):  # whose old pods come back as they were
            left = {pod.key for pod in self.workload.rolling_order()}
            self._old = {key: None for key in self._old if key in left}
            self._unpaired = deque(pair for pair in self._unpaired if pair[0].key in left)
        self.run()

    def report(self) -> Rollout:
        name, down = str(self.workload.name), sorted(self.workload.down)
        why = f"it waits for {some(down)} to be ready" if self._old and down else None
        return Rollout(name, self._strategy.name, len(self.successors), sorted(self._old), why)

    def _step(self) -> None:
        waiting = (pod.key for pod, _ in self._unpaired)
        for key in self.workload.may_replace(waiting, self._strategy):
            self._delete(key)
            self._add(key, *self._unpaired.popleft())

    def _delete(self, key: str) -> None:
        self._old.pop(key, None)
        self.workload.retire(key)

    def _add(self, key: str, old: Pod, json: Json) -> None:
        self.successors[key] = old
        self.workload.want(key, Vacancy(old, json, is_upgrade=True))


class _SurgingDaemons(Roller):
    """An old pod goes once the new one on its node is ready; if it is ill, once that exists."""

    def __init__(
        self, workload: Workload, strategy: Strategy, old: list[Pod], simulation: Simulation
    ) -> None:
        super().__init__(workload, strategy, old, simulation)
        self._pairs: dict[str, str] = {}  # the new pod beside each old one

    def _step(self) -> None:
        down = self.workload.down
        for old, new in list(self._pairs.items()):
            if new not in down or (old in down and self._simulation.pod(new)):
                self._delete(old)
                del self._pairs[old]
        room = self._strategy.surge - len(self._pairs.keys() - down)
        while self._unpaired and ((old := self._unpaired[0][0].key) in down or room > 0):
            room -= old not in down
            key = self._pairs[old] = self.workload.free_key()
            self._add(key, *self._unpaired.popleft())


class _Deployment(Roller):
    """It grows its new ReplicaSet and shrinks the old ones, whose ill pods go first."""

    def __init__(
        self, workload: Workload, strategy: Strategy, old: list[Pod], simulation: Simulation
    ) -> None:
        super().__init__(workload, strategy, old, simulation)
        self._new = len(workload.pods()) - len(old)  # the size of the new ReplicaSet
        self._old = dict.fromkeys(workload.vacancies) | self._old
        self._model = self._unpaired[0]

    def _step(self) -> None:
        workload, old, replicas = self.workload, self._old, self.workload.replicas
        while self._new < replicas and self._new + len(old) < replicas + self._strategy.surge:
            pod, json = self._unpaired.popleft() if self._unpaired else self._model
            is_free = pod.key not in old and pod.key not in self.successors
            self._add(pod.key if is_free else workload.free_key(), pod, json)
            self._new += 1
        down, needed = workload.down, replicas - self._strategy.unavailable
        ill = sorted((key for key in down if key in old), key=self._is_further_along)
        ready = self._new + len(old) - len(down)
        for key in ill[: max(ready + len(ill) - needed, 0)]:
            self._delete(key)
        for key in list(islice(old, max(ready - needed, 0))):
            self._delete(key)

    def _is_further_along(self, key: str) -> tuple[bool, bool, str]:
        pod = self._simulation.pod(key)
        return pod is not None, bool(pod and pod.node_name), key
