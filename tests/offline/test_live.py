"""The commands that ask, against a real API server."""

import json
from functools import partial
from random import Random

import pytest

from scheduler.model.node import ZONE
from scheduler.offline.reading.operators.strimzi import StoredKafka
from scheduler.sandbox import (
    BERTH,
    VOLUME_CONTROLLERS,
    WORKLOAD_CONTROLLERS,
    ControlPlane,
    Kubelet,
    free_port,
)
from scheduler.testing import claim, node, pod, storage_class, volume
from tests.offline.clusters import apart, budget, fates, nodes, quota, workload
from tests.support import ROOT, custom_resources, wait_for
from tests.support.asking import ask, ask_json
from tests.support.chart import tool

# No two nodes may tie, since a tie is broken by chance.
RANKING = """
    from scheduler import Plugin

    class ByName(Plugin):
        def score(self, pod, node):
            return int(node.name.removeprefix("n")) / 100
"""


def mixed_cluster(random):
    yield storage_class("zonal", provisioner="csi.example.com")
    yield storage_class("local")
    for number in range(6):
        yield node(f"n{number}", zone="abc"[number % 3], cpu=4 + number)
        yield volume(f"local-{number}", storage_class="local", node=f"n{number}")
    for number in range(36):
        name, labels = f"p{number:02}", {"app": f"app{number % 4}"}
        spec, term = {}, {"topologyKey": ZONE, "labelSelector": {"matchLabels": labels}}
        match random.randrange(6):
            case 0 | 1:
                yield claim(name, storage_class=random.choice(["zonal", "local"]))
                spec = {"claims": [name]}
            case 2:
                rule = {**term, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                spec = {"topologySpreadConstraints": [rule]}
            case 3:
                spec = {"nodeSelector": {ZONE: random.choice("abc")}}
        yield pod(name, cpu=random.choice([0.5, 1, 3]), labels=labels, **spec)


def test_simulate_and_run_agree(plane, provisioner, berth, write):
    api, plugin = plane.api, write(RANKING, name="ranking.py")
    api.create(*mixed_cluster(Random(1)))
    wait_for(
        lambda: all(v["status"]["phase"] == "Available" for v in api.items("PersistentVolume"))
    )
    forecast = ask_json("simulate", "--kubeconfig", plane.kubeconfig, "--plugin", plugin)
    foreseen = {fate["pod"].removeprefix("default/"): fate["node"] for fate in forecast["pods"]}
    assert forecast["placed"] > 20
    assert forecast["notPlaced"] > 0

    berth("run", "--plugin", plugin)
    wait_for(
        lambda: all(api.node_of(n) if at else api.why_pending(n) for n, at in foreseen.items())
    )
    assert {name: api.node_of(name) for name in foreseen} == foreseen


def test_files_are_laid_over_the_cluster_and_nothing_is_written(api, proxy):
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    api.create(storage_class("zonal", provisioner="csi.example.com", annotations=default))
    api.create(node("a", zone="a", cpu=8), node("b", zone="b", cpu=8))
    shop = ROOT / "examples" / "shop.yaml"
    forecast = ask_json("simulate", "-f", shop, "--kubeconfig", proxy.kubeconfig)
    assert [fate["pod"] for fate in forecast["pods"] if not fate["node"]] == ["default/db-2"]
    assert {request.method for request in proxy.requests} == {"GET"}


def test_dumps_give_the_clusters_answer_and_a_snapshot_keeps_no_secret(plane, tmp_path, write):
    api, secret = plane.api, "hunter2"
    db = pod("db", cpu=3, claims=["data"], annotations={"example.com/applied": secret})
    db["spec"]["containers"][0] |= {
        "env": [{"name": "PASSWORD", "value": secret}],
        "command": [secret],
        "args": [secret],
        "livenessProbe": {"exec": {"command": [secret]}},
    }
    db["spec"]["volumes"].append({"name": "keys", "secret": {"secretName": secret}})
    disk = volume("v", zone="b", mountOptions=[secret])
    disk["spec"]["csi"]["volumeAttributes"] = {"password": secret}
    api.create(node("a", zone="a"), node("b", zone="b"), pod("old", cpu=2, node="b"))
    api.create(storage_class("x", parameters={"key": secret}), disk, claim("data", volume="v"), db)
    wait_for(lambda: api.get("PersistentVolumeClaim", "data")["status"]["phase"] == "Bound")

    file = tmp_path / "snapshot.json"
    assert ask("snapshot", file, "--kubeconfig", plane.kubeconfig).status == 0
    assert secret not in file.read_text()
    assert json.loads(file.read_text())["kind"] == "List"
    live = ask_json("explain", "db", "--kubeconfig", plane.kubeconfig)
    assert live["suggestions"][0]["changes"] == ["needs 1 more CPU on b in zone b"]
    assert ask_json("explain", "db", "-f", file) == live
    for form in ("yaml", "json"):
        words = [f"--kubeconfig={plane.kubeconfig}", "get", "all,nodes,pv,pvc,sc", "-A", "-o", form]
        dump = write(tool("kubectl", *words).encode(), name=f"dump.{form}")
        assert ask_json("explain", "db", "-f", dump) == live


def test_cluster_info_dump_is_read_as_a_stream_and_as_a_folder(plane, tmp_path, write):
    plane.api.create(node("a"), pod("old", cpu=3, node="a"), pod("db", cpu=2))
    dump = ["kubectl", f"--kubeconfig={plane.kubeconfig}", "cluster-info", "dump", "-A"]
    stream = tool(*dump).replace("====\n", '====\n{"kind": a log may hold anything\n', 1)
    tool(*dump, f"--output-directory={tmp_path / 'dump'}")
    assert "==== START logs" in stream
    for source in (write(stream.encode(), name="dump.txt"), tmp_path / "dump"):
        assert "a lacks 1 CPU" in ask_json("explain", "db", "-f", source)["diagnosis"]


def test_an_operators_resource_and_a_quota_are_read_live_and_kept_in_a_snapshot(
    plane, tmp_path, write
):
    shared = {"resources": {"requests": {"cpu": 3}}}
    kafka = {"apiVersion": StoredKafka.api_version, "kind": "Kafka", "metadata": {"name": "k"}}
    pool = {**kafka, "kind": "KafkaNodePool", "spec": {"replicas": 2, "roles": ["broker"]}}
    pool["metadata"] = {"name": "b", "labels": {"strimzi.io/cluster": "k"}}
    custom_resources.install(plane.api, definition := custom_resources.definition_of(StoredKafka))
    plane.api.create(node("a", cpu=64), {**kafka, "spec": {"kafka": shared}})
    plane.api.create(quota({"requests.cpu": "5"}))
    live, file = ("--kubeconfig", plane.kubeconfig), tmp_path / "snapshot.json"
    ask("snapshot", file, *live)
    for source in (live, ("-f", file)):
        answer = ask_json("simulate", "-f", write(pool), *source)
        assert fates(answer) == {"k-b-0": "a", "k-b-1": "admission"}
    plane.api.delete("ResourceQuota", "team")
    plane.api.delete(definition["kind"], definition["metadata"]["name"])


def test_a_template_has_changed_if_the_api_server_would_store_another(plane, tmp_path, write):
    def agent(secret):
        made = workload("DaemonSet", "agent", cpu=0.5, serviceAccountName="agent")
        spec = made["spec"]["template"]["spec"]
        spec["volumes"] = [{"name": "keys", "secret": {"secretName": secret}}]
        spec["containers"][0] |= {
            "ports": [{"containerPort": 80}],
            "readinessProbe": {"httpGet": {"port": 80}},
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        }
        return made

    api, file = plane.api, tmp_path / "snapshot.json"
    uid = api.create(node("a"), agent("hunter2"))["metadata"]["uid"]
    running = pod("agent-x", node="a", cpu=0.5, labels={"app": "agent"})
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": uid}
    running["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
    api.create(running)
    live = "--kubeconfig", plane.kubeconfig
    ask("snapshot", file, *live)
    assert "hunter2" not in file.read_text()
    for source in (live, ("-f", file)):
        same = ask_json("simulate", "-f", write(agent("hunter2")), *source)
        assert (same["pods"], same["unjudged"]) == ([], [])
        changed = ask_json("simulate", "-f", write(agent("another")), *source)
        assert fates(changed, "replaced") == {"agent-x": "a"}
    assert fates(ask_json("simulate", "-f", write(node("b")), "--live", *live)) == {"agent-b": "b"}
    assert "With --live" in ask("simulate", "-f", write(node("b")), *live).err
    api.delete("DaemonSet", "agent")


@pytest.mark.cluster
def test_a_drain_plan_can_be_carried_out_with_no_eviction_refused(write):
    names, plugin = [f"n{number}" for number in range(6)], write(RANKING, name="ranking.py")
    disks = [volume(name, node=name, storage_class="local") for name in names[1:]]
    stateful = {"disk": "local", "cpu": 1, "terminationGracePeriodSeconds": 30}
    parallel = {"podManagementPolicy": "Parallel"}
    workloads = [
        workload("StatefulSet", "kafka", 3, spec=parallel, **stateful),
        workload("StatefulSet", "pg", 2, spec=parallel, **stateful),
        workload("Deployment", "web", 4, cpu=2, affinity=apart("web")),
    ]
    budgets = [budget("kafka", maxUnavailable=1), budget("pg", minAvailable=1)]
    budgets.append(budget("web", maxUnavailable="50%"))
    controllers = (*VOLUME_CONTROLLERS, *WORKLOAD_CONTROLLERS)
    with ControlPlane(controllers) as plane, Kubelet(api := plane.api, stop_takes=0.5):

        def pods():
            return [p for p in api.items("Pod") if "deletionTimestamp" not in p["metadata"]]

        def waiting():
            return sorted(
                p["metadata"]["name"] for p in pods() if p["status"]["phase"] != "Running"
            )

        def has_settled(down=()):
            healthy = sum(b["status"]["currentHealthy"] for b in api.items("PodDisruptionBudget"))
            return (len(api.items("Pod")), waiting(), healthy) == (9, [*down], 9 - len(down))

        def cordon(wave, is_on):
            for name in wave["nodes"]:
                api.patch("Node", name, {"spec": {"unschedulable": is_on}})

        live = "--kubeconfig", str(plane.kubeconfig), "--plugin", plugin
        flags = "--leader-elect=false", "--bind-address=127.0.0.1", f"--port={free_port()}"
        api.create(*nodes(*names), storage_class("local"), *disks, *budgets, *workloads)
        plane.spawn("berth", [*BERTH, "run", *live, *flags])
        wait_for(has_settled)
        plan = ask_json("drain-plan", "--all", *live)
        assert sorted(name for wave in plan["waves"] for name in wave["nodes"]) == names
        assert len(plan["waves"]) <= 4
        for wave in plan["waves"]:
            cordon(wave, True)
            for each in [p for p in pods() if p["spec"]["nodeName"] in wave["nodes"]]:
                api.evict(each["metadata"]["name"])  # which raises if it is refused
            down = [key.removeprefix("default/") for key in wave["down"]]
            wait_for(partial(has_settled, down))
            assert not any(p["spec"].get("nodeName") in wave["nodes"] for p in pods())
            cordon(wave, False)
            wait_for(has_settled)
