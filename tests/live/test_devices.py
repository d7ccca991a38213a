"""Devices as Kubernetes 1.34 has them by default, and servers that have none."""

from random import Random

import pytest

from scheduler.memory.device_builders import (
    claim_template,
    device_class,
    resource_claim,
    resource_slice,
)
from scheduler.sandbox import kubernetes_version, wait_for
from scheduler.testing import node, pod
from tests.live import random_devices
from tests.live.test_beside_kube_scheduler import SEEDS
from tests.live.watching import bound, pending, placements, priority_class, violations
from tests.support import stays
from tests.support.devices import devices_of, has_devices, machine, status_of


@pytest.fixture
def gpus(api):
    if not has_devices(api):
        pytest.skip("the server has no resource.k8s.io/v1")
    api.create(device_class("gpu"), claim_template("one"))


def test_a_cluster_without_devices_works_as_ever_and_logs_no_warning(api, berth):
    daemon = berth("run", "--placeholder-namespace=")
    api.create(node("n", allocatable={"example.com/gpu": 1}))
    api.create(*(pod(name, requests={"example.com/gpu": 1}) for name in "ab"))
    assert bound(api, "a") == "n"
    pending(api, "b", "1 Insufficient example.com/gpu")
    assert "WARNING" not in daemon.log.upper()


@pytest.mark.parametrize("seed", SEEDS[:: 2 if len(SEEDS) < 5 else 1])
def test_random_claims_get_the_devices_that_kube_scheduler_gives(api, berth, kube_scheduler, seed):
    if not has_devices(api):
        pytest.skip("the server has no resource.k8s.io/v1")
    random = Random(seed)
    random_devices.build(api, random, gated=False)
    kube_scheduler("peer")
    berth("run")
    random_devices.compare(api, random, gated=False)


def test_a_preemptor_gets_its_victims_device_once_the_controller_has_freed_it(api, gpus, berth):
    api.create(priority_class("high", 9), *machine("n", 2))
    api.create(*(pod(name, claim_templates=["one"]) for name in "ab"))
    berth("run")
    assert bound(api, "a") == bound(api, "b") == "n"
    api.create(pod("urgent", claim_templates=["one"], priorityClassName="high"))
    assert bound(api, "urgent") == "n"
    assert (len(placements(api)), violations(api)) == (2, [])


def test_parameters_that_are_stored_with_spaces_do_not_stop_a_write(
    api, gpus, berth, kube_scheduler
):
    """The server compares them byte by byte, and any JSON patch takes the spaces out."""
    config = [{"opaque": {"driver": "gpu.example.com", "parameters": {"b": 1, "a": [1, 2]}}}]
    api.create(
        *machine("n", 2), *(resource_claim(name, config=config) for name in ("ours", "theirs"))
    )
    api.create(pod("first", resource_claims=["theirs"], schedulerName="peer"))
    kube_scheduler("peer")
    bound(api, "first")
    berth("run")
    api.create(*(pod(name, resource_claims=["ours", "theirs"]) for name in ("second", "third")))
    assert bound(api, "second") == bound(api, "third") == "n"
    assert violations(api) == []


def test_a_lost_reply_and_a_stalled_watch_give_no_device_twice(api, gpus, berth, proxy):
    api.create(*machine("n", 1), resource_claim("a"), resource_claim("b"))
    berth("run", kubeconfig=proxy.kubeconfig)
    stalled = proxy.stall_watches("resourceclaims")
    lost = proxy.lose_reply("PATCH", "/resourceclaims/a/status$")
    api.create(pod("a", resource_claims=["a"]))
    wait_for(lambda: devices_of(api, "a"))
    # Now Berth's retry cannot recognise its own write.
    api.patch("ResourceClaim", "a", {"status": {"reservedFor": None}}, subresource="status")
    lost.end()
    pending(api, "a", "writing to ResourceClaim default/a failed")
    api.create(pod("b", resource_claims=["b"]))
    pending(api, "b", "cannot allocate all claims")
    assert stays(lambda: not devices_of(api, "b"))
    stalled.end()
    assert (bound(api, "a"), violations(api)) == ("n", [])


def test_a_passing_refusal_after_a_lost_request_delays_the_pod_no_longer(api, gpus, berth, proxy):
    """An API server that restarts drops requests, and then forbids everything for a moment."""
    api.create(*machine("n", 1), resource_claim("c"))
    proxy.reset("PATCH", "/resourceclaims/c/status$", times=1)
    refusal = proxy.refuse(403, "PATCH", "/resourceclaims/c/status$", times=2)
    berth("run", kubeconfig=proxy.kubeconfig)
    api.create(pod("p", resource_claims=["c"]))
    assert (bound(api, "p"), refusal.hits) == ("n", 2)


def test_a_refused_bind_gives_the_reservation_back(api, gpus, berth, proxy):
    api.create(node("n"), resource_slice("network"), resource_claim("c"))
    refusal = proxy.refuse(403, "POST", "/binding$")
    berth("run", kubeconfig=proxy.kubeconfig)
    api.create(pod("p", resource_claims=["c"]))
    wait_for(lambda: refusal.hits and not status_of(api, "c").get("reservedFor"))
    refusal.end()
    assert (bound(api, "p"), violations(api)) == ("n", [])


def test_a_pod_waits_if_the_server_cannot_tell_the_kubelet_of_its_claim(api, berth, gpus):
    if kubernetes_version() >= (1, 36):
        pytest.skip("the server keeps status.extendedResourceClaimStatus")
    api.create(*machine("n", 1), pod("p", requests={"deviceclass.resource.kubernetes.io/gpu": 1}))
    berth("run")
    pending(api, "p", "dropped status.extendedResourceClaimStatus")
    assert (api.node_of("p"), api.items("ResourceClaim")) == (None, [])
