"""make-way: neighbours move so that a pod can reach its disk."""

import pytest

from scheduler.plugins.make_way.evaluator import ByMoving
from scheduler.plugins.make_way.movable import DO_NOT_DISRUPT, SAFE_TO_EVICT
from scheduler.plugins.rules import RuleArgs
from scheduler.testing import World, node, pod
from tests.support import specs
from tests.support.specs import slow_to_stop
from tests.support.workloads import budget, controller, disk, owned, replica, stateful

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}


@pytest.fixture
def world():
    """The database's disk is on node n. Node m is empty."""
    world = World(enabled_rules=["make-way"])
    world.add(node("n"), node("m"), controller("StatefulSet", "db"), *disk("db-0", node="n"))
    world.add(controller("ReplicaSet", "web"), controller("ReplicaSet", "api"))
    return world


def web(number, cpu=3, **fields):
    return replica(f"web-{number}", cpu=cpu, node="n", **fields)


def gone(world, *names):
    return [name for name in names if world.get("Pod", name) is None]


def test_it_is_off_by_default():
    world = World()
    world.add(node("n"), node("m"), controller("ReplicaSet", "web"), *disk("db-0", node="n"))
    world.add(web(1), stateful("db-0", cpu=2))
    assert (world.node_of("db-0"), world.node_of("web-1")) == (None, "n")


def test_a_neighbour_whose_template_names_a_node_stays(world):
    world.update(controller("ReplicaSet", "web", template={"spec": {"nodeName": "n"}}))
    world.add(web(1), stateful("db-0", cpu=2))
    assert (world.node_of("db-0"), gone(world, "web-1")) == (None, [])


@pytest.mark.parametrize("scarce", ["example.com/gpu", "ephemeral-storage"])
def test_neighbours_choose_their_nodes_in_the_order_of_what_is_scarce(world, scarce):
    world.update(node("n", allocatable={scarce: 4}), node("m", allocatable={scarce: 1}))
    world.add(node("roomy", cpu=64, allocatable={scarce: 3}))
    world.add(web(1, cpu=2, requests={scarce: 1}), web(2, cpu=1, requests={scarce: 3}))
    world.add(stateful("db-0", requests={scarce: 4}))
    assert (world.node_of("db-0"), gone(world, "web-1", "web-2")) == ("n", ["web-1", "web-2"])


def test_no_event_names_another_tenants_pod(world):
    world.add(controller("ReplicaSet", "other/web"), replica("other/web-1", cpu=3, node="n"))
    world.add(stateful("db-0", cpu=2))
    (told,) = world.events("web-1")
    assert "db-0" not in told
    assert world.get("Pod", "db-0")["metadata"]["uid"] in told
    assert "web-1" not in str(world.events("db-0"))


def test_a_neighbour_moves_and_both_pods_are_told(world):
    world.add(web(1), stateful("db-0", cpu=2))
    assert (world.node_of("db-0"), gone(world, "web-1")) == ("n", ["web-1"])
    by = "on node n, by Berth's rule make-way"
    assert world.events("web-1") == [f"Evicted: Evicted to make room for pod default/db-0 {by}"]
    assert f"MadeRoom: Evicted pod default/web-1 {by}" in world.events("db-0")


def test_the_fewest_move(world):
    world.add(web(1, 1), web(2, 1), web(3, 2), stateful("db-0", cpu=2))
    assert gone(world, "web-1", "web-2", "web-3") == ["web-3"]


def test_a_neighbour_that_bars_the_pod_moves_and_a_larger_one_stays(world):
    world.add(web(1, 2), replica("api-1", node="n", containers=specs.listening(80)))
    world.add(stateful("db-0", containers=specs.listening(80)))
    assert (world.node_of("db-0"), gone(world, "web-1", "api-1")) == ("n", ["api-1"])


@pytest.mark.parametrize(
    ("neighbour", "moves"),
    [
        (web(1, priority=1), False),
        (web(1, restartPolicy="OnFailure"), False),
        (pod("web-1", cpu=3, node="n"), False),
        (replica("web-1", "DaemonSet", cpu=3, node="n"), False),
        (owned(pod("web-1", cpu=3, node="n"), "Node", "n", "v1"), False),
        (owned(pod("web-1", cpu=3, node="n"), "ReplicaSet", "deleted"), False),
        (owned(specs.member("web-1", "g", cpu=3, node="n"), "ReplicaSet", "web"), False),
        (web(1, claims=["tied"]), False),
        (web(1, claims=["anywhere"]), True),
        (web(1, **SCRATCH), False),
        (web(1, volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}]), True),
        (web(1, annotations={SAFE_TO_EVICT: "true"}, **SCRATCH), True),
        (web(1, annotations={SAFE_TO_EVICT: "false"}), False),
        (web(1, annotations={DO_NOT_DISRUPT: "true"}), False),
        (web(1, nodeSelector={specs.HOSTNAME: "n"}), False),
    ],
)
def test_who_may_move(world, neighbour, moves):
    world.add(*disk("tied", node="n"), *disk("anywhere"), neighbour, stateful("db-0", cpu=2))
    assert gone(world, "web-1") == ["web-1"] * moves


def test_nobody_moves_for_a_pod_that_no_disk_ties(world):
    world.add(web(1), pod("picky", cpu=2, nodeSelector={specs.HOSTNAME: "n"}))
    assert gone(world, "web-1") == []


