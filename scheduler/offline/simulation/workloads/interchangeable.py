"""Workloads whose pods have no identity: ReplicaSets, Deployments and Jobs."""

from collections.abc import Iterable
from typing import ClassVar

import msgspec

from scheduler.memory.server import Json, Manifest, merged
from scheduler.model import Kind, NativePodGroup, Object, Pod
from scheduler.model.selectors import EVERYTHING, Selector, WireSelector, label_selector
from scheduler.model.workloads import ReplicaSet, ReplicationController
from scheduler.offline.reading.defaults import admit
from scheduler.offline.reading.kinds import Deployment, Job
from scheduler.offline.reading.pods import owned_by, require_within_limit
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.workloads.base import Strategy, Vacancy, Workload
from scheduler.offline.simulation.workloads.spec import share

TEMPLATE_HASH = "pod-template-hash"
_JOB_NAME = "batch.kubernetes.io/job-name"
_JOB_INDEX = "batch.kubernetes.io/job-completion-index"


class ReplicaSetPods(Workload):
    kind: ClassVar[Kind] = ReplicaSet

    def strategy(self, restarts: bool) -> Strategy:
        held_by = f"a {self.name.kind} leaves the pods that it has as they are"
        return Strategy("one at a time", held_by=None if restarts else held_by)

    def _makes_a_copy(self, pod: Pod, json: Json) -> bool:
        return not self.update or super()._makes_a_copy(pod, json)

    def _lacking(self) -> Iterable[str]:
        missing = self.replicas - len(self.pods())
        if missing > 0 or self.update:  # it would adopt those that match
            selector = self._selector()
            orphans = self._inventory.orphans_like(self.name.namespace, selector)
            missing -= sum(is_alive(pod) and selector.matches(pod.labels) for pod in orphans)
        require_within_limit(missing, self._inventory)
        return [self.free_key().partition("/")[2] for _ in range(missing)]

    def _surplus(self) -> list[Pod]:
        """Those that do not run go first, and then the newest."""
        pods = sorted(self.pods(), key=lambda p: (not p.node_name, p.unready, p.created))
        return pods[self.replicas :]

    def _selector(self) -> Selector:
        spec = self.manifest["spec"]
        selector = label_selector(msgspec.convert(spec.get("selector"), WireSelector | None))
        if not selector.matches(spec["template"].get("metadata", {}).get("labels", {})):
            raise ValueError("spec.selector is missing, or does not match the template's labels")
        return selector


class ReplicationControllerPods(ReplicaSetPods):
    kind = ReplicationController

    def _selector(self) -> Selector:
        spec = self.manifest["spec"]
        labels = spec["template"].get("metadata", {}).get("labels", {})
        return Selector.of(spec.get("selector") or labels)


class DeploymentPods(ReplicaSetPods):
    kind = Deployment
    revision_label = TEMPLATE_HASH

    def pods(self) -> list[Pod]:
        """Not those of a ReplicaSet that only happens to be named like one of its own."""
        selector = self.stored.selector if isinstance(self.stored, Deployment) else EVERYTHING
        return [pod for pod in super().pods() if selector.matches(pod.labels)]

    def strategy(self, restarts: bool) -> Strategy:
        replicas, limits, field = self.replicas, self._spec.limits, "spec.strategy.rollingUpdate"
        held_by = "it is paused" if self._spec.paused and not restarts else None
        if self._spec.policy.type == "Recreate":
            return Strategy("Recreate", 0, replicas, held_by)
        surge = share(limits.max_surge, replicas, f"{field}.maxSurge", "25%")
        most = share(limits.max_unavailable, replicas, f"{field}.maxUnavailable", "25%", False)
        return Strategy("RollingUpdate", surge, most or int(not surge), held_by)

    def _makes_a_copy(self, pod: Pod, json: Json) -> bool:
        return True  # by its own ReplicaSet

    def _surplus(self) -> list[Pod]:
        """A rollout that is under way has its surge."""
        earlier = ((self.update and self.update.earlier) or {}).get("spec", {})
        return [] if earlier.get("replicas") == self.replicas else super()._surplus()

    @property
    def _scales_an_old_revision(self) -> bool:
        """It scales the ReplicaSet that it has, before it makes one for a new template."""
        is_settled = self._status.updated >= self._status.pods  # or its latest may have no pod
        return bool(self._model and self.update and self.update.has_changed and is_settled)

    def _is_fresh(self, key: str, vacancy: Vacancy) -> bool:
        return vacancy.is_upgrade or not (vacancy.old or self._scales_an_old_revision)

    def _manifest_for(self, name: str, vacancy: Vacancy) -> Manifest:
        if vacancy.old and not vacancy.is_upgrade:
            return self._copy_of(vacancy.old, vacancy.json, name)
        model = None if vacancy.is_upgrade else self._model
        if model and self._scales_an_old_revision:
            return self._copy_of(*model, name)
        made = super()._manifest_for(name, vacancy)
        if not self.has_template:
            return made
        # Even a restart makes a new ReplicaSet, which spreads its pods apart from the old ones.
        wanted = self._revision
        if model and self.is_up_to_date(*model):
            wanted = model[0].labels.get(TEMPLATE_HASH, wanted)
        _rehash(made["spec"], made["metadata"]["labels"].get(TEMPLATE_HASH), wanted)
        return self._join_replica_set(made, wanted)

    def _join_replica_set(self, pod: Manifest, template_hash: str) -> Manifest:
        """The default spreading of its pods goes by their ReplicaSet's selector."""
        name, namespace = f"{self.name.name}-{template_hash}", self.name.namespace
        found: Object | None = self._inventory.get(ReplicaSet, f"{namespace}/{name}")
        if found is None:
            selector = merged(
                self.manifest["spec"]["selector"], {"matchLabels": {TEMPLATE_HASH: template_hash}}
            )
            manifest = {"kind": ReplicaSet.kind, "spec": {"selector": selector}}
            manifest["metadata"] = {"name": name, "namespace": namespace}
            found = self._inventory.put(owned_by(manifest, *self._owner))
        pod["metadata"]["labels"][TEMPLATE_HASH] = template_hash
        return owned_by(pod, ReplicaSet.kind, name, found.uid)


