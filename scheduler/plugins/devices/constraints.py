"""A claim's `matchAttribute` or `distinctAttribute` during a search."""

from scheduler.plugins.devices.candidates import Option
from scheduler.plugins.devices.model.requests import Constraint
from scheduler.plugins.devices.model.slices import Attribute
from scheduler.plugins.devices.pools import PoolDevice


class Tracked:
    """A constraint, and the values of the devices chosen under it."""

    def __init__(self, claim: int, constraint: Constraint) -> None:
        self.claim, self.constraint = claim, constraint
        self.values: list[Attribute | None] = []
        self._value_of: dict[PoolDevice, Attribute | None] = {}

    def covers(self, option: Option) -> bool:
        return option.claim == self.claim and option.wish.is_among(self.constraint.requests)

    def value_of(self, device: PoolDevice) -> Attribute | None:
        if device not in self._value_of:
            attribute = self.constraint.attribute
            self._value_of[device] = device.device.attribute(device.pool.driver, attribute)
        return self._value_of[device]

    def allows(self, device: PoolDevice) -> bool:
        value = self.value_of(device)
        if value is None or not self.values:
            return value is not None
        return value not in self.values if self.constraint.distinct else value == self.values[0]
