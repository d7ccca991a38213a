"""What a drain keeps ready of the workloads that no PodDisruptionBudget speaks for."""

from collections import defaultdict

from scheduler import Pod
from scheduler.offline.questions.audit.voters import voters
from scheduler.offline.reading.operators import voting_cluster
from scheduler.offline.simulation.pods import is_node_bound, is_ready
from scheduler.offline.simulation.simulator import Simulation
from scheduler.offline.simulation.workloads.base import Workload


class DefaultBudget:
    """Voters keep their majority, and any other replicas keep one."""

    def __init__(self, key: str, size: int, votes: bool, holds_data: bool = False) -> None:
        self.key, self.size, self.votes, self._holds_data = key, size, votes, holds_data
        self.healthy = 0

    def needed(self, size: int) -> int:
        """Of two voters one may go, or neither ever could."""
        return min(size // 2 + 1 if self.votes else 1, size - 1)

    @property
    def spare(self) -> int:
        return max(self.healthy - self.needed(self.size), 0)

    @property
    def allowed(self) -> int:
        """To several nodes together. Brokers do not vote, and still each has a part of the data."""
        return min(self.spare, max((self.size - 1) // 2, 1)) if self._holds_data else self.spare

    def why(self, healthy: int, size: int) -> str:
        """It has none to spare."""
        needed = self.needed(size)
        kept = f"a majority of {needed}" if needed > 1 else "one"
        return f"{healthy} of the {size} pods of {self.key} are ready, and a drain keeps {kept}"


class DefaultBudgets:
    def __init__(self, simulation: Simulation) -> None:
        self._controllers, self._budgets = simulation.controllers, simulation.budgets
        self._by_group: dict[str | Workload | None, DefaultBudget | None] = {None: None}
        groups: dict[str | Workload | None, list[Pod]] = defaultdict(list)
        for pod in simulation.inventory.objects(Pod).values():
            if not pod.finished:
                groups[self._group_of(pod)].append(pod)
        for name, pods, size in voters(simulation, fewest=2):
            budget = self._unless_guarded(DefaultBudget(name, size, votes=True), pods)
            self._by_group |= dict.fromkeys(map(self._group_of, pods), budget)
        for group, pods in groups.items():
            if group not in self._by_group:
                self._by_group[group] = None
                if isinstance(group, Workload) and group.replicas > 1:
                    is_broker = voting_cluster(pods[0]) is not None
                    budget = DefaultBudget(str(group.name), group.replicas, False, is_broker)
                    self._by_group[group] = self._unless_guarded(budget, pods)
        self._by_group[None] = None
        for group, pods in groups.items():
            if budget := self._by_group[group]:
                budget.healthy += sum(map(is_ready, pods))
        simulation.inventory.pod_indexes.append(self._count)

    def of(self, pod: Pod) -> DefaultBudget | None:
        """A workload that was made since has one whose size only its pods can tell."""
        group = self._group_of(pod)
        if group not in self._by_group:
            name = str(group.name if isinstance(group, Workload) else group)
            votes = not isinstance(group, Workload) or group.name.kind == "StatefulSet"
            self._by_group[group] = DefaultBudget(name, 0, votes)
        return self._by_group[group]

    def refusal(self, pod: Pod) -> DefaultBudget | None:
        budget = self.of(pod)
        return budget if budget and is_ready(pod) and not budget.spare else None

    def _group_of(self, pod: Pod) -> str | Workload | None:
        """Pods that run to an end, such as a Job's, serve nobody meanwhile."""
        if not pod.shape.always_restarts or is_node_bound(pod):
            return None
        return voting_cluster(pod) or self._controllers.of(pod)

    def _unless_guarded(self, budget: DefaultBudget, pods: list[Pod]) -> DefaultBudget | None:
        return None if all(map(self._budgets.of, pods)) else budget

    def _count(self, old: Pod | None, new: Pod | None) -> None:
        if old and is_ready(old) and (budget := self.of(old)):
            budget.healthy -= 1
        if new and is_ready(new) and (budget := self.of(new)):
            budget.healthy += 1
