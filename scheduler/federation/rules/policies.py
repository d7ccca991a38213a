"""Which rules of which override policies apply to a cluster's copy, and in what order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec

from scheduler.federation.rules import keys
from scheduler.federation.rules.matching import ClusterAffinity, Rank, ResourceSelector, Subject
from scheduler.federation.rules.objects import Failure, Key, Manifest, key_of, parse
from scheduler.federation.rules.overriders import apply_overriders
from scheduler.model.wire import Wire


class _Rule(Wire):
    target_cluster: ClusterAffinity | None = None
    # Read when the rule is applied, so that a bad one fails only the Works that it is meant for.
    overriders: Any = msgspec.field(default_factory=dict)


class _Spec(_Rule):
    resource_selectors: tuple[ResourceSelector, ...] = ()
    override_rules: tuple[_Rule, ...] = ()


class Policy(NamedTuple):
    """An OverridePolicy or, without a namespace, a ClusterOverridePolicy."""

    key: Key
    spec: _Spec

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        key = key_of(manifest)
        return cls(key, parse(manifest.get("spec"), _Spec, f"the spec of the policy {key}"))

    def rank(self, subject: Subject) -> Rank:
        if self.key.namespace not in ("", subject.key.namespace):
            return Rank.NOT_SELECTED
        return max((it.rank(subject) for it in self.spec.resource_selectors), default=Rank.BY_KIND)

    def selector_fault(self) -> str:
        """Names a selector that is malformed, and so matches nothing; empty if there is none."""
        rules = self.spec.override_rules or [self.spec]
        selectors = {
            "resourceSelectors": [it.malformed() for it in self.spec.resource_selectors],
            "targetCluster": [it.target_cluster.malformed() for it in rules if it.target_cluster],
        }
        for place, faults in selectors.items():
            if need := next(filter(None, faults), None):
                what = f"{need.key} {need.operator} {sorted(need.values)}"
                return f"in the {place} of {self}, {what} is malformed and matches nothing"
        return ""

    def __str__(self) -> str:
        return f"{'' if self.key.namespace else 'cluster '}override policy({self.key})"


# By namespace, and then by name. The ClusterOverridePolicies are under the empty namespace.
Policies = Mapping[str, Mapping[str, Policy]]


@dataclass
class Overridden:
    """One cluster's copy of a template, and what happened to it."""

    manifest: Manifest
    subjects: list[Subject] = field(default_factory=list)  # as each round's selectors saw it
    rules: list[tuple[Policy, bool]] = field(default_factory=list)  # and whether each succeeded
    annotations: dict[str, str] = field(default_factory=dict)
    failure: str = ""


def override(copy: Manifest, cluster: Manifest, policies: Policies) -> Overridden:
    """Apply the ClusterOverridePolicies and then the namespace's own, up to the first failure."""
    result = Overridden(copy)
    _play_round(result, cluster, policies.get("", {}).values(), keys.APPLIED_CLUSTER_OVERRIDES)
    if not result.failure and (namespace := key_of(result.manifest).namespace):
        _play_round(result, cluster, policies.get(namespace, {}).values(), keys.APPLIED_OVERRIDES)
    return result


def _play_round(
    result: Overridden, cluster: Manifest, policies: Iterable[Policy], annotation: str
) -> None:
    subject = Subject.of(result.manifest)
    result.subjects.append(subject)
    selecting = [policy for policy in policies if policy.rank(subject)]
    applied = []
    for policy in sorted(selecting, key=lambda it: (it.rank(subject), it.key)):
        for rule in policy.spec.override_rules or [policy.spec]:
            if rule.target_cluster and not rule.target_cluster.matches(cluster):
                continue
            try:
                before = _identity(result.manifest)
                result.manifest = apply_overriders(result.manifest, rule.overriders)
                # Its author has rights in one namespace, and Berth has them in the whole member.
                if policy.key.namespace and _identity(result.manifest) != before:
                    raise Failure(
                        "only a ClusterOverridePolicy may change an object's namespace, name, "
                        "kind or API group"
                    )
            except Failure as failure:
                result.rules.append((policy, False))
                result.failure = f"{policy}: {failure}"
                return
            result.rules.append((policy, True))
            applied.append({"policyName": policy.key.name, "overriders": rule.overriders})
    if applied:
        applied.sort(key=lambda entry: entry["policyName"])
        result.annotations[annotation] = msgspec.json.encode(applied).decode()


def _identity(manifest: Manifest) -> tuple[str, str, Key]:
    return manifest["apiVersion"].rpartition("/")[0], manifest["kind"], key_of(manifest)
