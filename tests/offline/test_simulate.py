"""`berth simulate`"""

import pytest

from scheduler.model.node import ZONE
from scheduler.testing import claim, manifest, node, pod, storage_class, volume
from tests.support import ROOT, specs
from tests.support.asking import ask, ask_json

NODES = [node("a", zone="a"), node("b", zone="b")]
ZONAL = storage_class("zonal", provisioner="csi.example.com")


def owned(item, kind="ReplicaSet"):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "x", "uid": "x", "controller": True}
    return specs.with_metadata(item, ownerReferences=[owner])


def stored(item, version):
    """As in a dump."""
    given = {"uid": f"uid-{version}", "creationTimestamp": "2020-01-01T00:00:00Z"}
    return specs.with_metadata(item, resourceVersion=str(version), **given)


@pytest.fixture
def simulate(write):
    """Each pod's node, or what stops it."""

    def simulate(manifests, *flags):
        fates = ask_json("simulate", "-f", write(*manifests), *flags)["pods"]
        return {
            fate["pod"].removeprefix("default/"): fate["node"] or fate["cause"] for fate in fates
        }

    return simulate


def test_the_examples_database_gets_one_zone_for_each_replica_and_disk():
    fates = ask_json(
        "simulate", "-f", ROOT / "examples" / "cluster.yaml", "-f", ROOT / "examples" / "shop.yaml"
    )["pods"]
    replicas = [fate for fate in fates if fate["pod"].startswith("default/db-")]
    assert sorted(fate["zone"] for fate in replicas) == ["a", "b", "c"]
    assert all(fate["volumes"][0]["zones"] == [fate["zone"]] for fate in replicas)


def test_losing_a_zone_tells_disks_from_room(simulate):
    scratch = {"volumeClaimTemplate": {"spec": claim("x", storage_class="zonal")["spec"]}}
    pods = [
        owned(pod("web", node="a")),
        owned(pod("tolerant", node="a", cpu=2, tolerations=[{"operator": "Exists"}])),
        owned(pod("db", node="a", claims=["data"])),
        owned(pod("scratch", node="a", volumes=[{"name": "tmp", "ephemeral": scratch}])),
        owned(pod("picky", node="a", nodeSelector={ZONE: "a"})),
        owned(pod("agent", node="a"), "DaemonSet"),
        pod("bare", node="a"),
        pod("ballast", node="b", cpu=3),
    ]
    disk = [volume("v", zone="a"), claim("data", volume="v")]
    assert simulate([*NODES, ZONAL, *disk, *pods], "--lose-zone", "a") == {
        "web": "b",
        "tolerant": "rules",
        "db": "volume",
        "scratch": "b",
        "picky": "rules",
        "bare": "no controller",
    }


def test_a_gated_pod_is_stopped_by_its_gate_even_where_there_is_no_room(simulate):
    assert simulate([*NODES, pod("db", cpu=9, schedulingGates=[{"name": "x"}])]) == {"db": "rules"}


def test_a_lost_zone_still_counts_for_topology_spread(simulate):
    labels = {"app": "web"}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": labels}
    pods = [owned(pod(z, node=z, labels=labels, topologySpreadConstraints=[spread])) for z in "ab"]
    assert simulate([*NODES, *pods], "--lose-zone", "a") == {"a": "rules"}


def test_a_drained_pod_preempts_and_its_victim_is_followed(simulate):
    pods = [owned(pod("db", node="a", cpu=3, priority=9)), owned(pod("batch", node="b", cpu=3))]
    assert simulate([*NODES, *pods], "--drain", "a") == {"db": "b", "batch": "room"}


def test_a_budget_of_pods_that_a_drain_leaves_alone_gets_no_note(write):
    budget = manifest("PodDisruptionBudget", "all", spec={"selector": {}, "maxUnavailable": 0})
    agent = owned(pod("agent", node="a"), "DaemonSet")
    assert ask("simulate", "-f", write(*NODES, budget, agent), "--drain", "a").err == ""


@pytest.mark.parametrize(("is_dumped", "backoff"), [(False, 10), (True, 10), (False, 300)])
def test_new_claims_add_up_against_a_pool(simulate, write, is_dumped, backoff):
    pool = specs.pool("a", "10Gi", "zonal")
    manifests = [*NODES, ZONAL, specs.csi_driver(storageCapacity=True)]
    manifests.append(stored(pool, 7) if is_dumped else pool)
    for name in "wxyz":
        manifests += [claim(name, size="3Gi", storage_class="zonal"), pod(name, claims=[name])]
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config = write({**head, "podMaxBackoffSeconds": backoff}, name="config.yaml")
    assert simulate(manifests, "--config", config) == {"w": "a", "x": "a", "y": "a", "z": "volume"}


def test_a_snapshot_keeps_the_order_of_pods_made_within_one_second(write, tmp_path):
    dump = write(node("a"), stored(pod("late", cpu=3), 2), stored(pod("prompt", cpu=3), 1))
    snapshot = tmp_path / "snapshot.json"
    ask("snapshot", snapshot, "-f", dump)
    for file in (dump, snapshot):
        fates = ask_json("simulate", "-f", file)["pods"]
        assert [fate["pod"] for fate in fates if fate["node"]] == ["default/prompt"]


@pytest.mark.parametrize(("key", "fate"), [(ZONE, "a-2"), ("kubernetes.io/hostname", "volume")])
def test_a_new_volume_has_its_drivers_topology(simulate, key, fate):
    driver = {"name": "csi.example.com", "nodeID": "a", "topologyKeys": [key]}
    manifests = [
        node("a", zone="a", cpu=64),
        node("a-2", zone="a"),
        manifest("CSINode", "a", spec={"drivers": [driver]}),
        ZONAL,
        claim("data", storage_class="zonal"),
        owned(pod("db", cpu=3, claims=["data"])),
    ]
    assert simulate(manifests) == {"db": "a"}
    assert simulate(manifests, "--drain", "a") == {"db": fate}


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [(["--lose-zone", "c"], "the zones are a, b"), (["--drain", "aa"], "did you mean a?")],
)
def test_an_unknown_zone_or_node_is_an_error(write, flags, complaint):
    answer = ask("simulate", "-f", write(*NODES), *flags)
    assert answer.status == 2
    assert complaint in answer.err


def test_the_page_draws_everything_and_keeps_text_as_text(write, tmp_path):
    hostile = '"><script>'
    disk = [stored(volume(hostile, zone="a") | {"status": {"phase": "Available"}}, 1)]
    disk.append(claim("data", volume=hostile))
    pods = [owned(pod("db", node="a", claims=["data"])), owned(pod("web", node="a"))]
    page = tmp_path / "page.html"
    answer = ask("simulate", "-f", write(*NODES, *disk, *pods), "--lose-zone=a", "--html", page)
    assert answer.status == 1
    text = page.read_text(encoding="utf-8")
    for part in ("Zone a, lost", "✕ default/db", "✕ default/data", "default/web → b", "&lt;script"):
        assert part in text
    assert "<script" not in text


def test_the_page_draws_a_volume_in_a_zone_without_nodes(write, tmp_path):
    disk = [volume("v", zone="gone"), claim("data", volume="v")]
    page = tmp_path / "page.html"
    ask("simulate", "-f", write(*NODES, *disk, pod("db", claims=["data"])), "--html", page)
    assert "✕ default/data" in page.read_text(encoding="utf-8").partition("Zone gone")[2]
