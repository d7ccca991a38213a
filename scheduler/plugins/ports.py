"""Host ports."""

from collections.abc import Iterable, Iterator

from scheduler import (
    Cluster,
    Index,
    MultiMap,
    NodeAdded,
    Nodes,
    Plugin,
    Pod,
    PodInfo,
    PodRemoved,
    Refusal,
    Topic,
)


class HostPorts(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # By protocol and port, the pods and the addresses on which each has it.
        self.users: dict[tuple[str, int], MultiMap[PodInfo, str]] = {}

    def pod_added(self, pod: Pod, node_name: str) -> None:
        for protocol, port, address in pod.shape.host_ports:
            users = self.users.setdefault((protocol, port), MultiMap())
            users.add(self.cluster.pods[pod.uid], address)

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        for key in {port[:2] for port in pod.shape.host_ports}:
            del self.users[key][self.cluster.pods[pod.uid]]
            if not self.users[key]:
                del self.users[key]


class NodePorts(Plugin):
    reads_annotations = ()
    indexes = (HostPorts,)
    is_memoryless = True

    @staticmethod
    def applies_to(pod: Pod) -> object:
        return pod.shape.host_ports

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        taken: list[str] = []
        for port in pod.shape.host_ports:
            users = self.cluster.index(HostPorts).users.get(port[:2], MultiMap())
            self.cluster.spend(1 + len(users), "its host ports")
            taken += (user.node_name for user, theirs in users.items() if port.clashes_with(theirs))
        reason = "node(s) didn't have free ports for the requested pod ports"
        blames, phrase = pod.shares_a_port_with, "has its host port in use"
        yield Refusal(nodes.named(taken), reason, blames=blames, phrase=phrase)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        return [NodeAdded, *((PodRemoved, port.port) for port in pod.shape.host_ports)]
