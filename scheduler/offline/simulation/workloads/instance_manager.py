"""Longhorn's InstanceManager: one pod, which a drain evicts, and which has its node for good."""

from scheduler.model import Pod
from scheduler.offline.simulation.lifted_budgets import LONGHORN_NODE
from scheduler.offline.simulation.workloads.base import Workload

INSTANCE_MANAGER = "InstanceManager"


def is_instance_manager(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner[0] == INSTANCE_MANAGER


class InstanceManagerPod(Workload):
    @property
    def pinned_to(self) -> str:
        return self._model[0].labels.get(LONGHORN_NODE, "") if self._model else ""
