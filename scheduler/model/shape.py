"""The part of a pod that its replicas share, parsed once for all of them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw

from scheduler.model.affinity import Affinity, Spread, parse_affinity, parse_spread
from scheduler.model.limits import past_limit
from scheduler.model.node import TOLERATION_OPERATORS, Toleration
from scheduler.model.quantity import Quantity, millis
from scheduler.model.requests import (
    ExtendedRequest,
    Millis,
    WireContainer,
    WireResources,
    extended_requests,
    sum_of,
    totals,
)
from scheduler.model.selectors import NodeSelector, Selector, unknown_operator
from scheduler.model.wire import NULL, Wire, intern, part, recurring

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str

    def clashes_with(self, addresses: Collection[str]) -> bool:
        """Given those on which its protocol and port are taken."""
        is_any = self.address == ANY_ADDRESS or ANY_ADDRESS in addresses
        return bool(addresses) and (is_any or self.address in addresses)


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Shape:
    """The part of a pod's spec that replicas share. Equal shapes are one object."""

    scheduler: str
    priority: int
    priority_class: str
    may_preempt: bool
    always_restarts: bool
    requests: Mapping[str, int]
    non_zero_requests: Mapping[str, int]
    required_labels: Selector  # spec.nodeSelector
    node_selector: NodeSelector  # that and the required node affinity together
    affinity: Affinity
    spread: tuple[Spread, ...]
    tolerations: tuple[Toleration, ...]
    host_ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    gates: tuple[str, ...]
    extended: tuple[ExtendedRequest, ...]
    node_features: tuple[str, ...]  # that its node must declare
    pod_group: str  # the name in spec.schedulingGroup
    unsupported: str | None
    past_limit: str | None
    size: int  # in bytes of JSON, which tells what it costs to read


class _Named(Wire):
    name: str = ""


class _Port(Wire):
    host_port: int = 0
    protocol: str = ""
    host_ip: str = msgspec.field(default="", name="hostIP")


class WireShape(Wire):
    scheduler_name: str = ""
    priority: int | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    restart_policy: str | None = None
    containers: list[WireContainer] | None = None
    init_containers: list[WireContainer] | None = None
    resources: WireResources | None = None
    overhead: dict[str, Quantity] | None = None
    node_selector: dict[str, str] | None = None
    affinity: Raw = NULL
    topology_spread_constraints: Raw = NULL
    tolerations: Raw = NULL
    scheduling_gates: list[_Named] | None = None
    ephemeral_containers: list[WireContainer] | None = None
    host_network: bool | None = None
    host_users: bool | None = None
    scheduling_group: dict[str, Raw] | None = None
    workload_ref: dict[str, Raw] | None = None

    def pod_level_requests(self) -> Millis:
        requests = self.resources and self.resources.requests
        return millis(requests, "spec.resources.requests") if requests else {}

    def long_running(self) -> list[WireContainer]:
        sidecars = [c for c in self.init_containers or () if c.restart_policy == "Always"]
        return sidecars + (self.containers or [])


_shapes: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
_encode = msgspec.json.Encoder().encode
_tolerations = msgspec.json.Decoder(tuple[Toleration, ...] | None)
_ports = msgspec.json.Decoder(list[_Port] | None)
_name = msgspec.json.Decoder(str | None)


def shape_of(wire: WireShape, namespace: str, volume_images: list[str]) -> Shape:
    encoded = _encode((namespace, wire, volume_images))
    key = blake2b(encoded, digest_size=16).digest()
    shape = _shapes.get(key)
    if shape is None:
        shape = _shapes[key] = _parse(wire, namespace, volume_images, len(encoded))
    return shape


@recurring(256)
def _parse_tolerations(raw: bytes) -> tuple[Toleration, ...]:
    return part(_tolerations, raw, "spec.tolerations") or ()


def _parse(wire: WireShape, namespace: str, volume_images: list[str], size: int) -> Shape:
    containers, init_containers = wire.containers or [], wire.init_containers or []
    pod_level = wire.pod_level_requests()
    requests, weighed = totals(
        lambda assumed: sum_of(containers, init_containers, assumed) | pod_level,
        bool(pod_level),
        wire.overhead,
    )
    tolerations = _parse_tolerations(bytes(wire.tolerations))
    images = [container.image for container in init_containers + containers] + volume_images
    group = (wire.scheduling_group or {}).get("podGroupName")
    affinity = parse_affinity(bytes(wire.affinity), namespace)
    spread = parse_spread(bytes(wire.topology_spread_constraints))
    labels = Selector.of(wire.node_selector or {})
    excess = past_limit(affinity, labels, spread, tolerations, requests)
    is_narrowed = wire.node_selector and not excess
    return Shape(
        scheduler=intern(wire.scheduler_name or "default-scheduler"),
        priority=wire.priority or 0,
        priority_class=intern(wire.priority_class_name or ""),
        may_preempt=wire.preemption_policy in (None, "PreemptLowerPriority"),
        always_restarts=wire.restart_policy in (None, "Always"),
        requests=requests,
        non_zero_requests=weighed,
        required_labels=labels,
        node_selector=affinity.nodes.narrowed(labels) if is_narrowed else affinity.nodes,
        affinity=affinity,
        spread=spread,
        tolerations=tolerations,
        host_ports=tuple(
            HostPort(port.protocol or "TCP", port.host_port, port.host_ip or ANY_ADDRESS)
            for container in wire.long_running()
            for port in part(_ports, container.ports, f"container {container.name}: ports") or ()
            if port.host_port > 0
        ),
        images=tuple(intern(_tagged(image)) for image in images),
        gates=tuple(gate.name for gate in wire.scheduling_gates or ()),
        extended=extended_requests(containers, init_containers),
        node_features=tuple(_node_features(wire)),
        pod_group=(group and part(_name, group, "spec.schedulingGroup.podGroupName")) or "",
        unsupported=_unsupported(wire, affinity, spread, tolerations),
        past_limit=excess,
        size=size,
    )


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _node_features(wire: WireShape) -> Iterator[str]:
    restarts_all = has_mount_options = False
    for containers in (wire.init_containers, wire.containers, wire.ephemeral_containers):
        for container in containers or ():
            for rule in container.restart_policy_rules or ():
                restarts_all |= rule.action == "RestartAllContainers"
            for mount in container.volume_mounts or ():
                has_mount_options |= bool(mount.bind_mount_options)
    if restarts_all:
        yield "RestartAllContainersOnContainerExits"
    if wire.host_network and wire.host_users is False:
        yield "UserNamespacesHostNetworkSupport"
    if has_mount_options:
        yield "VolumeBindMountOptions"


def _unsupported(
    wire: WireShape,
    affinity: Affinity,
    spread: tuple[Spread, ...],
    tolerations: tuple[Toleration, ...],
) -> str | None:
    """The first hard constraint that Berth could only ignore."""
    for field in wire.scheduling_group or ():
        if field != "podGroupName":
            return f"spec.schedulingGroup.{field}"
    if wire.workload_ref is not None:
        return "spec.workloadRef"
    for toleration in tolerations:
        if toleration.operator not in TOLERATION_OPERATORS:
            return f'the toleration operator "{toleration.operator}"'
    for rule in spread:
        if rule.when_unsatisfiable not in ("DoNotSchedule", "ScheduleAnyway"):
            return f'whenUnsatisfiable "{rule.when_unsatisfiable}"'
    operator = unknown_operator([*affinity.selectors(), *(rule.selector for rule in spread)])
    return None if operator is None else f'the selector operator "{operator}"'
