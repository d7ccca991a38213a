"""Placeholders, on a real API server and beside the real kube-scheduler."""

import pytest

from scheduler.demo.daemon import Daemon
from scheduler.demo.rolling import CONTROLLERS, NAMESPACE, PEER, STOP_TAKES, Shop
from scheduler.live import placeholders as writer
from scheduler.sandbox import ControlPlane, Kubelet, wait_for
from scheduler.testing import manifest, node, pod
from tests.live.watching import bound
from tests.support import stays
from tests.support.workloads import controller, disk, stateful

HOME = "berth-placeholders"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def nominations(api):
    return [each["status"].get("nominatedNodeName") for each in api.items("Pod", HOME)]


def a_replica_leaves(api, **requests):
    api.create(node("n", allocatable=requests), *disk("db-0", node="n"))
    owner = api.create(controller("StatefulSet", "db", 1) | {"metadata": {"name": "db"}})
    database = stateful("db-0", cpu=3, requests=requests)
    database["metadata"]["ownerReferences"][0]["uid"] = owner["metadata"]["uid"]
    api.create(database)
    assert bound(api, "db-0")
    api.delete("Pod", "db-0")
    return database


def test_without_the_namespace_berth_says_so_once_and_picks_it_up_when_it_comes(api, berth):
    daemon = berth("run")
    a_replica_leaves(api, **{"example.com/gpu": 1, "hugepages-2Mi": "4Mi"})
    assert daemon.metric("berth_placeholders_unavailable") == 1
    assert daemon.log.count(f"the namespace {HOME} does not exist") == 1

    api.create(manifest("Namespace", HOME, labels=RESTRICTED))
    wait_for(lambda: nominations(api) == ["n"], "its placeholder")
    assert daemon.metric("berth_placeholders_unavailable") == 0
    assert daemon.metric("berth_placeholders", state="shown") == 1


def test_without_the_right_berth_schedules_as_ever(api, berth, proxy):
    api.create(manifest("Namespace", HOME))
    proxy.refuse(403, "POST", f"/namespaces/{HOME}/")
    daemon = berth("run", kubeconfig=proxy.kubeconfig)
    api.create(a_replica_leaves(api))
    assert bound(api, "db-0") == "n"
    assert daemon.metric("berth_placeholders_unavailable") == 1
    assert daemon.log.count("will not see the room") == 1


def test_writes_that_hang_delay_no_bind_and_an_eviction_only_briefly(api, berth, proxy):
    api.create(manifest("Namespace", HOME), manifest("PriorityClass", "high", value=9))
    proxy.freeze("POST", f"/namespaces/{HOME}/")
    berth("run", kubeconfig=proxy.kubeconfig)
    api.create(a_replica_leaves(api))
    assert bound(api, "db-0", timeout=5) == "n"
    api.create(pod("urgent", cpu=4, priorityClassName="high"))
    assert bound(api, "urgent", timeout=8) == "n"


def test_one_that_is_harmed_is_mended_and_kube_scheduler_gets_the_room_at_last(
    api, berth, kube_scheduler
):
    api.create(manifest("Namespace", HOME, labels=RESTRICTED))
    berth("run")
    a_replica_leaves(api)
    wait_for(lambda: nominations(api) == ["n"], "its placeholder")
    (first,) = api.items("Pod", HOME)
    name = first["metadata"]["name"]
    api.delete("Job", first["metadata"]["ownerReferences"][0]["name"], HOME)
    api.delete("Pod", name, HOME)
    wait_for(lambda: nominations(api) == ["n"], "a new one")
    kube_scheduler()
    api.create(pod("probe", schedulerName=PEER))
    assert bound(api, "probe", timeout=60)
    api.patch("Pod", name, {"status": {"nominatedNodeName": None}}, HOME, "status")
    wait_for(lambda: nominations(api) == ["n"], "its nomination")

    api.create(pod("web", cpu=2, schedulerName=PEER))
    wait_for(lambda: api.why_pending("web"))
    assert stays(lambda: not api.node_of("web"))
    api.delete("StatefulSet", "db")
    assert bound(api, "web", timeout=15) == "n"


@pytest.mark.cluster
def test_restarts_beside_kube_scheduler_strand_nobody_and_berths_death_leaves_nothing():
    with ControlPlane(CONTROLLERS) as plane, Kubelet(api := plane.api, STOP_TAKES):
        plane.start_kube_scheduler(PEER)
        berth = Daemon(plane, "run")
        berth.wait_until_leading()
        with Shop(api, PEER, PEER) as shop:
            shop.opt_in()
            placed = {p["metadata"]["name"]: p["spec"].get("nodeName") for p in shop.pods("web")}
            assert [shop.restart() for _ in range(3)] == [[]] * 3
            assert {name: api.node_of(name, NAMESPACE) for name in placed} == placed

            api.patch("Node", "node-0", {"spec": {"unschedulable": True}})
            api.evict("db-0", NAMESPACE)
            wait_for(lambda: nominations(api) == ["node-0"], "its placeholder")
            berth.kill()
            (job,) = api.items("Job", HOME)
            assert job["spec"]["activeDeadlineSeconds"] < writer.OUTLIVES_BERTH_BY + 60
            # The deadline is brought forward, so that the test need not wait for it.
            api.patch("Job", job["metadata"]["name"], {"spec": {"activeDeadlineSeconds": 1}}, HOME)
            wait_for(lambda: not api.items("Pod", HOME), "the Job to take them along", timeout=60)
