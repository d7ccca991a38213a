"""Calling plugins' hooks through the guard, and checking what they answer."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from scheduler.framework.answers import Create, Request
from scheduler.framework.plugin import Plugin
from scheduler.model import Object
from scheduler.state.handle import state_behind

T = TypeVar("T")


def call(plugin: Plugin, hook: Callable[..., T], *args: object) -> T:
    return state_behind(plugin.cluster).guard.call(plugin, hook.__name__, hook, *args)


def call_or(default: T, plugin: Plugin, hook: Callable[..., T], *args: object) -> T:
    """For hooks that run outside any one pod's attempt, which a failure must not stop."""
    return state_behind(plugin.cluster).guard.call_or(default, plugin, hook.__name__, hook, *args)


def requests_of(
    plugin: Plugin, hook: Callable[..., Iterable[Request]], *args: object
) -> list[Request]:
    return state_behind(plugin.cluster).guard.call(
        plugin, hook.__name__, lambda: checked_requests(hook(*args))
    )


def checked_requests(requests: Iterable[Request] | None) -> list[Request]:
    listed = list(requests or ())
    for request in listed:
        if not isinstance(request, Request):
            raise TypeError("it must return Write instructions, or Create, Delete or Verify")
        if isinstance(request, Create):
            if not request.manifest.get("metadata", {}).get("name"):
                raise ValueError("the manifest to create needs a metadata.name")
        elif not isinstance(request.target, Object):
            raise TypeError(f"a request's target must be an object, not {request.target!r}")
    return listed
