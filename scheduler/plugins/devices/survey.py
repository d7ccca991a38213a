"""Which nodes can satisfy a set of claims, for all nodes at once.

Counts of free devices settle most nodes. The rest are searched once for each set that looks
alike. The result is kept for the next pod with the same claims, and redone only where devices
were taken or freed meanwhile.
"""

from collections.abc import Mapping
from functools import cached_property, reduce
from itertools import islice
from operator import or_

import numpy as np

from scheduler import Integers, Mask, Memo, has_any
from scheduler.plugins.devices.allocator import MOST_STEPS, Solution, allocate
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.likeness import Likeness
from scheduler.plugins.devices.matching import REQUESTS, Matcher, Selection
from scheduler.plugins.devices.model.requests import (
    MOST_DEVICES,
    Alternative,
    Criteria,
    Demand,
    DeviceClass,
)
from scheduler.plugins.devices.reach import Reach
from scheduler.plugins.devices.shortage import Lack

# A node's outcome is one of these, or else a score that is higher for earlier alternatives.
SHORT, GAVE_UP, ERRS, POOL_IN_THE_WAY, NOT_SEARCHED, _UNKNOWN = -1, -2, -3, -4, -5, -6
STEPS_FOR_MORE_NODES = 300_000  # once one fits, the others are searched only for so long
_FIRST_STEPS = 10_000  # all nodes get these before any gets more
_SEARCH = "the search for its devices"
_MOST_ALTERNATIVES = 8
_FEW_ROWS = 4  # searching these costs less than a pass over the columns


