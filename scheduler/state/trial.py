"""The undo log."""

from collections.abc import Callable

from scheduler.state.events import Event
from scheduler.state.guard import Guard


class Trial:
    """Changes made within it are undone on leaving, with their events, unless it is kept."""

    __slots__ = ("_events", "_events_before", "_guard", "_kept", "_log", "_open", "is_undoing")

    def __init__(self, open_trials: list["Trial"], events: list[Event], guard: Guard) -> None:
        self._open, self._events, self._guard = open_trials, events, guard
        self._events_before = len(events)
        self._log: list[Callable[[], object]] = []
        self._kept = self.is_undoing = False

    def __enter__(self) -> "Trial":
        self._open.append(self)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is not None or not self._kept:
            self.back_to((0, self._events_before))
        self._open.pop()
        if self._open:
            self._open[-1]._log += self._log

    def keep(self) -> None:
        self._kept = True

    def on_undo(self, undo: Callable[[], object]) -> None:
        self._log.append(undo)

    def mark(self) -> tuple[int, int]:
        return len(self._log), len(self._events)

    def back_to(self, mark: tuple[int, int]) -> None:
        self.is_undoing = True
        self._guard.notify(reversed(self._log[mark[0] :]))
        self.is_undoing = False
        del self._log[mark[0] :]  # with whatever the undoing itself has logged
        del self._events[mark[1] :]
