"""The fields by which controllers go, of any kind of workload."""

from typing import Any

import msgspec

from scheduler.memory.server import Json
from scheduler.model.wire import Wire


class Limits(Wire):
    max_surge: Any = None
    max_unavailable: Any = None
    partition: int | None = None


class Policy(Wire):
    type: str | None = None
    rolling_update: Limits | None = None


class _Ordinals(Wire):
    start: int | None = None


class _PodSpec(Wire):
    node_name: str | None = None


class _Template(Wire):
    spec: _PodSpec | None = None


class Spec(Wire):
    replicas: int | None = None
    paused: bool | None = None
    pod_management_policy: str | None = None
    ordinals: _Ordinals | None = None
    strategy: Policy | None = None
    update_strategy: Policy | None = None
    template: _Template | None = None

    @property
    def policy(self) -> Policy:
        return self.strategy or self.update_strategy or Policy()

    @property
    def limits(self) -> Limits:
        return self.policy.rolling_update or Limits()


class Status(Wire):
    observed_generation: int | None = None
    replicas: int | None = None
    updated_replicas: int | None = None
    current_number_scheduled: int | None = None
    updated_number_scheduled: int | None = None
    update_revision: str | None = None

    @property
    def pods(self) -> int:
        """As its controller has counted them; 0 if none has."""
        return (self.observed_generation and (self.replicas or self.current_number_scheduled)) or 0

    @property
    def updated(self) -> int:
        return self.updated_replicas or self.updated_number_scheduled or 0


class _Workload(Wire):
    spec: Spec | None = None
    status: Status | None = None


_decode = msgspec.json.Decoder(_Workload).decode


def spec_and_status(json: Json) -> tuple[Spec, Status]:
    """Far less to decode and to keep than the manifest. A wrong type is a ValueError."""
    workload = _decode(json)
    return workload.spec or Spec(), workload.status or Status()


def share(
    amount: object, total: int, field: str, default: object = 0, round_up: bool = True
) -> int:
    """A number of pods, which may be given as a percentage of the total."""
    amount = default if amount is None else amount
    if type(amount) is int and amount >= 0:
        return amount
    if isinstance(amount, str) and amount.endswith("%") and amount[:-1].isdecimal():
        return (int(amount[:-1]) * total + 99 * round_up) // 100
    raise ValueError(f"{field}: {amount!r} is neither a whole number nor a percentage")
