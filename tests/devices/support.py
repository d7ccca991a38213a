"""Devices and nodes without a scheduler around them."""

import msgspec
import numpy as np

from scheduler.memory.device_builders import DEVICE_DRIVER, device_class, resource_claim
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.matching import Matcher
from scheduler.plugins.devices.model.claims import ResourceClaim, Result
from scheduler.plugins.devices.model.requests import DeviceClass
from scheduler.plugins.devices.model.slices import ResourceSlice
from scheduler.plugins.devices.reach import Reach
from scheduler.plugins.devices.survey import Survey
from scheduler.state.work import WorkBudget

encode = msgspec.json.encode


def demand(requests=None, **devices):
    return ResourceClaim.decode(encode(resource_claim("c", requests, **devices))).spec.demand


class Bench:
    def __init__(self, *slices, nodes=("n",), zones=None):
        self.inventory, self.nodes, self.zones = Inventory(), list(nodes), zones or {}
        self.work = WorkBudget()
        self.matcher = Matcher(self.inventory, self.work.spend)
        self.classes = {"gpu": DeviceClass.decode(encode(device_class("gpu")))}
        self.slices = {}
        self.put(*slices)

    def put(self, *slices):
        for new in map(ResourceSlice.decode, map(encode, slices)):
            self.inventory.replace_slice(self.slices.get(new.name), new)
            self.slices[new.name] = new

    def take(self, holder, *devices, **fields):
        ids = [(DEVICE_DRIVER, *name.split("/")) for name in devices]
        self.inventory.hold(holder, [Result("r", each, **fields) for each in ids])

    def survey(self, *demands):
        self.inventory.refresh()
        rows = {name: row for row, name in enumerate(self.nodes)}
        reach = Reach(self.inventory, len(rows), rows.get, self._matching)
        return Survey(demands, self.classes, self.inventory, self.matcher, reach)

    def solve(self, *demands):
        return self.survey(*demands).solve(0)

    def devices(self, *demands):
        """What the first node gives each request."""
        solution = self.solve(*demands)
        assert not solution.shortages
        return [[pick.device.device.name for pick in choice.picks] for choice in solution.choices]

    def shortage(self, *demands):
        return self.solve(*demands).shortages[0]

    def everywhere(self):
        return np.ones(len(self.nodes), np.bool_)

    def _matching(self, selector):
        labels = [{"topology.kubernetes.io/zone": self.zones.get(name)} for name in self.nodes]
        return np.array(list(map(selector.matches, self.nodes, labels)))
