"""Changes that may let a waiting pod run."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from scheduler.model import Node, Object, Pod


@dataclass(slots=True)
class Event:
    """A pod that listens to a class of event hears its subclasses too."""

    # What it announces serves one pod or a few, so the listeners hear of it one after another.
    scarce: ClassVar[bool] = False

    def subjects(self) -> Iterable[Hashable]:
        """What it is about. A pod can listen to one subject of a type and not hear the others."""
        return ()

    def is_used_up(self) -> bool:
        """Of a scarce event: whether the remaining listeners need not hear of it."""
        return False


@dataclass(slots=True)
class NodeEvent(Event):
    """Its subject is the node's name."""

    node: Node

    def subjects(self) -> Iterable[Hashable]:
        return (self.node.name,)


class NodeAdded(NodeEvent):
    def subjects(self) -> Iterable[Hashable]:
        return self.node.name, *(("resource", name) for name in self.node.allocatable)


class NodeRemoved(NodeEvent):
    pass


@dataclass(slots=True)
class NodeLabelsChanged(NodeEvent):
    """Its subjects are also `("label", key)` for each label that came, went or changed."""

    keys: frozenset[str] = frozenset()

    def subjects(self) -> Iterable[Hashable]:
        return self.node.name, *(("label", key) for key in self.keys)


class NodeAnnotationsChanged(NodeEvent):
    pass


class NodeFeaturesChanged(NodeEvent):
    pass


@dataclass(slots=True)
class NodeTaintsChanged(NodeEvent):
    """A cordon counts as a taint."""

    old: Node | None = None


@dataclass(slots=True)
class NodeAllocatableChanged(NodeEvent):
    has_grown: bool = True  # in any resource

    subjects = NodeAdded.subjects


@dataclass(slots=True)
class PodEvent(Event):
    """A pod that changes on its node is removed and placed again."""

    pod: Pod
    node_name: str

    def subjects(self) -> Iterable[Hashable]:
        yield self.node_name
        yield from self.pod.labels.items()
        yield from (claim.key for claim in self.pod.claims)
        if (affinity := self.pod.shape.affinity).is_long:
            yield self.pod.shape
        else:
            yield from (term.broadened() for term in affinity.pod_anti_affinity)
        yield from (port.port for port in self.pod.shape.host_ports)


class PodPlaced(PodEvent):
    pass


@dataclass(slots=True)
class PodRemoved(PodEvent):
    """Its subjects are also `("namespace", name)`, and `("older", label)` for each label of the
    older pod, or `("older", None)` if there is none."""

    serial: int = -1  # tells when it was placed
    older: Pod | None = None  # one of no lower priority that came to the node before it, and stays

    def subjects(self) -> Iterable[Hashable]:
        yield from PodEvent.subjects(self)
        yield "namespace", self.pod.namespace
        for label in self.older.labels.items() if self.older else [None]:
            yield "older", label


@dataclass(slots=True)
class NamedEvent(Event):
    name: str

    def subjects(self) -> Iterable[Hashable]:
        return (self.name,)


class NamespaceChanged(NamedEvent):
    pass


class NodeChecked(NamedEvent):
    """The server has said that the named node is gone, or it is time to ask again."""


@dataclass(slots=True)
class ObjectChanged(NamedEvent):
    """Of a kind that a plugin watches. Its subjects are the kind, and `(kind, name)`."""

    old: Object | None
    new: Object | None

    def subjects(self) -> Iterable[Hashable]:
        kind: Any = type(self.new or self.old)
        return kind, (kind, self.name)


@dataclass(slots=True)
class Activation(Event):
    """From `Cluster.activate`. It is for the queue, and no pod hears it."""

    pod: Pod


@dataclass(slots=True)
class Invitation(Event):
    """From `Cluster.invite`. It is for the queue, and no pod hears it."""

    pod: Pod
    node_name: str
    otherwise: Callable[[], object]