def test_nobody_moves_unless_all_fit_elsewhere_together(world):
    world.add(pod("filler", cpu=1, node="m"), web(1, 2), web(2, 2), stateful("db-0", cpu=4))
    assert gone(world, "web-1", "web-2") == []
    world.delete("Pod", "filler")
    world.wait(10)
    assert (world.node_of("db-0"), gone(world, "web-1", "web-2")) == ("n", ["web-1", "web-2"])


def test_the_room_on_both_nodes_is_held(world):
    world.add(slow_to_stop(web(1)), stateful("db-0", cpu=2))
    world.add(pod("late", cpu=3))
    assert world.why_pending("late").endswith("Held back by Berth's rule make-way.")
    world.delete("Pod", "web-1")
    world.add(replica("web-2", cpu=3))
    world.wait(10)
    assert [world.node_of(name) for name in ("db-0", "web-2", "late")] == ["n", "m", None]


def test_room_for_a_replacement_that_never_comes_is_given_up(world):
    world.add(web(1), stateful("db-0", cpu=2))
    world.add(pod("late", cpu=3))
    world.wait(RuleArgs.keep_place_for - 1)
    assert world.node_of("late") is None
    world.wait(2)
    assert world.node_of("late") == "m"


def test_a_budget_is_waited_for(world):
    world.add(budget("web", 0), web(1), stateful("db-0", cpu=2))
    world.wait(100)
    assert gone(world, "web-1") == []
    world.update(budget("web", 1))
    world.wait(10)
    assert world.node_of("db-0") == "n"


def test_more_pods_move_if_that_keeps_a_budget(world):
    others = [replica(f"api-{number}", cpu=1, node="n") for number in (1, 2)]
    world.add(budget("web", 0), web(1, 2), *others, stateful("db-0", cpu=2))
    assert gone(world, "web-1", "api-1", "api-2") == ["api-1", "api-2"]


@pytest.mark.parametrize("budgets", [[budget("web", 1)], [budget("web", 5, b) for b in "ab"]])
def test_nobody_goes_if_the_eviction_api_would_refuse_the_rest(world, budgets):
    world.add(*budgets, web(1, 2), web(2, 2), stateful("db-0", cpu=4))
    world.wait(100)
    assert gone(world, "web-1", "web-2") == []


def test_a_pod_that_another_scheduler_put_in_a_kept_place_need_not_fit_elsewhere(world):
    world.add(pod("filler", cpu=4, node="m"), stateful("db-0", cpu=3, node="n"))
    world.delete("Pod", "db-0")
    world.add(web(1, schedulerName="other"))
    world.add(stateful("db-0", cpu=3))
    assert (world.node_of("db-0"), gone(world, "web-1")) == ("n", ["web-1"])


def test_no_pod_is_moved_back_and_forth(world):
    world.add(*disk("db-1", node="m"), web(1), stateful("db-0", cpu=2))
    world.add(replica("web-2", cpu=3))
    world.add(node("spare"), stateful("db-1", cpu=2))
    world.wait(590)
    assert (world.node_of("web-2"), world.node_of("db-1")) == ("m", None)
    world.wait(30)
    assert world.node_of("db-1") == "m"


def test_a_controller_that_is_made_anew_owes_no_replacement(world):
    world.add(web(1), stateful("db-0", cpu=2))
    world.delete("Pod", "db-0")
    world.wait(RuleArgs.keep_place_for)
    fresh = web(2)
    fresh["metadata"]["ownerReferences"][0]["uid"] = "another"
    world.add(fresh, stateful("db-0", cpu=2))
    assert gone(world, "web-1", "web-2") == ["web-1", "web-2"]


def test_evictions_come_in_a_burst_of_ten_and_then_at_most_one_every_two_seconds(world):
    numbers = range(1, 16)
    world.add(node("large", cpu=99))
    for n in numbers:
        world.add(node(f"n{n}"), *disk(f"db-{n}", node=f"n{n}"))
        world.add(replica(f"web-{n}", cpu=3, node=f"n{n}"))
    world.add(*(stateful(f"db-{n}", cpu=2) for n in numbers))
    counts = []
    for seconds in (0, 1.9, 2, 20):
        world.wait(seconds)
        counts.append(len(gone(world, *(f"web-{n}" for n in numbers))))
    assert counts == [10, 10, 11, 15]


@pytest.mark.parametrize("page", [200, 1])
@pytest.mark.parametrize("change", ["room", "annotation"])
def test_where_nothing_can_move_only_a_change_to_that_causes_a_search(monkeypatch, page, change):
    searches, best = [], ByMoving.best
    monkeypatch.setattr(ByMoving, "best", lambda self: searches.append(self) or best(self))
    monkeypatch.setattr(ByMoving, "estimates_per_attempt", page)
    world = World(enabled_rules=["make-way"])
    world.add(node("n", zone="a"), node("o", zone="a"), node("m", zone="b"))
    world.add(controller("ReplicaSet", "web"))
    world.add(
        controller("StatefulSet", "db"), *disk("db-0", zone="a"), pod("bare", cpu=4, node="o")
    )
    world.add(pod("small", cpu="100m", node="m"), pod("resident", cpu="100m", node="m"))
    if change == "room":
        world.add(web(1), pod("large", cpu=3, node="m"))
    else:
        world.add(web(1, annotations={SAFE_TO_EVICT: "false"}))
    world.add(stateful("db-0", cpu=2))
    world.wait(30)

    searches.clear()
    world.delete("Pod", "small")
    world.wait(30)
    assert searches == []

    if change == "room":
        world.delete("Pod", "large")
    else:
        world.patch("Pod", "web-1", {"metadata": {"annotations": {SAFE_TO_EVICT: None}}})
    world.wait(30)
    assert world.node_of("db-0") == "n"
