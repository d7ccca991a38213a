"""movable-victims: evicting a pod whose CSI driver is down frees nothing, as it cannot unmount."""

from scheduler import Cluster, Driver, Index, NodeDrivers, PodInfo
from scheduler.plugins.preemption.victims import Victims
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.storage import Storage


class StuckMounts(Index):
    watches = (Driver, NodeDrivers)
    indexes = (Storage, Victims)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._victims = cluster.index(Victims)
        self._victims.is_slow_to_leave.append(self._cannot_unmount)

    def object_changed(self, old: object, new: object) -> None:
        self._victims.changed()

    def _cannot_unmount(self, info: PodInfo) -> bool:
        pod, storage = info.pod, self.cluster.storage
        if not (pod.claims or pod.inline_drivers):
            return False
        listed = self.cluster.objects(NodeDrivers).get(info.node_name)
        claims = storage.claims_under(Rule.MOVABLE_VICTIMS, pod)
        volumes = filter(None, map(storage.volume_of, claims))
        drivers = [*pod.inline_drivers, *(volume.driver for volume in volumes)]
        is_known = (d for d in drivers if d in storage.drivers or d in storage.listing)
        return listed is not None and any(driver not in listed.limits for driver in is_known)


class MovableVictims(VolumePlugin):
    indexes = (StuckMounts,)
