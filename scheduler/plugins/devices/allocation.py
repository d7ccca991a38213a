"""The devices that were chosen for a claim, as its `status.allocation`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import msgspec

from scheduler import NODE_NAME, Requirement
from scheduler.plugins.devices.allocator import Choice
from scheduler.plugins.devices.candidates import Candidate
from scheduler.plugins.devices.model.claims import Allocation, ResourceClaim, planned_allocation
from scheduler.plugins.devices.model.requests import Alternative, Config, DeviceClass
from scheduler.plugins.devices.pools import PoolDevice

Manifest = dict[str, Any]
_SUFFIXES = {1000**n: s for n, s in enumerate(["m", "", *"kMGTPE"])}
_SUFFIXES |= {1000 * 1024**n: f"{s}i" for n, s in enumerate("KMGTPE", 1)}


def allocation_of(
    claim: ResourceClaim,
    choices: Sequence[Choice],
    classes: Mapping[str, DeviceClass],
    node_name: str,
) -> Allocation:
    picks = [(choice.wish, pick) for choice in choices for pick in choice.picks]
    devices: Manifest = {"results": [_result(claim, wish, pick) for wish, pick in picks]}
    if config := list(_config(claim, [choice.wish for choice in choices], classes)):
        devices["config"] = config
    manifest: Manifest = {"devices": devices if picks or config else {}}
    if term := _node_term([pick.device for _, pick in picks], node_name):
        manifest["nodeSelector"] = {"nodeSelectorTerms": [term]}
    return planned_allocation(manifest)


def _result(claim: ResourceClaim, wish: Alternative, pick: Candidate) -> Manifest:
    driver, pool, name = pick.device.id
    device = pick.device.device
    optional = {
        "adminAccess": wish.admin_access,
        "tolerations": msgspec.to_builtins(wish.criteria.tolerations),
        "bindingConditions": device.binding_conditions,
        "bindingFailureConditions": device.failure_conditions,
        "consumedCapacity": {key: _quantity(amount) for key, amount in pick.amounts},
    }
    if device.shareable:
        share = f"{claim.uid or claim.key}/{wish.name}/{pick.device}"
        optional["shareID"] = str(uuid5(NAMESPACE_URL, share))
    result = {"request": wish.name, "driver": driver, "pool": pool, "device": name}
    return result | {key: value for key, value in optional.items() if value}


def _quantity(milli: int) -> str:
    forms = (f"{milli // unit}{suffix}" for unit, suffix in _SUFFIXES.items() if not milli % unit)
    return min(forms, key=lambda form: len(form.rstrip("mkKMGTPEi"))) if milli else "0"


def _config(
    claim: ResourceClaim, chosen: list[Alternative], classes: Mapping[str, DeviceClass]
) -> Iterator[Manifest]:
    def entry(source: str, config: Config, requests: Sequence[str]) -> Manifest:
        scope = {"requests": list(requests)} if requests else {}
        return {"source": source, **scope, "opaque": msgspec.json.decode(config.opaque)}

    for name in dict.fromkeys(wish.criteria.device_class for wish in chosen):
        for config in classes[name].config:
            users = [wish.name for wish in chosen if wish.criteria.device_class == name]
            yield entry("FromClass", config, users)
    for config in claim.spec.config:
        if not config.requests or any(wish.is_among(config.requests) for wish in chosen):
            yield entry("FromClaim", config, config.requests)


def _node_term(devices: list[PoolDevice], node_name: str) -> Manifest:
    """Where all of the devices can be used; empty if that is anywhere."""
    needs: dict[Requirement, None] = {}
    for device in devices:
        nodes = device.nodes
        if isinstance(nodes, str) or device.device.binds_to_node or len(nodes.terms) != 1:
            needs = {Requirement(NODE_NAME, "In", (node_name,)): None}
            break
        needs |= dict.fromkeys(nodes.terms[0].requirements)
    term: Manifest = {}
    for key, operator, values in needs:
        where, key = (
            ("matchFields", "metadata.name") if key == NODE_NAME else ("matchExpressions", key)
        )
        listed = {"values": list(values)} if values else {}
        term.setdefault(where, []).append({"key": key, "operator": operator, **listed})
    return term
