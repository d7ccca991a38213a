"""Where new pods would land, how rollouts would go, and what would come back after an outage."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rich.progress import Progress

from scheduler.errors import UserError
from scheduler.memory.builders import known_topology_keys
from scheduler.model import Node, Pod
from scheduler.model.csi import NodeDrivers
from scheduler.model.storage import Claim, StorageClass
from scheduler.offline.diagnosis.causes import Troubles
from scheduler.offline.questions.fates import Fate, complete
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.inventory import RefusedChange, Unjudged
from scheduler.offline.records import Record, some, zone_of
from scheduler.offline.simulation import outages
from scheduler.offline.simulation.orders import Orders
from scheduler.offline.simulation.outages import Blocked
from scheduler.offline.simulation.rollouts import Roller, Rollout, roll_out, under_way
from scheduler.offline.simulation.simulator import Simulation

_IN_A_LOST_ZONE = "in a lost zone"


class Scenario(NamedTuple):
    lost_zones: Sequence[str] = ()
    lost_nodes: Sequence[str] = ()
    drained_nodes: Sequence[str] = ()
    restarts: Sequence[str] = ()


class Forecast(Record):
    lost_zones: list[str]
    lost_nodes: list[str]
    drained_nodes: list[str]
    nodes_out: list[str]
    placed: int
    not_placed: int
    pods: list[Fate]
    rollouts: list[Rollout]
    blocked: list[Blocked]
    refused: list[RefusedChange]
    unjudged: list[Unjudged]
    notes: list[str]
    added_nodes: list[str] = []
    why_no_more_nodes: str | None = None

    @property
    def failures(self) -> int:
        """How many pods would not run, not be replaced, or not be evicted."""
        stalled = sum(len(rollout.left) for rollout in self.rollouts)
        return self.not_placed + stalled + sum(len(entry.pods) for entry in self.blocked)


class Play:
    """New and pending pods are placed first, then the rollouts run, and then the outage strikes."""

    def __init__(self, simulation: Simulation, scenario: Scenario, progress: Progress) -> None:
        self._simulation, self._scenario, self._progress = simulation, scenario, progress
        self._inventory = simulation.inventory
        self._out = _nodes_out(scenario, simulation.inventory)
        self._guessed = _watch_for_guessed_topology(simulation.inventory)
        self._competing = 0

    def forecast(self) -> Forecast:
        """Plays it for good, and says why each pod that does not run would not."""
        simulation, inventory = self._simulation, self._inventory
        forecast = self.outcome(in_other_orders=True)
        troubles = Troubles(simulation)
        for fate in self._progress.track(forecast.pods, description="Finding causes"):
            complete(fate, troubles, simulation)
            _own_up_to_guesses(fate, self._guessed, simulation)
        if self._competing:
            count = self._competing
            inventory.note(f"{count} pod(s) that were pending already compete for the same room")
        if waiting := [
            fate.pod for fate in forecast.pods if fate.awaits_node_removal and fate.node
        ]:
            inventory.note(
                "A pod with a fixed name, such as a StatefulSet's, is not replaced until the node "
                "is deleted or marked out of service (with node.kubernetes.io/out-of-service). "
                f"That is taken to have been done for {some(waiting)}"
            )
        if at_risk := [fate.pod for fate in forecast.pods if fate.at_risk]:
            why = f"{some(at_risk)} would find no node if the other pods came first"
            inventory.pass_over("The order of the pods", why)
        for entry in forecast.blocked:
            inventory.note(entry.message)
        return forecast

    def outcome(self, in_other_orders: bool = False) -> Forecast:
        """Plays it, perhaps within a trial. The fates say only whose they are."""
        simulation, progress = self._simulation, self._progress
        earlier, fates = self._pods_at_the_start()
        with simulation.showing(progress, "Scheduling", len(earlier) + len(fates)):
            simulation.wake([*earlier, *fates])
            simulation.settle()
        with simulation.showing(progress, "Rolling out"):
            rollers = roll_out(simulation, self._scenario.restarts)
        simulation.budgets.recount()
        is_asked = rollers or any(self._out.values()) or any(map(self._is_asked_about, fates))
        earlier = [key for key in earlier if self._is_wanted(key)]
        self._competing = len(earlier) if is_asked else 0
        fates |= {key: Fate(key, "pending") for key in ([] if is_asked else earlier)}
        fates = {key: fate for key, fate in fates.items() if self._is_wanted(key)}
        fates |= self._successors(rollers)
        if any(self._out.values()):
            with simulation.showing(progress, "Moving pods"), simulation.trial() as trial:
                fates = self._strike(fates, earlier, rollers, in_other_orders)
                trial.keep()
        replaced = {old.key for roller in rollers for old in roller.successors.values()}
        for key, (victim, preemptor) in simulation.preempted.items():
            if key in fates or key not in replaced:
                fate = fates.setdefault(key, Fate(key, "preempted", victim.node_name))
                fate.preempted_by = preemptor.key
        placed, drained = (
            sum(bool(simulation.node_of(key)) for key in fates),
            self._out[outages.DRAINED],
        )
        return Forecast(
            lost_zones=list(self._scenario.lost_zones),
            lost_nodes=[node.name for node in self._out[outages.LOST]],
            drained_nodes=[name.removeprefix("node/") for name in self._scenario.drained_nodes],
            nodes_out=sorted(node.name for nodes in self._out.values() for node in nodes),
            placed=placed,
            not_placed=len(fates) - placed,
            pods=list(fates.values()),
            rollouts=[roller.report() for roller in rollers],
            blocked=[b for node in drained for b in outages.blocked_by_budgets(node, simulation)],
            refused=self._inventory.refused,
            unjudged=self._inventory.unjudged,
            notes=self._inventory.notes,
        )

    def _pods_at_the_start(self) -> tuple[list[str], dict[str, Fate]]:
        """Those that waited already, and those that are new."""
        simulation, written = self._simulation, set(self._inventory.new_pods)
        wanted, waiting = simulation.controllers.wanted, simulation.waiting()
        new = [pod.key for pod in waiting if pod.key in written]
        new += self._inventory.pinned_pods
        new += [key for key, its in wanted.items() if its.update or simulation.pod(key)]
        fates = {key: Fate(key, "new") for key in new}
        earlier = dict.fromkeys([*(pod.key for pod in waiting), *wanted])
        return [key for key in earlier if key not in fates], fates

    def _successors(self, rollers: list[Roller]) -> dict[str, Fate]:
        fates = {}
        for key, old in (pair for roller in rollers for pair in roller.successors.items()):
            is_new = old.key in self._simulation.controllers.wanted
            made = Fate(key, "replaced", old.node_name or None, replaces=old.key)
            fates[key] = Fate(key, "new") if is_new else made
        return fates

    def _is_asked_about(self, key: str) -> bool:
        """Whoever changes nothing, or only adds a node, asks about the pending pods."""
        workload = self._simulation.controllers.wanted.get(key)
        return workload is None or workload.update is not None

    def _is_wanted(self, key: str) -> bool:
        simulation = self._simulation
        is_awaited = simulation.controllers.why_not_made(key) or key in self._inventory.new_pods
        return bool(simulation.pod(key) or is_awaited)

    def _strike(
        self,
        fates: dict[str, Fate],
        earlier: list[str],
        rollers: list[Roller],
        in_other_orders: bool,
    ) -> dict[str, Fate]:
        simulation, drained = self._simulation, self._out[outages.DRAINED]
        lost = self._out[_IN_A_LOST_ZONE] + self._out[outages.LOST]

        def play(last: Collection[str]) -> list[Pod]:
            displaced = outages.lose(lost, simulation, last) if lost else []
            return displaced + (outages.drain(drained, simulation, last) if drained else [])

        pending = [key for key in (*earlier, *fates) if not simulation.node_of(key)]
        hit = dict.fromkeys(map(simulation.controllers.of, simulation.bound_to(lost + drained)))
        hit |= dict.fromkeys(daemon_sets := simulation.controllers.daemon_sets() if lost else [])
        rolling = {roller.workload for roller in rollers}
        rollers = [*rollers, *under_way((w for w in hit if w and w not in rolling), simulation)]
        for state, nodes in self._out.items():
            outages.take_out(nodes, state, simulation)
        displaced, at_risk = Orders(simulation).play(play) if in_other_orders else (play(()), [])
        moves_before = simulation.driver.moves
        simulation.wake(pending)
        simulation.run()
        if simulation.driver.moves != moves_before:  # or else the others have just been tried
            simulation.settle()
        lost_names = {node.name for node in lost}
        for daemons in daemon_sets:
            daemons.give_up(lost_names)
        for roller in rollers:
            roller.resume()
        fates = fates | {k: fate for k, fate in self._successors(rollers).items() if k not in fates}
        fates = {key: fate for key, fate in fates.items() if self._is_wanted(key)}  # but daemons
        for pod in displaced:
            if pod.owner and not self._is_wanted(pod.key):  # its workload has given it up
                continue
            fate = fates[pod.key] = Fate(pod.key, "displaced", pod.node_name)
            fate.awaits_node_removal = pod.node_name in lost_names and outages.awaits_node_removal(
                pod
            )
        for pod in (pod for pod in at_risk if pod.key in fates):
            fates[pod.key].at_risk = True
        return fates


def _nodes_out(scenario: Scenario, inventory: Inventory) -> dict[str, list[Node]]:
    """Each node under the worst that happens to it."""
    nodes, by_name = inventory.all(Node), inventory.objects(Node)
    zones = sorted({zone_of(node) for node in nodes} - {""})
    for zone in scenario.lost_zones:
        if zone not in zones:
            known = f"the zones are {', '.join(zones)}" if zones else "no node has a zone label"
            raise UserError(f"no node is in zone {zone}; {known}")
    out = {_IN_A_LOST_ZONE: [node for node in nodes if zone_of(node) in scenario.lost_zones]}
    for state, names in (
        (outages.LOST, scenario.lost_nodes),
        (outages.DRAINED, scenario.drained_nodes),
    ):
        taken = {node.name for listed in out.values() for node in listed}
        out[state] = [n for n in outages.nodes_called(names, by_name) if n.name not in taken]
    return out


def _watch_for_guessed_topology(inventory: Inventory) -> set[str]:
    """Fills with the claims whose new volumes' reach nothing tells."""
    guessed = set()

    def look(claim: Claim, node: Node | None) -> None:
        made_by = inventory.objects(StorageClass)[claim.storage_class]
        drivers = inventory.find(NodeDrivers, node.name) if node else None
        if (
            node
            and known_topology_keys(made_by.driver, inventory.manifest(made_by), drivers) is None
        ):
            guessed.add(claim.key)

    inventory.volume_controller.on_provisioned.append(look)
    return guessed


def _own_up_to_guesses(fate: Fate, guessed_claims: set[str], simulation: Simulation) -> None:
    inventory, pod = simulation.inventory, simulation.pod(fate.pod)
    if pod is None:
        return
    if pod.shape.scheduler not in simulation.known_schedulers:
        why = "its rules are unknown, so its pods were placed by Berth's"
        inventory.pass_over(f"The scheduler {pod.shape.scheduler}", why)
    has_moved = fate.origin in ("displaced", "preempted") or fate.preempted_by
    for use in pod.claims if has_moved else ():
        if use.key in guessed_claims and not use.is_ephemeral:
            inventory.pass_over(
                f"StorageClass {inventory.objects(Claim)[use.key].storage_class}",
                "no CSINode lists its driver, so a new volume is taken to stay in its node's zone, "
                "or on a node that has none",
            )
