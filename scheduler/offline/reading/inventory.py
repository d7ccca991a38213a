"""The objects that have been read, held by an in-memory API server."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from scheduler.containers.counting import MultiMap
from scheduler.memory.devices import ClaimController
from scheduler.memory.server import ApiServer, Manifest
from scheduler.memory.volumes import VolumeController
from scheduler.model import Kind, Node, Object, Pod
from scheduler.model.selectors import Selector
from scheduler.model.storage import Claim
from scheduler.offline.reading.admission import Admission
from scheduler.offline.reading.files import Origin
from scheduler.offline.reading.kinds import ADMISSION_KINDS, WORKLOAD_KINDS, Autoscaler
from scheduler.offline.reading.operators import KINDS as OPERATORS_KINDS
from scheduler.offline.reading.templates import runs_on_its_own
from scheduler.plugins.devices.model.claims import ResourceClaim, ResourceClaimTemplate
from scheduler.registry import settings_for


class Unjudged(msgspec.Struct, frozen=True):
    """What might have made pods or decided their place, and was passed over or guessed."""

    what: str
    why: str


class RefusedChange(msgspec.Struct):
    """An object of the files that the cluster would not take."""

    what: str
    why: str


class WorkloadName(NamedTuple):
    namespace: str
    kind: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Update(NamedTuple):
    """What the files say of a workload that is not just part of a dump."""

    earlier: Manifest | None = None  # the object that it replaces, if that has a template
    has_changed: bool | None = None  # its template; None if only its pods can tell
    source: WorkloadName | None = None  # the operator's resource of which it is an estimate
    pods: Mapping[str, Manifest] | None = None  # by name, if the operator makes them itself


class Inventory(ApiServer):
    def __init__(self, kinds: Iterable[Kind], now: float, namespace: str = "default") -> None:
        """`kinds` are the plugins'. The built-in ones are read whichever plugins run."""
        first: list[Kind] = [*ADMISSION_KINDS, ResourceClaimTemplate, *settings_for().kinds]
        super().__init__([*first, *kinds, *WORKLOAD_KINDS, Autoscaler, *OPERATORS_KINDS], now)
        self.began = now
        self.namespace = namespace  # of what names none
        self.is_live = False  # whether a cluster was listed
        self.is_saved = False  # or a snapshot read
        self.is_of_old_format = False
        self.absent: set[Kind] = set()  # the kinds of which nothing is known
        self.changes_the_cluster = False  # the files have more than workloads, beside a dump
        self.notes: list[str] = []  # what the reader should know about how it was read
        self.unjudged: list[Unjudged] = []  # each is a note too
        self.has_left_out = False  # some of that is a change in the files
        self.refused: list[RefusedChange] = []
        self.new_pods: list[str] = []  # the keys of the pods that were written, and not stored
        self.pinned_pods: list[str] = []  # those of them that are to start on a node they name
        self.new_nodes: list[str] = []  # the names of those that the files add to a cluster
        self.wanted_pods = 0  # how many the workloads lack
        # The workloads that may lack pods, since they are from files other than a snapshot.
        self.origins: dict[WorkloadName, tuple[Origin, str]] = {}  # with the kind written there
        self.updates: dict[WorkloadName, Update] = {}
        self.admission = Admission(self)
        self.volume_controller = VolumeController(self, automatic=True)
        self.volume_controller.on_provisioned.append(self._note_unknown_zone)
        self.claim_controller = ClaimController(self, self._note_prepared)
        self._noted: set[str] = set()
        self._by_owner: MultiMap[object, str] | None = None  # built when first needed

    def delete_gracefully(self, target: Object) -> None:
        """A pod that is told to go leaves at once."""
        if isinstance(target, Pod):
            self.delete(Pod, target.key)
        else:
            super().delete_gracefully(target)

    def runs_on_its_own(self, workload: Object) -> bool:
        return runs_on_its_own(workload.kind, self.json(workload))

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.notes.append(text)

    def pass_over(self, what: str, why: str) -> None:
        if (text := f"{what}: {why}") not in self._noted:
            self.note(text)
            self.unjudged.append(Unjudged(what, why))

    def leave_out(self, what: str, why: str) -> None:
        """For what the files would change, and is not played."""
        self.has_left_out = True
        self.pass_over(what, why)

    def refuse(self, what: str, why: str) -> None:
        if (text := f"{what} would be refused: {why}") not in self._noted:
            self.note(text)
            self.refused.append(RefusedChange(what, why))

    def lacks(self, kind: Kind) -> bool:
        return kind in self.absent

    def does_without(self, kind: Kind) -> bool:
        """For one that a pod needs and that is not there: whether it may exist all the same."""
        if self.lacks(kind):
            why = "none is at hand, so those that are named are taken to stand in no pod's way"
            self.pass_over(f"Every {kind.kind}", why)
        return self.lacks(kind)

    def pods_of(self, owner: WorkloadName) -> list[Pod]:
        """A Deployment's are those of the ReplicaSets that are named after it."""
        return self._indexed(owner)

    def orphans_like(self, namespace: str, selector: Selector) -> list[Pod]:
        """Among them are all the pods without a controller that match."""
        labels: Iterable[object] = selector.anchors() or (None,)
        return [pod for label in labels for pod in self._indexed((namespace, label))]

    def _indexed(self, key: object) -> list[Pod]:
        if self._by_owner is None:
            self._by_owner = MultiMap()
            for pod in self.all(Pod):
                self._index(None, pod)
            self.pod_indexes.append(self._index)
        pods = (self.get(Pod, pod_key) for pod_key in self._by_owner.get(key, ()))
        return [pod for pod in pods if pod and key in _index_keys(pod)]

    def _index(self, old: Pod | None, pod: Pod | None) -> None:
        if (
            pod
            and self._by_owner is not None
            and not (old and old.owner and old.owner == pod.owner)
        ):
            for key in _index_keys(pod):
                self._by_owner.add(key, pod.key)

    def _note_prepared(self, _: ResourceClaim) -> None:
        self.note("Devices with binding conditions are taken to become ready")

    def _note_unknown_zone(self, claim: Claim, node: Node | None) -> None:
        if node is None:
            self.pass_over(
                f"StorageClass {claim.storage_class}",
                "it makes volumes before their pods have nodes. Its driver picks their zones, so "
                "they are taken to be reachable wherever the class allows",
            )


def _index_keys(pod: Pod) -> Iterator[object]:
    if pod.owner is None:
        yield from ((pod.namespace, label) for label in (None, *pod.labels.items()))
        return
    kind, name = pod.owner
    yield pod.namespace, kind, name
    if kind == "ReplicaSet":
        yield pod.namespace, "Deployment", name.rpartition("-")[0]
