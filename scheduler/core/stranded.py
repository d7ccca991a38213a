"""Terminating pods that no kubelet has ever seen, and so none will ever finish off."""

from scheduler.containers.counting import MultiMap
from scheduler.core.instructions import DeleteStranded
from scheduler.core.outbox import Outbox
from scheduler.model import Pod
from scheduler.state.cluster import ClusterState

RETRY_AFTER = 30.0


def _never_reported_on(pod: Pod) -> bool:
    """A Binding sets a condition, so such a pod named its own node."""
    return bool(pod.node_name) and pod.terminating and not pod.has_conditions and not pod.started


class Stranded:
    def __init__(self, cluster: ClusterState, outbox: Outbox) -> None:
        self._cluster, self._outbox = cluster, outbox
        self._suspects: dict[str, Pod] = {}
        self._by_node: MultiMap[str, str] = MultiMap()

    def track(self, pod: Pod) -> None:
        self.drop(pod)
        if _never_reported_on(pod):
            self._suspects[pod.uid] = pod
            self._by_node.add(pod.node_name, pod.uid)
            self._judge(pod)

    def drop(self, pod: Pod) -> None:
        if self._suspects.pop(pod.uid, None):
            self._by_node.discard(pod.node_name, pod.uid)
            self._cluster.timers.cancel((self, pod.uid))

    def node_changed(self, node_name: str) -> None:
        for uid in self._by_node.get(node_name, ()):
            self._judge(self._suspects[uid])

    def _judge(self, pod: Pod) -> None:
        node = self._cluster.nodes.get(pod.node_name)
        if node is None or (node.ready and not pod.shape.required_labels.matches(node.labels)):
            self._outbox.append(DeleteStranded(pod, node_absent=node is None))
            again = self._cluster.now + RETRY_AFTER
            self._cluster.timers.set((self, pod.uid), again, lambda: self._judge(pod))
