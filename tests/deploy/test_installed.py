"""The chart, installed by helm, and Berth run with its token, arguments and mounted files.

No kubelet runs here, so the test plays its part in starting the container.
"""

import re
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import datetime
from http.client import HTTPSConnection
from runpy import run_path

import pytest
import yaml

from scheduler.memory.device_builders import device_class, resource_claim, resource_slice
from scheduler.model.node import HOSTNAME
from scheduler.model.pod import GROUP_LABEL
from scheduler.model.storage import SELECTED_NODE
from scheduler.plugins.drivers.near_replicas import LonghornReplica
from scheduler.plugins.volumes.snapshots import VolumeSnapshot
from scheduler.sandbox import ProcessGroup, free_port
from scheduler.testing import claim, manifest, node, pod, storage_class, volume
from tests.support import ROOT, custom_resources, stays, wait_for
from tests.support.asking import ask
from tests.support.chart import DEPLOY_FILE, NAMESPACE, dashboard_queries, helm, render, tool
from tests.support.daemon import Daemon
from tests.support.devices import has_devices
from tests.support.workloads import controller, disk, owned, replica

# The chart's user is in no /etc/passwd, and the image sets $HOME but no $USER.
AS_A_NAMELESS_USER = """
import os, runpy
os.environ.clear()
os.environ["HOME"] = "/"
os.getuid = lambda: 65532
runpy.run_module("scheduler", run_name="__main__")
"""
PLUGIN = """
from scheduler import Plugin, Reject

class Fussy(Plugin):
    def filter(self, pod, node):
        if pod.name == "unlucky":
            raise KeyError("oops")
        return Reject("node(s) displease the plugin") if pod.name == "refused" else None
"""


