"""A pod's wishes about nodes and about other pods."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from scheduler.model.selectors import (
    ANY_NODE,
    EVERYTHING,
    NodeSelector,
    Selector,
    WireNodeSelector,
    WireNodeTerm,
    WireSelector,
    label_selector,
)
from scheduler.model.wire import LONG, Wire, part, recurring


class PodQuery(NamedTuple):
    """The pods that match a selector, in the listed namespaces or the selected ones."""

    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


class Term(NamedTuple):
    """A pod affinity or anti-affinity term."""

    pods: PodQuery
    topology_key: str
    weight: int = 0  # 0 when required; negative for preferred anti-affinity

    def broadened(self) -> tuple[Selector, str]:
        """The same for the terms by which each tenant shuns all the others."""
        return self.pods.selector.broadened(), self.topology_key


class Affinity(NamedTuple):
    nodes: NodeSelector = ANY_NODE
    preferred_nodes: tuple[tuple[int, Selector], ...] = ()
    pod_affinity: tuple[Term, ...] = ()
    pod_anti_affinity: tuple[Term, ...] = ()
    preferred: tuple[Term, ...] = ()
    is_long: bool = False

    def terms(self) -> tuple[Term, ...]:
        return self.pod_affinity + self.pod_anti_affinity + self.preferred

    def selectors(self) -> Iterator[Selector]:
        """Those of the required rules."""
        yield from self.nodes.terms
        for term in self.pod_affinity + self.pod_anti_affinity:
            yield term.pods.selector
            yield term.pods.namespace_selector or EVERYTHING


class Spread(NamedTuple):
    """A topology spread constraint."""

    topology_key: str
    max_skew: int
    when_unsatisfiable: str
    selector: Selector = EVERYTHING
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False

    def selector_for(self, labels: Mapping[str, str]) -> Selector:
        if not self.match_label_keys:
            return self.selector
        own = {key: labels[key] for key in self.match_label_keys if key in labels}
        return self.selector.joined(Selector.of(own)) if own else self.selector


class _Term(Wire):
    topology_key: str
    label_selector: WireSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: WireSelector | None = None

    def parsed(self, namespace: str, weight: int = 0) -> Term:
        chosen = label_selector(self.namespace_selector) if self.namespace_selector else None
        listed = tuple(self.namespaces or (() if self.namespace_selector else (namespace,)))
        query = PodQuery(label_selector(self.label_selector), listed, chosen)
        return Term(query, self.topology_key, weight)


class _WeightedTerm(Wire):
    weight: int
    pod_affinity_term: _Term


class _PodAffinity(Wire):
    required: list[_Term] | None = msgspec.field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: list[_WeightedTerm] | None = msgspec.field(
        default=None, name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class _Preference(Wire):
    weight: int
    preference: WireNodeTerm


class WireNodeAffinity(Wire):
    required: WireNodeSelector | None = msgspec.field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: list[_Preference] | None = msgspec.field(
        default=None, name="preferredDuringSchedulingIgnoredDuringExecution"
    )

    def parsed(self) -> Affinity:
        return Affinity(
            self.required.parsed() if self.required else ANY_NODE,
            tuple((wish.weight, wish.preference.parsed()) for wish in self.preferred or ()),
        )


class _Affinity(Wire):
    node_affinity: WireNodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class WireSpread(Wire):
    topology_key: str
    max_skew: int
    when_unsatisfiable: str
    label_selector: WireSelector | None = None
    match_label_keys: list[str] | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None

    def parsed(self) -> Spread:
        return Spread(
            self.topology_key,
            self.max_skew,
            self.when_unsatisfiable,
            label_selector(self.label_selector),
            tuple(self.match_label_keys or ()),
            self.min_domains or 1,
            self.node_affinity_policy != "Ignore",
            self.node_taints_policy == "Honor",
        )


_affinity = msgspec.json.Decoder(_Affinity | None)
_spreads = msgspec.json.Decoder(list[WireSpread] | None)


@recurring(1024)
def parse_affinity(raw: bytes, namespace: str) -> Affinity:
    wire = part(_affinity, raw, "spec.affinity") or _Affinity()
    near, apart = wire.pod_affinity or _PodAffinity(), wire.pod_anti_affinity or _PodAffinity()
    of_nodes = wire.node_affinity.parsed() if wire.node_affinity else Affinity()
    return of_nodes._replace(
        pod_affinity=tuple(term.parsed(namespace) for term in near.required or ()),
        pod_anti_affinity=tuple(term.parsed(namespace) for term in apart.required or ()),
        preferred=tuple(
            wish.pod_affinity_term.parsed(namespace, sign * wish.weight)
            for sign, side in ((1, near), (-1, apart))
            for wish in side.preferred or ()
        ),
        is_long=len(raw) > LONG,
    )


@recurring(1024)
def parse_spread(raw: bytes) -> tuple[Spread, ...]:
    wires = part(_spreads, raw, "spec.topologySpreadConstraints")
    return tuple(wire.parsed() for wire in wires or ())
