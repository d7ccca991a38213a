"""One tenant's costly pods are its own trouble."""

import pytest

from scheduler import Plugin, PodRemoved, Reject
from scheduler.model.limits import LIMITS
from scheduler.model.node import HOSTNAME
from scheduler.testing import World, node, pod
from tests.support import specs


class Laborious(Plugin):
    """A pod's label says how many steps its filter takes."""

    def pre_filter(self, pod):
        try:
            self.cluster.spend(int(pod.labels.get("steps", 0)), "its labours")
        except Exception:
            return Reject("the end of the budget was swallowed")


def test_a_pod_that_uses_up_its_budget_says_so_and_backs_off_for_long(attempts):
    world = World(Laborious)
    world.add(node("a"), pod("greedy", labels={"steps": "3000000"}), pod("plain"))
    assert world.why_pending("greedy").endswith("may do ran out on its labours")
    assert world.node_of("plain") == "a"
    world.add(node("b"))
    world.wait(59)
    assert attempts.count("greedy") == 1
    world.wait(200)
    assert attempts.count("greedy") == 3


def test_a_namespace_that_has_used_much_time_waits_behind_the_others(attempts):
    world = World(Laborious)
    costly = [pod(f"tenant/p{n}", labels={"steps": "1000000"}, priority=9) for n in range(5)]
    world.add(node("a"), *costly, pod("plain"))
    assert attempts == ["p0", "plain", "p1", "p2", "p3", "p4"]

    world.wait(61)
    world.add(pod("low"), pod("tenant/high", priority=9))
    assert attempts[-2:] == ["high", "low"]


def test_two_costly_namespaces_take_turns(attempts):
    world = World(Laborious)
    steps = {"steps": "1000000"}
    world.add(*(pod(f"{ns}/{ns}{n}", labels=steps) for ns in "xy" for n in range(3)))
    assert attempts == ["x0", "y0", "x1", "y1", "x2", "y2"]


def test_however_many_ordinary_pods_a_namespace_has_they_keep_the_order_of_priority(attempts):
    world = World(Laborious)
    ordinary = [pod(f"tenant/p{n}", labels={"steps": "5000"}, priority=9) for n in range(300)]
    world.add(node("a", allocatable={"pods": 999}), pod("plain"), *ordinary)
    assert attempts[-1] == "plain"


def test_costly_hints_are_given_up_for_a_retry_after_the_backoff():
    asked = []

    class Fussy(Plugin):
        wakes_on = (PodRemoved,)

        def pre_filter(self, pod):
            return Reject("it waits") if "fussy" in pod.labels and self.cluster.pods else None

        def may_help(self, pod, event):
            asked.append(pod.name)
            self.cluster.spend(100_000, "its hints")
            return not self.cluster.pods

    world = World(Fussy)
    world.add(node("a"), *(pod(f"web{n}", node="a") for n in range(10)))
    world.add(*(pod(f"tenant/p{n}", labels={"fussy": "1"}) for n in range(50)))
    for n in range(10):
        world.delete("Pod", f"web{n}")
    assert len(asked) < 10
    world.wait(10)
    assert world.node_of("tenant/p0") == "a"


def test_a_pod_that_comes_and_goes_wakes_nobody_who_was_refused_without_it(attempts):
    world = World()
    world.add(node("a"), pod("old", node="a"), pod("shy", affinity=specs.apart()))
    world.add(pod("passing"))
    world.delete("Pod", "passing")
    assert attempts.count("shy") == 1
    world.delete("Pod", "old")
    assert world.node_of("shy") == "a"


def test_a_pod_that_waits_for_a_resource_that_no_node_has_wakes_when_one_gets_it(world):
    world.add(node("a"), pod("p", requests={"example.com/fpga": 1}))
    world.update(node("a", allocatable={"example.com/fpga": 1}))
    assert world.node_of("p") == "a"


def terms(count, key=None):
    listed = [
        specs.term(key or f"key{n}", n=str(n)) | {"namespaceSelector": {}} for n in range(count)
    ]
    return {"podAntiAffinity": {specs.REQUIRED: listed}}


def test_a_pod_past_a_limit_is_refused_and_one_at_the_limit_is_placed(world):
    limit = LIMITS["pod affinity and anti-affinity terms"]
    world.add(node("a"), pod("at", affinity=terms(limit)), pod("past", affinity=terms(2000)))
    assert world.node_of("at") == "a"
    expected = "the pod has 2,000 pod affinity and anti-affinity terms, and Berth's limit is 500"
    assert expected in world.why_pending("past")


@pytest.mark.parametrize("leaves", [False, True])
def test_every_term_of_a_running_pod_counts_however_many_it_has(world, leaves):
    world.add(node("a"), pod("tenant/big", node="a", affinity=terms(2000, HOSTNAME)))
    world.add(pod("shunned", labels={"n": "1999"}), pod("other", labels={"n": "2000"}))
    if leaves:
        world.delete("Pod", "tenant/big")
    assert (world.node_of("shunned"), world.node_of("other")) == ("a" if leaves else None, "a")


def test_a_term_counts_once_a_node_has_its_topology_key(world):
    world.add(node("a"), pod("big", node="a", affinity=terms(2)), pod("one", labels={"n": "1"}))
    world.update(node("a", labels={"key1": "x"}))
    world.add(pod("two", labels={"n": "1"}))
    assert (world.node_of("one"), world.node_of("two")) == ("a", None)
