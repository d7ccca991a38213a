"""`berth audit`"""

import pytest

from scheduler.errors import UserError
from scheduler.memory.device_builders import claim_template, device_class, resource_slice
from scheduler.memory.server import merged
from scheduler.testing import manifest, node, pod, storage_class
from tests.offline.clusters import (
    ZONAL,
    apart,
    both_ways,
    bound,
    budget,
    nodes,
    running,
    spread,
    workload,
)

ZONES = nodes("a0", "b0", "c0")
ONE_EACH = ["a0", "b0", "c0"]
IGNORE = "berth.scheduler/audit-ignore"


def found(answer, check=None):
    """Each finding's check, its zone or nodes, and its pods."""
    return [
        (f["check"], f["zone"] or ",".join(f["nodes"]), *(p.partition("/")[2] for p in f["pods"]))
        for f in answer["findings"]
        if check in (None, f["check"])
    ]


@both_ways
def test_a_sound_cluster_has_no_findings(put):
    cluster = [
        *ZONES,
        *running("StatefulSet", "kafka", ONE_EACH, disks="local", cpu=1, affinity=apart("kafka")),
        *running(
            "StatefulSet", "pg", ONE_EACH, disks="zonal", topologySpreadConstraints=spread("pg")
        ),
        *running("Deployment", "web", ONE_EACH, cpu=1),
        *running("Deployment", "edge", ONE_EACH, affinity=apart("edge")),
        *running("DaemonSet", "agent", ONE_EACH, cpu=1),
        budget("kafka", maxUnavailable=1),
        budget("web", minAvailable="50%"),
        budget("agent", maxUnavailable=0),
        budget("nobody", minAvailable=1),
        pod("about-to-run"),
        pod("gated", schedulingGates=[{"name": "quota"}]),
    ]
    answer = put("audit", cluster)
    assert (answer["findings"], answer["status"]) == ([], 0)


def test_pending_replicas_are_one_finding_with_a_diagnosis_and_a_cure(put):
    answer = put("audit", [*nodes("n0"), *running("ReplicaSet", "web", [None, None], cpu=5)])
    assert (found(answer), answer["status"]) == ([("stuck", "", "web-0", "web-1")], 1)
    assert "n0 lacks 1 CPU" in answer["findings"][0]["message"]
    assert answer["findings"][0]["remedies"] == ["needs 1 more CPU on n0"]


@pytest.mark.parametrize(
    ("condition", "taint", "is_stuck"),
    [("Unknown", None, True), ("True", None, False), ("Unknown", "out-of-service", False)],
)
def test_a_terminating_pod_is_stuck_while_its_node_is_silent(put, condition, taint, is_stuck):
    home = node("n0", taints=[{"key": f"node.kubernetes.io/{taint}"}] if taint else [])
    home["status"]["conditions"] = [{"type": "Ready", "status": condition}]
    leaving = merged(
        pod("db", node="n0"), {"metadata": {"deletionTimestamp": "2020-01-02T00:00:00Z"}}
    )
    assert found(put("audit", [home, leaving])) == [("stuck", "n0", "db")] * is_stuck


@pytest.mark.parametrize(
    ("home", "fields", "why"),
    [
        (node("n0"), {"nodeSelector": {"disk": "ssd"}}, "node selector (disk=ssd)"),
        (node("n0", taints=[{"key": "new", "effect": "NoSchedule"}]), {}, "has the taint new"),
        (node("n0", unschedulable=True), {}, "n0 is cordoned"),
        (node("n0", cpu=1), {"cpu": 2}, "n0 lacks 1 CPU"),
    ],
)
def test_a_pod_that_its_disks_node_would_no_longer_take_cannot_restart(put, home, fields, why):
    spare = node("n1", labels={"disk": "ssd"})
    tied = running("StatefulSet", "db", ["n0"], disks="local", **fields)
    free_to_move = running("ReplicaSet", "web", ["n0"], nodeSelector={"disk": "ssd"})
    answer = put("audit", [home, spare, *tied, *free_to_move])
    assert (found(answer), answer["status"]) == ([("cannot-restart", "n0", "db-0")], 1)
    assert why in answer["findings"][0]["message"]


