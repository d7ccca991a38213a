"""The annotations that say when a pod is to be tried."""

from math import inf
from typing import NamedTuple

from scheduler.model import Pod
from scheduler.model.quantity import duration, instant

DELAY = "berth.scheduler/delay"
DEADLINE = "berth.scheduler/deadline"


class Timing(NamedTuple):
    not_before: float = -inf
    deadline: float = inf
    problems: tuple[str, ...] = ()


_AT_ONCE = Timing()


def timing_of(pod: Pod) -> Timing:
    if b"berth.scheduler" not in pod.raw_annotations:
        return _AT_ONCE
    annotations, problems = pod.annotations, []
    not_before, deadline = -inf, inf
    if (text := annotations.get(DELAY)) is not None:
        try:
            not_before = pod.created + duration(text)
        except ValueError as error:
            problems.append(f"annotation {DELAY} is ignored: {error}")
    if (text := annotations.get(DEADLINE)) is not None:
        try:
            deadline = instant(text) if "-" in text[1:] else pod.created + duration(text)
        except ValueError:
            expected = "a duration such as 10m nor a time such as 2030-01-31T08:00:00Z"
            problems.append(
                f"annotation {DEADLINE} is ignored: {text[:128]!r} is neither {expected}"
            )
    return Timing(min(not_before, deadline), deadline, tuple(problems))
