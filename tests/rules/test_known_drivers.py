"""Berth's rules refuse only what could not have started with the real driver."""

from pathlib import Path

import pytest

from scheduler.memory.builders import DRIVER
from scheduler.model.disks import AZURE_DISK, CINDER, EBS, GCE_PD
from scheduler.model.resource import select, selection
from scheduler.model.storage import SELECTED_NODE, StorageClass
from scheduler.plugins.drivers.known import DRIVERS, LONGHORN
from scheduler.plugins.volumes.pending_capacity import WITH_POD, WITHOUT_POD
from scheduler.plugins.volumes.snapshots import VolumeSnapshot, VolumeSnapshotContent
from scheduler.testing import claim, manifest, node, pod, storage_class, volume
from tests.rules.test_driver_rules import (
    CLONE,
    ERRORS,
    NO_DRIVERS,
    RESTORE,
    attachment,
    database,
    longhorn,
    world_with,
)
from tests.rules.test_volume_rules import GIVE_BACK, chosen, metered, order
from tests.support import specs
from tests.support.specs import CLAIM, attach_limit, csi_driver, pool
from tests.support.workloads import disk

LVM, ZFS, LINSTOR = "local.csi.openebs.io", "zfs.csi.openebs.io", "linstor.csi.linbit.com"


def test_the_docs_list_every_known_driver():
    page = (Path(__file__).parents[2] / "docs/drivers.md").read_text()
    assert [name for name in DRIVERS if f"`{name}`" not in page] == []


def as_in_a_snapshot(item):
    return item | select(item, selection(StorageClass.fields))


def two_claims(world, size="60Gi"):
    world.add(*(claim(c, size=size, storage_class="csi") for c in "ab"))
    world.add(pod("db", cpu=2, claims="ab"))
    return chosen(world, "a")


@pytest.mark.parametrize(
    ("driver", "parameters", "adds_up"),
    [
        (DRIVER, {"thinProvision": "yes"}, True),
        ("topolvm.io", {}, True),
        (LONGHORN, {}, True),
        (LVM, {"volgroup": "vg"}, True),
        (LVM, {"volgroup": "vg", "thinProvision": "yes"}, False),
        (LVM, {"vgpattern": "nvme.*"}, False),
        (ZFS, {"fstype": "zfs"}, False),
        (ZFS, {"fstype": "zfs", "thinprovision": "no"}, True),
        (ZFS, {"fstype": "ext4"}, True),
        (ZFS, {"thinprovision": "yes"}, False),
        (ZFS, {"poolpattern": "tank.*"}, False),
        (LINSTOR, {}, False),
        (LINSTOR, {"overProvision": "2"}, True),
        ("device.csi.openebs.io", {}, False),
        ("io.openebs.csi-mayastor", {}, False),
    ],
)
def test_claims_add_up_only_where_the_figure_is_a_total(world, driver, parameters, adds_up):
    world.add(as_in_a_snapshot(storage_class("csi", provisioner=driver, parameters=parameters)))
    world.add(node("n"), csi_driver(driver, storageCapacity=True), pool("n", "100Gi"))
    assert two_claims(world) == (None if adds_up else "n")


@pytest.mark.parametrize(
    ("capacity", "largest", "expected"),
    [("100Gi", "1Ti", "n"), ("0", "80Gi", "n"), ("100Gi", "100Gi", None), ("0", "50Gi", None)],
)
def test_a_pool_that_allows_a_volume_larger_than_itself_is_no_total(
    world, capacity, largest, expected
):
    metered(world).update(pool("n", capacity, maximumVolumeSize=largest))
    assert two_claims(world) == expected


def test_a_pod_is_woken_when_a_pool_turns_out_to_be_thin(world):
    assert two_claims(metered(world, "100Gi")) is None
    world.update(pool("n", "100Gi", maximumVolumeSize="1Ti"))
    assert chosen(world, "a") == "n"


@pytest.mark.parametrize(("switch", "expected"), [("on", "small"), ("class", "large")])
def test_where_it_is_no_total_the_sum_is_preferred(switch, expected):
    world = world_with("capacity-adds-up", switch, provisioner=LVM)
    world.add(csi_driver(LVM, storageCapacity=True), pool("small", "121Gi"), pool("large", "119Gi"))
    assert two_claims(world) == expected


