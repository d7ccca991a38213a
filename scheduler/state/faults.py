"""Keeps what may be wrong from letting a pod pass.

A kind that Berth may not read looks empty, and so does an index of it. An index that has failed
in a hook has missed a change. While that lasts, reading any of these raises Unavailable, which
fails the attempts that depend on it and no others.
"""

from collections.abc import Hashable, Iterator, Mapping
from inspect import ismethod
from typing import Any

from scheduler.model import Kind, Object
from scheduler.state.guard import Guard, PluginError, Unavailable
from scheduler.state.index import Index, Subscriber, follows_changes


class Faults:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self.subscribers: list[Subscriber] = []  # each after the indexes that it needs
        self.forbidden: dict[Kind, str] = {}  # each with why
        # By what the failed hook was told of; under None those that nothing can mend.
        self.failures: dict[Hashable, dict[Subscriber, PluginError]] = {}
        self.distrusted: dict[Subscriber, str] = {}  # each with why
        self._classes: dict[Subscriber, type[Subscriber]] = {}  # their own, while distrusted

    def forbid(self, kind: Kind, is_forbidden: bool) -> None:
        if is_forbidden and not kind.optional:
            resource = f"{kind.plural}.{kind.api_version.rpartition('/')[0]}".rstrip(".")
            self.forbidden[kind] = f"Berth is forbidden to list and watch {resource}"
        else:
            self.forbidden.pop(kind, None)
        self._review()

    def record(self, subject: Hashable, errors: dict[Subscriber, PluginError]) -> None:
        """In place of the earlier ones for this subject."""
        if errors:
            self.failures[subject] = errors
        else:
            self.failures.pop(subject, None)
        self._review()

    def check(self, kind: Kind) -> None:
        if kind in self.forbidden and not self._guard.is_notifying:
            raise Unavailable(self.forbidden[kind])

    def _review(self) -> None:
        failed = {
            each: f"an index cannot be trusted, since {error}"
            for errors in self.failures.values()
            for each, error in errors.items()
        }
        by_class: dict[type[Subscriber], str] = {}
        self.distrusted = {}
        for each in self.subscribers:
            own = each.__class__ = self._classes.pop(each, type(each))
            causes = [failed.get(each), *map(self.forbidden.get, own.watches)]
            causes += map(by_class.get, own.indexes)
            keeps_answers = isinstance(each, Index) or follows_changes(own)
            if keeps_answers and (why := next(filter(None, causes), None)):
                self.distrusted[each] = by_class[own] = why
                self._classes[each], each.__class__ = own, self._unreadable(own, why)

    def _unreadable(self, own: type[Subscriber], why: str) -> type[Subscriber]:
        """A plugin may keep its index in an attribute, so it is the index that must refuse."""
        base, guard = own.__mro__[own.__mro__.index(Subscriber) - 1], self._guard
        harmless = {*dir(base), "cluster", "args"}

        def read(self: Any, name: str) -> Any:
            value = own.__getattribute__(self, name)
            if guard.is_notifying or name in harmless or ismethod(value):
                return value
            raise Unavailable(why)

        return type(own.__name__, (own,), {"__slots__": (), "__getattribute__": read})


class CheckedObjects(Mapping[str, Object]):
    """The objects of a kind that may be forbidden."""

    def __init__(self, objects: Mapping[str, Object], kind: Kind, faults: Faults) -> None:
        self._objects, self._kind, self._faults = objects, kind, faults

    def __getitem__(self, key: str) -> Object:
        return self._checked()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._checked())

    def __len__(self) -> int:
        return len(self._checked())

    def _checked(self) -> Mapping[str, Object]:
        self._faults.check(self._kind)
        return self._objects
