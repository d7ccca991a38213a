"""Which CSI drivers a pod needs on its node."""

from collections.abc import Callable, Iterator

import numpy as np

from scheduler import Mask, Plugin, Pod, Topic
from scheduler.plugins.volumes.events import (
    ClaimChanged,
    ClassChanged,
    DriverChanged,
    VolumeOffered,
)
from scheduler.plugins.volumes.needs import needs_of
from scheduler.plugins.volumes.storage import Storage
from scheduler.plugins.volumes.supply import Supply


def where_drivers_are_needed(
    pod: Pod, plugin: Plugin, doubtful: Callable[[str, str], Mask | None]
) -> Iterator[tuple[str, Mask]]:
    """For each driver, those of its `doubtful` nodes on which the pod would need it.

    `doubtful` is given a driver and a storage class. It returns None if no node is in question.
    """
    storage = plugin.cluster.storage
    certain = {(driver, "") for driver in pod.inline_drivers}
    certain.update((disk.driver, "") for disk in pod.inline_disks)
    has_open_claims = False
    for claim in storage.claims_of(pod):
        if volume := storage.volume_of(claim):
            certain.add((volume.driver, claim.storage_class))
        elif not storage.is_delayed(claim):
            continue
        elif claim.storage_class in storage.free and not claim.selected_node:
            has_open_claims = True
        else:
            certain.add((storage.classes[claim.storage_class].driver, claim.storage_class))
    for driver, class_name in sorted(certain):
        if (rows := doubtful(driver, class_name)) is not None:
            yield driver, rows
    needs = needs_of(pod, plugin) if has_open_claims else None
    for supply in needs.supplies if needs else ():
        for driver in sorted(supply.drivers) if supply.free else ():
            if (rows := doubtful(driver, supply.storage_class.name)) is not None:
                yield driver, _served_by(driver, supply, rows & plugin.cluster.nodes.in_play)


def _served_by(driver: str, supply: Supply, among: Mask) -> Mask:
    """Where some claim would get a volume of this driver, ready-made or new."""
    if len(supply.drivers) == 1:
        return among
    served, unsure = np.zeros_like(among), among.copy()
    for only, rows in supply.single_driver_nodes():
        served |= rows & unsure & (only == driver)
        unsure &= ~rows
    for row in np.flatnonzero(unsure).tolist():
        plan = supply.plan(row)
        is_provisioned = bool(plan.provisions) and supply.storage_class.driver == driver
        served[row] = is_provisioned or any(v.driver == driver for _, v in plan.matches)
    return served


def driver_topics(pod: Pod, storage: Storage) -> Iterator[Topic]:
    """What could change which drivers the pod needs, or where they are."""
    drivers = {*pod.inline_drivers, *(disk.driver for disk in storage.disks_of(pod))}
    for claim in storage.claims_of(pod):
        yield from ((ClaimChanged, claim.key), (ClassChanged, claim.storage_class))
        if storage.is_delayed(claim):
            yield VolumeOffered, claim.storage_class
            drivers.update(free.drivers if (free := storage.free.get(claim.storage_class)) else ())
    yield from ((DriverChanged, driver) for driver in drivers)
