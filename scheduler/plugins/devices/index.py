"""All that the plugin knows of devices, shared by every profile."""

from msgspec.structs import replace

from scheduler import Cluster, Index, Integers, Mask, NodeSelector, Object, Recent
from scheduler.plugins.devices.events import DeviceClassChanged, DevicesChanged
from scheduler.plugins.devices.holdings import Holdings
from scheduler.plugins.devices.matching import Matcher
from scheduler.plugins.devices.model.claims import ResourceClaim
from scheduler.plugins.devices.model.requests import Alternative, Criteria, Demand, DeviceClass
from scheduler.plugins.devices.model.slices import ResourceSlice
from scheduler.plugins.devices.model.taints import DeviceTaintRule
from scheduler.plugins.devices.reach import Reach
from scheduler.plugins.devices.survey import Survey

_CLASS_AS_RESOURCE = "deviceclass.resource.kubernetes.io/"
_MANY_CRITERIA = 16  # each has columns of its own


class Devices(Index):
    watches = (DeviceClass, ResourceSlice, DeviceTaintRule)
    indexes = (Holdings,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.holdings = cluster.index(Holdings)
        self.inventory = self.holdings.inventory
        self.classes = cluster.objects(DeviceClass)
        self.class_serving: dict[str, str] = {}  # by extended resource
        self._claims = cluster.objects(ResourceClaim)
        self._matcher = Matcher(self.inventory, cluster.spend)
        self._reach: tuple[tuple[int, int], Reach] | None = None
        # Kept as it is found, so that it is done once even if an attempt runs out of work on it.
        self._reached: tuple[tuple[int, int], dict[NodeSelector, Mask]] = (-1, -1), {}
        self._surveys: Recent[tuple[Demand, ...], Survey] = Recent(64)
        self._large_surveys: Recent[tuple[Demand, ...], Survey] = Recent(2)

    def claim(self, key: str) -> ResourceClaim | None:
        """As last watched, with the allocation that Berth is about to write if it has none."""
        watched, shown = self.cluster.watched(ResourceClaim, key), self._claims.get(key)
        if shown and shown.is_planned and not (watched and watched.allocation):
            return replace(watched or shown, allocation=shown.allocation)
        return watched or shown  # a trial may have assumed a new one

    def survey(self, demands: tuple[Demand, ...]) -> Survey:
        """Their classes must exist."""
        reach = self._current_reach()
        return self._surveys_like(demands).obtain(
            demands, lambda: Survey(demands, self.classes, self.inventory, self._matcher, reach)
        )

    def known_survey(self, demands: tuple[Demand, ...]) -> Survey | None:
        """Runs no selector, as those run only in attempts, where others get their turn."""
        self._current_reach()
        return self._surveys_like(demands).get(demands)

    def usage(self, device_class: str) -> tuple[Integers, Integers]:
        """For each node, how many devices of the class it has, and how many are unused."""
        request = (Alternative("", Criteria(device_class)),)
        return self.survey((Demand((request,)),)).usage()

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old, ResourceSlice | None) and isinstance(new, ResourceSlice | None):
            self.inventory.replace_slice(old, new)
            self.cluster.emit(DevicesChanged())
        elif isinstance(old, DeviceTaintRule | None) and isinstance(new, DeviceTaintRule | None):
            self.inventory.replace_rule(old, new)
            self.cluster.emit(DevicesChanged())
        else:
            self._read_classes()
            self.cluster.emit(DeviceClassChanged())

    def _current_reach(self) -> Reach:
        self.holdings.refresh()
        nodes = self.cluster.nodes
        layouts = self.inventory.layout, nodes.layout
        if self._reach is None or self._reach[0] != layouts:
            self._reach = layouts, Reach(self.inventory, nodes.size, self._row_of, self._matching)
            self._forget_surveys()
        return self._reach[1]

    def _surveys_like(self, demands: tuple[Demand, ...]) -> Recent[tuple[Demand, ...], Survey]:
        """Large ones are kept apart, so that they take little memory and displace no others."""
        criteria = {w.criteria for demand in demands for each in demand.requests for w in each}
        return self._large_surveys if len(criteria) > _MANY_CRITERIA else self._surveys

    def _forget_surveys(self) -> None:
        self._surveys.clear()
        self._large_surveys.clear()

    def _read_classes(self) -> None:
        """Of two classes for one resource the newer serves it, or else the first by name."""
        self._forget_surveys()
        self.class_serving = {_CLASS_AS_RESOURCE + name: name for name in self.classes}
        for each in sorted(self.classes.values(), key=lambda each: (-each.created, each.name)):
            if each.extended_resource:
                self.class_serving.setdefault(each.extended_resource, each.name)

    def _matching(self, selector: NodeSelector) -> Mask:
        nodes = self.cluster.nodes
        if self._reached[0] != (stamp := (self.inventory.generation, nodes.layout)):
            self._reached = stamp, {}
        if (rows := self._reached[1].get(selector)) is None:
            rows = self._reached[1][selector] = nodes.matching(selector)
        return rows

    def _row_of(self, name: str) -> int | None:
        row = self.cluster.nodes.row(name)
        return row.index if row and row.node else None
