"""Finds devices on one node for all of a pod's claims together. It changes nothing.

The search is depth first, in kube-scheduler's order, so that both choose the same devices. If it
does not end soon it begins again, and then passes over the branches that cannot succeed.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from scheduler import bump
from scheduler.plugins.devices.bounds import Need, could_serve
from scheduler.plugins.devices.candidates import Candidate, Option, Verdicts
from scheduler.plugins.devices.constraints import Tracked
from scheduler.plugins.devices.model.requests import MOST_DEVICES, Alternative, Constraint, Demand
from scheduler.plugins.devices.model.slices import Attribute, Counter
from scheduler.plugins.devices.pools import Pool, PoolDevice
from scheduler.plugins.devices.shortage import Lack, Shortage

MOST_STEPS = 400_000  # on one node. A step is about a microsecond
_STEPS_TO_START, _STEPS_TO_TAKE = 20, 8
_STEPS_TO_BACKTRACK = 300  # before it begins again


class Choice(NamedTuple):
    """What one request gets."""

    claim: int
    rank: int  # of the alternative
    wish: Alternative
    picks: tuple[Candidate, ...]


class Solution(NamedTuple):
    """Choices for every request, or else why one request gets nothing, for each alternative."""

    choices: tuple[Choice, ...]
    shortages: tuple[Shortage, ...]
    steps: int


def allocate(
    demands: Sequence[Demand],
    devices: Sequence[PoolDevice],
    faulty: Sequence[Pool],
    verdicts: Verdicts,
    most_steps: int = MOST_STEPS,
    explains: bool = True,
) -> Solution:
    """`devices` and the `faulty` pools are those that the node reaches.

    Only if it `explains` does it take the time to tell whether a constraint is to blame.
    """
    requests: list[list[Option]] = []
    steps = _STEPS_TO_START
    for claim, demand in enumerate(demands):
        for request in demand.requests:
            steps += len(request) * (len(devices) + 5)
            if steps > most_steps:
                return Solution((), (Shortage(Lack.GAVE_UP, claim, request[0].name),), most_steps)
            requests.append(
                [Option(claim, w, devices, faulty, verdicts(w.criteria)) for w in request]
            )
            if not any(option.is_possible for option in requests[-1]):
                error = _first_error(requests)
                shortages = (error,) if error else tuple(o.shortage() for o in requests[-1])
                return Solution((), shortages, steps)
    search = _Search(requests, [demand.constraints for demand in demands], steps, most_steps)
    try:
        if (choices := search.run()) is not None:
            return Solution(choices, (), search.steps)
    except _Stop as stop:
        return Solution((), (stop.shortage,), search.steps)
    return Solution((), (search.diagnose(explains),), search.steps)


def _first_error(requests: list[list[Option]]) -> Shortage | None:
    return next(filter(None, (o.error() for options in requests for o in options)), None)


def _steps_for(devices: Iterable[PoolDevice]) -> int:
    return sum(4 + len(each.device.counters) for each in devices) // 4


class _Stop(Exception):
    def __init__(self, shortage: Shortage) -> None:
        self.shortage = shortage


class _Restart(Exception):
    pass


class _Search:
    def __init__(
        self,
        requests: list[list[Option]],
        constraints: Sequence[Sequence[Constraint]],
        steps: int,
        most_steps: int,
    ) -> None:
        self.steps, self._most_steps = steps, most_steps
        self._requests, self._given = requests, constraints
        self._traits: dict[PoolDevice, Hashable] = {}
        self._deepest = 0
        self._broken: Shortage | None = None
        self._too_many = False
        self._looks_ahead = False
        self._restart_at: int | None = None  # set once it first backtracks

    def run(self) -> tuple[Choice, ...] | None:
        try:
            return self._run()
        except _Restart:
            self._looks_ahead = True
            return self._run()

    def _run(self) -> tuple[Choice, ...] | None:
        """Keeps a stack of its own, since a pod may have any number of requests."""
        given = list(enumerate(self._given))
        self._constraints = [[Tracked(claim, each) for each in rules] for claim, rules in given]
        self._picked: list[dict[PoolDevice, int]] = [{} for _ in given]
        self._sizes = [0] * len(given)
        self._users: dict[PoolDevice, list[Candidate]] = {}  # without admin access
        self._drawn: dict[tuple[Pool, Hashable], int] = {}  # from counters
        stack: list[Iterator[Choice]] = []
        choices: list[Choice] = []
        tried: set[Hashable] = set()
        while len(choices) < len(self._requests):
            if len(stack) == len(choices):
                self._deepest = max(self._deepest, len(stack))
                is_repeat = self._looks_ahead and self._is_repeat(choices, tried)
                stack.append(iter(()) if is_repeat else self._choices(len(stack)))
            if choice := next(stack[-1], None):
                choices.append(choice)
            elif choices:
                stack.pop()
                choices.pop()
            else:
                return None
        return tuple(choices)

    def diagnose(self, explains: bool) -> Shortage:
        """After a failed run. A constraint is to blame if the search succeeds without any."""
        if error := _first_error(self._requests[: self._deepest + 1]):
            return error
        if self._broken and explains:
            loose = _Search(self._requests, [()] * len(self._given), self.steps, self._most_steps)
            with suppress(_Stop):
                if (
                    not loose.run()
                    and (other := loose.diagnose(False)).lack is not Lack.SELECTOR_ERROR
                ):
                    self._broken = other
            self.steps = loose.steps
        if self._broken:
            return self._broken
        last = self._requests[self._deepest][0]
        lack = Lack.TOO_MANY if self._too_many else Lack.CONFLICT
        return Shortage(lack, last.claim, last.wish.name.partition("/")[0])

    def _choices(self, position: int) -> Iterator[Choice]:
        for rank, option in enumerate(self._requests[position]):
            claim, wish = option.claim, option.wish
            self._spend(option, 3 + len(self._constraints[claim]))
            if (wish.count is None or not option.is_possible) and (error := option.error()):
                raise _Stop(error)
            if not option.is_possible:
                continue
            if self._sizes[claim] + option.count > MOST_DEVICES:
                self._too_many = True
                continue
            self._sizes[claim] += option.count
            for picks in self._combinations(position, option, self._rules(option), 0, ()):
                yield Choice(claim, rank, wish, picks)
            self._sizes[claim] -= option.count

    def _combinations(
        self,
        position: int,
        option: Option,
        rules: list[Tracked],
        start: int,
        picks: tuple[Candidate, ...],
    ) -> Iterator[tuple[Candidate, ...]]:
        missing = option.count - len(picks)
        if not missing:
            yield picks
            return
        hopeful = self._hopeful(position, option, start, missing) if self._looks_ahead else None
        failed: set[Hashable] = set()
        for at in range(start, len(option.candidates) - missing + 1):
            candidate = option.candidates[at]
            device = candidate.device
            if hopeful is not None and device not in hopeful:
                continue
            self._spend(option, 1 + len(rules) + len(device.device.counters) // 4)
            if not self._is_available(option, candidate):
                continue
            if candidate.errs:
                raise _Stop(option.failure(device))
            if failed and self._likeness(option, device) in failed:
                continue
            if broken := next((rule for rule in rules if not rule.allows(device)), None):
                self._blame(broken, option)
                continue
            self._spend(option, _STEPS_TO_TAKE + len(rules) + len(device.device.counters))
            self._take(option, rules, candidate)
            yield from self._combinations(position, option, rules, at + 1, (*picks, candidate))
            self._put_back(option, rules, candidate)
            self._backtracked()
            failed.add(self._likeness(option, device))

    def _backtracked(self) -> None:
        """Looking ahead could pass over a selector's error, at which kube-scheduler would stop."""
        if self._restart_at is None:
            may_err = _first_error(self._requests)
            self._restart_at = self._most_steps if may_err else self.steps + _STEPS_TO_BACKTRACK
        if not self._looks_ahead and self.steps > self._restart_at:
            raise _Restart

    def _is_repeat(self, choices: list[Choice], tried: set[Hashable]) -> bool:
        """Whether like requests have had the same devices before, in another order."""
        uses = []
        for claim, _, wish, picks in choices:
            role = (
                claim,
                wish.admin_access,
                *(wish.is_among(c.requests) for c in self._given[claim]),
            )
            uses += [(role, pick.device.slot, pick.amounts) for pick in picks]
            self.steps += len(role) + len(picks)
        state = len(choices), *sorted(uses)
        is_repeat = state in tried
        tried.add(state)
        return is_repeat

    def _hopeful(
        self, position: int, option: Option, start: int, missing: int
    ) -> Container[PoolDevice]:
        """The devices with which this request might go on, and leave enough for the later ones."""
        requests = [[self._need(option, start, missing)]]
        for later in self._requests[position + 1 :]:
            requests.append([self._need(o, 0, o.count) for o in later if o.is_possible])
        if not self._could_serve(option, requests):
            return ()
        hopeful = set(requests[0][0].devices)
        for rule in (rule for rules in self._constraints[option.claim :] for rule in rules):
            self._spend(option, len(requests))
            covered = [needs for needs in requests if all(rule.covers(n.option) for n in needs)]
            if not covered or (rule.values and not rule.constraint.distinct):
                continue
            values = self._possible_values(option, rule, covered)
            if rule.covers(option):
                hopeful = {device for device in hopeful if rule.value_of(device) in values}
            if not (values and hopeful):
                self._blame(rule, covered[0][0].option)
                return ()
        return hopeful

    def _possible_values(
        self, option: Option, rule: Tracked, covered: list[list[Need]]
    ) -> set[Attribute | None]:
        """Of a `matchAttribute`, those whose devices might serve all of the requests under it."""
        by_value: dict[Attribute | None, dict[Option, list[PoolDevice]]] = {}
        for need in (need for needs in covered for need in needs):
            self._spend(option, len(need.devices))
            for device in need.devices:
                having = by_value.setdefault(rule.value_of(device), {})
                having.setdefault(need.option, []).append(device)
        if rule.constraint.distinct:
            fewest = sum(min(need.missing for need in needs) for needs in covered)
            return set(by_value) if len(by_value) >= fewest else set()
        return {
            value
            for value, having in by_value.items()
            if self._could_serve(
                option,
                [[Need(o, count, having.get(o, [])) for o, count, _ in needs] for needs in covered],
            )
        }

    def _need(self, option: Option, start: int, missing: int) -> Need:
        rules, candidates = self._rules(option), option.candidates[start:]
        self._spend(option, 3 + len(candidates) * (1 + len(rules)) // 2)
        for rule in rules:
            allowed = [each for each in candidates if rule.allows(each.device)]
            if len(allowed) < len(candidates):
                self._blame(rule, option)
            candidates = allowed
        self._spend(option, _steps_for(each.device for each in candidates))
        usable = [each.device for each in candidates if self._is_available(option, each)]
        return Need(option, missing, usable)

    def _could_serve(self, option: Option, requests: list[list[Need]]) -> bool:
        devices = (device for needs in requests for need in needs for device in need.devices)
        self._spend(option, 10 + 5 * len(requests) + 2 * _steps_for(devices))
        return could_serve(requests, self._left)

    def _left(self, pool: Pool, counter: Counter) -> int:
        return pool.counters_left[counter] - self._drawn.get((pool, counter), 0)

    def _rules(self, option: Option) -> list[Tracked]:
        return [rule for rule in self._constraints[option.claim] if rule.covers(option)]

    def _blame(self, rule: Tracked, option: Option) -> None:
        detail = str(rule.constraint)
        self._broken = Shortage(Lack.CONSTRAINT, option.claim, option.wish.name, detail)

    def _spend(self, option: Option, steps: int) -> None:
        self.steps += steps
        if self.steps > self._most_steps:
            raise _Stop(Shortage(Lack.GAVE_UP, option.claim, option.wish.name))

    def _is_available(self, option: Option, candidate: Candidate) -> bool:
        device = candidate.device
        if device in self._picked[option.claim] and not device.device.shareable:
            return False
        if option.wish.admin_access:
            return True
        if users := self._users.get(device):
            if not device.device.shareable:
                return False
            others = [dict(user.amounts) for user in users]
            return device.has_room_for(
                (name, amount + sum(other[name] for other in others))
                for name, amount in candidate.amounts
            )
        left = device.pool.counters_left
        return device.in_use or all(
            self._drawn.get((device.pool, counter), 0) + need <= left[counter]
            for counter, need in device.device.counters
        )

    def _take(self, option: Option, rules: list[Tracked], candidate: Candidate) -> None:
        device = candidate.device
        bump(self._picked[option.claim], device, 1)
        for rule in rules:
            rule.values.append(rule.value_of(device))
        if not option.wish.admin_access:
            self._draw(device, 1)
            self._users.setdefault(device, []).append(candidate)

    def _put_back(self, option: Option, rules: list[Tracked], candidate: Candidate) -> None:
        device = candidate.device
        bump(self._picked[option.claim], device, -1)
        for rule in rules:
            rule.values.pop()
        if not option.wish.admin_access:
            self._users[device].pop()
            self._draw(device, -1)

    def _draw(self, device: PoolDevice, sign: int) -> None:
        """A shared device draws on its counters once, however many use it."""
        if not (device.in_use or self._users.get(device)):
            for counter, need in device.device.counters:
                bump(self._drawn, (device.pool, counter), sign * need)

    def _likeness(self, option: Option, device: PoolDevice) -> Hashable:
        """Equal for devices that could swap places: where one fails, so does the other."""
        if self._users.get(device) or device in self._picked[option.claim]:
            return device
        if not self._traits:
            self._learn_traits()
        return self._traits[device]

    def _learn_traits(self) -> None:
        serves: dict[PoolDevice, list[Hashable]] = {}
        for options in self._requests:
            for option in options:
                for device, amounts, errs in option.candidates:
                    serves.setdefault(device, []).append((option, amounts, errs))
        rules = [rule for claim in self._constraints for rule in claim]
        self.steps += len(rules) * len(serves)
        numbers: dict[Hashable, int] = {}
        for device, options_served in serves.items():
            listed = device.device
            traits = (
                *options_served,
                *(rule.value_of(device) for rule in rules),
                listed.counters and (device.pool, listed.counters, device.in_use),
                listed.shareable and (listed.capacity, *sorted(device.consumed.items())),
                listed.shareable,
            )
            self._traits[device] = numbers.setdefault(traits, len(numbers))
