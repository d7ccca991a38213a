"""What becomes of a pod in a simulation, and what stops it if it does not run."""

from typing import Literal

from scheduler import Cause
from scheduler.offline.diagnosis.causes import Troubles
from scheduler.offline.diagnosis.volumes import VolumeLink, volume_links
from scheduler.offline.records import Record, zone_of
from scheduler.offline.simulation.pods import OtherCause
from scheduler.offline.simulation.simulator import Simulation

Origin = Literal["new", "pending", "replaced", "displaced", "preempted"]


class Fate(Record):
    pod: str
    origin: Origin
    was_on: str | None = None
    replaces: str | None = None  # in a rollout
    preempted_by: str | None = None
    node: str | None = None  # None if it does not run
    zone: str | None = None
    cause: Cause | OtherCause | None = None
    message: str | None = None
    waits_for: str | None = None  # the sibling behind which it is not made, and whose cause it has
    awaits_node_removal: bool = False  # it is not replaced while its lost node is still there
    at_risk: bool = False  # it would find no node if the pods came in another order
    volumes: list[VolumeLink] = []


def complete(fate: Fate, troubles: Troubles, simulation: Simulation) -> None:
    if pod := simulation.pod(fate.pod) or simulation.controllers.predecessor(fate.pod):
        fate.volumes = list(volume_links(pod, simulation.cluster))
    if node := simulation.node_of(fate.pod):
        fate.node, fate.zone = node.name, zone_of(node) or None
    else:
        fate.cause, fate.message, fate.waits_for = troubles.of(fate.pod)
