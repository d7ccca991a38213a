"""What the filters made of a pod, and how to say it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from math import inf

import numpy as np

from scheduler.containers.arrays import Mask, has_any, without
from scheduler.framework.answers import Cause, Refusal, Reject
from scheduler.framework.plugin import Plugin
from scheduler.state.handle import state_behind
from scheduler.state.holds import Hold

NO_NODES = "no nodes available to schedule pods"


def cause_of(plugin: Plugin, refusal: Refusal) -> Cause:
    return refusal.cause or (Cause.ROOM if refusal.short_of else type(plugin).cause)


def _guarded(plugin: Plugin, refusal: Refusal) -> Refusal:
    """Others call its functions later, and must not be blamed if they fail."""
    guard = state_behind(plugin.cluster).guard
    if refusal.blames:
        refusal = replace(refusal, blames=partial(guard.call, plugin, "blames", refusal.blames))
    if details := refusal.details:
        lines = partial(
            guard.call_or, list[str](), plugin, "details", lambda rows: [*map(str, details(rows))]
        )
        refusal = replace(refusal, details=lines)
    return refusal


@dataclass
class Verdict:
    """What the filters said of one pod."""

    among: Mask  # the nodes that were considered
    feasible: Mask  # those that passed
    # A new verdict on these nodes; True asks every plugin about each.
    filter_again: Callable[[Mask, bool], "Verdict"]
    refusals: list[tuple[Plugin, Refusal]] = field(default_factory=list)  # in filter order
    narrowings: int = 0  # how many of them came from pre_filter
    rejection: tuple[Plugin, Reject] | None = None  # from pre_filter
    # A search for victims that is too long for one attempt says how many it takes in all.
    turn: int = 0
    turns_needed: int = 0
    on_second_look: "Verdict | None" = None
    in_the_way: list[Hold] = field(default_factory=list)  # without these holds the pod would fit
    # Those whose `post_filter` could do nothing now, and that name the events to try again on.
    waiting_plugins: list[Plugin] = field(default_factory=list)
    retry_at: float = inf  # for a `post_filter` that waits for a time: its timers are undone

    @property
    def fits(self) -> bool:
        return has_any(self.feasible)

    def fits_on(self, row: int) -> bool:
        """Runs the filters again for one node, against the state as it is now."""
        only = np.zeros_like(self.among)
        only[row] = True
        return self.filter_again(only, False).fits

    def curable(self) -> Mask:
        """The nodes that nothing refuses for good."""
        if self.rejection:
            return np.zeros_like(self.among)
        rows = self.among
        for _, refusal in self.refusals:
            if not refusal.curable_by_eviction and not refusal.last_resort:
                rows = without(rows, refusal.rows)
        return rows

    def second_look(self, among: Mask) -> "Verdict":
        """Every reason against these nodes, not just the first. The pod wakes on all of them."""
        look = self.on_second_look = self.filter_again(among, True)
        look.refusals = [(plugin, _guarded(plugin, refusal)) for plugin, refusal in look.refusals]
        return look

    @cached_property
    def first_refusals(self) -> list[tuple[Plugin, Refusal, Mask]]:
        """Each node under the first plugin that refused it, with Berth's own rules last."""
        firm = [
            (plugin, refusal, position < self.narrowings)
            for position, (plugin, refusal) in enumerate(self.refusals)
            if not refusal.last_resort
        ]
        firm.sort(key=lambda each: each[1].rule is not None)
        remaining, found = self.among, []
        for _, run in groupby(firm, key=lambda each: (each[0], each[1].rule, each[2])):
            before = remaining
            for plugin, refusal, _ in run:
                if (rows := refusal.rows & before).any():
                    found.append((plugin, _guarded(plugin, refusal), rows))
                    remaining = without(remaining, rows)
        return found

    def obstacles(self) -> Iterator[tuple[Plugin, Refusal, Mask]]:
        yield from self.first_refusals
        if look := self.on_second_look:
            for plugin, refusal in look.refusals:
                if not refusal.last_resort and (rows := refusal.rows & look.among).any():
                    yield plugin, refusal, rows

    @property
    def rules(self) -> list[str]:
        """Berth's own rules that alone keep the pod off some node."""
        named = [refusal.rule for _, refusal, _ in self.first_refusals]
        return sorted(
            {str(rule) for rule in named + [hold.rule for hold in self.in_the_way] if rule}
        )

    @property
    def causes(self) -> frozenset[Cause]:
        if self.rejection:
            return frozenset([type(self.rejection[0]).cause])
        return frozenset(cause_of(plugin, refusal) for plugin, refusal, _ in self.first_refusals)

    def message(self) -> str:
        """As in the pod's condition."""
        total = np.count_nonzero(self.among)
        if not total:
            return NO_NODES
        if self.rejection:
            return f"0/{total} nodes are available: {self.rejection[1].reason}."
        counts: Counter[str] = Counter()
        for _, refusal, rows in self.first_refusals:
            counts[refusal.reason] += int(np.count_nonzero(rows))
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        held = "".join(f" Held back by Berth's rule {rule}." for rule in self.rules)
        return f"0/{total} nodes are available: {reasons}.{held}"
