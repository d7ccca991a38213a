"""Looks for small changes that would let a pending pod run."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np
from msgspec.structs import replace

from scheduler import Cause, Integers, Node, Nodes, Pod
from scheduler.offline.diagnosis.changes import (
    Change,
    admitting,
    growing,
    loosenings,
    moving,
    outranking,
)
from scheduler.offline.diagnosis.devices import abandoned_claims, freeing
from scheduler.offline.diagnosis.neighbours import fewest_moves, priorities_on, would_make_way
from scheduler.offline.diagnosis.obstacles import Obstacle, by_obstacles, obstacles_of
from scheduler.offline.diagnosis.rehearsal import Rehearsal, Suggestion
from scheduler.offline.reading.kinds import DaemonSet
from scheduler.offline.records import zone_of
from scheduler.offline.simulation.new_nodes import add_copies
from scheduler.offline.simulation.pods import is_alive, is_node_bound
from scheduler.offline.simulation.profiles import DEFAULT_SCHEDULER
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.devices.model.claims import ResourceClaim

MOST_SUGGESTIONS = 5
MOST_CANDIDATES = 12
_MOST_NEIGHBOURS = 30

# What it costs; what it has in common with the same advice for another node; the advice.
_Found = tuple[float, tuple[str, ...], Suggestion]


class Remedies:
    def __init__(self, simulation: Simulation, pod: Pod) -> None:
        self._simulation, self._cluster = simulation, simulation.cluster
        self._pod, self._rehearsal = pod, Rehearsal(pod, simulation)
        self._copied: set[str] = set()  # the zones for which a further node would do

    def suggest(self, obstacles: list[Obstacle]) -> list[Suggestion]:
        """The least that could be done comes first, and one of a kind for each zone."""
        found = [each for node in self._candidates(obstacles) for each in self._for_node(node)]
        kept: dict[object, Suggestion] = {}
        for _, kind, suggestion in sorted(found, key=lambda each: each[0]):
            if all(suggestion.changes != other.changes for other in kept.values()):
                kept.setdefault((suggestion.zone, kind), suggestion)
        return list(kept.values())[:MOST_SUGGESTIONS]

    def _candidates(self, obstacles: list[Obstacle]) -> list[Node]:
        """Those that lack least, from each group and zone in turn. Near its volumes come first."""
        nodes, wanted = self._cluster.nodes, self._pod.requests.items()
        lack = np.zeros(nodes.size)
        for name, count in wanted:
            lack += (float(count) - nodes.resource(name).free).clip(0) / max(count, 1)
        in_order = _by_name(nodes)
        in_order = in_order[np.argsort(lack[in_order], kind="stable")]
        lines: dict[bool, dict[tuple[int, str], list[Node]]] = {False: {}, True: {}}
        for number, (held, rows) in enumerate(by_obstacles(obstacles, nodes.present)):
            own = lines[any(each.cause is Cause.VOLUME for each in held)]
            for row in in_order[rows[in_order]].tolist():
                own.setdefault((number, zone_of(nodes[row])), []).append(nodes[row])
        in_turn = (chain.from_iterable(zip_longest(*each.values())) for each in lines.values())
        return list(islice(filter(None, chain(*in_turn)), MOST_CANDIDATES))

    def _for_node(self, node: Node) -> Iterator[_Found]:
        pod, row = self._pod, self._cluster.nodes.info(node)
        direct = [*admitting(pod, node), *growing(pod, node, row)]
        options, in_the_way, moved = [direct], self._obstacles(node, ()), list[Pod]()
        is_large_enough = not self._is_too_small(node)
        if is_large_enough and all(each.refusal.curable_by_eviction for each in in_the_way):
            moved = fewest_moves(pod, node, self._simulation)
            yield from self._by_moving(node, moved)
            if any(each.cause is Cause.ROOM for each in in_the_way):
                ranks = map(outranking, priorities_on(node, pod, self._simulation))
                yield from islice(
                    (found for each in ranks for found in self._tried([each], node)), 1
                )
        if any(each.cause is Cause.DEVICE for each in in_the_way):
            inventory = self._simulation.inventory
            freed = [freeing(c, inventory) for c in islice(self._held_at(node), _MOST_NEIGHBOURS)]
            if freed and not self._obstacles(node, direct + freed):
                yield from self._tried(self._fewest(node, direct + freed), node)
        if self._obstacles(node, direct):
            loosened = list(loosenings(pod))
            removals = [] if moved else list(self._removals(node))
            extras = [*([one] for one in [*removals, *loosened]), loosened]
            options = [direct + extra for extra in extras]
        enough = (self._fewest(node, each) for each in options if not self._obstacles(node, each))
        yield from islice((found for each in enough for found in self._tried(each, node)), 2)
        if is_large_enough and not node.cordoned and zone_of(node) not in self._copied:
            yield from self._with_a_copy(node)

    def _tried(self, changes: list[Change], node: Node) -> Iterator[_Found]:
        if changes and (suggestion := self._rehearsal.play(changes, node)):
            kind = {"move" if c.moves else c.text.replace(node.name, "") for c in changes}
            yield sum(change.cost for change in changes), tuple(sorted(kind)), suggestion

    def _by_moving(self, node: Node, moved: list[Pod]) -> Iterator[_Found]:
        for _, kind, found in self._tried([moving(each, 0) for each in moved], node):
            yield 1.5 + len(moved) / 1000, kind, found
            if would_make_way(self._pod, moved, self._simulation):
                texts = [
                    "run Berth with --enable-rule make-way, which moves such neighbours itself"
                ]
                texts += ["let Berth schedule the pod"] * (
                    self._pod.shape.scheduler == DEFAULT_SCHEDULER
                )
                yield 1.8, tuple(texts), replace(found, changes=texts)

    def _with_a_copy(self, node: Node) -> Iterator[_Found]:
        zone = zone_of(node)
        text = f"add a node like {node.name}" + (f" in zone {zone}" if zone else "")
        with self._simulation.trial():
            (name,) = add_copies(node, 1, self._simulation)
            found = self._rehearsal.play([], self._cluster.nodes[self._cluster.nodes.index(name)])
        if found:
            self._copied.add(zone)
            yield 4, ("add a node",), replace(found, changes=[text], node=None)

    def _is_too_small(self, node: Node) -> bool:
        """Even if only its DaemonSets were on it."""
        there = self._simulation.bound_to([node])
        daemons = [pod for pod in there if pod.owner and pod.owner[0] == DaemonSet.kind]
        return any(
            sum(pod.requests.get(name, 0) for pod in (self._pod, *daemons)) > node.allocatable[name]
            for name in node.allocatable.keys() & {"cpu", "memory"}
        )

    def _fewest(self, node: Node, changes: list[Change]) -> list[Change]:
        for change in list(changes):
            others = [other for other in changes if other is not change]
            if others and not self._obstacles(node, others):
                changes = others
        return changes

    def _obstacles(self, node: Node, changes: Sequence[Change]) -> list[Obstacle]:
        with self._simulation.trial():
            pod = self._rehearsal.apply(changes, node)
            return obstacles_of(pod, self._simulation, self._cluster.nodes.named([node.name]))

    def _held_at(self, node: Node) -> Iterator[ResourceClaim]:
        for claim in abandoned_claims(self._simulation.inventory):
            if claim.allocation and claim.allocation.nodes.matches(node.name, node.labels):
                yield claim

    def _removals(self, node: Node) -> Iterator[Change]:
        """The pods that may be in the way: users of its claims, its neighbours, its siblings."""
        simulation, users = self._simulation, self._cluster.storage.users
        sharing = (user.pod for use in self._pod.claims for user in users.get(use.key, ()))
        suspects = {other.uid: other for other in [*sharing, *simulation.bound_to([node])]}
        for other in islice(suspects.values(), _MOST_NEIGHBOURS):
            runs = other.node_name and is_alive(other) and not is_node_bound(other)
            if runs and not simulation.budgets.refusal(other):
                yield moving(other, 4.5)


def _by_name(nodes: Nodes) -> Integers:
    """Their rows."""
    names = (node.name for node in nodes)
    return nodes.cached(_by_name, lambda: np.array([*map(nodes.index, sorted(names))], np.int64))
