"""keep-place: a pod that is replaced finds its place beside its disk as it left it."""

import pytest

from scheduler.memory.builders import DRIVER
from scheduler.memory.device_builders import claim_template, device_class, resource_slice
from scheduler.plugins.keep_place.places import MOST_PER_NAMESPACE
from scheduler.testing import World, manifest, node, pod, storage_class
from tests.support import specs
from tests.support.specs import CLAIM, slow_to_stop
from tests.support.workloads import controller, disk, owned, replica, stateful

DB = {"app": "db"}
HELD_BACK = "Held back by Berth's rule keep-place."


def running(world, old=None):
    """A database on node n, and a pod that waits for its room."""
    world.add(node("n"), controller("StatefulSet", "db"), *disk("db-0", node="n"))
    world.add(old or stateful("db-0", cpu=3, node="n"), pod("web", cpu=2))
    return world


@pytest.mark.parametrize("on", [True, False])
def test_the_successor_gets_the_place_and_not_a_pod_that_waited_longer(on):
    world = running(World(disabled_rules=[] if on else ["keep-place"]))
    world.delete("Pod", "db-0")
    world.wait(119)
    world.add(stateful("db-0", cpu=3))
    assert (world.node_of("db-0"), world.node_of("web")) == (("n", None) if on else (None, "n"))


def test_a_pod_that_is_held_back_is_told_by_which_rule(world):
    running(world).delete("Pod", "db-0")
    world.wait(2)
    assert world.why_pending("web").endswith(HELD_BACK)


@pytest.mark.parametrize(
    ("old", "other"),
    [
        ({"containers": specs.listening(80)}, {"containers": specs.listening(80)}),
        ({"affinity": specs.apart(app="web")}, {"labels": {"app": "web"}}),
        ({}, {"affinity": specs.apart(**DB)}),
        ({}, {"claims": ["other"]}),
    ],
    ids=["host port", "its anti-affinity", "another's anti-affinity", "attach slot"],
)
def test_the_place_is_more_than_its_resources(world, old, other):
    world.add(node("n"), specs.attach_limit("n", 1), controller("StatefulSet", "db"))
    world.add(*disk("db-0", node="n"), *disk("other"), stateful("db-0", node="n", **old))
    world.delete("Pod", "db-0")
    world.add(pod("other", **other))
    assert world.why_pending("other").endswith(HELD_BACK)
    world.add(stateful("db-0", **old))
    assert world.node_of("db-0") == "n"


def test_a_kept_place_satisfies_no_affinity(world):
    running(world).delete("Pod", "db-0")
    world.add(pod("sidekick", affinity=specs.near(specs.HOSTNAME, **DB)))
    assert world.node_of("sidekick") is None


