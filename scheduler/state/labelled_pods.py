"""The pods that take room, by label."""

from collections.abc import Mapping
from operator import attrgetter

from scheduler.containers.counting import MultiMap
from scheduler.state.node_info import PodInfo

MOST_KEYS = 64  # a plugin may take its keys from tenants' pods


class LabelledPods:
    """A label's key is indexed from the first question about it, so the others cost nothing."""

    def __init__(self, pods: Mapping[str, PodInfo]) -> None:
        self._pods = pods
        self.by_key: dict[str, MultiMap[str, PodInfo]] = {}

    def having(self, labels: Mapping[str, str], namespace: str | None) -> list[PodInfo]:
        fewest = min(
            (self._with(key).get(value, {}) for key, value in labels.items()),
            key=len,
            default=self._pods.values(),
        )
        found = (
            info
            for info in fewest
            if namespace in (None, info.pod.namespace) and labels.items() <= info.pod.labels.items()
        )
        return sorted(found, key=attrgetter("serial"))  # which a trial leaves as it was

    def count(self, info: PodInfo, sign: int) -> None:
        for key, value in info.indexed.labels.items():
            if (pods := self.by_key.get(key)) is not None:
                (pods.add if sign > 0 else pods.discard)(value, info)

    def _with(self, key: str) -> MultiMap[str, PodInfo]:
        if key not in self.by_key:
            if len(self.by_key) >= MOST_KEYS:
                self.by_key.clear()
            pods = self.by_key[key] = MultiMap()
            for info in self._pods.values():
                if key in info.indexed.labels:
                    pods.add(info.indexed.labels[key], info)
        return self.by_key[key]
