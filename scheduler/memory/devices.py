"""What the ResourceClaim controller does, and the API server's rules for a claim's status."""

import zlib
from collections.abc import Callable

from scheduler.containers.counting import MultiMap
from scheduler.memory.server import ApiServer, Change, Manifest, Refused
from scheduler.model import Pod
from scheduler.plugins.devices.model.claims import (
    FINALIZER,
    MOST_CONSUMERS,
    ResourceClaim,
    ResourceClaimTemplate,
)


class ClaimController:
    """Makes claims from templates, and deallocates and deletes those whose pods are done.

    With `on_prepared` it also plays the drivers that a pod must wait for, and says so.
    """

    def __init__(
        self, server: ApiServer, on_prepared: Callable[[ResourceClaim], None] | None = None
    ) -> None:
        self._server, self._on_prepared = server, on_prepared
        self._due: dict[str, None] = {}  # pods that may lack a claim
        self._awaiting: MultiMap[str, str] = MultiMap()  # such pods, by their missing template
        self._claims_due: dict[str, None] = {}
        # By UID. One that was never here may be left out of a file.
        self._done: dict[str, Pod] = {}
        server.observers.append(self._observe)
        server.validators[ResourceClaim] = _validate

    def reconsider(self, pod: Pod) -> None:
        if any(not use.key for use in pod.resource_claims):
            self._due[pod.key] = None

    def sync(self) -> None:
        while self._due or self._claims_due:
            claims, self._claims_due = self._claims_due, {}
            for claim in filter(None, map(self._server.objects(ResourceClaim).get, claims)):
                self._tend(claim)
            pods, self._due = self._due, {}
            for pod in filter(None, map(self._server.objects(Pod).get, pods)):
                if not (pod.terminating or pod.finished):
                    self._make_claims(pod)

    def _observe(self, change: Change) -> None:
        match change.item:
            case Pod() as pod if pod.resource_claims or pod.extended_resource_claim:
                if change.deleted or pod.finished or (pod.terminating and not pod.node_name):
                    self._server.set_entry(self._done, pod.uid, pod)
                    self._claims_due |= dict.fromkeys(use.key for use in pod.resource_claims)
                    self._claims_due[f"{pod.namespace}/{pod.extended_resource_claim}"] = None
                else:
                    self.reconsider(pod)
            case ResourceClaim() as claim:
                self._claims_due[claim.key] = None
            case ResourceClaimTemplate() as template:
                self._due |= self._awaiting.pop(template.key, {})

    def _make_claims(self, pod: Pod) -> None:
        server, made = self._server, []
        for use in (use for use in pod.resource_claims if not use.key):
            key = f"{pod.namespace}/{use.template}"
            if (template := server.find(ResourceClaimTemplate, key)) is None:
                self._awaiting.add(key, pod.key)
                continue
            name = f"{pod.name}-{use.name}"
            if server.has(ResourceClaim, f"{pod.namespace}/{name}"):
                name += f"-{zlib.crc32(pod.uid.encode()):08x}"
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
            metadata = {"name": name, "namespace": pod.namespace}
            server.put(
                {
                    "apiVersion": ResourceClaim.api_version,
                    "kind": ResourceClaim.kind,
                    "metadata": {**metadata, "ownerReferences": [{**owner, "controller": True}]},
                    "spec": template["spec"].get("spec", {}),
                }
            )
            made.append({"name": use.name, "resourceClaimName": name})
        if made:
            known = server.manifest(pod).get("status", {}).get("resourceClaimStatuses") or []
            server.patch(Pod, pod.key, {"status": {"resourceClaimStatuses": known + made}})

    def _tend(self, claim: ResourceClaim) -> None:
        server = self._server
        staying = [each for each in claim.reserved_for if each.uid not in self._done]
        has_lost_pods = len(staying) < len(claim.reserved_for)
        if not staying and (claim.owner_uid in self._done or claim.terminating):
            server.delete(ResourceClaim, claim.key)
        elif has_lost_pods and not staying and FINALIZER in claim.finalizers:
            others = [each for each in claim.finalizers if each != FINALIZER]
            emptied = {"metadata": {"finalizers": others or None}, "status": None}
            server.patch(ResourceClaim, claim.key, emptied)
        elif has_lost_pods:
            listed = server.manifest(claim)["status"]["reservedFor"]
            kept = [each for each in listed if each["uid"] not in self._done]
            server.patch(ResourceClaim, claim.key, {"status": {"reservedFor": kept or None}})
        elif self._on_prepared and claim.allocation and not claim.meets_binding_conditions():
            self._on_prepared(claim)
            devices = [
                dict(zip(("driver", "pool", "device"), result.device, strict=True))
                | {"shareID": result.share}
                | {"conditions": [{"type": t, "status": "True"} for t in result.binding_conditions]}
                for result in claim.allocation.results
            ]
            server.patch(ResourceClaim, claim.key, {"status": {"devices": devices}})


def _validate(before: Manifest, after: Manifest) -> None:
    old, new = before.get("status") or {}, after.get("status") or {}
    consumers = new.get("reservedFor") or ()
    if consumers and "allocation" not in new:
        raise Refused(422, "status.reservedFor: needs status.allocation")
    if len(consumers) > MOST_CONSUMERS:
        raise Refused(422, f"status.reservedFor: must have at most {MOST_CONSUMERS} items")
    if "allocation" in old and new.get("allocation", old["allocation"]) != old["allocation"]:
        raise Refused(422, "status.allocation: field is immutable")