def naming_the_node(name, size="9Gi", **fields):
    annotations = {SELECTED_NODE: "n"}
    return claim(name, size=size, storage_class="csi", annotations=annotations, **fields)


@pytest.mark.parametrize(
    "flaw",
    [
        {"size": "1Pi"},
        {"dataSource": CLONE},
        {"dataSource": RESTORE},
        {"selector": {"matchLabels": {"tier": "gold"}}},
    ],
    ids=["too large", "no such claim", "no such snapshot", "a selector"],
)
def test_a_claim_that_cannot_be_made_closes_no_pool(world, flaw):
    metered(world).add(naming_the_node("hog", **flaw))
    world.add(pod("hog", node="n", claims=["hog"], schedulerName="other"))
    order(world, "data")
    assert chosen(world, "data") == "n"


@pytest.mark.parametrize(
    ("source", "made"), [(CLONE, claim("source")), (RESTORE, manifest(VolumeSnapshot, "nightly"))]
)
def test_it_counts_while_its_source_exists(world, source, made):
    metered(world).add(naming_the_node("copy", dataSource=source))
    world.add(made)
    order(world, "data")
    assert chosen(world, "data") is None
    world.delete(made["kind"], made["metadata"]["name"])
    assert chosen(world, "data") == "n"


def test_a_claim_that_has_come_to_be_too_large_stops_counting(world):
    metered(world).add(naming_the_node("late"))
    order(world, "data", "2Gi")
    assert chosen(world, "data") is None
    world.update(pool("n", "5Gi"))
    assert chosen(world, "data") == "n"


@pytest.mark.parametrize(("has_pod", "seconds"), [(False, WITHOUT_POD), (True, WITH_POD)])
def test_a_claim_whose_volume_does_not_come_is_subtracted_for_a_time(world, has_pod, seconds):
    metered(world).add(naming_the_node("stuck"))
    if has_pod:
        world.add(pod("stuck", claims=["stuck"]))
    order(world, "data")
    world.wait(seconds - 1)
    assert chosen(world, "data") is None
    world.wait(2)
    assert chosen(world, "data") == "n"


def test_it_is_subtracted_again_when_its_pod_comes(world):
    metered(world).add(naming_the_node("early"))
    world.wait(2 * WITHOUT_POD)
    world.add(pod("early", claims=["early"]))
    order(world, "data")
    assert chosen(world, "data") is None


def copy_of(driver, source, where, handle="snap-1", **parameters):
    world = world_with("follow-source")
    world.add(storage_class("copies", provisioner=driver, parameters=parameters))
    world.add(*disk("source", csi={"driver": driver, "volumeHandle": "source"}, **where))
    content = {"driver": driver, "source": {"volumeHandle": "source"}}
    world.add(
        manifest(VolumeSnapshot, "nightly", status={"boundVolumeSnapshotContentName": "c"}),
        manifest(VolumeSnapshotContent, "c", spec=content, status={"snapshotHandle": handle}),
        claim("data", storage_class="copies", dataSource=source),
    )
    return world


ZONAL, LOCAL = {"zone": "a"}, {"node": "small"}
ONLY, BEST, ANYWHERE = ("small", None), ("small", "large"), ("large", "large")


