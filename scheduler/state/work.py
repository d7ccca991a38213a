"""The budget of work that one attempt may use.

Work is counted in steps and not in seconds, so that a pod gets the same answer on every machine.
A step is about a microsecond: a turn of a small Python loop, or one operation on a short column.
"""

from math import inf

SECONDS_PER_STEP = 1e-6
STEPS_PER_ATTEMPT = 2_000_000
STEPS_PER_NODE = 400  # on top, since a large cluster makes ordinary pods dearer too
STEPS_PER_POD = 5_000  # on top, for each member of a group


class TooCostly(BaseException):
    """Ends an attempt. Like a cancellation, it passes a plugin's `except Exception`."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"the pod is too costly to schedule: the work that one attempt may do ran out on {what}"
        )


class WorkBudget:
    __slots__ = ("limit", "spent")

    def __init__(self) -> None:
        self.spent = 0  # ever
        self.limit: float = inf  # there is none between attempts

    def spend(self, steps: int, on: str, may_end: bool = True) -> None:
        self.spent += steps
        if self.spent > self.limit and may_end:
            self.limit = inf  # the attempt must still be able to clean up
            raise TooCostly(on)

    def open(self, nodes: int, pods: int = 1) -> None:
        self.limit = self.spent + STEPS_PER_ATTEMPT + STEPS_PER_NODE * nodes + STEPS_PER_POD * pods

    @property
    def is_open(self) -> bool:
        return self.limit < inf

    def allow(self, steps: int) -> None:
        """For a question that is no attempt."""
        self.limit = self.spent + steps

    def close(self) -> None:
        self.limit = inf
