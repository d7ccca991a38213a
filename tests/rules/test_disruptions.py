"""What the Eviction API makes of budgets."""

import msgspec
import pytest

from scheduler.model import Budget, Pod, decode
from scheduler.model.disruptions import eviction_refusal
from scheduler.testing import manifest, pod


def budget(name="db", allowed=0, healthy=0, policy=None):
    status = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": 2}
    spec = {"selector": {}, "unhealthyPodEvictionPolicy": policy}
    made = manifest("PodDisruptionBudget", name, spec=spec, status=status)
    return decode(Budget, msgspec.json.encode(made))


def member(phase="Running", is_ready=True):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(is_ready)}]}
    return decode(Pod, msgspec.json.encode(pod("db-0", node="a") | {"status": status}))


@pytest.mark.parametrize(
    ("victim", "budgets", "may_go"),
    [
        (member(), [], True),
        (member(), [budget(allowed=1)], True),
        (member(), [budget(healthy=2)], False),
        (member(is_ready=False), [budget(healthy=2)], True),
        (member(is_ready=False), [budget(healthy=1)], False),
        (member(is_ready=False), [budget(healthy=1, policy="AlwaysAllow")], True),
        (member(), [budget("one", 5), budget("two", 5)], False),
        (member("Pending", is_ready=False), [budget("one"), budget("two")], True),
    ],
)
def test_a_pod_goes_as_far_as_its_budget_allows(victim, budgets, may_go):
    assert (eviction_refusal(victim, budgets) is None) is may_go


def test_evictions_that_the_status_does_not_show_yet_count():
    assert not eviction_refusal(member(), [budget(allowed=2)], {"default/db": 1})
    assert eviction_refusal(member(), [budget(allowed=2)], {"default/db": 2})
