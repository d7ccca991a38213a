"""The kinds that the offline commands read, beyond those that the scheduler itself does."""

from scheduler.model import Kind, Object, PodSet
from scheduler.model.resource import Resource
from scheduler.model.wire import under
from scheduler.model.workloads import PriorityClass, ReplicaSet, ReplicationController, StatefulSet
from scheduler.offline.reading.admission.limits import LimitRange
from scheduler.offline.reading.admission.quotas import ResourceQuota


class RuntimeClass(Object, frozen=True):
    api_version = "node.k8s.io/v1"
    kind = "RuntimeClass"
    plural = "runtimeclasses"
    namespaced = False
    optional = True
    fields = ("handler", "overhead", "scheduling")


class Autoscaler(Resource, frozen=True):
    api_version = "autoscaling/v2"
    kind = "HorizontalPodAutoscaler"
    plural = "horizontalpodautoscalers"
    optional = True
    fields = under("spec", "minReplicas scaleTargetRef")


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


ADMISSION_KINDS: tuple[Kind, ...] = (PriorityClass, RuntimeClass, LimitRange, ResourceQuota)
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
ONLY_IN_FILES: tuple[Kind, ...] = (Job,)
WORKLOAD_KINDS: tuple[Kind, ...] = (
    DaemonSet,
    StatefulSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    Job,
)
