"""Which devices meet a request's criteria, as columns over the inventory's slots.

A selector runs once for each kind of device. Devices are of one kind if they agree in all that
the selector reads, so serial numbers that nobody asks about cost nothing.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from operator import attrgetter
from sys import intern
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler import LARGEST, Integers, Mask, Recent, grown
from scheduler.plugins.devices.candidates import ERRS, PASSES, consumption
from scheduler.plugins.devices.inventory import Inventory, Kinds
from scheduler.plugins.devices.model.requests import Criteria, DeviceClass
from scheduler.plugins.devices.pools import PoolDevice

if TYPE_CHECKING:
    from scheduler.plugins.devices.cel.selector import Selector

Spend = Callable[[int, str], None]  # as `Cluster.spend`
SELECTORS, REQUESTS = "its device selectors", "its requests for devices"
_STEPS_TO_COMPILE = 6  # for each character
_UNTRIED = -1


class _Answers:
    """What one selector says of each kind of device. They outlast an attempt that is cut short."""

    def __init__(self, selector: "Selector", kinds: Kinds) -> None:
        self.kinds, self._selector = kinds, selector
        self._verdicts: NDArray[np.int8] = np.zeros(0, np.int8)
        self._errors: dict[int, str] = {}

    def among(self, slots: Mask, spend: Spend) -> NDArray[np.int8]:
        def pay(steps: int) -> None:
            spend(steps, SELECTORS)

        examples = self.kinds.examples
        if len(self._verdicts) < len(examples):
            self._verdicts = grown(self._verdicts, len(examples), _UNTRIED)
        needed = np.zeros(len(examples), np.bool_)
        needed[self.kinds.of_slot[slots]] = True
        for kind in np.flatnonzero(needed & (self._verdicts == _UNTRIED)).tolist():
            answer = self._selector.evaluate(examples[kind].pool.driver, examples[kind].device, pay)
            if isinstance(answer, str):
                self._errors[kind] = intern(answer)
            self._verdicts[kind] = ERRS if isinstance(answer, str) else answer
        return self._verdicts[self.kinds.of_slot]

    def error(self, device: PoolDevice) -> str | None:
        return self._errors.get(self.kinds.of_slot.item(device.slot))


class Selection(NamedTuple):
    """All that depends on a request and the slices, and not on what is taken."""

    selectors: list[tuple[str, int, _Answers]]  # each with its class, if any, and its position
    verdicts: bytes  # of the selectors, for each slot
    erring: Mask
    matching: Mask  # passes the selectors and is large enough
    allowed: Mask  # matches, is supported, and has no taint that is not tolerated
    headroom: dict[str, Integers]  # how much of a shared capacity others may have consumed

    def error(self, device: PoolDevice) -> tuple[str, str]:
        """The class whose selector fails on it, or '' for the claim's own, and the message."""
        for device_class, position, answers in self.selectors:
            if answer := answers.error(device):
                return device_class, f"selector #{position}: {answer} (on device {device})"
        raise AssertionError(f"no selector fails on {device}")


