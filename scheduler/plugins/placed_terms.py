"""The affinity terms that placed pods carry, found by the pod that they match.

Ordinary terms are indexed one by one, so that all the pods which share one are counted together.
A long list of terms is kept whole instead. Its pods then come and go at no cost, and what the
list makes of one pod is remembered for all that have the same labels.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from scheduler import Cluster, Counts, Memo, MultiMap, Pod, Selector, SelectorIndex, Shape, Term
from scheduler.plugins.affinity_queries import matches, parts_of


class Match(NamedTuple):
    topology_key: str
    weight: int
    times: int  # for each of these pods; negative for a part that is subtracted
    carriers: Counts
    subject: Hashable  # of the event in which one of them leaves


class _LongList(Counts):
    __slots__ = ("_found", "_label_keys", "_terms", "namespaces")

    def __init__(self, terms: tuple[Term, ...]) -> None:
        super().__init__()
        self._terms, self._found = terms, Memo(64)
        self._label_keys = {need.key for t in terms for need in t.pods.selector.requirements}
        chooses = any(term.pods.namespace_selector for term in terms)
        listed = {name for term in terms for name in term.pods.namespaces}
        self.namespaces: Iterable[str | None] = [None] if chooses else listed

    def matching(
        self, pod: Pod, of_namespace: Mapping[str, str], cluster: Cluster
    ) -> dict[str, Counter[int]]:
        """For each topology key, how many terms of each weight match."""

        def find() -> dict[str, Counter[int]]:
            found: dict[str, Counter[int]] = {}
            for term in self._terms:
                if cluster.selects(term.pods, pod.namespace, pod.labels):
                    found.setdefault(term.topology_key, Counter())[term.weight] += 1
            return found

        read = frozenset(label for label in pod.labels.items() if label[0] in self._label_keys)
        return self._found.obtain((read, tuple(of_namespace.items())), find)


class PlacedTerms:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._parts: dict[Hashable, Match] = {}
        self._by_selector: SelectorIndex[tuple[Selector, Match]] = SelectorIndex()
        self._long: dict[Shape, _LongList] = {}
        self._long_by_namespace: MultiMap[str | None, Shape] = MultiMap()

    def __bool__(self) -> bool:
        return bool(self._parts or self._long)

    def count(self, shape: Shape, terms: tuple[Term, ...], row: int, change: int) -> None:
        if shape.affinity.is_long:
            self._count_long(shape, terms, row, change)
            return
        for term in terms:
            parts = parts_of(term.pods)
            family = term.broadened() if len(parts) > 1 else None
            for sign, selector in parts:
                key = (selector, term.topology_key, term.weight, sign, family)
                if (part := self._parts.get(key)) is None:
                    part = Match(term.topology_key, term.weight, sign, Counts(), term.broadened())
                    self._parts[key] = part
                    self._by_selector.add((selector, part), selector)
                part.carriers.add(row, change)
                if not part.carriers:
                    self._by_selector.remove((selector, self._parts.pop(key)))

    def matching(self, pod: Pod, of_namespace: Mapping[str, str]) -> list[Match]:
        """A term whose topology key no node has bears on no node, and is left out."""
        keys, labels = self._cluster.nodes.label_keys, pod.labels
        found = [
            part
            for selector, part in self._by_selector.candidates(labels, of_namespace)
            if part.topology_key in keys and matches(selector, labels, of_namespace)
        ]
        return [*found, *self._matching_long(pod, of_namespace)] if self._long else found

    def _matching_long(self, pod: Pod, of_namespace: Mapping[str, str]) -> Iterator[Match]:
        for namespace in (pod.namespace, None):
            for shape in self._long_by_namespace.get(namespace, ()):
                by_key = self._long[shape].matching(pod, of_namespace, self._cluster)
                for key in by_key.keys() & self._cluster.nodes.label_keys.keys():
                    for weight, times in by_key[key].items():
                        yield Match(key, weight, times, self._long[shape], shape)

    def _count_long(self, shape: Shape, terms: tuple[Term, ...], row: int, change: int) -> None:
        if (carriers := self._long.get(shape)) is None:
            carriers = self._long[shape] = _LongList(terms)
            for namespace in carriers.namespaces:
                self._long_by_namespace.add(namespace, shape)
        carriers.add(row, change)
        if not carriers:
            for namespace in self._long.pop(shape).namespaces:
                self._long_by_namespace.discard(namespace, shape)
