"""`berth drain-plan` and `berth capacity`"""

from itertools import chain

import pytest

from scheduler.errors import UserError
from scheduler.offline.simulation import simulator
from scheduler.testing import node, pod, storage_class, volume
from tests.offline.clusters import (
    ZONAL,
    apart,
    both_ways,
    budget,
    nodes,
    running,
    workload,
)
from tests.support import specs

SIX = [f"n{number}" for number in range(6)]


def waves(plan):
    return [wave["nodes"] for wave in plan["waves"]]


def blocked(plan):
    return {entry["node"]: entry["budget"] or entry["message"] for entry in plan["blocked"]}


@both_ways
@pytest.mark.parametrize(("most", "count"), [(1, 6), (2, 3), ("50%", 2), (6, 1)])
def test_a_wave_takes_as_many_brokers_as_their_budget_allows(put, most, count):
    kafka = running("StatefulSet", "kafka", SIX, disks="local")
    plan = put("drain-plan --all", [*nodes(*SIX), *kafka, budget("kafka", maxUnavailable=most)])
    assert (len(waves(plan)), sorted(chain(*waves(plan))), plan["status"]) == (count, SIX, 0)
    assert all(len(wave["down"]) == len(wave["nodes"]) for wave in plan["waves"])


def test_the_budgets_that_need_the_most_waves_are_served_first(put):
    names = [f"n{number}" for number in range(9)]
    cluster = nodes(*names)
    for number, app in enumerate(["one", "two", "three"]):
        cluster += running("StatefulSet", app, names[3 * number :][:3], disks="local")
        cluster.append(budget(app, maxUnavailable=1))
    assert len(waves(put("drain-plan --all --max-parallel 2", cluster))) == 5


@pytest.mark.parametrize(("cpu", "count"), [(1, 2), (2, 2), (3, None)])
def test_a_wave_leaves_room_for_its_pods(put, cpu, count):
    web = [*running("ReplicaSet", "web", SIX, cpu=cpu), budget("web", minAvailable=0)]
    plan = put("drain-plan --all", [*nodes(*SIX), *web])
    assert (len(waves(plan)), len(blocked(plan))) == ((count, 0) if count else (0, 6))
    assert not any(wave["down"] for wave in plan["waves"])


def test_a_pod_that_could_move_within_its_zone_is_not_left_down(put):
    db = running("StatefulSet", "db", ["a0", "b0"], disks="zonal")
    plan = put("drain-plan --all", [*nodes("a0", "a1", "b0"), *db])
    assert not any({"a0", "a1"} <= set(wave) for wave in waves(plan))
    assert [key for wave in plan["waves"] for key in wave["down"]] == ["default/db-1"]


def test_a_node_that_lacks_room_gets_it_once_another_is_empty(put):
    cluster = [
        *nodes("n0", "n1"),
        node("n2", cpu=2),
        *running("ReplicaSet", "large", ["n0"], cpu=4),
        *running("ReplicaSet", "small", ["n1"], cpu=2),
    ]
    assert waves(put("drain-plan n0 n1", cluster)) == [["n1"], ["n0"]]
    assert "no room" in blocked(put("drain-plan n0", cluster))["n0"]


def test_a_node_with_more_pods_than_the_budget_allows_is_paced_unless_they_stay_down(put):
    def plan(**fields):
        pods = running("StatefulSet", "db", ["n0", "n0", "n1"], **fields)
        return put("drain-plan n0", [*nodes("n0", "n1"), *pods, budget("db", maxUnavailable=1)])

    assert plan()["waves"][0]["pacedBy"] == ["default/db"]
    assert blocked(plan(disks="local")) == {"n0": "default/db"}


def test_replicas_that_shun_each_other_wait_for_their_own_nodes(put):
    web = running("Deployment", "web", SIX[:3], affinity=apart("web"))
    plan = put("drain-plan --all", [*nodes(*SIX[:3]), *web, budget("web", maxUnavailable=1)])
    assert [len(wave["down"]) for wave in plan["waves"]] == [1, 1, 1]
    assert "constraints" in plan["notes"][0]


def test_a_pod_that_would_never_start_again_blocks_its_node(put):
    db = running("StatefulSet", "db", ["n0"], disks="local", nodeSelector={"disk": "ssd"})
    assert "nor start there again" in blocked(put("drain-plan n0", [*nodes(*SIX), *db]))["n0"]


