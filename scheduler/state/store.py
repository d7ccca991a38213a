"""The objects of every kind: as the API server last reported them, or as Berth assumes them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from scheduler.model import Kind, Object
from scheduler.model.wire import recency


@dataclass(slots=True)
class _Assumption:
    watched: Object | None  # what it hides
    pins: int = 0  # reservations and writes that rely on it
    written: str = ""  # the version that Berth's latest write made

    @property
    def is_needed(self) -> bool:
        """Until the watch has shown Berth's last write, it would show a state that is past."""
        return bool(self.pins) or recency(self.written) > recency(
            self.watched.version if self.watched else ""
        )


class Store:
    def __init__(
        self,
        on_change: Callable[[Object | None, Object | None], None],
        on_undo: Callable[[Callable[[], object]], None],
    ) -> None:
        self._on_change, self._on_undo = on_change, on_undo
        self.objects: dict[Kind, dict[str, Object]] = {}  # by kind and key
        self._assumed: dict[tuple[Kind, str], _Assumption] = {}

    def watched(self, kind: Kind, key: str) -> Object | None:
        if self._assumed and (assumption := self._assumed.get((kind, key))):
            return assumption.watched
        return self.objects[kind].get(key)

    def all_watched(self, kind: Kind) -> Iterable[Object]:
        hidden = {key: each.watched for (of, key), each in self._assumed.items() if of is kind}
        return filter(None, (self.objects[kind] | hidden).values())

    def is_assumed(self, item: Object) -> bool:
        return (type(item), item.key) in self._assumed

    def watch(self, kind: Kind, key: str, item: Object | None) -> None:
        """What the server reports; None for a deletion."""
        if self._assumed and (assumption := self._assumed.get((kind, key))):
            assumption.watched = item
            if item and assumption.is_needed:
                return
            del self._assumed[kind, key]
        self._show(kind, key, item)

    def assume(self, kind: Kind, key: str, item: Object | None) -> None:
        assumption = self._assumed.get((kind, key)) or _Assumption(self.objects[kind].get(key))
        self._change(kind, key, item, assumption)

    def suppose(self, kind: Kind, key: str, item: Object | None) -> None:
        """`watch`, for a trial."""
        self._change(kind, key, item, None)

    def retract(self, kind: Kind, key: str) -> None:
        if assumption := self._assumed.get((kind, key)):
            self._change(kind, key, assumption.watched, None)

    def pin(self, item: Object) -> Callable[[], None]:
        """Keeps the assumption, whatever the watch shows, until the result is called."""
        kind, key = type(item), item.key
        assumption = self._assumed.get((kind, key)) or _Assumption(None)
        assumption.pins += 1

        def unpin() -> None:
            assumption.pins -= 1
            if self._assumed.get((kind, key)) is assumption and not assumption.is_needed:
                self.retract(kind, key)

        return unpin

    def written(self, item: Object, version: str) -> None:
        if assumption := self._assumed.get((type(item), item.key)):
            assumption.written = version

    def _change(
        self, kind: Kind, key: str, item: Object | None, assumption: _Assumption | None
    ) -> None:
        before = self.objects[kind].get(key), self._assumed.pop((kind, key), None)
        if assumption:
            self._assumed[kind, key] = assumption
        self._show(kind, key, item)
        self._on_undo(lambda: self._change(kind, key, *before))

    def _show(self, kind: Kind, key: str, item: Object | None) -> None:
        objects = self.objects[kind]
        old = objects.get(key)
        if item is old:
            return
        if item is None:
            del objects[key]
        else:
            objects[key] = item
        self._on_change(old, item)
