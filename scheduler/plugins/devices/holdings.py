"""Which claims hold devices, and which would let go of them if some pods were evicted."""

from collections.abc import Hashable, Iterable

from scheduler import Cluster, Hold, Index, MultiMap, Pod
from scheduler.plugins.devices.events import (
    DevicesFreed,
    ExtendedResourceFreed,
    ResourceClaimChanged,
)
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.model.claims import (
    FINALIZER,
    Consumer,
    DeviceId,
    ResourceClaim,
    Result,
)
from scheduler.plugins.devices.waits import Wait, Waits

NOMINEE = "nominated pod "  # and its key: a holder that is no claim


class Holdings(Index):
    """A device is taken while the server says so, and while Berth assumes that it will.

    Only a trial that looks for victims sees more: there a claim whose pods have all been taken off
    their nodes holds nothing, and neither does one that its controller is about to deallocate.
    """

    watches = (ResourceClaim,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.inventory = Inventory()
        self.waits = Waits(self.inventory, cluster.nodes)
        self.attempts: MultiMap[str, str] = MultiMap()  # UIDs of the reserved pods, by claim
        self.writers: set[str] = set()  # those of them whose writes have begun
        self._claims_of: MultiMap[str, tuple[str, bool]] = MultiMap()  # and whether by an attempt
        self._results: dict[str, tuple[Result, ...]] = {}
        self._nominated: dict[Hashable, list[Result]] = {}  # by hold
        self._stale: dict[str, None] = {}
        self.abandoned: dict[str, None] = {}  # claims whose pods are gone
        self.would_be_freed: dict[str, None] = {}
        self._lifted: dict[str, Pod] = {}  # pods that have left their nodes, perhaps on trial
        self._is_hoping = self._was_hoping = False
        self._consumers: MultiMap[str, Consumer] = MultiMap()  # by claim, as the server has them

    def is_consumer(self, pod: Pod) -> bool:
        return pod.uid in self._claims_of

    def is_claimed(self, device: DeviceId) -> bool:
        """Whether a claim has it to itself."""
        uses = self.inventory.uses(device)
        return any(not (result.share or holder.startswith(NOMINEE)) for holder, result in uses)

    def attempt(self, key: str, pod: Pod, has_begun: bool) -> None:
        """The pod has a node and means to use the claim, or no longer does."""
        if has_begun:
            self.attempts.add(key, pod.uid)
            self._claims_of.add(pod.uid, (key, True))
        else:
            self.attempts.discard(key, pod.uid)
            self.writers.discard(pod.uid)
            self._claims_of.discard(pod.uid, (key, True))
        self._stale[key] = None

    def hope(self) -> None:
        """Until the trial ends, the devices of abandoned claims count as free."""
        before, self._is_hoping = self._is_hoping, True
        self.cluster.on_undo(lambda: setattr(self, "_is_hoping", before))

    def refresh(self) -> None:
        """Brings the inventory up to date. Hooks only take notes, since trials call them often."""
        if self._lifted:
            self._lifted = {uid: p for uid, p in self._lifted.items() if self._is_lifted(p)}
        is_hoping = self._is_hoping or bool(self._lifted)
        if is_hoping != self._was_hoping:
            self._was_hoping = is_hoping
            self._stale |= self.abandoned
        while self._stale:
            key, _ = self._stale.popitem()
            self.abandoned.pop(key, None)
            self.would_be_freed.pop(key, None)
            if key in self._results:
                self._judge(key, is_hoping)
            self.inventory.hold(
                key, () if key in self.would_be_freed else self._results.get(key, ())
            )
        self.inventory.refresh()

    def pod_added(self, pod: Pod, node_name: str) -> None:
        if pod.uid in self._claims_of:
            self._stale.update({key: None for key, _ in self._claims_of[pod.uid]})

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        self.pod_added(pod, node_name)
        if pod.shape.extended:
            for resource in dict.fromkeys(each.resource for each in pod.shape.extended):
                self.cluster.emit(ExtendedResourceFreed(resource, node_name))
        if self.abandoned and self.cluster.in_trial:
            self._lifted[pod.uid] = pod

    def hold_added(self, hold: Hold) -> None:
        if results := _planned_in(hold):
            self._nominated[hold.key] = results
            self.inventory.hold(_holder(hold), results)

    def hold_removed(self, hold: Hold) -> None:
        if results := _planned_in(hold):
            self._nominated.pop(hold.key, None)
            self.inventory.hold(_holder(hold), ())
            self._announce_freed(results)

    def object_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        is_planned = (old and old.is_planned) or (new and new.is_planned)
        if is_planned or self.cluster.in_trial:  # which may suppose that the server has changed it
            self._update(new or old)

    def object_seen(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        self._update(new or old)

    def _update(self, claim: ResourceClaim | None) -> None:
        assert claim is not None
        key, cluster = claim.key, self.cluster
        shown, watched = (
            cluster.objects(ResourceClaim).get(key),
            cluster.watched(ResourceClaim, key),
        )
        for consumer in self._consumers.pop(key, ()):
            self._claims_of.discard(consumer.uid, (key, False))
        for consumer in watched.reserved_for if watched else ():
            self._consumers.add(key, consumer)
            self._claims_of.add(consumer.uid, (key, False))
        results = _taken_by(watched)
        if shown and shown.is_planned:
            results = _taken_by(shown) | results
        before = self._results.pop(key, ())
        if results:
            self._results[key] = tuple(results.values())
        self._announce_freed(each for each in before if (each.device, each.share) not in results)
        if before or results:
            self.inventory.hold(key, results.values())
            self._stale[key] = None
        cluster.emit(ResourceClaimChanged(key))

    def _announce_freed(self, results: Iterable[Result]) -> None:
        if devices := tuple(result.device for result in results):
            self.cluster.emit(DevicesFreed(devices, self.is_claimed, self._waits_helped))

    def _waits_helped(self, freed: tuple[DeviceId, ...]) -> list[Wait]:
        if not self.waits:
            return []
        self.refresh()
        return list(
            self.waits.helped_by(
                freed, (r.device for each in self._nominated.values() for r in each)
            )
        )

    def is_nominated(self, device: DeviceId) -> bool:
        return any(holder.startswith(NOMINEE) for holder, _ in self.inventory.uses(device))

    def _judge(self, key: str, is_hoping: bool) -> None:
        cluster, attempts = self.cluster, self.attempts.get(key, ())
        claim = cluster.watched(ResourceClaim, key)
        consumers = claim.reserved_for if claim else ()
        uids = [*attempts, *(consumer.uid for consumer in consumers)]
        if not uids or any(uid in cluster.pods for uid in uids):
            return
        if claim and claim.allocation and FINALIZER not in claim.finalizers:
            return  # the controller deallocates only what a scheduler has marked
        if any(each.api_group or each.resource != "pods" for each in consumers):
            return
        others = (each for each in consumers if each.uid not in attempts)
        alive = [pod for each in others if (pod := self._pod(key, each))]
        if not (alive or attempts):
            self.abandoned[key] = None
        if all(pod.node_name for pod in alive) and (alive or attempts or is_hoping):
            self.would_be_freed[key] = None

    def _pod(self, claim_key: str, consumer: Consumer) -> Pod | None:
        pod = self.cluster.objects(Pod).get(f"{claim_key.partition('/')[0]}/{consumer.name}")
        return pod if pod and pod.uid == consumer.uid and not pod.finished else None

    def _is_lifted(self, pod: Pod) -> bool:
        """A bound pod that is alive takes room, unless a trial has taken it off its node."""
        now = self.cluster.objects(Pod).get(pod.key)
        is_bound = (
            now is not None and now.uid == pod.uid and bool(now.node_name) and not now.finished
        )
        return is_bound and pod.uid not in self.cluster.pods


def _taken_by(claim: ResourceClaim | None) -> dict[tuple[DeviceId, str], Result]:
    results = claim.allocation.results if claim and claim.allocation else ()
    return {(each.device, each.share): each for each in results if not each.admin_access}


def _holder(hold: Hold) -> str:
    return NOMINEE + hold.pod.key + (f" (by {hold.rule})" if hold.rule else "")


def _planned_in(hold: Hold) -> list[Result]:
    """A rule may also keep the devices that a claim has now, for when it lets them go."""
    claims = (item for item in hold.assumed if isinstance(item, ResourceClaim))
    kept = (claim for claim in claims if claim.is_planned or hold.rule)
    return [result for claim in kept for result in _taken_by(claim).values()]
