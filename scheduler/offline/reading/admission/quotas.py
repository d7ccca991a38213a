"""ResourceQuotas."""

import re
from typing import Self

import msgspec
from msgspec import Raw

from scheduler.model import Object
from scheduler.model.quantity import Quantity, millis
from scheduler.model.requests import Millis
from scheduler.model.selectors import Requirement, Selector
from scheduler.model.wire import Metadata, Wire
from scheduler.offline.reading.admission.demands import ATTRIBUTES_CLASS, Demand, in_words

_NOT_COUNTED = re.compile(r".*resource\.k8s\.io.*|count/\w+\.(apps|batch)")


class ResourceQuota(Object, frozen=True):
    api_version = "v1"
    kind = "ResourceQuota"
    plural = "resourcequotas"
    optional = True
    fields = ("spec", "status.used")
    hard: Millis
    reported: Millis  # as used
    scopes: Selector

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Quota)
        spec, used = wire.spec or _Spec(), wire.status and wire.status.used
        chosen = (spec.scope_selector and spec.scope_selector.match_expressions) or ()
        needs = [Requirement(scope, "Exists") for scope in spec.scopes or ()]
        needs += [Requirement(n.scope_name, n.operator, n.values or ()) for n in chosen]
        amounts = millis(spec.hard or {}, "spec.hard"), millis(used or {}, "status.used")
        return cls(*wire.metadata.identity(), *amounts, Selector(tuple(needs)))

    @property
    def not_counted(self) -> list[str]:
        """What it limits that can keep pods from running, and is neither a pod's nor a claim's."""
        return sorted(filter(_NOT_COUNTED.fullmatch, self.hard))

    def charges(self, demand: Demand | None) -> Millis:
        if demand is None or not self._covers(demand):
            return {}
        return {name: demand.charges[name] for name in self.hard if name in demand.charges}

    def refusal(self, demand: Demand, instead_of: Demand | None, used: Millis) -> str | None:
        if self._covers(demand) and (missing := sorted(demand.unspecified.intersection(self.hard))):
            return f"ResourceQuota {self.key} wants every container to specify {', '.join(missing)}"
        freed = self.charges(instead_of)
        for name, wanted in self.charges(demand).items():
            taken, most = used.get(name, 0) - freed.get(name, 0), self.hard[name]
            if wanted and taken + wanted > most:
                amounts = (in_words(name, each) for each in (most, taken, wanted))
                text = "allows {} of {name}, of which {} is used and {} is asked for"
                return f"ResourceQuota {self.key} {text.format(*amounts, name=name)}"
        return None

    def _covers(self, demand: Demand) -> bool:
        is_claim = "persistentvolumeclaims" in demand.charges
        needs = self.scopes.requirements
        is_for_it = all((need.key == ATTRIBUTES_CLASS) == is_claim for need in needs)
        return is_for_it and self.scopes.matches(demand.scopes)


class _Scope(Wire):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None


class _ScopeSelector(Wire):
    match_expressions: list[_Scope] | None = None


class _Spec(Wire):
    hard: dict[str, Quantity] | None = None
    scopes: list[str] | None = None
    scope_selector: _ScopeSelector | None = None


class _Status(Wire):
    used: dict[str, Quantity] | None = None


class _Quota(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None
