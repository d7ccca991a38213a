"""Keeps a pod in the zones and regions that its volumes' labels name."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product

from scheduler import (
    ANY_NODE,
    ZONE,
    Cause,
    Cluster,
    Event,
    Mask,
    NodeAdded,
    NodeEvent,
    Nodes,
    NodeSelector,
    Pod,
    Refusal,
    Reject,
    Requirement,
    Selector,
    Topic,
    Volume,
)
from scheduler.plugins.topics import node_labels
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.events import ClaimChanged, ClassChanged

REGION = "topology.kubernetes.io/region"
BETA_ZONE, BETA_REGION = (f"failure-domain.beta.kubernetes.io/{key}" for key in ("zone", "region"))
_KEYS = (BETA_ZONE, BETA_REGION, ZONE, REGION)
_SUCCESSORS = {BETA_ZONE: ZONE, BETA_REGION: REGION}
_UNLABELLED = Selector(tuple(Requirement(key, "DoesNotExist") for key in _KEYS))


def zone_selector(volume: Volume) -> NodeSelector:
    return _selector(tuple(map(volume.labels.get, _KEYS))) if volume.labels else ANY_NODE


def is_tying(volume: Volume) -> bool:
    """Whether it names some nodes or zones, even if today those are all that there are."""
    return volume.nodes is not ANY_NODE or zone_selector(volume) is not ANY_NODE


def full_reach(volume: Volume, cluster: Cluster) -> Mask:
    """The nodes that both its node affinity and its zone labels allow."""
    reach, zones = cluster.storage.reach(volume), zone_selector(volume)
    return reach if zones is ANY_NODE else reach & cluster.nodes.matching(zones)


@lru_cache(maxsize=256)
def _selector(values: tuple[str | None, ...]) -> NodeSelector:
    demands = []
    for key, value in zip(_KEYS, values, strict=True):
        zones = tuple(zone.strip() for zone in (value or "").split("__"))
        if not all(zones):  # absent, or malformed and so ignored
            continue
        ways = [(Requirement(key, "In", zones),)]
        if key in _SUCCESSORS:
            successor = Requirement(_SUCCESSORS[key], "In", zones)
            demands.append([*ways, (Requirement(key, "DoesNotExist"), successor)])
        else:
            demands.append([*ways])
    if not demands:
        return ANY_NODE
    terms = (Selector(tuple(need for way in ways for need in way)) for ways in product(*demands))
    return NodeSelector((_UNLABELLED, *terms))


class VolumeZone(VolumePlugin):
    cause = Cause.VOLUME

    def pre_filter(self, pod: Pod) -> Reject | None:
        storage = self.cluster.storage
        for use in pod.claims:
            claim = storage.claims.get(use.key)
            if use.is_ephemeral or (claim and storage.is_delayed(claim)):
                continue
            if claim is None:
                return Reject(f'persistentvolumeclaim "{use.name}" not found')
            if not claim.volume_name:
                return Reject(
                    _why_unbound(claim.storage_class, claim.storage_class in storage.classes)
                )
            if claim.volume_name not in storage.volumes:
                return Reject(f'persistentvolume "{claim.volume_name}" not found')
        return None

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if pod.claims and (refused := nodes.outside(*self._selectors(pod))) is not None:
            yield Refusal(refused, "node(s) had no available volume zone", False)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        yield from (NodeAdded, *node_labels(_KEYS))
        yield from ((ClaimChanged, use.key) for use in pod.claims)
        claims = self.cluster.storage.claims_of(pod)
        yield from ((ClassChanged, c.storage_class) for c in claims if not c.volume_name)

    def may_help(self, pod: Pod, event: Event) -> bool:
        if not isinstance(event, NodeEvent):
            return True
        reached = all(s.matches(event.node.name, event.node.labels) for s in self._selectors(pod))
        return reached and self.pre_filter(pod) is None

    def _selectors(self, pod: Pod) -> list[NodeSelector]:
        storage = self.cluster.storage
        volumes = [storage.volumes.get(claim.volume_name) for claim in storage.claims_of(pod)]
        return [s for volume in volumes if volume and (s := zone_selector(volume)) is not ANY_NODE]


def _why_unbound(class_name: str, class_exists: bool) -> str:
    if not class_name:
        return "PersistentVolumeClaim had no pv name and storageClass name"
    if not class_exists:
        return f'storageclass.storage.k8s.io "{class_name}" not found'
    return "PersistentVolume had no name"
