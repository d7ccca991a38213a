"""Applies what operators would make of their custom resources."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import msgspec

from scheduler.framework.operator import Operator
from scheduler.memory.server import Manifest
from scheduler.model import Budget, Pod
from scheduler.offline.reading.applying import Applier, blaming, checked_manifest, identify_new
from scheduler.offline.reading.files import Document, Origin
from scheduler.offline.reading.inventory import Inventory, Update, WorkloadName
from scheduler.offline.reading.names import require_dns_label, require_object_name
from scheduler.offline.reading.operators import BUILT_IN
from scheduler.offline.reading.operators.cloudnative_pg import is_the_operators
from scheduler.offline.reading.operators.parts import Known
from scheduler.offline.reading.other_kinds import group_of
from scheduler.offline.reading.pods import MAX_NEW_PODS, owned_by

_MOST_OBJECTS = MAX_NEW_PODS // 10  # for one resource
_CLUSTER = Origin("the cluster")


class Estimates:
    def __init__(
        self,
        users_operators: Sequence[type[Operator]],
        documents: Iterable[Document],
        applier: Applier,
        inventory: Inventory,
    ) -> None:
        """Before any file is applied, while the inventory has only the live cluster's objects."""
        self._operators = {
            (group_of(getattr(operator, "api_version", "")), operator.kind): operator
            for operator in (*BUILT_IN, *users_operators)
        }
        self._applier, self._inventory = applier, inventory
        groups = {group for group, _ in self._operators}
        is_theirs = cache(lambda api_version: group_of(api_version) in groups)
        self._documents = [
            Document(kind.api_version, kind.kind, inventory.json(item), _CLUSTER, is_stored=True)
            for kind in inventory.kinds
            if is_theirs(kind.api_version)
            for item in inventory.all(kind)
        ]
        self._documents += [each for each in documents if is_theirs(each.api_version)]
        self.resources = cache(self._all_of)

    def takes(self, document: Document) -> bool:
        return (group_of(document.api_version), document.kind) in self._operators

    def apply(self, dumps: set[str]) -> None:
        """The resources of the cluster, or of a dump, have their pods already."""
        latest, settled = {}, {*dumps, _CLUSTER.source}
        for document in filter(self.takes, self._documents):
            if document.is_stored and document.origin.source in settled:
                continue
            operator = self._operators[group_of(document.api_version), document.kind]
            with blaming(document.origin, document.kind):
                resource = self._read(document)
                require_dns_label(resource["metadata"]["namespace"], "the namespace")
                require_object_name(document.kind, resource["metadata"]["name"])
            latest[_name_of(resource)] = operator, resource, document
        for operator, resource, document in latest.values():
            with blaming(document.origin, document.kind):
                self._expand(operator, resource, document)

    def _all_of(self, group: str, kind: str) -> dict[str, list[Manifest]]:
        """By namespace. A written resource takes the place of a stored one."""
        found, by_namespace = {}, defaultdict(list)
        for document in sorted(self._documents, key=lambda document: not document.is_stored):
            if (group_of(document.api_version), document.kind) == (group, kind):
                with blaming(document.origin, document.kind):
                    resource = self._read(document)
                found[_name_of(resource)] = resource
        for name in sorted(found):
            by_namespace[name.namespace].append(found[name])
        return by_namespace

    @cached_property
    def pods(self) -> dict[str, list[Pod]]:
        """By namespace. No workload has made any yet."""
        by_namespace = defaultdict(list)
        for pod in self._inventory.all(Pod):
            if not (pod.finished or pod.terminating):
                by_namespace[pod.namespace].append(pod)
        return by_namespace

    def _read(self, document: Document) -> Manifest:
        resource: Manifest = _without_nulls(checked_manifest(document, []))
        metadata = resource["metadata"]
        metadata["namespace"] = metadata.get("namespace") or self._inventory.namespace
        if not metadata.get("name"):
            raise ValueError("metadata.name is missing")
        return resource

    def _expand(self, operator: type[Operator], resource: Manifest, document: Document) -> None:
        inventory, source = self._inventory, _name_of(resource)
        around = _Surroundings(self, inventory, source, document)
        pods: dict[WorkloadName, dict[str, Manifest]] = {}
        for kind_name, name in operator.replaces(resource) if issubclass(operator, Known) else ():
            old = WorkloadName(source.namespace, kind_name, name)
            if kind_name != Budget.kind:
                pods[old] = {}
            elif is_the_operators(inventory.find(Budget, old.key) or {}):
                inventory.delete(Budget, old.key)
        for manifest in _made_by(operator, resource, around):
            kind = inventory.find_kind(manifest["apiVersion"], manifest["kind"])
            if kind is None:
                raise ValueError(
                    f"{operator.__name__} made a {manifest['kind']}, which is not read"
                )
            manifest["metadata"].setdefault("namespace", source.namespace)
            raw = msgspec.json.encode(manifest)
            made = Document(kind.api_version, kind.kind, raw, document.origin, is_stored=False)
            if kind is Pod:
                owner, pod = self._owned_pod(made, source)
                pods.setdefault(owner, {})[pod["metadata"]["name"]] = pod
            else:
                self._applier.create(kind, made, source)
        for owner, wanted in pods.items():
            inventory.updates[owner] = Update(source=source, pods=wanted)
            inventory.origins[owner] = document.origin, document.kind
        inventory.note(f"{source}: its pods and claims are an estimate of what its operator makes")

    def _owned_pod(self, made: Document, source: WorkloadName) -> tuple[WorkloadName, Manifest]:
        unknown_fields: list[str] = []
        pod = checked_manifest(made, unknown_fields)
        for complaint in unknown_fields:
            self._inventory.leave_out(str(source), f"in its pods, {complaint}")
        identify_new(Pod, pod, self._inventory)
        given: Manifest = next(iter(pod["metadata"].get("ownerReferences", ())), {})
        kind, name = given.get("kind", source.kind), given.get("name", source.name)
        owner = WorkloadName(pod["metadata"]["namespace"], kind, name)
        return owner, owned_by(pod, kind, name, str(owner))


class _Surroundings:
    def __init__(
        self, estimates: Estimates, inventory: Inventory, source: WorkloadName, document: Document
    ) -> None:
        self._estimates = estimates
        self._source, self._group = source, group_of(document.api_version)
        self._tell = inventory.pass_over if document.is_stored else inventory.leave_out

    def resources(self, kind: str) -> list[Manifest]:
        return self._estimates.resources(self._group, kind)[self._source.namespace]

    def pods(self, labels: Mapping[str, str]) -> list[Pod]:
        near = self._estimates.pods[self._source.namespace]
        return [pod for pod in near if labels.items() <= pod.labels.items()]

    def unjudged(self, why: str) -> None:
        self._tell(str(self._source), why)


def _made_by(operator: type[Operator], resource: Manifest, around: _Surroundings) -> list[Manifest]:
    made = []
    try:
        for manifest in operator().expand(resource, around):
            made.append(
                {field: manifest[field] for field in ("apiVersion", "kind", "metadata")} | manifest
            )
            if len(made) > _MOST_OBJECTS:
                raise ValueError(f"this makes more than the limit of {_MOST_OBJECTS:,} objects")
    except ValueError:
        raise
    except Exception as error:  # users' code
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"the operator {operator.__name__} failed: {cause}") from error
    return made


def _name_of(resource: Manifest) -> WorkloadName:
    metadata = resource["metadata"]
    return WorkloadName(metadata["namespace"], resource["kind"], metadata["name"])


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
