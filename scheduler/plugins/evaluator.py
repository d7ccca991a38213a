"""The search for a node where evictions let a pod fit. A subclass says whom it may evict."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from scheduler import Cluster, Integers, Mask, Pod, Verdict


class Candidate(Protocol):
    """A node with its victims."""

    @property
    def cost(self) -> Any:
        """Lower is better."""


E = TypeVar("E", bound=Candidate)  # an estimate
C = TypeVar("C", bound=Candidate)  # what a dry run finds


class Evaluator(ABC, Generic[E, C]):
    """For one attempt. What it has no time for is left to the pod's next attempts."""

    estimates_per_attempt: ClassVar[int]  # nodes whose requests are added up
    dry_runs_per_attempt: ClassVar[int]  # and those on which every filter is run

    def __init__(self, cluster: Cluster, pod: Pod, verdict: Verdict, among: Mask) -> None:
        self.cluster, self.pod, self.verdict = cluster, pod, verdict
        self.pages = 1  # of nodes, of which an attempt sees one
        self.look = verdict.second_look(among)
        self.lacking = tuple(each.short_of for _, each in self.look.refusals if each.short_of)

    def best(self) -> C | None:
        # 1. Leave out the nodes that refuse the pod whoever leaves.
        rows = self.promising(self.look.curable())
        # 2. Try those that are likely to be best, if there is a quick way to know them.
        best, is_settled = self.first_try(rows)
        if best is None and not is_settled:
            # 3. Or else add up requests on this attempt's page of the nodes.
            pages = self.pages = _parts(len(rows), self.estimates_per_attempt)
            turn, page = divmod(self.verdict.turn, pages)
            estimates = self.estimate(rows[page::pages])
            # 4. Play out this attempt's stretch of those estimates, and take the cheapest.
            stretches = _parts(len(estimates), self.dry_runs_per_attempt)
            best = self.cheapest(estimates[turn % stretches * self.dry_runs_per_attempt :])
            if best is None:
                self.verdict.turns_needed = max(self.verdict.turns_needed, pages * stretches)
        # 5. Look for a better one that the sums have hidden.
        return best and self.improve(best, rows)

    def cheapest(self, estimates: Iterable[E]) -> C | None:
        """The estimates come cheapest first, and a dry run never costs less than its estimate."""
        best = None
        for estimate in islice(estimates, self.dry_runs_per_attempt):
            if best and best.cost <= estimate.cost:
                break
            found = self.dry_run(estimate, best)
            if found and (best is None or found.cost < best.cost):
                best = found
        return best

    def promising(self, curable: Mask) -> Integers:
        return curable.nonzero()[0]

    def first_try(self, rows: Integers) -> tuple[C | None, bool]:
        """Also says whether it has tried every node that could do."""
        return None, False

    @abstractmethod
    def estimate(self, rows: Integers) -> Sequence[E]:
        """By sums of requests alone, and cheapest first. It leaves out the hopeless nodes."""

    @abstractmethod
    def dry_run(self, estimate: E, to_beat: C | None) -> C | None:
        """The victims that it really takes there, by every filter."""

    def improve(self, best: C, rows: Integers) -> C:
        return best


def _parts(count: int, size: int) -> int:
    return -(-count // size) or 1
