"""What `berth drain-plan` keeps to where nobody has told it to."""

from itertools import chain
from random import Random

import pytest

from scheduler.memory.server import merged
from scheduler.model.node import HOSTNAME
from scheduler.offline.questions import drain_plan
from scheduler.testing import manifest, node, pod
from tests.offline.clusters import apart, both_ways, bound, budget, nodes, owned, ready, running
from tests.offline.test_drain_plan import SIX, blocked, waves


def with_labels(items, labels):
    return [merged(i, {"metadata": {"labels": labels}}) if i["kind"] == "Pod" else i for i in items]


def under(owner, items):
    return [owned(i, "Ensemble", owner) if i["kind"] == "StatefulSet" else i for i in items]


def most_at_once(plan, homes):
    return max(len(set(wave) & set(homes)) for wave in waves(plan))


def on(name):
    return {"nodeSelector": {HOSTNAME: name}}


def order(wave):
    return [key.removeprefix("default/") for key in wave["evictions"]]


@both_ways
@pytest.mark.parametrize("disks", ["local", None])
@pytest.mark.parametrize(("replicas", "most"), [(2, 1), (3, 1), (4, 1), (5, 2)])
def test_a_stateful_set_keeps_its_majority(put, replicas, most, disks):
    etcd = running("StatefulSet", "etcd", SIX[:replicas], disks=disks)
    plan = put(f"drain-plan {' '.join(SIX[:replicas])}", [*nodes(*SIX), *etcd])
    assert (most_at_once(plan, SIX), plan["status"]) == (most, 0)


def test_other_replicas_keep_one_and_a_job_none(put):
    def plan(kind, **fields):
        pods = running(kind, "web", SIX[:3], **fields)
        return waves(put("drain-plan n0 n1 n2", [*nodes(*SIX), *pods]))

    assert plan("Deployment") == [["n0", "n1"], ["n2"]]
    assert plan("Job", restartPolicy="Never") == [SIX[:3]]


def test_even_a_loose_budget_has_the_last_word(put):
    etcd = [*running("StatefulSet", "etcd", SIX[:3], disks="local"), budget("etcd", minAvailable=0)]
    assert waves(put("drain-plan --all", [*nodes(*SIX), *etcd])) == [SIX]


def test_an_ill_replica_holds_back_the_nodes_of_the_healthy_ones(put):
    etcd = running("StatefulSet", "etcd", SIX[:3], disks="local", unready=[2])
    plan = put("drain-plan --all", [*nodes(*SIX), *etcd])
    why = "2 of the 3 pods of StatefulSet default/etcd are ready, and a drain keeps a majority of 2"
    assert blocked(plan) == {"n0": why, "n1": why}
    assert all(entry["mayPass"] for entry in plan["blocked"])


def test_lone_replicas_count_together_under_their_owner_and_a_larger_set_by_itself(put):
    cluster = nodes(*SIX)
    for home in SIX[:3]:
        cluster += under("all", running("StatefulSet", f"keeper-{home}", [home], disks="local"))
    cluster += under("all", running("StatefulSet", "store", SIX[3:], disks="local"))
    plan = put("drain-plan --all", cluster)
    assert (len(waves(plan)), most_at_once(plan, SIX[:3]), most_at_once(plan, SIX[3:])) == (3, 1, 1)


def test_voters_count_by_their_role(put):
    def node_set(name, homes, is_master):
        role = "elasticsearch.k8s.elastic.co/"
        labels = {f"{role}cluster-name": "logs", f"{role}node-master": is_master}
        return with_labels(running("StatefulSet", name, homes, disks="local"), labels)

    masters = node_set("east", ["n0", "n1"], "true") + node_set("west", ["n2"], "true")
    data = node_set("data", ["n3", "n3", "n4"], "false")
    plan = put("drain-plan --all", [*nodes(*SIX), *masters, *data])
    assert (most_at_once(plan, SIX[:3]), most_at_once(plan, SIX[3:5]), plan["status"]) == (1, 1, 0)


