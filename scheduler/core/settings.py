"""All that can be configured about deciding."""

from collections.abc import Callable
from dataclasses import dataclass

from scheduler.framework.profile import ProfileSpec
from scheduler.model import Kind, Namespace, NativePodGroup, Node, Pod, PodGroup
from scheduler.state.handle import Handle
from scheduler.state.index import Index, Subscriber, with_indexes


@dataclass(frozen=True)
class Settings:
    profiles: tuple[ProfileSpec, ...]
    rules: frozenset[str] = frozenset()  # the names of those that are on
    indexes: tuple[type[Index], ...] = ()  # kept even if no plugin lists them
    rechecks_fit: bool = False  # whether a pod whose node has changed is filtered again
    handle: type[Handle] = Handle  # what plugins and indexes get
    initial_backoff: float = 1.0
    longest_backoff: float = 10.0
    uses_extenders: Callable[[Pod], bool] | None = None  # whether an extender cares for the pod
    placeholder_namespace: str = ""  # empty: none is written

    @property
    def subscribers(self) -> list[type[Subscriber]]:
        plugins = (spec.plugin for profile in self.profiles for spec in profile.plugins)
        return list(dict.fromkeys(with_indexes([*self.indexes, *plugins])))

    @property
    def annotations(self) -> list[str]:
        """The keys and prefixes that Berth and the plugins say that they read."""
        read = (
            key for subscriber in self.subscribers for key in subscriber.reads_annotations or ()
        )
        return sorted({"berth.scheduler/", *read})

    @property
    def kinds(self) -> list[Kind]:
        """All that must be watched, with pods after whatever they depend on."""
        declared = [kind for subscriber in self.subscribers for kind in subscriber.watches]
        last = (PodGroup, NativePodGroup, Pod)
        kinds: list[Kind] = [
            Namespace,
            Node,
            *(kind for kind in declared if kind not in last),
            *last,
        ]
        return list(dict.fromkeys(kinds))
