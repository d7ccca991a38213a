"""What the controllers do, and do not do, for the pods of a node that is lost."""

import pytest

from scheduler.memory.device_builders import claim_template, device_class, device_request
from scheduler.memory.server import merged
from scheduler.model.node import UNREACHABLE
from scheduler.testing import node, pod
from tests.offline.clusters import (
    both_ways,
    fates,
    limit_range,
    nodes,
    owned,
    quota,
    ready,
    running,
    workload,
)
from tests.support.devices import machine

NODES = nodes("n0", "n1", "n2")


def findings(answer):
    return [(each["pods"], each["message"]) for each in answer["findings"]]


@pytest.mark.parametrize(("policy", "runs"), [("OrderedReady", False), ("Parallel", True)])
def test_one_dead_disk_keeps_every_later_replica_down_under_ordered_ready(put, policy, runs):
    db = running("StatefulSet", "db", ["n0", "n0"], disks="local")
    db[0]["spec"]["podManagementPolicy"] = policy
    del db[-2]["spec"]["nodeAffinity"]  # db-1's volume is reached from anywhere
    second = put("simulate --lose-node n0", [*NODES, *db])["pods"][1]
    assert (bool(second["node"]), second["waitsFor"]) == (runs, None if runs else "default/db-0")
    found = findings(put("audit --check node-loss", [*NODES, *db]))
    assert [pods for pods, _ in found] == ([] if runs else [["default/db-1"]])


@both_ways
def test_a_pod_that_tolerates_an_unreachable_node_for_good_is_never_replaced(put):
    forever = [{"key": UNREACHABLE.key, "operator": "Exists"}]
    cluster = [*NODES, *running("Deployment", "web", ["n0"], tolerations=forever)]
    assert fates(put("simulate --lose-node n0", cluster)) == {"web-old-0": "rules"}
    assert "for good" in findings(put("audit", cluster))[0][1]


def test_strimzis_pod_waits_for_the_old_one_to_go(put):
    broker = ready(owned(pod("k-0", node="n0"), "StrimziPodSet", "k"))
    assert put("simulate --lose-node n0", [*NODES, broker])["pods"][0]["awaitsNodeRemoval"]


def test_a_templates_node_name_pins_its_pods_and_they_must_fit_there(put):
    answer = put("simulate", NODES, workload("Deployment", "web", 2, cpu=3, nodeName="n1"))
    assert fates(answer) == {"web-0": "n1", "web-1": "room"}
    web = running("ReplicaSet", "web", ["n1"], nodeName="n1")
    assert fates(put("simulate --lose-node n1", [*NODES, *web])) == {"web-0": "rules"}


@pytest.mark.parametrize(("count", "place"), [(1, "a"), (2, "device")])
def test_a_restart_takes_todays_claim_template(put, count, place):
    job = running("StatefulSet", "t", ["a"], claim_templates=["one"])
    today = claim_template("one", {"gpu": device_request(count=count)})
    cluster = [device_class("gpu"), *machine("a", 1), claim_template("one"), *job]
    assert fates(put("simulate --restart sts/t", cluster, today)) == {"t-0": place}


def test_a_pod_that_fits_only_if_it_comes_first_is_named(put):
    cluster = [node("n0"), node("n1", cpu=3), node("n2", cpu=2)]
    cluster += running("ReplicaSet", "big", ["n0"], cpu=3)
    cluster += running("ReplicaSet", "small", ["n0"], cpu=1)
    answer = put("simulate --lose-node n0 --strict", cluster)
    assert [(f["pod"], f["atRisk"]) for f in answer["pods"] if f["node"]] == [
        ("default/big-0", True),
        ("default/small-0", False),
    ]
    assert answer["status"] == 3
    ((pods, message),) = findings(put("audit", cluster))
    assert (pods, "if other pods came first" in message) == (["default/big-0"], True)


def test_new_pods_below_the_partition_get_the_old_template(put):
    cluster = [*NODES, *running("StatefulSet", "db", ["n0"], cpu=1)]
    staged = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}
    answer = put("simulate", cluster, workload("StatefulSet", "db", 3, cpu=9, spec=staged))
    assert {name: at == "room" for name, at in fates(answer).items()} == {
        "db-1": False,
        "db-2": True,
    }


@both_ways
@pytest.mark.parametrize(
    ("replicas", "status", "outcome"),
    [
        (2, {"updateRevision": "new"}, {"db-0": "replaced", "db-1": "displaced"}),
        (0, {"updatedReplicas": 2}, {}),
    ],
)
def test_a_change_that_an_ill_pod_has_held_up_goes_on_once_that_pod_is_gone(
    put, replicas, status, outcome
):
    db = running("StatefulSet", "db", ["n0", "n1"], unready=[1])
    counted = {"observedGeneration": 2, "replicas": 2, **status}
    db[0] = merged(db[0], {"spec": {"replicas": replicas}, "status": counted})
    answer = put("simulate --drain n1", [*NODES, *db])
    assert {f["pod"].removeprefix("default/"): f["origin"] for f in answer["pods"]} == outcome
    assert answer["status"] == 0


def test_a_deployment_that_is_stuck_in_a_rollout_does_not_grow_its_old_revision(put):
    web = running("Deployment", "web", ["n0"], cpu=1)
    web[0]["status"] = {"observedGeneration": 2, "replicas": 1}
    answer = put("simulate", [node("n0", cpu=64), *web], workload("Deployment", "web", 3, cpu=99))
    assert set(fates(answer).values()) == {"room"}


def test_a_surging_daemon_set_keeps_an_ill_pod_until_its_successor_is_made(put):
    surge = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    agent = running("DaemonSet", "agent", ["n0"], spec=surge, unready=[0], cpu=1)
    cluster = [node("n0"), *agent, limit_range("Container", max={"cpu": "2"})]
    answer = put("simulate", cluster, workload("DaemonSet", "agent", spec=surge, cpu=3))
    assert answer["rollouts"][0]["left"] == ["default/agent-0"]


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_a_displaced_pod_gets_its_quota_back_before_replicas_that_wait_for_it(put, kind):
    app = running(kind, "app", ["n0"], spec={"podManagementPolicy": "Parallel"})
    app[0]["spec"]["replicas"] = 3
    answer = put("simulate --lose-node n0", [*NODES, *app, quota({"pods": "1"})])
    assert fates(answer)["app-0"] in ("n1", "n2")