def test_too_many_replicas_on_a_node_go_one_by_one_if_they_can_move(put):
    def plan(disks):
        etcd = running("StatefulSet", "etcd", ["a0", "a0", "b0"], disks=disks)
        return put("drain-plan a0", [*nodes("a0", "a1", "b0"), *etcd])

    assert plan("zonal")["waves"][0]["pacedBy"] == ["StatefulSet default/etcd"]
    assert "keeps 2 of the 3 pods of StatefulSet default/etcd" in blocked(plan("local"))["a0"]


def test_a_namespace_loses_one_nodes_worth_of_unrelated_pods_that_stay_down(put):
    cluster = nodes(*SIX)
    for number, home in enumerate(["n0", "n0", "n1", "n2"]):
        cluster += running("ReplicaSet", f"osd{number}", [home], **on(home))
    apart_from_them = running("ReplicaSet", "other", ["n3"], **on("n3"))
    cluster += [merged(each, {"metadata": {"namespace": "other"}}) for each in apart_from_them]
    plan = put("drain-plan --all", cluster)
    assert [len(wave["down"]) for wave in plan["waves"]] == [3, 1, 1]


def test_a_lone_replica_is_listed_as_down(put):
    cluster = running("StatefulSet", "db", ["n0"], disks="local") + running(
        "Deployment", "ui", ["n0"]
    )
    (wave,) = put("drain-plan n0", [*nodes(*SIX), *cluster])["waves"]
    assert (wave["down"], wave["interrupted"]) == (["default/db-0"], ["default/ui-old-0"])


@both_ways
@pytest.mark.parametrize(
    ("kind", "source", "safe", "is_held"),
    [
        ("ReplicaSet", {}, "", True),
        ("ReplicaSet", {}, "false", True),
        ("ReplicaSet", {}, "true", False),
        ("ReplicaSet", {"medium": "Memory"}, "", False),
        ("DaemonSet", {}, "", False),
    ],
)
def test_files_in_an_empty_dir_are_not_given_up_unasked(put, kind, source, safe, is_held):
    *rest, spool = running(kind, "spool", ["n0"], volumes=[{"name": "tmp", "emptyDir": source}])
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": safe}
    cluster = [*nodes(*SIX), *rest, merged(spool, {"metadata": {"annotations": annotations}})]
    assert (
        "--delete-emptydir-data" in blocked(put("drain-plan n0", cluster)).get("n0", "")
    ) == is_held
    assert put("drain-plan n0 --force", cluster)["status"] == is_held
    assert put("drain-plan n0 --delete-emptydir-data", cluster)["status"] == 0


@both_ways
@pytest.mark.parametrize(
    ("kind", "fields", "flag", "is_held"),
    [
        ("StatefulSet", {}, "", True),
        ("StatefulSet", {}, "--force", False),
        ("StatefulSet", on("n0"), "", False),
        ("StatefulSet", on("n0"), "--replace", True),
        ("Deployment", {}, "", False),
    ],
)
def test_a_stateful_pod_does_not_leave_its_host_path_unasked(put, kind, fields, flag, is_held):
    volumes = [{"name": "data", "hostPath": {"path": "/srv"}}]
    cluster = [*nodes(*SIX), *running(kind, "db", ["n0"], volumes=volumes, **fields)]
    held = blocked(put(f"drain-plan n0 {flag}", cluster))
    assert ["the hostPath data behind" in why for why in held.values()] == [True] * is_held


@pytest.mark.parametrize("tie", [{"disks": "local"}, on("n0")])
def test_under_one_budget_the_pod_that_comes_back_goes_before_the_one_that_waits(put, tie):
    both = running("StatefulSet", "broker", ["n0"], cpu=2, **tie)
    both += running("StatefulSet", "controller", ["n0"])
    bus = manifest("PodDisruptionBudget", "bus", spec={"minAvailable": 1, "selector": {}})
    (wave,) = put("drain-plan n0", [*nodes(*SIX), *both, bus])["waves"]
    assert order(wave) == ["controller-0", "broker-0"]


