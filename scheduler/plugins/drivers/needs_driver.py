"""needs-driver: a pod's disks go only to nodes on which their CSI driver runs."""

from collections.abc import Iterable, Iterator

from scheduler import Cause, Mask, NodeAdded, Nodes, Pod, Refusal, Topic
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.required_drivers import driver_topics, where_drivers_are_needed


class NeedsDriver(VolumePlugin):
    cause = Cause.VOLUME

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if (pod.claims or pod.inline_drivers or pod.inline_disks) and self.cluster.storage.drivers:
            for driver, rows in where_drivers_are_needed(pod, self, self._lacking):
                reason = f"node(s) did not have the CSI driver {driver}"
                yield Refusal(rows, reason, curable_by_eviction=False, rule=Rule.NEEDS_DRIVER)

    def listens_to(self, pod: Pod) -> Iterable[Topic]:
        return [NodeAdded, *driver_topics(pod, self.cluster.storage)]

    def _lacking(self, driver: str, class_name: str) -> Mask | None:
        """A driver that no node lists may be one that never registers."""
        storage = self.cluster.storage
        is_needed = driver in storage.drivers and driver in storage.listing
        return (
            ~storage.listing.mask(driver)
            if is_needed and storage.applies(Rule.NEEDS_DRIVER, class_name)
            else None
        )
