"""What all controllers have in common: they keep track of vacancies, and fill them."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.memory.server import Json, Manifest, Refused
from scheduler.model import Kind, Pod, decode
from scheduler.model.storage import Claim
from scheduler.offline.reading.defaults import admit, complete
from scheduler.offline.reading.inventory import Inventory, WorkloadName
from scheduler.offline.reading.pods import (
    copied,
    create_copy,
    create_pod,
    from_template,
    owned_by,
    unscheduled,
)
from scheduler.offline.reading.schema import checked
from scheduler.offline.reading.templates import could_have_made, template_of, whole_digest
from scheduler.offline.simulation.pods import NotMade, OtherCause, is_alive
from scheduler.offline.simulation.workloads.spec import spec_and_status

REVISION = "controller-revision-hash"
_CONTAINER_LISTS = ("containers", "initContainers")


class Strategy(NamedTuple):
    name: str
    surge: int = 0  # how many new pods may be made before the old ones go
    unavailable: int = 1
    held_by: str | None = None  # why a changed template replaces no pod


class Vacancy(NamedTuple):
    """A pod that is wanted and does not exist."""

    old: Pod | None = None  # whose place it takes
    json: Json = b""  # of that pod
    is_upgrade: bool = False  # a rollout wants it
    node_name: str = ""  # that a DaemonSet wants it for
    why: NotMade | None = None


class Workload:
    """As it stands, one whose kind Berth does not know: new pods are copies of those that it has.

    So it is too for a known kind whose template is not at hand, as in an old snapshot. A pod that
    is made again keeps its name, which makes it easy to follow. Trials undo all that it keeps.
    """

    kind: ClassVar[Kind | None] = None
    revision_label: ClassVar[str] = ""  # of its pods, if it rolls them

    def __init__(
        self, name: WorkloadName, inventory: Inventory, kubelet: Callable[[Pod], None]
    ) -> None:
        """`kubelet` raises NotMade for a pod that its node would not run."""
        self.name, self._inventory, self._kubelet = name, inventory, kubelet
        self.stored = inventory.get(self.kind, name.key) if self.kind else None
        self.update = inventory.updates.get(name)
        self._spec, self._status = spec_and_status(
            inventory.json(self.stored) if self.stored else b"{}"
        )
        if self.update and self.update.earlier:  # a file has no status, or a stale one
            self._status = spec_and_status(msgspec.json.encode(self.update.earlier))[1]
        self.has_template = bool(self._spec.template and self._spec.template.spec)
        self.vacancies: dict[str, Vacancy] = {}  # by the pod's key
        self.unready: set[str] = set()  # the keys of its pods that exist and are not ready
        self._fresh: dict[str, bool] = {}  # and of those that were made from its template here
        self._up_to_date: dict[object, bool] = {}
        self._next_number = 0

    @cached_property
    def manifest(self) -> Manifest:
        """Empty if there is no such object."""
        return checked(self._inventory.manifest(self.stored), []) if self.stored else {}

    @property
    def replicas(self) -> int:
        """How many pods it wants; for want of knowing, how many it has."""
        if self._spec.replicas is not None:
            return self._spec.replicas
        return 1 if self.has_template else len(self.pods()) + len(self.vacancies)

    @property
    def pinned_to(self) -> str:
        """The node that its template names."""
        template = self._spec.template
        return (template and template.spec and template.spec.node_name) or ""

    @property
    def down(self) -> set[str]:
        return self.unready | self.vacancies.keys()

    @property
    def has_work(self) -> bool:
        return bool(self.vacancies)

    def pods(self) -> list[Pod]:
        return [pod for pod in self._inventory.pods_of(self.name) if is_alive(pod)]

    def counts(self, pod: Pod) -> bool:
        """Whether the pod takes one of its places, so that it is made again if it goes."""
        return is_alive(pod)

    def scale(self) -> None:
        """Notes the pods that it lacks. If the files have changed it, also deletes any surplus."""
        if self.update:
            self.strategy(restarts=False)  # for its errors, while the file's line is known
            for pod in self._surplus():
                self.retire(pod.key)
                self._inventory.note(f"{self.name} gives up the pods that it no longer wants")
        for name in self._lacking():
            self.want(f"{self.name.namespace}/{name}", Vacancy())

    def sync(self) -> None:
        """Makes the pods that it lacks, as far as it may."""
        for key in sorted(self.vacancies, key=self._turn):
            self._try_to_make(key)

    def want(self, key: str, vacancy: Vacancy | None) -> None:
        self._inventory.set_entry(self.vacancies, key, vacancy)

    def retire(self, key: str) -> None:
        if self._inventory.has(Pod, key):
            self._inventory.delete(Pod, key)
        self.want(key, None)

    def free_key(self) -> str:
        """For a further replica."""
        self._inventory.on_undo(partial(setattr, self, "_next_number", self._next_number))
        while self._is_taken(key := f"{self.name.key}-{self._next_number}"):
            self._next_number += 1
        self._next_number += 1
        return key

    def why_not_made(self, key: str) -> NotMade:
        return self.vacancies[key].why or NotMade("its controller has yet to make it", None)

    def make(self, key: str, **spec: object) -> Pod:
        """Fills a vacancy, whether it is its turn or not. Raises NotMade."""
        inventory, vacancy = self._inventory, self.vacancies[key]
        old, node_name = vacancy.old, self.pinned_to
        try:
            if old and not (spec or vacancy.is_upgrade) and self.comes_back(old, vacancy.json):
                inventory.admission.require(old, vacancy.json)
                if node_name:
                    self._kubelet(replace(old, node_name=node_name))
                made = create_copy(old, vacancy.json, node_name, inventory)
            else:
                manifest = self._manifest_for(key.partition("/")[2], vacancy)
                manifest["spec"] |= spec | ({"nodeName": node_name} if node_name else {})
                complete(manifest, inventory)
                if manifest["spec"].get("nodeName"):
                    self._kubelet(decode(Pod, msgspec.json.encode(manifest)))
                made = create_pod(manifest, inventory)
                inventory.set_entry(self._fresh, key, self._is_fresh(key, vacancy) or None)
        except Refused as refusal:
            raise NotMade(str(refusal), OtherCause.ADMISSION) from None
        self.want(key, None)
        return made

    def strategy(self, restarts: bool) -> Strategy:
        """With `restarts`, what is otherwise left to the user is done one pod at a time."""
        return Strategy("one at a time")

    def rolling_order(self) -> list[Pod]:
        """The pods that a rollout would replace, with the ill ones first."""
        old = (pod for pod in self.pods() if pod.key not in self._fresh)
        return sorted(old, key=lambda pod: pod.key not in self.unready)

    def left_by_rollout(self) -> list[Pod]:
        """The pods that a rollout which is under way in the cluster has yet to replace.

        Its status only counts the others. They are the newest revision that has so many pods.
        """
        if self._status.updated >= self._status.pods or not self.revision_label:
            return []
        pods, label = self.rolling_order(), self.revision_label
        sizes = Counter(pod.labels.get(label) for pod in pods)
        latest = self._status.update_revision
        for pod in sorted(pods, key=lambda pod: pod.created, reverse=True):
            is_as_many = sizes[pod.labels.get(label)] == self._status.updated
            if not latest and is_as_many and self.is_up_to_date(pod, self._inventory.json(pod)):
                latest = pod.labels.get(label)
        return [pod for pod in pods if pod.labels.get(label) != latest]

    def may_replace(self, keys: Iterable[str], strategy: Strategy) -> list[str]:
        """Those of its old pods, from the front, that a rollout without surge deletes now."""
        down, going = self.down, []
        for key in keys:
            if key not in down and len(down) >= strategy.unavailable:
                break
            going.append(key)
            down.add(key)
        return going

    def comes_back(self, pod: Pod, json: Json) -> bool:
        """Whether the pod, if it were deleted, would be asked for again as it is."""
        return self._makes_a_copy(pod, json) and not self._inventory.admission.adds_to(pod, json)

    def _makes_a_copy(self, pod: Pod, json: Json) -> bool:
        return self.is_up_to_date(pod, json)

    def is_up_to_date(self, pod: Pod, json: Json) -> bool:
        if not self.has_template or pod.key in self._fresh:
            return True
        if pod.shape not in self._up_to_date:
            has_changed = self.update and self.update.has_changed
            self._up_to_date[pod.shape] = not has_changed and could_have_made(
                self._comparable(), msgspec.json.decode(json)
            )
        return self._up_to_date[pod.shape]

    def _turn(self, key: str) -> int:
        """For a quota that has room again. Whoever was refused before has backed off."""
        return self.vacancies[key].why is not None

    def _try_to_make(self, key: str) -> bool:
        try:
            self.make(key)
        except NotMade as why:
            self.want(key, self.vacancies[key]._replace(why=why.with_traceback(None)))
            return False
        return True

    def _is_fresh(self, key: str, vacancy: Vacancy) -> bool:
        return True

    def _lacking(self) -> Iterable[str]:
        return ()

    def _surplus(self) -> list[Pod]:
        return []

    def _is_taken(self, key: str) -> bool:
        return key in self.vacancies or self._inventory.has(Pod, key)

    def _comparable(self) -> Manifest:
        """The template, without what the controller does not pass on to its pods as it is."""
        return template_of(self._inventory.manifest(self.stored)) or {} if self.stored else {}

    def _manifest_for(self, name: str, vacancy: Vacancy) -> Manifest:
        """A pod that is up to date is copied, which keeps what webhooks have added to it."""
        if vacancy.old and self.is_up_to_date(vacancy.old, vacancy.json):
            return self._copy_of(vacancy.old, vacancy.json, name)
        if self.has_template:
            return self._from_template(name)
        if not self.update:
            why = "its template is not at hand, so new pods are copies of one that it has"
            self._inventory.pass_over(str(self.name), why)
        return self._like_a_sibling(name, self._model)

    def _like_a_sibling(self, name: str, model: tuple[Pod, Json] | None) -> Manifest:
        if model is None:
            raise ValueError("it has neither a template nor a pod")
        copy = self._copy_of(*model, name)
        for volume in copy["spec"].get("volumes") or ():
            source = volume.get("persistentVolumeClaim") or {}
            if model[0].name in source.get("claimName", ""):  # as a replica's own are named
                source["claimName"] = self._copy_claim(source["claimName"], model[0].name, name)
        return copy

    @cached_property
    def _model(self) -> tuple[Pod, Json] | None:
        """The newest of the pods that it had."""
        known = [(pod, self._inventory.json(pod)) for pod in self.pods()]
        known += [(each.old, each.json) for each in self.vacancies.values() if each.old]
        old = (pair for pair in known if pair[0].key not in self._fresh)
        return max(old, key=lambda pair: pair[0].created, default=None)

    def _from_template(self, name: str, template: Manifest | None = None) -> Manifest:
        pod = from_template(
            "Pod", template or self.manifest["spec"]["template"], name, self.name.namespace
        )
        for field, containers in self._injected.items():
            own = pod["spec"].get(field, [])
            taken = {container.get("name") for container in own}
            pod["spec"][field] = own + [copied(c) for c in containers if c.get("name") not in taken]
        return owned_by(pod, *self._owner)

    @cached_property
    def _owner(self) -> tuple[str, str, str]:
        return self.name.kind, self.name.name, self.stored.uid if self.stored else ""

    @cached_property
    def _revision(self) -> str:
        return whole_digest(self._inventory.manifest(self.stored)) if self.stored else ""

    @cached_property
    def _injected(self) -> dict[str, list[Manifest]]:
        """The containers that webhooks have added to its pods, and so will add to new ones."""
        earlier = template_of((self.update.earlier or {}) if self.update else self.manifest)
        if not (earlier and self._model):
            return {}
        running = msgspec.json.decode(self._model[1])["spec"]
        if not (own := _container_names(earlier.get("spec"))) <= _container_names(running):
            return {}
        added = {
            field: [each for each in running.get(field) or () if each.get("name") not in own]
            for field in _CONTAINER_LISTS
        }
        return {field: containers for field, containers in added.items() if containers}

    def _copy_of(self, pod: Pod, json: Json, name: str) -> Manifest:
        copy = unscheduled(msgspec.json.decode(json))
        labels = {key: name if value == pod.name else value for key, value in pod.labels.items()}
        copy["metadata"] |= {"name": name, "labels": labels}
        return copy

    def _copy_claim(self, claim_name: str, old_pod: str, new_pod: str) -> str:
        inventory, namespace = self._inventory, self.name.namespace
        name = new_pod.join(claim_name.rsplit(old_pod, 1))
        model = inventory.find(Claim, f"{namespace}/{claim_name}")
        if model and not inventory.has(Claim, f"{namespace}/{name}"):
            model["spec"].pop("volumeName", None)
            admit(from_template(Claim.kind, {"spec": model["spec"]}, name, namespace), inventory)
        return name


def _container_names(spec: Any) -> set[str]:
    lists = ((spec or {}).get(field) or () for field in _CONTAINER_LISTS)
    return {container.get("name") for containers in lists for container in containers}