def test_a_pod_without_a_controller_needs_force(put):
    cluster = [*nodes("n0", "n1"), pod("bare", node="n0")]
    assert "--force" in blocked(put("drain-plan n0", cluster))["n0"]
    assert "Nothing would make default/bare again" in put("drain-plan n0 --force", cluster)["notes"]


def test_a_cordoned_node_stays_so_unless_a_pod_waits_for_it(put):
    cluster = [
        *nodes("n0", "n1", unschedulable=True),
        *running("StatefulSet", "db", ["n0"], disks="local"),
    ]
    (wave,) = put("drain-plan --all", cluster)["waves"]
    assert wave["stayCordoned"] == ["n1"]


def test_nodes_are_chosen_in_one_way(put):
    cluster = nodes("a0", "a1", "b0")
    assert waves(put("drain-plan -l topology.kubernetes.io/zone=a", cluster)) == [["a0", "a1"]]
    for question in (
        "drain-plan",
        "drain-plan a0 --all",
        "drain-plan -l no=match",
        "drain-plan x",
        "drain-plan -l ''",
    ):
        with pytest.raises(UserError):
            put(question, cluster)


@pytest.mark.parametrize("fields", [{}, {"affinity": apart("web")}])
def test_replicas_that_are_placed_together_get_a_node_each(put, monkeypatch, fields):
    monkeypatch.setattr(simulator, "MOST_SCORED", 1)
    lost, left = [f"a{number}" for number in range(9)], [f"b{number}" for number in range(8)]
    cluster = [*nodes(*lost, *left), *running("ReplicaSet", "web", lost, cpu=3, **fields)]
    findings = put("audit --check zone-loss", cluster)["findings"]
    assert [len(finding["pods"]) for finding in findings] == ([] if fields else [1])


@both_ways
@pytest.mark.parametrize(
    ("fields", "more", "cause"),
    [
        ({"cpu": 1}, 11, "room"),
        ({"cpu": 3}, 2, "room"),
        ({"affinity": apart("web")}, 2, "rules"),
        ({"cpu": 4, "nodeSelector": {"topology.kubernetes.io/zone": "a"}}, 0, "room"),
    ],
)
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_capacity_counts_until_one_does_not_fit(put, kind, fields, more, cause):
    answer = put(
        f"capacity {kind}/web", [*nodes("a0", "b0", "c0"), *running(kind, "web", ["a0"], **fields)]
    )
    assert (answer["more"], answer["cause"], answer["status"]) == (more, cause, int(not more))
    assert sum(answer["zones"].values()) == more


def test_capacity_ends_with_the_disks_or_the_storage(put):
    disks = [
        volume(name, node=name, storage_class="local") | {"status": {"phase": "Available"}}
        for name in SIX[:3]
    ]
    db = workload("StatefulSet", "db", 1, disk="local")
    answer = put("capacity sts/db", [*nodes(*SIX), storage_class("local"), *disks], db)
    assert (answer["replicas"], answer["more"], answer["cause"]) == (1, 2, "volume")
    pools = [ZONAL, specs.csi_driver(storageCapacity=True), specs.pool("a0", "5Gi", "zonal")]
    db = workload("StatefulSet", "db", 0, disk="zonal")
    assert put("capacity sts/db", [*nodes("a0"), *pools], db)["more"] == 5


def test_capacity_preempts_nobody_and_lets_pending_pods_go_first(put):
    cluster = [*nodes("n0"), *running("ReplicaSet", "db", ["n0"], cpu=1, priority=9)]
    answer = put("capacity rs/db", [*cluster, pod("batch", node="n0", cpu=1), pod("waits", cpu=1)])
    assert answer["more"] == 1
    assert "by preempting" in answer["notes"][0]


def test_capacity_stops_at_its_limit_and_refuses_a_daemon_set(put):
    cluster = [
        *nodes("n0"),
        *running("ReplicaSet", "web", ["n0"]),
        *running("DaemonSet", "d", ["n0"]),
    ]
    answer = put("capacity rs/web --up-to 7", cluster)
    assert (answer["more"], answer["cause"]) == (7, None)
    with pytest.raises(UserError, match="one pod for each node"):
        put("capacity ds/d", cluster)