class JobPods(ReplicaSetPods):
    kind = Job

    @property
    def replicas(self) -> int:
        if not self.has_template:
            return super().replicas
        spec, status = self.manifest["spec"], self.manifest.get("status") or {}
        over = any(
            condition.get("type") in ("Complete", "Failed") and condition.get("status") == "True"
            for condition in status.get("conditions") or ()
        )
        if over or spec.get("suspend"):
            return 0
        parallelism: int = spec.get("parallelism", 1)
        if "completions" not in spec:
            return 0 if status.get("succeeded") else parallelism
        remaining: int = spec["completions"] - (status.get("succeeded") or 0)
        return min(parallelism, max(remaining, 0))

    def _selector(self) -> Selector:
        return Selector.of({"job-name": self.name.name})

    def _from_template(self, name: str, template: Manifest | None = None) -> Manifest:
        pod, (_, job, uid) = super()._from_template(name, template), self._owner
        labels, spec = pod["metadata"]["labels"], self.manifest["spec"]
        labels |= {_JOB_NAME: job, "job-name": job}
        labels |= {"batch.kubernetes.io/controller-uid": uid, "controller-uid": uid}
        if spec.get("completionMode") == "Indexed":
            labels[_JOB_INDEX] = name.rpartition("-")[2]
        if spec.get("scheduling") is not None and "schedulingGroup" not in pod["spec"]:
            pod["spec"]["schedulingGroup"] = {"podGroupName": self._pod_group}
        return pod

    @property
    def _pod_group(self) -> str:
        """The name of the one that the Job's controller makes from `spec.scheduling`."""
        if self._inventory.has(NativePodGroup, f"{self.name.namespace}/job-{self.name.name}"):
            return f"job-{self.name.name}"
        if running := next(filter(None, (pod.shape.pod_group for pod in self.pods())), None):
            return running
        job = self.manifest["spec"]
        spec = {"schedulingPolicy": {"basic": {}}} | job["scheduling"]
        if (gang := spec["schedulingPolicy"].get("gang")) is not None:
            spec["schedulingPolicy"] = {"gang": {"minCount": job.get("parallelism", 1)} | gang}
        metadata = {"name": f"job-{self.name.name}", "namespace": self.name.namespace}
        kind = {"apiVersion": NativePodGroup.api_version, "kind": NativePodGroup.kind}
        return admit({**kind, "metadata": metadata, "spec": spec}, self._inventory).name


def _rehash(value: object, old: str | None, new: str) -> None:
    """In the selectors into which the API server has merged the hash, for `matchLabelKeys`."""
    if isinstance(value, dict) and (value.get("key"), value.get("values")) == (
        TEMPLATE_HASH,
        [old],
    ):
        value["values"] = [new]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _rehash(item, old, new)
