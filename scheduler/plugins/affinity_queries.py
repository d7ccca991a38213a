"""An affinity term's selectors as a sum of selectors that an index can serve.

Where each tenant shuns `tenant Exists, tenant NotIn [mine]`, every term matches nearly every pod.
But it counts the same as `tenant Exists`, which all the tenants share, less `tenant In [mine]`,
which matches few. A namespace's name and labels count as labels of its pods.
"""

from collections.abc import Mapping
from functools import lru_cache

from scheduler import NEGATIONS, PodQuery, Requirement, Selector

# No label key holds a space.
NAMESPACE = "field namespace"
OF_NAMESPACE = "namespace "
MOST_NEGATIONS = 3  # each doubles the number of parts; further ones stay as they are

Parts = tuple[tuple[int, Selector], ...]  # each with its sign


@lru_cache(maxsize=4096)
def parts_of(query: PodQuery) -> Parts:
    found: list[tuple[int, Selector]] = []
    for sign, selector in _by_namespaces(query):
        found += _without_negations(sign, selector)
    return tuple(found)


def namespace_labels(name: str, labels: Mapping[str, str]) -> dict[str, str]:
    return {NAMESPACE: name, **{OF_NAMESPACE + key: value for key, value in labels.items()}}


def matches(selector: Selector, labels: Mapping[str, str], of_namespace: Mapping[str, str]) -> bool:
    for need in selector.requirements:
        if not need.accepts(labels.get(need.key, of_namespace.get(need.key))):
            return False
    return True


def _by_namespaces(query: PodQuery) -> Parts:
    names = tuple(sorted(set(query.namespaces)))
    listed = query.selector.joined(Selector((Requirement(NAMESPACE, "In", names),)))
    if query.namespace_selector is None:
        return ((1, listed),)
    needs = (
        need._replace(key=OF_NAMESPACE + need.key) for need in query.namespace_selector.requirements
    )
    chosen = query.selector.joined(Selector(tuple(needs)))
    return ((1, chosen), (1, listed), (-1, listed.joined(chosen))) if names else ((1, chosen),)


def _without_negations(sign: int, selector: Selector) -> list[tuple[int, Selector]]:
    negations = [need for need in selector.requirements if need.operator in NEGATIONS][
        :MOST_NEGATIONS
    ]
    parts = [
        (sign, Selector(tuple(need for need in selector.requirements if need not in negations)))
    ]
    for need in negations:
        excluded = Selector((need._replace(operator=NEGATIONS[need.operator]),))
        parts += [(-each, part.joined(excluded)) for each, part in parts]
    return parts
