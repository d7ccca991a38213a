"""Following the cluster's changes, to keep answers ready instead of searching for them."""

from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from scheduler.errors import UserError
from scheduler.model import Kind, Object, Pod
from scheduler.model.placeholder import Placeholder

if TYPE_CHECKING:
    from scheduler.state.handle import Handle
    from scheduler.state.holds import Hold


CHANGE_HOOKS = (
    "pod_added",
    "pod_removed",
    "hold_added",
    "hold_removed",
    "object_changed",
    "object_seen",
    "evicting",
)


class Subscriber:
    """What plugins and indexes have in common: they declare what they read, and hear of changes."""

    watches: ClassVar[tuple[Kind, ...]] = ()  # the kinds that it reads
    indexes: ClassVar[tuple[type["Index"], ...]] = ()  # those that it asks `cluster.index` for
    # Keys, or prefixes that end in a slash. None: it may read any.
    reads_annotations: ClassVar[tuple[str, ...] | None] = None

    def pod_added(self, pod: Pod, node_name: str) -> None:
        """A pod takes room on a node. Trials call this and `pod_removed` in both directions."""

    def pod_removed(self, pod: Pod, node_name: str) -> None:
        """Gets the very pod that `pod_added` got."""

    def hold_added(self, hold: "Hold") -> None:
        """Follows `pod_added` for the hold's pod."""

    def hold_removed(self, hold: "Hold") -> None:
        """Goes with `pod_removed` for the hold's pod."""

    def object_changed(self, old: Any, new: Any) -> None:
        """A change to what `cluster.objects` shows of a watched kind. Either side may be None.

        Assumptions count, and trials call this in both directions.
        """

    def object_seen(self, old: Any, new: Any) -> None:
        """A change that the API server reported, after `object_changed`. Never in a trial."""

    def evicting(self, victim: Pod, rule: str | None) -> None:
        """Berth has begun to remove a pod, for a plan that names this rule. Never in a trial."""

    def own_holds(self, pod: Pod) -> Iterable[Hashable]:
        """The keys of the holds that are meant for this pod, and so never count against it."""
        return ()

    def yielding_holds(self, pod: Pod) -> Iterable[Hashable]:
        """The keys of further holds that give way to this pod if it fits nowhere else."""
        return ()

    def placeholder_found(self, placeholder: Placeholder) -> None:
        """Before `started`: an earlier leader has left it. It goes unless a hold wants it again."""

    def started(self) -> None:
        """Berth now leads, every cache has synced, and nothing has been decided yet."""


class Index(Subscriber):
    """One instance serves every plugin, in every profile, that lists the class in `indexes`."""

    reads_annotations: ClassVar[tuple[str, ...] | None] = ()

    def __init__(self, cluster: "Handle") -> None:
        self.cluster = cluster


def overrides(subscriber: type[Subscriber], *hooks: str) -> bool:
    """Whether it has any of these hooks of its own, so that the others cost no call."""
    return any(sum(hook in vars(base) for base in subscriber.__mro__) > 1 for hook in hooks)


def follows_changes(subscriber: type[Subscriber]) -> bool:
    return overrides(subscriber, *CHANGE_HOOKS)


def with_indexes(subscribers: Iterable[type[Subscriber]]) -> Iterator[type[Subscriber]]:
    """Each after the indexes that it needs. One may come more than once."""
    for subscriber in subscribers:
        _check_declarations(subscriber)
        yield from with_indexes(subscriber.indexes)
        yield subscriber


def _check_declarations(subscriber: type[Subscriber]) -> None:
    def require(holds: bool, problem: str) -> None:
        if not holds:
            raise UserError(f"plugin {subscriber.__name__}: {problem}")

    for name, base in (("watches", Object), ("indexes", Index)):
        listed = getattr(subscriber, name)
        is_list = isinstance(listed, tuple | list)
        is_right = is_list and all(
            isinstance(each, type) and issubclass(each, base) for each in listed
        )
        require(is_right, f"{name} must be a tuple of {base.__name__} subclasses")
    for kind in subscriber.watches:
        for field in ("api_version", "plural"):
            require(hasattr(kind, field), f"the kind {kind.__name__} must set {field}")
        require(not isinstance(kind.fields, str), f"fields of {kind.__name__} must be a tuple")
    require(not isinstance(subscriber.reads_annotations, str), "reads_annotations must be a tuple")
