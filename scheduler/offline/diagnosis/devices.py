"""Devices that are held for pods that are gone."""

from collections.abc import Iterator
from functools import partial

from scheduler import Pod
from scheduler.offline.diagnosis.changes import Change
from scheduler.offline.reading import Inventory
from scheduler.plugins.devices.model.claims import Consumer, ResourceClaim


def abandoned_claims(inventory: Inventory) -> Iterator[ResourceClaim]:
    def is_gone(consumer: Consumer, namespace: str) -> bool:
        pod = inventory.get(Pod, f"{namespace}/{consumer.name}")
        is_pod = consumer.resource == "pods" and not consumer.api_group
        return is_pod and not (pod and pod.uid == consumer.uid and not pod.finished)

    for claim in inventory.all(ResourceClaim):
        holds = claim.allocation and claim.allocation.results
        is_left = claim.reserved_for or claim.terminating
        if holds and is_left and all(is_gone(each, claim.namespace) for each in claim.reserved_for):
            yield claim


def freeing(claim: ResourceClaim, inventory: Inventory) -> Change:
    text = f"free the devices of the ResourceClaim {claim.key}, whose pod is gone, by "
    if claim.terminating or claim.owner_uid:
        how = "removing its finalizers" if claim.terminating else "deleting it and its finalizers"
        return Change(text + how, 0.5, acts=partial(inventory.delete, ResourceClaim, claim.key))
    emptied = partial(inventory.patch, ResourceClaim, claim.key, {"status": None})
    return Change(f"{text}clearing its status", 0.5, acts=emptied)
