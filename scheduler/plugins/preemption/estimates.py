"""Each node's victims as the sums of requests alone give them, for pods that ask the same."""

from collections import Counter
from collections.abc import Iterator
from math import inf

import numpy as np

from scheduler import Floats, Integers, Mask, Nodes, Pod, PodInfo
from scheduler.plugins.preemption.victims import Choice, Cost, Victims


class Estimates:
    """Kept from one pod to the next, and redone for the nodes whose pods or budgets change."""

    def __init__(
        self, nodes: Nodes, victims: Victims, pod: Pod, resources: tuple[str, ...]
    ) -> None:
        self._nodes, self._victims, self._pod, self._resources = nodes, victims, pod, resources
        self._as_of: Integers = np.full(nodes.size, -1)
        self._choices: dict[int, Choice] = {}
        self._costs: Floats = np.full((len(Cost._fields), nodes.size), inf)
        self.has_choice: Mask = nodes.mask()
        self.has_unguarded: Mask = nodes.mask()  # a lesser pod that no budget guards
        # For each budget, what it allowed when it was last looked at, and its pods on each node.
        self._budgets: dict[str, tuple[int, dict[int, int]]] = {}
        self._changed_budgets: set[str] = set()

    def budget_changed(self, key: str) -> None:
        if key in self._budgets:
            self._changed_budgets.add(key)

    def refresh(self, rows: Integers) -> None:
        while self._changed_budgets:
            before, pods = self._budgets[key := self._changed_budgets.pop()]
            allowed = max(self._victims.allowed(key), 0)
            self._budgets[key] = allowed, pods
            if allowed != before:
                self._as_of[
                    [row for row, count in pods.items() if count > min(allowed, before)]
                ] = -1
        for row in rows[self._as_of[rows] != self._nodes.changes[rows]].tolist():
            self._estimate(row)

    def keeps_budgets(self, rows: Integers) -> Mask:
        return self._costs[0, rows] == 0  # type: ignore[no-any-return]

    def cheapest_first(self, rows: Integers) -> Iterator[Choice]:
        order = np.lexsort(self._costs[::-1, rows])
        return map(self._choices.__getitem__, rows[order].tolist())

    def choice(self, row: int) -> Choice:
        return self._choices[row]

    def _estimate(self, index: int) -> None:
        pod, row, victims = self._pod, self._nodes.rows[index], self._victims
        lesser = victims.lesser(pod, row)
        spare = {
            name: row.free(name)
            - pod.requests.get(name, 0)
            + sum(info.pod.requests.get(name, 0) for info in lesser)
            for name in self._resources
        }

        def may_stay(info: PodInfo) -> bool:
            requests = info.pod.requests
            if any(requests.get(name, 0) > amount for name, amount in spare.items()):
                return False
            for name in spare:
                spare[name] -= requests.get(name, 0)
            return True

        self._as_of[index] = self._nodes.changes[index]
        self.has_choice[index] = min(spare.values(), default=0) >= 0
        self._choices[index] = choice = victims.choose(index, lesser, may_stay)
        self._costs[:, index] = choice.cost
        under = Counter(key for info in lesser for key in victims.budgets_of(info))
        self.has_unguarded[index] = not under or len(victims.guarded(lesser)) < len(lesser)
        for key, count in under.items():
            self._budgets.setdefault(key, (max(victims.allowed(key), 0), {}))[1][index] = count
