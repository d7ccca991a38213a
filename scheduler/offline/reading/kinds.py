"""The kinds that the offline commands read, beyond those that the scheduler itself does."""

from scheduler.model import Kind, Object, PodSet
from scheduler.model.workloads import PriorityClass as PriorityClass
from scheduler.model.workloads import ReplicaSet, ReplicationController, StatefulSet


class RuntimeClass(Object, frozen=True):
    api_version = "node.k8s.io/v1"
    kind = "RuntimeClass"
    plural = "runtimeclasses"
    namespaced = False
    optional = True
    fields = ("handler", "overhead", "scheduling")


class LimitRange(Object, frozen=True):
    api_version = "v1"
    kind = "LimitRange"
    plural = "limitranges"
    optional = True
    fields = ("spec",)


class Deployment(PodSet, frozen=True):
    api_version = "apps/v1"
    kind = "Deployment"
    plural = "deployments"
    optional = True


class DaemonSet(Object, frozen=True):
    api_version = "apps/v1"
    kind = "DaemonSet"
    plural = "daemonsets"
    optional = True


class Job(Object, frozen=True):
    api_version = "batch/v1"
    kind = "Job"
    plural = "jobs"


ADMISSION_KINDS: tuple[Kind, ...] = (PriorityClass, RuntimeClass, LimitRange)  # to complete a pod
ONLY_IN_FILES: tuple[Kind, ...] = (Job,)
WORKLOAD_KINDS: tuple[Kind, ...] = (
    DaemonSet,
    StatefulSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    Job,
)
