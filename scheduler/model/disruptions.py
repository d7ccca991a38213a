"""What the Eviction API makes of a pod's disruption budgets."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from scheduler.model.pod import Pod
from scheduler.model.workloads import Budget


def is_guarded(pod: Pod) -> bool:
    """Budgets are not looked at for a pod that has yet to start, or is on its way out.

    One that has a node and no word from its kubelet is taken to start in time.
    """
    has_not_started = not pod.node_name or (pod.unready and pod.phase == "Pending")
    return not (has_not_started or pod.finished or pod.terminating)


def takes_a_disruption(pod: Pod, budget: Budget) -> bool:
    """Whether its eviction counts against a budget that selects it."""
    return is_guarded(pod) and not (pod.unready and budget.lets_unready_pods_go)


def eviction_refusal(
    pod: Pod, budgets: Sequence[Budget], spent: Mapping[str, int] = MappingProxyType({})
) -> str | None:
    """Why it could not be evicted, given the budgets that select it; None if it could.

    `spent` has the evictions that their statuses do not show yet, by the budget's key.
    """
    if len(budgets) > 1 and is_guarded(pod):
        names = " and ".join(sorted(budget.key for budget in budgets))
        return f"the Eviction API refuses a pod with several budgets: {names}"
    for budget in budgets:
        if (
            takes_a_disruption(pod, budget)
            and spent.get(budget.key, 0) >= budget.disruptions_allowed
        ):
            return f"PodDisruptionBudget {budget.key} allows no disruption now"
    return None
