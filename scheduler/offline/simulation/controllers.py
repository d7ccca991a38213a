"""The workloads' controllers: which one a pod or a name belongs to, and when each acts."""

from collections.abc import Callable, Iterable, Iterator

from scheduler.errors import UserError
from scheduler.memory.server import Change
from scheduler.model import Pod, PodSet
from scheduler.offline.reading.applying import blaming
from scheduler.offline.reading.inventory import Inventory, WorkloadName
from scheduler.offline.reading.kinds import DaemonSet, Deployment
from scheduler.offline.simulation.pods import NotMade, OtherCause, is_alive, is_ready
from scheduler.offline.simulation.workloads.base import Vacancy, Workload
from scheduler.offline.simulation.workloads.daemons import DaemonPods
from scheduler.offline.simulation.workloads.instance_manager import (
    INSTANCE_MANAGER,
    InstanceManagerPod,
)
from scheduler.offline.simulation.workloads.interchangeable import (
    TEMPLATE_HASH,
    DeploymentPods,
    JobPods,
    ReplicaSetPods,
    ReplicationControllerPods,
)
from scheduler.offline.simulation.workloads.listed import ListedPods
from scheduler.offline.simulation.workloads.stateful import StatefulPods
from scheduler.text.spelling import did_you_mean

# A StatefulSet comes early, since it alone cannot choose other names for its pods.
_BY_KIND: dict[str, type[Workload]] = {
    "DaemonSet": DaemonPods,
    "StatefulSet": StatefulPods,
    "Deployment": DeploymentPods,
    "ReplicaSet": ReplicaSetPods,
    "ReplicationController": ReplicationControllerPods,
    "Job": JobPods,
}
_IN_ORDER = {kind: position for position, kind in enumerate(_BY_KIND)}
_SHORT_NAMES = {
    "deploy": "deployment",
    "ds": "daemonset",
    "es": "elasticsearch",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sts": "statefulset",
}


