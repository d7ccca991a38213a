"""Pods that wait for resources, kept as columns so that freed room finds its takers quickly."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from scheduler.containers.arrays import Floats, Integers, Mask, grown, roomier
from scheduler.containers.counting import bump_all
from scheduler.core.queue.hand_off import HandOff, in_queue_order
from scheduler.core.queued import QueuedPod
from scheduler.model.quantity import LARGEST
from scheduler.state.node_info import NodeInfo
from scheduler.state.nodes import Nodes

# When a rule holds freed room, so many of the pods that it keeps out are tried, to tell them why.
TOLD_OF_A_HOLD = 8


@dataclass(slots=True)
class _Offer:
    node_name: str
    tick: int  # a pod that began to wait later has seen this room already
    cause: str
    to_all: bool  # also to pods that were refused there for something else
    freed: dict[str, int] | None  # since it was last handed out; None for all that the node has


@dataclass(slots=True)
class _Waiter:
    queued: QueuedPod
    tick: int
    needs: dict[str, int]
    evicts_below: int
    too_full: bytes  # a bit for each node


class RoomWaiters:
    def __init__(
        self, nodes: Nodes, hand_off: HandOff, wake: Callable[[QueuedPod, str], None]
    ) -> None:
        self._nodes, self._hand_off, self._wake = nodes, hand_off, wake
        self._tick = 0
        self._slot_of: dict[QueuedPod, int] = {}
        self._waiters: dict[int, _Waiter] = {}
        self._vacant: list[int] = []
        self._since: Integers = np.zeros(0, np.int64)
        self._priorities: Integers = np.zeros(0, np.int64)
        self._evicts_below: Integers = np.zeros(0, np.int64)
        self._missing: Floats = np.zeros(0)
        self._needs: dict[str, Integers] = {}
        # The least that any waiter needs and the highest priority; None after a change.
        self._easiest: tuple[dict[str, int], int] | None = None
        self._offers: dict[str, _Offer] = {}

    def add(self, queued: QueuedPod, needs: dict[str, int], where: Mask, missing: int = 0) -> None:
        """A member that waits for its group is woken once `missing` more like it could fit."""
        if not self._vacant:
            self._grow()
        slot = self._slot_of[queued] = self._vacant.pop()
        self._tick, self._easiest = self._tick + 1, None
        shape = queued.pod.shape
        # A pod whose victims are leaving has no use for the chance to evict others.
        evicts_below = shape.priority if shape.may_preempt and not queued.plan else -LARGEST
        too_full = np.packbits(where, bitorder="little").tobytes()
        self._waiters[slot] = _Waiter(queued, self._tick, needs, evicts_below, too_full)
        self._since[slot], self._priorities[slot] = self._tick, shape.priority
        self._evicts_below[slot], self._missing[slot] = evicts_below, missing
        for resource, amount in needs.items():
            if resource not in self._needs:
                self._needs = {name: need for name, need in self._needs.items() if need.any()}
                self._needs[resource] = np.zeros(len(self._since), np.int64)
            self._needs[resource][slot] = amount

    def remove(self, queued: QueuedPod) -> None:
        if (slot := self._slot_of.pop(queued, None)) is not None:
            for resource in self._waiters.pop(slot).needs:
                self._needs[resource][slot] = 0
            self._vacant.append(slot)
            self._since[slot], self._priorities[slot], self._easiest = LARGEST, -LARGEST, None

    def offer(self, node_name: str, cause: str, freed: Mapping[str, int] | None = None) -> None:
        if not self._waiters:
            return
        self._tick += 1
        if (offer := self._offers.get(node_name)) is None:
            offer = self._offers[node_name] = _Offer(node_name, 0, cause, False, {})
            self._hand_off.start(self._hand_out(offer))
        offer.tick, offer.cause = self._tick, cause
        if freed is None:
            offer.to_all, offer.freed = True, None
        elif offer.freed is not None:
            bump_all(offer.freed, freed, 1)

    def _hand_out(self, offer: _Offer) -> Iterator[QueuedPod]:
        offered = 0
        while offered != offer.tick:  # more was freed meanwhile
            offered, row = offer.tick, self._nodes.row(offer.node_name)
            if not row or not row.node:
                break
            takers = self._takers(offer, row) if self._could_suit_anyone(row) else ()
            for waiter in in_queue_order(takers, _pod_of):
                still_waits = self._waiters.get(self._slot_of.get(waiter.queued, -1)) is waiter
                if still_waits and _suits(row, waiter):
                    self._wake(waiter.queued, offer.cause)
                    yield waiter.queued
                    if offered != offer.tick or not self._could_suit_anyone(row):
                        break
            if row.held and any(info.hold and info.hold.rule for info in row.pods.values()):
                for waiter in heapq.nsmallest(
                    TOLD_OF_A_HOLD, self._takers(offer, row, past_holds=True), key=_rank_of
                ):
                    self._wake(waiter.queued, offer.cause)
        del self._offers[offer.node_name]

    def _could_suit_anyone(self, row: NodeInfo) -> bool:
        """Spares a look at each waiter while the same ones wait for what no node has."""
        if self._easiest is None:
            needs = {name: need[need > 0] for name, need in self._needs.items()}
            least = {name: int(need.min()) for name, need in needs.items() if len(need)}
            self._easiest = least, int(self._priorities.max(initial=-LARGEST))
        least, priority = self._easiest
        return any(row.most_for(name, priority) >= amount for name, amount in least.items())

    def _takers(self, offer: _Offer, row: NodeInfo, past_holds: bool = False) -> Iterator[_Waiter]:
        fits, mosts = self._since < offer.tick, {}
        for resource, need in self._needs.items():
            unused = np.full(len(need), float(row.free(resource)))
            if row.held:
                priorities = np.full(len(need), LARGEST) if past_holds else self._priorities
                unused += _outranked(row.held, resource, priorities)
            mosts[resource] = (
                unused,
                unused + _outranked(row.by_priority, resource, self._evicts_below),
            )
            fits &= need <= np.maximum(mosts[resource][1], 0)
        if len(groups := np.flatnonzero(fits & (self._missing > 0))):
            self._missing[groups] -= self._gained(groups, mosts, offer.freed)
            fits &= self._missing <= 0
        offer.freed = {}
        byte, bit = divmod(row.index, 8)
        for slot in np.flatnonzero(fits).tolist():
            waiter = self._waiters[slot]
            if offer.to_all or byte >= len(waiter.too_full) or waiter.too_full[byte] >> bit & 1:
                yield waiter

    def _gained(
        self, slots: Integers, mosts: dict[str, tuple[Floats, Floats]], freed: dict[str, int] | None
    ) -> Floats:
        """How many more pods like each waiter fit on the node now, with evictions or without."""
        now, before = np.full((2, 2, len(slots)), np.inf)
        for resource, both in mosts.items():
            need, most = self._needs[resource][slots], np.array([each[slots] for each in both])
            earlier = most * 0 if freed is None else most - freed.get(resource, 0)
            for seats, room in ((now, most), (before, earlier)):
                np.minimum(
                    seats, np.maximum(room, 0) // np.maximum(need, 1), out=seats, where=need > 0
                )
        gained: Floats = (now - before).max(axis=0)
        return gained

    def _grow(self) -> None:
        added = range(len(self._since), roomier(len(self._since)))
        self._vacant += reversed(added)
        self._since = grown(self._since, added.stop, LARGEST)
        self._priorities = grown(self._priorities, added.stop, -LARGEST)
        self._missing = grown(self._missing, added.stop)
        self._evicts_below = grown(self._evicts_below, added.stop, -LARGEST)
        self._needs = {name: grown(need, added.stop) for name, need in self._needs.items()}


def _pod_of(waiter: _Waiter) -> QueuedPod:
    return waiter.queued


def _rank_of(waiter: _Waiter) -> tuple[float, ...]:
    return waiter.queued.rank


def _outranked(levels: dict[int, dict[str, int]], resource: str, priorities: Integers) -> Floats:
    """For each priority, the requests of all the levels below it."""
    order = sorted(levels)
    sums = np.cumsum([0.0, *(float(levels[level].get(resource, 0)) for level in order)])
    return sums.take(np.searchsorted(order, priorities))


def _suits(row: NodeInfo, waiter: _Waiter) -> bool:
    priority = waiter.queued.pod.priority
    return all(
        row.free(name) + row.evictable(name, waiter.evicts_below) + row.held_below(name, priority)
        >= amount
        for name, amount in waiter.needs.items()
    )
