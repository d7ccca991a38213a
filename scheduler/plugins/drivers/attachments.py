"""stay-attached and avoid-failed-attach: what VolumeAttachments say about nodes."""

from collections.abc import Iterator

from scheduler import Attachment, Cluster, Floats, Index, Mask, Nodes, Pod, Refusal
from scheduler.plugins.by_node import NodeSets
from scheduler.plugins.drivers.known import facts_of
from scheduler.plugins.rules import Rule
from scheduler.plugins.scoring import share_of_lists
from scheduler.plugins.volumes.base import VolumePlugin
from scheduler.plugins.volumes.required_drivers import where_drivers_are_needed
from scheduler.plugins.volumes.storage import Storage

AVOIDED_FOR = 300.0


class StayAttached(VolumePlugin):
    """Anywhere else the pod would hang until the disk has been detached."""

    defers = True
    weight = 3

    def score_nodes(self, pod: Pod, nodes: Nodes) -> Floats | None:
        storage, attached = self.cluster.storage, []
        for claim in storage.claims_of(pod) if pod.claims and storage.attachments_of else ():
            attachments = storage.attachments_of.get(claim.volume_name)
            volume = storage.volume_of(claim)
            if not (attachments and volume and volume.is_for_one_node):
                continue
            in_use = any(not (u.hold or u.is_leaving) for u in storage.users.get(claim.key, ()))
            if not in_use and storage.applies(Rule.STAY_ATTACHED, claim.storage_class):
                attached.append([each.node_name for each in attachments if each.is_attached])
        return share_of_lists(attached, nodes) if attached else None


class FailedAttachments(Index):
    watches = (Attachment,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes = NodeSets(cluster.nodes)  # by driver

    def object_seen(self, old: Attachment | None, new: Attachment | None) -> None:
        if not (new and facts_of(new.driver).exhausted_means_full):
            return
        if new.exhausted_at is not None and new.exhausted_at != (old and old.exhausted_at):
            cluster, where = self.cluster, (new.driver, new.node_name)
            self.nodes.add(*where)
            cluster.call_at(
                (self, where), cluster.now + AVOIDED_FOR, lambda: self.nodes.discard(*where)
            )


class AvoidFailedAttach(VolumePlugin):
    """The driver has published a limit that is too high."""

    indexes = (Storage, FailedAttachments)
    wakes_on = ()

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if (pod.claims or pod.inline_disks) and self.cluster.index(FailedAttachments).nodes:
            for _, rows in where_drivers_are_needed(pod, self, self._failed):
                reason = "node(s) lately had no slot to attach a volume"
                yield Refusal(rows, reason, last_resort=True, rule=Rule.AVOID_FAILED_ATTACH)

    def _failed(self, driver: str, class_name: str) -> Mask | None:
        failed = self.cluster.index(FailedAttachments).nodes
        applies = driver in failed and self.cluster.storage.applies(
            Rule.AVOID_FAILED_ATTACH, class_name
        )
        return failed.mask(driver) if applies else None