def test_a_spread_can_bar_a_pod_from_its_disk(put):
    db = running(
        "StatefulSet", "db", ["a0", "a0"], disks="zonal", topologySpreadConstraints=spread("db")
    )
    assert [each[2] for each in found(put("audit", [*ZONES, *db]), "cannot-restart")] == [
        "db-0",
        "db-1",
    ]


@both_ways
def test_a_restart_is_judged_by_a_template_that_has_not_run_yet(put):
    _, *rest = running("StatefulSet", "db", ["n0"], disks="local", cpu=1)
    on_delete = {"updateStrategy": {"type": "OnDelete"}}
    grown = workload("StatefulSet", "db", 1, disk="local", cpu=5, spec=on_delete)
    assert found(put("audit", [*nodes("n0"), grown, *rest])) == [("cannot-restart", "n0", "db-0")]


def test_an_unreachable_volume_names_what_is_missing(put):
    claims = [*bound("local", node="lost-1"), *bound("zonal", zone="z"), bound("gone")[1]]
    answer = put("audit", [*ZONES, *claims, *bound("fine", node="a0")])
    assert {f["claims"][0]: f["zone"] or f["nodes"] for f in answer["findings"]} == {
        "default/local": ["lost-1"],
        "default/zonal": "z",
        "default/gone": [],
    }
    assert answer["status"] == 0


def test_pods_that_each_fit_elsewhere_may_not_fit_together(put):
    cluster = [*nodes("n0"), *nodes("n1", cpu=3), *running("ReplicaSet", "web", ["n0"] * 2, cpu=2)]
    assert found(put("audit", cluster)) == [("node-loss", "n0", "web-1")]


def test_a_zone_is_more_to_lose_than_any_of_its_nodes(put):
    cluster = [*nodes("a0", "a1", "b0"), *running("ReplicaSet", "web", ["a0", "a1"], cpu=3)]
    assert found(put("audit", cluster)) == [("zone-loss", "a", "web-1")]


@pytest.mark.parametrize(("priority", "homeless"), [(0, ["batch-0"]), (-10, []), (9, ["db-0"])])
def test_the_pod_that_loses_out_may_be_a_victim(put, priority, homeless):
    cluster = [
        *nodes("n0", "n1"),
        *running("ReplicaSet", "db", ["n0"], cpu=3, priority=9),
        *running("ReplicaSet", "batch", ["n1"], cpu=3, priority=priority),
    ]
    assert [each[2] for each in found(put("audit", cluster)) if each[1] == "n0"] == homeless


@pytest.mark.parametrize(("spare_cpu", "is_found"), [(4, False), (1, True)])
def test_an_ephemeral_volume_ties_no_pod(put, spare_cpu, is_found):
    wanted = {"storageClassName": "local", "resources": {"requests": {"storage": "1Gi"}}}
    scratch = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": wanted}}}]
    cluster = [*nodes("n0", cpu=64), *nodes("n1", cpu=spare_cpu)]
    cluster.append(storage_class("local", provisioner="rancher.io/local-path"))
    answer = put("audit", cluster, workload("Deployment", "web", cpu=2, volumes=scratch))
    assert found(answer) == [("node-loss", "n0", "web-0")] * is_found


@pytest.mark.parametrize(("replicas", "findings"), [(1, 0), (2, 2)])
def test_a_moved_pod_needs_devices_anew(put, replicas, findings):
    slices = [resource_slice(name, node=name) for name in ("n0", "n1")]
    cluster = [*nodes("n0", "n1"), device_class("gpu"), claim_template("gpu"), *slices]
    train = workload("Deployment", "train", replicas, claim_templates=["gpu"])
    assert [each[0] for each in found(put("audit", cluster, train))] == ["node-loss"] * findings
    assert len(put("drain-plan --all", cluster, train)["waves"]) == 2 - findings


@pytest.mark.parametrize(
    ("homes", "places"),
    [
        (["a0", "a1", "b0"], ["a"]),
        (["a0", "a0", "b0"], ["a"]),  # the node's loss is the same finding
        (["a0", "a0", "a1"], ["a", "a0"]),
        (["a0", "a1"], []),
        (["a0", "a1", "b0", "c0"], ["a"]),  # half is no majority
        (["a0", "a1", "b0", "b0", "c0"], []),
    ],
)
def test_a_stateful_set_must_keep_a_majority(put, homes, places):
    cluster = [*ZONES, *nodes("a1"), *running("StatefulSet", "etcd", homes)]
    assert [each[1] for each in found(put("audit", cluster), "quorum")] == places


