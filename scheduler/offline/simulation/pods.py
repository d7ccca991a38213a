"""What state a pod is in, and why one that is wanted may not be made."""

from enum import StrEnum

from scheduler import Cause, Pod


class OtherCause(StrEnum):
    """Of a pod that does not run, though no scheduler has refused it."""

    ADMISSION = "admission"
    NO_CONTROLLER = "no controller"


class NotMade(Exception):
    """Without a cause, it `waits_for` the sibling with that key."""

    def __init__(self, message: str, cause: Cause | OtherCause | None, waits_for: str = "") -> None:
        super().__init__(message)
        self.cause, self.waits_for = cause, waits_for


def is_alive(pod: Pod) -> bool:
    return not (pod.terminating or pod.finished)


def is_ready(pod: Pod) -> bool:
    """A pod is taken to be ready once it has a node, unless its status says otherwise."""
    return bool(pod.node_name) and not (pod.unready or pod.terminating or pod.finished)


def is_node_bound(pod: Pod) -> bool:
    """It exists for one node's sake, and is not made again elsewhere."""
    return pod.owner is not None and pod.owner[0] in ("DaemonSet", "Node")


def moves(pod: Pod) -> bool:
    """Whether a controller would make it again elsewhere."""
    return pod.owner is not None and is_alive(pod) and not is_node_bound(pod)
