"""Methods of strings. Positions count code points, as Python's do."""

from typing import Any

from scheduler.plugins.devices.cel.functions import define
from scheduler.plugins.devices.cel.values import CelError, charge, no_overload

# Unicode's white space. Python would strip four control characters as well.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_SPACES += "".join(map(chr, range(0x2000, 0x200B)))
_ESCAPES = {ord(c): f"\\{e}" for c, e in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
_CHARACTERS_PER_STEP = 20


def quote(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    if not 0 <= start <= end <= len(text):
        raise CelError(f"index out of range: {start if not 0 <= start <= end else end}")
    return text[start:end]


def _searchable(text: str, part: str, offset: int) -> int:
    if offset < 0:
        raise CelError(f"index out of range: {offset}")
    charge(len(text) * len(part) / 1000)
    return min(offset, len(text))


def _index_of(text: str, part: str, offset: int = 0) -> int:
    return text.find(part, _searchable(text, part, offset))


def _last_index_of(text: str, part: str, offset: int | None = None) -> int:
    latest = _searchable(text, part, len(text) if offset is None else offset)
    if part and offset is not None and offset >= len(text):
        return -1
    return text.rfind(part, 0, latest + len(part))


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    found = text.count(old) if count < 0 else min(text.count(old), count)
    charge(found * len(new) / _CHARACTERS_PER_STEP)
    return text.replace(old, new, found)


def _split(text: str, separator: str, count: int = -1) -> list[str]:
    """Into at most `count` parts, of which the last is the rest."""
    charge(text.count(separator) / 2)
    if count == 0:
        return []
    if separator:
        return text.split(separator, max(count - 1, -1))
    return [*text[: count - 1], text[count - 1 :]] if 0 < count < len(text) else list(text)


def _join(texts: list[Any], separator: str = "") -> str:
    if any(type(text) is not str for text in texts):
        raise no_overload("join", texts)
    charge((sum(map(len, texts)) + len(separator) * len(texts)) / _CHARACTERS_PER_STEP)
    return separator.join(texts)


define(".contains", [str, str], lambda text, part: part in text)
define(".startsWith", [str, str], str.startswith)
define(".endsWith", [str, str], str.endswith)
define(".charAt", [str, int], lambda text, at: _substring(text, at)[:1])
define(".lowerAscii", [str], lambda text: text.encode().lower().decode())
define(".upperAscii", [str], lambda text: text.encode().upper().decode())
define(".trim", [str], lambda text: text.strip(_SPACES))
define("strings.quote", [str], quote)
_OPTIONAL_LAST: list[tuple[str, list[Any], Any]] = [
    (".substring", [str, int, int], _substring),
    (".indexOf", [str, str, int], _index_of),
    (".lastIndexOf", [str, str, int], _last_index_of),
    (".replace", [str, str, str, int], _replace),
    (".split", [str, str, int], _split),
    (".join", [list, str], _join),
]
for _name, _parameters, _run in _OPTIONAL_LAST:
    define(_name, _parameters, _run, 1)
    define(_name, _parameters[:-1], _run, 1)
