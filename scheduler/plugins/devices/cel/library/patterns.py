"""Regular expressions. RE2 has the syntax of Kubernetes' own, and takes linear time."""

from functools import lru_cache
from typing import Any

import re2

from scheduler.plugins.devices.cel.functions import define
from scheduler.plugins.devices.cel.values import CelError, charge

# The memory that a pattern may take. Many small ones are kept, and few large ones.
_SMALL, _LARGE = 2**17, 2**23
_BYTES_PER_STEP = 25  # of that memory, for compiling


def _compile(pattern: str, memory: int) -> Any:
    """The compiled pattern, or else the error."""
    charge(20 + len(pattern) * (100 if "\\p" in pattern.lower() else 2))
    options = re2.Options()
    options.max_mem, options.log_errors, options.never_capture = memory, False, True
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")[:100]
        charge(memory / _BYTES_PER_STEP if "too large" in cause else 0)
        return cause
    re2.purge()  # its own cache would hold 128 large ones
    charge(compiled.programsize)
    return compiled


_small, _large = lru_cache(maxsize=256)(_compile), lru_cache(maxsize=4)(_compile)


def _search(text: str, pattern: str, start: int = 0) -> tuple[int, int] | None:
    compiled = _small(pattern, _SMALL)
    if isinstance(compiled, str) and "too large" in compiled:
        compiled = _large(pattern, _LARGE)
    if isinstance(compiled, str):
        raise CelError(f"error parsing regexp: {compiled}")
    charge(6 + len(text) * (1 + min(compiled.programsize, 100 * len(pattern))) / 100)
    found = compiled.search(text, start)
    return found.span() if found else None


def _find_all(text: str, pattern: str, count: int = -1) -> list[str]:
    """An empty match does not count right after another match."""
    matches: list[str] = []
    at, previous_end = 0, -1
    while len(matches) != count and at <= len(text) and (span := _search(text, pattern, at)):
        start, end = span
        if end != previous_end:
            matches.append(text[start:end])
        at, previous_end = end + (start == end), end
    return matches


define("matches .matches", [str, str], lambda text, pattern: _search(text, pattern) is not None)
define(".find", [str, str], lambda text, pattern: "".join(_find_all(text, pattern, 1)))
define(".findAll", [str, str], _find_all)
define(".findAll", [str, str, int], _find_all)
