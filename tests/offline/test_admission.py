"""Quotas, limit ranges, autoscalers, and the changes that an API server refuses."""

import pytest

from scheduler.memory.server import merged
from scheduler.model.node import HOSTNAME
from scheduler.testing import claim, manifest, pod, storage_class
from tests.offline.clusters import (
    ZONAL,
    both_ways,
    bound,
    fates,
    limit_range,
    nodes,
    quota,
    running,
    workload,
)

NODES = nodes("a0", "a1", cpu=64)


@both_ways
@pytest.mark.parametrize(
    ("rule", "more"),
    [
        (quota({"requests.cpu": "3"}), 2),
        (quota({"cpu": "3"}, used={"cpu": "2"}), 1),  # of pods that the dump lacks
        (quota({"pods": "4"}), 3),
        (quota({"limits.memory": "1Ti"}), 0),  # which its containers do not specify
        (quota({"persistentvolumeclaims": "2"}), 1),
        (quota({"zonal.storageclass.storage.k8s.io/requests.storage": "3Gi"}), 3),
        (quota({"pods": "1"}, scopes=["BestEffort"]), 5),
        (quota({"pods": "2"}, scopes=["NotTerminating"]), 1),
        (limit_range("Container", max={"cpu": "500m"}), 0),
        (limit_range("Container", max={"cpu": "1"}), 5),
        (limit_range("Container", default={"cpu": "3"}, maxLimitRequestRatio={"cpu": "2"}), 0),
        (limit_range("Pod", min={"cpu": "2"}), 0),
        (limit_range("PersistentVolumeClaim", min={"storage": "2Gi"}), 0),
    ],
)
def test_capacity_ends_where_the_server_stops_making_pods(put, rule, more):
    db = running("StatefulSet", "db", ["a0"], disks="zonal", cpu=1)
    db[-1]["spec"]["resources"]["requests"]["storage"] = "1Gi"
    answer = put("capacity statefulset/db --up-to 5", [*NODES, ZONAL, *db, rule])
    assert (answer["more"], answer["cause"]) == (more, None if more == 5 else "admission")


def test_a_quota_in_the_files_counts_and_stalls_a_rollout_that_needs_a_surge(put):
    web, rules = running("Deployment", "web", ["a0", "a1"], cpu=1), quota({"pods": 2})
    answer = put("simulate --restart deployment/web", [*NODES, *web], rules)
    assert (answer["status"], len(answer["rollouts"][0]["left"])) == (1, 2)
    assert "allows 2 of pods, of which 2 is used" in answer["pods"][0]["message"]
    assert put("simulate --drain a0", [*NODES, *web], rules)["status"] == 0


def test_audit_finds_pods_that_would_not_be_admitted_again_or_at_all(put):
    web = running("ReplicaSet", "web", ["a0", "a1"], cpu=1)
    answer = put("audit --check cannot-restart", [*NODES, *web, quota({"cpu": "1"})])
    assert answer["findings"][0]["pods"] == ["default/web-0", "default/web-1"]
    (found,) = put("audit --check stuck", [*NODES, *web[:-1], quota({"cpu": "1"})])["findings"]
    assert (found["check"], "ResourceQuota default/team" in found["message"]) == ("stuck", True)


def test_a_pod_that_is_made_again_gets_a_newer_limit_ranges_defaults(put):
    cluster = [*nodes("n0", "n1", memory="1Gi"), *running("ReplicaSet", "web", ["n0"], cpu=1)]
    cluster.append(limit_range("Container", defaultRequest={"memory": "2Gi"}))
    assert fates(put("simulate --drain n0", cluster)) == {"web-0": "room"}


@pytest.mark.parametrize(("replicas", "pods"), [(None, 3), (5, 5), (0, 0)])
def test_an_autoscaler_raises_the_replicas_to_its_minimum(put, replicas, pods):
    spec = {"minReplicas": 3, "maxReplicas": 4}
    spec["scaleTargetRef"] = {"kind": "Deployment", "name": "web"}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    scaler = {**head, "metadata": {"name": "web"}, "spec": spec}
    answer = put("simulate", NODES, workload("Deployment", "web", replicas), scaler)
    assert (answer["placed"], answer["status"]) == (pods, 0)
    cluster = [*NODES, *running("Deployment", "web", ["a0"])]
    assert len(fates(put("simulate", cluster, scaler), "new")) == 2


@both_ways
@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"selector": {"matchLabels": {"app": "db", "tier": "x"}}}, "selector"),
        ({"podManagementPolicy": "Parallel"}, "podManagementPolicy"),
        ({"serviceName": "other"}, "serviceName"),
        ({"volumeClaimTemplates": []}, "volumeClaimTemplates"),
        ({"podManagementPolicy": "OrderedReady"}, None),
    ],
)
def test_a_change_of_a_fixed_field_fails_and_is_not_played(put, change, field):
    db = running("StatefulSet", "db", ["a0"], disks="zonal", spec={"serviceName": "db"})
    answer = put(
        "simulate", [*NODES, ZONAL, *db], merged(db[0], {"spec": change | {"replicas": 2}})
    )
    assert (answer["status"], answer["placed"]) == ((1, 0) if field else (0, 1))
    assert [each["why"].split()[0] for each in answer["refused"]] == [f"spec.{field}"] * bool(field)


@both_ways
@pytest.mark.parametrize(
    ("size", "more", "complaint"),
    [
        ("10Gi", [], None),
        ("40Gi", [], None),
        ("41Gi", [], "would grow by 31Gi, where 30Gi is free"),
        ("5Gi", [], "cannot shrink"),
        ("20Gi", [storage_class("lvm", provisioner="x")], "allowVolumeExpansion"),
        ("20Gi", [quota({"requests.storage": "15Gi"})], "allows 15Gi of requests.storage"),
    ],
)
def test_a_claim_grows_as_far_as_its_class_its_pool_and_its_quota_allow(put, size, more, complaint):
    disk, data = bound("data", node="a0", storage_class="lvm", size="10Gi")
    data = merged(data, {"spec": claim("data", storage_class="lvm", size="10Gi")["spec"]})
    pool = {"storageClassName": "lvm", "capacity": "30Gi"}
    pool["nodeTopology"] = {"matchLabels": {HOSTNAME: "a0"}}
    lvm = storage_class("lvm", provisioner="x") | {"allowVolumeExpansion": True}
    cluster = [*NODES, lvm, manifest("CSIStorageCapacity", "a0", **pool), disk, data, *more]
    answer = put("simulate", cluster, claim("data", storage_class="lvm", size=size))
    assert answer["status"] == bool(complaint)
    assert not complaint or complaint in answer["refused"][0]["why"]


def test_a_written_pod_must_pass_the_quota_and_its_kubelet(put):
    pods = pod("fits", node="a0", cpu=40), pod("over", node="a0", cpu=40), pod("third", cpu=1)
    answer = put("simulate", NODES, *pods, quota({"pods": 2}))
    assert fates(answer) == {"fits": "a0", "over": "room"}
    assert [each["what"] for each in answer["refused"]] == ["Pod default/third"]
