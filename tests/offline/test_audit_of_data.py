"""The checks of quorums, failure domains, and where data and devices are."""

import pytest

from scheduler.errors import UserError
from scheduler.memory.server import merged
from scheduler.model.node import HOSTNAME
from scheduler.testing import node, pod
from tests.offline.clusters import both_ways, bound, budget, nodes, owned, ready, running, spread

ZONES = nodes("a0", "a1", "b0", "b1", "c0", "c1")
RACKS = [node(f"n{n}", labels={"rack": f"r{n // 2}"}) for n in range(4)]


def kafka(controllers):
    for role, homes in (("controller", controllers), ("broker", ["a1", "b1", "c1"])):
        labels = {"app": "k", "strimzi.io/cluster": "k"}
        labels["strimzi.io/controller-role"] = str(role == "controller").lower()
        for number, home in enumerate(homes):
            member = pod(f"k-{role}-{number}", node=home, labels=labels)
            yield ready(owned(member, "StrimziPodSet", f"k-{role}"))
    yield budget("k", minAvailable=5)


@both_ways
def test_only_voters_count_and_a_budget_that_no_spread_could_keep_does_not(put):
    assert put("audit", [*ZONES, *kafka(["a0", "b0", "c0"])])["findings"] == []
    zone, _ = put("audit", [*ZONES, *kafka(["a0", "a1", "c0"])])["findings"]
    assert zone["pods"] == ["default/k-controller-0", "default/k-controller-1"]
    assert "zone a would leave the controllers of Kafka default/k with 1" in zone["message"]


def test_elasticsearchs_masters_vote_across_their_sets_and_its_data_nodes_do_not(put):
    def node_set(name, homes, is_master):
        labels = {"elasticsearch.k8s.elastic.co/cluster-name": "es"}
        labels["elasticsearch.k8s.elastic.co/node-master"] = is_master
        made = running("StatefulSet", name, homes)
        return [merged(item, {"metadata": {"labels": labels}}) for item in made]

    masters = [*node_set("x", ["a0"], "true"), *node_set("y", ["a1", "b0"], "true")]
    answer = put("audit", [*ZONES, *masters, *node_set("data", ["c0", "c1", "b1"], "false")])
    assert [each["pods"] for each in answer["findings"]] == [["default/x-0", "default/y-0"]]


@pytest.mark.parametrize(("owners", "count"), [("kkk", 1), ("kkj", 0)])
def test_replicas_that_are_a_workload_each_count_under_their_owner(put, owners, count):
    cluster = [*ZONES]
    for name, home, owner in zip("xyz", ["a0", "a1", "b0"], owners, strict=True):
        one, member = running("StatefulSet", name, [home])
        cluster += [owned(one, "Keeper", owner), member]
    assert len(put("audit", cluster)["findings"]) == count


def test_a_majority_that_is_lost_now_is_an_error_and_a_budget_a_warning(put):
    etcd = running("StatefulSet", "etcd", ["a0", "b0", "c0"], unready=[1, 2])
    web = [
        *running("ReplicaSet", "web", ["a0", "b0", "c0"], unready=[0, 1]),
        budget("web", minAvailable=2),
    ]
    answer = put("audit --check quorum", [*ZONES, *etcd, *web])
    assert [(each["severity"], each["pods"]) for each in answer["findings"]] == [
        ("error", ["default/etcd-1", "default/etcd-2"]),
        ("warning", ["default/web-0", "default/web-1"]),
    ]


def test_other_domains_are_lost_if_they_are_named_or_a_workload_spreads_by_them(put):
    def cluster(**rules):
        return [*RACKS, *running("StatefulSet", "db", ["n0", "n1", "n2"], cpu=3, **rules)]

    assert put("audit", cluster())["findings"] == []
    by_rack = spread("db", topologyKey="rack", whenUnsatisfiable="ScheduleAnyway")
    for answer in (
        put("audit --domain rack", cluster()),
        put("audit", cluster(topologySpreadConstraints=by_rack)),
    ):
        found = [(each["check"], each["domain"]) for each in answer["findings"]]
        assert found == [
            ("quorum", "rack=r0"),
            ("domain-loss", "rack=r0"),
            ("domain-loss", "rack=r1"),
        ]
    with pytest.raises(UserError, match="no node has the label rak; did you mean rack"):
        put("audit --domain rak", cluster())


@both_ways
@pytest.mark.parametrize(
    ("volume", "more", "count"),
    [
        ({"name": "data", "hostPath": {"path": "/data"}}, {}, 1),
        ({"name": "store", "emptyDir": {}}, {}, 1),
        ({"name": "tmp", "emptyDir": {}}, {}, 0),
        ({"name": "agent", "hostPath": {"path": "/a", "type": "Socket"}}, {}, 0),
        ({"name": "data", "hostPath": {"path": "/data"}}, {"nodeSelector": {HOSTNAME: "a0"}}, 0),
        ({"name": "store", "emptyDir": {}}, {"disks": "local"}, 0),
    ],
)
def test_data_that_a_pod_would_leave_behind(put, volume, more, count):
    db = running("StatefulSet", "db", ["a0"], **more)
    db[1]["spec"].setdefault("volumes", []).append(volume)
    assert len(put("audit --check unclaimed-data", [*ZONES, *db])["findings"]) == count


@both_ways
def test_volumes_of_an_earlier_node_and_volumes_on_one_path(put):
    def local(name, path, **metadata):
        disk, its_claim = bound(name, node="a0")
        return merged(
            disk, {"metadata": metadata, "spec": {"csi": None, "local": {"path": path}}}
        ), its_claim

    def made_by(uid):
        return {"pv.kubernetes.io/provisioned-by": f"local-volume-provisioner-a0-{uid}"}

    cluster = [*ZONES, *local("old", "/a", annotations=made_by("gone"))]
    cluster += local("new", "/a/", annotations=made_by("Node/a0"))
    cluster += local("owned", "/b", ownerReferences=[{"kind": "Node", "name": "a0", "uid": "gone"}])
    assert sorted(each["claims"] for each in put("audit", cluster)["findings"]) == [
        ["default/new", "default/old"],
        ["default/old"],
        ["default/owned"],
    ]
