"""The most that a pod may ask of one attempt. Each is far above what real pods have.

They apply to the pods that Berth places. A running pod counts in full, whatever its size.
"""

from collections.abc import Mapping, Sized

from scheduler.model.affinity import Affinity, Spread
from scheduler.model.selectors import EVERYTHING, Selector

LIMITS = {
    "pod affinity and anti-affinity terms": 500,
    "node affinity terms": 2_000,
    "labels in its nodeSelector": 100,
    "topology spread constraints": 100,
    "requirements in its selectors": 5_000,
    "values and namespaces in its selectors": 20_000,
    "tolerations": 1_000,
    "kinds of resource in its requests": 100,
}


def past_limit(
    affinity: Affinity,
    labels: Selector,
    spread: tuple[Spread, ...],
    tolerations: Sized,
    requests: Mapping[str, int],
) -> str | None:
    """Says which limit the pod exceeds, if any."""
    queries = [term.pods for term in affinity.terms()]
    of_nodes = [*affinity.nodes.terms, *(selector for _, selector in affinity.preferred_nodes)]
    selectors = of_nodes + [rule.selector for rule in spread]
    selectors += (s for q in queries for s in (q.selector, q.namespace_selector or EVERYTHING))
    needs = [need for selector in selectors for need in selector.requirements]
    counts = (
        len(queries),
        len(of_nodes),
        len(labels.requirements),
        len(spread),
        len(needs) + sum(len(rule.match_label_keys) for rule in spread),
        sum(len(need.values) for need in needs) + sum(len(q.namespaces) for q in queries),
        len(tolerations),
        len(requests) - 1,  # the pod itself is one of `pods`
    )
    for (what, limit), count in zip(LIMITS.items(), counts, strict=True):
        if count > limit:
            return f"the pod has {count:,} {what}, and Berth's limit is {limit:,}"
    return None
