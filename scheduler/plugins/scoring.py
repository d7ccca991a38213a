"""Bringing raw scores to the range from 0 to 100, in kube-scheduler's integer arithmetic."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler import NUDGE, Arguments, Floats, Integers, Mask, Nodes


class ShapePoint(Arguments, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)]
    score: Annotated[int, Meta(ge=0, le=10)]


class Ratio(Arguments, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("utilization must rise from each point of shape to the next")

    def table(self) -> Floats:
        """The score for each whole percentage of use."""
        scores = np.full(101, self.shape[-1].score * 10.0)
        scores[: self.shape[0].utilization + 1] = self.shape[0].score * 10
        for left, right in pairwise(self.shape):
            steps = np.arange(right.utilization - left.utilization + 1)
            rise = np.trunc((right.score - left.score) * 10 * steps / steps[-1])
            scores[left.utilization + steps] = left.score * 10 + rise
        return scores


def extremes(raw: Floats, rows: Integers) -> tuple[float, float]:
    """The lowest and highest on these nodes, by a route five times as fast as `raw[mask]`."""
    values = raw.take(rows, mode="clip")
    return values.item(values.argmin()), values.item(values.argmax())


def share_of_highest(raw: Floats, rows: Integers) -> Floats | None:
    _, highest = extremes(raw, rows)
    return np.floor(raw * 100 / highest) if highest else None


def share_of_lists(lists: list[list[str]], nodes: Nodes) -> Floats | None:
    """100 for a node that is in each of these lists of names, and less for one that is in some."""
    return share_of_masks([nodes.named(names) for names in lists]) if any(lists) else None


def share_of_masks(masks: list[Mask]) -> Floats | None:
    if not masks:
        return None
    counts: Floats = np.sum(masks, axis=0, dtype=float)
    return np.floor(counts * (100 / len(masks)) + NUDGE)
