"""A pending pod's life: its states, and the only moves between them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from scheduler.core.instructions import Status
from scheduler.core.observer import Observer
from scheduler.core.queue.timing import Timing
from scheduler.framework.answers import Cause, Preemption
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile
from scheduler.model import Pod
from scheduler.state.events import Event, Invitation
from scheduler.state.timers import Timers

if TYPE_CHECKING:
    from scheduler.core.gang.membership import Group


class State(StrEnum):
    NEW = "new"
    GATED = "gated"
    ACTIVE = "active"
    AWAITING_EXTENDER = "awaiting extender"
    UNSCHEDULABLE = "unschedulable"
    BACKOFF = "backoff"
    ERROR_BACKOFF = "error backoff"  # no event ends it early
    PRE_BIND = "pre-bind"
    AWAITING_GROUP = "awaiting group"
    BIND_QUEUED = "bind queued"
    BIND_SENT = "bind sent"
    BIND_UNKNOWN = "bind unknown"
    DONE = "done"


class Trigger(StrEnum):
    ENQUEUE = "enqueue"
    GATE = "gate"
    CALL_EXTENDERS = "call extenders"
    REFUSE = "refuse"
    BACK_OFF = "back off"
    FAIL = "fail"
    RESERVE = "reserve"
    READY = "ready"
    BIND = "bind"
    LOSE_PLACE = "lose place"
    SEND = "send"
    NOT_APPLIED = "not applied"
    NO_ANSWER = "no answer"
    BIND_REFUSED = "bind refused"
    END = "end"


# A member of a group is tried with the others, from wherever it waits.
_TRIED = (State.ACTIVE, State.UNSCHEDULABLE, State.BACKOFF)
_QUEUED = (State.NEW, State.GATED, *_TRIED, State.AWAITING_EXTENDER, State.ERROR_BACKOFF)
_PREPARING = (State.PRE_BIND, State.AWAITING_GROUP)
_IN_FLIGHT = (State.BIND_SENT, State.BIND_UNKNOWN)

TRANSITIONS: dict[Trigger, tuple[tuple[State, ...], State]] = {
    Trigger.ENQUEUE: (_QUEUED, State.ACTIVE),
    Trigger.GATE: (_QUEUED, State.GATED),
    Trigger.CALL_EXTENDERS: (_TRIED, State.AWAITING_EXTENDER),
    Trigger.REFUSE: (_TRIED, State.UNSCHEDULABLE),
    Trigger.BACK_OFF: (_TRIED, State.BACKOFF),
    Trigger.FAIL: ((*_QUEUED, *_PREPARING), State.ERROR_BACKOFF),
    Trigger.RESERVE: (_TRIED, State.PRE_BIND),
    Trigger.READY: ((State.PRE_BIND,), State.AWAITING_GROUP),
    Trigger.BIND: (_PREPARING, State.BIND_QUEUED),
    Trigger.LOSE_PLACE: ((*_PREPARING, State.BIND_QUEUED), State.BACKOFF),
    Trigger.SEND: ((State.BIND_QUEUED,), State.BIND_SENT),
    Trigger.NOT_APPLIED: ((State.BIND_SENT,), State.BIND_QUEUED),
    Trigger.NO_ANSWER: (_IN_FLIGHT, State.BIND_UNKNOWN),
    Trigger.BIND_REFUSED: (_IN_FLIGHT, State.ERROR_BACKOFF),
    Trigger.END: ((*_QUEUED, *_PREPARING, State.BIND_QUEUED, *_IN_FLIGHT), State.DONE),
}
_NEXT = {(old, trigger): new for trigger, (olds, new) in TRANSITIONS.items() for old in olds}

PREPARING = frozenset(_PREPARING)  # it has a node, which can still be taken back
IN_FLIGHT = frozenset(_IN_FLIGHT)  # its bind may have landed
BINDING = IN_FLIGHT | {State.BIND_QUEUED}
RESERVED = PREPARING | BINDING
# The queue that a state counts in, by its name in kube-scheduler's metrics.
QUEUE_NAMES = {
    State.ACTIVE: "active",
    State.BACKOFF: "backoff",
    State.ERROR_BACKOFF: "backoff",
    State.UNSCHEDULABLE: "unschedulable",
    State.GATED: "gated",
}


@dataclass(eq=False, slots=True)
class QueuedPod:
    """One pod that is Berth's to schedule."""

    pod: Pod
    profile: Profile
    arrival: int
    since: float
    group: "Group | None" = None
    invitation: Invitation | None = None  # if it is another scheduler's pod
    timing: Timing = field(default_factory=Timing)
    state: State = State.NEW
    rank: tuple[float, ...] = ()
    attempts: int = 0
    failures: int = 0
    backoff_ends: float = 0.0
    heard: int = 0  # when it was last tried or told of an event, among the serials of placed pods
    has_lost_a_place: bool = False
    swept: bool = False
    deadline_warned: bool = False
    status: Status | None = None
    held_by: tuple[str, ...] = ()  # rules
    causes: frozenset[Cause] = frozenset()  # of its last refusal
    plan: Preemption | None = None
    topics: list[tuple[type[Event], Hashable, Plugin | None]] = field(default_factory=list)

    @property
    def is_prebound(self) -> bool:
        """It named its own node, and only what `pre_bind` does for it is Berth's business."""
        return bool(self.pod.node_name)


Listener = Callable[[QueuedPod, State], None]  # told the state that the pod has left


class IllegalMove(Exception):
    pass


class Lifecycle:
    """The only writer of a pod's state and of its timer."""

    def __init__(self, timers: Timers, observer: Observer) -> None:
        self._timers, self._observer = timers, observer
        self.pods: dict[str, QueuedPod] = {}  # by UID
        self._listeners: dict[State, list[Listener]] = {state: [] for state in State}

    def listen(self, listener: Listener, entering: Iterable[State] = State) -> None:
        for state in entering:
            self._listeners[state].append(listener)

    def move(self, queued: QueuedPod, trigger: Trigger, cause: str | None = None) -> None:
        """Cancels the pod's timer. `cause` is for the metric of pods that enter a queue."""
        old = queued.state
        new = _NEXT.get((old, trigger))
        if new is None:
            raise IllegalMove(f"pod {queued.pod.key}: no {trigger} in the state {old}")
        queued.state = new
        self._timers.cancel(queued)
        if trigger is Trigger.END:
            del self.pods[queued.pod.uid]
        for listener in self._listeners[new]:
            listener(queued, old)
        if queued.group:
            queued.group.moved(queued, old)
        if cause:
            queued.swept = cause == "UnschedulableTimeout"
            self._observer.queued(QUEUE_NAMES[new], cause)

    def set_timer(self, queued: QueuedPod, when: float, action: Callable[[], None]) -> None:
        self._timers.set(queued, when, action)
