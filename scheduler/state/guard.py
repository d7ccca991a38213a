"""The one guard around plugins' code, so that a mistake there is its own, and never silent.

| the code runs for               | by        | an error                                       |
| one pod's attempt               | `call`    | fails that attempt                             |
| the queue, a timer or an event  | `call_or` | is logged, and the safe default is the answer  |
| a change to the cluster         | `notify`  | is logged, and the caller learns who failed    |
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, TypeVar

from scheduler.state.work import TooCostly

T = TypeVar("T")
log = logging.getLogger(__name__)

_ERRORS = (Exception, SystemExit)
_ENGINE = ("scheduler.core.", "scheduler.state.", "scheduler.containers.")


class PluginError(Exception):
    def __init__(self, owner: object, hook: str, cause: BaseException) -> None:
        said = str(cause) if isinstance(cause, Unavailable) else f"{type(cause).__name__}: {cause}"
        super().__init__(f"plugin {_name_of(owner)} failed in {hook}: {said}")


class Unavailable(Exception):
    """A hook has read something whose answers cannot be trusted now."""


class Guard:
    def __init__(self) -> None:
        self.returned = 0  # shows that a long decision is still moving
        self.errors: Counter[str] = Counter()  # by plugin
        # Whether a change is being made or undone, which must not stop half way.
        self.is_notifying = False

    def call(self, owner: object, name: str, hook: Callable[..., T], *args: object) -> T:
        try:
            return hook(*args)
        except PluginError:  # of a plugin that this one has asked
            raise
        except _ERRORS as error:
            raise self._note(owner, name, error) from error
        finally:
            self.returned += 1

    def run(self, name: str, steps: Iterator[object]) -> None:
        """`call` for several plugins, at less cost. `steps` yields each before it asks it."""
        owner = None
        try:
            for owner in steps:  # noqa: B007
                self.returned += 1
        except PluginError:
            raise
        except _ERRORS as error:
            raise self._note(owner, name, error) from error

    def call_or(
        self, default: T, owner: object, name: str, hook: Callable[..., T], *args: object
    ) -> T:
        try:
            return self.call(owner, name, hook, *args)
        except (PluginError, TooCostly):
            return default

    def notify(
        self, hooks: Iterable[Callable[..., object]], *args: object
    ) -> dict[Any, PluginError] | None:
        """Returns the errors by the plugin or index that has the hook, if there are any."""
        was_notifying, self.is_notifying, failures = self.is_notifying, True, None
        for hook in hooks:
            try:
                hook(*args)
            except _ERRORS as error:
                owner, name = getattr(hook, "__self__", hook), getattr(hook, "__name__", "action")
                failures = (failures or {}) | {owner: self._note(owner, name, error)}
        self.is_notifying = was_notifying
        return failures

    def _note(self, owner: object, hook: str, cause: BaseException) -> PluginError:
        error, name = PluginError(owner, hook, cause), _name_of(owner)
        if not isinstance(cause, Unavailable):  # that was logged when it began
            count = self.errors[name] = self.errors[name] + 1
            if count <= 20 or count.bit_count() == 1:  # or it could flood the log
                log.error("%s (its error number %d)", error, count, exc_info=cause)
        return error


def interrupt(frame: FrameType | None) -> None:
    """For a signal handler: fails the hook that is running, unless it is changing the state."""
    while frame and frame.f_globals is not globals():
        if frame.f_globals.get("__name__", "").startswith(_ENGINE):
            return
        frame = frame.f_back
    if frame and frame.f_code in (each.__code__ for each in (Guard.call, Guard.run, Guard.notify)):
        raise TimeoutError("it did not return, and was interrupted")


def _name_of(owner: object) -> str:
    """A function is known by the class in which it was written."""
    function = getattr(owner, "func", owner)  # of a partial
    path = getattr(function, "__qualname__", type(owner).__name__).split(".")
    return str(next((part for part in reversed(path) if part[:1].isupper()), path[0]))
