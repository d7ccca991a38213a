"""Budgets that their operators lift for a drain, each as a drain meets it.

Taken as they are written, these would keep nodes from being drained that can be.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from scheduler.memory.server import Manifest
from scheduler.model import Budget, Pod
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.reading.operators import cloudnative_pg
from scheduler.offline.records import some
from scheduler.offline.simulation.pods import is_ready
from scheduler.plugins.drivers.near_replicas import LonghornReplica

Labels = Mapping[str, str]
LONGHORN_NODE = "longhorn.io/node"
_CNPG_CLUSTER, _CNPG_ROLE = "cnpg.io/cluster", "cnpg.io/instanceRole"
_SPILO_CLUSTER, _SPILO_ROLE = "cluster-name", "spilo-role"
_ROOK_OSDS, _ROOK_DOMAIN = "rook-ceph-osd", "topology-location-"


class Lifted(NamedTuple):
    spec: Manifest | None = None  # what is left of it; None if nothing is
    until: str = ""  # what must happen before it allows any eviction
    by_node: bool = False  # once it has let one pod go, the others on that node may follow


class LiftedBudgets:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def of(self, budget: Manifest) -> Lifted | None:
        """None for one that holds as it is written."""
        labels = ((budget.get("spec") or {}).get("selector") or {}).get("matchLabels") or {}
        return next(filter(None, (rule(self, budget, labels) for rule in _OPERATORS)), None)

    def _cloudnative_pg(self, budget: Manifest, labels: Labels) -> Lifted | None:
        """The primary's budget allows nothing, but a cordon makes a replica the primary.

        So its two budgets let one instance go at a time, unless that is alone.
        """

        def has(name: str) -> bool:
            key = f"{budget['metadata'].get('namespace')}/{name}"
            return cloudnative_pg.is_the_operators(self._inventory.find(Budget, key) or {})

        role, cluster = labels.get(_CNPG_ROLE) or labels.get("role"), labels.get(_CNPG_CLUSTER)
        if not (cluster and cloudnative_pg.is_the_operators(budget)):
            return None
        if role != "primary":
            is_spoken_for = role == "replica" and has(f"{cluster}-primary")
            return Lifted() if is_spoken_for else None
        instances = {"key": _CNPG_ROLE if _CNPG_ROLE in labels else "role", "operator": "Exists"}
        selector = {"matchLabels": {_CNPG_CLUSTER: cluster}, "matchExpressions": [instances]}
        most = 1 if has(cluster) else None
        return Lifted({"selector": selector, "minAvailable": 1, "maxUnavailable": most})

    def _zalando(self, budget: Manifest, labels: Labels) -> Lifted | None:
        """A cordon makes a replica the leader, and no budget selects the former one."""
        cluster, metadata = labels.get(_SPILO_CLUSTER), budget["metadata"]
        if not cluster or labels.get(_SPILO_ROLE) not in ("master", "primary"):
            return None
        # It sets no owner by default. It does label what it makes, and the name is configurable.
        is_the_operators = (
            metadata["name"] == f"postgres-{cluster}-pdb"
            or (metadata.get("labels") or {}).get(_SPILO_CLUSTER) == cluster
        )
        can_switch = (metadata.get("namespace"), cluster) in self._with_a_ready_spilo_replica
        return Lifted() if is_the_operators and can_switch else None

    def _longhorn(self, budget: Manifest, labels: Labels) -> Lifted | None:
        """Each instance manager's goes with a cordon, unless the node has a last replica."""
        if labels.get("longhorn.io/component") != "instance-manager" or LONGHORN_NODE not in labels:
            return None
        if self._inventory.lacks(LonghornReplica):
            why = "none is at hand, so no node is taken to have a volume's last healthy one"
            self._inventory.pass_over("Longhorn's replicas", why)
        if volumes := self._last_replicas.get(labels[LONGHORN_NODE]):
            until = f"another node has a healthy replica of the Longhorn volume {some(volumes)}"
            return Lifted(budget["spec"], until)
        return Lifted()

    def _rook(self, budget: Manifest, labels: Labels) -> Lifted | None:
        """One budget lets a single OSD go. Rook then swaps it for one that allows nothing on each
        other failure domain, which is a node at the least, until Ceph has recovered.
        """
        name = budget["metadata"]["name"]
        if name == _ROOK_OSDS and labels.get("app") == _ROOK_OSDS:
            return Lifted(budget["spec"], by_node=True)
        if name.startswith(f"{_ROOK_OSDS}-") and any(_ROOK_DOMAIN in key for key in labels):
            return Lifted(budget["spec"], "Ceph has recovered from the OSDs that went down")
        return None

    @cached_property
    def _with_a_ready_spilo_replica(self) -> set[tuple[str, str | None]]:
        return {
            (pod.namespace, pod.labels.get(_SPILO_CLUSTER))
            for pod in self._inventory.objects(Pod).values()
            if pod.labels.get(_SPILO_ROLE) == "replica" and is_ready(pod)
        }

    @cached_property
    def _last_replicas(self) -> dict[str, list[str]]:
        """The names of volumes, by the only node that has a healthy replica of them."""
        homes, last = defaultdict(set), defaultdict(list)
        for replica in self._inventory.all(LonghornReplica):
            spec = replica.get("spec", {})
            if spec.get("active") and spec.get("healthyAt") and not spec.get("failedAt"):
                homes[str(spec.get("volumeName"))].add(str(spec.get("nodeID")))
        for volume, nodes in sorted(homes.items()):
            if len(nodes) == 1:
                last[nodes.pop()].append(volume)
        return last


_OPERATORS: tuple[Callable[[LiftedBudgets, Manifest, Labels], Lifted | None], ...] = (
    LiftedBudgets._cloudnative_pg,
    LiftedBudgets._zalando,
    LiftedBudgets._longhorn,
    LiftedBudgets._rook,
)
