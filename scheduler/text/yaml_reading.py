"""YAML as Kubernetes reads it, within limits."""

import base64
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from scheduler.errors import UserError

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 100  # or a few aliases of one long text could fill the memory

Note = Callable[[str], None]

_TAG = "tag:yaml.org,2002:"
_TYPED = {f"{_TAG}{name}" for name in ("bool", "int", "float", "null")}
_MERGE = object()  # the key <<, unless it is quoted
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


def repeated_key(key: str) -> str:
    return f"the key {key} comes twice"


def yaml_documents(
    text: str, source: str, first_line: int = 1, note: Note | None = None
) -> Iterator["Parsed"]:
    """Each document that is not empty. Keys are always text, and so are dates.

    A key that comes twice is an error, unless there is a `note` to tell: then the last one counts.
    """

    def repeated(key: str) -> None:
        advice = "is a --- missing, or an indent?"
        if note is None:
            raise ValueError(f"{repeated_key(key)}; {advice}")
        note(f"{source}:{line}: {repeated_key(key)}, and the last one counts; {advice}")

    builder, line = _Builder(repeated), first_line
    try:
        for event in yaml.parse(text, _Parser):
            line = first_line + event.start_mark.line if event.start_mark else line
            if isinstance(event, yaml.DocumentEndEvent):
                if builder.root.value is not None:
                    yield builder.root._replace(lines=builder.lines)
                builder = _Builder(repeated, builder.aliased)
            else:
                builder.take(event, line)
    except yaml.MarkedYAMLError as error:
        line = first_line + error.problem_mark.line if error.problem_mark else line
        cause = " ".join(filter(None, (error.problem, error.context)))
        raise UserError(f"{source}:{line}: {cause}{_hint(text, line - first_line)}") from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.count("\n", 0, max(text.find(chr(error.character)), 0))
        raise UserError(f"{source}:{line}: {error.reason}") from None
    except ValueError as error:
        raise UserError(f"{source}:{line}: {error}{_hint(text, line - first_line)}") from None


class Parsed(NamedTuple):
    value: Any
    line: int
    lines: dict[int, int]  # where each list and mapping starts, by its id()


def _hint(text: str, line_index: int) -> str:
    *_, before, culprit = ["", *text.split("\n", line_index + 1)[: line_index + 1]]
    if "{{" in culprit:
        return "; render a Helm template first, with `helm template`"
    if culprit.startswith("```"):
        return "; remove the Markdown fence"
    if "\xa0" in culprit + before:
        return "; a no-break space, on this line or the one before, is no space to YAML"
    return "; YAML is indented with spaces, not tabs" if culprit.lstrip(" ")[:1] == "\t" else ""


class _Open:
    """A list or mapping whose end has not come yet."""

    def __init__(self, value: Any, anchor: str | None, count: int) -> None:
        self.value = value
        self.anchor = anchor
        self.count_before = count
        self.key: object = None
        self.own_keys: set[str] = set()

    @property
    def wants_key(self) -> bool:
        return self.key is None and isinstance(self.value, dict)


class _Builder:
    """Builds from events, since PyYAML's own loader recurses and expands aliases without limit."""

    def __init__(self, repeated: Callable[[str], None], aliased: int = 0) -> None:
        self._repeated = repeated
        self.root = Parsed(None, 0, {})
        self.lines: dict[int, int] = {}
        self.aliased = aliased
        self._count = 0
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int]] = {}

    def take(self, event: yaml.Event, line: int) -> None:
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            if value == "<<" and event.implicit[0] and self._open and self._open[-1].wants_key:
                self._open[-1].key = _MERGE
                return
            weight = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            if event.anchor:
                self._anchors[event.anchor] = (value, weight)
            self._count += weight
            self._place(value, line)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) >= MAX_DEPTH:
                raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
            collection: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self.lines[id(collection)] = line
            self._open.append(_Open(collection, event.anchor, self._count))
            self._count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self._open.pop()
            if closed.anchor:
                self._anchors[closed.anchor] = (closed.value, self._count - closed.count_before)
            self._place(closed.value, self.lines[id(closed.value)])
        elif isinstance(event, yaml.AliasEvent):
            self._place(self._expand(str(event.anchor)), line)

    def _expand(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise ValueError(f"the alias *{anchor} has no anchor before it")
        value, size = self._anchors[anchor]
        self._count += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise ValueError(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        return value

    def _place(self, value: Any, line: int) -> None:
        if not self._open:
            self.root = Parsed(value, line, {})
            return
        parent = self._open[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is None:
            if value is None or isinstance(value, list | dict):
                raise ValueError("a key must be text")
            parent.key = key = value if isinstance(value, str) else json.dumps(value)
            if key in parent.own_keys:
                self._repeated(key)
            parent.own_keys.add(key)
        else:
            if parent.key is _MERGE:
                self._merge(parent, value if isinstance(value, list) else [value])
            else:
                parent.value[parent.key] = value
            parent.key = None

    def _merge(self, parent: _Open, others: list[Any]) -> None:
        """Against YAML's own rules, Kubernetes lets << replace the keys that stand before it."""
        for other in reversed(others):
            if not isinstance(other, dict):
                raise ValueError("<< merges only mappings")
            for key in sorted(parent.own_keys & other.keys()):
                self._repeated(key)
            parent.value.update(other)


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag is None:
        return plain_value(event.value) if event.implicit[0] else event.value
    if event.tag == f"{_TAG}binary":
        return base64.b64decode(event.value).decode(errors="replace")
    return plain_value(event.value) if event.tag in _TYPED else event.value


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