class Matcher:
    def __init__(self, inventory: Inventory, spend: Spend) -> None:
        self.spend = spend
        self._inventory = inventory
        self._selectors: Recent[str, Selector] = Recent(256)
        self._answers: Recent[str, _Answers] = Recent(256)

    def selection(self, criteria: Criteria, device_class: DeviceClass) -> Selection:
        owners = (device_class.name, device_class.selectors), ("", criteria.selectors)
        selectors = []
        passing = self._inventory.listed
        erring = np.zeros_like(passing)
        self.spend(30 + len(passing) // 20, REQUESTS)  # which bounds the columns' memory too
        for owner, expressions in owners:
            for position, expression in enumerate(expressions):
                self.spend(20 + len(passing) // 100, SELECTORS)
                answers = self._answers_of(expression)
                selectors.append((owner, position, answers))
                verdicts = answers.among(passing, self.spend)
                erring |= passing & (verdicts == ERRS)
                passing = passing & (verdicts == PASSES)
        large_enough, headroom = self._capacity(criteria)
        matching = passing & large_enough
        allowed = matching & self._unhindered(criteria)
        by_slot = (passing + erring * np.int8(ERRS)).tobytes()
        return Selection(selectors, by_slot, erring, matching, allowed, headroom)

    def values(self, attribute: str) -> Kinds:
        """The devices by their value of a constraint's attribute."""
        return self._kinds(
            ("attribute", attribute), lambda d: d.device.attribute(d.pool.driver, attribute)
        )

    def _kinds(self, respect: Hashable, describe: Callable[[PoolDevice], Hashable]) -> Kinds:
        """Paid for afterwards, so that however large the cluster, the next attempt gets further."""
        kinds, slots = self._inventory.kinds(respect, describe), self._inventory.slots
        new = len(slots) - len(kinds.of_slot)
        kinds.extend(slots)
        self.spend(2 * new, REQUESTS)
        return kinds

    def _answers_of(self, expression: str) -> _Answers:
        selector = self._selectors.obtain(expression, lambda: self._compile(expression))
        kinds = self._kinds(selector.names_read, _describer(selector.names_read))
        if expression in self._answers and self._answers[expression].kinds is not kinds:
            del self._answers[expression]
        return self._answers.obtain(expression, lambda: _Answers(selector, kinds))

    def _compile(self, expression: str) -> "Selector":
        from scheduler.plugins.devices.cel.selector import LONGEST, Selector  # few need it

        self.spend(_STEPS_TO_COMPILE * min(len(expression), LONGEST), SELECTORS)
        return Selector(expression)

    def _capacity(self, criteria: Criteria) -> tuple[Mask, dict[str, Integers]]:
        inventory = self._inventory
        if not (criteria.capacity or inventory.consumed):
            return inventory.listed, {}
        kinds = self._kinds("capacity", lambda d: (d.device.shareable, d.device.capacity))
        count = len(kinds.examples)
        enough = np.zeros(count, np.bool_)
        headroom: dict[str, Integers] = {}
        for kind, example in enumerate(kinds.examples):
            self.spend(3 + len(criteria.capacity) // 10 + len(example.device.capacity), REQUESTS)
            amounts = consumption(criteria, example.device)
            enough[kind] = amounts is not None
            sizes = dict(example.device.capacity)
            for name, amount in amounts or ():
                if name not in headroom:
                    self.spend(len(inventory.slots) // 10, REQUESTS)
                    headroom[name] = np.full(count, LARGEST)
                headroom[name][kind] = min(sizes[name].value - amount, LARGEST)
        return enough[kinds.of_slot], {name: room[kinds.of_slot] for name, room in headroom.items()}

    def _unhindered(self, criteria: Criteria) -> Mask:
        kinds = self._kinds("taints", attrgetter("taints"))
        taints = sum(len(example.taints) for example in kinds.examples)
        self.spend(len(kinds.examples) + taints * len(criteria.tolerations) // 4, REQUESTS)
        usable = [all(map(criteria.tolerates, example.taints)) for example in kinds.examples]
        return np.array(usable, np.bool_)[kinds.of_slot] & ~self._inventory.unsupported


def _describer(names: frozenset[str] | None) -> Callable[[PoolDevice], Hashable]:
    """Describes a device by what a selector that reads these names can see of it."""

    def is_read(key: str) -> bool:
        return names is None or key.rpartition("/")[2] in names

    @lru_cache(maxsize=64)
    def read(keys: tuple[str, ...]) -> tuple[tuple[str, ...], list[int]]:
        return tuple(filter(is_read, keys)), [at for at, key in enumerate(keys) if is_read(key)]

    def describe(listed: PoolDevice) -> Hashable:
        device = listed.device
        keys, positions = read(device.attribute_names)
        values = map(device.attribute_values.__getitem__, positions)
        sizes = [(key, size.value) for key, size in device.capacity if is_read(key)]
        return listed.pool.driver, device.shareable, keys, *values, *sizes

    return describe