@pytest.fixture
def install(plane, tmp_path):
    """Installs the chart with these values, and returns a function that starts a replica."""
    api, daemons = plane.api, []

    def install(server=None, **values):
        flags = [f"--kubeconfig={plane.kubeconfig}", "--create-namespace"]
        helm("install", "berth", *flags, **values)
        return lambda: start_replica(server)

    def start_replica(server):
        spec = api.get("Deployment", "berth", NAMESPACE)["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        sources = {source["name"]: source["configMap"]["name"] for source in spec["volumes"]}
        for mount in container["volumeMounts"]:
            folder = tmp_path / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in api.get("ConfigMap", sources[mount["name"]], NAMESPACE)[
                "data"
            ].items():
                (folder / name).write_text(text)
        token = plane.service_account_token(spec["serviceAccountName"], NAMESPACE)
        port, kubeconfig = free_port(), plane.write_kubeconfig({"token": token}, server)
        args = [word.replace("=/etc/", f"={tmp_path}/etc/") for word in container["args"]]
        args += [f"--kubeconfig={kubeconfig}", "--bind-address=127.0.0.1", f"--port={port}"]
        process = group.spawn("berth", [sys.executable, "-c", AS_A_NAMELESS_USER, *args])
        daemons.append(daemon := Daemon(process, port))
        daemon.wait_until_ready()
        for probe in ("livenessProbe", "readinessProbe"):
            assert daemon.get(container[probe]["httpGet"]["path"])[0] == 200
        return daemon

    with ProcessGroup() as group:
        yield install
        print(*(daemon.log for daemon in daemons), sep="\n")


def test_every_kind_of_work_is_done_with_the_charts_own_rights(api, proxy, provisioner, install):
    values = {"podGroups": {"installCRD": True}, "makeWay": {"enabled": True}}
    start = install(proxy.url, plugins={"configMap": "mine"}, **values)
    plugins = {"metadata": {"name": "mine", "namespace": NAMESPACE}, "data": {"fussy.py": PLUGIN}}
    api.create({"apiVersion": "v1", "kind": "ConfigMap", **plugins})
    urgent = {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 10}
    api.create({"apiVersion": "scheduling.k8s.io/v1", **urgent})
    daemon = start()
    api.create(
        node("a", zone="a"),
        node("b", zone="b"),
        storage_class("local"),
        storage_class("zonal", provisioner="csi.example.com"),
        volume("on-b", storage_class="local", node="b"),
        claim("local", storage_class="local"),
        claim("fresh", storage_class="zonal"),
        claim("orphan", storage_class="zonal", annotations={SELECTED_NODE: "vanished"}),
        manifest("PodGroup", "job", spec={"minMember": 2}),
        pod("victim", cpu=4, node="a"),
        *(pod(name, claims=[name]) for name in ("local", "fresh", "orphan")),
        *(pod(f"worker-{n}", labels={GROUP_LABEL: "job"}) for n in range(2)),
        pod("preemptor", cpu=4, priorityClassName="urgent", nodeSelector={HOSTNAME: "a"}),
        pod("refused"),
        pod("unlucky"),
    )
    placed = ["local", "fresh", "orphan", "worker-0", "worker-1", "preemptor"]
    if has_devices(api):
        config = [{"opaque": {"driver": "gpu.example.com", "parameters": {"needs": "an update"}}}]
        api.create(
            device_class("gpu"), resource_slice("b", node="b"), resource_claim("c", config=config)
        )
        api.create(pod("gpu", resource_claims=["c"]))
        placed.append("gpu")
    wait_for(lambda: all(map(api.node_of, placed)), "the pods to be bound")
    assert (api.node_of("local"), api.find("Pod", "victim")) == ("b", None)
    assert "displease the plugin" in wait_for(lambda: api.why_pending("refused"))
    assert "plugin Fussy failed" in wait_for(lambda: api.why_pending("unlucky"))
    wait_for(lambda: api.get("PodGroup", "job").get("status", {}).get("phase"))
    wait_for(lambda: {"Scheduled", "Preempted"} <= {e["reason"] for e in api.items("Event")})

    only_c = {"nodeSelector": {"pool": "c"}}
    api.create(*(node(name, labels={"pool": "c"}) for name in "cd"), *disk("tied", node="c"))
    api.create(controller("ReplicaSet", "web"))
    neighbour = replica("web-1", cpu=3, node="c", **only_c)
    api.create(neighbour, pod("tied", cpu=3, claims=["tied"]))
    assert wait_for(lambda: api.node_of("tied")) == "c"
    wait_for(lambda: {"Evicted", "MadeRoom"} <= {e["reason"] for e in api.items("Event")})
    assert daemon.metric("berth_rule_evictions_total", rule="make-way") == 1

    made = [r.status for r in proxy.seen("POST", "/berth-placeholders/pods$")]
    assert made.count(201) >= 2  # for the preemptor, and for the pod that was made way for
    # No controller runs here, so the room for the neighbour's replacement is still held.
    wait_for(lambda: len(api.items("Pod", "berth-placeholders")) == 1, "the others to go")

    rules = yaml.safe_dump(render(alerts={"enabled": True})["PrometheusRule/berth"])
    named = set(re.findall(r"\b(?:berth|scheduler)_\w+", " ".join([rules, *dashboard_queries()])))
    named = {name for name in named if not name.startswith("berth_audit_")}
    suffixes = {"counter": "_total", "histogram": "_bucket"}
    assert named <= {f.name + suffixes.get(f.type, "") for f in daemon.metric_families()}

    wait_for(lambda: proxy.seen("WATCH", "/podgroups$"), "kopf's watch")
    assert daemon.terminate() == 0
    assert not api.get("Lease", "berth", NAMESPACE)["spec"].get("holderIdentity")
    assert [(r.method, r.path) for r in proxy.requests if r.status == 403] == []


def test_a_place_is_kept_beside_kube_scheduler_with_the_charts_own_rights(
    api, proxy, install, kube_scheduler
):
    install(proxy.url)()
    kube_scheduler()
    peer = {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30}
    database = owned(pod("team/db", cpu=3, claims=["data"], **peer), "Cluster", "db", "example/v1")
    api.create(manifest("Namespace", "team", labels={"berth.scheduler/keep-place": "true"}))
    api.create(node("n"), *disk("team/data", node="n"), database)
    wait_for(lambda: api.node_of("db", "team"), timeout=60)
    api.create(pod("web", cpu=2, **peer))
    api.delete("Pod", "db", "team", grace=30)
    wait_for(lambda: [r for r in proxy.seen("PATCH", "/pods/held-.*/status$") if r.status == 200])
    api.delete("Pod", "db", "team")
    assert stays(lambda: not api.node_of("web"), 3)
    api.create(database)
    assert wait_for(lambda: api.node_of("db", "team")) == "n"
    assert [(r.method, r.path) for r in proxy.requests if r.status == 403] == []


def test_the_rights_of_an_older_chart_are_enough_to_start_and_schedule(api, install):
    start = install()
    older = {"", "apps", "policy", "storage.k8s.io", "events.k8s.io", "apiextensions.k8s.io"}
    rules = api.get("ClusterRole", "berth")["rules"]
    rules = [rule for rule in rules if set(rule["apiGroups"]) <= {*older, "scheduling.x-k8s.io"}]
    api.patch("ClusterRole", "berth", {"rules": rules})
    for kind in (VolumeSnapshot, LonghornReplica):
        custom_resources.install(api, custom_resources.definition_of(kind))
    daemon = start()
    api.create(node("a"), *disk("data", node="a"), pod("db", claims=["data"]))
    assert wait_for(lambda: api.node_of("db")) == "a"
    assert "replicas" in daemon.log


def test_a_standby_takes_over_from_a_leader_killed_in_a_burst(api, proxy, install):
    duration, retry = 3, 0.5
    timing = {"leaseDuration": f"{duration}s", "renewDeadline": "2s", "retryPeriod": f"{retry}s"}
    start = install(proxy.url, config={"leaderElection": timing})
    proxy.delay(0.3, "POST", "/binding$")  # so that the burst lasts, and binds are in flight
    api.create(*(pod(f"p{number}", cpu=1) for number in range(220)))
    leader = start()
    wait_for(lambda: leader.metric("berth_leader"))
    standby = start()
    api.create(*(node(f"n{number}", cpu=20) for number in range(10)))

    def load():
        return Counter(filter(None, (p["spec"].get("nodeName") for p in api.items("Pod"))))

    wait_for(lambda: any(r.status == 201 for r in proxy.seen("POST", "/binding$")))
    leader.kill()
    killed = time.time()
    assert load().total() < 200
    wait_for(lambda: standby.metric("berth_leader"))
    acquired = api.get("Lease", "berth", NAMESPACE)["spec"]["acquireTime"]
    leeway = 0.5  # for the requests themselves
    assert datetime.fromisoformat(acquired).timestamp() - killed <= duration + retry + leeway
    full = {f"n{number}": 20 for number in range(10)}
    wait_for(lambda: load().total() >= 200)
    assert stays(lambda: load() == full)


def test_the_chart_grants_native_pod_groups_and_older_rights_will_do(api, install):
    start = install()
    rules = api.get("ClusterRole", "berth")["rules"]
    native = [rule for rule in rules if "scheduling.k8s.io" in rule["apiGroups"]]
    assert any("podgroups" in rule["resources"] and "watch" in rule["verbs"] for rule in native)

    for rule in rules:
        rule["apiGroups"] = [name for name in rule["apiGroups"] if name != "scheduling.k8s.io"]
    api.patch("ClusterRole", "berth", {"rules": [rule for rule in rules if rule["apiGroups"]]})
    api.create(node("n"), pod("p"))
    upgraded = start()
    assert wait_for(lambda: api.node_of("p")) == "n"
    assert upgraded.log.count("priorityclasses.scheduling.k8s.io: grant") == 1


def test_the_cli_role_is_enough_to_ask(plane, install):
    install(cliRole={"enabled": True})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "berth-cli"}
    binding = {"roleRef": role, "subjects": [{"kind": "Group", "name": "askers"}]}
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"}
    plane.api.create({**head, "metadata": {"name": "askers"}, **binding}, node("a"), pod("web"))
    certificate, key = map(str, plane.authority.for_user("dana", "askers"))
    kubeconfig = plane.write_kubeconfig({"client-certificate": certificate, "client-key": key})
    answer = ask("explain", "web", "--kubeconfig", kubeconfig)
    assert (answer.status, answer.err) == (0, "")


