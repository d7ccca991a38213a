"""`berth explain`"""

import pytest

from scheduler.model.node import HOSTNAME, ZONE
from scheduler.model.pod import GROUP_LABEL
from scheduler.testing import claim, manifest, node, pod, storage_class, volume
from tests.offline.clusters import bound, budget, nodes, running, stored
from tests.support import ROOT
from tests.support.asking import ask, ask_json

DB = {"app": "db"}
TERM = {"labelSelector": {"matchLabels": DB}, "topologyKey": HOSTNAME}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}}
TAINT = [{"key": "team", "value": "ml", "effect": "NoSchedule"}]


@pytest.fixture
def explain(write):
    return lambda *manifests, name="db": ask_json("explain", name, "-f", write(*manifests))


def changes(answer):
    return [" and ".join(suggestion["changes"]) for suggestion in answer["suggestions"]]


def test_the_example_gets_its_chain_and_its_cures():
    answer = ask("explain", "reports", "-f", ROOT / "examples" / "cluster.yaml")
    assert answer.status == 1
    assert "claim reports (bound, class zonal) -> volume reports-disk -> zone b" in answer.out
    assert "- uncordon b-2\n- needs 300m more CPU on b-1 in zone b\n" in answer.out


def test_a_node_is_listed_with_all_its_reasons(explain):
    nodes = [node("a", unschedulable=True, taints=TAINT), node("b"), node("c")]
    groups = explain(*nodes, claim("other"), pod("db", cpu=5, claims=["absent"]))["nodeGroups"]
    assert [group["nodes"] for group in groups] == [["b", "c"], ["a"]]
    reasons = "; ".join(reason["reason"] for reason in groups[1]["reasons"])
    for part in ('"absent" not found', "unschedulable", "taint", "Insufficient cpu"):
        assert part in reasons


@pytest.mark.parametrize(
    ("manifests", "best"),
    [
        ([node("a", taints=TAINT), pod("db")], "tolerate the taint team=ml:NoSchedule"),
        ([node("a"), pod("db", nodeSelector={"disk": "ssd"})], "label a with disk=ssd"),
        ([node("a"), pod("db", memory="17Gi")], "needs 1Gi more memory on a"),
        (
            [node("a", unschedulable=True), node("b", cpu=1, taints=TAINT), pod("db", cpu=5)],
            "uncordon a and needs 1 more CPU on a",
        ),
        (
            [node("a"), pod("old", node="a", labels=DB), pod("db", affinity=APART)],
            "add a node like a",
        ),
    ],
)
def test_the_smallest_change_comes_first(explain, manifests, best):
    assert changes(explain(*manifests))[0] == best


def test_no_change_is_offered_that_would_not_help(explain):
    nodes = [node("local"), node("far")]
    disk = [volume("v", node="local"), claim("data", volume="v")]
    neighbours = [pod("bystander", node="local"), pod("old", node="local", labels=DB)]
    answer = explain(*nodes, *disk, *neighbours, pod("db", claims=["data"], affinity=APART))
    assert changes(answer) == [
        "move pod default/old from local to far",
        "make the pod's required anti-affinity preferred",
    ]


def test_a_volume_in_a_zone_without_nodes_shows_that_zone(explain):
    disk = [volume("v", zone="gone"), claim("data", volume="v")]
    (link,) = explain(node("a", zone="a"), *disk, pod("db", claims=["data"]))["volumes"]
    assert (link["zones"], link["nodes"]) == (["gone"], 0)


def test_scores_add_up_and_favour_the_chosen_node(explain):
    answer = explain(node("a"), node("b"), pod("old", cpu=3, node="a"), pod("db", cpu=1))
    best, second = answer["scores"]
    assert (answer["outcome"], answer["node"], best["node"]) == ("fits", "b", "b")
    assert sum(best["plugins"].values()) == best["total"] > second["total"]


def test_preemption_names_its_victims(explain):
    answer = explain(node("a"), pod("batch", cpu=4, node="a"), pod("db", cpu=1, priority=10))
    assert (answer["outcome"], answer["victims"]) == ("preempts", ["default/batch"])


def test_a_bound_pod_does_not_stand_in_its_own_way(explain):
    answer = explain(node("a"), pod("db", cpu=4, node="a", schedulerName="another"))
    assert (answer["outcome"], answer["nodeGroups"][0]["reasons"]) == ("bound", [])


def test_a_gate_is_named(explain):
    answer = explain(node("a"), pod("db", schedulingGates=[{"name": "example.com/quota"}]))
    assert answer["outcome"] == "held"
    assert "example.com/quota" in answer["message"]


def test_a_delay_is_counted_from_now(explain):
    answer = explain(node("a"), pod("db", annotations={"berth.scheduler/delay": "60s"}))
    assert answer["message"].endswith(("another 59 s", "another 60 s"))


def test_a_pod_that_fits_waits_for_a_group_that_does_not(explain):
    group = manifest("PodGroup", "job", spec={"minMember": 2})
    members = [pod(name, cpu=3, labels={GROUP_LABEL: "job"}) for name in ("db", "other")]
    assert "2 members to fit together" in explain(node("a"), group, *members)["message"]


def test_new_pods_ahead_of_it_take_their_room_first(explain):
    manifests = [node("a"), pod("first", cpu=3), pod("second", cpu=3)]
    assert explain(*manifests, name="first")["outcome"] == "fits"
    assert explain(*manifests, name="second")["outcome"] == "unschedulable"


