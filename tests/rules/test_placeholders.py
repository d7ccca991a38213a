"""Every hold that lasts is shown to kube-scheduler, by a pod that never runs."""

import pytest

from scheduler.core.placeholders.wanted import MOST_PER_NAMESPACE
from scheduler.memory.builders import DRIVER
from scheduler.model import Pod
from scheduler.plugins.keep_place.showing import OPT_IN
from scheduler.testing import World, claim, manifest, node, pod, storage_class
from tests.support import specs
from tests.support.specs import slow_to_stop
from tests.support.workloads import controller, disk, owned, replica, stateful

PEER = {"schedulerName": "default-scheduler"}
GRACE = {"terminationGracePeriodSeconds": 30}
DB = {"default/db-0": "n"}


@pytest.fixture
def world():
    world = World(placeholders=True, enabled_rules=["make-way"])
    world.add(node("n"), controller("StatefulSet", "db", 1), *disk("db-0", node="n"))
    return world


def the_placeholder(world):
    (found,) = [each for each in world._server.all(Pod) if each.namespace == "berth-placeholders"]
    return world.get("Pod", found.key)


def terminate(world, name="db-0"):
    world.patch("Pod", name, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})


def refused(name, **fields):
    """A pod that kube-scheduler has failed to place."""
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return specs.with_status(pod(name, **PEER, **fields), conditions=[condition])


def opt_in(world):
    world.add(manifest("Namespace", "default", labels={OPT_IN: "true"}))


def test_a_place_is_shown_from_the_deletion_until_the_successor_is_bound(world):
    world.add(stateful("db-0", cpu=3, node="n", **GRACE))
    assert world.placeholders() == {}
    terminate(world)
    first = the_placeholder(world)["metadata"]["uid"]
    world.add(pod("small", cpu=1))  # the room counts once in Berth's own decisions
    world.delete("Pod", "db-0")
    assert (world.node_of("small"), world.placeholders()) == ("n", DB)
    assert the_placeholder(world)["metadata"]["uid"] == first

    changes = []
    world._server.observers.append(changes.append)
    world.add(stateful("db-0", cpu=3, **GRACE))
    order = [(c.item.namespace, c.deleted) for c in changes if c.deleted or c.item.node_name]
    assert order == [("default", False), ("berth-placeholders", True)]


def test_it_carries_only_requests_priority_and_a_reference(world):
    secrets = {"annotations": {"key": "secret"}, "nodeSelector": {specs.HOSTNAME: "n"}}
    world.add(stateful("db-0", cpu=3, memory="1Gi", node="n", priorityClassName="gold", **secrets))
    world.delete("Pod", "db-0")
    shown = the_placeholder(world)
    (container,) = shown["spec"]["containers"]
    assert container["resources"]["requests"] == {"cpu": "3000m", "memory": str(2**30)}
    assert shown["spec"]["priorityClassName"] == "gold"
    assert "labels" not in shown["metadata"]
    assert not any(word in str(shown) for word in ("secret", "nodeSelector", "example.com/app"))


@pytest.mark.parametrize(
    "harm",
    [
        lambda world, key: world.delete("Pod", key),
        lambda world, key: world.patch("Pod", key, {"status": {"nominatedNodeName": None}}),
    ],
    ids=["deleted", "nomination cleared"],
)
def test_it_is_mended(world, harm):
    world.add(stateful("db-0", cpu=3, node="n"))
    world.delete("Pod", "db-0")
    harm(world, "berth-placeholders/" + the_placeholder(world)["metadata"]["name"])
    assert world.placeholders() == DB


def test_a_wait_for_a_volume_is_shown_with_the_nomination(world):
    world.add(storage_class("csi", provisioner=DRIVER), claim("new", storage_class="csi"))
    world.add(pod("p", claims=["new"]))
    assert world.placeholders() == {}
    world.wait(1)
    assert world.placeholders() == {"default/p": "n"}
    world.provision("new")
    assert (world.node_of("p"), world.placeholders()) == ("n", {})


def test_a_preemptors_is_there_before_its_victim_is_told_to_go(world):
    world.add(slow_to_stop(pod("low", cpu=3, node="n")))
    changes = []
    world._server.observers.append(lambda change: changes.append(change.item))
    world.add(pod("urgent", cpu=3, priority=9))
    order = [each.namespace for each in changes if each.shape.gates or each.terminating]
    assert order == ["berth-placeholders", "default"]
    world.delete("Pod", "low")
    assert (world.node_of("urgent"), world.placeholders()) == ("n", {})


@pytest.mark.parametrize("theirs", [True, False])
def test_room_for_a_neighbour_to_move_to_is_shown_only_if_berth_will_place_it(world, theirs):
    web = replica("web-1", cpu=3, node="n", **(PEER if theirs else {}))
    world.add(node("m"), controller("ReplicaSet", "web"), slow_to_stop(web))
    world.add(stateful("db-0", cpu=3))
    assert world.placeholders() == DB | ({} if theirs else {"default/web-1": "m"})


def test_one_stands_in_advance_only_while_a_waiting_pod_would_take_the_room(world):
    world.add(stateful("db-0", cpu=3, node="n"))  # it has no grace period
    hopeless = refused("huge", cpu=9), refused("picky", cpu=2, nodeSelector={"disk": "tape"})
    world.add(*hopeless, refused("important", cpu=2, priority=9))
    world.wait(1)
    assert world.placeholders() == {}

    steps = [
        (lambda: world.add(refused("web", cpu=2)), DB),
        (lambda: world.add(refused("small", cpu=1)), {}),  # it fits, but for the placeholder
        (lambda: world.patch("Pod", "small", {"spec": {"nodeName": "n"}, "status": None}), DB),
        (lambda: world.delete("Pod", "web"), {}),
    ]
    for step, shown in steps:
        step()
        world.wait(1)
        assert world.placeholders() == shown


