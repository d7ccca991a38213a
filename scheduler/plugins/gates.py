"""Pods that are not to be tried, and pods that cannot be placed rightly."""

from scheduler import NativePodGroup, Plugin, Pod, Reject

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"

_UNSUPPORTED = "which is not supported by Berth"


class SchedulingGates(Plugin):
    reads_annotations = ()
    wakes_on = ()

    def pre_enqueue(self, pod: Pod) -> Reject | None:
        gates = pod.shape.gates
        return Reject(f"waiting for scheduling gates: {', '.join(gates)}") if gates else None


class SupportedConstraints(Plugin):
    reads_annotations = ()
    wakes_on = ()

    def pre_filter(self, pod: Pod) -> Reject | None:
        field = pod.shape.unsupported
        if field:
            return Reject(f"the pod uses {field}, {_UNSUPPORTED}")
        problem = pod.shape.past_limit or (pod.shape.pod_group and self._problem_with_group(pod))
        return Reject(problem) if problem else None

    def _problem_with_group(self, pod: Pod) -> str | None:
        """A change to its group wakes the pod, so this plugin need not listen for one."""
        name = pod.shape.pod_group
        if pod.labels.get(GROUP_LABEL):
            return f"the pod uses spec.schedulingGroup with the label {GROUP_LABEL}, {_UNSUPPORTED}"
        group = self.cluster.objects(NativePodGroup).get(f"{pod.namespace}/{name}")
        if group is None:
            return None
        if group.unsupported:
            return f'PodGroup "{name}" uses {group.unsupported}, {_UNSUPPORTED}'
        # Berth goes by the pods' own, so a group that asks for another would be ignored.
        if group.priority not in (0, pod.priority):
            return (
                f'the pod has priority {pod.priority}, and PodGroup "{name}" has {group.priority}'
            )
        if pod.shape.may_preempt and not group.may_preempt:
            return f'the pod may preempt, and PodGroup "{name}" has the preemptionPolicy Never'
        return None