class Controllers:
    def __init__(
        self, inventory: Inventory, kubelet: Callable[[Pod], None] = lambda _: None
    ) -> None:
        self._inventory, self._kubelet = inventory, kubelet
        self._workloads: dict[WorkloadName, Workload] = {}
        self._by_owner: dict[tuple[str, tuple[str, str]], Workload] = {}
        self._due: dict[Workload, None] = {}
        self._refused: dict[Workload, bool] = {}  # those that try again when time passes
        self.wanted: dict[str, Workload] = {}  # the pods that were lacking at the start, by key
        self.rejected: dict[str, NotMade] = {}  # the written pods that their nodes would not run
        owners: dict[tuple[str, tuple[str, str]], list[Pod]] = {}
        for pod in inventory.objects(Pod).values():
            if pod.owner:
                owners.setdefault((pod.namespace, pod.owner), []).append(pod)
        self._vacant: dict[str, Workload] = {}  # each that has ever wanted a pod with this key
        self._counts: dict[WorkloadName, int] = {}
        for pods in owners.values():
            name = self._name_of(pods[0])
            alive = sum(map(is_alive, pods))
            self._counts[name] = self._counts.get(name, 0) + alive
            for pod in pods:
                if not is_ready(pod):
                    self._index(None, pod)
        inventory.pod_indexes.append(self._index)
        inventory.observers.append(self._observe)

    def called(self, name: WorkloadName) -> Workload:
        if (workload := self._workloads.get(name)) is None:
            update = self._inventory.updates.get(name)
            kind = ListedPods if update and update.pods is not None else _BY_KIND.get(name.kind)
            kind = InstanceManagerPod if name.kind == INSTANCE_MANAGER else kind
            try:
                workload = (kind or Workload)(name, self._inventory, self._kubelet)
            except ValueError as error:
                raise UserError(f"{name}: {error}") from None
            self._workloads[name] = workload
        return workload

    def of(self, pod: Pod) -> Workload | None:
        """Its controller, or the Deployment behind that."""
        if pod.owner is None:
            return None
        if (workload := self._by_owner.get((pod.namespace, pod.owner))) is None:
            workload = self._by_owner[pod.namespace, pod.owner] = self.called(self._name_of(pod))
        return workload

    def daemon_sets(self) -> list[DaemonPods]:
        """Even those that are known only by their pods."""
        names = {
            (found.namespace, found.kind, found.name) for found in self._inventory.all(DaemonSet)
        }
        names |= {n for n, count in self._counts.items() if count and n.kind == DaemonSet.kind}
        found = (self.called(WorkloadName(*name)) for name in sorted(names))
        return [workload for workload in found if isinstance(workload, DaemonPods)]

    def find(self, given: str) -> list[Workload]:
        """`KIND/NAME` or `KIND/NAMESPACE/NAME`. An operator's resource may stand for several."""
        word, *key = given.split("/")
        if len(key) not in (1, 2) or not all([word, *key]):
            raise UserError(f"{given} is not KIND/NAME, such as statefulset/db")
        namespace, name = key if len(key) == 2 else (self._inventory.namespace, key[0])
        word = word.lower().partition(".")[0]
        word = _SHORT_NAMES.get(word, word)
        known = {
            each: names
            for each, names in self._all_names().items()
            if word in (each.kind.lower(), f"{each.kind.lower()}s", f"{each.kind.lower()}es")
        }
        for each, names in known.items():
            if (each.namespace, each.name) == (namespace, name):
                return list(map(self.called, names))
        if namesakes := [f"{word}/{each.key}" for each in known if each.name == name]:
            advice = f"; did you mean {' or '.join(namesakes[:3])}?"
        else:
            neighbours = [each.name for each in known if each.namespace == namespace]
            advice = did_you_mean(name, neighbours[:5000])
        raise UserError(f"there is no {word} {name} in namespace {namespace}{advice}")

    def start(self, only_those_of_files: bool = False) -> None:
        """Has the workloads make the pods that they lack, and give up those that are too many."""
        inventory = self._inventory
        names = {*inventory.origins, *(() if only_those_of_files else self._of_another_size())}
        order = {name: position for position, name in enumerate(inventory.origins)}
        for name in sorted(names, key=lambda n: (_IN_ORDER.get(n.kind, 0), order.get(n, -1), n)):
            workload = self.called(name)
            self._carefully(workload, workload.scale)
            self._begin(workload)
        for daemons in self.daemon_sets() if inventory.new_nodes else ():
            self.cover(daemons, inventory.new_nodes)

    def cover(self, daemons: DaemonPods, node_names: Iterable[str]) -> list[str]:
        """Returns the keys of the pods that it wants on these new nodes."""
        before = set(daemons.vacancies)
        self._carefully(daemons, lambda: daemons.cover(node_names))
        keys = [key for key in daemons.vacancies if key not in before]
        self._begin(daemons)
        return keys

    def why_not_made(self, key: str) -> NotMade | None:
        """None if no controller wants such a pod."""
        workload = self._vacant.get(key)
        is_wanted = workload and key in workload.vacancies
        return workload.why_not_made(key) if workload and is_wanted else self.rejected.get(key)

    def refusals(self) -> Iterator[tuple[str, NotMade, Workload | None]]:
        """The keys of the pods that the API server or a kubelet has refused."""
        yield from ((key, why, None) for key, why in self.rejected.items())
        for workload in self._refused:
            yield from ((k, v.why, workload) for k, v in workload.vacancies.items() if v.why)

    def predecessor(self, key: str) -> Pod | None:
        vacancy = self._vacant[key].vacancies.get(key) if key in self._vacant else None
        return vacancy.old if vacancy else None

    def nudge(self, workload: Workload) -> None:
        self._due[workload] = None

    def retry(self) -> None:
        """Has those whose pods were refused try again."""
        self._due |= dict.fromkeys(self._refused)

    def sync(self) -> None:
        while self._due:
            due, self._due = self._due, {}
            for workload in due:
                self._carefully(workload, workload.sync)
                if workload.vacancies or workload in self._refused:
                    self._vacant |= dict.fromkeys(workload.vacancies, workload)
                    is_refused = any(each.why for each in workload.vacancies.values())
                    self._inventory.set_entry(self._refused, workload, is_refused or None)

    def _begin(self, workload: Workload) -> None:
        for key in workload.vacancies:
            self._inventory.set_entry(self.wanted, key, workload)
        self.nudge(workload)
        self.sync()

    def _carefully(self, workload: Workload, step: Callable[[], None]) -> None:
        try:
            step()
        except ValueError as error:
            if workload.update:
                with blaming(*self._inventory.origins[workload.name]):
                    raise
            # A dump may lack, say, the PriorityClass of a workload that nobody is asking about.
            self._inventory.pass_over(f"Made no pods for {workload.name.key}", str(error))
            why = NotMade(str(error), OtherCause.ADMISSION)
            for key, vacancy in list(workload.vacancies.items()):
                workload.want(key, vacancy._replace(why=why) if vacancy.old else None)
                if not vacancy.old:
                    self._inventory.set_entry(self.wanted, key, None)

    def _of_another_size(self) -> Iterable[WorkloadName]:
        for kind in (workload.kind for workload in _BY_KIND.values() if workload.kind):
            for found in self._inventory.all(kind) if issubclass(kind, PodSet) else ():
                name = WorkloadName(found.namespace, kind.kind, found.name)
                lacking = len(found.ordinals or ()) - self._counts.get(name, 0)
                is_off = lacking > 0 or (lacking and kind is StatefulPods.kind)
                if is_off and not found.terminating and self._inventory.runs_on_its_own(found):
                    yield name

    def _name_of(self, pod: Pod) -> WorkloadName:
        assert pod.owner
        kind, name = pod.owner
        if kind == "ReplicaSet":
            prefix, _, suffix = name.rpartition("-")
            has_deployment = self._inventory.has(Deployment, f"{pod.namespace}/{prefix}")
            if has_deployment or pod.labels.get(TEMPLATE_HASH) == suffix:
                return WorkloadName(pod.namespace, "Deployment", prefix)
        return WorkloadName(pod.namespace, kind, name)

    def _all_names(self) -> dict[WorkloadName, list[WorkloadName]]:
        kinds = (workload.kind for workload in _BY_KIND.values() if workload.kind)
        found = (each for kind in kinds for each in self._inventory.all(kind))
        names = {WorkloadName(each.namespace, each.kind, each.name) for each in found}
        by_source: dict[WorkloadName, list[WorkloadName]] = {}
        for name, update in self._inventory.updates.items():
            if update.source:
                by_source.setdefault(update.source, []).append(name)
        names |= {*self._counts, *self._inventory.updates}
        return {name: [name] for name in sorted(names)} | by_source

    def _index(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod and (workload := self.of(pod)):
            if new and not is_ready(new) and workload.counts(new):
                workload.unready.add(pod.key)
            else:
                workload.unready.discard(pod.key)

    def _observe(self, change: Change) -> None:
        pod, json, is_deleted = change
        if isinstance(pod, Pod) and (workload := self.of(pod)):
            if is_deleted and workload.name.kind != "Node" and workload.counts(pod):
                workload.want(pod.key, Vacancy(pod, json))
            if workload.has_work:
                self._due[workload] = None
