"""Changes to devices that may let a waiting pod run."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import ClassVar

from scheduler import Event, NamedEvent
from scheduler.plugins.devices.model.claims import DeviceId


class ResourceClaimChanged(NamedEvent):
    """Named `namespace/name`."""


@dataclass(slots=True)
class ExtendedResourceFreed(NamedEvent):
    """Named after the resource, which a pod had on this node."""

    node_name: str


class DeviceClassChanged(Event):
    pass


class DevicesChanged(Event):
    """A slice or a taint rule."""


@dataclass(slots=True)
class DevicesFreed(Event):
    scarce: ClassVar[bool] = True
    devices: tuple[DeviceId, ...]
    is_taken: Callable[[DeviceId], bool]
    waits_helped: Callable[[tuple[DeviceId, ...]], Iterable[Hashable]]

    def subjects(self) -> Iterable[Hashable]:
        return self.waits_helped(self.devices)

    def is_used_up(self) -> bool:
        return all(map(self.is_taken, self.devices))
