"""The victims on one node, and what they cost."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from scheduler import Budget, Cluster, Index, NativePodGroup, NodeInfo, Pod, PodInfo, bump
from scheduler.plugins.selecting import Budgets


class Cost(NamedTuple):
    """Lower is better. Pods that are leaving anyway cost nothing."""

    budgets_broken: int
    highest_priority: float
    total_priority: int
    slow_to_leave: int
    youth: float  # minus the start of the oldest victim of the highest priority
    row: int


class Choice(NamedTuple):
    cost: Cost
    victims: tuple[PodInfo, ...]


class Victims(Index):
    indexes = (Budgets,)
    watches = (Budget,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._budgets = cluster.index(Budgets)
        self._by_key = cluster.objects(Budget)
        self._spent: dict[str, int] = {}  # of each budget, by other members in this trial
        # Other rules may say which pods would be slow to leave. Among equals those go last.
        self.is_slow_to_leave: list[Callable[[PodInfo], bool]] = []
        # Told when a budget allows more or fewer, and with None when anything may have changed.
        self.on_change: list[Callable[[str | None], None]] = []

    def object_changed(self, old: Budget | None, new: Budget | None) -> None:
        is_same = (
            old
            and new
            and (old.selector, old.already_disrupted) == (new.selector, new.already_disrupted)
        )
        self.changed(new.key if new and is_same else None)

    def changed(self, budget_key: str | None = None) -> None:
        for listener in self.on_change:
            listener(budget_key)

    def allowed(self, budget_key: str) -> int:
        return self._by_key[budget_key].disruptions_allowed - self._spent.get(budget_key, 0)

    def budgets_of(self, info: PodInfo) -> list[str]:
        """The keys of those that its eviction would count against."""
        if info.is_leaving or not self._by_key:
            return []
        return [
            b.key for b in self._budgets.of(info.pod) if info.pod.name not in b.already_disrupted
        ]

    def spend(self, victims: Sequence[PodInfo]) -> None:
        """Until the trial is undone."""
        keys = [key for victim in victims for key in self.budgets_of(victim)]

        def count(sign: int) -> None:
            for key in keys:
                bump(self._spent, key, sign)
                self.changed(key)

        count(1)
        self.cluster.on_undo(lambda: count(-1))

    def lesser(self, pod: Pod, row: NodeInfo) -> list[PodInfo]:
        """Those that the pod may evict, the most important first."""
        priority, group = pod.priority, pod.group_key
        found = [
            info
            for info in row.pods.values()
            if info.pod.shape.priority < priority
            and not info.hold
            and (group is None or info.pod.group_key != group)
        ]
        found.sort(
            key=lambda each: (
                each.is_leaving,
                -each.pod.shape.priority,
                not self._is_slow(each),
                each.pod.started or inf,
                each.pod.created,
                each.pod.name,
            )
        )
        return found

    def choose(
        self, row: int, lesser: list[PodInfo], may_stay: Callable[[PodInfo], bool]
    ) -> Choice:
        """Lets each pod stay that can: first those that a budget guards, then by importance."""
        guarded = self.guarded(lesser)
        order = sorted(lesser, key=lambda info: info not in guarded) if guarded else lesser
        victims = tuple(info for info in order if not may_stay(info))
        costly = [victim for victim in victims if not victim.is_leaving]
        highest = max((victim.pod.priority for victim in costly), default=-inf)
        starts = [victim.pod.started or inf for victim in costly if victim.pod.priority == highest]
        cost = Cost(
            len(self.guarded(costly)) if guarded else 0,
            highest,
            sum(victim.pod.priority + 2**31 for victim in costly),  # so that more is always worse
            sum(map(self._is_slow, costly)),
            -min(starts, default=inf),
            row,
        )
        return Choice(cost, victims)

    def guarded(self, infos: Sequence[PodInfo]) -> set[PodInfo]:
        """Those whose eviction, after that of the ones before them, would break a budget."""
        taken: dict[str, int] = {}
        guarded = set()
        for info in infos if self._by_key else ():
            for key in self.budgets_of(info):
                if bump(taken, key, 1) > self.allowed(key):
                    guarded.add(info)
        return guarded

    def _is_slow(self, info: PodInfo) -> bool:
        """A pod that takes its whole group with it is as much to be avoided."""
        if name := info.pod.shape.pod_group:
            group = self.cluster.objects(NativePodGroup).get(f"{info.pod.namespace}/{name}")
            if group and group.is_evicted_whole:
                return True
        return any(is_slow(info) for is_slow in self.is_slow_to_leave)
