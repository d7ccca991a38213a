"""Pods that have no place now, or would have none after a restart."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from scheduler.model import Pod
from scheduler.offline.diagnosis.lost_volumes import suggestions
from scheduler.offline.diagnosis.obstacles import obstacles_of
from scheduler.offline.diagnosis.rehearsal import remedy_text
from scheduler.offline.diagnosis.sentences import diagnose
from scheduler.offline.questions.audit.findings import Finding, Subject, finding
from scheduler.offline.reading.pods import create_copy
from scheduler.offline.records import sentence, some
from scheduler.offline.simulation.pods import NotMade, is_node_bound
from scheduler.offline.simulation.workloads.base import Workload

# Trying remedies takes a good part of a second on a large cluster. The rest get a pointer.
_MOST_TRIED = 20


def stuck(subject: Subject) -> Iterator[Finding]:
    simulation = subject.simulation
    waiting = [pod for pod in subject.pending if subject.reports("stuck", pod)]
    held = {pod.key: None for pod in waiting if simulation.why_pending(pod).is_gated}
    if held:
        subject.inventory.note(f"A gate or a delay holds {some([*held])}, which is no finding")
    groups = _alike(pod for pod in waiting if pod.key not in held)
    for number, pods in enumerate(subject.track(groups, "Pending pods")):
        why, remedies = _trouble(pods[0], subject, tries_remedies=number < _MOST_TRIED)
        if pods[0].key in simulation.preempted:
            state = f"would be preempted by {simulation.preempted[pods[0].key][1].key} for good"
        else:
            state = f"{'is' if len(pods) == 1 else 'are'} pending and would stay so"
        why = why or simulation.why_pending(pods[0]).message
        yield finding("stuck", f"{_names(pods)} {state}. {why}", pods, remedies)
    yield from _not_made(subject)
    yield from _never_terminating(subject)


def _not_made(subject: Subject) -> Iterator[Finding]:
    """But for those that wait for a sibling, which is where the trouble is."""
    groups: dict[tuple[str, Workload | None, str], list[str]] = defaultdict(list)
    for key, why, workload in subject.simulation.controllers.refusals():
        groups[key.partition("/")[0], workload, str(why)].append(key)
    for (namespace, workload, message), keys in groups.items():
        if subject.reports_in("stuck", namespace, keys[0], workload.stored if workload else None):
            text = f"{some(sorted(keys))} cannot be made: {message}."
            yield finding("stuck", text, keys, [f"see `berth explain {min(keys)}`"])


def _never_terminating(subject: Subject) -> Iterator[Finding]:
    for node in filter(subject.simulation.is_unreachable, subject.cluster.nodes):
        leaving = (pod for pod in subject.simulation.bound_to([node]) if pod.terminating)
        if pods := [pod for pod in leaving if subject.reports("stuck", pod)]:
            yield finding(
                "stuck",
                f"{_names(pods)} cannot finish terminating, because {node.name} is unreachable. "
                "Until then a StatefulSet makes no replacement, and disks stay attached there.",
                pods,
                [
                    f"bring {node.name} back",
                    f"if {node.name} is certainly shut down, delete the Node, or give it the "
                    "taint node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
                ],
            )


def cannot_restart(subject: Subject) -> Iterator[Finding]:
    simulation, failing = subject.simulation, []
    # Replicas in a row find the scheduler's caches warm.
    pods = sorted(subject.running, key=lambda pod: (pod.namespace, pod.owner or ()))
    for pod in subject.track(pods, "Restarting pods"):
        if is_node_bound(pod) or subject.spare_nodes.count(pod) >= 0:
            continue
        with _restarted(pod, subject) as anew:
            runs = isinstance(anew, Pod) and (anew.node_name or simulation.verdict(anew).fits)
        if not runs and subject.reports("cannot-restart", pod):
            failing.append(pod)
    for number, pods in enumerate(_alike(failing)):
        with _restarted(pods[0], subject) as anew:
            if isinstance(anew, Pod):
                why, remedies = _trouble(anew, subject, tries_remedies=number < _MOST_TRIED)
            else:
                why, remedies = sentence(str(anew)), []
        verb = "runs" if len(pods) == 1 else "run"
        message = f"{_names(pods)} {verb}, but would not be placed again. {why or ''}".strip()
        yield finding("cannot-restart", message, pods, remedies)


@contextmanager
def _restarted(pod: Pod, subject: Subject) -> Iterator[Pod | NotMade]:
    """Its successor, whether it is that pod's turn or not, before the scheduler has seen it."""
    simulation, inventory = subject.simulation, subject.inventory
    workload, json = simulation.controllers.of(pod), inventory.json(pod)
    with simulation.trial():
        inventory.delete(Pod, pod.key)
        simulation.sync()
        refusal = None
        try:
            if workload and pod.key in workload.vacancies:
                workload.make(pod.key)
            elif not simulation.pod(pod.key):  # as its user would
                create_copy(pod, json, "", inventory)
        except NotMade as why:
            refusal = why
        except ValueError:  # its template makes no pod, which is listed as not judged
            create_copy(pod, json, "", inventory)
        simulation.sync()
        yield refusal or inventory.objects(Pod)[pod.key]


def _trouble(pod: Pod, subject: Subject, tries_remedies: bool) -> tuple[str | None, list[str]]:
    obstacles = obstacles_of(pod, subject.simulation, subject.cluster.nodes.present)
    why = diagnose(pod, obstacles, subject.cluster)
    found = suggestions(pod, obstacles, subject.simulation) if why and tries_remedies else []
    return why, list(map(remedy_text, found[:3])) or [f"see `berth explain {pod.key}`"]


def _alike(pods: Iterable[Pod]) -> list[list[Pod]]:
    groups: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        groups.setdefault((pod.owner or pod.name, pod.signature), []).append(pod)
    return list(groups.values())


def _names(pods: list[Pod]) -> str:
    return some(sorted(pod.key for pod in pods))
