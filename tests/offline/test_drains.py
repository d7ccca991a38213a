"""`berth simulate`: budgets, lost nodes, more nodes, and what it does not judge."""

import pytest

from scheduler.errors import UserError
from scheduler.model.node import HOSTNAME
from scheduler.testing import manifest, node, pod, storage_class
from tests.offline.clusters import (
    ZONAL,
    apart,
    both_ways,
    budget,
    fates,
    nodes,
    owned,
    ready,
    running,
    stored,
    workload,
)
from tests.support import specs

FOUR = nodes("n0", "n1", "n2", "n3")
BROKERS = running("StatefulSet", "kafka", ["n0", "n1", "n2"], disks="local")
DRAIN_ALL_BROKERS = "simulate --drain n0 --drain n1 --drain n2"


def blocked(answer):
    return [entry["node"] for entry in answer["blocked"]]


@both_ways
@pytest.mark.parametrize(
    ("terms", "status", "evicted"),
    [
        ({"maxUnavailable": 0}, None, 0),
        ({"maxUnavailable": 1}, None, 1),
        ({"maxUnavailable": "34%"}, None, 2),  # rounded up
        ({"minAvailable": "34%"}, None, 1),  # and so is this
        ({"minAvailable": 2}, None, 1),
        ({"minAvailable": 0}, None, 3),
        ({}, None, 0),
        ({"minAvailable": 1}, {"disruptionsAllowed": 0}, 0),
        ({"minAvailable": 3}, {"disruptionsAllowed": 1}, 1),
        ({"minAvailable": 1}, {"disruptionsAllowed": 0, "expectedPods": 0}, 2),  # kubectl create's
    ],
)
def test_pods_that_stay_down_use_a_budget_up(put, terms, status, evicted):
    answer = put(DRAIN_ALL_BROKERS, [*FOUR, *BROKERS, budget("kafka", status=status, **terms)])
    assert (len(answer["pods"]), blocked(answer)) == (evicted, ["n0", "n1", "n2"][evicted:])
    assert answer["status"] == 1


@pytest.mark.parametrize(("spare_cpu", "held_up"), [(4, []), (1, ["default/web-old-2"])])
def test_a_budget_comes_back_with_each_replacement_that_runs(put, spare_cpu, held_up):
    web = running("Deployment", "web", ["n0"] * 3, cpu=1)
    limit = budget("web", maxUnavailable=1, status={"disruptionsAllowed": 1})
    answer = put("simulate --drain n0", [node("n0"), node("n1", cpu=spare_cpu), *web, limit])
    assert [key for entry in answer["blocked"] for key in entry["pods"]] == held_up
    assert answer["status"] == bool(held_up)


@pytest.mark.parametrize(
    ("unready", "policy", "drained", "held_up"),
    [
        ([0], None, "n1", True),
        ([0], None, "n0", False),
        ([0, 1], None, "n0", True),
        ([0, 1], "AlwaysAllow", "n0", False),
    ],
)
def test_unready_pods_count_as_the_eviction_api_counts_them(put, unready, policy, drained, held_up):
    web = running("ReplicaSet", "web", ["n0", "n1", "n2"], unready=unready)
    limit = budget("web", maxUnavailable=1, unhealthyPodEvictionPolicy=policy)
    assert bool(put(f"simulate --drain {drained}", [*FOUR, *web, limit])["blocked"]) is held_up


def test_a_pod_under_two_budgets_is_never_evicted(put):
    both = [budget("kafka", name, minAvailable=0) for name in ("one", "two")]
    (entry,) = put("simulate --drain n0", [*FOUR, *BROKERS, *both])["blocked"]
    assert "default/one and default/two" in entry["message"]


def test_applied_changes_count_and_not_the_status_from_before(put):
    cluster = [*FOUR, *running("StatefulSet", "db", ["n0"])]
    cluster.append(budget("db", minAvailable=1, status={"disruptionsAllowed": 0}))
    assert blocked(put("simulate --drain n0", cluster)) == ["n0"]
    assert not blocked(put("simulate --drain n0", cluster, workload("StatefulSet", "db", 2)))
    assert not blocked(put("simulate --drain n0", cluster, budget("db", maxUnavailable=1)))


