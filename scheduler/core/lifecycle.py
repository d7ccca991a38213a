"""Moves pending pods from state to state, and tells those who follow that."""

from collections.abc import Callable, Iterable

from scheduler.core.observer import Observer
from scheduler.core.queued import QueuedPod
from scheduler.core.states import NEXT, QUEUE_NAMES, State, Trigger
from scheduler.state.timers import Timers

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
        new = NEXT.get((old, trigger))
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
