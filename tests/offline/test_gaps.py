"""What a dump leaves out, and what a pod's own scheduler knows that Berth does not."""

import json

import pytest

from scheduler.errors import UserError
from scheduler.memory.server import merged
from scheduler.model.node import UNREACHABLE
from scheduler.model.placeholder import Placeholder
from scheduler.testing import claim, node, pod
from tests.offline.clusters import ZONAL, both_ways, fates, nodes, running, stored, workload
from tests.support.asking import ask

LICENCE = "0/2 nodes are available: 1 node(s) lack a licence, 1 node(s) were unschedulable."


def subjects(answer):
    return [each["what"] for each in answer["unjudged"]]


def refused(item, message):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return item | {"status": {"conditions": [condition | {"message": message}]}}


@both_ways
@pytest.mark.parametrize("left_out", ["PersistentVolume", "PersistentVolumeClaim"])
def test_a_kind_that_the_dump_lacks_is_not_judged(put, left_out):
    db = running("StatefulSet", "db", ["n0"], disks="local")
    cluster = [*nodes("n0", "n1"), *(item for item in db if item["kind"] != left_out)]
    answer = put("audit", cluster)
    assert (answer["findings"], answer["status"]) == ([], 0)
    assert subjects(answer) == [f"Every {left_out}"]
    assert put("audit --strict", cluster)["status"] == 3
    assert put("audit", cluster, ZONAL, claim("new", storage_class="zonal"))["findings"] == []
    has_moved = fates(put("simulate --drain n0", cluster)) == {"db-0": "n1"}
    assert has_moved is (left_out == "PersistentVolume")  # which says where its claim is


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"disk": "fast"}, "StorageClass"),
        ({"priorityClassName": "high"}, "PriorityClass"),
        ({"resourceClaims": [{"name": "a", "resourceClaimName": "gpu"}]}, "ResourceClaim"),
        ({"schedulingGroup": {"podGroupName": "job"}}, "PodGroup"),
    ],
)
def test_new_pods_do_without_what_they_name_of_such_a_kind(put, fields, kind):
    answer = put("simulate", nodes("n0"), workload("StatefulSet", "db", 2, **fields))
    assert (answer["placed"], answer["status"], subjects(answer)) == (2, 0, [f"Every {kind}"])


@both_ways
def test_a_reason_that_berth_cannot_find_is_shown_and_keeps_the_pod_stuck(put):
    cluster = [node("a"), node("b", unschedulable=True), refused(pod("db"), LICENCE)]
    answer = put("explain db", cluster)
    assert (answer["node"], answer["reported"], answer["status"]) == ("a", LICENCE, 1)
    assert answer["notFound"] == ["node(s) lack a licence"]
    assert "lack a licence" in answer["diagnosis"]
    (found,) = put("audit", cluster)["findings"]
    assert (found["check"], "lack a licence" in found["message"]) == ("stuck", True)


def test_a_reason_that_has_passed_keeps_no_pod_stuck(put):
    waiting = refused(
        pod("new", cpu=3), "0/1 nodes are available: 1 Insufficient cpu. preemption: x"
    )
    old = merged(
        pod("old", node="a", cpu=3), {"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}}
    )
    assert put("audit", [node("a"), old, waiting])["findings"] == []
    assert put("explain new", [node("a"), old, waiting])["status"] == 0
    silent = node("a", taints=[{"key": UNREACHABLE.key, "effect": "NoExecute"}])
    silent["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    assert put("audit --check stuck", [silent, old, waiting])["errors"] == 2


def test_an_empty_file_is_an_error_even_beside_others(put, write):
    with pytest.raises(UserError, match=r"applied\.yaml is empty"):
        put("simulate", nodes("n0"), "# helm has failed\n")


def test_an_older_snapshot_says_what_it_lacks_and_its_made_pods_can_be_evicted(write):
    forever = {"key": UNREACHABLE.key, "operator": "Exists", "effect": "NoExecute"}
    items = [*nodes("n0", "n1"), *running("ReplicaSet", "web", ["n0"], tolerations=[forever])]
    items = [stored(item) for item in items]
    items[-1]["metadata"]["uid"] = "00000007-0a1b2c3d"
    saved = {"apiVersion": "v1", "kind": "List", "berth": {"format": 2}, "items": items}
    file = write(json.dumps(saved), name="old.json")
    answer = json.loads(ask("simulate", "--lose-node", "n0", "-f", file, "-o", "json").out)
    assert fates(answer) == {"web-0": "n1"}
    assert "format 2 has no ResourceQuotas" in answer["unjudged"][0]["why"]


@both_ways
def test_berths_placeholders_are_no_pods_of_the_cluster(put):
    shown = Placeholder("p", "n0", {"cpu": 4000}, "", "default/db", "keep-place", "").manifest()
    shown = merged(
        shown, {"metadata": {"namespace": "held"}, "status": {"nominatedNodeName": "n0"}}
    )
    job = workload("Job", "placeholders-x7", spec={"parallelism": 0})
    cluster = [*nodes("n0"), job, shown, pod("db", cpu=4)]
    assert put("explain db", cluster)["outcome"] == "fits"
    assert fates(put("simulate", cluster)) == {"db": "n0"}
    assert put("audit", cluster)["pods"] == 1
    with pytest.raises(UserError, match="there is no job"):
        put("capacity job/placeholders-x7", cluster)
