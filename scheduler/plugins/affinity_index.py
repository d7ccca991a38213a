"""Where the pods that match a selector are, and whose terms match a pod."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scheduler import (
    Cluster,
    Counts,
    CountSum,
    Index,
    MultiMap,
    Namespace,
    Pod,
    PodQuery,
    Recent,
    Selector,
    SelectorIndex,
    bump,
)
from scheduler.plugins.affinity_queries import NAMESPACE, matches, namespace_labels, parts_of
from scheduler.plugins.placed_terms import Match, PlacedTerms

_WORK = "its pod affinity and topology spread"


class _Question(NamedTuple):
    selector: Selector
    further: tuple[PodQuery, ...]  # that a pod must match too
    with_holds: bool
    with_terminating: bool


class _AlikePods:
    """Pods that no selector can tell apart."""

    __slots__ = ("answers", "is_held", "labels", "namespace", "rows", "terminating")

    def __init__(self, pod: Pod, is_held: bool) -> None:
        self.namespace, self.labels = pod.namespace, pod.labels
        self.is_held, self.terminating = is_held, pod.terminating
        self.rows: dict[int, int] = {}
        self.answers: tuple[_Answer, ...] = ()  # that count them


class _Answer(Counts):
    """It is dropped once keeping it up to date has cost more than counting anew would."""

    __slots__ = ("members", "question", "upkeep", "worth")

    def __init__(self, question: _Question, looked_at: int) -> None:
        super().__init__()
        self.upkeep, self.worth = 0, looked_at + 16  # in pods looked at
        self.question = question
        self.members: set[_AlikePods] = set()


class AffinityIndex(Index):
    watches = (Namespace,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.repelling = PlacedTerms(cluster)  # required anti-affinity
        self.attracting = PlacedTerms(cluster)  # required affinity, and every preference
        self.holds = 0
        self._alike: dict[tuple[str, bytes, bool, bool], _AlikePods] = {}
        self._by_label: MultiMap[tuple[str, str], _AlikePods] = MultiMap()
        self._by_namespace: MultiMap[str, _AlikePods] = MultiMap()
        self._namespace_labels: dict[str, Mapping[str, str]] = {}
        self._namespaces_by_label: MultiMap[tuple[str, str], str] = MultiMap()
        self._answers: Recent[_Question, _Answer] = Recent(2048, self._drop_answer)
        self._answers_by_selector: SelectorIndex[_Answer] = SelectorIndex()

    def counts(
        self, query: PodQuery, *further: PodQuery, holds: bool = True, terminating: bool = True
    ) -> Counts:
        """The pods that match every query. Counted when first asked for, and kept up to date."""
        parts = []
        for sign, selector in parts_of(query):
            question = _Question(selector, further, holds, terminating)
            answer = self._answers.obtain(question, lambda: self._build(question))  # noqa: B023
            answer.upkeep = 0
            parts.append((sign, answer))
        self.cluster.spend(len(parts) * (10 + self.cluster.nodes.size // 200), _WORK)
        return parts[0][1] if len(parts) == 1 else CountSum(parts, self.cluster.nodes.size)

    def has_pods_in(self, namespace: str) -> bool:
        return namespace in self._by_namespace

    def matching(self, terms: PlacedTerms, pod: Pod) -> list[Match]:
        return terms.matching(pod, self._labels_of(pod.namespace)) if terms else []

    def object_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        """Only the namespace's own pods are counted anew."""
        if (old and old.labels) == (new and new.labels):
            return
        name = next(side.name for side in (old, new) if side)
        for label in self._namespace_labels.pop(name, {}).items():
            self._namespaces_by_label.discard(label, name)
        if new:
            self._namespace_labels[name] = namespace_labels(name, new.labels)
            for label in self._namespace_labels[name].items():
                self._namespaces_by_label.add(label, name)
        for alike in self._by_namespace.get(name, ()):
            for answer in alike.answers:
                answer.members.remove(alike)
                for row, count in alike.rows.items():
                    answer.add(row, -count)
            alike.answers = ()
            self._enter_everywhere(alike)

    def pod_added(self, pod: Pod, node_name: str) -> None:
        self._count(pod, node_name, 1)

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        self._count(pod, node_name, -1)

    def _labels_of(self, namespace: str) -> Mapping[str, str]:
        return self._namespace_labels.get(namespace) or {NAMESPACE: namespace}

    def _count(self, pod: Pod, node_name: str, sign: int) -> None:
        row, is_held = self.cluster.nodes.index(node_name), bool(self.cluster.pods[pod.uid].hold)
        key = (pod.namespace, pod.labels_key, is_held, pod.terminating)
        alike = self._alike.get(key)
        if alike is None:
            alike = self._alike[key] = _AlikePods(pod, is_held)
            self._by_namespace.add(alike.namespace, alike)
            for label in alike.labels.items():
                self._by_label.add(label, alike)
            self._enter_everywhere(alike)
        bump(alike.rows, row, sign)
        self.holds += sign * is_held
        for answer in alike.answers:
            answer.add(row, sign)
        if not alike.rows:
            self._drop_alike(self._alike.pop(key))
        affinity = pod.shape.affinity
        if affinity.pod_anti_affinity:
            self.repelling.count(pod.shape, affinity.pod_anti_affinity, row, sign)
        if (affinity.pod_affinity or affinity.preferred) and not is_held:
            self.attracting.count(pod.shape, affinity.pod_affinity + affinity.preferred, row, sign)

    def _drop_alike(self, alike: _AlikePods) -> None:
        self._by_namespace.discard(alike.namespace, alike)
        for label in alike.labels.items():
            self._by_label.discard(label, alike)
        for answer in alike.answers:
            answer.members.remove(alike)

    def _enter_everywhere(self, alike: _AlikePods) -> None:
        if self._answers:
            of_namespace = self._labels_of(alike.namespace)
            for answer in self._answers_by_selector.candidates(alike.labels, of_namespace):
                answer.upkeep += 1
                if answer.upkeep > answer.worth:
                    self._drop_answer(answer.question, self._answers.pop(answer.question))
                else:
                    self._enter(alike, answer)

    def _enter(self, alike: _AlikePods, answer: _Answer) -> None:
        selector, further, with_holds, with_terminating = answer.question
        if (alike.is_held and not with_holds) or (alike.terminating and not with_terminating):
            return
        if not matches(selector, alike.labels, self._labels_of(alike.namespace)):
            return
        for query in further:
            if not self.cluster.selects(query, alike.namespace, alike.labels):
                return
        alike.answers += (answer,)
        answer.members.add(alike)
        for row, count in alike.rows.items():
            answer.add(row, count)

    def _build(self, question: _Question) -> _Answer:
        choices = [
            [members for value in need.values for members in self._having(need.key, value)]
            for need in question.selector.requirements
            if need.operator == "In"
        ]
        fewest = min(choices, key=lambda choice: sum(map(len, choice)), default=None)
        looked_at = len(self._alike) if fewest is None else sum(map(len, fewest))
        selectors = question.selector, *(query.selector for query in question.further)
        needs = [need for selector in selectors for need in selector.requirements]
        each = 2 + len(needs) // 4 + sum(len(need.values) for need in needs) // 50
        self.cluster.spend(sum(map(len, choices)) + looked_at * each, _WORK)
        answer = _Answer(question, looked_at)
        self._answers_by_selector.add(answer, question.selector)
        for members in self._by_namespace.values() if fewest is None else fewest:
            for alike in members:
                self._enter(alike, answer)
        return answer

    def _having(self, key: str, value: str) -> Iterator[Mapping[_AlikePods, None]]:
        yield self._by_label.get((key, value), {})
        for name in (
            [value] if key == NAMESPACE else self._namespaces_by_label.get((key, value), ())
        ):
            yield self._by_namespace.get(name, {})

    def _drop_answer(self, _: _Question, answer: _Answer) -> None:
        self._answers_by_selector.remove(answer)
        for alike in answer.members:
            alike.answers = tuple(other for other in alike.answers if other is not answer)
