"""The classes that plugins build on: the core's, with the storage that the core does not know."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from scheduler.framework import plugin
from scheduler.state import index
from scheduler.state.handle import Handle

if TYPE_CHECKING:
    from scheduler import Storage


class Cluster(Handle):
    """What a plugin or an index sees of the cluster, and may do to it."""

    @cached_property
    def storage(self) -> "Storage":
        """Claims, volumes and classes."""
        from scheduler import Storage  # which is an Index, and so needs this module first

        return self.index(Storage)


class Index(index.Index):
    """One instance serves every plugin, in every profile, that lists the class in `indexes`."""

    cluster: Cluster

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)


class Plugin(plugin.Plugin):
    """Override only the hooks that you need. None may wait or do I/O."""

    cluster: Cluster

    def __init__(self, cluster: Cluster, args: Any) -> None:
        super().__init__(cluster, args)
