"""The kinds of snapshot.storage.k8s.io, which a claim can name as its source."""

from scheduler import Resource

_SNAPSHOTS = "snapshot.storage.k8s.io"
# How a claim's source begins.
SNAPSHOT, CLAIM = (_SNAPSHOTS, "VolumeSnapshot"), ("", "PersistentVolumeClaim")


class VolumeSnapshot(Resource, frozen=True):
    api_version = f"{_SNAPSHOTS}/v1"
    plural = "volumesnapshots"
    optional = True
    fields = ("spec.source", "status.boundVolumeSnapshotContentName")


class VolumeSnapshotContent(Resource, frozen=True):
    api_version = f"{_SNAPSHOTS}/v1"
    plural = "volumesnapshotcontents"
    optional = True
    namespaced = False
    fields = ("spec.driver", "spec.source.volumeHandle", "status.snapshotHandle")
