"""`berth simulate`: changed templates, restarts, scaling and DaemonSets."""

import json

import pytest

from scheduler.errors import UserError
from scheduler.memory.server import merged
from scheduler.testing import node, pod
from tests.offline.clusters import apart, both_ways, fates, nodes, owned, running, stored, workload
from tests.support.asking import ask, ask_json

pytestmark = both_ways
THREE = nodes("n0", "n1", "n2")
DB = running("StatefulSet", "db", ["n0", "n1", "n2"], disks="local", cpu=2)


def db(replicas=3, cpu=3, **spec):
    return workload("StatefulSet", "db", replicas, disk="local", cpu=cpu, spec=spec)


def with_env(item, value):
    item = json.loads(json.dumps(item))
    item["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": value}]
    return item


def test_a_stateful_set_rolls_from_the_top_and_stops_at_the_first_that_does_not_fit(put):
    answer = put("simulate", [*THREE, *DB, pod("ballast", node="n1", cpu=2)], db())
    assert fates(answer, "replaced") == {"db-2": "n2", "db-1": "room"}
    assert (answer["rollouts"][0]["left"], answer["status"]) == (["default/db-0"], 1)


@pytest.mark.parametrize(
    ("rolling", "replaced"),
    [
        ({"partition": 2}, ["db-2"]),
        ({"maxUnavailable": 2}, ["db-2", "db-1"]),
        ({"partition": 3}, []),
    ],
)
def test_a_stateful_set_keeps_to_its_partition_and_its_limit(put, rolling, replaced):
    with_the_feature = db(cpu=2, updateStrategy={"rollingUpdate": {"maxUnavailable": 1}})
    grown = db(cpu=5, updateStrategy={"rollingUpdate": rolling})
    assert list(fates(put("simulate", [*THREE, with_the_feature, *DB[1:]], grown))) == replaced


@pytest.mark.parametrize(("stored_limits", "is_guessed"), [({"partition": 0}, False), (None, True)])
def test_max_unavailable_counts_only_where_the_server_has_it(put, stored_limits, is_guessed):
    before = db(cpu=2, updateStrategy={"rollingUpdate": stored_limits})
    grown = db(cpu=5, updateStrategy={"rollingUpdate": {"maxUnavailable": 2}})
    answer = put("simulate", [*THREE, before, *DB[1:]], grown)
    assert (list(fates(answer)), bool(answer["unjudged"])) == (["db-2"], is_guessed)


def test_on_delete_is_tried_as_if_its_pods_were_deleted(put):
    grown = db(cpu=5, updateStrategy={"type": "OnDelete"})
    assert fates(put("simulate", [*THREE, *DB], grown)) == {"db-2": "room"}
    assert fates(put("simulate --drain n0", [*THREE, grown, *DB[1:]])) == {"db-0": "volume"}


