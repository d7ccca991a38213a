"""How one storage class can serve a pod's open claims: from free volumes, or by making new ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduler import Claim, Cluster, Floats, Integers, Mask, StorageClass, Volume
from scheduler.plugins.hashes import Hashes, scrambled
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.matchable import Matchable
from scheduler.plugins.volumes.matcher import match_fully, match_greedily

# Nodes that columns cannot judge are worked out exactly, one of each set that look alike.
MOST_WORKED_OUT = 512


class Trouble(NamedTuple):
    reason: str
    rule: str | None = None


NO_VOLUME = Trouble("node(s) didn't find available persistent volumes to bind")
NO_SPACE = Trouble("node(s) did not have enough free storage")
NO_SPACE_FOR_ALL = Trouble(NO_SPACE.reason, Rule.CAPACITY_ADDS_UP)
NOT_EXAMINED = Trouble("node(s) were not examined, as the search for volumes was too long")


@dataclass
class Plan:
    matches: list[tuple[Claim, Volume]] = field(default_factory=list)
    provisions: list[Claim] = field(default_factory=list)
    trouble: Trouble | None = None


class Supply:
    def __init__(self, cluster: Cluster, storage_class: StorageClass, claims: list[Claim]) -> None:
        """The claims come smallest first."""
        self.storage_class, self.claims = storage_class, claims
        self._nodes, storage = cluster.nodes, cluster.storage
        self.free = storage.free.get(storage_class.name)
        driver = storage.drivers.get(storage_class.provisioner)
        self.is_metered = bool(driver and driver.publishes_capacity)
        self.pools = storage.capacity.classes.get(storage_class.name)
        self._spend = storage.spend
        self._prefers_room = storage.applies(Rule.CAPACITY_ADDS_UP, storage_class.name)
        self._adds_up = self.is_metered and storage.adds_up(storage_class.name)
        self._matches_whole = storage.applies(Rule.WHOLE_MATCH, storage_class.name)
        self.may_provision = (
            self._nodes.matching(storage_class.nodes)
            if storage_class.provisions
            else self._nodes.mask()
        )
        self.drivers = set(self.free.drivers if self.free else ())  # that its volumes could be of
        self.drivers |= {storage_class.driver} if storage_class.provisions else set()

    def troubles(self, in_play: Mask) -> dict[Trouble, Mask]:
        """At most one for each node."""
        nodes = self._nodes
        self._spend(30 + nodes.size // 100)
        matchable = Matchable(self.free, self.claims, self._matches_whole) if self.free else None
        if matchable:
            matched, unmatchable, bare = matchable.every, matchable.not_every, matchable.none
        else:
            matched, unmatchable, bare = nodes.mask(), nodes.present, nodes.present
        must_match = ~matched & ~self.may_provision
        found, unsure = {NO_VOLUME: must_match & unmatchable}, must_match & ~unmatchable
        if self.is_metered:
            short = self.may_provision & ~matched & ~self._has_room_for_all()
            # On a bare node every claim is provisioned.
            found[NO_SPACE] = short & bare & (self._pool_counts(self.claims[-1].size) == 0)
            short &= ~found[NO_SPACE]
            if self.pools and short.any():
                too_little = self.pools.limit_per_node() < sum(claim.size for claim in self.claims)
                found[NO_SPACE_FOR_ALL] = short & bare & too_little
                short &= ~found[NO_SPACE_FOR_ALL]
            unsure |= short
        if len(rows := np.flatnonzero(unsure & in_play)):
            self._work_out(rows, self._signatures(matchable), found)
        return found

    def plan(self, row: int) -> Plan:
        free, claims = self.free, self.claims
        # A claim never needs more candidates than there are claims to take them from it.
        self._spend(10 + 3 * len(claims) + self._nodes.size // 500)
        fitting = [free.fitting(claim, row, len(claims)) if free else [] for claim in claims]
        volumes = {volume.name: volume for found in fitting for volume in found}
        names = {at: [volume.name for volume in found] for at, found in enumerate(fitting)}
        greedy = self._complete(match_greedily(names), volumes, row)
        if greedy.trouble is None or not self._matches_whole or not volumes:
            return greedy
        # The largest claims come first, so that what is left to provision is least.
        whole = self._complete(
            match_fully(dict(reversed(names.items())), self._spend), volumes, row
        )
        return greedy if whole.trouble else whole

    def preferred_for_room(self) -> Mask | None:
        """The nodes where the claims would add up; None if the filter has seen to that."""
        pools = self.pools
        if not (pools and self.is_metered and self._prefers_room):
            return None
        if self._adds_up and pools.has_only_totals:
            return None
        roomy: Mask = pools.room_per_node() >= sum(claim.size for claim in self.claims)
        return roomy | Matchable(self.free, self.claims, whole=True).every if self.free else roomy

    def offers(self, claim: Claim) -> Mask:
        """The nodes where the published figures allow this one claim."""
        return self._pool_counts(claim.size) > 0 if self.is_metered else self.may_provision

    def single_driver_nodes(self) -> Iterator[tuple[str, Mask]]:
        """For each driver, the nodes where all the volumes would be its own, if there are any."""
        free, storage_class = self.free, self.storage_class
        if free is None:
            return
        suiting = np.logical_or.reduce([free.suiting(claim) for claim in self.claims])
        for driver in sorted(self.drivers):
            rows = free.count(suiting & ~free.of_driver(driver)) == 0
            if storage_class.provisions and driver != storage_class.driver:
                rows &= Matchable(free, self.claims, whole=False).every
            yield driver, rows

    def _work_out(self, rows: Integers, signatures: Hashes, found: dict[Trouble, Mask]) -> None:
        _, firsts, which = np.unique(signatures[rows], return_index=True, return_inverse=True)
        examples = rows[firsts]
        order = np.arange(len(examples))
        if len(examples) > MOST_WORKED_OUT and self.pools:
            order = np.argsort(-self.pools.room_per_node()[examples])
        outcomes = {NOT_EXAMINED: np.ones(len(examples), np.bool_)}
        for position in order[:MOST_WORKED_OUT].tolist():
            outcomes[NOT_EXAMINED][position] = False
            if trouble := self.plan(examples.item(position)).trouble:
                outcomes.setdefault(trouble, np.zeros(len(examples), np.bool_))[position] = True
        for trouble, troubled in outcomes.items():
            found.setdefault(trouble, self._nodes.mask())[rows[troubled[which]]] = True

    def _signatures(self, matchable: Matchable | None) -> Hashes:
        if matchable and not self._matches_whole:  # a greedy match depends on the very volumes
            return np.arange(self._nodes.size, dtype=np.uint64)
        signatures = self.may_provision.astype(np.uint64)
        if matchable:
            signatures += matchable.signatures()
        if self.is_metered and self.pools:
            self._spend(min(2 ** len(self.claims), 2000) + len(self.pools.segments) // 20)
            signatures += scrambled(self.pools.signatures([claim.size for claim in self.claims]))
        return signatures

    def _complete(self, matched: dict[int, str], volumes: dict[str, Volume], row: int) -> Plan:
        plan, pools = Plan(), self.pools
        largest = pools.largest_at(row) if pools and self.is_metered else -1
        for position, claim in enumerate(self.claims):
            if position in matched:
                plan.matches.append((claim, volumes[matched[position]]))
            elif not self.may_provision[row]:
                return Plan(trouble=NO_VOLUME)
            elif self.is_metered and claim.size > largest:
                return Plan(trouble=NO_SPACE)
            else:
                plan.provisions.append(claim)
        sizes = [claim.size for claim in plan.provisions]
        if sizes and self._adds_up and pools and not pools.can_pack(sizes, row, self._spend):
            return Plan(trouble=NO_SPACE_FOR_ALL)
        return plan

    def _has_room_for_all(self) -> Mask:
        if self.pools and self._adds_up:
            return self.pools.holding_all([claim.size for claim in self.claims])
        return self.offers(self.claims[-1])

    def _pool_counts(self, size: int) -> Floats:
        return self.pools.count_offering(size) if self.pools else np.zeros(self._nodes.size)
