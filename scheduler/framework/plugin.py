"""The base class of every rule, built in or not."""

from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
import numpy as np

from scheduler.containers.arrays import Floats
from scheduler.framework.answers import Bind, Cause, Preemption, Refusal, Reject, Request
from scheduler.model import Node, Pod
from scheduler.state.events import Event
from scheduler.state.handle import Handle, state_behind
from scheduler.state.index import Subscriber
from scheduler.state.nodes import Nodes

if TYPE_CHECKING:
    from scheduler.framework.verdict import Verdict

Topic = type[Event] | tuple[type[Event], Hashable]


class Arguments(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's settings, spelt in camelCase under `pluginConfig`."""


class Plugin(Subscriber):
    """Override only the hooks that you need. None may wait or do I/O."""

    Args: ClassVar[type[Any]] = Arguments  # the class of `self.args`
    weight: ClassVar[int] = 1  # of its score
    # None: any event may help, but does not cut the pod's backoff short.
    wakes_on: ClassVar[tuple[type[Event], ...] | None] = None
    wakes_at_once: ClassVar[bool] = True  # False: its events do not cut a backoff short
    polls: ClassVar[bool] = False  # a pod that it refuses is tried again after each backoff
    # Whether its answers follow from the cluster as it is, whatever happened before. A pod that has
    # come and gone since a refusal then changes nothing, and the refused pod does not hear of it.
    is_memoryless: ClassVar[bool] = False
    patience: float = 600.0  # seconds for which `ready` may say False
    cause: ClassVar[Cause] = Cause.RULES  # of its refusals, for `berth simulate`
    defers: bool = False  # its score never outranks one that `is_stated`

    def __init__(self, cluster: Handle, args: Any) -> None:
        self.cluster = cluster
        self.args = args

    @property
    def name(self) -> str:
        return type(self).__name__

    def cycle_state(self, pod: Pod) -> dict[Any, Any]:
        """Scratch space that all plugins share, from `pre_filter` until `forget`."""
        return state_behind(self.cluster).cycle_states.get(pod.uid, {})

    @staticmethod
    def applies_to(pod: Pod) -> object:
        """If false, the plugin takes no part in the pod's attempts, which saves their time."""
        return True

    def answers_are_local(self, pod: Pod) -> bool:
        """Whether its filter and score for a node follow from `pod.shape` and that node alone.

        They are then kept for the pod's replicas.
        """
        return False

    def prepares(self, pod: Pod) -> bool:
        """Whether `pre_bind` has work to do for a pod that named its own node."""
        return False

    def was_under_way(self, pod: Pod) -> bool:
        """Asked at the start: whether an earlier leader began to bind it, so that it goes first."""
        return False

    def pre_enqueue(self, pod: Pod) -> Reject | None:
        """Keeps a pod out of the queue without calling it unschedulable."""
        return None

    def queue_key(self, pod: Pod) -> float:
        """Among pods of equal priority and deadline, the lower key goes first."""
        return 0

    def pre_filter(self, pod: Pod) -> Reject | Refusal | None:
        """Rejects the pod outright, or refuses nodes ahead of every filter."""
        return None

    def filter(self, pod: Pod, node: Node) -> Reject | None:
        """Judges one node that no earlier plugin has refused."""
        return None

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        """`filter` for all nodes at once."""
        rejected: dict[Reject, list[int]] = {}
        guard = state_behind(self.cluster).guard
        for row in np.flatnonzero(nodes.in_play).tolist():
            answer: object = self.filter(pod, nodes[row])
            guard.returned += 1
            if isinstance(answer, Reject):
                rejected.setdefault(answer, []).append(row)
            elif answer is not None:
                raise TypeError(f"filter must return Reject or None, not {answer!r}")
        for reject, rows in rejected.items():
            yield Refusal(nodes.mask(rows), reject.reason, reject.curable_by_eviction)

    def post_filter(self, pod: Pod, verdict: "Verdict") -> Preemption | list[Request] | None:
        """Proposes evictions, or writes, that would let a pod fit that fits nowhere."""
        return None

    def score(self, pod: Pod, node: Node) -> float:
        """From 0 to 100."""
        return 0

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        """`score` for all nodes at once; None if they are all alike."""
        scores, guard = np.zeros(nodes.size), state_behind(self.cluster).guard
        for row in np.flatnonzero(nodes.in_play).tolist():
            score = self.score(pod, nodes[row])
            guard.returned += 1
            if not 0 <= score <= 100:
                raise ValueError(f"score must be from 0 to 100, not {score!r}")
            scores[row] = score
        return scores

    def is_stated(self, pod: Pod) -> bool:
        """Whether its score is a preference that the pod, or an administrator, has stated."""
        return False

    def fallbacks(self, pod: Pod) -> int:
        """How many lesser ways it has to serve the pod, which may leave room for its group.

        While `cluster.fallback` is above 0, it should try that one first.
        """
        return 0

    def reserve(self, pod: Pod, node: Node) -> None:
        """The pod has been given this node, perhaps only on trial. `forget` always follows."""

    def pre_bind(self, pod: Pod, node: Node) -> Iterable[Request]:
        """Writes that must succeed before the pod is bound."""
        return ()

    def ready(self, pod: Pod, node: Node) -> bool | Reject:
        """Whether what `pre_bind` began is done. Asked again on the plugin's events."""
        return True

    def when_ready(self, pod: Pod, node: Node) -> Iterable[Request]:
        """Writes that wait until every plugin is ready. `ready` is asked again after them."""
        return ()

    def bind(self, pod: Pod, node: Node) -> Bind | None:
        """The first plugin that answers decides."""
        return None

    def unreserve(self, pod: Pod, node: Node) -> Iterable[Request]:
        """The pod had the node for real, not on trial, and will not be bound there after all."""
        return ()

    def forget(self, pod: Pod) -> None:
        """The attempt is over, however it ended: drop what was kept for it."""

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        """`wakes_on` for one pod, in which a pair narrows an event type to one subject."""
        return (Event,) if self.wakes_on is None else self.wakes_on

    def may_help(self, pod: Pod, event: Event) -> bool:
        """Whether an event that the pod listens to is worth another attempt."""
        return True
