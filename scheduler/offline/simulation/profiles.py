"""The profiles by which a simulation schedules every pod, whichever scheduler it names."""

import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from scheduler import Cluster, Index, Nodes, Plugin, Pod, Refusal
from scheduler.core.settings import Settings
from scheduler.framework.profile import PluginSpec, ProfileSpec
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.kinds import WORKLOAD_KINDS
from scheduler.offline.simulation.pods import is_node_bound
from scheduler.plugins.node_affinity import NodePool

DEFAULT_SCHEDULER = "default-scheduler"
DRAINED = "drained"
_SCHEDULER_NAME = re.compile(rb'"schedulerName":\s*("[^"]*")')


class OutOfService(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes: dict[str, frozenset[str]] = {}  # their names, by what has happened to them
        self.pods: dict[str, str] = {}  # by UID: what their own schedulers hold against them


class Outage(Plugin):
    """Keeps even the pods that tolerate everything off the nodes that are out of service.

    It also keeps pending the pods that their own schedulers refuse for reasons unknown to Berth.
    """

    indexes = (OutOfService,)
    reads_annotations = ()
    wakes_on = ()

    def __init__(self, cluster: Cluster, args: object) -> None:
        super().__init__(cluster, args)
        self._out, self._said = cluster.index(OutOfService).nodes, cluster.index(OutOfService).pods

    def queue_key(self, pod: Pod) -> float:
        """A DaemonSet's pod is on a node before any other comes."""
        return not is_node_bound(pod)

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if said := self._said.get(pod.uid):
            phrase = f'is refused by the pod\'s own scheduler, which says "{said.rstrip(".")}"'
            yield Refusal(
                nodes.present, f"refused by its own scheduler ({said})", False, phrase=phrase
            )
        for state, names in self._out.items():
            rows = nodes.cached((Outage, names), lambda: nodes.named(names))  # noqa: B023
            yield Refusal(rows, f"node(s) were {state}", False, phrase=f"is {state}")


class _PoolOfWorkloads(NodePool):
    """A DaemonSet's pods are never Berth's to place, whichever workloads move to it."""

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        return iter(()) if is_node_bound(pod) else super().filter_nodes(pod, nodes)

    @property
    def name(self) -> str:
        return NodePool.__name__


def for_every_pod(settings: Settings, inventory: Inventory, as_it_is: bool) -> Settings:
    """Other schedulers get the first profile; `as_it_is`, without Berth's pool of nodes."""
    own = {profile.name: profile.plugins for profile in settings.profiles}
    in_use = (pod.shape.scheduler for pod in inventory.objects(Pod).values())
    names = dict.fromkeys([*own, *in_use, *_schedulers_of_templates(inventory)])
    first = tuple(
        replace(spec, plugin=_PoolOfWorkloads) if spec.plugin is NodePool else spec
        for spec in settings.profiles[0].plugins
        if not (as_it_is and spec.plugin is NodePool)
    )
    profiles = (ProfileSpec(name, (PluginSpec(Outage), *own.get(name, first))) for name in names)
    return replace(settings, profiles=tuple(profiles), uses_extenders=None)


def _schedulers_of_templates(inventory: Inventory) -> list[str]:
    """A rollout may bring the first pod that names one."""
    texts = [inventory.json(each) for kind in WORKLOAD_KINDS for each in inventory.all(kind)]
    texts += [msgspec.json.encode([u.earlier, u.pods]) for u in inventory.updates.values()]
    found = {name for text in texts for name in _SCHEDULER_NAME.findall(memoryview(text))}
    return [DEFAULT_SCHEDULER, *filter(None, map(msgspec.json.decode, sorted(found)))]
