"""The rules about what CSI drivers can do, each beside what happens with it switched off."""

import pytest

from scheduler.memory.builders import DRIVER
from scheduler.model.storage import SELECTED_NODE
from scheduler.plugins.drivers.attachments import AVOIDED_FOR
from scheduler.plugins.drivers.near_replicas import LonghornReplica
from scheduler.plugins.volumes.snapshots import VolumeSnapshot, VolumeSnapshotContent
from scheduler.testing import World, claim, manifest, node, pod, storage_class, volume
from tests.support import specs
from tests.support.specs import CLAIM, attach_limit, csi_driver
from tests.support.workloads import disk

NO_DRIVERS = {"spec": {"drivers": []}}
CLONE = {"kind": CLAIM, "name": "source"}
RESTORE = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"}
each_switch = pytest.mark.parametrize("switch", ["on", "flag", "class"])


def world_with(rule, switch="on", provisioner=DRIVER):
    """Of its two nodes, the built-in scores prefer `large`."""
    world = World(disabled_rules=[rule] if switch == "flag" else [])
    opt_out = {"berth.scheduler/disable-rules": rule} if switch == "class" else None
    world.add(storage_class("csi", provisioner=provisioner, annotations=opt_out))
    world.add(node("small", zone="a"), node("large", zone="b", cpu=16))
    return world


def database(world, name="db", **fields):
    world.add(pod(name, cpu=2, claims=["data"], **fields))
    return world.node_of(name) or specs.selected_node(world.get(CLAIM, "data"))


def attachment(node_name, volume_name, **status):
    spec = {"attacher": DRIVER, "nodeName": node_name}
    spec["source"] = {"persistentVolumeName": volume_name}
    return manifest("VolumeAttachment", f"{volume_name}-{node_name}", spec=spec, status=status)


@each_switch
@pytest.mark.parametrize("data", [disk("data", "csi"), [claim("data", storage_class="csi")]])
def test_a_disk_goes_where_its_driver_runs(switch, data):
    world = world_with("needs-driver", switch)
    world.add(csi_driver(), attach_limit("small", 9), *data)
    assert database(world) == ("small" if switch == "on" else "large")


def test_a_pod_waits_for_the_driver_of_a_new_node():
    world = world_with("needs-driver")
    world.add(csi_driver(), attach_limit("small", 9), *disk("data", "csi", node="large"))
    assert database(world) is None
    assert world.why_pending("db").endswith("Held back by Berth's rule needs-driver.")
    world.add(attach_limit("large", 9))
    world.wait(2)
    assert world.node_of("db") == "large"


@pytest.mark.parametrize("evidence", [csi_driver(), attach_limit("small", 9)])
def test_a_driver_that_may_never_register_is_not_waited_for(evidence):
    world = world_with("needs-driver")
    world.add(evidence, *disk("data", "csi"))
    assert database(world) == "large"


def snapshot_of_source():
    status = {"boundVolumeSnapshotContentName": "content"}
    return [
        manifest(VolumeSnapshot, "nightly", spec={"source": {}}, status=status),
        manifest(
            VolumeSnapshotContent,
            "content",
            spec={"driver": DRIVER, "source": {"volumeHandle": "source"}},
        ),
    ]


@each_switch
@pytest.mark.parametrize("source", [{"dataSource": CLONE}, {"dataSourceRef": RESTORE}])
def test_a_copy_is_made_beside_its_source(switch, source):
    world = world_with("follow-source", switch)
    world.add(*disk("source", node="small"), *snapshot_of_source())
    world.add(claim("data", storage_class="csi", **source))
    assert database(world) == ("small" if switch == "on" else "large")


@pytest.mark.parametrize(
    ("where", "provisioner", "expected"),
    [
        ({"node": "small"}, DRIVER, None),
        ({"zone": "a"}, DRIVER, "large"),
        ({"node": "small"}, "other.example.com", "large"),
        ({"node": "deleted"}, DRIVER, "large"),
    ],
    ids=["a node's own", "a zone of one node", "another driver", "its node is gone"],
)
def test_a_copy_goes_elsewhere_only_if_its_driver_could_make_it_there(where, provisioner, expected):
    world = world_with("follow-source", provisioner=provisioner)
    world.add(*disk("source", **where), pod("filler", cpu=4, node="small"))
    world.add(claim("data", storage_class="csi", dataSource=CLONE))
    assert database(world) == expected
    assert ("follow-source" in world.why_pending("db")) == (expected is None)


