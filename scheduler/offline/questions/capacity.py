"""How many more replicas of a workload would fit."""

from collections import Counter

from rich.progress import Progress

from scheduler.core.settings import Settings
from scheduler.errors import UserError
from scheduler.framework.answers import Cause
from scheduler.model import Pod
from scheduler.offline.diagnosis.causes import why_not_running
from scheduler.offline.diagnosis.obstacles import obstacles_of
from scheduler.offline.diagnosis.sentences import diagnose
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.inventory import Unjudged
from scheduler.offline.records import Record, sentence, zone_of
from scheduler.offline.simulation.pods import NotMade, OtherCause
from scheduler.offline.simulation.rollouts import settled
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.base import Vacancy
from scheduler.offline.simulation.workloads.daemons import DaemonPods


class Capacity(Record):
    workload: str
    replicas: int  # that have a node, or would get one
    more: int
    zones: dict[str, int]  # where those would go
    cause: Cause | OtherCause | None  # None if the count stopped at its limit
    message: str | None
    diagnosis: str | None
    unjudged: list[Unjudged]
    notes: list[str]


def capacity(
    given: str, up_to: int, inventory: Inventory, settings: Settings, progress: Progress
) -> Capacity:
    """Pending pods go first. Then replicas are added one by one, and none of them preempts."""
    simulation = settled(inventory, settings, progress)
    workloads = simulation.controllers.find(given)
    if len(workloads) > 1:
        choices = ", ".join(f"{each.name.kind.lower()}/{each.name.name}" for each in workloads)
        raise UserError(f"{given} has several sets of pods; choose one of {choices}")
    if isinstance(workload := workloads[0], DaemonPods):
        raise UserError(f"{workload.name} has one pod for each node, and no number of replicas")
    waiting = sum(not pod.node_name for pod in workload.pods()) + len(workload.vacancies)
    running = sum(bool(pod.node_name) for pod in workload.pods())
    zones: Counter[str] = Counter()
    answer = Capacity(
        str(workload.name), running, 0, {}, None, None, None, inventory.unjudged, inventory.notes
    )
    with simulation.showing(progress, "Adding replicas"):
        while answer.more < up_to and answer.cause is None:
            workload.want(key := workload.free_key(), Vacancy())
            try:
                workload.make(key, preemptionPolicy="Never")
            except NotMade as why:
                answer.cause, answer.message = why.cause, str(why)
                answer.diagnosis = sentence(str(why))
                break
            except ValueError as error:
                raise UserError(f"{workload.name}: {error}") from None
            simulation.run()
            if not simulation.node_of(key):
                simulation.settle()
            if node := simulation.node_of(key):
                answer.more += 1
                zones[zone_of(node)] += 1
            else:
                _say_why(inventory.objects(Pod)[key], simulation, answer)
    answer.zones = {zone: zones[zone] for zone in sorted(zones) if zone}
    if waiting:
        inventory.note(f"{waiting} of its replicas find no node as it is")
    return answer


def _say_why(pod: Pod, simulation: Simulation, answer: Capacity) -> None:
    cluster = simulation.cluster
    answer.cause, answer.message, _ = why_not_running(pod.key, simulation)
    obstacles = obstacles_of(pod, simulation, cluster.nodes.present)
    answer.diagnosis = diagnose(pod, obstacles, cluster) or answer.message
    if answer.cause is Cause.ROOM and (cluster.nodes.lowest_priority < pod.priority).any():
        simulation.inventory.note("More might fit by preempting pods of a lower priority")
