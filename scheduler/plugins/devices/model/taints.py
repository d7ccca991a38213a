"""Taints of devices, and the DeviceTaintRules by which administrators add them."""

from typing import Self

import msgspec
from msgspec import Raw

from scheduler import Metadata, Taint, Wire
from scheduler.plugins.devices.model import DeviceObject
from scheduler.plugins.devices.model.strict import Strict, StrictDecoder


class DeviceTaintRule(DeviceObject, frozen=True):
    """An empty driver, pool or device stands for any."""

    other_versions = ("v1beta2", "v1alpha3")  # as Kubernetes 1.36 and earlier serve it
    kind = "DeviceTaintRule"
    plural = "devicetaintrules"
    namespaced = False
    fields = ("spec",)
    driver: str
    pool: str
    device: str
    taint: Taint | None  # None if it keeps no claim from any device

    @classmethod
    def decode(cls, raw: bytes | Raw) -> Self:
        wire = msgspec.json.decode(raw, type=_Rule)
        chosen = wire.spec.device_selector
        taint = _rule_taint.decode(wire.spec.taint)[0].blocking() if chosen else None
        driver, pool, device = msgspec.structs.astuple(chosen or _RuleSelector())
        return cls(*wire.metadata.identity(), driver or "", pool or "", device or "", taint)


class WireTaint(Strict):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: str | None = None

    def blocking(self) -> Taint | None:
        """The API tells schedulers to treat an effect that they do not know like None."""
        blocks = self.effect in ("NoSchedule", "NoExecute")
        return Taint(self.key, self.value, self.effect) if blocks else None


class _RuleSelector(Wire):
    """A criterion that is unknown here could only narrow it, so no device escapes its taint."""

    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class _RuleSpec(Wire):
    device_selector: _RuleSelector | None = None
    taint: Raw = Raw(b"{}")


class _Rule(Wire):
    metadata: Metadata
    spec: _RuleSpec


_rule_taint = StrictDecoder(WireTaint, "spec.taint")
