"""Removing a pod: by the Eviction API, which keeps to its disruption budget, or regardless."""

from scheduler.memory.server import ApiServer, Refused
from scheduler.model import Budget, Pod
from scheduler.model.disruptions import eviction_refusal, takes_a_disruption


def evict(server: ApiServer, pod: Pod, keeps_budgets: bool) -> None:
    budgets = [each for each in server.all(Budget) if each.covers(pod)] if keeps_budgets else []
    if why := eviction_refusal(pod, budgets):
        raise Refused(429 if len(budgets) == 1 else 500, why)
    for budget in budgets:
        if takes_a_disruption(pod, budget):
            left = {"disruptionsAllowed": budget.disruptions_allowed - 1}
            server.patch(Budget, budget.key, {"status": left})
    server.delete_gracefully(pod)
