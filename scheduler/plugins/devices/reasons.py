"""Saying why nodes cannot give a pod its devices."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from scheduler import Integers, Mask, Refusal
from scheduler.plugins.devices.index import Devices
from scheduler.plugins.devices.model.claims import ResourceClaim
from scheduler.plugins.devices.needs import Needs
from scheduler.plugins.devices.shortage import Lack, Shortage
from scheduler.plugins.devices.survey import GAVE_UP, NOT_SEARCHED, POOL_IN_THE_WAY, SHORT, Survey

CANNOT_ALLOCATE = "cannot allocate all claims"
_lacking = partial(Refusal, phrase="lacks the devices that it claims")
TIMED_OUT = "timed out trying to allocate devices"
_MOST_POOLS_NAMED = 3
_MOST_NAMES = 3
_MOST_LINES = 8
_MOST_STEPS = 500_000


@dataclass(slots=True)
class Reasons:
    devices: Devices
    needs: Needs
    survey: Survey

    def refusals(self, outcomes: Integers, refused: Mask) -> Iterator[Refusal]:
        survey, details = self.survey, self.details
        short = refused & (outcomes == SHORT)
        if survey.unsupported:
            field, skipping = survey.unsupported[0], short & survey.unsupported[1]
            note = f"a device sets {field}, which is not supported by Berth"
            yield self._curable(skipping, f"{CANNOT_ALLOCATE} ({note})")
            short = short & ~skipping
        yield _lacking(short & ~survey.reaches_any, CANNOT_ALLOCATE, False, details=details)
        yield self._curable(short & survey.reaches_any, CANNOT_ALLOCATE)
        if (gave_up := refused & ((outcomes == GAVE_UP) | (outcomes == NOT_SEARCHED))).any():
            yield Refusal(gave_up, TIMED_OUT, False)
        blocked = np.flatnonzero(refused & (outcomes == POOL_IN_THE_WAY)).tolist()
        mask = self.devices.cluster.nodes.mask
        for row in blocked[:_MOST_POOLS_NAMED]:
            shortage = survey.solve(row).shortages[0]
            reason = f"{self._request(shortage)}: asks for all devices, but {shortage.detail}"
            yield Refusal(mask([row]), reason, False)
        if others := blocked[_MOST_POOLS_NAMED:]:
            yield _lacking(mask(others), CANNOT_ALLOCATE, False, details=details)

    def selector_error(self, row: int) -> str:
        shortage = self.survey.solve(row).shortages[0]
        criteria = self.survey.demands[shortage.claim].wish(shortage.request).criteria
        device_class, text = self.survey.selections[criteria].error(shortage.devices[0])
        claim = self.needs.key_of(shortage.claim)
        return f"class {device_class}: {text}" if device_class else f"claim {claim}: {text}"

    def details(self, rows: Sequence[int]) -> list[str]:
        """One line for each request and cause, with its nodes and with who has the devices."""
        self.devices.holdings.refresh()
        found: dict[str, tuple[list[str], dict[str, None]]] = {}
        steps = looked = 0
        while looked < len(rows) and steps < _MOST_STEPS:
            row, looked = rows[looked], looked + 1
            solution = self.survey.solve(row)
            steps += solution.steps
            for shortage in solution.shortages:
                detail = f" ({shortage.detail})" if shortage.detail else ""
                line = f"{self._request(shortage)}: {shortage.lack.value}{detail}"
                nodes, holders = found.setdefault(line, ([], {}))
                nodes.append(self.devices.cluster.nodes[row].name)
                for device in shortage.devices if shortage.lack is Lack.TAKEN else ():
                    holders |= dict.fromkeys(self.devices.inventory.holders(device))
        ranked = sorted(found.items(), key=lambda pair: -len(pair[1][0]))
        lines = [
            f"{line} on {_some(sorted(nodes))}"
            + (f", by {_some([*map(self._holder, holders)])}" if holders else "")
            for line, (nodes, holders) in ranked[:_MOST_LINES]
        ]
        if len(ranked) > _MOST_LINES:
            lines.append(f"and {len(ranked) - _MOST_LINES} more causes")
        return lines + [f"{len(rows) - looked} nodes were not looked into"] * (looked < len(rows))

    def _curable(self, rows: Mask, reason: str) -> Refusal:
        return _lacking(
            rows, reason, blames=self.devices.holdings.is_consumer, details=self.details
        )

    def _request(self, shortage: Shortage) -> str:
        return f"claim {self.needs.key_of(shortage.claim)}, request {shortage.request}"

    def _holder(self, holder: str) -> str:
        claim = self.devices.cluster.objects(ResourceClaim).get(holder)
        if claim is None:
            return holder
        users = _some(consumer.name for consumer in claim.reserved_for)
        return f"claim {holder}" + (f" (for {users})" if users else "")


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _MOST_NAMES} more" if len(listed) > _MOST_NAMES else ""
    return ", ".join(listed[:_MOST_NAMES]) + more