class Survey:
    """Holds as long as its `reach` and the classes do."""

    def __init__(
        self,
        demands: tuple[Demand, ...],
        classes: Mapping[str, DeviceClass],
        inventory: Inventory,
        matcher: Matcher,
        reach: Reach,
    ) -> None:
        self.demands, self._inventory, self._reach = demands, inventory, reach
        self._requests = [request for demand in demands for request in demand.requests]
        self._wishes = [wish for request in self._requests for wish in request]
        self._attributes = sorted({c.attribute for demand in demands for c in demand.constraints})
        self._has_alternatives = len(self._wishes) > len(self._requests)
        self._matcher, self._spend = matcher, matcher.spend
        self._spend(len(self._wishes), REQUESTS)
        self.selections: dict[Criteria, Selection] = {
            criteria: matcher.selection(criteria, classes[criteria.device_class])
            for criteria in dict.fromkeys(wish.criteria for wish in self._wishes)
        }
        nothing = np.zeros_like(inventory.listed)
        self._erring = reduce(or_, (s.erring for s in self.selections.values()), nothing)
        self.may_err = bool(self._erring.any())
        self.wanted = reduce(or_, (s.matching for s in self.selections.values()), self._erring)
        self._is_wanted = self.wanted.tobytes()
        self._by_look = Memo(4 * reach.size + 64)  # by look and steps allowed
        self.is_thorough = False  # whether it searches all nodes although some fit
        self._seen = inventory.changes
        self._solved: tuple[int, int, Solution] | None = None
        self._outcomes = self._by_counts()

    def outcomes(self, rows: Mask) -> Integers:
        """The outcome on each of these nodes. What it says of other nodes means nothing."""
        self._catch_up()
        outcomes = self._outcomes
        is_open = (outcomes <= NOT_SEARCHED) & rows
        fits = has_any(is_open) and has_any((outcomes >= 0) & rows)
        skips = fits and not self.is_thorough
        open_rows = np.flatnonzero(is_open & (outcomes == _UNKNOWN) if skips else is_open)
        if len(open_rows) > _FEW_ROWS:
            self._by_looks(open_rows, fits)
        else:
            for row in open_rows.tolist():
                self.solve(row)
        return outcomes

    def solve(self, row: int) -> Solution:
        """The devices that one node gives, or why it gives none."""
        self._catch_up()
        if self._solved and self._solved[:2] == (row, self._seen):
            solution, steps = self._solved[2], 0
        else:
            solution = self._search(row, MOST_STEPS, explains=True)
            self._solved, steps = (row, self._seen, solution), solution.steps
        self._outcomes[row] = self._outcome(solution)
        self._spend(steps, _SEARCH)
        return solution

    def usage(self) -> tuple[Integers, Integers]:
        """For each node, how many wanted devices it has, and how many of those are unused."""
        inventory = self._inventory
        return self._counts, self._reach.count(self.wanted & inventory.free & ~inventory.in_use)

    @cached_property
    def least_needed(self) -> list[tuple[Mask, int]]:
        """Sets of devices, each with how many of them a node must have free. Not all there is."""
        needed: dict[frozenset[Criteria], int] = {}
        for request in self._requests:
            if not any(wish.admin_access for wish in request):
                key = frozenset(wish.criteria for wish in request)
                needed[key] = needed.get(key, 0) + min(wish.count or 1 for wish in request)
        found = []
        for criteria, count in islice(needed.items(), _MOST_ALTERNATIVES):
            selections = map(self.selections.__getitem__, criteria)
            found.append((reduce(or_, (each.allowed | each.erring for each in selections)), count))
        return found

    @cached_property
    def wants_shared_devices(self) -> bool:
        """Whether several claims, or several nodes, could use one of them."""
        inventory = self._inventory
        is_shared = inventory.shareable | self._reach.is_shared[inventory.site]
        return has_any(self.wanted & inventory.listed & is_shared)

    @cached_property
    def _counts(self) -> Integers:
        return self._reach.count(self.wanted)

    @cached_property
    def reaches_any(self) -> Mask:
        """The nodes that have a device which some request wants, free or not."""
        return self._counts > 0

    @cached_property
    def unsupported(self) -> tuple[str, Mask] | None:
        """A field for which wanted devices are skipped, and the nodes that have such devices."""
        skipped = self.wanted & self._inventory.unsupported
        if not skipped.any():
            return None
        return self._inventory.slots[skipped.argmax()].unsupported, self._reach.count(skipped) > 0

    def _search(self, row: int, most_steps: int, explains: bool = False) -> Solution:
        devices, faulty = self._reach.seen_from(row, self._is_wanted)
        return allocate(self.demands, devices, faulty, self._verdicts, most_steps, explains)

    def _verdicts(self, criteria: Criteria) -> bytes:
        return self.selections[criteria].verdicts

    def _outcome(self, solution: Solution) -> int:
        if not solution.shortages:
            ranked = zip(self._requests, solution.choices, strict=True)
            return sum(_score(request, choice.rank) for request, choice in ranked)
        lack, claim, name, *_ = solution.shortages[0]
        if lack is Lack.FAULTY_POOL and self.demands[claim].wish(name).count is None:
            return POOL_IN_THE_WAY
        return {Lack.GAVE_UP: GAVE_UP, Lack.SELECTOR_ERROR: ERRS}.get(lack, SHORT)

    def _catch_up(self) -> None:
        inventory, reach = self._inventory, self._reach
        if self._seen == inventory.changes:
            return
        changed = inventory.changed_since(self._seen)
        if changed is not None:
            sites = {int(inventory.site[slot]) for slot in changed if self._is_wanted[slot]}
            if len(sites) <= _FEW_ROWS and not any(reach.is_shared[site] for site in sites):
                for site in sites:
                    if (row := reach.own_row[site]) >= 0:
                        self._outcomes[row] = _UNKNOWN
                self._seen = inventory.changes
                return
        self._outcomes, self._seen = self._by_counts(), inventory.changes

    def _usable(self, wish: Alternative) -> Mask:
        selection, inventory = self.selections[wish.criteria], self._inventory
        if wish.admin_access:
            return selection.allowed
        usable = selection.allowed & inventory.free
        for name, headroom in selection.headroom.items():
            usable &= inventory.consumed[name] <= headroom
        return usable

    def _by_counts(self) -> Integers:
        """Too few free devices rule a node out. Enough settle it only for one plain request."""
        reach = self._reach
        self._spend(len(self._wishes) * (15 + reach.steps_to_count), REQUESTS)
        possible = np.ones(reach.size, np.bool_)
        scores = np.zeros(reach.size, np.int64)
        for request in self._requests:
            scores = np.full(reach.size, SHORT)
            for rank, wish in reversed(list(enumerate(request))):
                if (wish.count or 1) <= MOST_DEVICES:
                    enough = reach.count(self._usable(wish)) >= (wish.count or 1)
                    scores[enough] = _score(request, rank)
            possible &= scores >= 0
        outcomes = scores if self._counts_suffice else np.where(possible, _UNKNOWN, SHORT)
        if self.may_err:
            outcomes[reach.count(self._erring) > 0] = _UNKNOWN
        if any(wish.count is None for wish in self._wishes):
            outcomes[reach.has_faulty_pool] = _UNKNOWN
        return outcomes

    @cached_property
    def _counts_suffice(self) -> bool:
        counts = {wish.count for wish in self._wishes}
        if len(self._requests) > 1 or self._attributes or None in counts:
            return False
        return counts <= {1} or not self._inventory.condition[self.wanted].any()

    @cached_property
    def _likeness(self) -> Likeness:
        traits = (
            selection.matching + np.int8(2) * selection.allowed + np.int8(4) * selection.erring
            for selection in self.selections.values()
        )
        order_matters = self._has_alternatives or self.may_err
        columns = len(self.selections) + 5 * len(self._attributes)
        self._spend(columns * (10 + len(self.wanted) // 30), REQUESTS)
        values = [self._matcher.values(attribute) for attribute in self._attributes]
        return Likeness(self._inventory, self._reach, self.wanted, traits, values, order_matters)

    def _by_looks(self, rows: Integers, fits: bool) -> None:
        """One search for each look, the most promising first, and the long ones last.

        What is found is kept at once, so an attempt that runs out of work helps the next one.
        """
        self._spend(50 + len(self.wanted) // 20, _SEARCH)
        looks = self._likeness.looks()[rows]
        distinct, first, inverse = np.unique(looks, return_index=True, return_inverse=True)
        examples, outcomes = rows[first], np.full(len(distinct), NOT_SEARCHED)
        order = np.arange(len(distinct))
        if len(distinct) > _FEW_ROWS:
            order = np.lexsort((examples, -self._likeness.promise()[examples]))
        steps = 0
        for allowed in (_FIRST_STEPS, MOST_STEPS):
            for at in order[outcomes[order] == NOT_SEARCHED].tolist():
                question = distinct.item(at), allowed
                if (outcome := self._by_look.get(question)) is None:
                    if fits and steps > STEPS_FOR_MORE_NODES and not self.is_thorough:
                        continue
                    solution = self._search(examples.item(at), allowed)
                    outcome = self._by_look.keep(question, self._outcome(solution))
                    steps += solution.steps
                    self._spend(solution.steps, _SEARCH)
                if outcome != GAVE_UP or allowed == MOST_STEPS:
                    outcomes[at], fits = outcome, fits or outcome >= 0
        self._outcomes[rows] = outcomes[inverse]


def _score(request: tuple[Alternative, ...], rank: int) -> int:
    return max(_MOST_ALTERNATIVES - rank, 0) if "/" in request[0].name else 0