def test_a_pod_in_another_namespace_is_pointed_out(write):
    answer = ask("explain", "db", "-f", write(node("a"), pod("shop/db")))
    assert answer.status == 2
    assert "no pod db in namespace default; did you mean shop/db?" in answer.err


def test_text_from_objects_stays_text_in_a_terminal(write):
    hostile = stored(node("a", labels={ZONE: "[red]z\x1b[2J"}, unschedulable=True))
    out = ask("explain", "db", "-f", write(hostile, pod("db"))).out
    assert "[red]z\\x1b[2J" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("cluster", "fields", "diagnosis"),
    [
        (nodes("n0", "n1"), {"cpu": 5}, "No node takes it: n0 lacks 1 CPU (and 1 more alike)."),
        (nodes("n0"), {"nodeSelector": {"a": "b"}}, "No node matches its node selector (a=b)."),
        (
            [node("n0"), node("n1", labels={"a": "b"}, taints=TAINT)],
            {"nodeSelector": {"a": "b"}},
            "Its node selector (a=b) leaves it 1 node(s), and n1 has the taint team=ml.",
        ),
        (nodes("n0"), {"claims": ["data"], "cpu": 9}, "Its claim data does not exist."),
        (
            [*nodes("n0"), claim("data", storage_class="fast")],
            {"claims": ["data"]},
            "Its claim data asks for the StorageClass fast, which does not exist.",
        ),
        (
            [*nodes("n0", cpu=1), *bound("data", node="lost-1")],
            {"claims": ["data"], "cpu": 3},
            "The volume of its claim data is on the node lost-1, which is gone.",
        ),
        (
            [*nodes("a0", "b0"), *nodes("a1", unschedulable=True), *bound("data", zone="a")],
            {"claims": ["data"], "memory": "17Gi"},
            "Its volume pv-data is in zone a, where a0 lacks 1Gi memory; a1 is cordoned and lacks "
            "1Gi memory.",
        ),
        (
            [*nodes("n0", "n1"), *bound("one", node="n0"), *bound("two", node="n1")],
            {"claims": ["one", "two"]},
            "No node can reach all of its volumes, pv-one, pv-two.",
        ),
        (
            nodes("n0"),
            {},
            "It fits on n0, so if it stays pending, see whether the scheduler berth runs.",
        ),
    ],
)
def test_the_diagnosis_names_the_real_obstacle(put, cluster, fields, diagnosis):
    others = claim("other"), storage_class("other")  # or their kinds would not be judged
    assert put("explain db", [*cluster, *others, pod("db", **fields)])["diagnosis"] == diagnosis


@pytest.mark.parametrize(("cpu", "more"), [(1, []), (5, ["needs 1 more CPU on n0"])])
def test_a_lost_disk_gets_an_offer_that_is_marked_as_losing_data(put, cpu, more):
    cluster = [*nodes("n0"), *bound("data", node="lost-1"), pod("db", cpu=cpu, claims=["data"])]
    hope, last_resort = put("explain db", cluster)["suggestions"]
    assert (hope["changes"], hope["losesData"]) == (["bring lost-1 back"], False)
    anew = ["delete the claim default/data to make it anew"]
    assert last_resort["changes"] == [*anew, "provide a volume for the claim default/data", *more]
    assert (last_resort["losesData"], last_resort["node"]) == (True, "n0")


FULL = [*nodes("n0", "n1"), *bound("data", node="n0"), pod("db", cpu=3, claims=["data"])]


def test_a_full_node_gets_the_fewest_moves_and_the_rule_that_would_make_them(put):
    cluster = [*FULL, *running("ReplicaSet", "web", ["n0"] * 3, cpu=1)]
    assert changes(put("explain db", cluster)) == [
        "move pod default/web-0 from n0 to n1 and move pod default/web-1 from n0 to n1",
        "run Berth with --enable-rule make-way, which moves such neighbours itself",
        "needs 2 more CPU on n0",
        "give the pod a priority above 0, so that it preempts its neighbours",
    ]
    assert put("explain db --enable-rule make-way", cluster)["outcome"] == "preempts"


@pytest.mark.parametrize(
    "neighbours",
    [
        running("StatefulSet", "web", ["n0"], cpu=2, disks="local"),
        running("DaemonSet", "web", ["n0"], cpu=2),
        [*running("ReplicaSet", "web", ["n0"], cpu=2), budget("web", minAvailable=1)],
        [*running("ReplicaSet", "web", ["n0"], cpu=2), pod("ballast", node="n1", cpu=3)],
    ],
)
def test_a_neighbour_that_could_not_move_is_not_offered(put, neighbours):
    assert "move" not in str(changes(put("explain db", [*FULL, *neighbours])))


@pytest.mark.parametrize(
    "source",
    [
        {"kind": "PersistentVolumeClaim", "name": "old"},
        {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "old"},
    ],
)
def test_a_copy_whose_source_is_missing_is_said_to_be(explain, source):
    data = claim("data", storage_class="csi", dataSource=source)
    csi = storage_class("csi", provisioner="csi.example.com")
    head = {"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot"}
    other = {**head, "metadata": {"name": "other"}, "spec": {"source": {}}}
    answer = explain(node("a"), csi, data, other, pod("db", claims=["data"]))
    assert answer["diagnosis"] == (
        f"Its claim data is to be a copy of the {source['kind']} default/old, which was not found."
    )
