"""Which changes could help a pod that its volumes keep off the nodes."""

from collections.abc import Iterator

from scheduler import (
    Claim,
    Event,
    NodeAdded,
    NodeChecked,
    NodeLabelsChanged,
    NodeRemoved,
    NodeTaintsChanged,
    Pod,
    Topic,
)
from scheduler.plugins.volumes.events import (
    CapacityChanged,
    ClassChanged,
    DriverChanged,
    VolumeOffered,
)
from scheduler.plugins.volumes.storage import Storage


def topics_of(pod: Pod, storage: Storage, has_node: bool) -> Iterator[Topic]:
    claims = storage.claims_of(pod)
    for claim in claims:
        if claim.selected_node and storage.is_delayed(claim):  # it may have to choose anew
            for kind in (NodeRemoved, NodeChecked, NodeTaintsChanged):
                yield kind, claim.selected_node
            yield DriverChanged, storage.classes[claim.storage_class].driver
    if has_node:
        return
    yield from (NodeAdded, NodeLabelsChanged)
    for claim in claims:
        if (volume := storage.volume_of(claim)) and volume.migrated_nodes:
            yield DriverChanged, volume.driver
        if not claim.is_bound:
            yield ClassChanged, claim.storage_class
        if storage.is_delayed(claim):
            yield from ((kind, claim.storage_class) for kind in (VolumeOffered, CapacityChanged))


def may_help(pod: Pod, event: Event, storage: Storage) -> bool:
    claims = storage.claims_of(pod)
    match event:
        case VolumeOffered(volume=volume):
            return any(
                claim.size <= volume.size and claim.demand.accepts(volume) for claim in claims
            )
        case CapacityChanged(name, pool) if pool:
            pools = storage.capacity.classes.get(name)
            largest, room = pools.figures(pool) if pools else (-1, -1)
            most = min(largest, room) if storage.adds_up(name) else largest
            open_claims = (c for c in claims if c.storage_class == name and not c.volume_name)
            return any(claim.size <= most for claim in open_claims)
        case NodeLabelsChanged(keys=keys) if not any(_reads(c, keys, storage) for c in claims):
            return False
        case NodeAdded(node) | NodeLabelsChanged(node):
            volumes = filter(None, map(storage.volume_of, claims))
            return all(storage.reaches(volume, node) for volume in volumes)
    return True


def _reads(claim: Claim, keys: frozenset[str], storage: Storage) -> bool:
    """Whether any of these node labels has a say in where the claim can be served."""
    if volume := storage.volume_of(claim):
        return not keys.isdisjoint(
            volume.nodes.keys() | (volume.migrated_nodes or volume.nodes).keys()
        )
    name = claim.storage_class
    if (storage_class := storage.classes.get(name)) and keys & storage_class.nodes.keys():
        return True
    indexes = storage.free.get(name), storage.capacity.classes.get(name)
    return any(key in index.segments.keys for index in indexes if index for key in keys)
