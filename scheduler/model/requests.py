"""What a pod takes from its node, from all that its containers ask for."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Raw

from scheduler.model.quantity import Quantity, in_units, millis, whole
from scheduler.model.wire import NULL, Wire, intern

Millis = dict[str, int]  # thousandths of each resource
# What scoring assumes of a container that asks for nothing.
_ASSUMED = {"cpu": 100, "memory": 200 * 2**20 * 1000}
_FIELD = "resources.requests"


class ExtendedRequest(NamedTuple):
    """What one container asks of a resource such as nvidia.com/gpu."""

    container: str
    position: int  # of the container, with the init containers first
    is_brief: bool  # an init container that ends before the next begins
    resource: str
    rank: int  # of the resource among the container's requests, by name
    amount: int


class WireResources(Wire):
    requests: dict[str, Quantity] | None = None


class _RestartRule(Wire):
    action: str = ""


class _Mount(Wire):
    bind_mount_options: list[str] | None = None


class WireContainer(Wire):
    name: str = ""
    image: str = ""
    resources: WireResources | None = None
    ports: Raw = NULL
    restart_policy: str | None = None
    restart_policy_rules: list[_RestartRule] | None = None
    volume_mounts: list[_Mount] | None = None

    def requests(self) -> dict[str, Quantity]:
        return (self.resources and self.resources.requests) or {}


def sum_of(
    containers: list[WireContainer],
    init_containers: list[WireContainer],
    assumed: Millis,
    requests_of: Callable[[WireContainer], dict[str, Quantity]] = WireContainer.requests,
) -> Millis:
    """The most that the containers take at any one time."""
    running: Millis = {}
    peak: Millis = {}
    for position, container in enumerate(init_containers + containers):
        request = assumed | millis(requests_of(container), f"container {container.name}: {_FIELD}")
        if position < len(init_containers) and container.restart_policy != "Always":
            for name, amount in request.items():
                peak[name] = max(peak.get(name, 0), amount + running.get(name, 0))
        else:
            add(running, request)
    return largest(running, peak) if peak else running


def totals(
    held: Callable[[Millis], Millis], has_pod_level: bool, overhead: dict[str, Quantity] | None
) -> tuple[Mapping[str, int], Mapping[str, int]]:
    """The pod's requests, itself included as one of `pods`, and the requests that scores see.

    `held` is given what to assume of a container that does not ask for a resource.
    """
    extra = millis(overhead or {}, "spec.overhead")

    def total(assumed: Millis) -> dict[str, int]:
        amounts = add(held(assumed), extra).items()
        return {intern(name): in_units(name, milli) for name, milli in amounts if milli}

    requests = total({})
    weighed = total({k: v for k, v in _ASSUMED.items() if not (has_pod_level and k in requests)})
    requests["pods"] = weighed["pods"] = 1
    return requests, requests if weighed == requests else weighed


def extended_requests(
    containers: list[WireContainer], init_containers: list[WireContainer]
) -> tuple[ExtendedRequest, ...]:
    found = []
    for position, container in enumerate(init_containers + containers):
        is_brief = position < len(init_containers) and container.restart_policy != "Always"
        requests = container.requests()
        for rank, name in enumerate(sorted(requests)):
            if "/" in name and (amount := whole(requests[name])):
                found.append(
                    ExtendedRequest(container.name, position, is_brief, name, rank, amount)
                )
    return tuple(found)


def add(total: Millis, more: Millis) -> Millis:
    """Changes the first, and returns it."""
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def largest(*sizes: Millis) -> Millis:
    most: Millis = {}
    for size in sizes:
        for name, amount in size.items():
            most[name] = max(most.get(name, 0), amount)
    return most
