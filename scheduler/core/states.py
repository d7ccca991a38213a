"""A pending pod's states, and the only moves between them."""

from enum import StrEnum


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
NEXT = {(old, trigger): new for trigger, (olds, new) in TRANSITIONS.items() for old in olds}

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
