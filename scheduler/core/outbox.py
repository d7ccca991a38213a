"""The instructions that wait for the driver, and what people are told of a pod."""

from collections.abc import Iterable

from scheduler.core.instructions import Instruction, RecordEvent, Reference, ShowStatus, Status
from scheduler.core.queued import QueuedPod
from scheduler.framework.answers import Cause
from scheduler.state.cluster import ClusterState


class Outbox(list[Instruction]):
    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster

    def show(self, queued: QueuedPod, status: Status) -> None:
        if not (queued.is_prebound or queued.invitation):
            # While an earlier status may be on its way, what the cached pod shows proves nothing.
            replaces = queued.status is not None and queued.status != status
            queued.status = status
            if replaces or not status.is_shown_by(queued.pod):
                self.append(ShowStatus(queued.pod, status))

    def warn(self, queued: QueuedPod, reason: str, note: str, once: bool = False) -> None:
        if not queued.invitation:  # its own scheduler speaks for it
            about = Reference.to(queued.pod)
            self.append(RecordEvent(about, queued.profile.name, reason, note, once=once))

    def unschedulable(
        self,
        queued: QueuedPod,
        message: str,
        nominated: str = "",
        rules: Iterable[str] = (),
        causes: Iterable[Cause] = (),
    ) -> None:
        queued.held_by, queued.causes = tuple(rules), frozenset(causes)
        self._failed(queued, Status("Unschedulable", message, nominated))

    def error(self, queued: QueuedPod, message: str) -> None:
        """For trouble that is not a lack of nodes, and that no autoscaler should act on."""
        queued.held_by, queued.causes = (), frozenset()
        self._failed(queued, Status("SchedulerError", message))

    def warn_if_overdue(self, queued: QueuedPod) -> None:
        if queued.timing.deadline <= self._cluster.now and not queued.deadline_warned:
            queued.deadline_warned = True
            note = "The pod is still pending at its deadline, and will go on being tried"
            self.warn(queued, "DeadlineMissed", note, once=True)

    def _failed(self, queued: QueuedPod, status: Status) -> None:
        self.show(queued, status)
        self.warn(queued, "FailedScheduling", status.message)
        self.warn_if_overdue(queued)
