"""Works applied to a real push-mode member."""

import json

import pytest

from scheduler.demo.hub import binding, cluster, deployment, join, policy
from scheduler.federation.rules import keys
from scheduler.federation.rules.objects import condition_of, dig
from scheduler.sandbox import free_port
from scheduler.testing import claim
from tests.federation.support import (
    config_map,
    fully_applied,
    is_idle,
    namespace,
    plaintext,
    said,
    shipped,
    work_of,
)
from tests.support import stays, wait_for
from tests.support.proxy import FaultyProxy


@pytest.fixture
def far(api, member):
    """The API of the member, which has joined as `live`."""
    join(api, member, "live")
    return member.api


def report(api, name):
    return (dig(api.get("ResourceBinding", name), "status", "aggregatedStatus") or [{}])[0]


def set_ready(api, status):
    change = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
    api.patch("Cluster", "live", change, subresource="status")


def test_out_and_back_with_drift_undone(api, far, federate):
    daemon = federate()
    web = deployment("web")
    # The member fills in this container's defaults, so the object never equals its manifest.
    sidecar = plaintext("add", "/spec/template/spec/containers/-", {"name": "log", "image": "log"})
    api.create(policy("sidecar", overriders=sidecar), web, binding(web, "live"))
    wait_for(lambda: report(api, "web").get("health") == "Unhealthy")

    counts = dict.fromkeys(["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1)
    healthy = {"status": {"observedGeneration": 1, **counts}}
    far.patch("Deployment", "web", healthy, subresource="status")
    wait_for(lambda: report(api, "web")["health"] == "Healthy" and is_idle(daemon))
    assert daemon.metric("berth_federation_writes_total", server="member") == 1
    assert said(api, "SyncSucceed", "Work") and said(api, "SyncSucceed", "Deployment")

    far.patch("Deployment", "web", {"metadata": {"labels": {"own": "x"}}, "spec": {"replicas": 7}})
    wait_for(lambda: far.get("Deployment", "web")["spec"]["replicas"] == 1)
    assert far.get("Deployment", "web")["metadata"]["labels"]["own"] == "x"
    far.delete("Deployment", "web")
    wait_for(lambda: far.find("Deployment", "web"))

    api.delete("ResourceBinding", "web")
    wait_for(lambda: not api.items("Work"))
    assert not far.find("Deployment", "web")


def test_a_service_keeps_the_members_address(api, far, federate):
    federate()
    front = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]}}
    front["metadata"] = {"namespace": "default", "name": "front"}
    api.create(front, binding(front, "live"))
    address = wait_for(lambda: far.find("Service", "front"))["spec"]["clusterIP"]
    api.patch("Service", "front", {"spec": {"ports": [{"port": 81}]}})
    wait_for(lambda: far.get("Service", "front")["spec"]["ports"][0]["port"] == 81)
    assert far.get("Service", "front")["spec"]["clusterIP"] == address


def test_the_members_own_object_is_neither_replaced_nor_deleted(api, far, federate):
    federate()
    theirs = far.create(config_map("taken", key="theirs"))
    ours = config_map("taken", key="ours")
    api.create(ours, binding(ours, "live"))
    wait_for(lambda: "already exists" in report(api, "taken").get("appliedMessage", ""))
    api.delete("ResourceBinding", "taken")
    wait_for(lambda: not api.items("Work"))
    assert far.get("ConfigMap", "taken") == theirs


def test_a_claim_survives_a_mistyped_cluster_and_goes_only_when_asked(api, far, federate):
    federate()
    data = claim("data") | {"apiVersion": "v1"}
    api.create(data, binding(data, "live"))
    uid = wait_for(lambda: far.find("PersistentVolumeClaim", "data"))["metadata"]["uid"]

    api.patch("ResourceBinding", "data", {"spec": {"clusters": [{"name": "lvie"}]}})
    wait_for(lambda: not api.items("Work") and not fully_applied(api, "data"))
    api.patch("ResourceBinding", "data", {"spec": {"clusters": [{"name": "live"}]}})
    wait_for(lambda: fully_applied(api, "data"))
    metadata = far.get("PersistentVolumeClaim", "data")["metadata"]
    assert metadata["uid"] == uid and "deletionTimestamp" not in metadata
    assert keys.LEFT_BY not in metadata["annotations"]

    asked = {keys.DELETE_IN_MEMBERS: "true"}
    api.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": asked}})
    wait_for(lambda: asked.items() <= shipped(api, data, "live")["metadata"]["annotations"].items())
    api.delete("ResourceBinding", "data")
    wait_for(lambda: not api.items("Work"))
    left = far.find("PersistentVolumeClaim", "data")
    assert not left or left["metadata"]["deletionTimestamp"]


def test_a_suspended_work_changes_nothing_and_a_preserved_object_stays(api, far, federate):
    federate()
    settings = config_map("settings", key="1")
    api.create(settings, binding(settings, "live", preserveResourcesOnDeletion=True))
    wait_for(lambda: fully_applied(api, "settings"))
    api.patch("ResourceBinding", "settings", {"spec": {"suspension": {"dispatching": True}}})
    wait_for(
        lambda: condition_of(work_of(api, settings, "live"), "Dispatching")["status"] == "False"
    )
    api.patch("ConfigMap", "settings", {"data": {"key": "2"}})
    assert stays(lambda: far.get("ConfigMap", "settings")["data"] == {"key": "1"}, 0.5)

    api.delete("ResourceBinding", "settings")
    wait_for(lambda: not api.items("Work"))
    left = far.get("ConfigMap", "settings")
    assert (left["data"], left["metadata"].get("labels")) == ({"key": "1"}, None)
    assert list(left["metadata"]["annotations"]) == [keys.CONFLICT_RESOLUTION]


