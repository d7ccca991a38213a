"""The types of whole columns, and a bounded cache for them."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]  # a boolean for each row
Integers = NDArray[np.int64]  # likewise, a whole number
Floats = NDArray[np.floating[Any]]
Rows = slice | Integers  # some of a column
EVERY_ROW = slice(None)
# More than a float's error at 100 and less than one byte in 4 TB, so that rounding a percentage
# down gives what integer division would.
NUDGE = 2e-13
_MISSING: Any = object()
K = TypeVar("K")
V = TypeVar("V")
Scalar = TypeVar("Scalar", bound=np.generic)

# `a & ~b`, in one pass.
without: Callable[[Mask, Mask], Mask] = np.greater


def grown(column: NDArray[Scalar], size: int, fill: int = 0) -> NDArray[Scalar]:
    """The column with its last axis lengthened to `size`."""
    longer = np.full((*column.shape[:-1], size), fill, column.dtype)
    longer[..., : column.shape[-1]] = column
    return longer


def roomier(size: int) -> int:
    """Spare rows cost time in every operation, so tables grow in small steps."""
    return size + max(16, size // 16)


class Memo(dict[Hashable, Any]):
    """Like `Recent` and quicker to read, since it keeps no order: when full it starts anew."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def obtain(self, key: Hashable, make: Callable[[], V]) -> V:
        value: V = self.get(key, _MISSING)
        return self.keep(key, make()) if value is _MISSING else value

    def keep(self, key: Hashable, value: V) -> V:
        if len(self) >= self._limit:
            self.clear()
        self[key] = value
        return value


class Recent(OrderedDict[K, V], Generic[K, V]):
    """Keeps the values that were asked for last, so that memory stays flat under churn."""

    def __init__(self, limit: int, on_drop: Callable[[K, V], None] | None = None) -> None:
        super().__init__()
        self._limit = limit
        self._on_drop = on_drop

    def obtain(self, key: K, make: Callable[[], V]) -> V:
        value = self.get(key, _MISSING)
        if value is not _MISSING:
            self.move_to_end(key)
            return value
        value = self[key] = make()
        if len(self) > self._limit:
            dropped = self.popitem(last=False)
            if self._on_drop:
                self._on_drop(*dropped)
        return value


def has_any(mask: Mask) -> bool:
    """Five times as fast as `mask.any()`."""
    return bool(len(mask) and mask[mask.argmax()])
