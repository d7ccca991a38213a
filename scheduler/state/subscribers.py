"""Telling plugins and indexes of changes. One that fails does not stop the others.

It is not trusted again until the pod or object that it failed on has changed or gone. If it fails
on the going of one that it had taken in, it keeps an answer that nothing will ever correct.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from scheduler.model import Kind, Object, Pod
from scheduler.state.faults import Faults
from scheduler.state.guard import Guard, PluginError
from scheduler.state.index import CHANGE_HOOKS, Subscriber, overrides

if TYPE_CHECKING:
    from scheduler.state.holds import Hold

Hooks = list[Callable[..., Any]]
_OTHER_HOOKS = ("own_holds", "yielding_holds", "placeholder_found", "started")
Errors = dict[Subscriber, PluginError]


class Subscribers:
    def __init__(self, guard: Guard, faults: Faults) -> None:
        self._guard, self._faults = guard, faults
        self._hooks: dict[str, Hooks] = {name: [] for name in (*CHANGE_HOOKS, *_OTHER_HOOKS)}
        self._by_kind: dict[tuple[str, Kind], Hooks] = defaultdict(list)

    def add(self, subscriber: Subscriber) -> None:
        declared = type(subscriber)
        self._faults.subscribers.append(subscriber)
        for name, hooks in self._hooks.items():
            if overrides(declared, name):
                hooks.append(hook := getattr(subscriber, name))
                for kind in declared.watches:
                    self._by_kind[name, kind].append(hook)

    def pod_added(self, pod: Pod, node_name: str, hold: "Hold | None") -> None:
        if errors := self._guard.notify(self._hooks["pod_added"], pod, node_name):
            self._failed(pod.uid, errors)
        if hold and (errors := self._guard.notify(self._hooks["hold_added"], hold)):
            self._failed(pod.uid, errors)

    def pod_removed(self, pod: Pod, node_name: str, hold: "Hold | None") -> None:
        errors = self._guard.notify(self._hooks["hold_removed"], hold) if hold else None
        if more := self._guard.notify(self._hooks["pod_removed"], pod, node_name):
            errors = (errors or {}) | more
        if errors or pod.uid in self._faults.failures:
            self._gone(pod.uid, errors or {})

    def evicting(self, victim: Pod, rule: str | None) -> None:
        if errors := self._guard.notify(self._hooks["evicting"], victim, rule):
            self._failed(victim.uid, errors)

    def object_event(self, name: str, kind: Kind, old: Object | None, new: Object | None) -> None:
        """`name` is that of the hook."""
        if not (hooks := self._by_kind.get((name, kind))):
            return
        errors = self._guard.notify(hooks, old, new)
        if not (errors or self._faults.failures):
            return
        subject = name, kind, next(side.key for side in (new, old) if side)
        before, errors = self._faults.failures.get(subject, {}), errors or {}
        if new is None and (errors or before):
            self._gone(subject, errors)
        elif errors or before:
            # It may have stumbled on the old version, which it never took in.
            again = [getattr(each, name) for each in before if each in errors]
            errors = {each: error for each, error in errors.items() if each not in before}
            self._faults.record(subject, errors | (self._guard.notify(again, None, new) or {}))

    def keys_of_holds(self, name: str, pod: Pod) -> list[Hashable]:
        keys: list[Hashable] = []
        for hook in self._hooks[name]:
            keys += self._guard.call_or({}, getattr(hook, "__self__", hook), name, _keys, hook, pod)
        return keys

    def tell(self, name: str, *args: object) -> None:
        """For a hook that may try pods, so that an error leaves nothing half done."""
        for hook in self._hooks[name]:
            self._guard.call_or(None, getattr(hook, "__self__", hook), name, hook, *args)

    def _failed(self, subject: Hashable, errors: Errors) -> None:
        self._faults.record(subject, self._faults.failures.get(subject, {}) | errors)

    def _gone(self, subject: Hashable, errors: Errors) -> None:
        before = self._faults.failures.get(subject, {})
        self._faults.record(subject, {})
        if lasting := {each: error for each, error in errors.items() if each not in before}:
            self._failed(None, lasting)


def _keys(hook: Callable[[Pod], Any], pod: Pod) -> dict[Hashable, None]:
    return dict.fromkeys(hook(pod))