def longhorn(node_name, **spec):
    healthy = {"active": True, "healthyAt": "2030-01-01T00:00:00Z", "failedAt": ""}
    spec = healthy | {"nodeID": node_name, "volumeName": "handle"} | spec
    source = {"driver": "driver.longhorn.io", "volumeHandle": "handle"}
    return [*disk("data", "csi", csi=source), manifest(LonghornReplica, "system/r", spec=spec)]


@each_switch
def test_a_pod_goes_to_a_replica_of_its_volume(switch):
    world = world_with("near-replicas", switch)
    world.add(*longhorn("small"))
    assert database(world) == ("small" if switch == "on" else "large")


@pytest.mark.parametrize(
    "flaw",
    [{"failedAt": "2030-01-02T00:00:00Z"}, {"healthyAt": ""}, {"active": False}, {"nodeID": 7}],
)
def test_a_replica_that_is_not_healthy_draws_no_pod(flaw):
    world = world_with("near-replicas")
    world.add(*longhorn("small", **flaw))
    assert database(world) == "large"


@each_switch
def test_a_pod_goes_where_its_disk_is_still_attached(switch):
    world = world_with("stay-attached", switch)
    world.add(*disk("data", "csi"), attachment("small", "data", attached=True))
    assert database(world) == ("small" if switch == "on" else "large")


ERRORS = [{"errorCode": 8}, {"message": "rpc error: code = ResourceExhausted desc = full"}]


@each_switch
@pytest.mark.parametrize("error", ERRORS)
def test_a_node_that_ran_out_of_slots_is_avoided(switch, error):
    world = world_with("avoid-failed-attach", switch)
    world.add(*disk("data", "csi"), attachment("large", "other", attachError=error))
    world.add(attachment("large", "data", attached=True))
    assert database(world) == ("small" if switch == "on" else "large")


@pytest.mark.parametrize(
    "change",
    [lambda w: w.wait(AVOIDED_FOR + 1), lambda w: w.add(pod("filler", cpu=4, node="small"))],
    ids=["later", "as a last resort"],
)
def test_it_is_used_again(change):
    world = world_with("avoid-failed-attach")
    world.add(*disk("data", "csi"), attachment("large", "other", attachError=ERRORS[0]))
    change(world)
    assert database(world) == "large"


@each_switch
def test_a_small_claim_leaves_the_large_volume(switch):
    world = world_with("closest-size", switch, provisioner="kubernetes.io/no-provisioner")
    for name, size in (("small", "12Gi"), ("large", "1Ti")):
        world.add(volume(name, size=size, storage_class="csi", node=name))
    world.add(claim("data", size="10Gi", storage_class="csi"))
    assert database(world) == ("small" if switch == "on" else "large")


@each_switch
def test_a_pod_that_cannot_unmount_is_the_last_victim(switch):
    world = world_with("movable-victims", switch)
    world.add(csi_driver(), manifest("CSINode", "large", **NO_DRIVERS), *disk("data", "csi"))
    world.add(specs.started(pod("plain", cpu=8, node="large"), day=1))
    world.add(specs.started(pod("stuck", cpu=8, node="large", claims=["data"]), day=2))
    world.add(pod("urgent", cpu=8, priority=9))
    left = [name for name in ("plain", "stuck") if world.get("Pod", name)]
    assert left == (["stuck"] if switch == "on" else ["plain"])


@pytest.mark.parametrize(
    ("cordoned", "has_driver", "expected"),
    [(True, False, "small"), (True, True, "large"), (False, False, "large")],
)
def test_a_claim_lets_go_of_a_cordoned_node_that_lost_its_driver(cordoned, has_driver, expected):
    world = world_with("reselect-node")
    listed = attach_limit("large", 9) if has_driver else manifest("CSINode", "large", **NO_DRIVERS)
    world.add(csi_driver(), attach_limit("small", 9), listed)
    world.patch("Node", "large", {"spec": {"unschedulable": cordoned}})
    world.add(claim("data", storage_class="csi", annotations={SELECTED_NODE: "large"}))
    database(world)
    world.wait(30)
    assert specs.selected_node(world.get(CLAIM, "data")) == expected


def test_a_misspelt_rule_in_a_class_is_named_in_the_log(caplog):
    world_with("needs-drivers", "class")
    assert caplog.messages == [
        "StorageClass csi: the annotation berth.scheduler/disable-rules names no rule "
        "'needs-drivers'; did you mean needs-driver?"
    ]
