"""Which nodes go together: as many as the budgets allow, and the other nodes have room for."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import count, zip_longest

import numpy as np

from scheduler import Cause, Node, Pod
from scheduler.offline.questions.drain_plan.data_loss import DataLoss
from scheduler.offline.questions.drain_plan.emptying import AnyBudget, Drainer, Emptied
from scheduler.offline.questions.drain_plan.options import Options
from scheduler.offline.records import zone_of
from scheduler.offline.simulation.outages import Blocked, to_evict
from scheduler.offline.simulation.simulator import Simulation

_RESOURCES = ("cpu", "memory", "pods")
# A wave from which a node drops out is played again, so many times with others in its place.
_MOST_REFILLS = 2
_MOST_TOO_LARGE = 20  # nodes that are passed over for lack of room before a wave counts as full


class Planner:
    def __init__(self, simulation: Simulation, drainer: Drainer, options: Options) -> None:
        self._simulation, self._cluster, self._drainer = simulation, simulation.cluster, drainer
        self._options, self._data_loss = options, DataLoss(simulation, options)
        self.blocked: dict[str, list[Blocked]] = {}
        self._nodes: dict[str, Node] = {}
        self._left: dict[str, None] = {}
        self._spending: dict[str, Counter[AnyBudget]] = {}
        # The namespaces in which a node's drain has been seen to leave unguarded pods down.
        self._unguarded: dict[str, set[str]] = defaultdict(set)
        self._sorted_with = 0  # how many were left then
        self._limit = 0

    def waves(
        self, nodes: Sequence[Node], ahead: Sequence[Sequence[str]], owed: Collection[str]
    ) -> Iterator[Emptied]:
        """The groups of nodes `ahead` come first. A node that fails is tried again after the rest.

        If all else fails, the pods that lack room wait for a node that is `owed` its drain.
        """
        self._nodes = {node.name: node for node in _zones_in_turn(nodes)}
        self._limit, self._sorted_with = self._options.max_parallel or len(nodes), 0
        losses = {node.name: self._data_loss.on(node) for node in nodes}
        self.blocked = {name: [] for name in self._nodes}
        while True:
            self._try_again([name for name in self.blocked if not losses[name]])
            self.blocked |= {n: e + self._refusals(n) for n, e in losses.items() if e}
            has_moved_on = False
            for group in (*ahead, None):
                while names := [n for n in group or self._sorted() if n in self._left]:
                    if wave := self._next_wave(names):
                        has_moved_on = True
                        yield wave
            if not has_moved_on:
                last = (n for n in self.blocked if n in owed and not losses[n])
                plays = (self._play([name], may_lack_room=True) for name in last)
                if (wave := next((each for each in plays if not each.failed), None)) is None:
                    return
                del self.blocked[wave.nodes[0].name]
                yield wave

    def can_go_alone(self, name: str) -> bool:
        return not (self._data_loss.on(self._nodes[name]) or self._play([name], keep=False).failed)

    def _try_again(self, names: list[str]) -> None:
        for name in names:
            self.blocked[name] = self._refusals(name)
            if not self.blocked[name]:
                del self.blocked[name]
                self._left[name] = None
                pods = to_evict(self._nodes[name], self._simulation)
                self._spending[name] = self._drainer.spending(pods)

    def _refusals(self, name: str) -> list[Blocked]:
        return self._drainer.refusals(self._nodes[name])

    def _next_wave(self, among: list[str]) -> Emptied | None:
        """None if all the nodes that were tried have turned out to be blocked."""
        unfit: dict[str, None] = {}
        names = self._choose(among, unfit)
        for replays in count():
            wave = self._play(names)
            if not (out := wave.failed.keys() | self._one_too_many(wave)):
                break
            for name in wave.failed:
                if failed := (wave if len(names) == 1 else self._play([name], keep=False)).failed:
                    self.blocked |= failed
                    del self._left[name]
                else:
                    unfit[name] = None
            others = self._choose(among, unfit) if replays < _MOST_REFILLS else []
            names = others or [name for name in names if name not in out] or [*unfit][:1]
            if not names:
                return None
        # Where the sums have proved too hopeful, few are tried in vain next time.
        limit = max(2 * len(names), 16) if unfit else 2 * self._limit
        self._limit = min(limit, self._options.max_parallel or len(self._nodes))
        for name in names:
            del self._left[name]
        for old in wave.evicted.pods:
            if (pod := self._simulation.pod(old.key)) and pod.node_name in self._left:
                self._spending[pod.node_name].update(self._drainer.spending([pod]))
        return wave

    def _play(self, names: list[str], keep: bool = True, may_lack_room: bool = False) -> Emptied:
        with self._simulation.trial() as trial:
            wave = self._drainer.play([self._nodes[name] for name in sorted(names)], may_lack_room)
            for pod in wave.evicted.pods:
                cause = wave.evicted.down.get(pod.key, Cause.ROOM)
                if cause is not Cause.ROOM and self._is_unguarded(pod):
                    self._unguarded[pod.node_name].add(pod.namespace)
            if keep and not (wave.failed or self._one_too_many(wave)):
                trial.keep()
        return wave

    def _is_unguarded(self, pod: Pod) -> bool:
        """Daemons that are a Deployment each, as Ceph's are, hold data whoever owns them."""
        default, workload = self._drainer.defaults.of(pod), self._simulation.controllers.of(pod)
        is_daemon = workload and workload.name.kind != "StatefulSet" and workload.replicas == 1
        return (default is None or bool(is_daemon)) and not self._simulation.budgets.of(pod)

    def _one_too_many(self, wave: Emptied) -> set[str]:
        """Nothing says that such pods are unrelated, so a namespace loses one node's worth."""
        taken: set[str] = set()
        surplus = set()
        for node in wave.nodes:
            if taken.isdisjoint(self._unguarded[node.name]):
                taken |= self._unguarded[node.name]
            else:
                surplus.add(node.name)
        return surplus

    def _sorted(self) -> Collection[str]:
        """First the nodes whose budgets need the most waves yet. That changes slowly."""
        if abs(self._sorted_with - len(self._left)) * 20 >= len(self._left):
            self._sorted_with = len(self._left)
            waves: dict[AnyBudget, float] = defaultdict(float)
            allowed = cache(lambda budget: max(budget.allowed, 1))
            for name in self._left:
                for budget, pods in self._spending[name].items():
                    waves[budget] += 1 if pods >= (most := allowed(budget)) else pods / most

            def urgency(name: str) -> float:
                return -max(map(waves.__getitem__, self._spending[name]), default=0)

            self._left = dict.fromkeys(sorted(self._left, key=urgency))
        return self._left

    def _choose(self, among: list[str], unfit: Collection[str]) -> list[str]:
        """By sums alone. A node with more pods than a budget allows has that budget to itself."""
        nodes = self._cluster.nodes
        spare = np.array(
            [
                nodes.resource(r).free[nodes.present & ~nodes.cordoned].sum(dtype=float)
                for r in _RESOURCES
            ]
        )
        chosen: list[str] = []
        spent: Counter[AnyBudget] = Counter()
        used_up: set[AnyBudget] = set()
        namespaces: set[str] = set()
        too_large = 0
        for name in among:
            spending, unguarded = self._spending[name], self._unguarded[name]
            if name in unfit or name not in self._left:
                continue
            if not (used_up.isdisjoint(spending) and namespaces.isdisjoint(unguarded)):
                continue
            if any(b in spent and spent[b] + n > b.allowed for b, n in spending.items()):
                continue
            if ((left := spare - self._room_taken_by(name)) < 0).any() and chosen:
                too_large += 1
            else:
                chosen.append(name)
                spare = left
                spent.update(spending)
                used_up.update(b for b in spending if spent[b] >= b.allowed)
                namespaces |= unguarded
            if len(chosen) == self._limit or too_large == _MOST_TOO_LARGE:
                break
        # Sums overlook the scraps of room that no pod fits in.
        return chosen[: len(chosen) - len(chosen) // 20 * 2] if too_large else chosen

    def _room_taken_by(self, name: str) -> list[int]:
        """What draining a node takes from the cluster: its free room, and room for its pods."""
        node, row = self._nodes[name], self._cluster.nodes.info(self._nodes[name])
        moving = [
            pod.requests
            for pod in to_evict(node, self._simulation)
            if not pod.claims or np.count_nonzero(self._simulation.reach(pod)) > 1
        ]
        return [
            sum(asked.get(r, 0) for asked in moving) + (0 if node.cordoned else max(row.free(r), 0))
            for r in _RESOURCES
        ]


def _zones_in_turn(nodes: Sequence[Node]) -> list[Node]:
    """So that a wave leaves room in every zone, for the pods that zonal disks keep there."""
    zones: dict[str, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.name):
        zones[zone_of(node)].append(node)
    return [node for turn in zip_longest(*zones.values()) for node in turn if node]
