"""The kind of obstacle that keeps a pod from running."""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from scheduler import Cause, Pod
from scheduler.containers.arrays import Mask
from scheduler.model.node import Toleration
from scheduler.offline.diagnosis.obstacles import Obstacle, obstacles_of, unobstructed
from scheduler.offline.simulation.pods import OtherCause
from scheduler.offline.simulation.profiles import Outage
from scheduler.offline.simulation.simulator import Simulation
from scheduler.plugins.volumes.limits import NodeVolumeLimits

# The taints by which Kubernetes says that a node is cordoned or ill.
_STATES = "unschedulable unreachable not-ready disk-pressure memory-pressure pid-pressure"
_OF_ILL_NODES = tuple(Toleration(f"node.kubernetes.io/{s}", "Exists") for s in _STATES.split())


class Trouble(NamedTuple):
    cause: Cause | OtherCause
    message: str
    waits_for: str | None = None


class Troubles:
    """Of the simulation as it stands. Replicas share an answer, so it must not change meanwhile."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._found: dict[Hashable, Trouble] = {}

    def of(self, key: str) -> Trouble:
        """A pod that is pending, is not made, or is gone for good."""
        simulation = self._simulation
        if (pod := simulation.pod(key)) is None:
            if (why := simulation.controllers.why_not_made(key)) is None:
                return Trouble(OtherCause.NO_CONTROLLER, "nothing would make this pod again")
            first = why.waits_for
            behind = self.of(first).cause if first else Cause.RULES
            return Trouble(why.cause or behind, str(why), first or None)
        if pod.node_name:
            why_not = f"it tolerates an unreachable node for good, so it stays on {pod.node_name}"
            return Trouble(Cause.RULES, "it is not ready" if simulation.node_of(key) else why_not)
        kind = simulation.kind_of_pending(pod)
        if kind not in self._found:
            waiting = simulation.why_pending(pod)
            cause = Cause.RULES if waiting.is_gated else _cause(pod, waiting.causes, simulation)
            self._found[kind] = Trouble(cause, waiting.message)
        return self._found[kind]


def why_not_running(key: str, simulation: Simulation) -> Trouble:
    return Troubles(simulation).of(key)


def _cause(pod: Pod, of_its_group: frozenset[Cause], simulation: Simulation) -> Cause:
    present, working = simulation.cluster.nodes.present, simulation.working_nodes()
    if pod.claims and working.any() and not (simulation.reach(pod) & working).any():
        return Cause.VOLUME
    obstacles = obstacles_of(pod, simulation, present)
    if unobstructed(obstacles, present).any():  # on its own it would fit
        lacked = of_its_group if pod.group_key else ()
        return next((c for c in (Cause.ROOM, Cause.DEVICE) if c in lacked), Cause.RULES)
    firm = [each for each in obstacles if each.cause is not Cause.ROOM]
    return _firm_cause(firm, working) if working.any() else Cause.ROOM


def cause_among(pod: Pod, among: Mask, simulation: Simulation) -> Cause:
    """For a pending pod, where ROOM is whatever these nodes can run out of.

    That includes devices, attach slots, and the room on those that are cordoned or ill.
    """
    if pod.claims and not (simulation.reach(pod) & among).any():
        return Cause.VOLUME
    tolerant = reshaped(pod, tolerations=pod.shape.tolerations + _OF_ILL_NODES)
    firm = [each for each in obstacles_of(tolerant, simulation, among) if not _can_run_out(each)]
    return _firm_cause(firm, among) if among.any() else Cause.ROOM


def reshaped(pod: Pod, **fields: object) -> Pod:
    return replace(pod, shape=dataclasses.replace(pod.shape, **fields))  # type: ignore[arg-type]


def _firm_cause(firm: list[Obstacle], among: Mask) -> Cause:
    if unobstructed(firm, among).any():
        return Cause.ROOM
    for cause in (Cause.VOLUME, Cause.DEVICE):
        if not unobstructed([each for each in firm if each.cause is cause], among).any():
            return cause
    return Cause.RULES


def _can_run_out(obstacle: Obstacle) -> bool:
    if obstacle.cause is Cause.DEVICE:
        return obstacle.refusal.curable_by_eviction
    return obstacle.cause is Cause.ROOM or isinstance(obstacle.plugin, NodeVolumeLimits | Outage)
