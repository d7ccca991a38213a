"""Evicting the pods of one wave, in an order that works. All of it happens within a trial."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from scheduler import Cause, Node, Pod
from scheduler.offline.diagnosis.causes import cause_among
from scheduler.offline.questions.drain_plan.default_budgets import DefaultBudgets
from scheduler.offline.simulation import outages
from scheduler.offline.simulation.orders import SMALL_OUTAGE, Orders
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.simulator import Simulation

_MOST_ORDERS = 8  # that are tried for a lone node; for several, which can split up, it is two


class Evicted(NamedTuple):
    pods: list[Pod]  # in their order
    down: dict[str, Cause]  # those that have found no other node, by key
    preemptors: set[str]
    refused: int
    one_by_one: int = 0  # so many, from the front, must each have a node before the next goes

    @property
    def stuck(self) -> list[str]:
        """Those that might do better in another order."""
        down = [key for key, cause in self.down.items() if cause is not Cause.VOLUME]
        return down + sorted(self.preemptors.intersection(pod.key for pod in self.pods))

    @property
    def harm(self) -> tuple[int, ...]:
        cramped = sum(cause is Cause.ROOM for cause in self.down.values())
        return self.refused + cramped + len(self.preemptors), len(self.down)


class Evictions:
    def __init__(self, simulation: Simulation, defaults: DefaultBudgets) -> None:
        self._simulation, self._cluster = simulation, simulation.cluster
        self._defaults, self._orders = defaults, Orders(simulation)

    def play(self, nodes: Sequence[Node], pods: list[Pod]) -> Evicted:
        """Of nodes that are taken out."""
        pods = sorted(pods, key=outages.turn_among(nodes, self._simulation))
        if len(pods) > SMALL_OUTAGE and len(nodes) > 1:
            return self._evict(pods, look_for_risks=False)
        tried: list[tuple[Evicted, list[str], list[Pod]]] = []
        first: list[str] = []
        while len(tried) < (_MOST_ORDERS if len(nodes) == 1 else 2):
            with self._simulation.trial() as trial:
                outcome = self._evict(pods, look_for_risks=not tried)
                if not (tried or outcome.stuck):
                    trial.keep()
                    return outcome
            tried.append((outcome, first, pods))
            stuck = [pod for pod in pods if pod.key in outcome.stuck]
            ahead = list(filter(self._fits_if_first, stuck))
            others = [pod for pod in pods if pod not in stuck]
            pods = ahead + others + [pod for pod in stuck if pod not in ahead]
            first = first + [pod.key for pod in ahead]
            if any(pods == order for _, _, order in tried):
                break
        _, first, pods = min(reversed(tried), key=lambda each: (each[0].harm, len(each[1])))
        return self._evict(pods, look_for_risks=True, first=first)

    def _evict(self, pods: list[Pod], look_for_risks: bool, first: Collection[str] = ()) -> Evicted:
        simulation, preempted_before = self._simulation, set(self._simulation.preempted)
        evict = partial(outages.evict_in_turn, pods, simulation, must_stay=self._defaults.refusal)
        evicted, at_risk = self._orders.play(evict) if look_for_risks else (evict(), [])
        down = {
            old.key: self._cause(old)
            for old in evicted
            if old.owner and not simulation.node_of(old.key)
        }
        preemptors = {
            p.key for k, (_, p) in simulation.preempted.items() if k not in preempted_before
        }
        refused = sum(map(is_alive, filter(None, map(simulation.inventory.current, pods))))
        evicted.sort(key=lambda pod: pod.key in down)
        urgent = {*first, *(pod.key for pod in at_risk)} - down.keys()
        one_by_one = max((n for n, pod in enumerate(evicted, 1) if pod.key in urgent), default=0)
        return Evicted(evicted, down, preemptors, refused, one_by_one)

    def _cause(self, old: Pod) -> Cause:
        """A pod may wait for its node only if it could not move even with the whole wave open."""
        simulation, nodes = self._simulation, self._cluster.nodes
        others = nodes.present & ~nodes.named([old.node_name])
        if pod := simulation.pod(old.key):
            return cause_among(pod, others, simulation)
        is_tied = not (simulation.reach(old) & others).any()  # it is not made
        return Cause.VOLUME if is_tied else Cause.RULES

    def _fits_if_first(self, pod: Pod) -> bool:
        simulation = self._simulation
        if simulation.inventory.current(pod) is None:
            return False
        with simulation.trial():
            preempted_before = len(simulation.preempted)
            simulation.inventory.delete(Pod, pod.key)
            simulation.run()
            has_node = simulation.node_of(pod.key) is not None
            return has_node and len(simulation.preempted) == preempted_before