def test_a_standing_one_lasts_through_a_restart_of_its_pod(world):
    world.add(stateful("db-0", cpu=3, node="n"), refused("web", cpu=2))
    first = the_placeholder(world)["metadata"]["uid"]
    world.delete("Pod", "db-0")
    world.add(stateful("db-0", cpu=3))
    world.wait(30)
    assert (world.node_of("db-0"), the_placeholder(world)["metadata"]["uid"]) == ("n", first)


def test_a_new_leader_reads_an_operators_place_from_its_placeholder(world):
    database = owned(pod("pg-1", cpu=3, claims=["db-0"]), "Cluster", "pg", "example.com/v1")
    world.delete("StatefulSet", "db")
    world.add(database)
    world.delete("Pod", "pg-1")
    first = the_placeholder(world)["metadata"]["uid"]
    world.restart(pod("web", cpu=2))
    world.wait(30)
    assert (world.node_of("web"), the_placeholder(world)["metadata"]["uid"]) == (None, first)
    world.add(database)
    assert (world.node_of("pg-1"), world.placeholders()) == ("n", {})


def test_a_new_leader_deletes_those_that_nothing_needs(world):
    world.add(stateful("db-0", cpu=3, node="n"))
    world.delete("Pod", "db-0")
    world.restart(stateful("db-0", cpu=3, node="n"))
    world.wait(1)
    assert world.placeholders() == {}


def test_one_namespace_has_only_so_many_and_the_next_takes_a_freed_turn(world):
    names = [f"p{n}" for n in range(MOST_PER_NAMESPACE // 2 + 1)]
    world.add(node("big", allocatable={"pods": 999}), storage_class("csi", provisioner=DRIVER))
    world.add(*(claim(name, storage_class="csi") for name in names))
    world.add(*(pod(name, claims=[name]) for name in names), stateful("db-0", node="n"))
    world.wait(1)
    world.delete("Pod", "db-0")  # a kept place has a share of its own
    assert {f"default/{name}" for name in names} - world.placeholders().keys() == {"default/p128"}
    assert "default/db-0" in world.placeholders()
    world.provision("p0", "p1")
    assert "default/p128" in world.placeholders()


def test_nothing_is_written_for_another_schedulers_pod_without_the_label(world):
    world.add(stateful("db-0", cpu=3, node="n", **PEER), refused("web", cpu=2))
    world.delete("Pod", "db-0")
    world.add(stateful("db-0", cpu=3, **PEER))
    assert (world.placeholders(), world.node_of("db-0"), world.events("db-0")) == ({}, None, [])


def test_the_rollout_that_opts_a_workload_in_is_covered(world):
    world.add(stateful("db-0", cpu=3, node="n", **PEER))
    world.update(controller("StatefulSet", "db", 1, template={"spec": {"schedulerName": "berth"}}))
    world.delete("Pod", "db-0")
    assert world.placeholders() == DB


def test_the_rollout_that_opts_it_out_is_not_blocked(world):
    world.add(stateful("db-0", cpu=3, node="n"))
    world.delete("Pod", "db-0")
    world.add(stateful("db-0", cpu=3, **PEER))
    assert world.placeholders() == {}


def test_with_the_label_berth_binds_kube_schedulers_successor_into_its_place(world):
    opt_in(world)
    world.add(stateful("db-0", cpu=3, node="n", **PEER, **GRACE))
    world.delete("Pod", "db-0")
    assert world.placeholders() == DB
    world.add(stateful("db-0", cpu=3, **PEER, **GRACE))
    assert (world.node_of("db-0"), world.placeholders()) == ("n", {})


def test_one_that_does_not_fit_there_is_left_to_kube_scheduler(world):
    opt_in(world)
    world.add(stateful("db-0", cpu=3, node="n", **PEER), pod("low", cpu=1, node="n", priority=-1))
    world.delete("Pod", "db-0")
    world.add(stateful("db-0", cpu=4, **PEER))
    world.wait(30)
    assert (world.placeholders(), world.node_of("db-0"), world.node_of("low")) == ({}, None, "n")
    assert (world.why_pending("db-0"), world.events("db-0")) == ("", [])


def test_it_waits_in_its_place_while_the_node_is_cordoned(world):
    opt_in(world)
    world.add(stateful("db-0", cpu=3, node="n", **PEER))
    world.update(node("n", unschedulable=True))
    world.delete("Pod", "db-0")
    world.add(stateful("db-0", cpu=3, **PEER))
    world.wait(500)
    assert world.placeholders() == DB
    world.update(node("n", unschedulable=False))
    assert world.node_of("db-0") == "n"


@pytest.mark.parametrize(("neighbour", "shown"), [(100, "high"), (0, "middle")])
def test_kube_scheduler_is_never_made_to_preempt(world, neighbour, shown):
    opt_in(world)
    world.add(*(manifest("PriorityClass", k, value=v) for k, v in (("high", 100), ("middle", 50))))
    high = {"priority": 100, "priorityClassName": "high"}
    world.add(stateful("db-0", cpu=3, node="n", **PEER, **high))
    world.add(pod("web", node="n", priority=neighbour))
    world.delete("Pod", "db-0")
    assert the_placeholder(world)["spec"]["priorityClassName"] == shown
