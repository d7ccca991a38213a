"""Why one pod is pending, or where it would go and why."""

from itertools import takewhile
from typing import Literal

import numpy as np
from msgspec.structs import replace

from scheduler.containers.arrays import Floats, Mask
from scheduler.core.settings import Settings
from scheduler.errors import UserError
from scheduler.framework.profile import Profile
from scheduler.model import Pod
from scheduler.offline.diagnosis.lost_volumes import suggestions
from scheduler.offline.diagnosis.obstacles import Obstacle, by_obstacles, obstacles_of, unobstructed
from scheduler.offline.diagnosis.rehearsal import Suggestion
from scheduler.offline.diagnosis.sentences import diagnose, missing_sources
from scheduler.offline.diagnosis.volumes import VolumeLink, volume_links
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.inventory import Unjudged
from scheduler.offline.records import Record, amount, some, zone_of
from scheduler.offline.simulation.conditions import said_of, unexplained
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.simulator import Simulation
from scheduler.text.spelling import did_you_mean

BEST_NODES = 5


class Reason(Record):
    plugin: str
    reason: str
    rule: str | None  # one of Berth's own, which --disable-rule switches off
    details: list[str]


class NodeGroup(Record):
    nodes: list[str]
    zones: list[str]
    reasons: list[Reason]  # none for the nodes that fit


class Score(Record):
    node: str
    total: float
    plugins: dict[str, float]


class Explanation(Record, kw_only=True):
    pod: str
    diagnosis: str
    scheduler: str | None = None  # None for a pod that is not made
    outcome: Literal["bound", "fits", "preempts", "held", "unschedulable"] = "unschedulable"
    node: str | None = None
    message: str | None = None
    reported: str | None = None  # what its own scheduler has said
    not_found: list[str] = []  # the reasons in that which Berth does not find
    victims: list[str] = []
    requests: dict[str, str] = {}
    volumes: list[VolumeLink] = []
    node_groups: list[NodeGroup] = []
    scores: list[Score] = []
    suggestions: list[Suggestion] = []
    unjudged: list[Unjudged]
    notes: list[str]

    @property
    def can_run(self) -> bool:
        return self.outcome in ("bound", "fits", "preempts") and not self.not_found


def explain(name: str, inventory: Inventory, settings: Settings) -> Explanation:
    shown: set[str] = set()  # beside those that take or hold room

    def shows(pod: Pod) -> bool:
        return bool(pod.node_name or pod.key in shown or (pod.nominated_node and pod.key != key))

    key = _key_of(name, inventory)
    simulation = Simulation(inventory, settings, shows, asked_about=key)
    _let_others_go_first(key, shown, simulation)
    if any(update.has_changed for update in inventory.updates.values()):
        inventory.note("Pods that exist keep their templates here; `simulate` rolls changes out")
    if (found := simulation.pod(key)) is None:
        return _of_a_pod_that_is_not_made(key, simulation)
    if found.nominated_node:
        inventory.note(f"Room is held for the pod on {found.nominated_node}")
    # A pod that has a node is judged as if it had still to be given one.
    pod = replace(found, node_name="", phase="Pending") if found.node_name else found
    with simulation.trial():
        if pod.uid in simulation.cluster.pods and found.node_name:
            simulation.cluster.remove_pod(pod.uid)
        answer = _judge(pod, simulation, wants_remedies=not found.node_name and is_alive(pod))
    lacking = list(missing_sources(pod, simulation))
    if said := said_of(found):
        answer.reported, verdict = said, simulation.verdict(pod, thorough=True)
        is_cured = verdict.fits and (
            inventory.changes_the_cluster or key not in simulation.disputed
        )
        if not (is_cured or pod.group_key or pod.nominated_node):
            answer.not_found = unexplained(said, verdict)
    if found.node_name:
        answer.outcome, answer.node = "bound", found.node_name
    else:
        _show([each.key for each in _with_its_group(pod, simulation)], shown, simulation)
        _decide(pod, simulation, answer)
    is_new = key in inventory.new_pods or key in simulation.controllers.wanted
    answer.diagnosis = _diagnosis(answer, is_new)
    if answer.not_found:
        answer.diagnosis += (
            f" Its own scheduler gives a reason that Berth does not find: {some(answer.not_found)}."
            " If that is a plugin's, pass the same --config and --plugin."
        )
    if lacking and answer.can_run:
        answer.diagnosis = lacking.pop(0)
    for sentence in lacking:
        inventory.note(sentence.rstrip("."))
    answer.scores.sort(key=lambda score: (-score.total, score.node != answer.node, score.node))
    del answer.scores[BEST_NODES:]
    return answer


def _diagnosis(answer: Explanation, is_new: bool) -> str:
    """Given the one that the filters alone lead to, which is empty if some node would do."""
    barred = answer.diagnosis
    match answer.outcome:
        case "bound" if barred:
            why = barred[0].lower() + barred[1:]
            return f"It is on {answer.node}, but would not be placed again: {why}"
        case "bound":
            return f"Nothing stands in its way: it is on {answer.node}."
        case "fits" if answer.not_found:
            return f"For all that Berth knows, it fits on {answer.node}."
        case "fits" if is_new:
            return f"Nothing stands in its way: it would go to {answer.node}."
        case "fits":
            advice = f"see whether the scheduler {answer.scheduler} runs"
            return f"It fits on {answer.node}, so if it stays pending, {advice}."
        case "preempts":
            return f"It can have {answer.node} by evicting {some(answer.victims)}."
        case "held":
            return f"It is not being tried: {answer.message}."
    return barred or f"On its own it would fit, but: {(answer.message or '').rstrip('.')}."


