"""Changes to storage that may let a waiting pod run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from scheduler import NamedEvent, Volume


class ClaimChanged(NamedEvent):
    """Named `namespace/name`. A change to the volume that is meant for a claim counts too."""


@dataclass(slots=True)
class VolumeOffered(NamedEvent):
    """A volume of the named class became free, or changed while free."""

    scarce: ClassVar[bool] = True
    volume: Volume
    is_on_offer: Callable[[str], bool] | None = None

    def is_used_up(self) -> bool:
        return self.is_on_offer is not None and not self.is_on_offer(self.volume.name)


class ClassChanged(NamedEvent):
    """The named storage class, or its driver."""


@dataclass(slots=True)
class CapacityChanged(NamedEvent):
    """The named storage class may have more room."""

    scarce: ClassVar[bool] = True
    pool: str = ""  # the key of the CSIStorageCapacity, if it is known


@dataclass(slots=True)
class AttachSlotFreed(NamedEvent):
    """The named CSI driver may have a slot more on some node."""

    scarce: ClassVar[bool] = True
    node_name: str = ""
    has_slot: Callable[[str, str], bool] | None = None

    def is_used_up(self) -> bool:
        return self.has_slot is not None and not self.has_slot(self.name, self.node_name)


class DriverChanged(NamedEvent):
    """The named CSI driver's CSIDriver, or the nodes that list it."""
