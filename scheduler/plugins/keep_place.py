"""keep-place: while a pod with a disk is being replaced, nobody else takes its place."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from scheduler import Cluster, Hold, Index, Node, Pod, Request, Verify
from scheduler.containers.arrays import Recent
from scheduler.containers.counting import MultiMap
from scheduler.model.storage import Claim
from scheduler.model.workloads import StatefulSet
from scheduler.plugins.ports import share_a_port
from scheduler.plugins.rules import Rule, RuleArgs
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.storage import Storage
from scheduler.plugins.volumes.zone import is_tying

MOST_PER_NAMESPACE = 128
JUST_LEFT = 60.0  # for so long the watch of claims may be behind that of pods


@dataclass(eq=False, slots=True)
class Place:
    hold: Hold
    claims: list[str]  # it is kept for the next pod that names any of these
    intruders: set[str]  # that other schedulers put there, by UID


class KeptPlaces(Index):
    """A place's hold is released while its successor has a reservation, which may still fail."""

    watches = (Node, StatefulSet, Claim, Pod)
    indexes = (Storage,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.keep_for = RuleArgs.keep_place_for
        self._by_claim: dict[str, Place] = {}
        self._by_namespace: MultiMap[str, Place] = MultiMap()
        self._by_node: MultiMap[str, Place] = MultiMap()
        self._left: Recent[str, float] = Recent(8192)  # when a claim lost a user, by its UID
        # Those of places that have ended, by claim: the kubelet may yet reject the successor.
        self._intruders: Recent[str, set[str]] = Recent(1024)
        self._evicted = ""  # the UID of the last evicted pod to leave its node

    def places_for(self, pod: Pod) -> list[Place]:
        if not self._by_claim:
            return []
        return [*dict.fromkeys(p for use in pod.claims if (p := self._by_claim.get(use.key)))]

    def own_holds(self, pod: Pod) -> list[Hashable]:
        return [place.hold.key for place in self.places_for(pod)]

    def has_just_lost_a_user(self, claim: Claim) -> bool:
        return claim.uid in self._left and self.cluster.now - self._left[claim.uid] < JUST_LEFT

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        if pod.claims and self.cluster.pods[pod.uid].evicted and not self.cluster.in_trial:
            self._evicted = pod.uid

    def object_seen(self, old: Any, new: Any) -> None:
        item = new or old
        if isinstance(item, Pod):
            if item.node_name and (item.claims or self._by_node):
                self._pod_seen(old, new, item)
        elif isinstance(item, Claim):
            if (new is None or new.terminating) and (place := self._by_claim.get(item.key)):
                self._end(place)
        elif isinstance(item, StatefulSet):
            for place in list(self._by_namespace.get(item.namespace, ())):
                if not self._is_wanted_again(place.hold.pod):
                    self._end(place)
        elif new is None:
            for place in list(self._by_node.get(item.name, ())):
                self._end(place)

    def _pod_seen(self, old: Pod | None, new: Pod | None, pod: Pod) -> None:
        if new and not new.finished and not (old and old.node_name):
            for place in self.places_for(pod):
                self._end(place)
            if not self.cluster.has_attempt(pod):
                self._note_intruder(pod)
        elif old and pod.claims and _has_left(new) and not _has_left(old):
            self._keep(pod, had_room=not old.finished)
        if new is None:
            for claim in self.cluster.storage.claims_of(pod):
                self._left.pop(claim.uid, None)
                self._left.obtain(claim.uid, lambda: self.cluster.now)

    def _keep(self, pod: Pod, had_room: bool) -> None:
        cluster, row = self.cluster, self.cluster.nodes.row(pod.node_name)
        if pod.preempted or pod.uid == self._evicted or not self._is_wanted_again(pod):
            return
        if not (row and row.node and (claims := list(self._tying_claims(pod)))):
            return
        earlier_intruders = {uid for key in claims for uid in self._intruders.pop(key, ())}
        intruders = set() if had_room else earlier_intruders & row.pods.keys()
        # A pod that failed gave its room up then, and one that succeeded is not coming back.
        is_free = all(row.free(name) >= amount for name, amount in pod.requests.items())
        if not had_room and not (pod.phase == "Failed" and (is_free or intruders)):
            return
        for earlier in self.places_for(pod):
            self._end(earlier)
        if len(self._by_namespace.get(pod.namespace, ())) >= MOST_PER_NAMESPACE:
            return
        key, until = (Rule.KEEP_PLACE, pod.uid), cluster.now + self.keep_for
        alive = replace(pod, terminating=False)  # or it would not count for topology spread
        hold = Hold(key, alive, pod.node_name, pod.priority, until, Rule.KEEP_PLACE)
        place = Place(hold, claims, intruders)
        self._by_claim |= dict.fromkeys(claims, place)
        self._by_namespace.add(pod.namespace, place)
        self._by_node.add(pod.node_name, place)
        cluster.holds.add(place.hold)
        cluster.call_at(place, until, lambda: self._end(place))

    def _tying_claims(self, pod: Pod) -> Iterator[str]:
        storage = self.cluster.storage
        for use in pod.claims:
            claim = None if use.is_ephemeral else storage.claims.get(use.key)
            if not claim or not claim.is_bound or claim.terminating:
                continue
            volume, users = storage.volume_of(claim), storage.users.get(use.key, ())
            in_use = any(not (user.hold or user.is_leaving) for user in users)
            applies = storage.applies(Rule.KEEP_PLACE, claim.storage_class)
            if applies and volume and is_tying(volume) and not in_use:
                yield use.key

    def _is_wanted_again(self, pod: Pod) -> bool:
        if pod.owner is None or pod.owner[0] == "Job":
            return False
        is_built_in = pod.owner_version in ("", StatefulSet.api_version)
        if not (is_built_in and pod.owner[0] == StatefulSet.kind):
            return True
        owner = self.cluster.objects(StatefulSet).get(f"{pod.namespace}/{pod.owner[1]}")
        if owner is None or owner.terminating or pod.owner_uid not in ("", owner.uid):
            return False
        ordinal = pod.name.rpartition("-")[2]
        return owner.ordinals is None or not ordinal.isdecimal() or int(ordinal) in owner.ordinals

    def _note_intruder(self, pod: Pod) -> None:
        """One that fits beside the kept place is an ordinary neighbour."""
        row = self.cluster.nodes.row(pod.node_name)
        for place in self._by_node.get(pod.node_name, ()) if row else ():
            is_short = row and any(row.free(name) < 0 for name in pod.requests)
            if is_short or self._clash(pod, place.hold.pod) or self._clash(place.hold.pod, pod):
                place.intruders.add(pod.uid)

    def _clash(self, one: Pod, other: Pod) -> bool:
        terms = one.shape.affinity.pod_anti_affinity
        shuns = any(self.cluster.selects(t.pods, other.namespace, other.labels) for t in terms)
        return shuns or share_a_port(one, other)

    def _end(self, place: Place) -> None:
        self.cluster.holds.release(place.hold.key)
        self.cluster.cancel(place)
        for key in place.claims:
            del self._by_claim[key]
            if place.intruders:
                self._intruders.obtain(key, set).update(place.intruders)
        self._by_namespace.discard(place.hold.pod.namespace, place)
        self._by_node.discard(place.hold.node_name, place)


def _has_left(pod: Pod | None) -> bool:
    """A kubelet marks a deleted pod Succeeded or Failed before it removes it."""
    return pod is None or (pod.terminating and pod.finished)


class KeepPlace(VolumePlugin):
    Args = RuleArgs
    indexes = (KeptPlaces,)
    wakes_on = ()

    def __init__(self, cluster: Cluster, args: RuleArgs) -> None:
        super().__init__(cluster, args)
        self._places = cluster.index(KeptPlaces)
        self._places.keep_for = args.keep_place_for

    def reserve(self, pod: Pod, node: Node) -> None:
        for place in self._places.places_for(pod):
            self.cluster.holds.release(place.hold.key)

    def pre_bind(self, pod: Pod, node: Node) -> list[Request]:
        """The claim may have been deleted and made anew, with another volume or none."""
        claims = self.cluster.storage.claims_of(pod) if pod.claims else ()
        return [Verify(claim) for claim in claims if self._places.has_just_lost_a_user(claim)]

    def unreserve(self, pod: Pod, node: Node) -> list[Request]:
        for place in self._places.places_for(pod):
            self.cluster.holds.add(place.hold)
        return []
