"""What a pod's delayed claims need of a node."""

from scheduler import Claim, Cluster, Mask, Plugin, Pod, Volume, without
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.supply import NO_SPACE, NO_VOLUME, Plan, Supply, Trouble


class Needs:
    def __init__(self, cluster: Cluster, claims: list[Claim]) -> None:
        self._cluster, storage = cluster, cluster.storage
        self._set_aside: list[tuple[Claim, Volume]] = []
        self._under_way: list[Claim] = []  # they name a node already
        open_claims: dict[str, list[Claim]] = {}
        for claim in sorted(claims, key=lambda claim: claim.size):
            if volume := storage.volume_of(claim):
                self._set_aside.append((claim, volume))
            elif claim.selected_node and not may_choose_anew(claim, cluster):
                self._under_way.append(claim)
            else:
                open_claims.setdefault(claim.storage_class, []).append(claim)
        self.supplies = [
            Supply(cluster, storage.classes[name], open_claims[name]) for name in open_claims
        ]

    def troubles(self, in_play: Mask) -> dict[Trouble, Mask]:
        """At most one trouble for each node."""
        tied, lacks_space = self._ties()
        found, left = {NO_VOLUME: ~tied, NO_SPACE: lacks_space}, tied & ~lacks_space
        troubles = [
            each for supply in self.supplies for each in supply.troubles(left & in_play).items()
        ]
        # kube-scheduler names the trouble of the smallest claim, and knows none of Berth's rules.
        for trouble, rows in sorted(troubles, key=lambda each: each[0].rule is not None):
            found[trouble] = (rows & left) | found.get(trouble, False)
            left = left & ~rows
        return found

    def plan(self, row: int) -> Plan:
        parts = [supply.plan(row) for supply in self.supplies]
        return next((part for part in parts if part.trouble), None) or Plan(
            self._set_aside + [match for part in parts for match in part.matches],
            self._under_way + [claim for part in parts for claim in part.provisions],
        )

    def _ties(self) -> tuple[Mask, Mask]:
        """The nodes that earlier choices leave, and those of them that lack space."""
        cluster, nodes = self._cluster, self._cluster.nodes
        tied = has_space = nodes.present
        for _, volume in self._set_aside:
            tied = tied & cluster.storage.reach(volume)
        for claim in self._under_way:
            cluster.storage.spend(20 + nodes.size // 200)
            supply = Supply(cluster, cluster.storage.classes[claim.storage_class], [claim])
            tied = tied & nodes.named([claim.selected_node]) & supply.may_provision
            # With the rule, the claim has been subtracted already.
            if not cluster.storage.adds_up(claim.storage_class):
                has_space = has_space & supply.offers(claim)
        return tied, without(tied, has_space)


def may_choose_anew(claim: Claim, cluster: Cluster) -> bool:
    """Whether the node that the claim names will never make its volume."""
    storage, name = cluster.storage, claim.selected_node
    if not storage.applies(Rule.RESELECT_NODE, claim.storage_class):
        return False
    if (node := cluster.nodes.get(name)) is None:
        return cluster.is_node_gone(name)
    storage_class = storage.classes.get(claim.storage_class)
    driver = storage_class.driver if storage_class else ""
    return node.cordoned and driver in storage.listing and not storage.listing.has(driver, name)


def needs_of(pod: Pod, plugin: Plugin) -> Needs | None:
    """None if the pod has no delayed claim. A node's plan is worked out when it is asked for."""
    cluster, storage, state = plugin.cluster, plugin.cluster.storage, plugin.cycle_state(pod)
    stamp = storage.version, storage.capacity.version, cluster.nodes.layout
    known: tuple[object, Needs | None] | None = state.get(Needs)
    if known is None or known[0] != stamp:
        delayed = storage.delayed_claims_of(pod)
        known = state[Needs] = stamp, Needs(cluster, delayed) if delayed else None
    return known[1]