def test_deploy_applies_and_its_pod_passes_the_restricted_standard(plane):
    tool("kubectl", f"--kubeconfig={plane.kubeconfig}", "apply", "-k", DEPLOY_FILE.parent)
    labels = plane.api.get("Namespace", NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    spec = plane.api.get("Deployment", "berth", NAMESPACE)["spec"]["template"]["spec"]
    plane.api.create(manifest("Pod", f"{NAMESPACE}/berth", spec=spec))


def test_the_flow_schema_takes_the_lease_and_nothing_else(plane, install):
    install(flowSchema={"enabled": True})
    ours = plane.api.get("FlowSchema", "berth-leader-election")["metadata"]["uid"]
    headers = {"Authorization": f"Bearer {plane.service_account_token('berth', NAMESPACE)}"}

    def schema_of(path):
        with closing(HTTPSConnection("127.0.0.1", plane.port, context=plane.tls)) as connection:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().headers["X-Kubernetes-PF-FlowSchema-UID"]

    try:
        wait_for(lambda: schema_of(plane.api.path("Lease", "berth", NAMESPACE)) == ours)
        assert schema_of(plane.api.path("Pod")) != ours
    finally:
        plane.api.delete("FlowSchema", "berth-leader-election")


def test_a_plugins_kind_that_the_chart_does_not_grant_holds_its_pods(api, install):
    path = ROOT / "examples/plugins/maintenance.py"
    custom_resources.install(api, custom_resources.definition_of(run_path(path)["Maintenance"]))
    start = install(plugins={"configMap": "mine"})
    metadata = {"name": "mine", "namespace": NAMESPACE}
    data = {path.name: path.read_text()}
    api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    daemon = start()
    api.create(node("a"), pod("db", labels={"tier": "db"}))
    wait_for(lambda: "forbidden to list and watch maintenances" in api.why_pending("db"))
    assert daemon.metric("berth_forbidden_kinds") == 1

    rule = {"apiGroups": ["ops.example.com"], "resources": ["*"], "verbs": ["list", "watch"]}
    api.patch("ClusterRole", "berth", {"rules": [*api.get("ClusterRole", "berth")["rules"], rule]})
    wait_for(lambda: api.node_of("db"), timeout=70)
    assert daemon.metric("berth_forbidden_kinds") == 0