def _judge(pod: Pod, simulation: Simulation, wants_remedies: bool) -> Explanation:
    present = simulation.cluster.nodes.present
    obstacles = obstacles_of(pod, simulation, present)
    feasible = unobstructed(obstacles, present)
    groups = by_obstacles(obstacles, present)
    answer = Explanation(
        pod=pod.key,
        diagnosis=diagnose(pod, obstacles, simulation.cluster) or "",
        scheduler=pod.shape.scheduler,
        requests={
            name: amount(name, n) for name, n in sorted(pod.requests.items()) if name != "pods"
        },
        volumes=list(volume_links(pod, simulation.cluster)),
        node_groups=[_describe(held, rows, simulation) for held, rows in groups],
        unjudged=simulation.inventory.unjudged,
        notes=simulation.inventory.notes,
    )
    if feasible.any():
        answer.scores = _scores(pod, feasible, simulation)
    elif wants_remedies:
        answer.suggestions = suggestions(pod, obstacles, simulation)
    return answer


def _key_of(name: str, inventory: Inventory) -> str:
    name = name.removeprefix("pod/") if not inventory.has(Pod, name) else name
    return name if "/" in name else f"{inventory.namespace}/{name}"


def _let_others_go_first(key: str, shown: set[str], simulation: Simulation) -> None:
    """New pods that are ahead of a new one, since a workload's last replica may not fit."""
    new = [*simulation.inventory.new_pods, *simulation.controllers.wanted]
    pods = sorted(filter(None, map(simulation.pod, new)), key=lambda other: -other.priority)
    ahead = [other.key for other in takewhile(lambda other: other.key != key, pods)]
    if simulation.pod(key) is None:  # its StatefulSet makes it after the others
        ahead += [each for each in new if each != key and not simulation.pod(each)]
    if key in new and (ahead := [each for each in ahead if not simulation.node_of(each)]):
        simulation.inventory.note(f"{len(ahead)} other new pod(s) go first, wherever they fit")
        _show(ahead, shown, simulation)


def _with_its_group(pod: Pod, simulation: Simulation) -> list[Pod]:
    others = simulation.waiting() if pod.group_key else ()
    return [*(o for o in others if o.group_key == pod.group_key and o.key != pod.key), pod]


def _show(keys: list[str], shown: set[str], simulation: Simulation) -> None:
    shown.update(keys)
    simulation.driver.catch_up()
    for pod in filter(None, map(simulation.pod, keys)):
        simulation.engine.put(pod)
    simulation.settle()


def _of_a_pod_that_is_not_made(key: str, simulation: Simulation) -> Explanation:
    inventory, (namespace, _, name) = simulation.inventory, key.partition("/")
    if why := simulation.controllers.why_not_made(key):
        more = f"; see `berth explain {why.waits_for}`" if why.waits_for else ""
        return Explanation(
            pod=key,
            diagnosis=f"It is not made: {why}{more}.",
            outcome="held",
            message=str(why),
            unjudged=inventory.unjudged,
            notes=inventory.notes,
        )
    pods = inventory.all(Pod)
    if namesakes := [pod.key for pod in pods if pod.name == name]:
        advice = f"; did you mean {' or '.join(namesakes[:3])}?"
    else:
        neighbours = [pod.name for pod in pods if pod.namespace == namespace]
        advice = did_you_mean(name, neighbours[:5000])
    raise UserError(f"there is no pod {name} in namespace {namespace}{advice}")


def _decide(pod: Pod, simulation: Simulation, answer: Explanation) -> None:
    """The outcome is the core's own, with groups, gates and preemption."""
    placed = simulation.pod(pod.key)
    answer.victims = sorted(
        key
        for key, (_, preemptor) in simulation.preempted.items()
        if preemptor.uid == pod.uid or (pod.group_key and preemptor.group_key == pod.group_key)
    )
    if placed and placed.node_name:
        answer.outcome, answer.node = "preempts" if answer.victims else "fits", placed.node_name
    else:
        waiting = simulation.why_pending(pod)
        answer.outcome = "held" if waiting.is_gated else "unschedulable"
        answer.message = waiting.message


def _describe(obstacles: list[Obstacle], among: Mask, simulation: Simulation) -> NodeGroup:
    rows = np.flatnonzero(among).tolist()
    nodes = [simulation.cluster.nodes[row] for row in rows]
    return NodeGroup(
        nodes=sorted(node.name for node in nodes),
        zones=sorted({zone_of(node) for node in nodes} - {""}),
        reasons=[
            Reason(plugin.name, r.reason, r.rule, r.details(rows) if r.details else [])
            for plugin, r, *_ in obstacles
        ],
    )


def _scores(pod: Pod, feasible: Mask, simulation: Simulation) -> list[Score]:
    def score(profile: Profile) -> dict[str, Floats]:
        profile.run_filters(pod)  # a plugin's scores may rest on what its filter has found
        return {plugin.name: each.copy() for plugin, each in profile.scores(pod, feasible)}

    nodes, by_plugin = simulation.cluster.nodes, simulation.ask(pod, score, lambda _: {})
    totals = sum(by_plugin.values(), np.zeros(nodes.size))
    return [
        Score(
            node=nodes[row].name,
            total=round(float(totals[row]), 1),
            plugins={name: round(float(scores[row]), 1) for name, scores in by_plugin.items()},
        )
        for row in np.flatnonzero(feasible).tolist()
    ]
