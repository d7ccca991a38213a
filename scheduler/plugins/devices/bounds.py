"""Sums that tell without a search that some requests cannot all be served. They miss cases."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from heapq import nsmallest
from typing import NamedTuple, TypeVar

from scheduler.plugins.devices.candidates import Option
from scheduler.plugins.devices.model.slices import Counter
from scheduler.plugins.devices.pools import Pool, PoolDevice

K = TypeVar("K")
Left = Callable[[Pool, Counter], int]  # how much of a counter is not drawn yet


class Need(NamedTuple):
    """What an alternative of a request still needs, and the devices that it could have."""

    option: Option
    missing: int
    devices: list[PoolDevice]


def could_serve(requests: Iterable[Sequence[Need]], left: Left) -> bool:
    """Each request is given as its alternatives."""
    exclusive: list[list[Need]] = []  # those that take their devices from the others
    alike: dict[Hashable, Need] = {}
    for request in requests:
        needs = [need for need in request if len(need.devices) >= need.missing]
        if not needs:
            return False
        if any(map(_may_share, needs)):
            continue
        if len(needs) > 1:
            exclusive.append(needs)
            continue
        option, missing, devices = needs[0]
        if earlier := alike.get(option.wish.criteria):
            missing, devices = missing + earlier.missing, [*{*devices, *earlier.devices}]
        alike[option.wish.criteria] = Need(option, missing, devices)
    exclusive += ([need] for need in alike.values())
    exclusive = [[n for n in needs if _most_at_once(n, left) >= n.missing] for needs in exclusive]
    if not all(exclusive):
        return False
    devices_in_all = {device for needs in exclusive for need in needs for device in need.devices}
    if len(devices_in_all) < sum(min(need.missing for need in needs) for needs in exclusive):
        return False
    return _counters_suffice(exclusive, devices_in_all, left)


def _may_share(need: Need) -> bool:
    return need.option.wish.admin_access or any(each.device.shareable for each in need.devices)


def _most_at_once(need: Need, left: Left) -> int:
    """How many of its devices could be in use together, going by each counter set alone."""
    by_set: dict[Hashable, list[PoolDevice]] = {}
    for device in need.devices:
        counters = device.device.counters
        by_set.setdefault(counters and (device.pool, counters[0][0][0]), []).append(device)
    most = 0
    for devices in by_set.values():
        room = len(devices)
        for counter, least in _least_of(dict(each.device.counters) for each in devices).items():
            room = min(room, left(devices[0].pool, counter) // least)
        most += room
    return most


def _counters_suffice(requests: list[list[Need]], devices: set[PoolDevice], left: Left) -> bool:
    """Counters of one name are added up over all counter sets."""
    lacking: dict[str, int] = {}
    for needs in requests:
        for name, amount in _least_of(map(_least_drawn, needs)).items():
            lacking[name] = lacking.get(name, 0) + amount
    for pool, counter in {(d.pool, counter) for d in devices for counter, _ in d.device.counters}:
        if counter[1] in lacking:
            lacking[counter[1]] -= max(left(pool, counter), 0)
    return all(amount <= 0 for amount in lacking.values())


def _least_drawn(need: Need) -> dict[str, int]:
    draws = [{name: n for (_, name), n in device.device.counters} for device in need.devices]
    names = _least_of(draws)
    return {name: sum(nsmallest(need.missing, (each[name] for each in draws))) for name in names}


def _least_of(amounts: Iterable[dict[K, int]]) -> dict[K, int]:
    """For each key that is above zero in all of them, its lowest value."""
    remaining = iter(amounts)
    least = {key: amount for key, amount in next(remaining, {}).items() if amount}
    for other in remaining:
        least = {key: min(amount, other[key]) for key, amount in least.items() if other.get(key)}
    return least
