"""keep-place's part in a successor's attempt."""

from collections.abc import Iterator

from scheduler import (
    Arguments,
    Claim,
    Cluster,
    Index,
    Node,
    Nodes,
    Plugin,
    Pod,
    PodRemoved,
    Recent,
    Refusal,
    Request,
    Storage,
    Topic,
    Verify,
    bump_all,
)
from scheduler.plugins.keep_place.place import KEEP_FOR, RULE
from scheduler.plugins.keep_place.places import KeptPlaces

JUST_LEFT = 60.0  # for so long the watch of claims may be behind that of pods


class LeftClaims(Index):
    watches = (Pod,)
    indexes = (Storage,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._left: Recent[str, float] = Recent(8192)  # when a claim lost a user, by its UID

    def has_just_lost_a_user(self, claim: Claim) -> bool:
        return claim.uid in self._left and self.cluster.now - self._left[claim.uid] < JUST_LEFT

    def object_seen(self, old: Pod, new: Pod | None) -> None:
        for claim in self.cluster.storage.claims_of(old) if not new and old.node_name else ():
            self._left.pop(claim.uid, None)
            self._left.obtain(claim.uid, lambda: self.cluster.now)


class KeepPlace(Plugin):
    class Args(Arguments, frozen=True):
        keep_for: float = KEEP_FOR

    indexes = (KeptPlaces, LeftClaims)
    reads_annotations = ()

    def __init__(self, cluster: Cluster, args: Args) -> None:
        super().__init__(cluster, args)
        self._places, self._left = cluster.index(KeptPlaces), cluster.index(LeftClaims)
        self._places.keep_for = args.keep_for

    @staticmethod
    def applies_to(pod: Pod) -> object:
        return pod.claims

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        """Its namespace's other places give way to a successor last of all, and keep their room."""
        own = {place.node_name for place in self._places.places_for(pod)}
        held: dict[str, dict[str, int]] = {}
        for place in self._places.vacant[pod.namespace] if own else ():
            counts = place.node_name not in own and place.pod.priority >= pod.priority
            if counts and self.cluster.holds.is_hidden(place.key):
                bump_all(held.setdefault(place.node_name, {}), place.pod.requests, 1)
        full = [
            name
            for name, taken in held.items()
            if (row := nodes.row(name))
            and any(row.free(each) - taken.get(each, 0) < n for each, n in pod.requests.items())
        ]
        if held:
            reason, phrase = "node(s) were kept for another replica", "is kept for another replica"
            yield Refusal(nodes.named(full), reason, rule=RULE, phrase=phrase)
            yield Refusal(nodes.named(held), reason, last_resort=True)

    def listens_to(self, pod: Pod) -> list[Topic]:
        places = self._places.vacant[pod.namespace] if self._places.places_for(pod) else ()
        return [(PodRemoved, place.node_name) for place in places]

    def reserve(self, pod: Pod, node: Node) -> None:
        for place in self._places.places_for(pod):
            self.cluster.holds.release(place.key)

    def pre_bind(self, pod: Pod, node: Node) -> list[Request]:
        """The claim may have been deleted and made anew, with another volume or none."""
        claims = self.cluster.storage.claims_of(pod)
        return [Verify(claim) for claim in claims if self._left.has_just_lost_a_user(claim)]

    def unreserve(self, pod: Pod, node: Node) -> list[Request]:
        for place in self._places.places_for(pod):
            if place.hold:
                self.cluster.holds.add(place.hold)
        return []
