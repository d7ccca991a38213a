"""What a plugin's hooks return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from scheduler.containers.arrays import Mask
from scheduler.model import Kind, Object, Pod
from scheduler.state.holds import Hold


class Cause(StrEnum):
    """The kind of obstacle that a refusal is, for tools that sum refusals up."""

    ROOM = "room"
    VOLUME = "volume"
    DEVICE = "device"
    RULES = "rules"


@dataclass(frozen=True, slots=True)
class Reject:
    """No to one node, or from `pre_filter` to all. The reason appears in the pod's condition."""

    reason: str
    curable_by_eviction: bool = True


@dataclass(slots=True)
class Refusal:
    """No to every node whose row is true."""

    rows: Mask
    reason: str
    curable_by_eviction: bool = True
    short_of: str | None = None  # the resource, if the pod's request for it is what does not fit
    rule: str | None = None  # names a rule that kube-scheduler, and so an autoscaler, lacks
    last_resort: bool = False  # these nodes are still used if no other is left
    # Whether it still counts when a pod that has waited is checked again before its bind.
    outlasts_choice: bool = True
    # Whether a placed pod is part of the obstacle, so that only its node is worth a dry run.
    blames: Callable[[Pod], bool] | None = None
    cause: Cause | None = None  # by default the plugin's
    # Says more about some of these nodes, for `berth explain`. It is called after the attempt.
    details: Callable[[Sequence[int]], list[str]] | None = None
    phrase: str = ""  # what `berth explain` says of one such node, such as "is cordoned"


@dataclass(frozen=True, slots=True)
class Preemption:
    """A plan to make room on a node. `evict` uses the Eviction API, which keeps to budgets."""

    node_name: str
    victims: tuple[Pod, ...]
    method: Literal["delete", "evict"] = "delete"
    rule: str | None = None  # named in the events of both pods
    holds: tuple[Hold, ...] = ()  # each begins when its pod, which is a victim, is told to go


@dataclass(frozen=True, slots=True)
class Write:
    """A JSON merge patch that holds only for this version of the object."""

    target: Object
    patch: Mapping[str, Any]
    subresource: str = ""
    strategic: bool = False  # a strategic merge patch, whose lists add to those that are there
    # The same as protobuf to append, for an object that holds immutable JSON which a patch would
    # respace or reorder, so that the server refuses it.
    protobuf: bytes | None = None
    # The error if the server accepts the patch and leaves part of it out, as it does with the
    # fields of a feature that is off.
    if_dropped: str = ""


@dataclass(frozen=True, slots=True)
class Create:
    """The manifest needs a name, so that a retry cannot make a second object."""

    kind: Kind
    manifest: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Delete:
    """Succeeds if the object is gone already. A namesake is left alone."""

    target: Object


@dataclass(frozen=True, slots=True)
class Verify:
    """Reads the object afresh, and fails if it is gone, being deleted, or was made anew."""

    target: Object


Request = Write | Create | Delete | Verify


@dataclass(frozen=True, slots=True, eq=False)
class Bind:
    """The API server copies the annotations to the pod."""

    pod: Pod
    node_name: str
    annotations: Mapping[str, str] | None = None