def test_the_same_template_rolls_nothing_however_the_server_has_completed_it(put):
    added = {"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "securityContext": {}}
    restarted = {"annotations": {"kubectl.kubernetes.io/restartedAt": "2020"}}
    served = merged(
        with_env(DB[0], "1"), {"spec": {"template": {"spec": added, "metadata": restarted}}}
    )
    container = served["spec"]["template"]["spec"]["containers"][0]
    container |= {"imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "File"}
    answer = put("simulate --strict", [*THREE, served, *DB[1:]], with_env(db(cpu="2000m"), "1"))
    assert (answer["pods"], answer["status"]) == ([], 0)


def test_a_change_that_does_not_bear_on_scheduling_rolls_all_the_same(put):
    cluster = [*THREE, with_env(DB[0], "1"), *DB[1:]]
    assert len(fates(put("simulate", cluster, with_env(db(cpu=2), "2")), "replaced")) == 3


def test_an_exported_and_edited_workload_is_a_change(put):
    assert fates(put("simulate", [*THREE, *DB], stored(db(cpu=5)))) == {"db-2": "room"}


def test_scaling_makes_or_deletes_pods_and_replaces_none(put):
    web = running("Deployment", "web", ["n0", "n0"], cpu=2)
    more = workload("Deployment", "web", 3, cpu=2)
    assert fates(put("simulate", [*nodes("n0"), *web], more)) == {"web-0": "room"}
    fewer = workload("Deployment", "web", 1, cpu=2)
    assert fates(put("simulate", [*nodes("n0"), *web], fewer, pod("p", cpu=2))) == {"p": "n0"}


def test_a_manifest_without_replicas_keeps_those_that_there_are(put):
    web = running("Deployment", "web", ["n0", "n1", "n2"], cpu=1)
    answer = put("simulate", [*THREE, *web], workload("Deployment", "web", cpu=2))
    assert [fate["origin"] for fate in answer["pods"]] == ["replaced"] * 3


@pytest.mark.parametrize(
    ("replicas", "strategy", "status"),
    [
        (3, {}, 1),  # a quarter of three rounds down to none unavailable
        (4, {}, 0),
        (3, {"type": "Recreate"}, 0),
        (3, {"rollingUpdate": {"maxUnavailable": 1}}, 0),
        (3, {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "10%"}}, 0),
        (4, {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}, 1),
    ],
)
def test_a_deployment_with_a_pod_on_every_node_needs_a_strategy_that_takes_one_away_first(
    put, replicas, strategy, status
):
    names = [f"n{number}" for number in range(replicas)]
    web = running("Deployment", "web", names, spec={"strategy": strategy}, affinity=apart("web"))
    answer = put("simulate --restart deployment/web", [*nodes(*names), *web])
    assert answer["status"] == status
    assert sorted(set(fates(answer, "replaced").values())) == (["rules"] if status else names)


def test_a_surge_needs_room_beside_the_old_pod_and_frees_that_pods_room(put):
    web, grown = (
        running("Deployment", "web", ["n0"], cpu=2),
        workload("Deployment", "web", 1, cpu=3),
    )
    assert fates(put("simulate", [*nodes("n0"), *web], grown)) == {"web-0": "room"}
    (fate,) = put("simulate", [*nodes("n0", "n1"), *web], grown)["pods"]
    assert (fate["node"], fate["wasOn"], fate["replaces"]) == ("n1", "n0", "default/web-old-0")


@pytest.mark.parametrize(("kind", "spec"), [("ReplicaSet", {}), ("Deployment", {"paused": True})])
def test_a_template_that_replaces_no_pod_is_not_judged(put, kind, spec):
    cluster = [*THREE, *running(kind, "web", ["n0"], cpu=1)]
    answer = put("simulate --strict", cluster, workload(kind, "web", 1, cpu=9, spec=spec))
    assert (answer["pods"], answer["status"]) == ([], 3)


def test_a_sidecar_that_a_webhook_added_is_added_to_the_new_pods_too(put):
    cluster = json.loads(json.dumps([*THREE, *DB]))
    for item in (item for item in cluster if item["kind"] == "Pod"):
        item["spec"]["containers"].append({"name": "mesh", "resources": {"requests": {"cpu": 2}}})
    assert fates(put("simulate", cluster, db(cpu=3))) == {"db-2": "room"}
    assert put("simulate --restart sts/db", cluster)["status"] == 0


def test_a_rollout_may_bring_the_first_pod_of_another_scheduler(put):
    other = workload("StatefulSet", "db", 3, disk="local", cpu=2, schedulerName="volcano")
    answer = put("simulate --strict", [*THREE, *DB], other)
    assert (answer["placed"], answer["status"]) == (3, 3)
    assert answer["unjudged"][0]["what"] == "The scheduler volcano"


def test_without_the_workload_its_pods_show_what_has_changed(put):
    pods_alone = [*THREE, *DB[1:]]
    assert fates(put("simulate", pods_alone, db(cpu=5))) == {"db-2": "room"}
    assert "earlier template" in put("simulate", pods_alone, db(cpu=2))["unjudged"][0]["why"]
    assert put("simulate --restart statefulset.apps/default/db", pods_alone)["placed"] == 3


@pytest.mark.parametrize(
    ("given", "complaint"),
    [("db", "not KIND/NAME"), ("sts/dbb", "did you mean db"), ("sts/db -n x", "sts?.*default/db")],
)
def test_a_restart_of_nothing_is_an_error(put, given, complaint):
    with pytest.raises(UserError, match=complaint):
        put(f"simulate --restart {given}", [*THREE, *DB])


def test_a_daemon_set_goes_where_it_is_allowed_and_before_other_pods(put):
    linux, taint = {"os": "linux"}, [{"key": "gpu", "effect": "NoSchedule"}]
    cluster = [
        node("plain", labels=linux),
        node("cordoned", labels=linux, unschedulable=True),
        node("tainted", labels=linux, taints=taint),
        node("windows", cpu=1),
    ]
    agent = workload("DaemonSet", "agent", cpu=1, nodeSelector=linux)
    assert fates(put("simulate", cluster, pod("big", cpu=4), agent)) == {
        "agent-plain": "plain",
        "agent-cordoned": "cordoned",
        "big": "room",
    }


@pytest.mark.parametrize("known_by", ["its object", "its pods"])
def test_a_new_node_gets_the_daemon_sets_that_there_are(put, known_by):
    agent = running("DaemonSet", "agent", ["n0"], cpu=1)[known_by == "its pods" :]
    answer = put("simulate", [*nodes("n0"), *agent], node("n1"))
    assert fates(answer) == {"agent-n1": "n1"}
    assert len(answer["unjudged"]) == (known_by == "its pods")


@pytest.mark.parametrize(
    ("rolling", "outcome"),
    [
        ({}, ["n0", "room"]),
        ({"maxUnavailable": "100%"}, ["n0", "n2", "room"]),
        ({"maxSurge": 1}, ["room"]),
    ],
)
def test_a_daemon_set_rolls_node_by_node(put, rolling, outcome):
    cluster = [*THREE, *running("DaemonSet", "agent", ["n0", "n1", "n2"], cpu=2)]
    spec = {"updateStrategy": {"rollingUpdate": rolling}}
    grown = workload("DaemonSet", "agent", cpu=3, spec=spec)
    answer = put("simulate", [*cluster, pod("ballast", node="n1", cpu=2)], grown)
    assert sorted(fates(answer, "replaced").values()) == outcome


def test_a_daemon_sets_pod_that_is_preempted_waits_for_its_node(put):
    cluster = [*nodes("n0"), *running("DaemonSet", "agent", ["n0"], cpu=1)]
    answer = put("simulate", cluster, pod("big", cpu=4, priority=9))
    assert fates(answer) == {"big": "n0", "agent-0": "room"}


def test_a_snapshot_of_the_first_format_says_what_it_lacks(put, write):
    items = [stored(each) for each in [*THREE, *DB, owned(pod("x", node="n0"), "DaemonSet", "x")]]
    items[3]["spec"] = {"selector": items[3]["spec"]["selector"]}
    lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)
    old = write(f'{{"apiVersion":"v1","kind":"List","items":[\n{lines}\n]}}\n', name="old.json")
    assert ask_json("simulate", "-f", old, "--restart", "sts/db")["placed"] == 3
    assert fates(ask_json("simulate", "-f", old, "-f", write(db(cpu=5)))) == {"db-2": "room"}
    same = ask("simulate", "--strict", "-f", old, "-f", write(db(cpu=2)))
    assert (same.status, "has no templates" in same.err) == (3, True)


def test_a_new_node_shows_what_becomes_of_the_pending_pods(put):
    cluster = [*nodes("n0"), *running("DaemonSet", "agent", ["n0"], cpu=1), pod("waits", cpu=5)]
    assert fates(put("simulate", cluster, node("n1", cpu=8))) == {"agent-n1": "n1", "waits": "n1"}


@pytest.mark.parametrize(("policy", "status"), [("OrderedReady", 1), ("Parallel", 0)])
def test_an_ordered_stateful_set_does_not_replace_a_pending_pod_by_itself(put, policy, status):
    spec = {"podManagementPolicy": policy}
    cluster = [*THREE, *running("StatefulSet", "db", [None], cpu=9, spec=spec)]
    answer = put("simulate --strict", cluster, workload("StatefulSet", "db", 1, cpu=1, spec=spec))
    assert (answer["placed"], answer["status"]) == (1 - status, status)
