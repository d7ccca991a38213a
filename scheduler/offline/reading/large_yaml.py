"""A quick way through the one List that `kubectl get -o yaml` writes.

yaml-rs is ten times as fast as `scheduler.text`, but has the rules of YAML 1.2. So it gets only the
items that it is sure to read alike, and `scheduler.text` decides which those are.
"""

import functools
import re
from collections.abc import Iterator

import msgspec
import yaml_rs
from msgspec import Raw

from scheduler.text.yaml_reading import MAX_DEPTH, Note, plain_value, yaml_documents

_START = "apiVersion: v1\nitems:\n- "
_ITEM_BREAK = re.compile(r"\n(?=[^ \n])")
_ENDING = re.compile(r"kind: List\n(metadata:.*\n( .*\n)*)?\s*")
_TOO_DEEP = re.compile(rf"\n[ \t?:-]{{{MAX_DEPTH}}}")  # yaml-rs would overflow its stack
_TAG = re.compile(r"!(?<=[\s\[{,]!)(?!=)")
_OLD_LINE_BREAKS = "\x85\u2028\u2029"  # in YAML 1.1 only
_PUNCTUATION = str.maketrans("[]{},:", " " * 6)
# The words that either set of rules might not take for text.
_TYPED = re.compile(r"[-+.0-9][-+.\w]*|[a-z]{1,8}|~", re.IGNORECASE)
_NO_ALIASES = yaml_rs.AliasLimits(max_total_replayed_events=1)


def list_items(text: str) -> list[str] | None:
    """The text of each item, if this is one List just as kubectl writes it."""
    body, _, ending = text.rpartition("\nkind: List\n")
    if not body.startswith(_START) or not _ENDING.fullmatch(f"kind: List\n{ending}"):
        return None
    items = _ITEM_BREAK.split(body)[2:]
    return [f"{item}\n" for item in items] if all(item[:2] == "- " for item in items) else None


def parse_items(items: list[str], source: str, note: Note) -> Iterator[tuple[Raw, int]]:
    """Each item as a JSON array of one, and its line."""
    line = _START.count("\n") + 1
    for item in items:
        quick = _parse_quickly(item)
        careful = yaml_documents(item, source, line, note)
        yield Raw(quick or msgspec.json.encode(next(careful).value)), line
        line += item.count("\n")


def _parse_quickly(item: str) -> bytes | None:
    if (
        _TOO_DEEP.search(f"\n{item}")
        or _TAG.search(item)
        or any(it in item for it in _OLD_LINE_BREAKS)
    ):
        return None
    for word in filter(_is_disputed, set(item.translate(_PUNCTUATION).split())):
        if _stands_alone(word, item):
            return None
    try:
        value = yaml_rs.loads(item, parse_datetime=False, alias_limits=_NO_ALIASES)
        return msgspec.json.encode(value)
    except (ValueError, TypeError):
        return None  # the careful reader either manages, or says where the fault is


@functools.lru_cache(maxsize=4096)
def _is_disputed(word: str) -> bool:
    if word == "-" or not _TYPED.fullmatch(word):
        return word == "<<"
    try:
        theirs = yaml_rs.loads(f"- {word}", parse_datetime=False)
    except ValueError:
        return True
    return repr(theirs) != repr([plain_value(word)])


def _stands_alone(word: str, item: str) -> bool:
    """Whether it may be a whole key or value, and not just a word in a sentence."""
    escaped = re.escape(word)
    return bool(re.search(rf"{escaped}(?<=[\s\[{{,:]{escaped})[ \t]*[\n#,:\]}}]", item))
