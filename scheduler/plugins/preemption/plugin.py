"""DefaultPreemption: sums of requests give each node's victims, and the filters check the best."""

from collections.abc import Callable
from itertools import islice
from math import inf
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler import (
    Arguments,
    Cluster,
    Integers,
    Mask,
    Plugin,
    Pod,
    PodInfo,
    Preemption,
    Recent,
    Verdict,
)
from scheduler.plugins.evaluator import Evaluator
from scheduler.plugins.preemption.estimates import Estimates
from scheduler.plugins.preemption.victims import Choice, Victims


class DefaultPreemptionArgs(Arguments, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100


class DefaultPreemption(Plugin):
    Args = DefaultPreemptionArgs
    indexes = (Victims,)
    reads_annotations = ()

    def __init__(self, cluster: Cluster, args: DefaultPreemptionArgs) -> None:
        super().__init__(cluster, args)
        self._victims = cluster.index(Victims)
        self._estimates: Recent[object, Estimates] = Recent(8)
        self._victims.on_change.append(self._budget_changed)

    def post_filter(self, pod: Pod, verdict: Verdict) -> Preemption | None:
        nodes, args = self.cluster.nodes, self.args
        with_lesser_pods = verdict.among & (nodes.lowest_priority < pod.priority)
        if not pod.shape.may_preempt or verdict.rejection or not with_lesser_pods.any():
            return None
        share = nodes.count * args.min_candidate_nodes_percentage // 100
        sample = max(share, args.min_candidate_nodes_absolute, 1)
        search = _ByPriority(
            self.cluster, pod, verdict, with_lesser_pods, sample, self._estimates_for
        )
        if (best := search.best()) is None:
            return None
        self._victims.spend(best.victims)
        return Preemption(nodes[best.cost.row].name, tuple(victim.pod for victim in best.victims))

    def _estimates_for(self, pod: Pod, resources: tuple[str, ...]) -> Estimates:
        nodes = self.cluster.nodes
        question = (*pod.requests.items(), pod.priority, pod.group_key, resources, nodes.size)
        return self._estimates.obtain(
            question, lambda: Estimates(nodes, self._victims, pod, resources)
        )

    def _budget_changed(self, key: str | None) -> None:
        if key is None:
            self._estimates.clear()
        for estimates in self._estimates.values():
            estimates.budget_changed(key or "")


class _ByPriority(Evaluator[Choice, Choice]):
    estimates_per_attempt = dry_runs_per_attempt = 100

    def __init__(
        self,
        cluster: Cluster,
        pod: Pod,
        verdict: Verdict,
        among: Mask,
        sample: int,
        estimates_for: Callable[[Pod, tuple[str, ...]], Estimates],
    ) -> None:
        super().__init__(cluster, pod, verdict, among)
        self._sample, self._estimates = sample, estimates_for(pod, self.lacking)
        self._victims = cluster.index(Victims)
        self._blaming = [each for _, each in self.look.refusals if each.blames and each.rows.any()]
        self._has_seen_all = False

    def promising(self, curable: Mask) -> Integers:
        nodes, pod = self.cluster.nodes, self.pod
        for name in self.lacking:
            curable = curable & (nodes.obtainable(name, pod.priority) >= pod.requests.get(name, 0))
        rows = curable.nonzero()[0]
        promise = np.where(nodes.has_leavers[rows], -inf, nodes.lowest_priority[rows])
        return rows[np.argsort(promise, kind="stable")]

    def first_try(self, rows: Integers) -> tuple[Choice | None, bool]:
        """Like kube-scheduler, it looks past its sample until some candidate breaks no budget."""
        found, seen, estimates = rows[:0], 0, self._estimates
        while seen < len(rows) and not (
            len(found) >= self._sample and estimates.keeps_budgets(found).any()
        ):
            more = rows[seen : 2 * seen + self._sample]
            found, seen = np.concatenate([found, self._candidates(more)]), seen + len(more)
        self._has_seen_all = seen == len(rows) and len(found) <= self.dry_runs_per_attempt
        return self.cheapest(estimates.cheapest_first(found)), self._has_seen_all

    def estimate(self, rows: Integers) -> list[Choice]:
        return list(self._estimates.cheapest_first(self._candidates(rows)))

    def dry_run(self, estimate: Choice, to_beat: Choice | None = None) -> Choice | None:
        cluster, verdict, index = self.cluster, self.verdict, estimate.cost.row

        def may_stay(info: PodInfo) -> bool:
            cluster.add_pod(info)
            if not (stays := verdict.fits_on(index)):
                cluster.remove_pod(info.pod.uid)
            return stays

        with cluster.trial():
            for victim in estimate.victims:
                cluster.remove_pod(victim.pod.uid)
            if verdict.fits_on(index):
                return estimate
        with cluster.trial():
            lesser = self._victims.lesser(self.pod, cluster.nodes.rows[index])
            for info in lesser:
                cluster.remove_pod(info.pod.uid)
            return self._victims.choose(index, lesser, may_stay) if verdict.fits_on(index) else None

    def improve(self, best: Choice, rows: Integers) -> Choice:
        """The sums may have hidden which pods must go, and so which budgets are at stake."""
        if self._has_seen_all or not best.cost.budgets_broken:
            return best
        estimates = self._estimates
        estimates.refresh(rows)
        safe = (
            estimates.has_choice[rows]
            & estimates.has_unguarded[rows]
            & estimates.keeps_budgets(rows)
        )
        others = sorted(self._candidates(rows[safe]).tolist(), key=self._guarded_share)
        tried = map(self.dry_run, map(estimates.choice, islice(others, self.dry_runs_per_attempt)))
        return next((each for each in tried if each and not each.cost.budgets_broken), best)

    def _candidates(self, rows: Integers) -> Integers:
        if self._blaming:
            rows = rows[[self._could_cure(row) for row in rows.tolist()]]
        self._estimates.refresh(rows)
        return rows[self._estimates.has_choice[rows]]

    def _could_cure(self, row: int) -> bool:
        pods = self.cluster.nodes.rows[row].pods.values()
        lesser = [info.pod for info in pods if info.pod.shape.priority < self.pod.priority]
        return all(any(map(r.blames, lesser)) for r in self._blaming if r.blames and r.rows[row])

    def _guarded_share(self, row: int) -> float:
        """Of the pods on a node that may have to go."""
        lesser = self._victims.lesser(self.pod, self.cluster.nodes.rows[row])
        tests = [
            refusal.blames for refusal in self._blaming if refusal.blames and refusal.rows[row]
        ]
        blamed = [info for info in lesser if any(test(info.pod) for test in tests)] or lesser
        return len(self._victims.guarded(blamed)) / max(len(blamed), 1)