@pytest.mark.parametrize(
    ("driver", "source", "where", "more", "expected"),
    [
        (DRIVER, RESTORE, LOCAL, {"handle": "bak://x"}, ONLY),
        (DRIVER, RESTORE, ZONAL, {}, BEST),
        *((driver, CLONE, ZONAL, {}, ONLY) for driver in (EBS, GCE_PD, AZURE_DISK)),
        *((driver, RESTORE, ZONAL, {}, ANYWHERE) for driver in (EBS, GCE_PD, AZURE_DISK)),
        (GCE_PD, CLONE, ZONAL, {"replication-type": "regional-pd"}, BEST),
        (AZURE_DISK, CLONE, ZONAL, {"skuName": "Premium_ZRS"}, ANYWHERE),
        (CINDER, RESTORE, ZONAL, {}, BEST),
        ("csi.vsphere.vmware.com", RESTORE, ZONAL, {}, ONLY),
        ("rook-ceph.rbd.csi.ceph.com", CLONE, LOCAL, {}, BEST),
        (LONGHORN, RESTORE, LOCAL, {"handle": "snap://source/1"}, BEST),
        (LONGHORN, RESTORE, LOCAL, {"handle": "bak://source/1"}, ANYWHERE),
        (LINSTOR, CLONE, LOCAL, {}, BEST),
        ("topolvm.io", RESTORE, LOCAL, {}, ONLY),
        ("rancher.io/local-path", CLONE, LOCAL, {}, ANYWHERE),
    ],
)
def test_a_copy_is_made_where_its_driver_can_make_it(driver, source, where, more, expected):
    idle, full = (copy_of(driver, source, where, **more) for _ in range(2))
    full.add(pod("filler", cpu=4, node="small"))
    assert (database(idle), database(full)) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, "large"),
        ({"volumeMode": "Block"}, "small"),
        ({"csi": {"volumeAttributes": {"migratable": "true"}}}, "small"),
    ],
)
def test_a_replica_draws_no_pod_that_reads_over_nfs(spec, expected):
    world = world_with("near-replicas")
    world.add(*longhorn("small"))
    world.patch(specs.VOLUME, "data", {"spec": {"accessModes": ["ReadWriteMany"], **spec}})
    assert database(world) == expected


def test_a_rate_limit_on_attaching_is_not_held_against_a_node():
    world = world_with("avoid-failed-attach")
    failed = attachment("large", "other", attachError=ERRORS[0])
    failed["spec"]["attacher"] = GCE_PD
    world.add(failed, *disk("data", "csi", csi={"driver": GCE_PD, "volumeHandle": "data"}))
    assert database(world) == "large"


def test_one_tenants_failed_claims_do_not_steer_anothers():
    world = world_with("reselect-node")
    world.add(claim("tenant/c", storage_class="csi", annotations={SELECTED_NODE: "large"}))
    world.patch(CLAIM, "tenant/c", GIVE_BACK)
    world.add(claim("data", storage_class="csi"))
    assert database(world) == "large"


def with_one_disk(world, how="a pod"):
    world.add(node("n"), *disk("old"), *disk("data"))
    world.add(pod("old", node="n", claims=["old"]) if how == "a pod" else attachment("n", "old"))
    return world


@pytest.mark.parametrize("how", ["a pod", "an attachment"])
def test_a_node_whose_limit_is_not_known_takes_no_further_disk(world, how):
    with_one_disk(world, how).add(attach_limit("n", 5))
    world.patch("CSINode", "n", NO_DRIVERS)
    world.restart()
    world.add(pod("same-disk", claims=["old"]))
    assert (database(world, priority=9), world.node_of("same-disk")) == (None, "n")
    assert world.why_pending("db").endswith("Held back by Berth's rule strict-attach-limits.")
    world.update(attach_limit("n", 5))
    assert world.node_of("db") == "n"


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.delete("Pod", "old"),
        lambda world: world.delete("CSINode", "n"),
        lambda world: world.add(csi_driver(attachRequired=False)),
    ],
    ids=["its disks leave", "it has no CSINode", "the driver attaches nothing"],
)
def test_it_opens_when_the_doubt_ends(world, change):
    with_one_disk(world).add(manifest("CSINode", "n", **NO_DRIVERS))
    assert database(world) is None
    change(world)
    assert world.node_of("db") == "n"


@pytest.mark.parametrize("count", [5, None])
def test_a_limit_that_is_remembered_is_known(world, count):
    with_one_disk(world).add(attach_limit("n", count))
    world.patch("CSINode", "n", NO_DRIVERS)
    assert database(world) == "n"


def test_volumes_that_no_csi_driver_serves_raise_no_doubt(world):
    world.add(node("n"), manifest("CSINode", "n", **NO_DRIVERS))
    world.add(storage_class("csi", provisioner="rancher.io/local-path"))
    for name in "ab":
        order(world, name)
        in_tree = {"csi": None, "portworxVolume": {"volumeID": name}}
        world.add(volume(f"px-{name}", **in_tree), claim(f"px-{name}", volume=f"px-{name}"))
        world.add(pod(f"px-{name}", claims=[f"px-{name}"]))
    assert [chosen(world, "b"), world.node_of("px-b")] == ["n", "n"]
