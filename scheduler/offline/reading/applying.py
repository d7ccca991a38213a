"""Adds the objects of files to an inventory, much as `kubectl apply` would."""

import contextlib
from collections.abc import Iterator

import msgspec

from scheduler.errors import UserError
from scheduler.memory.server import Manifest, Refused
from scheduler.model import BadObject, Budget, Kind, Node, Object, Pod
from scheduler.model.kinds import identify
from scheduler.model.storage import Claim, Volume
from scheduler.offline.reading.claims import change_claim, grow_claim, size_in
from scheduler.offline.reading.defaults import admit, complete
from scheduler.offline.reading.files import Document, Origin
from scheduler.offline.reading.inventory import Inventory, WorkloadName
from scheduler.offline.reading.kinds import WORKLOAD_KINDS, Autoscaler
from scheduler.offline.reading.names import require_dns_label, require_object_name
from scheduler.offline.reading.pods import create_pod
from scheduler.offline.reading.schema import checked
from scheduler.offline.reading.templates import runs_on_its_own, template_of
from scheduler.offline.reading.updates import record_update
from scheduler.plugins.devices.model.claims import ResourceClaim
from scheduler.text.yaml_reading import MAX_DEPTH

# Applying their manifests again would not undo a binding.
_KEPT_IF_THERE = (Volume, ResourceClaim)
_MAY_BE_A_CHANGE = frozenset((*WORKLOAD_KINDS, Budget, Node))


class Applier:
    def __init__(self, inventory: Inventory, dumps: set[str]) -> None:
        """`dumps` are the files that describe the cluster as it is."""
        self._inventory, self._dumps = inventory, dumps
        self.autoscalers: dict[str, Origin] = {}  # those that were written, by key

    def load(self, kind: Kind, document: Document, is_change: bool, makes_pods: bool) -> None:
        """A stored object. One that `is_change` was exported and perhaps edited."""
        inventory = self._inventory
        if kind is Claim and is_change and inventory.has(Claim, identify(document.raw).key):
            self.create(kind, document)
            return
        if kind not in _MAY_BE_A_CHANGE:
            self._doubt_its_name(inventory.load(kind, document.raw), document)
            return
        self._doubt_its_name(identity := identify(document.raw), document)
        key = identity.key
        is_known = inventory.has(kind, key)
        if kind is Node and not is_known and inventory.is_live:
            inventory.new_nodes.append(key)
        if kind is Budget and is_known:  # its status was worked out for another spec
            inventory.put({**manifest_of(document), "status": None})
        elif (
            kind in WORKLOAD_KINDS
            and (is_known or is_change)
            and runs_on_its_own(kind.kind, document.raw)
        ):
            self.create(kind, document)
        else:
            found = inventory.load(kind, document.raw)
            if kind in WORKLOAD_KINDS and makes_pods and runs_on_its_own(kind.kind, document.raw):
                name = WorkloadName(found.namespace, kind.kind, found.name)
                inventory.origins[name] = document.origin, document.kind

    def _doubt_its_name(self, found: Object, document: Document) -> None:
        """It is not refused, since a snapshot in format 1 may hold any name."""
        try:
            require_object_name(document.kind, found.name)
            if found.namespace:
                require_dns_label(found.namespace, "the namespace")
        except ValueError as error:
            self._inventory.pass_over(f"{document.origin.source}: {document.kind}", str(error))

    def create(self, kind: Kind, document: Document, source: WorkloadName | None = None) -> None:
        """`source` is the operator's resource that it was made of."""
        inventory, unknown_fields = self._inventory, list[str]()
        manifest = checked_manifest(document, unknown_fields)
        tell = inventory.pass_over if document.is_stored else inventory.leave_out
        for complaint in unknown_fields:
            tell(f"{document.origin}: {document.kind}", complaint)
        key = identify_new(kind, manifest, inventory)
        if kind is Autoscaler:
            self.autoscalers[key] = document.origin
        try:
            if kind is Claim and (claim := inventory.get(Claim, key)):
                if source:  # an operator changes nothing else
                    grow_claim(claim, size_in(manifest.get("spec", {})), inventory)
                else:
                    change_claim(claim, manifest.get("spec", {}), inventory)
            elif not (kind in _KEPT_IF_THERE and inventory.has(kind, key)):
                self._put(kind, key, manifest, document, source)
        except Refused as refusal:
            inventory.refuse(f"{kind.kind} {key}", str(refusal))

    def _put(
        self,
        kind: Kind,
        key: str,
        manifest: Manifest,
        document: Document,
        source: WorkloadName | None,
    ) -> None:
        inventory, is_known = self._inventory, self._inventory.has(kind, key)
        if kind in WORKLOAD_KINDS and runs_on_its_own(kind.kind, document.raw, even_if_bare=True):
            metadata = manifest["metadata"]
            name = WorkloadName(metadata["namespace"], kind.kind, metadata["name"])
            record_update(name, manifest, template_of(manifest_of(document)), inventory, source)
            inventory.origins[name] = document.origin, document.kind
        if kind is Node and not is_known:
            inventory.new_nodes.append(key)
        if kind is Pod and is_known:
            inventory.note(f"{document.origin}: Pod {key} takes the place of one of that name")
        if kind is Pod:
            complete(manifest, inventory)
            inventory.new_pods.append(create_pod(manifest, inventory).key)
            is_change = document.origin.source not in self._dumps and not manifest.get("status")
            inventory.pinned_pods += [key] * bool(is_change and manifest["spec"].get("nodeName"))
        else:
            admit(manifest, inventory)


@contextlib.contextmanager
def blaming(origin: Origin, kind: str) -> Iterator[None]:
    try:
        yield
    except BadObject as error:
        raise UserError(f"{origin}: {error}") from None
    except ValueError as error:
        raise UserError(f"{origin}: {kind}: {error}") from None
    except RecursionError:
        raise UserError(f"{origin}: nested more than {MAX_DEPTH} levels deep") from None


def manifest_of(document: Document) -> Manifest:
    manifest = msgspec.json.decode(document.raw, type=Manifest)
    return {**manifest, "apiVersion": document.api_version, "kind": document.kind}


def checked_manifest(document: Document, unknown_fields: list[str]) -> Manifest:
    return checked(manifest_of(document), unknown_fields)


def identify_new(kind: Kind, manifest: Manifest, inventory: Inventory) -> str:
    """Settles the name and namespace, and returns the key."""
    metadata = manifest.setdefault("metadata", {})
    if not kind.namespaced:
        metadata.pop("namespace", None)
        scope = ""
    else:
        metadata["namespace"] = metadata.get("namespace") or inventory.namespace
        require_dns_label(metadata["namespace"], "the namespace")
        scope = f"{metadata['namespace']}/"
    if not metadata.get("name"):
        if not (prefix := metadata.get("generateName")):
            raise ValueError("metadata.name is missing")
        number = 0
        while inventory.has(kind, f"{scope}{prefix}{number}"):
            number += 1
        metadata["name"] = f"{prefix}{number}"
    require_object_name(kind.kind, metadata["name"])
    return f"{scope}{metadata['name']}"
