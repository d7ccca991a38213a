"""Kinds that a plugin declares for itself, such as a storage vendor's custom resources."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Self

import msgspec
from msgspec import Raw

from scheduler.model.wire import Object, metadata_of, shared_labels, text_map

# The names to keep, each with the selection from its value or None for all of it.
Selection = dict[str, "Selection | None"]


class Resource(Object, frozen=True):
    """A subclass sets `api_version` and `plural`. Its name is the kind's, unless it sets `kind`."""

    is_custom = True
    fields: ClassVar[tuple[str, ...]] = ("spec", "status")

    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    content: Mapping[str, Any]  # only what `fields` names

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" not in vars(cls) and ("plural" in vars(cls) or not hasattr(cls, "plural")):
            cls.kind = cls.__name__

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        meta = metadata_of(raw)
        labels = shared_labels(bytes(meta.labels))[1]
        content = select(msgspec.json.decode(raw), selection(tuple(cls.fields)))
        return cls(*meta.identity(), labels, text_map(meta.annotations), content)

    def get(self, path: str, default: Any = None) -> Any:
        """The value at a dotted path such as `spec.nodeName`."""
        value: Any = self.content
        for name in path.split("."):
            value = value.get(name) if isinstance(value, Mapping) else None
        return default if value is None else value


@lru_cache(maxsize=256)
def selection(paths: tuple[str, ...]) -> Selection:
    tails: dict[str, list[str]] = {}
    for path in paths:
        name, _, tail = path.partition(".")
        tails.setdefault(name, []).append(tail)
    return {name: selection(tuple(rest)) if all(rest) else None for name, rest in tails.items()}


def select(value: Any, kept: Selection | None) -> Any:
    if kept is None:
        return value
    if isinstance(value, list):
        return [select(item, kept) for item in value]
    if not isinstance(value, dict):
        return None
    return {name: select(part, kept[name]) for name, part in value.items() if name in kept}
