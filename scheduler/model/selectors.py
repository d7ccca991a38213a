"""Label selectors and node selectors, as values that can key a cache."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scheduler.model.wire import Wire

OPERATORS = frozenset({"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"})
# The operators that rule matches out, each with its opposite.
NEGATIONS = {"NotIn": "In", "DoesNotExist": "Exists"}
# No label key holds a space, so this one can stand for `matchFields` on the node's name.
NODE_NAME = "field metadata.name"
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, None if it is absent, passes. An unknown operator never does."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        if operator not in ("Gt", "Lt") or value is None or len(self.values) != 1:
            return False
        if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if operator == "Gt" else difference < 0


class Selector(NamedTuple):
    """All of the requirements; with none it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(tuple(Requirement(key, "In", (labels[key],)) for key in sorted(labels)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def joined(self, other: "Selector") -> "Selector":
        return Selector(tuple(sorted({*self.requirements, *other.requirements})))

    def broadened(self) -> "Selector":
        """Without the requirements that only rule matches out."""
        return Selector(tuple(need for need in self.requirements if need.operator not in NEGATIONS))

    def anchors(self) -> list[tuple[str, str]] | None:
        """Labels of which every match carries one; None if there is no such list."""
        for key, operator, values in self.requirements:
            if operator == "In":
                return [(key, value) for value in values]
        return None


class NodeSelector(NamedTuple):
    """Any of the terms; with none it matches nothing."""

    terms: tuple[Selector, ...]

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        for term in self.terms:
            for need in term.requirements:
                if not need.accepts(name if need.key == NODE_NAME else labels.get(need.key)):
                    break
            else:
                return True
        return False

    def keys(self) -> set[str]:
        """Of the labels that it reads."""
        return {need.key for term in self.terms for need in term.requirements}

    def narrowed(self, selector: Selector) -> "NodeSelector":
        return NodeSelector(
            tuple(Selector(t.requirements + selector.requirements) for t in self.terms)
        )


EVERYTHING = Selector()  # the Selector that matches all
NO_MATCH = Selector((Requirement("", "In"),))
ANY_NODE = NodeSelector((EVERYTHING,))  # the NodeSelector that matches all


def unknown_operator(selectors: Iterable[Selector]) -> str | None:
    used = (need.operator for selector in selectors for need in selector.requirements)
    return next((operator for operator in used if operator not in OPERATORS), None)


class WireRequirement(Wire):
    key: str
    operator: str = "In"
    values: list[str] | None = None

    def parsed(self, prefix: str = "") -> Requirement:
        return Requirement(prefix + self.key, self.operator, tuple(sorted({*(self.values or ())})))


class WireSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[WireRequirement] | None = None


class WireNodeTerm(Wire):
    match_expressions: list[WireRequirement] | None = None
    match_fields: list[WireRequirement] | None = None

    def parsed(self) -> Selector:
        needs = [need.parsed() for need in self.match_expressions or ()]
        needs += [need.parsed("field ") for need in self.match_fields or ()]
        return Selector(tuple(needs)) if needs else NO_MATCH


class WireNodeSelector(Wire):
    node_selector_terms: list[WireNodeTerm] | None = None

    def parsed(self) -> NodeSelector:
        return NodeSelector(tuple(term.parsed() for term in self.node_selector_terms or ()))


def label_selector(wire: WireSelector | None) -> Selector:
    """An absent selector matches nothing and an empty one everything."""
    if wire is None:
        return NO_MATCH
    expressions = Selector(tuple(need.parsed() for need in wire.match_expressions or ()))
    return Selector.of(wire.match_labels or {}).joined(expressions)
