"""Finding room for enough members of a group at once, in one trial.

It is bin packing, so the search is a list of ways to try, cheapest first. The trial is wound back
after each that fails, and the first that places enough members is the answer:

1. The nodes for which the members are nominated.
2. First fit: each member in turn takes its best node.
3. Other orders and, for a small group, backtracking. `bounds.py` first counts whether enough
   members could fit at all, so a hopeless group ends here.
4. Step 3 again, now with evictions.

Steps 1, 3 and 4 are repeated for each fallback that a plugin offers, such as a smaller GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from random import Random

import numpy as np

from scheduler.containers.arrays import Mask, without
from scheduler.core.gang.bounds import Bounds
from scheduler.core.placement import Placement, best_row, nominated_node, reserve
from scheduler.core.queued import QueuedPod
from scheduler.framework.answers import Preemption
from scheduler.framework.hooks import call
from scheduler.framework.plugin import Plugin
from scheduler.framework.verdict import Verdict
from scheduler.model.shape import Shape
from scheduler.state.cluster import ClusterState
from scheduler.state.trial import Trial

# A step is one run of the filters for one member. This many may be spent after first-fit, and as
# many again with evictions; a pass over the members that has begun within the budget may finish.
SEARCH_STEPS = 1000
BACKTRACK_MEMBERS = 64
BACKTRACK_WIDTH = 8

Within = Callable[[QueuedPod], Mask | None]


def _anywhere(_: QueuedPod) -> None:
    return None


class GroupSearch:
    def __init__(
        self,
        cluster: ClusterState,
        trial: Trial,
        members: Sequence[QueuedPod],
        need: int,
        find_victims: Callable[[QueuedPod, Verdict], Preemption | None],
        random: Random,
    ) -> None:
        self._cluster, self._trial, self._random = cluster, trial, random
        self._members, self._need, self._find_victims = members, need, find_victims
        self._nominated = {m: name for m in members if (name := nominated_node(cluster, m))}
        self._fallback: dict[QueuedPod, int] = {}  # of the members that do not get their first wish
        self.placements: list[Placement] = []
        self.turns_needed = 0
        self._can_move_equals = False  # some plugin has victims that are not of lower priority
        self._last_misfit: QueuedPod | None = None
        self.steps = 0
        self.refusers: dict[Plugin, None] = {}  # for anything but resources
        self.needs: dict[Shape, tuple[QueuedPod, dict[str, int]]] = {}  # a member of each shape
        self.missing = 0  # at least so many more members must fit than can now
        self.first_misfit: Verdict | None = None

    def run(self) -> bool:
        """On success the trial holds the placements, without their victims."""
        start = self._trial.mark()
        try:
            for attempt in self._attempts():
                if attempt():
                    return True
                self._trial.back_to(start)
                self._fallback = {}
            return False
        finally:
            self._cluster.fallback = 0

    def _attempts(self) -> Iterator[Callable[[], bool]]:
        nominees = [member for member in self._members if member in self._nominated]
        as_nominated = partial(self._greedy, nominees, self._on_nominated_node)
        if len(nominees) >= self._need:
            yield from (
                partial(self._falling_back, level, as_nominated) for level in self._levels()
            )
        yield partial(self._greedy, self._members)
        may_evict = any(self._could_evict(member) for member in self._members)
        if len(nominees) >= self._need and may_evict:
            for level in self._levels():  # a new plan would find new victims
                yield partial(self._falling_back, level, partial(as_nominated, evict=True))
        bounds = Bounds(self._cluster, self._members, self._run_filters)
        for evict in (False, True) if may_evict else (False,):
            self.missing = max(self._need - bounds.most_that_could_fit(evict), 0)
            if self.missing:
                continue
            for level in self._levels():
                limit = self.steps + SEARCH_STEPS
                for attempt in self._searches(bounds, evict, limit):
                    if self.steps >= limit:
                        break
                    yield partial(self._falling_back, level, attempt)
        if self._can_move_equals:
            self.missing = 0
            yield partial(self._greedy, self._members, evict=True)

    def _levels(self) -> Iterator[int]:
        """The fallbacks to try, beginning with none."""
        yield 0
        yield from range(1, 1 + max(self._fallbacks.values()))

    @cached_property
    def _fallbacks(self) -> dict[QueuedPod, int]:
        def most(member: QueuedPod) -> int:
            plugins = member.profile.at["fallbacks"]
            return max((call(each, each.fallbacks, member.pod) for each in plugins), default=0)

        return {member: most(member) for member in self._members}

    def _falling_back(self, level: int, attempt: Callable[[], bool]) -> bool:
        start = self._trial.mark()
        if not level:
            return attempt()
        self._fallback = {member: min(level, most) for member, most in self._fallbacks.items()}
        if not attempt():
            return False
        if len(self.placements) > BACKTRACK_MEMBERS or any(each.plan for each in self.placements):
            return True
        return self._improve(start)

    def _improve(self, start: tuple[int, int]) -> bool:
        """Each member keeps its node, and gets the best choice that leaves the others theirs."""
        nodes, limit = self._cluster.nodes, self.steps + SEARCH_STEPS
        places = {each.queued: nodes.named([each.node.name]) for each in self.placements}

        def fit_with(levels: dict[QueuedPod, int]) -> bool:
            self._trial.back_to(start)
            self._fallback = levels
            return self._greedy(list(places), places.__getitem__)

        best = self._fallback
        for member in places:
            for level in range(best[member]):
                if self.steps < limit and fit_with(best | {member: level}):
                    best = self._fallback
                    break
        return fit_with(best)

    def _searches(self, bounds: Bounds, evict: bool, limit: int) -> Iterator[Callable[[], bool]]:
        greedy = partial(self._greedy, bounds.most_constrained_first(), evict=evict)
        for within in bounds.domains(evict):
            yield partial(greedy, within)
            if self.steps > limit - SEARCH_STEPS // 4:
                break
        yield greedy
        yield partial(greedy, tight=True)
        if len(self._members) <= BACKTRACK_MEMBERS:
            order = bounds.most_constrained_first()
            for _ in order[:BACKTRACK_WIDTH]:
                # On one node the order still decides, since it decides who gets which volume.
                order = sorted(order, key=lambda member: member is not self._last_misfit)
                yield partial(self._greedy, order, evict=evict)
            yield partial(self._backtrack, bounds.most_constrained_first(), evict, limit)

    def _greedy(
        self,
        members: Sequence[QueuedPod],
        within: Within = _anywhere,
        *,
        tight: bool = False,
        evict: bool = False,
    ) -> bool:
        spare, passes = len(members) - self._need, 0
        while members and passes < 3:
            later, placed_before, passes = [], len(self.placements), passes + 1
            for member in members:
                if self._place(member, within(member), tight, evict):
                    if len(self.placements) == self._need:
                        return True
                elif member.pod.shape.affinity.pod_affinity or member.pod.shape.spread:
                    later.append(member)  # another member's place may make one for it
                elif (spare := spare - 1) < 0:
                    return False
            members = later if len(self.placements) > placed_before else ()
        return False

    def _backtrack(self, members: Sequence[QueuedPod], evict: bool, limit: int) -> bool:
        missing = self._need - len(self.placements)
        if missing == 0 or len(members) < missing or self.steps >= limit:
            return missing == 0
        member, rest, nodes = members[0], members[1:], self._cluster.nodes
        verdict, mark, free = self._run_filters(member, None), self._trial.mark(), []
        if verdict.fits:
            rows = verdict.feasible.nonzero()[0]
            scores = member.profile.total_scores(member.pod, verdict.feasible)[rows]
            free = rows[np.argsort(-scores, kind="stable")[:BACKTRACK_WIDTH]].tolist()
        has_lesser_pods = nodes.lowest_priority < member.pod.priority
        taken = without(verdict.curable(), verdict.feasible) & has_lesser_pods
        rows_to_try = free + (taken.nonzero()[0][:BACKTRACK_WIDTH].tolist() if evict else [])
        latest = self._fallback.get(member, 0)
        for row, level in product(rows_to_try, range(latest, -1, -1)):
            if self.steps >= limit:
                return False
            self._fallback[member] = level
            if row in free:
                self._take(member, row)
            elif not self._place(member, nodes.mask([row]), False, evict):
                continue
            if self._backtrack(rest, evict, limit):
                return True
            self._trial.back_to(mark)
        self._fallback[member] = latest
        return self._backtrack(rest, evict, limit)

    def _place(self, member: QueuedPod, among: Mask | None, tight: bool, evict: bool) -> bool:
        verdict = self._run_filters(member, among)
        if verdict.fits:
            feasible = self._tightest(member, verdict.feasible) if tight else verdict.feasible
            self._take(member, best_row(self._cluster, member, feasible, self._random))
            return True
        if among is None and self.first_misfit is None:
            self.first_misfit = verdict
            with self._cluster.trial():
                plan = self._find_victims(member, verdict)
            self.refusers |= dict.fromkeys(verdict.waiting_plugins)
            victims = plan.victims if plan else ()
            self._can_move_equals = any(each.priority >= member.pod.priority for each in victims)
        proposal = self._find_victims(member, verdict) if evict else None
        if proposal is None:
            self._last_misfit = member
            self.turns_needed = max(self.turns_needed, verdict.turns_needed)
            return False
        self._take(member, self._cluster.nodes.index(proposal.node_name))
        self.placements[-1] = self.placements[-1]._replace(plan=proposal)
        return True

    def _take(self, member: QueuedPod, row: int) -> None:
        self._cluster.fallback = self._fallback.get(member, 0)
        self.placements.append(reserve(self._cluster, member, row))
        self._cluster.on_undo(self.placements.pop)

    def _run_filters(self, member: QueuedPod, among: Mask | None) -> Verdict:
        self.steps += 1
        self._cluster.fallback = self._fallback.get(member, 0)
        verdict = member.profile.run_filters(member.pod, among)
        if verdict.rejection:
            self.refusers[verdict.rejection[0]] = None
        requests = member.pod.requests
        for plugin, refusal in verdict.refusals:
            if refusal.short_of and requests.get(refusal.short_of):
                _, needs = self.needs.setdefault(member.pod.shape, (member, {}))
                needs[refusal.short_of] = requests[refusal.short_of]
            elif plugin not in self.refusers and refusal.rows.any():
                self.refusers[plugin] = None
        return verdict

    def _tightest(self, member: QueuedPod, feasible: Mask) -> Mask:
        left = np.where(feasible, 0.0, np.inf)
        for name, amount in member.pod.requests.items():
            if name != "pods":
                left += self._cluster.nodes.resource(name).free / amount
        tightest: Mask = left == left.min()
        return tightest

    def _on_nominated_node(self, member: QueuedPod) -> Mask:
        nodes = self._cluster.nodes
        return nodes.named([self._nominated[member]]) & nodes.present

    def _could_evict(self, member: QueuedPod) -> bool:
        lowest = self._cluster.nodes.lowest_priority
        return member.pod.shape.may_preempt and bool((lowest < member.pod.priority).any())