def test_a_malformed_budget_is_named(put):
    with pytest.raises(UserError, match=r"default/kafka: spec.minAvailable: 'half' is neither"):
        put("simulate", [*FOUR, *BROKERS], budget("kafka", minAvailable="half"))


@pytest.mark.parametrize("loss", ["--lose-node a0", "--lose-zone a"])
def test_a_loss_asks_no_budget_and_says_what_a_stateful_set_waits_for(put, loss):
    pods = [*running("StatefulSet", "db", ["a0"]), *running("ReplicaSet", "web", ["a0"])]
    answer = put(f"simulate {loss}", [*nodes("a0", "b0"), *pods, budget("db", minAvailable=1)])
    assert fates(answer, "displaced") == {"db-0": "b0", "web-0": "b0"}
    assert [fate["awaitsNodeRemoval"] for fate in answer["pods"]] == [True, False]
    assert "until the node is deleted or marked out of service" in answer["notes"][0]


def test_a_new_daemon_sets_pod_is_not_missed_on_a_lost_node(put):
    answer = put("simulate --lose-node n0", nodes("n0", "n1"), workload("DaemonSet", "agent"))
    assert fates(answer) == {"agent-n1": "n1"}


@pytest.mark.parametrize(
    ("provisioner", "fate", "is_guessed"),
    [
        ("rancher.io/local-path", "volume", False),
        ("cluster.local/my-local-path-provisioner", "volume", False),
        ("topolvm.io", "volume", False),
        ("unknown.example.com", "a2", True),
    ],
)
def test_a_node_local_provisioners_volume_stays_on_its_node(put, provisioner, fate, is_guessed):
    cluster = [*nodes("a1", cpu=64), *nodes("a2"), storage_class("c", provisioner=provisioner)]
    db = workload("StatefulSet", "db", disk="c", cpu=3)
    assert put("simulate", cluster, db)["unjudged"] == []
    answer = put("simulate --drain a1", cluster, db)
    assert (fates(answer), bool(answer["unjudged"])) == ({"db-0": fate}, is_guessed)


@both_ways
@pytest.mark.parametrize(("replicas", "copies"), [(3, 0), (4, 1), (9, 2), (10, 3), (22, 7)])
def test_the_fewest_copies_are_added_each_with_its_daemons(put, replicas, copies):
    cluster = [*nodes("n0"), *running("DaemonSet", "agent", ["n0"], cpu=1)]
    web = workload("Deployment", "web", replicas, cpu=1)
    answer = put("simulate --add-nodes-like n0", cluster, web)
    assert (len(answer["addedNodes"]), answer["status"]) == (copies, 0)
    assert answer["placed"] == replicas + copies


def test_copies_are_nodes_of_their_own_and_are_not_cordoned(put):
    web = workload("Deployment", "web", 3, affinity=apart("web"))
    answer = put("simulate --add-nodes-like n0", nodes("n0", unschedulable=True), web)
    assert sorted(fates(answer).values()) == ["n0-copy-1", "n0-copy-2", "n0-copy-3"]


def test_copies_let_a_rollout_a_drain_or_a_group_go_through(put):
    cluster = [*nodes("n0"), *running("Deployment", "web", ["n0"] * 2, cpu=2)]
    grown = workload("Deployment", "web", 2, cpu=3)
    assert len(put("simulate --add-nodes-like n0", cluster, grown)["addedNodes"]) == 2
    assert len(put("simulate --add-nodes-like n0 --drain n0", cluster)["addedNodes"]) == 1
    label = {"scheduling.x-k8s.io/pod-group": "job"}
    members = [pod(f"m{number}", cpu=4, labels=label) for number in range(5)]
    group = manifest("PodGroup", "job", spec={"minMember": 5})
    assert len(put("simulate --add-nodes-like n0", cluster, group, *members)["addedNodes"]) == 5


def test_a_copy_has_the_storage_that_its_model_had_when_new(put):
    driver = {"name": "csi.example.com", "nodeID": "n0", "topologyKeys": [HOSTNAME]}
    pool = specs.pool("n0", "1Gi", "zonal") | {"nodeTopology": {"matchLabels": {HOSTNAME: "n0"}}}
    cluster = [*nodes("n0"), ZONAL, specs.csi_driver(storageCapacity=True), pool]
    cluster.append(manifest("CSINode", "n0", spec={"drivers": [driver]}))
    answer = put(
        "simulate --add-nodes-like n0", cluster, workload("StatefulSet", "db", 3, disk="zonal")
    )
    assert (len(answer["addedNodes"]), answer["status"]) == (2, 0)


