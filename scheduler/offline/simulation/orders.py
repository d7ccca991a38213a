"""Pods that find a node in the order that was played, and would not in another.

Nobody chooses the order in which displaced pods reach the scheduler. The worst for a pod is to come
last, so an outage is played again for each pod that has taken the only place that was left for it.
"""

from collections.abc import Callable, Collection
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from scheduler import Pod
from scheduler.offline.simulation.simulator import Simulation

FEW_PODS = 8  # each of which is tried last, whatever room is left
MOST_LOOKED_AT = 100  # kinds of pod, the most demanding first
MOST_TRIED_ALONE = 8  # beyond so many replays of one outage, the rest come last together
MOST_REPLAYED = 50_000  # pods, in one question
SMALL_OUTAGE = 200  # pods

# Plays an outage in which the pods with these keys come last. Returns the pods that it displaces.
Play = Callable[[Collection[str]], list[Pod]]


class Played(NamedTuple):
    displaced: list[Pod]
    at_risk: list[Pod]


class Orders:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._replayed = simulation, 0

    def play(self, play: Play) -> Played:
        """Within a trial, which is left as the usual order leaves it."""
        simulation = self._simulation
        with simulation.trial() as trial:
            displaced = play(())
            placed = [pod for pod in displaced if self._has_moved(pod)]
            is_large = len(displaced) > SMALL_OUTAGE
            suspects = [] if len(placed) < 2 else self._suspects(placed)
            if not suspects or not self._may_replay(len(displaced)):
                trial.keep()
                return Played(displaced, [])
        alone = 0 if is_large else MOST_TRIED_ALONE
        at_risk: dict[str, Pod] = {}
        for last in filter(None, [*([key] for key in suspects[:alone]), suspects[alone:]]):
            self._replayed += len(displaced)
            with simulation.trial():
                play(last)
                at_risk |= {pod.key: pod for pod in placed if not self._has_moved(pod)}
        return Played(play(()), list(at_risk.values()))

    def _has_moved(self, pod: Pod) -> bool:
        node = self._simulation.node_of(pod.key)
        return node is not None and node.name != pod.node_name

    def _suspects(self, placed: list[Pod]) -> list[str]:
        def demands(pod: Pod) -> tuple[object, ...]:
            is_choosy = bool(pod.claims or pod.resource_claims or pod.shape.node_selector.keys())
            return is_choosy, pod.requests.get("cpu", 0), pod.requests.get("memory", 0)

        kinds = {pod.signature: pod for pod in sorted(placed, key=demands, reverse=True)}
        if len(kinds) == 1:
            return []
        if len(placed) <= FEW_PODS and self._simulation.cluster.nodes.count <= FEW_PODS:
            return [pod.key for pod in kinds.values()]
        looked_at = islice(kinds.values(), MOST_LOOKED_AT)
        return [pod.key for pod in looked_at if not self._has_another_place(pod.key)]

    def _has_another_place(self, key: str) -> bool:
        cluster, pod = self._simulation.cluster, self._simulation.inventory.objects(Pod)[key]
        with cluster.trial():
            cluster.remove_pod(pod.uid)
            elsewhere = cluster.nodes.present & ~cluster.nodes.named([pod.node_name])
            return self._simulation.verdict(replace(pod, node_name=""), elsewhere).fits

    def _may_replay(self, count: int) -> bool:
        if self._replayed + count > MOST_REPLAYED:
            why = f"after {MOST_REPLAYED:,} pods, the rest were moved in one order only"
            self._simulation.inventory.pass_over("Other orders", why)
        return self._replayed + count <= MOST_REPLAYED
