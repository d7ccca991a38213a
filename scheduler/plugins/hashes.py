"""Hashes of whole columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def scrambled(numbers: NDArray[Any]) -> Hashes:
    """Hashes whose sums tell multisets apart. 0 stays 0."""
    mixed: Hashes = numbers.astype(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xA24BAED4963EE407):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    return mixed
