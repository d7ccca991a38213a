"""What Berth knows of particular storage drivers. docs/drivers.md has the same table for users.

Each entry was read from the driver's source, which it names with the commit. None was run. A
driver that is not listed is taken to follow the CSI specification.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from scheduler import StorageClass

LONGHORN = "driver.longhorn.io"
# A class's, with the keys in lower case. List each one that is read in `StorageClass.fields`.
Parameters = Mapping[str, str]


class Copy(Enum):
    """Where a driver can make a clone or a restore."""

    ANYWHERE = auto()
    BEST_AT_SOURCE = auto()  # elsewhere it is slower, or depends on how the storage is set up
    ONLY_AT_SOURCE = auto()
    UNKNOWN = auto()  # only at the source if that is one node's own volume


@dataclass(frozen=True)
class Facts:
    source: str
    # Whether each new volume takes its whole size from `capacity` in a CSIStorageCapacity.
    capacity_is_total: Callable[[Parameters], bool] = lambda _: True
    clone: Callable[[Parameters], Copy] = lambda _: Copy.UNKNOWN
    restore: Copy = Copy.UNKNOWN
    backups: tuple[str, ...] = ()  # how the handles of snapshots in an object store begin
    exhausted_means_full: bool = True  # whether ResourceExhausted on attaching is about the node


def _never(_: Parameters) -> bool:
    return False


def _always(copy: Copy) -> Callable[[Parameters], Copy]:
    return lambda _: copy


def _is_one_thick_volume_group(parameters: Parameters) -> bool:
    """The figure is that of the largest group that matches. `volgroup` overrides `vgpattern`."""
    return "volgroup" in parameters and parameters.get("thinprovision") != "yes"


def _reserves_in_one_zfs_pool(parameters: Parameters) -> bool:
    """By default a dataset has only a quota, and a zvol reserves its size."""
    thin, is_dataset = parameters.get("thinprovision"), parameters.get("fstype") == "zfs"
    return "poolpattern" not in parameters and (thin == "no" if is_dataset else thin != "yes")


def _counts_linstor_reservations(parameters: Parameters) -> bool:
    """Without a ratio the figure is physical space, and the class does not say if that is thin."""
    return any(key.rpartition("/")[2] == "overprovision" for key in parameters)


def _clone_of_gce_disk(parameters: Parameters) -> Copy:
    is_regional = parameters.get("replication-type", "").lower() == "regional-pd"
    is_regional |= parameters.get("type", "").lower() == "hyperdisk-balanced-high-availability"
    return Copy.BEST_AT_SOURCE if is_regional else Copy.ONLY_AT_SOURCE


def _clone_of_azure_disk(parameters: Parameters) -> Copy:
    sku = parameters.get("skuname") or parameters.get("storageaccounttype", "")
    return Copy.ANYWHERE if sku.lower().endswith("zrs") else Copy.ONLY_AT_SOURCE


_ONLY, _BEST, _ANYWHERE = Copy.ONLY_AT_SOURCE, Copy.BEST_AT_SOURCE, Copy.ANYWHERE
_TOPOLVM = Facts(
    "topolvm/topolvm 83e3dcee internal/driver/controller.go", clone=_always(_ONLY), restore=_ONLY
)
DRIVERS: dict[str, Facts] = {
    "ebs.csi.aws.com": Facts(
        "kubernetes-sigs/aws-ebs-csi-driver 429e202e pkg/driver/controller.go",
        clone=_always(_ONLY),
        restore=_ANYWHERE,
    ),
    "pd.csi.storage.gke.io": Facts(
        "kubernetes-sigs/gcp-compute-persistent-disk-csi-driver b560165c "
        "pkg/gce-pd-csi-driver/controller.go pkg/common/utils.go",
        clone=_clone_of_gce_disk,
        restore=_ANYWHERE,
        exhausted_means_full=False,  # it stands for a quota or a rate limit
    ),
    "disk.csi.azure.com": Facts(
        "kubernetes-sigs/azuredisk-csi-driver d983d613b pkg/azuredisk/controllerserver.go",
        clone=_clone_of_azure_disk,
        restore=_ANYWHERE,
    ),
    "csi.vsphere.vmware.com": Facts(
        "kubernetes-sigs/vsphere-csi-driver bf8090256 pkg/csi/service/common/vsphereutil.go",
        restore=_ONLY,  # on the snapshot's datastore
    ),
    "cinder.csi.openstack.org": Facts(
        "kubernetes/cloud-provider-openstack c453fb7c9 pkg/csi/cinder/controllerserver.go",
        clone=_always(_BEST),  # the driver asks for any zone, which the cloud may refuse
        restore=_BEST,
    ),
    "rbd.csi.ceph.com": Facts(
        "ceph/ceph-csi 52fcb7b00 internal/rbd/rbd_journal.go",
        clone=_always(_BEST),  # the source's pool must serve the zone, and may serve several
        restore=_BEST,
    ),
    "cephfs.csi.ceph.com": Facts(
        "ceph/ceph-csi 52fcb7b00 internal/cephfs",
        clone=_always(_ANYWHERE),  # it has no topology
        restore=_ANYWHERE,
    ),
    LONGHORN: Facts(
        "longhorn/longhorn-manager 5ddaa369f csi/controller_server.go",
        clone=_always(_BEST),  # it copies over the network
        restore=_BEST,
        backups=("bak://", "bs://", "bi://"),
    ),
    "linstor.csi.linbit.com": Facts(
        "piraeusdatastore/linstor-csi 44aa98a pkg/client/linstor.go",
        capacity_is_total=_counts_linstor_reservations,
        clone=_always(_BEST),  # it copies beside the source, and then adds replicas
        restore=_BEST,
    ),
    "io.openebs.csi-mayastor": Facts(
        "openebs/mayastor-control-plane c02e0cb7 "
        "control-plane/csi-driver/src/bin/controller/controller.rs",
        capacity_is_total=_never,  # the pools' size, however full they are
    ),
    "local.csi.openebs.io": Facts(
        "openebs/lvm-localpv f3276f4 pkg/driver/controller.go pkg/driver/params.go",
        capacity_is_total=_is_one_thick_volume_group,
    ),
    "zfs.csi.openebs.io": Facts(
        "openebs/zfs-localpv d52f9a9 pkg/driver/controller.go pkg/zfs/zfs_util.go, "
        "and its pull request 752 for `poolpattern`",
        capacity_is_total=_reserves_in_one_zfs_pool,
        clone=_always(_ONLY),
        restore=_ONLY,
    ),
    "device.csi.openebs.io": Facts(
        "openebs/device-localpv 1948fe1 pkg/driver/controller.go",
        capacity_is_total=_never,  # the largest free piece of one disk
    ),
    "topolvm.io": _TOPOLVM,
    "topolvm.cybozu.com": _TOPOLVM,
    "hostpath.csi.k8s.io": Facts(
        "kubernetes-csi/csi-driver-host-path 1f2b2e64 pkg/hostpath/controllerserver.go"
    ),
    "rancher.io/local-path": Facts(
        "rancher/local-path-provisioner 9fa2a62e provisioner.go",
        capacity_is_total=_never,  # it is no CSI driver, and ignores sizes
        clone=_always(_ANYWHERE),  # and sources: the new directory is empty
        restore=_ANYWHERE,
    ),
}
_UNKNOWN = Facts("the CSI specification")


def facts_of(driver: str) -> Facts:
    """Rook puts its namespace before the names of Ceph's drivers."""
    name = ".".join(driver.split(".")[-4:]) if driver.endswith(".csi.ceph.com") else driver
    return DRIVERS.get(name, _UNKNOWN)


def capacity_is_total(storage_class: StorageClass) -> bool:
    return facts_of(storage_class.driver).capacity_is_total(storage_class.parameters)
