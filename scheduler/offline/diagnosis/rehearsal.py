"""Trying a piece of advice whole, with all that would follow from it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from scheduler import Node, Pod
from scheduler.offline.diagnosis.changes import Change
from scheduler.offline.reading.pods import create_copy
from scheduler.offline.records import Record, some, zone_of
from scheduler.offline.simulation.pods import NotMade
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.stateful import StatefulPods

MOST_FOLLOWERS = 20


class Suggestion(Record):
    changes: list[str]  # all of them together, in this order
    node: str | None  # where the pod then fits; None for a node that is to be added
    zone: str | None
    loses_data: bool = False
    tried: bool = True  # if not, other obstacles may remain
    # Replicas that its StatefulSet makes next, and that find no node with or without the changes.
    still_pending: list[str] = []


def remedy_text(suggestion: Suggestion) -> str:
    text = " and ".join(suggestion.changes)
    remarks = [f"on {suggestion.node}"] if suggestion.node and suggestion.node not in text else []
    remarks += ["THIS LOSES DATA"] * suggestion.loses_data + ["not tried"] * (not suggestion.tried)
    if suggestion.still_pending:
        remarks.append(f"{some(suggestion.still_pending)} would be pending next")
    return f"{text} ({'; '.join(remarks)})" if remarks else text


class Rehearsal:
    def __init__(self, pod: Pod, simulation: Simulation) -> None:
        """Of a pod that is pending in the simulation."""
        self._pod, self._simulation = pod, simulation

    def apply(self, changes: Sequence[Change], node: Node) -> Pod:
        """Within a trial. Returns the pod as they leave it. Those that move are not placed yet."""
        simulation, pod = self._simulation, self._pod
        for change in changes:
            if change.of_node:
                simulation.cluster.assume(node := change.of_node(node))
            if change.moves:
                simulation.inventory.delete(Pod, change.moves.key)
            if change.acts:
                change.acts()
                simulation.sync()
        return self._reshape(simulation.pod(pod.key) or pod, changes)

    def play(self, changes: Sequence[Change], node: Node) -> Suggestion | None:
        """None unless the pod then runs on the node, and no other pod is stranded for it."""
        simulation, nodes = self._simulation, self._simulation.cluster.nodes
        bound_to_run, preempted_before = self._followers_that_fit, set(simulation.preempted)
        bare = {c.moves.key: simulation.inventory.json(c.moves) for c in changes if c.moves}
        texts = [change.text for change in changes]
        with simulation.trial():
            followers = [self._reshape(each, changes).key for each in self._make_followers()]
            self.apply(changes, node)
            if not simulation.place(self._pod.key, nodes.named([node.name]), alone=True):
                return None
            for position, moved in ((n, c.moves) for n, c in enumerate(changes) if c.moves):
                if moved.owner is None:  # its user makes it again
                    create_copy(moved, bare[moved.key], "", simulation.inventory)
                elsewhere = nodes.present & ~nodes.named([moved.node_name])
                if not (there := simulation.place(moved.key, elsewhere)):
                    return None
                texts[position] += f" to {there.name}"
            simulation.wake(followers)
            simulation.settle()
            victims = simulation.preempted.keys() - preempted_before
            pending = [key for key in (*followers, *victims) if not simulation.node_of(key)]
            if any(key in victims or key in bound_to_run for key in pending):
                return None
        return Suggestion(texts, node.name, zone_of(node) or None, still_pending=pending)

    @cached_property
    def _followers_that_fit(self) -> set[str]:
        simulation = self._simulation
        with simulation.trial():
            keys = [pod.key for pod in self._make_followers()]
            return {key for key in keys if simulation.place(key, simulation.cluster.nodes.present)}

    def _make_followers(self) -> list[Pod]:
        """The replicas that its StatefulSet holds back for this one."""
        workload, made = self._simulation.controllers.of(self._pod), []
        if isinstance(workload, StatefulPods):
            for key in list(islice(workload.vacancies, MOST_FOLLOWERS)):
                with suppress(NotMade, ValueError):
                    made.append(workload.make(key))
        return made

    def _reshape(self, pod: Pod, changes: Sequence[Change]) -> Pod:
        changed = pod
        for change in changes:
            changed = change.of_pod(changed) if change.of_pod else changed
        return pod if changed is pod else self._simulation.inventory.restate(changed)