def test_a_pod_of_higher_priority_takes_it(world):
    running(world).delete("Pod", "db-0")
    world.add(pod("urgent", cpu=2, priority=1))
    assert world.node_of("urgent") == "n"


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_it_is_kept_from_when_the_kubelet_has_stopped_the_pod(world, phase):
    running(world).patch("Pod", "db-0", {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    world.patch("Pod", "db-0", {"status": {"phase": phase}})
    world.wait(20)
    assert world.node_of("web") is None
    world.delete("Pod", "db-0")
    world.add(stateful("db-0", cpu=3))
    assert world.node_of("db-0") == "n"


@pytest.mark.parametrize(
    "end",
    [
        lambda world: world.wait(120),
        lambda world: world.delete(CLAIM, "db-0"),
        lambda world: world.delete("StatefulSet", "db"),
        lambda world: world.update(controller("StatefulSet", "db", replicas=0)),
        lambda world: world.update(controller("StatefulSet", "db", ordinals={"start": 1})),
        lambda world: world.add(stateful("db-0", cpu=1)),
        lambda world: world.add(stateful("db-0", cpu=1, node="n", schedulerName="other")),
        lambda world: (world.delete("Node", "n"), world.add(node("n"))),
    ],
    ids=[
        "time",
        "claim",
        "owner",
        "scale",
        "ordinals",
        "successor",
        "another's-successor",
        "node",
    ],
)
def test_it_ends(world, end):
    running(world).delete("Pod", "db-0")
    world.wait(0.5)
    assert world.node_of("web") is None
    end(world)
    world.wait(10)
    assert world.node_of("web") == "n"


def test_it_ends_when_the_successor_goes_to_another_node_of_the_zone(world):
    world.add(node("n", zone="a"), controller("StatefulSet", "db"), *disk("db-0", zone="a"))
    only_n = {"nodeSelector": {specs.HOSTNAME: "n"}}
    world.add(stateful("db-0", cpu=3, node="n"), pod("web", cpu=2, **only_n), node("m", zone="a"))
    world.delete("Pod", "db-0")
    world.add(stateful("db-0", cpu=3, nodeSelector={specs.HOSTNAME: "m"}))
    world.wait(10)
    assert (world.node_of("db-0"), world.node_of("web")) == ("m", "n")


def preempted(item):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    return item | {"status": {"conditions": [condition]}}


BARE = pod("db-0", cpu=3, node="n", claims=["db-0"])


@pytest.mark.parametrize(
    ("old", "is_kept"),
    [
        (owned(BARE, "Cluster", "pg", "postgresql.cnpg.io/v1"), True),
        (stateful("db-0", cpu=3, node="n", schedulerName="other"), True),
        (BARE, False),
        (owned(BARE, "Job", "backup", "batch/v1"), False),
        (preempted(stateful("db-0", cpu=3, node="n")), False),
    ],
    ids=["operator's", "another scheduler's", "no controller", "Job's", "preempted"],
)
def test_whose_place_is_kept(world, old, is_kept):
    running(world, old).delete("Pod", "db-0")
    world.wait(10)
    assert world.node_of("web") == (None if is_kept else "n")


def test_a_victim_of_berths_own_preemption_keeps_none(world):
    running(world, slow_to_stop(stateful("db-0", cpu=3, node="n")))
    world.add(pod("urgent", cpu=2, priority=9))
    world.delete("Pod", "db-0")
    world.wait(10)
    assert (world.node_of("urgent"), world.node_of("web")) == ("n", "n")


def test_none_is_kept_while_another_pod_uses_the_claim(world):
    running(world).add(pod("backup", claims=["db-0"], node="n"))
    world.delete("Pod", "db-0")
    world.wait(10)
    assert world.node_of("web") == "n"


@pytest.mark.parametrize("where", [{}, {"storage_class": "plain", "node": "n"}])
def test_none_is_kept_for_a_disk_that_goes_anywhere_or_whose_class_opts_out(world, where):
    opt_out = {"berth.scheduler/disable-rules": "single-attach, keep-place"}
    world.add(storage_class("plain", provisioner=DRIVER, annotations=opt_out))
    world.add(node("n"), controller("StatefulSet", "db"), *disk("db-0", **where))
    world.add(stateful("db-0", cpu=3, node="n"), pod("web", cpu=2))
    world.delete("Pod", "db-0")
    world.wait(10)
    assert world.node_of("web") == "n"


def test_deleting_a_pod_again_and_again_keeps_one_place(world):
    world.add(node("n"), controller("StatefulSet", "db"), *disk("db-0", node="n"))
    for _ in range(4):
        world.add(stateful("db-0", cpu=1, node="n"))
        world.delete("Pod", "db-0")
    world.add(pod("web", cpu=3))
    assert world.node_of("web") == "n"


def test_one_namespace_keeps_only_so_many(world):
    count = MOST_PER_NAMESPACE + 5
    names = [f"greedy/db-{number}" for number in range(count)]
    world.add(node("n", allocatable={"pods": count}), controller("StatefulSet", "greedy/db", count))
    world.add(*(item for name in names for item in disk(name, node="n")))
    world.add(*(stateful(name, node="n") for name in names))
    world.delete("Pod", *names)
    world.add(*(pod(f"web-{number}") for number in range(6)))
    assert sum(bool(world.node_of(f"web-{number}")) for number in range(6)) == 5


@pytest.mark.parametrize("zone_a", [2, 3])
def test_replicas_that_are_away_together_do_not_bar_each_other(world, zone_a):
    names = [f"db-{n}" for n in range(zone_a)]
    spread = {"topologySpreadConstraints": specs.spread(labels=DB)}
    world.add(node("a", zone="a"), node("b", zone="b"), controller("StatefulSet", "db", 5))
    world.add(*(replica(f"db-{n}", node="b", **spread) for n in (3, 4)))
    world.add(*(item for name in names for item in disk(name, zone="a")))
    world.add(*(stateful(name, node="a", **spread) for name in names))
    world.delete("Pod", *names)
    world.add(*(stateful(name, **spread) for name in names))
    assert [world.node_of(name) for name in names] == ["a"] * zone_a


def test_a_successor_does_not_take_the_room_of_another_replica(world):
    world.add(node("n", zone="a"), node("m", zone="a"), controller("StatefulSet", "db"))
    world.add(*disk("db-0", zone="a"), *disk("db-1", zone="a"))
    world.add(stateful("db-0", cpu=3, node="n"), stateful("db-1", cpu=3, node="m"))
    world.update(node("n", unschedulable=True))
    world.delete("Pod", "db-0", "db-1")
    world.add(stateful("db-0", cpu=3))
    world.add(stateful("db-1", cpu=3))
    assert (world.node_of("db-0"), world.node_of("db-1")) == (None, "m")


@pytest.mark.parametrize("last", ["db-old", "small"])
def test_a_successor_that_waits_already_is_woken_however_many_rank_before_it(world, last):
    def database(name, **fields):
        return replica(name, claims=["data"], **fields)

    world.add(node("n"), controller("ReplicaSet", "db"), *disk("data", node="n"))
    world.add(*disk("shared", node="n"), database("db-old", cpu=2, node="n"))
    world.add(pod("small", cpu=1, node="n"), pod("rest", cpu=1, node="n"))
    world.add(*(pod(f"w{n}", cpu=3, claims=["shared"]) for n in range(12)))
    world.add(database("db-new", cpu=3))
    for name in sorted(["db-old", "small"], key=last.__eq__):
        world.delete("Pod", name)
    assert world.node_of("db-new") == "n"


@pytest.mark.parametrize(
    ("where", "fields"),
    [
        ({"node": "n"}, {"cpu": 1000}),
        ({"node": "elsewhere"}, {"cpu": 4}),
        ({"node": "n"}, {"cpu": 4, "nodeSelector": {"disk": "tape"}}),
    ],
    ids=["too large", "its volume is elsewhere", "its selector does not match"],
)
def test_a_pod_that_could_not_have_run_keeps_none(world, where, fields):
    ghost = owned(pod("ghost", claims=["data"], node="n", **fields), "Nothing", "x", "example/v1")
    world.add(node("n"), *disk("data", **where), ghost)
    world.delete("Pod", "ghost")
    world.add(pod("web", cpu=1))
    assert world.node_of("web") == "n"


def test_a_rival_for_a_held_attach_slot_is_told_of_the_rule_though_it_waited_before(world):
    world.add(node("n"), specs.attach_limit("n", 1), controller("StatefulSet", "db"))
    world.add(*disk("db-0", node="n"), *disk("other"), stateful("db-0", node="n"))
    world.add(pod("rival", claims=["other"]))
    world.delete("Pod", "db-0")
    assert world.why_pending("rival").endswith(HELD_BACK)
    world.wait(120)
    assert world.node_of("rival") == "n"


def test_its_devices_are_part_of_the_place(world):
    world.add(node("n"), controller("StatefulSet", "db"), *disk("db-0", node="n"))
    world.add(device_class("gpu"), resource_slice("n", node="n"), claim_template("gpu"))
    world.add(stateful("db-0", claim_templates=["gpu"]))
    world.add(pod("rival", claim_templates=["gpu"]))
    world.delete("Pod", "db-0")
    world.wait(30)
    assert world.node_of("rival") is None
    world.add(stateful("db-0", claim_templates=["gpu"]))
    assert (world.node_of("db-0"), world.node_of("rival")) == ("n", None)


@pytest.mark.parametrize(
    ("closed", "reopened"),
    [
        ({"spec": {"unschedulable": True}}, {"spec": {"unschedulable": False}}),
        ({"spec": {"taints": [specs.taint("node.kubernetes.io/not-ready")]}}, {"spec": None}),
    ],
)
def test_the_time_does_not_count_while_the_successor_waits_for_its_node(world, closed, reopened):
    running(world).patch("Node", "n", closed)
    world.delete("Pod", "db-0")
    world.wait(100)
    world.add(stateful("db-0", cpu=9))
    world.wait(5000)
    world.patch("Node", "n", reopened)
    world.wait(19)
    assert world.node_of("web") is None
    world.wait(2)
    assert world.node_of("web") == "n"


@pytest.mark.parametrize(
    ("policy", "ready_after", "kept_for"),
    [("Parallel", 500, 120), ("OrderedReady", 500, 620), ("OrderedReady", 9000, 3720)],
)
def test_nor_while_a_lower_ordinal_is_awaited(world, policy, ready_after, kept_for):
    world.add(node("n"), controller("StatefulSet", "db", podManagementPolicy=policy))
    world.add(*disk("db-1", node="n"), replica("db-0", "StatefulSet", node="n"))
    world.add(stateful("db-1", cpu=3, node="n"), pod("web", cpu=2))
    world.delete("Pod", "db-1")
    world.wait(first := min(ready_after, kept_for - 1))
    world.patch(
        "Pod", "db-0", {"status": {"phase": "Running" if first == ready_after else "Pending"}}
    )
    world.wait(kept_for - 1 - first)
    assert world.node_of("web") is None
    world.wait(2)
    assert world.node_of("web") == "n"


def database_of(replicas, cpu):
    template = {
        "spec": {"containers": [{"name": "db", "resources": {"limits": {"cpu": str(cpu)}}}]}
    }
    data = [{"metadata": {"name": "data"}}]
    return controller("StatefulSet", "db", replicas, template=template, volumeClaimTemplates=data)


@pytest.mark.parametrize(
    ("replicas", "cpu", "is_kept"),
    [(1, 3, True), (2**31 - 1, 3, True), (0, 3, False), (1, 5, False)],
    ids=["wanted", "among countless", "scaled away", "it would not fit"],
)
def test_a_new_leader_keeps_a_place_for_a_replica_that_is_missing(world, replicas, cpu, is_kept):
    world.add(node("n", unschedulable=True), *disk("data-db-0", node="n"))
    world.restart(database_of(replicas, cpu), pod("web", cpu=2))
    world.update(node("n", unschedulable=False))
    assert world.node_of("web") == (None if is_kept else "n")


@pytest.mark.parametrize("attached", ["n", "m"])
def test_for_a_zonal_disk_that_is_where_it_is_still_attached(attached):
    world, source = World(placeholders=True), {"persistentVolumeName": "data-db-0"}
    database = database_of(1, 3)
    database["spec"]["template"]["spec"]["schedulerName"] = "berth"
    spec = {"attacher": DRIVER, "nodeName": attached, "source": source}
    world.add(node("n", zone="a"), node("m", zone="a"), *disk("data-db-0", zone="a"))
    world.restart(database, manifest("VolumeAttachment", "a", spec=spec))
    assert world.placeholders() == {"default/db-0": attached}
