"""Which pods need a majority of one another."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from scheduler import Pod
from scheduler.offline.reading.inventory import Inventory, WorkloadName
from scheduler.offline.reading.operators import voting_cluster
from scheduler.offline.reading.operators.strimzi import replicas_of_pool
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.base import Workload

_ROLE_LABELS = ("app.kubernetes.io/name", "app.kubernetes.io/component")
_OF_ONE_REPLICA = ("StatefulSet", "Deployment", "ReplicaSet")


class Voters(NamedTuple):
    name: str
    pods: list[Pod]  # those that exist
    size: int


def voters(simulation: Simulation, fewest: int = 3) -> Iterator[Voters]:
    """Those whose labels say so; failing that, replicas with an identity, if there are so many."""
    inventory, by_role = simulation.inventory, defaultdict(list)
    members: dict[Workload, list[Pod]] = defaultdict(list)
    for pod in inventory.objects(Pod).values():
        if pod.finished:
            continue
        if (cluster := voting_cluster(pod)) is not None:
            by_role[cluster].append(pod)
        elif workload := simulation.controllers.of(pod):
            members[workload].append(pod)
    for name, pods in by_role.items():
        sets = {simulation.controllers.of(pod): pod for pod in pods}
        count = sum(replicas_of_pool(pod, inventory) or w.replicas for w, pod in sets.items() if w)
        if name and (count := max(count, len(pods))) > 1:
            yield Voters(name, pods, count)
    lone: dict[Workload, list[Pod]] = {}
    for workload, pods in members.items():
        if workload.name.kind == "StatefulSet" and workload.replicas >= fewest:
            yield Voters(str(workload.name), pods, workload.replicas)
        elif workload.name.kind in _OF_ONE_REPLICA and workload.replicas == 1:
            lone[workload] = pods
    yield from _under_their_owners(lone, fewest, inventory)


def _under_their_owners(
    lone: dict[Workload, list[Pod]], fewest: int, inventory: Inventory
) -> Iterator[Voters]:
    """An owner may also have workloads that do different things, and those stay apart."""
    apps = Counter((pods[0].namespace, pods[0].labels.get("app")) for pods in lone.values())
    groups: dict[tuple[WorkloadName, Hashable], list[list[Pod]]] = defaultdict(list)
    for workload, pods in lone.items():
        pod, owner = pods[0], _topmost_owner(workload.name, inventory)
        role: list[object] = [*map(pod.labels.get, _ROLE_LABELS)]
        role.append(app if apps[pod.namespace, app := pod.labels.get("app")] > 1 else None)
        if workload.name.kind != "StatefulSet":
            role += [image.rpartition(":")[0] for image in pod.shape.images]
        groups[owner, tuple(role)].append(pods)
    for (owner, _), group in groups.items():
        if len(group) >= fewest:
            yield Voters(str(owner), [pod for pods in group for pod in pods], len(group))


def _topmost_owner(name: WorkloadName, inventory: Inventory) -> WorkloadName:
    seen, kinds = {name}, {kind.kind for kind in inventory.kinds}
    while name.kind in kinds and (found := inventory.find(name.kind, name.key)):
        owners = found["metadata"].get("ownerReferences") or [{}]
        owner = max(owners, key=lambda each: bool(each.get("controller")))
        above = WorkloadName(name.namespace, owner.get("kind", ""), owner.get("name", ""))
        if not above.kind or above in seen:
            break
        seen.add(name := above)
    return name
