"""A placeholder: a pod that never runs, and shows kube-scheduler some room that Berth holds.

kube-scheduler counts a pending pod of its own on the node in `status.nominatedNodeName`, against
pods of the same or lower priority. It does so even while a scheduling gate holds that pod, and no
kubelet ever sees one that is gated.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.model.pod import Pod

KUBE_SCHEDULER = "default-scheduler"
GATE = "berth.scheduler/placeholder"
JOB_PREFIX = "placeholders-"  # of the Job that owns them
_FOR, _RULE, _NOTE = "berth.scheduler/for", "berth.scheduler/rule", "berth.scheduler/note"
# Cluster Autoscaler counts a nominated pod on its node, and would keep the node for it.
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def is_placeholder(pod: Pod) -> bool:
    return GATE in pod.shape.gates


class Placeholder(NamedTuple):
    """The pod that shows a hold to kube-scheduler."""

    name: str
    node_name: str
    requests: Mapping[str, int]
    priority_class: str
    pod_key: str  # of the pod that it stands for
    rule: str
    note: str  # what the rule tells the next leader

    @classmethod
    def read(cls, pod: Pod) -> "Placeholder":
        said = (pod.annotations.get(key, "") for key in (_FOR, _RULE, _NOTE))
        return cls(pod.name, pod.nominated_node, pod.requests, pod.shape.priority_class, *said)

    @property
    def quantities(self) -> dict[str, str]:
        """Its requests, as the API writes them."""
        asked = ((name, amount) for name, amount in self.requests.items() if name != "pods")
        return {name: f"{amount}m" if name == "cpu" else str(amount) for name, amount in asked}

    def manifest(self) -> dict[str, Any]:
        """Without the nomination, which a create would drop. It has no labels to be selected by."""
        said = {_FOR: self.pod_key, _RULE: self.rule, _NOTE: self.note, _SAFE_TO_EVICT: "true"}
        metadata = {"name": self.name, "annotations": {k: v for k, v in said.items() if v}}
        spec = idle_pod_spec(self.quantities) | {
            "schedulingGates": [{"name": GATE}],
            "priorityClassName": self.priority_class,
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def idle_pod_spec(requests: Mapping[str, str]) -> dict[str, Any]:
    """One that the Pod Security level `restricted` admits. Its image is never pulled."""
    # The API server wants a limit for whatever cannot be overcommitted.
    limits = {r: n for r, n in requests.items() if "/" in r or r.startswith("hugepages-")}
    container = {"name": "placeholder", "image": "registry.k8s.io/pause:3.10"}
    more = {"resources": {"requests": requests, "limits": limits}, "securityContext": _RESTRICTED}
    return {
        "containers": [container | more],
        "schedulerName": KUBE_SCHEDULER,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
    }
