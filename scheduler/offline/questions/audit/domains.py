"""The sets of nodes that may fail together."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from scheduler import Node, Pod
from scheduler.errors import UserError
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.model.shape import Shape
from scheduler.offline.records import some, zone_of
from scheduler.offline.simulation.simulator import Simulation
from scheduler.text.spelling import did_you_mean

MOST_OWN_KEYS = 4  # each costs as much as losing every zone


class Domains(NamedTuple):
    """Those of one node label."""

    key: str
    nodes: dict[str, list[Node]]  # by its value
    value_of: dict[str, str]  # by the node's name
    is_for_all: bool = True  # or only for the pods that spread by it

    def concerns(self, pod: Pod) -> bool:
        return self.is_for_all or self.key in _spread_keys(pod.shape)

    def name(self, value: str) -> str:
        return {HOSTNAME: value, ZONE: f"zone {value}"}.get(self.key, f"{self.key}={value}")

    def place(self, value: str) -> dict[str, str]:
        """The field of a finding that names it."""
        others = {HOSTNAME: {}, ZONE: {"zone": value}}
        return others.get(self.key, {"domain": self.name(value)})


def failure_domains(keys: Sequence[str], simulation: Simulation) -> list[Domains]:
    """Zones first and nodes last. Nobody hopes to survive the loss of a domain that is all."""
    nodes = simulation.cluster.nodes

    def by(key: str, read: Callable[[Node], str], is_for_all: bool = True) -> Domains:
        groups: dict[str, list[Node]] = {}
        for node in nodes:
            groups.setdefault(read(node), []).append(node)
        kept = {value: groups[value] for value in sorted(groups) if value and len(groups) > 1}
        return Domains(key, kept, {n.name: v for v, each in kept.items() for n in each}, is_for_all)

    for key in keys:
        if key not in nodes.label_keys:
            advice = did_you_mean(key, nodes.label_keys)
            raise UserError(f"--domain: no node has the label {key}{advice}")
    shapes = {info.pod.shape for info in simulation.cluster.pods.values()}
    uses = Counter(
        key for shape in shapes for key in _spread_keys(shape) if key in nodes.label_keys
    )
    found, passed_over = [by(ZONE, zone_of), by(HOSTNAME, lambda node: node.name)], []
    seen = [_partition(each) for each in found]
    for key in dict.fromkeys([*keys, *sorted(uses, key=lambda key: (-uses[key], key))]):
        domains = by(key, lambda node: node.labels.get(key, ""), key in keys)  # noqa: B023
        if not domains.nodes or _partition(domains) in seen:
            continue
        if domains.is_for_all or sum(not each.is_for_all for each in found) < MOST_OWN_KEYS:
            found.insert(-1, domains)
            seen += [_partition(domains)] * domains.is_for_all
        else:
            passed_over.append(key)
    if passed_over:
        why = f"the loss of those of {some(passed_over)} was not tried; --domain adds one"
        simulation.inventory.pass_over("Further domains", why)
    return found


def _partition(domains: Domains) -> set[frozenset[str]]:
    return {frozenset(node.name for node in nodes) for nodes in domains.nodes.values()}


def _spread_keys(shape: Shape) -> Iterable[str]:
    apart = (term for term in shape.affinity.preferred if term.weight < 0)
    keys = {term.topology_key for term in (*shape.affinity.pod_anti_affinity, *apart)}
    return keys.union(rule.topology_key for rule in shape.spread)
