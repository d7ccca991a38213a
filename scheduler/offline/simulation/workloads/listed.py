"""The pods that an operator makes one by one, with no workload of Kubernetes' in between."""

from collections.abc import Iterable, Mapping

import msgspec

from scheduler.memory.server import Json, Manifest
from scheduler.model import Pod
from scheduler.offline.reading.pods import copied, require_within_limit
from scheduler.offline.reading.templates import could_have_made
from scheduler.offline.simulation.pods import is_alive
from scheduler.offline.simulation.workloads.base import Vacancy, Workload


class ListedPods(Workload):
    @property
    def _wanted(self) -> Mapping[str, Manifest]:
        return (self.update and self.update.pods) or {}

    def pods(self) -> list[Pod]:
        named = (self._inventory.get(Pod, f"{self.name.namespace}/{name}") for name in self._wanted)
        pods = {pod.key: pod for pod in [*super().pods(), *named] if pod and is_alive(pod)}
        return list(pods.values())

    def counts(self, pod: Pod) -> bool:
        return pod.name in self._wanted or is_alive(pod)

    def is_up_to_date(self, pod: Pod, json: Json) -> bool:
        """An operator changes labels in place."""
        wanted = self._wanted.get(pod.name)
        if wanted is None or pod.key in self._fresh:
            return True
        return could_have_made({"spec": wanted["spec"]}, msgspec.json.decode(json))

    def _manifest_for(self, name: str, vacancy: Vacancy) -> Manifest:
        is_copy = vacancy.old and self.is_up_to_date(vacancy.old, vacancy.json)
        if is_copy or name not in self._wanted:
            return super()._manifest_for(name, vacancy)
        manifest: Manifest = copied(self._wanted[name])
        return manifest

    def _lacking(self) -> Iterable[str]:
        names = [n for n in self._wanted if not self._is_taken(f"{self.name.namespace}/{n}")]
        require_within_limit(len(names), self._inventory)
        return names

    def _surplus(self) -> list[Pod]:
        return [pod for pod in self.pods() if pod.name not in self._wanted]