def test_any_workload_must_keep_its_budget(put):
    web = running("Deployment", "web", ["n0", "n0", "n1"])
    answer = put("audit", [*nodes("n0", "n1"), *web, budget("web", maxUnavailable=1)])
    assert found(answer) == [("quorum", "n0", "web-old-0", "web-old-1")]


def test_a_cluster_in_one_zone_is_not_told_about_losing_it(put):
    cluster = [*nodes("a0", "a1", "a2"), *running("StatefulSet", "db", ["a0", "a1", "a2"], cpu=1)]
    assert found(put("audit", cluster)) == []


@pytest.mark.parametrize(
    ("budgets", "is_found"),
    [
        ([budget("db", maxUnavailable=0)], True),
        ([budget("db", maxUnavailable="0%")], True),
        ([budget("db", minAvailable=3)], True),
        ([budget("db", minAvailable="67%")], True),
        ([budget("db", minAvailable="66%")], False),
        ([budget("db", maxUnavailable=1, status={"disruptionsAllowed": 0})], False),  # for now
        ([budget("db", name, maxUnavailable=1) for name in ("one", "two")], True),
    ],
)
def test_a_budget_that_no_drain_gets_past_is_found(put, budgets, is_found):
    answer = put("audit", [*ZONES, *running("StatefulSet", "db", ONE_EACH), *budgets])
    assert found(answer) == [("budget", "a0,b0,c0", "db-0", "db-1", "db-2")] * is_found


@both_ways
@pytest.mark.parametrize("carrier", ["Namespace", "StatefulSet", "Pod", "PodDisruptionBudget"])
def test_an_annotation_silences_a_check(put, carrier):
    cluster = [*ZONES, manifest("Namespace", "default"), *running("StatefulSet", "db", ["a0"])]
    silence = {"metadata": {"annotations": {IGNORE: "quorum, budget"}}}
    cluster.append(budget("db", minAvailable=1))
    answer = put("audit", [merged(i, silence) if i["kind"] == carrier else i for i in cluster])
    assert (answer["findings"], answer["silenced"]) == ([], 1)


def test_checks_and_a_namespace_can_be_chosen(put):
    cluster = [*ZONES, ZONAL, pod("shop/huge", cpu=9), *bound("data", node="lost")]
    assert [each[0] for each in found(put("audit", cluster))] == ["stuck", "unreachable-volume"]
    assert put("audit --skip stuck", cluster)["status"] == 0
    assert len(put("audit --check stuck,budget", cluster)["findings"]) == 1
    assert found(put("audit -n shop", cluster)) == [("stuck", "", "huge")]
    with pytest.raises(UserError, match="no check is left"):
        put("audit --check stuck --skip stuck", cluster)


def test_the_page_puts_the_worst_first_and_keeps_text_as_text(put, tmp_path):
    page, cluster = tmp_path / "audit.html", [*ZONES, *bound("data", node="<script>")]
    put(f"audit --html {page}", [*cluster, pod("huge", cpu=9)])
    text = page.read_text(encoding="utf-8")
    assert text.index("default/huge") < text.index("&lt;script&gt;") < text.index("Zone a")
    assert "<script" not in text


def test_replicas_that_are_spread_evenly_are_not_told_to_spread(put):
    cluster = [*nodes("a0", "a1", "b0"), *running("StatefulSet", "db", ["a0", "a1", "b0"])]
    assert "no spread" in put("audit", cluster)["findings"][0]["remedies"][0]


def test_plenty_of_room_does_not_hide_that_two_pods_need_one_host_port(put):
    containers = [{"name": "proxy", "ports": [{"hostPort": 80}]}]
    cluster = nodes("a0", "a1", "b0", cpu=64)
    for name, home in (("x", "a0"), ("y", "a1")):
        cluster += running("ReplicaSet", name, [home], containers=containers)
    assert [each["zone"] for each in put("audit --check zone-loss", cluster)["findings"]] == ["a"]
