"""Suggestions for a misspelt word."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A suggestion to append to a message, or nothing if no known word is near."""
    by_lowercase = {name.lower(): name for name in known}
    near = get_close_matches(word.lower(), by_lowercase, n=1, cutoff=likeness)
    return f"; did you mean {by_lowercase[near[0]]}?" if near else ""