def test_a_cluster_that_is_not_ready_is_waited_for_unless_it_is_leaving(api, far, federate):
    set_ready(api, "False")
    federate()
    settings = config_map("settings")
    api.create(settings, binding(settings, "live"))
    wait_for(lambda: "cluster(live) not ready" in said(api, "SyncFailed", "Work"))
    assert not far.find("ConfigMap", "settings")
    set_ready(api, "True")
    wait_for(lambda: fully_applied(api, "settings"))

    set_ready(api, "False")
    api.patch("Cluster", "live", {"metadata": {"finalizers": ["example.com/hold"]}})
    api.delete("ResourceBinding", "settings")
    assert stays(lambda: api.items("Work"), 0.5)
    api.delete("Cluster", "live")
    wait_for(lambda: not api.items("Work"))
    assert far.find("ConfigMap", "settings")


def test_a_work_written_by_hand_is_applied_as_far_as_it_can_be(api, far, federate):
    daemon = federate()
    with api.unless(409):
        api.create(namespace("karmada-es-live"))
    manifests = [{"kind": "Nothing"}, config_map("homeless", "absent"), config_map("good")]
    api.create(
        {
            "apiVersion": "work.karmada.io/v1alpha1",
            "kind": "Work",
            "metadata": {"namespace": "karmada-es-live", "name": "three"},
            "spec": {"workload": {"manifests": manifests}},
        }
    )
    # By a later try, the object that the first one made must count as ours.
    wait_for(lambda: daemon.metric("berth_federation_sync_errors_total") >= 3)
    applied = condition_of(api.get("Work", "three", "karmada-es-live"), "Applied")
    assert applied["message"].startswith("Failed to apply all manifests (1/3): manifest 0 is malf")
    assert 'namespaces "absent" not found' in applied["message"]
    assert far.find("ConfigMap", "good")


def test_bad_credentials_are_explained_without_the_token_and_read_again(api, member, far, federate):
    wrong = "not-the-members-token"
    api.patch("Secret", "live-access", {"stringData": {"token": wrong}})
    join(api, member, "untrusted")
    api.patch("Secret", "untrusted-access", {"stringData": {"caBundle": "junk"}})
    api.create(cluster("lost", syncMode="Push", apiEndpoint=member.url))
    daemon = federate("--log-level=debug")
    settings = config_map("settings")
    api.create(settings, binding(settings, "live", "untrusted", "lost"))
    reasons = ["Unauthorized", "cannot use the Secret default/untrusted-access", "`secretRef`"]
    wait_for(lambda: all(it in said(api, "SyncFailed", "Work") for it in reasons))

    api.patch("Secret", "live-access", {"stringData": {"token": member.token}})
    wait_for(lambda: far.find("ConfigMap", "settings"))
    public = daemon.log + json.dumps([api.items("Event"), api.items("Work")])
    assert wrong not in public and member.token not in public


def test_a_gateways_error_page_is_reported_without_the_members_token(api, member, federate):
    with FaultyProxy(member) as gateway:
        join(api, member, "live", apiEndpoint=gateway.url)
        gateway.show_error_page(403, path="/configmaps")
        daemon = federate("--log-level=debug")
        settings = config_map("settings")
        api.create(settings, binding(settings, "live"))
        wait_for(lambda: "Blocked" in report(api, "settings").get("appliedMessage", ""))
        wait_for(lambda: "Blocked" in said(api, "SyncFailed", "Work") and "Blocked" in daemon.log)
    public = [api.items(kind) for kind in ("Event", "Work", "ResourceBinding")]
    assert member.token not in daemon.log + json.dumps(public)


def test_an_unreachable_member_holds_up_only_its_own_works(api, member, far, federate):
    join(api, member, "gone", apiEndpoint=f"https://127.0.0.1:{free_port()}")
    federate()
    maps = [config_map(f"map-{number}") for number in range(10)]
    api.create(*maps, *(binding(it, "gone", "live") for it in maps))
    wait_for(lambda: len(far.items("ConfigMap", "default")) == 10)
    wait_for(lambda: "cluster(gone), err: cannot reach" in said(api, "SyncFailed", "Work"))


def test_a_member_that_goes_down_catches_up_when_it_returns(api, member, far, federate):
    federate()
    changed, removed, drifting = (config_map(it, key="1") for it in ("changed", "removed", "drift"))
    for template in (changed, removed, drifting):
        api.create(template, binding(template, "live"))
        wait_for(lambda: fully_applied(api, template["metadata"]["name"]))  # noqa: B023

    member.stop_api_server()
    try:
        api.patch("ConfigMap", "changed", {"data": {"key": "2"}})
        api.delete("ResourceBinding", "removed")
        wait_for(lambda: "cannot reach" in report(api, "changed").get("appliedMessage", ""))
        assert work_of(api, removed, "live")
    finally:
        member.start_api_server()
    far.delete("ConfigMap", "drift")

    wait_for(
        lambda: fully_applied(api, "changed") and not work_of(api, removed, "live"), timeout=40
    )
    assert far.get("ConfigMap", "changed")["data"] == {"key": "2"}
    assert not far.find("ConfigMap", "removed")
    wait_for(lambda: far.find("ConfigMap", "drift"))
