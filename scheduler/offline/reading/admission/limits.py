"""LimitRanges: the defaults that they give to containers, and their bounds."""

from collections.abc import Iterator
from typing import Self

import msgspec
from msgspec import Raw

from scheduler.model import Object
from scheduler.model.quantity import Quantity, millis
from scheduler.model.wire import Metadata, Wire
from scheduler.offline.reading.admission.demands import Demand, Part, in_words

Quantities = dict[str, Quantity]


class Rule(Wire):
    type: str = ""
    min: Quantities = {}
    max: Quantities = {}
    max_limit_request_ratio: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}

    def defaults(self) -> tuple[Quantities, Quantities]:
        """A container's requests and limits."""
        if self.type != "Container":
            return {}, {}
        limits = self.max | self.default
        return self.min | limits | self.default_request, limits

    def complaints(self, part: Part) -> Iterator[str]:
        """A minimum needs a request, and a maximum a limit."""
        requests, limits = part.requests, part.limits
        for name, least in millis(self.min, "min").items():
            if min(requests.get(name, -1), limits.get(name, least)) < least:
                yield f"at least {in_words(name, least)} of {name}"
        for name, most in millis(self.max, "max").items():
            if name not in limits or max(limits[name], requests.get(name, 0)) > most:
                yield f"at most {in_words(name, most)} of {name}"
        for name, ratio in millis(self.max_limit_request_ratio, "maxLimitRequestRatio").items():
            if not 0 < limits.get(name, 0) * 1000 <= ratio * requests.get(name, 0):
                yield f"a limit of {name} that is at most {ratio / 1000:g} times the request"


class LimitRange(Object, frozen=True):
    api_version = "v1"
    kind = "LimitRange"
    plural = "limitranges"
    optional = True
    fields = ("spec",)
    rules: tuple[Rule, ...]

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_LimitRange)
        rules = tuple((wire.spec and wire.spec.limits) or ())
        for rule in rules:
            for given in (rule.min, rule.max, rule.max_limit_request_ratio, *rule.defaults()):
                millis(given, "spec.limits")
        return cls(*wire.metadata.identity(), rules)

    def refusal(self, demand: Demand) -> str | None:
        for rule, part in self._pairs(demand):
            for complaint in rule.complaints(part):
                return f"LimitRange {self.key} wants {part.name} to have {complaint}"
        return None

    def adds_to(self, demand: Demand) -> bool:
        return any(
            rule.defaults()[0].keys() - part.requests or rule.defaults()[1].keys() - part.limits
            for rule, part in self._pairs(demand)
        )

    def _pairs(self, demand: Demand) -> Iterator[tuple[Rule, Part]]:
        return ((r, part) for r in self.rules for part in demand.parts if part.type == r.type)


class _Spec(Wire):
    limits: list[Rule] | None = None


class _LimitRange(Wire):
    metadata: Metadata
    spec: _Spec | None = None
