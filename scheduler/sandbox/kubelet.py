"""Plays the part of every node's kubelet, without running any container."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from scheduler.model import Node, Pod, decode
from scheduler.sandbox.api import Api, ApiError, Manifest
from scheduler.sandbox.stand_in import StandIn
from scheduler.timestamps import timestamp

_ENDED = ("Succeeded", "Failed")
_READINESS = ("Initialized", "ContainersReady", "Ready")


class Kubelet(StandIn):
    """Within a `with`, a pod that has been bound for `start_takes` seconds is Running and Ready.

    If the node's allocatable has no room for it, it fails instead, as with `OutOfcpu`. A pod that
    is deleted is marked Succeeded after `stop_takes` seconds, and then removed. Volumes, ports and
    probes are not looked at.

    Give `stop_takes` where a budget guards a StatefulSet. If the disruption controller never sees
    an evicted pod terminate, it counts the successor of the same name as disrupted for two minutes.
    """

    def __init__(self, api: Api, stop_takes: float = 0, start_takes: float = 0) -> None:
        super().__init__(api, "Pod")
        self._stop_takes, self.start_takes = stop_takes, start_takes
        self._bound_at: dict[str, float] = {}  # by UID
        self._told_to_stop: set[str] = set()  # UIDs
        self._running: dict[str, dict[str, Mapping[str, int]]] = defaultdict(dict)  # node, pod UID

    def _listed(self, items: list[Manifest]) -> None:
        self._running.clear()
        for pod in items:
            if pod["status"].get("phase") == "Running":
                self._beside(pod)[pod["metadata"]["uid"]] = _requests(pod)

    def _deleted(self, item: Manifest) -> None:
        self._beside(item).pop(item["metadata"]["uid"], None)
        self._bound_at.pop(item["metadata"]["uid"], None)
        self._told_to_stop.discard(item["metadata"]["uid"])

    def _consider(self, item: Manifest) -> None:
        metadata, phase = item["metadata"], item["status"].get("phase")
        if not item["spec"].get("nodeName"):
            return
        if phase in _ENDED:
            self._deleted(item)
        if metadata.get("deletionTimestamp"):
            self._stop(item)
        elif phase == "Running":
            self._beside(item)[metadata["uid"]] = _requests(item)
        elif phase == "Pending" and metadata["uid"] not in self._beside(item):
            self._start(item)

    def _start(self, pod: Manifest) -> None:
        metadata, now = pod["metadata"], time.monotonic()
        if self.start_takes and metadata["uid"] not in self._bound_at:
            (timer := threading.Timer(self.start_takes, self._nudge, [metadata])).daemon = True
            timer.start()
        if now - self._bound_at.setdefault(metadata["uid"], now) >= self.start_takes:
            self._admit(pod)

    def _nudge(self, metadata: Manifest) -> None:
        """From another thread. The watch then brings the pod back to `_start`."""
        change = {"metadata": {"uid": metadata["uid"]}, "status": {"message": "starting"}}
        with suppress(ApiError, OSError):  # it is gone, or the control plane is
            self._api.patch("Pod", metadata["name"], change, metadata["namespace"], "status")

    def _admit(self, pod: Manifest) -> None:
        node = decode(Node, json.dumps(self._node_of(pod)).encode())
        requests = _requests(pod)
        for resource, wanted in requests.items():
            used = sum(other.get(resource, 0) for other in self._beside(pod).values())
            capacity = node.allocatable.get(resource, 0)
            if wanted and used + wanted > capacity:
                message = (
                    f"Pod was rejected: Node didn't have enough resource: {resource}, "
                    f"requested: {wanted}, used: {used}, capacity: {capacity}"
                )
                self._show(pod, phase="Failed", reason=f"OutOf{resource}", message=message)
                return
        self._show(pod, phase="Running", startTime=timestamp(time.time()))
        self._beside(pod)[pod["metadata"]["uid"]] = requests

    def _stop(self, pod: Manifest) -> None:
        metadata = pod["metadata"]
        self._node_of(pod)
        if pod["status"].get("phase") not in _ENDED:
            if self._stop_takes:
                if metadata["uid"] not in self._told_to_stop:
                    self._told_to_stop.add(metadata["uid"])
                    threading.Timer(self._stop_takes, self._finish, [metadata]).start()
                return
            self._show(pod, phase="Succeeded")
            self._deleted(pod)
        if metadata.get("deletionGracePeriodSeconds"):  # or else only a finalizer keeps it
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            path = self._api.path("Pod", metadata["name"], metadata["namespace"])
            self._api.request("DELETE", path, options)

    def _finish(self, metadata: Manifest) -> None:
        """From another thread. The watch then brings the pod back to `_stop`."""
        ready = {"type": "Ready", "status": "False"}
        status = {"phase": "Succeeded", "conditions": [ready]}
        change = {"metadata": {"uid": metadata["uid"]}, "status": status}
        with suppress(ApiError, OSError):  # it is gone, or the control plane is
            self._api.patch("Pod", metadata["name"], change, metadata["namespace"], "status")

    def _show(self, pod: Manifest, **status: str) -> None:
        metadata, now = pod["metadata"], timestamp(time.time())
        others = [it for it in pod["status"].get("conditions", ()) if it["type"] not in _READINESS]
        ready = {"status": str(status["phase"] == "Running"), "lastTransitionTime": now}
        change = {
            "metadata": {"resourceVersion": metadata["resourceVersion"]},
            "status": {
                **status,
                "conditions": others + [{"type": it, **ready} for it in _READINESS],
            },
        }
        self._api.patch("Pod", metadata["name"], change, metadata["namespace"], "status")

    def _node_of(self, pod: Manifest) -> Manifest:
        """Raises a 404 if there is no such node, and so no kubelet to act."""
        return self._api.get("Node", pod["spec"]["nodeName"])

    def _beside(self, pod: Manifest) -> dict[str, Mapping[str, int]]:
        return self._running[pod["spec"].get("nodeName", "")]


def _requests(manifest: Manifest) -> Mapping[str, int]:
    pod = decode(Pod, json.dumps(manifest).encode())
    return {**pod.requests, "pods": 1}
