"""How many replicas, and how many of a Job's completions, each cluster gets."""

import heapq
from collections.abc import Mapping
from fractions import Fraction

from scheduler.federation.rules.binding import Spec
from scheduler.federation.rules.objects import Manifest, dig, type_of

_JOB = ("batch/v1", "Job")
_REPLICA_FIELDS = {
    ("apps/v1", "Deployment"): "replicas",
    ("apps/v1", "StatefulSet"): "replicas",
    ("apps/v1", "ReplicaSet"): "replicas",
    _JOB: "parallelism",
}


def fnv1a(text: str) -> int:
    value = 2166136261
    for byte in text.encode():
        value = (value ^ byte) * 16777619 & 0xFFFFFFFF
    return value


def apportion(total: int, weights: Mapping[str, int], uid: str) -> dict[str, int]:
    """Webster's method. The uid turns ties, so that the first name does not win all of them."""
    names = sorted(weights, reverse=bool(uid) and fnv1a(uid) % 2 == 1)
    # No share is this far below its quota, so that only the last few units go out one by one.
    sure, whole = total - len(names), sum(weights.values())
    shares = {name: max(0, sure * weights[name] // whole - 1) for name in names}

    def claim(place: int) -> tuple[Fraction, int, int]:
        share = shares[names[place]]
        return Fraction(-weights[names[place]], 2 * share + 1), share, place

    claims = sorted(map(claim, range(len(names))))
    for _ in range(total - sum(shares.values())):
        place = claims[0][2]
        shares[names[place]] += 1
        heapq.heapreplace(claims, claim(place))
    return shares


def replicas_by_cluster(
    spec: Spec, clusters: Mapping[str, Manifest], *, scheduled: bool
) -> dict[str, int]:
    """The binding's own numbers or, where no scheduler has given any, a split by static weights."""
    division = spec.division
    preference = division.weight_preference if division else None
    if (
        scheduled
        or not spec.clusters
        or division is None
        or division.replica_division_preference not in ("", "Weighted")
        or (preference and preference.dynamic_weight)
        or any((target.replicas or 0) > 0 for target in spec.clusters)
    ):
        return spec.targets

    def weigh(name: str) -> int:
        # A Cluster that is missing keeps the weight of its name, or its share would move away.
        cluster = clusters.get(name) or {"metadata": {"name": name}}
        entries = preference.static_weight_list if preference else ()
        return max([0, *(it.weight for it in entries if it.target_cluster.matches(cluster))])

    weights = {target.name: weigh(target.name) for target in spec.clusters}
    if not any(weights.values()):
        weights = dict.fromkeys(weights, 1)
    return spec.targets | apportion(spec.replicas, weights, spec.resource.uid)


def revisions(
    spec: Spec, template: Manifest, replicas: Mapping[str, int]
) -> dict[str, dict[str, int]]:
    """For each cluster, the numbers to write into the spec of its copy."""
    revised: dict[str, dict[str, int]] = {name: {} for name in replicas}
    field = _REPLICA_FIELDS.get(type_of(template))
    if spec.is_workload and field and dig(template, "spec", field) is not None:
        for name, count in replicas.items():
            revised[name][field] = count
    completions = dig(template, "spec", "completions") if type_of(template) == _JOB else None
    weights = {name: max(0, count) for name, count in replicas.items()}
    if spec.division and completions is not None and any(weights.values()):
        uid = template["metadata"].get("uid", "")
        for name, count in apportion(completions, weights, uid).items():
            revised[name]["completions"] = count
    return revised
