"""Which nodes go together: as many as the budgets allow, and the other nodes have room for."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count, zip_longest

import numpy as np

from scheduler import Node
from scheduler.offline.questions.drain_plan.emptying import Drainer, Emptied
from scheduler.offline.records import zone_of
from scheduler.offline.simulation.budgets import Account
from scheduler.offline.simulation.outages import Blocked, to_evict
from scheduler.offline.simulation.simulator import Simulation

_RESOURCES = ("cpu", "memory", "pods")
# A wave from which a node drops out is played again, so many times with others in its place.
_MOST_REFILLS = 2
_MOST_TOO_LARGE = 20  # nodes that are passed over for lack of room before a wave counts as full


class Planner:
    def __init__(
        self, simulation: Simulation, nodes: Sequence[Node], max_parallel: int, force: bool
    ) -> None:
        self._simulation, self._cluster = simulation, simulation.cluster
        self._drainer, self._budgets = Drainer(simulation, force), simulation.budgets
        self._max_parallel = self._limit = max_parallel
        refusals = {node.name: self._drainer.refusals(node) for node in nodes}
        self.blocked: dict[str, list[Blocked]] = {name: r for name, r in refusals.items() if r}
        self._for_good = set(self.blocked)
        self._nodes = {node.name: node for node in _zones_in_turn(nodes)}
        self._spending = {name: self._spending_of(name) for name in self._nodes}
        self._left = [name for name in self._nodes if name not in self.blocked]
        self._sorted_with = 0  # how many were left then
        self._allowed = {a: a.allowed for a in simulation.budgets.accounts.values()}

    def waves(self) -> Iterator[list[Emptied]]:
        """A node that lacked room is tried again at the end, when others have come back empty."""
        while self._left:
            has_moved_on = False
            while self._left:
                if wave := self._next_wave():
                    has_moved_on = True
                    yield wave
            if has_moved_on:
                self._left = [name for name in self.blocked if name not in self._for_good]
                self.blocked = {name: self.blocked[name] for name in self._for_good}

    def _next_wave(self) -> list[Emptied]:
        """Empty if all the nodes that were tried have turned out to be blocked."""
        self._sort()
        unfit: dict[str, None] = {}
        names = self._choose(unfit)
        for replays in count():
            wave, failed = self._play(names, keep=True)
            if not failed:
                break
            unfit |= dict.fromkeys(name for name in failed if self._can_go_alone(name))
            others = self._choose(unfit) if replays < _MOST_REFILLS else names
            if not (names := [name for name in others if name not in failed] or [*unfit][:1]):
                return []
        # Where the sums have proved too hopeful, few are tried in vain next time.
        self._limit = min(max(2 * len(wave), 16) if unfit else 2 * self._limit, self._max_parallel)
        self._note_done(wave)
        return wave

    def _play(self, names: list[str], keep: bool) -> tuple[list[Emptied], dict[str, list[Blocked]]]:
        with self._simulation.trial() as trial:
            wave, failed = self._drainer.play([self._nodes[name] for name in sorted(names)])
            if keep and not failed:
                trial.keep()
        return wave, failed

    def _can_go_alone(self, name: str) -> bool:
        if failed := self._play([name], keep=False)[1]:
            self.blocked |= failed
            self._left.remove(name)
        return not failed

    def _note_done(self, wave: list[Emptied]) -> None:
        done = {each.node.name for each in wave}
        self._left = [name for name in self._left if name not in done]
        for old in (pod for each in wave for pod in each.evicted):
            if (pod := self._simulation.pod(old.key)) and pod.node_name in self._spending:
                self._spending[pod.node_name].update(self._budgets.spending([pod]))

    def _sort(self) -> None:
        """First the nodes whose budgets need the most waves yet. That changes slowly."""
        if abs(self._sorted_with - len(self._left)) * 20 < len(self._left):
            return
        self._sorted_with = len(self._left)
        waves: dict[Account, float] = defaultdict(float)
        for name in self._left:
            for account, pods in self._spending[name].items():
                waves[account] += min(pods / self._allowed[account], 1)
        self._left.sort(
            key=lambda name: -max(map(waves.__getitem__, self._spending[name]), default=0)
        )

    def _choose(self, unfit: Collection[str]) -> list[str]:
        """By sums alone. A node with more pods than a budget allows has that budget to itself."""
        nodes, allowed = self._cluster.nodes, self._allowed
        spare = np.array(
            [
                nodes.resource(r).free[nodes.present & ~nodes.cordoned].sum(dtype=float)
                for r in _RESOURCES
            ]
        )
        chosen: list[str] = []
        spent: Counter[Account] = Counter()
        used_up: set[Account] = set()
        too_large = 0
        for name in self._left:
            spending = self._spending[name]
            if name in unfit or not used_up.isdisjoint(spending):
                continue
            if any(a in spent and spent[a] + n > allowed[a] for a, n in spending.items()):
                continue
            if ((left := spare - self._room_taken_by(name)) < 0).any() and chosen:
                too_large += 1
            else:
                chosen.append(name)
                spare = left
                spent.update(spending)
                used_up.update(a for a in spending if spent[a] >= allowed[a])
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

    def _spending_of(self, name: str) -> Counter[Account]:
        return self._budgets.spending(to_evict(self._nodes[name], self._simulation))


def _zones_in_turn(nodes: Sequence[Node]) -> list[Node]:
    """So that a wave leaves room in every zone, for the pods that zonal disks keep there."""
    zones: dict[str, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.name):
        zones[zone_of(node)].append(node)
    return [node for turn in zip_longest(*zones.values()) for node in turn if node]
