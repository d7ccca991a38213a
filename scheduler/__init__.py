"""Berth's plugin API. With `scheduler.testing`, this is all that is public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scheduler.framework.answers import (
        Bind,
        Cause,
        Create,
        Delete,
        Preemption,
        Refusal,
        Reject,
        Request,
        Verify,
        Write,
    )
    from scheduler.framework.operator import Operator
    from scheduler.framework.plugin import Arguments, Plugin, Topic
    from scheduler.framework.verdict import Verdict
    from scheduler.model import Node, Object, Pod
    from scheduler.model.placeholder import KUBE_SCHEDULER, Placeholder
    from scheduler.model.resource import Resource
    from scheduler.model.storage import Claim, Volume
    from scheduler.plugins.volumes.events import (
        AttachSlotFreed,
        CapacityChanged,
        ClaimChanged,
        ClassChanged,
        DriverChanged,
        VolumeOffered,
    )
    from scheduler.state.cluster import Cluster
    from scheduler.state.events import (
        Event,
        NamedEvent,
        NamespaceChanged,
        NodeAdded,
        NodeAllocatableChanged,
        NodeAnnotationsChanged,
        NodeChecked,
        NodeEvent,
        NodeFeaturesChanged,
        NodeLabelsChanged,
        NodeRemoved,
        NodeTaintsChanged,
        ObjectChanged,
        PodEvent,
        PodPlaced,
        PodRemoved,
    )
    from scheduler.state.holds import Hold
    from scheduler.state.index import Index
    from scheduler.state.node_info import NodeInfo, PodInfo
    from scheduler.state.nodes import Nodes

__all__ = [
    "KUBE_SCHEDULER",
    "Arguments",
    "AttachSlotFreed",
    "Bind",
    "CapacityChanged",
    "Cause",
    "Claim",
    "ClaimChanged",
    "ClassChanged",
    "Cluster",
    "Create",
    "Delete",
    "DriverChanged",
    "Event",
    "Hold",
    "Index",
    "NamedEvent",
    "NamespaceChanged",
    "Node",
    "NodeAdded",
    "NodeAllocatableChanged",
    "NodeAnnotationsChanged",
    "NodeChecked",
    "NodeEvent",
    "NodeFeaturesChanged",
    "NodeInfo",
    "NodeLabelsChanged",
    "NodeRemoved",
    "NodeTaintsChanged",
    "Nodes",
    "Object",
    "ObjectChanged",
    "Operator",
    "Placeholder",
    "Plugin",
    "Pod",
    "PodEvent",
    "PodInfo",
    "PodPlaced",
    "PodRemoved",
    "Preemption",
    "Refusal",
    "Reject",
    "Request",
    "Resource",
    "Topic",
    "Verdict",
    "Verify",
    "Volume",
    "VolumeOffered",
    "Write",
]
# The plugins come last, since they import the other names from here.
_HOMES = (
    "model",
    "model.placeholder",
    "model.resource",
    "model.storage",
    "framework.answers",
    "framework.operator",
    "framework.plugin",
    "framework.verdict",
    "state.cluster",
    "state.events",
    "state.holds",
    "state.index",
    "state.node_info",
    "state.nodes",
    "plugins.volumes.events",
)


def __getattr__(name: str) -> object:
    """Loads on first use, so that commands which need no numpy do not import it."""
    if name in __all__:
        for home in _HOMES:
            if (found := getattr(import_module(f"scheduler.{home}"), name, None)) is not None:
                return found
    raise AttributeError(f"module 'scheduler' has no attribute {name!r}")