@pytest.mark.parametrize("rivalry", [{"cpu": 2}, {"affinity": apart("large")}])
def test_a_pod_that_fits_only_if_it_goes_first_does_so(put, rivalry):
    cluster = [node("n0", cpu=8), node("n1", cpu=4, labels={"disk": "ssd"}), node("n2", cpu=3)]
    cluster += running("ReplicaSet", "large", ["n0"], cpu=3)
    cluster += running("ReplicaSet", "picky", ["n0"], nodeSelector={"disk": "ssd"}, **rivalry)
    (wave,) = put("drain-plan n0", cluster)["waves"]
    assert (order(wave), wave["oneByOne"], wave["down"]) == (["picky-0", "large-0"], 1, [])


def tight_cluster(seed):
    random, names = Random(seed), [f"{zone}{number}" for zone in "abc" for number in range(4)]
    free, cluster = dict.fromkeys(names, 8), nodes(*names, cpu=8)
    for number in range(40):
        cpu, homes = random.choice([1, 1, 2, 3, 4]), random.sample(names, random.choice([1, 2, 3]))
        if sum(free.values()) - cpu * len(homes) < 16 or any(free[h] < cpu for h in homes):
            continue
        free |= {home: free[home] - cpu for home in homes}
        disks = random.choice([None, None, "zonal", "local"])
        kind = "StatefulSet" if disks else "ReplicaSet"
        cluster += running(kind, f"app{number}", homes, cpu=cpu, disks=disks)
        cluster += [budget(f"app{number}", maxUnavailable=1)] * random.choice([0, 1])
    return cluster


@pytest.mark.parametrize("seed", range(12))
def test_the_plan_holds_back_no_node_that_could_be_drained_alone(put, seed):
    plan = put("drain-plan --all", cluster := tight_cluster(seed))
    assert len({*chain(*waves(plan)), *blocked(plan)}) == 12
    assert [name for name in blocked(plan) if put(f"drain-plan {name}", cluster)["waves"]] == []


def test_if_no_order_is_found_the_pods_that_have_lost_their_room_wait(put, monkeypatch):
    monkeypatch.setattr(drain_plan, "MOST_PLANS", 1)
    clusters = map(tight_cluster, range(12))
    plans = ((cluster, put("drain-plan --all", cluster)) for cluster in clusters)
    cluster, plan = next(each for each in plans if "Earlier waves take" in str(each[1]["notes"]))
    assert [name for name in blocked(plan) if put(f"drain-plan {name}", cluster)["waves"]] == []


def test_those_clusters_need_more_than_one_try(put, monkeypatch):
    monkeypatch.setattr(drain_plan, "MOST_PODS_TO_PLAN_AGAIN", 0)

    def has_a_victim(cluster):
        held = blocked(put("drain-plan --all", cluster))
        return any(put(f"drain-plan {name}", cluster)["waves"] for name in held)

    assert any(map(has_a_victim, map(tight_cluster, range(12))))


@both_ways
def test_a_node_is_not_replaced_with_its_local_data(put):
    cluster = [*nodes("a0", "b0", "c0", "c1"), *bound("idle", node="c0")]
    cluster += running("StatefulSet", "db", ["a0"], disks="local")
    cluster += running("StatefulSet", "zonal", ["b0"], disks="zonal")
    plan = put("drain-plan --all --replace --force", cluster)
    assert "default/data-db-0 (volume pv-data-db-0)" in blocked(plan)["a0"]
    assert "default/idle" in blocked(plan)["c0"]
    assert (waves(plan), plan["waves"][0]["down"]) == ([["b0", "c1"]], ["default/zonal-0"])


def test_a_replacement_has_the_room_of_its_node_and_not_its_name(put):
    cluster = [*nodes("n0", "n1", "n2"), *running("ReplicaSet", "web", ["n0", "n1"], cpu=3)]
    cluster += running("DaemonSet", "agent", ["n0", "n1", "n2"], cpu=1)
    assert put("drain-plan --all --replace", cluster)["status"] == 0
    cluster += running("ReplicaSet", "tied", ["n2"], **on("n2"))
    assert "on its replacement" in blocked(put("drain-plan n2 --replace", cluster))["n2"]


