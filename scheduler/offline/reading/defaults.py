"""What the API server and its default admission plugins add to a new object."""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from scheduler.memory.server import Manifest, Refused
from scheduler.model import Kind, Object, decode
from scheduler.model.kinds import qualified
from scheduler.model.quantity import millis
from scheduler.model.storage import Claim
from scheduler.model.workloads import PriorityClass
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.reading.kinds import RuntimeClass
from scheduler.text.spelling import did_you_mean

_SYSTEM_PRIORITIES = [
    {"metadata": {"name": "system-cluster-critical"}, "value": 2_000_000_000},
    {"metadata": {"name": "system-node-critical"}, "value": 2_000_001_000},
]
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
BRIEFLY_TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def admit(manifest: Manifest, inventory: Inventory) -> Object:
    """Complete a checked manifest and add it. What the server would refuse is a ValueError.

    If only a quota or a limit range stands in its way, that is Refused.
    """
    complete(manifest, inventory)
    if manifest["kind"] == Claim.kind:
        json = msgspec.json.encode(manifest)
        inventory.admission.require(decode(Claim, json), json)
    return inventory.put(manifest)


def complete(manifest: Manifest, inventory: Inventory) -> None:
    if step := _BY_KIND.get(qualified(manifest.get("apiVersion", ""), manifest["kind"])):
        step(manifest, inventory)


def _namespace(manifest: Manifest, _: Inventory) -> None:
    metadata = manifest["metadata"]
    metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = metadata["name"]


def _node(manifest: Manifest, inventory: Inventory) -> None:
    status = manifest.setdefault("status", {})
    if not status.setdefault("allocatable", status.get("capacity", {})).get("pods"):
        name = manifest["metadata"]["name"]
        inventory.note(f"Node {name} has no status.allocatable.pods, so no pod fits on it")


def _volume(manifest: Manifest, _: Inventory) -> None:
    manifest.setdefault("status", {}).setdefault("phase", "Available")


def _claim(manifest: Manifest, inventory: Inventory) -> None:
    spec = manifest.setdefault("spec", {})
    if "storage" not in spec.get("resources", {}).get("requests", {}):
        raise ValueError("spec.resources.requests.storage is missing")
    defaults = [
        metadata
        for metadata in (
            found["metadata"] for found in inventory.manifests("StorageClass").values()
        )
        if any((metadata.get("annotations") or {}).get(key) == "true" for key in _DEFAULT_CLASS)
    ]
    if defaults:  # the newest, and of those the first by name
        defaults.sort(key=lambda metadata: metadata["name"])
        newest = max(defaults, key=lambda metadata: metadata["creationTimestamp"])
        spec.setdefault("storageClassName", newest["name"])


def _pod(manifest: Manifest, inventory: Inventory) -> None:
    metadata, spec = manifest["metadata"], manifest.setdefault("spec", {})
    if not spec.get("containers"):
        raise ValueError("the pod's spec has no containers")
    containers = spec.get("initContainers", []) + spec["containers"]
    for container in containers:
        resources = container.setdefault("resources", {})
        resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
    _request_pod_limits(spec, containers)
    for container in containers:
        if why := _request_above_limit(container):
            raise ValueError(why)
        _apply_limit_ranges(container, metadata["namespace"], inventory)
    _set_priority(spec, inventory)
    _apply_runtime_class(spec, inventory)
    _tolerate_brief_outages(spec.setdefault("tolerations", []))
    for term in _terms_with_label_keys(spec):
        _merge_label_keys(term, metadata.get("labels", {}))


def _pod_group(manifest: Manifest, inventory: Inventory) -> None:
    if isinstance(spec := manifest.get("spec"), dict):
        _set_priority(spec, inventory)


def _request_pod_limits(spec: Manifest, containers: list[Manifest]) -> None:
    """A pod-level limit stands for the request, unless the containers ask for that resource."""
    resources = spec.get("resources", {})
    for name, limit in resources.get("limits", {}).items():
        asked = any(name in container["resources"]["requests"] for container in containers)
        if not asked or name.startswith("hugepages-"):
            resources.setdefault("requests", {}).setdefault(name, limit)


