"""StatefulSets: numbered pods, each with claims of its own."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice

import msgspec

from scheduler.memory.server import Json, Manifest
from scheduler.model import Pod
from scheduler.model.storage import Claim
from scheduler.model.workloads import StatefulSet
from scheduler.offline.reading.defaults import admit
from scheduler.offline.reading.pods import MAX_NEW_PODS, from_template, require_within_limit
from scheduler.offline.reading.templates import could_have_made, template_of
from scheduler.offline.simulation.pods import NotMade, is_alive, is_ready
from scheduler.offline.simulation.workloads.base import REVISION, Strategy, Vacancy, Workload
from scheduler.offline.simulation.workloads.spec import share, spec_and_status

_ROLLING = "RollingUpdate"


class StatefulPods(Workload):
    kind = StatefulSet
    revision_label = REVISION
    _condemned: tuple[str, ...] = ()  # the keys of its surplus pods, from the top
    _in_line: list[str] | None = None  # its vacancies, from the top; None if there are new ones

    @property
    def is_ordered(self) -> bool:
        return self._spec.pod_management_policy != "Parallel"

    @property
    def has_work(self) -> bool:
        return bool(self.vacancies or self._condemned)

    def pods(self) -> list[Pod]:
        """With those that it would adopt, which their names show."""
        keys = (f"{self.name.key}-{ordinal}" for ordinal in self._wanted[:MAX_NEW_PODS])
        named = (self._inventory.get(Pod, key) for key in keys)
        orphans = [pod for pod in named if pod and not pod.owner and is_alive(pod)]
        return super().pods() + orphans

    def counts(self, pod: Pod) -> bool:
        """A pod has its name until it is gone."""
        if self.has_template:
            return _ordinal(pod.key) in self._wanted or (is_alive(pod) and not self._shrinks)
        return is_alive(pod)

    def scale(self) -> None:
        if self._shrinks:
            surplus = (pod.key for pod in self.pods() if _ordinal(pod.key) not in self._wanted)
            self._condemned = tuple(sorted(surplus, key=_ordinal, reverse=True))
        super().scale()

    def want(self, key: str, vacancy: Vacancy | None) -> None:
        if vacancy is None:
            self._inventory.on_undo(self._forget_line)
        elif key not in self.vacancies:
            self._forget_line()
        super().want(key, vacancy)

    def sync(self) -> None:
        if not self.is_ordered:
            super().sync()
        elif (first := self._first_vacancy()) and not self._blocker(first):
            self._try_to_make(first)
        for key in self._left_to_delete():
            if self.vacancies or (self.is_ordered and self._holds_up_deleting(key)):
                break
            self.retire(key)
            self._inventory.note(f"{self.name} gives up the pods that it no longer wants")

    def why_not_made(self, key: str) -> NotMade:
        first = self._first_vacancy() or key
        if self.is_ordered and (blocker := self._blocker(first) or (first != key and first)):
            why = f"under OrderedReady its StatefulSet waits for {blocker} to be ready"
            return NotMade(why, None, blocker)
        return super().why_not_made(key)

    def free_key(self) -> str:
        self._next_number = max(self._next_number, self._wanted.start)
        return super().free_key()

    def strategy(self, restarts: bool) -> Strategy:
        if self._spec.policy.type == "OnDelete":
            return Strategy("OnDelete")
        if self.update and self.update.source:  # its operator restarts the pods
            return super().strategy(restarts)
        field, most = "spec.updateStrategy.rollingUpdate", self._spec.limits.max_unavailable
        most = share(most, self.replicas, f"{field}.maxUnavailable", 1, round_up=False)
        return Strategy(_ROLLING, 0, max(most, 1))

    def rolling_order(self) -> list[Pod]:
        pods = [pod for pod in super().rolling_order() if self._is_rolled(pod.key)]
        pods.sort(key=lambda pod: _ordinal(pod.key), reverse=True)
        if self.strategy(restarts=False).name != _ROLLING:
            pods.sort(key=lambda pod: pod.key not in self.unready)
        return pods

    def may_replace(self, keys: Iterable[str], strategy: Strategy) -> list[str]:
        if strategy.name != _ROLLING:
            return super().may_replace(keys, strategy)
        down = self.down
        if self.vacancies or self._left_to_delete() or (self.is_ordered and down):
            return []
        if self._honours_max_unavailable:
            return list(islice(keys, max(strategy.unavailable - len(down), 0)))
        # The health of the pods further down is not looked at.
        return [key for key in islice(keys, 1) if all(_ordinal(k) <= _ordinal(key) for k in down)]

    def is_up_to_date(self, pod: Pod, json: Json) -> bool:
        """A pod below the partition is, as far as its controller is concerned."""
        revision = self._status.update_revision
        is_current = revision and not (self.update and self.update.has_changed is not False)
        if is_current and pod.labels.get(REVISION) == revision:
            return True
        if is_current and self._status.pods and pod.key not in self._fresh:
            return not self._is_rolled(pod.key)
        return not self._is_rolled(pod.key) or super().is_up_to_date(pod, json)

    @property
    def _shrinks(self) -> bool:
        """Whether its pods may be too many: by the files, or since an ill one holds that up."""
        return bool(self.update) or self._status.pods > self.replicas

    @cached_property
    def _wanted(self) -> range:
        first = (self._spec.ordinals and self._spec.ordinals.start) or 0
        return range(first, first + self.replicas if self.has_template else first)

    @cached_property
    def _honours_max_unavailable(self) -> bool:
        """A server without the feature drops the field, and one with it fills it in."""
        stored = [update.earlier for update in self._inventory.updates.values() if update.earlier]
        known = [msgspec.json.encode(each) for each in stored if each["kind"] == StatefulSet.kind]
        known += [
            self._inventory.json(each)
            for each in self._inventory.all(StatefulSet)
            if (each.namespace, each.kind, each.name) not in self._inventory.updates
        ]
        limits = [spec_and_status(json)[0].policy.rolling_update for json in known]
        if any(each and each.max_unavailable is not None for each in limits):
            return True
        if self.strategy(restarts=False).unavailable > 1:
            why = "its maxUnavailable counts only with the feature MaxUnavailableStatefulSet"
            if any(limits):
                self._inventory.note(f"{self.name}: {why}, which the cluster has off")
            else:
                self._inventory.pass_over(str(self.name), f"{why}, which is taken to be off")
        return False

    def _turn(self, key: str) -> int:
        return _ordinal(key)

    def _forget_line(self) -> None:
        self._in_line = None

    def _first_vacancy(self) -> str | None:
        if self._in_line is None:
            self._in_line = sorted(self.vacancies, key=_ordinal, reverse=True)
        while self._in_line and self._in_line[-1] not in self.vacancies:
            self._in_line.pop()
        return self._in_line[-1] if self._in_line else None

    def _blocker(self, key: str) -> str | None:
        """The first pod before this one that is not ready."""
        first = min(self.unready, key=_ordinal, default=None)
        return first if first and _ordinal(first) < _ordinal(key) else None

    def _left_to_delete(self) -> list[str]:
        return [key for key in self._condemned if self._inventory.has(Pod, key)]

    def _holds_up_deleting(self, key: str) -> bool:
        """All that stay must be ready, and an ill pod goes only if it is the first that is ill."""
        pods = self._inventory.objects(Pod)
        ill = [each for each in self._left_to_delete() if not is_ready(pods[each])]
        return bool(self.unready.difference(ill)) or key in ill[:-1]

    def _is_rolled(self, key: str) -> bool:
        partition = self._spec.limits.partition or 0
        is_past_partition = not partition or _ordinal(key) - self._wanted.start >= partition
        return is_past_partition and key not in self._condemned

    def _is_fresh(self, key: str, vacancy: Vacancy) -> bool:
        return self._is_rolled(key)

    def _lacking(self) -> Iterable[str]:
        require_within_limit(len(self._wanted) - len(super().pods()), self._inventory)
        names = (f"{self.name.name}-{ordinal}" for ordinal in self._wanted)
        return [name for name in names if not self._is_taken(f"{self.name.namespace}/{name}")]

    def _manifest_for(self, name: str, vacancy: Vacancy) -> Manifest:
        if vacancy.old or self._is_rolled(name):
            return super()._manifest_for(name, vacancy)
        # Below the partition it goes by the revision from before, which its first pod still has.
        earlier = template_of((self.update and self.update.earlier) or self.manifest)
        first = min(self.pods(), key=lambda pod: _ordinal(pod.key), default=None)
        if first and not could_have_made(earlier or {}, self._inventory.manifest(first)):
            return self._like_a_sibling(name, (first, self._inventory.json(first)))
        return self._from_template(name, earlier)

    def _from_template(self, name: str, template: Manifest | None = None) -> Manifest:
        pod = super()._from_template(name, template)
        pod["metadata"]["labels"] |= {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": name.rpartition("-")[2],
            REVISION: f"{self.name.name}-{'current' if template else self._revision}",
        }
        volumes = {volume.get("name"): volume for volume in pod["spec"].get("volumes") or ()}
        for claim in self.manifest["spec"].get("volumeClaimTemplates", ()):
            volume = self._claimed_volume(claim, name)
            volumes[volume["name"]] = volume
        pod["spec"]["volumes"] = list(volumes.values())
        return pod

    def _claimed_volume(self, template: Manifest, pod_name: str) -> Manifest:
        if not (volume_name := template.get("metadata", {}).get("name")):
            raise ValueError("one of spec.volumeClaimTemplates has no metadata.name")
        name, namespace = f"{volume_name}-{pod_name}", self.name.namespace
        if not self._inventory.has(Claim, f"{namespace}/{name}"):
            admit(from_template(Claim.kind, template, name, namespace), self._inventory)
        return {"name": volume_name, "persistentVolumeClaim": {"claimName": name}}


def _ordinal(key: str) -> int:
    suffix = key.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else -1