def selecting(name, labels, **spec):
    return manifest("PodDisruptionBudget", name, spec={"selector": {"matchLabels": labels}, **spec})


def longhorn(homes, **volumes):
    cluster = []
    for home in homes:
        labels = {"longhorn.io/component": "instance-manager", "longhorn.io/node": home}
        manager = ready(pod(f"im-{home}", node=home, labels=labels, restartPolicy="Never"))
        cluster.append(owned(manager, "InstanceManager", f"im-{home}"))
        cluster.append(selecting(f"im-{home}", labels, minAvailable=1))
    for volume, replicas in volumes.items():
        for home, failed_at in replicas.items():
            spec = {"active": True, "volumeName": volume, "nodeID": home, "healthyAt": "then"}
            metadata = {"name": f"{volume}-{home}", "namespace": "default"}
            head = {"apiVersion": "longhorn.io/v1beta2", "kind": "Replica", "metadata": metadata}
            cluster.append(head | {"spec": spec | {"failedAt": failed_at}})
    return cluster


@both_ways
@pytest.mark.parametrize("flag", ["", "--replace"])
def test_longhorn_gives_up_one_node_at_a_time_but_not_a_last_healthy_replica(put, flag):
    volumes = {"safe": {"n0": "", "n2": ""}, "frail": {"n1": "", "n2": "yesterday"}}
    cluster = [*nodes(*SIX[:3]), *longhorn(SIX[:3], **volumes)]
    plan = put(f"drain-plan --all {flag}", cluster)
    assert (waves(plan), blocked(plan)) == ([["n0"], ["n2"]], {"n1": "default/im-n1"})
    (finding,) = put("audit", cluster)["findings"]
    assert (finding["nodes"], "Longhorn volume frail" in finding["message"]) == (["n1"], True)
    questions = ("--drain n0", "--lose-node n0", "--drain n1")
    assert [put(f"simulate {each}", cluster)["status"] for each in questions] == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "homes", "unready", "held"),
    [
        ("postgres-acid-pdb", ["n0", "n1"], [], []),
        ("postgres-acid-pdb", ["n0", "n1"], [1], ["n0"]),
        ("postgres-acid-pdb", ["n0"], [], ["n0"]),
        ("by-hand", ["n0", "n1"], [], ["n0"]),
    ],
)
def test_zalando_lifts_its_budget_if_a_replica_can_take_over(put, name, homes, unready, held):
    spilo = {"cluster-name": "acid", "spilo-role": "master"}
    stateful_set, leader, *rest = running("StatefulSet", "acid", homes, unready=unready)
    cluster = [*nodes(*SIX), stateful_set, selecting(name, spilo, minAvailable=1)]
    cluster += with_labels([leader], spilo) + with_labels(rest, spilo | {"spilo-role": "replica"})
    plan = put("drain-plan --all", cluster)
    assert (list(blocked(plan)), most_at_once(plan, homes) <= 1) == (held, True)


def test_rook_lets_all_the_osds_of_one_node_go_unless_ceph_is_recovering(put):
    cluster = nodes(*SIX[:3])
    for number, home in enumerate(SIX[:3] * 2):
        labels = {"app": "rook-ceph-osd", "topology-location-host": home}
        cluster += with_labels(running("ReplicaSet", f"osd{number}", [home], **on(home)), labels)
    usual = selecting("rook-ceph-osd", {"app": "rook-ceph-osd"}, maxUnavailable=1)
    assert waves(put("drain-plan --all", [*cluster, usual])) == [["n0"], ["n1"], ["n2"]]
    assert put("audit", [*cluster, usual])["findings"] == []
    blocking = selecting(
        "rook-ceph-osd-host-n1", {"topology-location-host": "n1"}, maxUnavailable=0
    )
    (entry,) = put("drain-plan n1", [*cluster, blocking])["blocked"]
    assert ("Ceph has recovered" in entry["message"], entry["mayPass"]) == (True, True)
