"""Karmada's labels, annotations and finalizers, and two annotations of Berth's."""

from typing import NamedTuple

EXECUTION_NAMESPACE_PREFIX = "karmada-es-"
EXECUTION_FINALIZER = "karmada.io/execution-controller"

MANAGED = "karmada.io/managed"
SYSTEM = "karmada.io/system"
WORK_ID = "work.karmada.io/permanent-id"
WORK_NAME = "work.karmada.io/name"
WORK_NAMESPACE = "work.karmada.io/namespace"
CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution"
TEMPLATE_UID = "resourcetemplate.karmada.io/uid"
TEMPLATE_GENERATION = "resourcetemplate.karmada.io/generation"
MANAGED_LABELS = "resourcetemplate.karmada.io/managed-labels"
MANAGED_ANNOTATIONS = "resourcetemplate.karmada.io/managed-annotations"
RETAIN_REPLICAS = "resourcetemplate.karmada.io/retain-replicas"
APPLIED_OVERRIDES = "policy.karmada.io/applied-overrides"
APPLIED_CLUSTER_OVERRIDES = "policy.karmada.io/applied-cluster-overrides"

DELETE_IN_MEMBERS = "berth.scheduler/delete-in-members"
LEFT_BY = "berth.scheduler/left-by-template"


class BindingKind(NamedTuple):
    """All that differs between a ResourceBinding and a ClusterResourceBinding."""

    name: str
    finalizer: str
    id_label: str
    name_annotation: str
    namespace_annotation: str = ""

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


NAMESPACED = BindingKind(
    "ResourceBinding",
    "karmada.io/binding-controller",
    "resourcebinding.karmada.io/permanent-id",
    "resourcebinding.karmada.io/name",
    "resourcebinding.karmada.io/namespace",
)
CLUSTER_WIDE = BindingKind(
    "ClusterResourceBinding",
    "karmada.io/cluster-resource-binding-controller",
    "clusterresourcebinding.karmada.io/permanent-id",
    "clusterresourcebinding.karmada.io/name",
)
BINDING_KINDS = (NAMESPACED, CLUSTER_WIDE)

# What an object loses when it is preserved in a member after its Work is gone.
MARKS = frozenset(
    {
        MANAGED,
        WORK_ID,
        WORK_NAME,
        WORK_NAMESPACE,
        TEMPLATE_UID,
        TEMPLATE_GENERATION,
        MANAGED_LABELS,
        MANAGED_ANNOTATIONS,
        NAMESPACED.id_label,
        NAMESPACED.name_annotation,
        NAMESPACED.namespace_annotation,
        CLUSTER_WIDE.id_label,
        CLUSTER_WIDE.name_annotation,
        "propagationpolicy.karmada.io/permanent-id",
        "propagationpolicy.karmada.io/namespace",
        "propagationpolicy.karmada.io/name",
        "clusterpropagationpolicy.karmada.io/permanent-id",
        "clusterpropagationpolicy.karmada.io/name",
    }
)
