"""The places that are kept, from one change of the cluster to the next.

    running ── deletion begins ──→ leaving ── the pod has stopped ──→ vacant ──→ ended

Only a vacant place takes room in Berth's own decisions, as a hold. A leaving one is announced, so
that its placeholder is there when the pod stops. So is a running one, if the pod would stop too
quickly for that. A vacant place's hold is released while its successor has a reservation, and comes
back if that fails.
"""

from collections.abc import Hashable, Iterable
from functools import partial
from math import inf
from typing import Any

from msgspec.structs import replace

from scheduler import (
    Claim,
    Cluster,
    Hold,
    Index,
    MultiMap,
    Namespace,
    Node,
    Object,
    Placeholder,
    Pod,
    PriorityClass,
    Recent,
    ResourceClaim,
    StatefulSet,
    Storage,
)
from scheduler.plugins.keep_place import recovery, replicas
from scheduler.plugins.keep_place.place import KEEP_FOR, RULE, Countdown, Pause, Place
from scheduler.plugins.keep_place.showing import is_guest, shown_class

MOST_PER_NAMESPACE = 128  # vacant ones
BRIEF_GRACE = 2  # seconds; a placeholder takes two writes, and is not sure to be in time


class KeptPlaces(Index):
    watches = (Namespace, Node, PriorityClass, *replicas.CONTROLLERS, Claim, ResourceClaim, Pod)
    indexes = (Storage,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.keep_for = KEEP_FOR
        self.vacant: MultiMap[str, Place] = MultiMap()  # by namespace
        self._by_claim: dict[str, Place] = {}
        self._by_namespace: MultiMap[str, Place] = MultiMap()
        self._by_node: MultiMap[str, Place] = MultiMap()
        self._waiting: MultiMap[str, str] = MultiMap()  # the keys of unbound pods, by claim
        # Those of places that have ended, by claim: the kubelet may yet reject the successor.
        self._intruders: Recent[str, set[str]] = Recent(1024)
        self._evicted = ""  # the UID of the last evicted pod to leave its node

    def places_for(self, pod: Pod) -> list[Place]:
        """The vacant ones."""
        return [place for place in self._of(pod) if place.hold] if self.vacant else []

    def own_holds(self, pod: Pod) -> list[Hashable]:
        return [place.key for place in self.places_for(pod)]

    def yielding_holds(self, pod: Pod) -> list[Hashable]:
        """Or replicas that are away together could each be barred by the others' places."""
        places = self.vacant[pod.namespace] if self.places_for(pod) else ()
        return [place.key for place in places]

    def placeholder_found(self, placeholder: Placeholder) -> None:
        if placeholder.rule == RULE:
            pod = recovery.pod_behind(placeholder, self.cluster)
            if pod and self._is_missing(pod):
                self._vacate(self._new(pod, placeholder.node_name))

    def started(self) -> None:
        """While the caches were filling, a pod may have come before its claim or its controller."""
        cluster = self.cluster
        for pod in cluster.objects(Pod).values():
            if pod.claims and pod.node_name and _may_leave_soon(pod):
                if not _has_left(pod):
                    self._announce(pod)
                elif not self._of(pod):
                    self._keep(pod, pod)
        for pod in recovery.missing_replicas(cluster):
            has_room = len(self.vacant.get(pod.namespace, ())) < MOST_PER_NAMESPACE
            if has_room and self._is_missing(pod) and (name := recovery.node_for(pod, cluster)):
                self._vacate(self._new(pod, name))
        self._review_all(self._by_claim.values())

    def evicting(self, victim: Pod, rule: str | None) -> None:
        for place in self._of(victim):
            if place.pod.uid == victim.uid:
                self._end(place)

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        if pod.claims and self.cluster.pods[pod.uid].evicted and not self.cluster.in_trial:
            self._evicted = pod.uid

    def object_seen(self, old: Any, new: Any) -> None:
        match item := new or old:
            case Pod():
                self._pod_seen(old, new, item)
            case Claim() if (new is None or new.terminating) and item.key in self._by_claim:
                self._end(self._by_claim[item.key])
            case Node() if not (old and new and _is_as_open(old, new)):
                self._review_all(self._by_node.get(item.name, ()))
            case Namespace():
                self._review_all(self._by_namespace.get(item.name, ()))
            case StatefulSet() if not (old and new and replace(old, version=new.version) == new):
                places = self._by_namespace.get(item.namespace, ())
                self._review_all(p for p in places if p.pod.owner == (item.kind, item.name))

    def _pod_seen(self, old: Pod | None, new: Pod | None, pod: Pod) -> None:
        has_arrived = new and new.node_name and not new.finished and not (old and old.node_name)
        if has_arrived and pod.node_name in self._by_node:
            self._note_neighbour(pod)
        if pod.claims:
            waits = bool(new and not (new.node_name or new.terminating or new.finished))
            for use in pod.claims:
                (self._waiting.add if waits else self._waiting.discard)(use.key, pod.key)
            if pod.node_name:
                self._user_seen(old, new, pod, bool(has_arrived))
            else:
                self._review_all(self._of(pod))
        if pod.namespace in self.vacant and pod.owner and _readiness(old) != _readiness(new):
            self._review_all(p for p in self.vacant[pod.namespace] if p.pod.owner == pod.owner)

    def _user_seen(self, old: Pod | None, new: Pod | None, pod: Pod, has_arrived: bool) -> None:
        for place in self._of(pod) if has_arrived else ():
            self._end(place)
        if old and _has_left(new) and not _has_left(old):
            self._keep(pod, old)
        elif new and not _has_left(new) and _may_leave_soon(new):
            self._announce(new)

    def _announce(self, pod: Pod) -> None:
        known = self._own_place(pod)
        if pod.finished or not self._may_keep(pod):
            if known:
                self._end(known)
        elif known:
            known.pod, known.devices = pod, self._devices(pod) or known.devices
            self._review(known)
        elif self._is_missing(pod) and self._could_run(pod):
            self._review(self._new(pod, pod.node_name))

    def _keep(self, pod: Pod, before: Pod) -> None:
        """The pod has left. If it had finished `before`, it gave its room up then."""
        known, row = self._own_place(pod), self.cluster.nodes.row(pod.node_name)
        if known:
            self._end(known)
        if not (row and self._may_keep(pod) and self._is_missing(pod)):
            return
        earlier = {uid for use in pod.claims for uid in self._intruders.pop(use.key, ())}
        intruders = earlier & row.pods.keys() if before.finished else set()
        if before.phase == "Succeeded" and not before.terminating:
            return  # it has done its work
        if known or intruders or self._could_run(before):
            place = self._new(pod, pod.node_name)
            place.intruders, place.devices = intruders, known.devices if known else place.devices
            self._vacate(place)

    def _may_keep(self, pod: Pod) -> bool:
        info = self.cluster.pods.get(pod.uid)
        return not (pod.preempted or pod.uid == self._evicted or (info and info.evicted))

    def _could_run(self, pod: Pod) -> bool:
        row = self.cluster.nodes.row(pod.node_name)
        return row is not None and replicas.could_run(pod, row, self.cluster)

    def _is_missing(self, pod: Pod) -> bool:
        """Whether a successor will want a place, and has none yet."""
        wants = replicas.is_wanted_again(pod, self.cluster) and not self._of(pod)
        return wants and bool(replicas.tying_claims(pod, self.cluster))

    def _of(self, pod: Pod) -> list[Place]:
        return [*dict.fromkeys(p for use in pod.claims if (p := self._by_claim.get(use.key)))]

    def _own_place(self, pod: Pod) -> Place | None:
        return next((p for p in self._of(pod) if p.pod.uid == pod.uid and not p.hold), None)

    def _devices(self, pod: Pod) -> tuple[Object, ...]:
        claims = (self.cluster.watched(ResourceClaim, use.key) for use in pod.resource_claims)
        own = (c for c in claims if c and [each.uid for each in c.reserved_for] == [pod.uid])
        return tuple(claim.as_planned() for claim in own if claim.allocation)

    def _new(self, pod: Pod, node_name: str) -> Place:
        place = Place(pod, node_name, replicas.tying_claims(pod, self.cluster), self._devices(pod))
        self._by_claim |= dict.fromkeys(place.claims, place)
        self._by_namespace.add(pod.namespace, place)
        self._by_node.add(node_name, place)
        return place

    def _vacate(self, place: Place) -> None:
        namespace = place.pod.namespace
        if len(self.vacant.get(namespace, ())) >= MOST_PER_NAMESPACE:
            self._end(place)
            return
        self.vacant.add(namespace, place)
        place.countdown = Countdown(self.keep_for, self.cluster.now)
        self._review(place)
        for successor in self._successors(place) if place.hold else ():
            self.cluster.activate(successor)

    def _review_all(self, places: Iterable[Place]) -> None:
        for place in dict.fromkeys(places):
            self._review(place)

    def _review(self, place: Place) -> None:
        """Brings its hold and its timer up to date with the cluster."""
        cluster, pod, node = self.cluster, place.pod, self.cluster.nodes.get(place.node_name)
        if node is None or not replicas.is_wanted_again(pod, cluster):
            self._end(place)
            return
        successor = next(iter(self._successors(place)), None)
        if place.countdown is None:
            cluster.holds.announce(self._hold(place, successor), if_needed=not pod.terminating)
            return
        due = self._count_down(place, place.countdown, node, successor)
        if place.countdown.is_over:
            self._end(place)
            return
        cluster.cancel(place)
        if due < inf:
            cluster.call_at(place, due, partial(self._review, place))
        hold = self._hold(place, successor, until=None if place.countdown.pause else due)
        if place.hold is None or (hold != place.hold and cluster.holds.get(place.key)):
            cluster.holds.add(hold)
        place.hold = hold
        if successor and not place.countdown.pause and is_guest(successor, cluster):
            cluster.invite(successor, node.name, otherwise=partial(self._leave_to_its_own, place))

    def _hold(self, place: Place, successor: Pod | None, until: float | None = None) -> Hold:
        shown_as = shown_class(place.pod, successor, self.cluster)
        return Hold(
            place.key,
            replace(place.pod, terminating=False),  # or it would not count for topology spread
            place.node_name,
            place.pod.priority,
            until,
            RULE,
            assumed=place.devices,
            is_shown=shown_as is not None,
            priority_class=shown_as,
            note=recovery.note_of(place),
        )

    def _count_down(
        self, place: Place, countdown: Countdown, node: Node, successor: Pod | None
    ) -> float:
        owner, pause = replicas.controller_of(place.pod, self.cluster), None
        if successor:
            pause = Pause.CLOSED_NODE if replicas.is_closed(node, successor) else None
        elif isinstance(owner, StatefulSet):
            waits = replicas.waits_for_lower_ordinal(place.pod, owner, self.cluster.objects(Pod))
            pause = Pause.LOWER_ORDINAL if waits else None
        settling = owner.min_ready if isinstance(owner, StatefulSet) else 0
        return countdown.switch(pause, self.cluster.now, settling)

    def _leave_to_its_own(self, place: Place) -> None:
        """Berth cannot bind the successor there, and must not keep kube-scheduler from trying."""
        is_paused = place.countdown and place.countdown.pause
        if self._by_claim.get(place.claims[0]) is place and not is_paused:
            self._end(place)

    def _successors(self, place: Place) -> list[Pod]:
        keys = {key: None for claim in place.claims for key in self._waiting.get(claim, ())}
        return [pod for key in keys if (pod := self.cluster.watched(Pod, key))]

    def _note_neighbour(self, pod: Pod) -> None:
        """One that does not fit beside a vacant place is an intruder."""
        cluster, row = self.cluster, self.cluster.nodes.row(pod.node_name)
        is_short = row and any(row.free(name) < 0 for name in pod.requests)
        for place in list(self._by_node[pod.node_name]):
            clashes = place.hold and (
                is_short or self._clash(pod, place.pod) or self._clash(place.pod, pod)
            )
            if clashes and not cluster.has_attempt(pod) and place not in self._of(pod):
                place.intruders.add(pod.uid)
            if pod.priority < place.pod.priority:  # which bears on its placeholder's class
                self._review(place)

    def _clash(self, one: Pod, other: Pod) -> bool:
        terms = one.shape.affinity.pod_anti_affinity
        shuns = any(self.cluster.selects(t.pods, other.namespace, other.labels) for t in terms)
        return shuns or one.shares_a_port_with(other)

    def _end(self, place: Place) -> None:
        self.cluster.holds.release(place.key)
        self.cluster.cancel(place)
        for key in place.claims:
            del self._by_claim[key]
            if place.intruders:
                self._intruders.obtain(key, set).update(place.intruders)
        self.vacant.discard(place.pod.namespace, place)
        self._by_namespace.discard(place.pod.namespace, place)
        self._by_node.discard(place.node_name, place)


def _has_left(pod: Pod | None) -> bool:
    """A kubelet marks a deleted pod Succeeded or Failed before it removes it."""
    return pod is None or (pod.terminating and pod.finished)


def _may_leave_soon(pod: Pod) -> bool:
    return pod.owner is not None and (pod.terminating or pod.grace_period < BRIEF_GRACE)


def _readiness(pod: Pod | None) -> object:
    return pod and (pod.phase, pod.unready, pod.terminating)


def _is_as_open(old: Node, new: Node) -> bool:
    return (old.cordoned, old.ready, old.taints) == (new.cordoned, new.ready, new.taints)
