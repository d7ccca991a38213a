"""YAML as Kubernetes reads it, within limits.

What `no` or `0644` means to Kubernetes hangs on whether it is quoted, and no library's loader has
its rules. So values are built here from libyaml's events, which also give their lines.
"""

import base64
import json
import math
import re
from collections.abc import Callable, Iterator, Sized
from typing import Any, NamedTuple

import yaml
from yaml import MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from scheduler.errors import UserError

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 100  # or a few aliases of one long text could fill the memory

Note = Callable[[str], None]
Pack = Callable[[Any, int], Any]  # gets a value and its line

_TAG = "tag:yaml.org,2002:"
_TYPED = {f"{_TAG}{name}" for name in ("bool", "int", "float", "null")}
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("true yes y on", True), ("false no n off", False), ("null ~ ", None))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(
    r"[-+]?(?:0o?[0-7]{1,22}|0x[0-9a-f]{1,16}|0b[01]{1,64}|0|[1-9][0-9]{0,18})", re.I
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


class Parsed(NamedTuple):
    value: Any
    line: int


def yaml_documents(
    text: str, source: str, note: Note | None = None, pack: Pack | None = None
) -> Iterator[Parsed]:
    """Each document that is not empty. Keys are always text, and so are dates.

    A key that comes twice is an error, unless there is a `note` to tell: then the last one counts.
    Each of a document's `items` goes through `pack` once it is read, since a List may be huge.
    """

    def repeated(key: str, line: int) -> None:
        twice, advice = f"the key {key} comes twice", "is a --- missing, or an indent?"
        if note is None:
            raise _Fault(f"{twice}; {advice}", line)
        note(f"{source}:{line}: {twice}, and the last one counts; {advice}")

    try:
        yield from _Reader(text, repeated, pack).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = " ".join(filter(None, (error.problem, error.context)))
        raise UserError(f"{source}:{line}: {cause}{_hint(text, line - 1)}") from None
    except yaml.reader.ReaderError as error:
        line = 1 + text.count("\n", 0, max(text.find(chr(error.character)), 0))
        raise UserError(f"{source}:{line}: {error.reason}") from None
    except _Fault as error:
        cause, line = error.args
        raise UserError(f"{source}:{line}: {cause}{_hint(text, line - 1)}") from None


def _hint(text: str, line_index: int) -> str:
    *_, before, culprit = ["", *text.split("\n", line_index + 1)[: line_index + 1]]
    if "{{" in culprit:
        return "; render a Helm template first, with `helm template`"
    if culprit.startswith("```"):
        return "; remove the Markdown fence"
    if any(line.lstrip().startswith("//") for line in (before, culprit)):
        return "; neither JSON nor YAML has comments that start with //"
    if "\xa0" in culprit + before:
        return "; a no-break space, on this line or the one before, is no space to YAML"
    return "; YAML is indented with spaces, not tabs" if culprit.lstrip(" ")[:1] == "\t" else ""


class _Fault(Exception):
    """With a cause and a line."""


class _Reader:
    def __init__(self, text: str, repeated: Callable[[str, int], None], pack: Pack | None) -> None:
        self._next: Callable[[], Any] = _Parser(text).get_event
        self._repeated, self._pack = repeated, pack
        self._anchors: dict[str, Any] = {}
        self._aliased = 0

    def documents(self) -> Iterator[Parsed]:
        while event := self._next():
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                value = self._value(event, 0)
                self._next()  # its end, where a fault may yet show
                if value is not None:
                    yield Parsed(value, _line(event))

    def _value(self, event: Any, depth: int, pack: Pack | None = None) -> Any:
        kind = type(event)
        if kind is ScalarEvent:
            value = _tagged(event) if event.tag else event.value
            if not event.tag and event.implicit[0]:
                value = plain_value(value)
        elif kind is yaml.AliasEvent:
            return self._expand(event)
        elif depth >= MAX_DEPTH:
            raise _Fault(f"nested more than {MAX_DEPTH} levels deep", _line(event))
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(inner := self._next()) is not SequenceEndEvent:
                item = self._value(inner, depth + 1)
                value.append(pack(item, _line(inner)) if pack else item)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        merged: set[str] = set()  # the keys that only a << has given
        next_event, value_of = self._next, self._value
        while type(event := next_event()) is not MappingEndEvent:
            if type(key := value_of(event, depth)) is not str:
                if key is None or isinstance(key, list | dict):
                    raise _Fault("a key must be text", _line(event))
                key = json.dumps(key)
            if key == "<<" and type(event) is ScalarEvent and event.implicit[0]:
                merged = self._merge(value_of(next_event(), depth), found, merged, _line(event))
                continue
            if key in found:
                if key not in merged:
                    self._repeated(key, _line(event))
                merged.discard(key)
            pack = self._pack if depth == 1 and key == "items" else None
            found[key] = value_of(next_event(), depth, pack)
        return found

    def _merge(self, given: Any, into: dict[str, Any], merged: set[str], line: int) -> set[str]:
        """Against YAML's own rules, Kubernetes lets << replace the keys that stand before it."""
        own = into.keys() - merged
        for other in reversed(given if isinstance(given, list) else [given]):
            if not isinstance(other, dict):
                raise _Fault("<< merges only mappings", line)
            for key in sorted(own & other.keys()):
                self._repeated(key, line)
            into.update(other)
        return into.keys() - own

    def _expand(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _Fault(f"the alias *{event.anchor} has no anchor before it", _line(event))
        uncounted = [self._anchors[event.anchor]]
        while uncounted:
            value = uncounted.pop()
            self._aliased += 1
            if isinstance(value, list | dict):
                uncounted += [*value, *value.values()] if isinstance(value, dict) else value
            elif isinstance(value, Sized):
                self._aliased += len(value) // _CHARACTERS_PER_VALUE
            if self._aliased > MAX_ALIASED_VALUES:
                why = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values"
                raise _Fault(why, _line(event))
        return self._anchors[event.anchor]


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _tagged(event: ScalarEvent) -> Any:
    if event.tag != f"{_TAG}binary":
        return plain_value(event.value) if event.tag in _TYPED else event.value
    try:
        return base64.b64decode(event.value).decode(errors="replace")
    except ValueError as error:
        raise _Fault(str(error), _line(event)) from None


def plain_value(text: str) -> Any:
    """What a word without quotes stands for."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text if text[0] == "." else text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.match(r"[-+]?0[0-7]", digits) else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text