@pytest.mark.parametrize(
    ("applied", "copies", "why"),
    [
        ([pod("huge", cpu=5)], 0, "Insufficient cpu"),
        ([pod("picky", nodeSelector={"gpu": "a"})], 0, "node affinity/selector"),
        ([workload("StatefulSet", "db", 1, disk="local", cpu=4)], 0, "PersistentVolume's node"),
        ([pod("huge", cpu=5), pod("large", cpu=4)], 1, "would help default/huge"),
    ],
)
def test_it_says_why_no_copy_would_help(put, applied, copies, why):
    cluster = [*nodes("n0"), *running("StatefulSet", "db", ["n0"], disks="local", cpu=1)]
    cluster.append(pod("ballast", node="n0", cpu=1))
    answer = put("simulate --add-nodes-like n0", cluster, *applied)
    assert (len(answer["addedNodes"]), answer["status"]) == (copies, 1)
    assert why in answer["whyNoMoreNodes"]


def other(api_version, kind):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}}


@pytest.mark.parametrize(
    ("applied", "is_unjudged"),
    [
        (other("v1", "ConfigMap"), False),
        (other("networking.k8s.io/v1", "Ingress"), False),
        (other("monitoring.coreos.com/v1", "ServiceMonitor"), False),
        (other("monitoring.coreos.com/v1", "Prometheus"), True),
        (other("batch/v1", "CronJob"), True),
        (other("autoscaling/v2", "HorizontalPodAutoscaler"), True),
        (other("extensions/v1beta1", "Deployment"), True),
        (other("v1", "ResourceQuota"), False),
        (pod("p", nodeSelecter={"a": "b"}), True),
    ],
)
def test_what_might_have_mattered_is_no_success(put, applied, is_unjudged):
    answer = put("simulate", nodes("n0"), applied)
    assert (len(answer["unjudged"]), answer["status"]) == ((1, 3) if is_unjudged else (0, 0))
    assert put("simulate", nodes("n0"), stored(applied))["status"] == 0


def test_a_sure_no_outranks_a_doubt_and_a_dumps_own_objects_raise_none(put):
    unknown = other("example.com/v1", "Database")
    assert put("simulate --strict", nodes("n0"), unknown, pod("huge", cpu=9))["status"] == 1
    assert put("simulate --strict", [*nodes("n0"), unknown])["status"] == 0


def test_files_with_idle_nodes_get_a_note_on_how_to_add_them(put):
    assert "With --live they are added" in put("simulate", nodes("n0"))["notes"][0]
    assert (
        put("simulate", [*nodes("n0"), ready(owned(pod("p", node="n0"), "Job", "j"))])["notes"]
        == []
    )


@pytest.mark.parametrize(
    ("applied", "complaint"),
    [
        (pod("my pod"), "metadata.name is 'my pod'"),
        (pod("café"), "metadata.name is 'café'"),
        (pod("Shop/p"), "the namespace is 'Shop'"),
        (node("N1"), "metadata.name is 'N1'"),
        (workload("StatefulSet", "db.main"), "metadata.name is 'db.main'"),
        (pod("p", labels={"app": "a b"}), "metadata.labels.app is 'a b'"),
        (pod("p", nodeSelector={"disk type": "ssd"}), "a key of spec.nodeSelector is 'disk type'"),
        (pod("p", containers=[{"name": "Main"}]), r"spec.containers\[0\].name is 'Main'"),
    ],
)
def test_a_name_that_the_api_server_would_refuse_is_refused(put, applied, complaint):
    with pytest.raises(UserError, match=f"applied.yaml:1: .*{complaint}, which the API server"):
        put("simulate", nodes("n0"), applied)


def test_such_a_name_in_a_dump_is_read_and_doubted(put):
    (doubt,) = put("simulate", [*nodes("n0"), pod("Shop/p", node="n0")])["unjudged"]
    assert "the namespace is 'Shop'" in doubt["why"]
