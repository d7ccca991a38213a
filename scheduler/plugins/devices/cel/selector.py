"""One selector, ready to be tried on devices."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from scheduler.plugins.devices.cel.library.quantities import Quantity, semver
from scheduler.plugins.devices.cel.program import Program
from scheduler.plugins.devices.cel.reads import names_read
from scheduler.plugins.devices.cel.syntax import parse
from scheduler.plugins.devices.cel.values import (
    CelError,
    CostLimitExceeded,
    Domains,
    meter,
    type_name,
)
from scheduler.plugins.devices.model.slices import Attribute, Device, Flag, Version

LONGEST = 10 * 1024
MOST_STEPS = 2_000_000  # for one device. The API server refuses a cost above 1,000,000
_FRAMES = 4000  # enough for the 250 levels of nesting that the API server allows


class Selector:
    def __init__(self, expression: str) -> None:
        self.names_read: frozenset[str] | None = frozenset()
        self._program: Program | str
        try:
            if len(expression) > LONGEST:
                raise CelError(f"the expression is longer than {LONGEST} characters")
            with _deep_stack():
                tree = parse(expression)
                self._program, self.names_read = Program(tree), names_read(tree)
        except CelError as error:
            self._program = f"CEL compile error: {error}"

    def evaluate(self, driver: str, device: Device, spend: Callable[[int], None]) -> bool | str:
        """Whether the device passes, or else the error. `spend` hears of the steps as they go."""
        if isinstance(self._program, str):
            return self._program
        try:
            result = self.value(driver, device, spend)
        except CelError as error:
            return f"CEL runtime error: {error}"
        if type(result) is not bool:
            return f"CEL runtime error: the result is of type {type_name(result)}, not bool"
        return result

    def value(self, driver: str, device: Device, spend: Callable[[int], None]) -> Any:
        """What the expression gives, of whatever type. Raises CelError."""
        if isinstance(self._program, str):
            raise CelError(self._program)
        spend(5 + len(device.attribute_names) + len(device.capacity))
        meter.start(MOST_STEPS, spend)
        try:
            try:
                with _deep_stack():
                    return self._program(self._variable(driver, device))
            finally:
                meter.report()
        except CostLimitExceeded:
            raise CelError("cost limit exceeded") from None

    def _variable(self, driver: str, device: Device) -> dict[str, Any]:
        attributes, capacity = Domains(), Domains()
        for key, value in zip(device.attribute_names, device.attribute_values, strict=True):
            domain, _, name = key.rpartition("/")
            if self.names_read is None or name in self.names_read:
                attributes.setdefault(domain or driver, {})[name] = _plain(value)
        for key, size in device.capacity:
            domain, _, name = key.rpartition("/")
            capacity.setdefault(domain or driver, {})[name] = Quantity.of_thousandths(size.value)
        return {
            "driver": driver,
            "attributes": attributes,
            "capacity": capacity,
            "allowMultipleAllocations": device.shareable,
        }


def _plain(attribute: Attribute) -> object:
    if isinstance(attribute, Version):
        return semver(attribute.text)
    return attribute.value if isinstance(attribute, Flag) else attribute


@contextmanager
def _deep_stack() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + _FRAMES)
    try:
        yield
    except RecursionError:
        raise CelError("the expression is nested too deeply") from None
    finally:
        sys.setrecursionlimit(before)
