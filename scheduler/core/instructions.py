"""What the engine asks of its driver. Each says which of the engine's methods takes the answer."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from msgspec import Struct

from scheduler.framework.answers import Bind, Create, Delete, Preemption, Request, Verify, Write
from scheduler.model import Kind, Object, Pod, PodGroup
from scheduler.model.groups import GroupStatus


class BindOutcome(StrEnum):
    """How a try of a Bind failed.

    Ask `start_bind` before each, and call `bind_answered` if it fails.
    """

    NOT_APPLIED = auto()  # the server never got it, or turned it away unread
    FAILED = auto()  # it is over, and may have been applied all the same
    NO_ANSWER = auto()  # it may yet be applied
    CONFLICT = auto()
    REFUSED = auto()


class BindStep(Enum):
    """What follows a try."""

    STOP = auto()
    REFUSED = auto()  # for certain, and the room is free again
    RETRY = auto()
    READ_POD = auto()  # and call `bind_checked`


@dataclass(frozen=True, slots=True, eq=False)
class Send:
    """Make a plugin's request until the server answers it, and call `answered`."""

    pod: Pod  # for whose sake
    request: Request
    version: str = ""  # for a Write: the one to send


@dataclass(frozen=True, slots=True)
class Status:
    """Without a reason, PodScheduled stays as it is."""

    reason: str = ""
    message: str = ""
    nominated_node: str = ""

    def is_shown_by(self, pod: Pod) -> bool:
        shown = pod.unscheduled
        said = not self.reason or (
            shown and (shown.reason, shown.message) == (self.reason, self.message)
        )
        return bool(said) and pod.nominated_node == self.nominated_node


@dataclass(frozen=True, slots=True)
class ShowStatus:
    """Patch this version of the pod. It is asked again if a later version shows anything else."""

    pod: Pod
    status: Status


@dataclass(frozen=True, slots=True)
class ShowGroupStatus:
    group: PodGroup
    status: GroupStatus


class Reference(Struct, frozen=True):
    """Names an object without keeping it in memory."""

    kind: Kind
    namespace: str
    name: str
    uid: str

    @classmethod
    def to(cls, item: Object) -> "Reference":
        return cls(type(item), item.namespace, item.name, item.uid)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class RecordEvent(Struct, frozen=True):
    regarding: Reference
    scheduler: str
    reason: str
    note: str
    action: str = "Scheduling"
    warning: bool = True
    once: bool = False  # for this object and reason, even across restarts


@dataclass(frozen=True, slots=True, eq=False)
class Evict:
    """While `may_evict`, remove the victim. Then call `evicted` or `eviction_failed`."""

    victim: Pod
    preemptor: Pod
    plan: Preemption


@dataclass(frozen=True, slots=True)
class CheckNodeGone:
    """Read the node afresh and call `node_checked`."""

    node_name: str


@dataclass(frozen=True, slots=True)
class DeleteStranded:
    """Delete this version of the pod at once; if `node_absent`, only after a fresh read agrees."""

    pod: Pod
    node_absent: bool


@dataclass(frozen=True, slots=True, eq=False)
class CallExtenders:
    """Ask the extenders about these nodes and call `extenders_answered`."""

    pod: Pod
    node_names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SyncPlaceholder:
    """Make the server agree with `placeholders.wanted` on this name, and call its `written`."""

    name: str
    tenant: str  # the namespace for whose sake it is
    is_urgent: bool  # if not, it gives way to binds


Instruction = (
    Bind
    | SyncPlaceholder
    | Send
    | ShowStatus
    | ShowGroupStatus
    | RecordEvent
    | Evict
    | CheckNodeGone
    | DeleteStranded
    | CallExtenders
)


def describe(request: Request) -> str:
    """For an error message."""
    if isinstance(request, Create):
        return f"creating a {request.kind.kind}"
    doing = {Write: "writing to", Delete: "deleting", Verify: "checking"}[type(request)]
    return f"{doing} {request.target.kind} {request.target.key}"