def _apply_limit_ranges(container: Manifest, namespace: str, inventory: Inventory) -> None:
    resources = container["resources"]
    for limit_range in inventory.admission.ranges.get(namespace, ()):
        for requests, limits in (rule.defaults() for rule in limit_range.rules):
            resources["limits"] = limits | resources.get("limits", {})
            resources["requests"] = requests | resources["requests"]
        if why := _request_above_limit(container):
            raise Refused(422, f"{why}, which is the default of LimitRange {limit_range.key}")


def _request_above_limit(container: Manifest) -> str | None:
    where, resources = f"container {container.get('name', '')}: resources", container["resources"]
    limits = millis(resources.get("limits", {}), f"{where}.limits")
    for name, amount in millis(resources["requests"], f"{where}.requests").items():
        if amount > limits.get(name, amount):
            return f"{where}.requests.{name} is above its limit"
    return None


def _set_priority(spec: Manifest, inventory: Inventory) -> None:
    if "priority" in spec:
        return
    classes = [*_SYSTEM_PRIORITIES, *inventory.manifests("PriorityClass").values()]
    if name := spec.get("priorityClassName"):
        chosen = _named(PriorityClass, name, classes, inventory)
    else:
        defaults = (found for found in classes if found.get("globalDefault"))
        chosen = min(defaults, key=lambda found: found.get("value", 0), default={})
    spec["priority"] = chosen.get("value", 0)
    if "preemptionPolicy" in chosen:
        spec.setdefault("preemptionPolicy", chosen["preemptionPolicy"])


def _apply_runtime_class(spec: Manifest, inventory: Inventory) -> None:
    if name := spec.get("runtimeClassName"):
        runtime = _named(RuntimeClass, name, inventory.manifests(RuntimeClass).values(), inventory)
        scheduling = runtime.get("scheduling", {})
        spec.setdefault("overhead", runtime.get("overhead", {}).get("podFixed"))
        spec["nodeSelector"] = scheduling.get("nodeSelector", {}) | spec.get("nodeSelector", {})
        spec["tolerations"] = spec.get("tolerations", []) + scheduling.get("tolerations", [])


def _named(kind: Kind, name: str, candidates: Iterable[Manifest], inventory: Inventory) -> Manifest:
    by_name = {found["metadata"]["name"]: found for found in candidates}
    if name not in by_name and not inventory.does_without(kind):
        raise ValueError(f"there is no {kind.kind} called {name}{did_you_mean(name, by_name)}")
    return by_name.get(name, {})


def _tolerate_brief_outages(tolerations: list[Manifest]) -> None:
    for key in BRIEFLY_TOLERATED:
        if not any(
            own.get("key", "") in ("", key) and own.get("effect", "") in ("", "NoExecute")
            for own in tolerations
        ):
            brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            tolerations.append({"key": key, **brief})


def _terms_with_label_keys(spec: Manifest) -> Iterator[Manifest]:
    yield from spec.get("topologySpreadConstraints", ())
    for side in ("podAffinity", "podAntiAffinity"):
        terms = spec.get("affinity", {}).get(side, {})
        yield from terms.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for weighted in terms.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield weighted.get("podAffinityTerm", {})


def _merge_label_keys(term: Manifest, labels: dict[str, str]) -> None:
    if "labelSelector" not in term:
        return
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in term.get(field, ()):
            if key in labels:
                expressions = term["labelSelector"].setdefault("matchExpressions", [])
                expressions.append({"key": key, "operator": operator, "values": [labels[key]]})


_BY_KIND: dict[str, Callable[[Manifest, Inventory], None]] = {
    "Namespace": _namespace,
    "Node": _node,
    "PersistentVolume": _volume,
    "PersistentVolumeClaim": _claim,
    "Pod": _pod,
    "PodGroup.scheduling.k8s.io": _pod_group,
}
