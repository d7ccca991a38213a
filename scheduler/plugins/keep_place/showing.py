"""Whether and how a place is shown to kube-scheduler, which depends on who places the successor."""

from scheduler import KUBE_SCHEDULER, Cluster, Namespace, Pod, PriorityClass
from scheduler.plugins.keep_place.replicas import controller_of, reach_of

OPT_IN = "berth.scheduler/keep-place"


def is_guest(pod: Pod, cluster: Cluster) -> bool:
    """Whether it is kube-scheduler's, in a namespace that has asked Berth to keep its places."""
    if pod.shape.scheduler != KUBE_SCHEDULER or KUBE_SCHEDULER in cluster.scheduler_names:
        return False
    namespace = cluster.objects(Namespace).get(pod.namespace)
    return namespace is not None and namespace.labels.get(OPT_IN) == "true"


def shown_class(pod: Pod, successor: Pod | None, cluster: Cluster) -> str | None:
    """The priority class of its placeholder; None if it is to have none.

    Until the successor exists, both the old pod and its controller's template may be right about
    its scheduler: a rollout changes the template first, and an admission policy only the pods.
    """
    model, ours = successor or pod, cluster.scheduler_names
    owner = None if successor else controller_of(pod, cluster)
    planned = owner.template_scheduler if owner else model.shape.scheduler
    if not (planned in ours or model.shape.scheduler in ours or is_guest(model, cluster)):
        return None
    if planned in ours or not _would_preempt(model, cluster):
        return pod.shape.priority_class
    # kube-scheduler would take the placeholder for a rival, and evict neighbours to make room.
    classes = cluster.objects(PriorityClass).values()
    values = {each.name: each.value for each in classes}
    values[""] = priority_of("", cluster)
    lower = [name for name, value in values.items() if value < model.priority]
    return max(lower, key=lambda name: (values[name], name), default=None)


def priority_of(class_name: str, cluster: Cluster) -> int:
    """As admission would set it."""
    classes = cluster.objects(PriorityClass)
    if class_name in classes:
        return classes[class_name].value
    return min((each.value for each in classes.values() if each.is_default), default=0)


def _would_preempt(pod: Pod, cluster: Cluster) -> bool:
    lesser = cluster.nodes.lowest_priority < pod.priority
    return bool(pod.shape.may_preempt and lesser.any() and (lesser & reach_of(pod, cluster)).any())
