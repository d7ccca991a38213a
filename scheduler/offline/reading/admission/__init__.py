"""What a namespace's ResourceQuotas and LimitRanges let the API server make."""

from collections import defaultdict
from contextlib import suppress
from functools import partial

from scheduler.memory.server import ApiServer, Change, Json, Refused
from scheduler.model import Object, Pod
from scheduler.model.requests import Millis, add, largest
from scheduler.model.storage import Claim
from scheduler.offline.reading.admission.demands import Demand, of_claim, of_pod
from scheduler.offline.reading.admission.limits import LimitRange
from scheduler.offline.reading.admission.quotas import ResourceQuota


class Admission:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self.ranges: dict[str, list[LimitRange]] = defaultdict(list)  # by namespace
        self._quotas: dict[str, list[ResourceQuota]] = defaultdict(list)
        self._used: dict[str, Millis] = defaultdict(dict)  # by the quota's key
        self._charged: dict[tuple[str, str], Demand] = {}  # by kind and key

    def start(self) -> None:
        """Once the rules are there. A quota's status may know of more than the files hold."""
        server = self._server
        for limit_range in server.all(LimitRange):
            self.ranges[limit_range.namespace].append(limit_range)
        if quotas := server.all(ResourceQuota):
            for quota in quotas:
                self._quotas[quota.namespace].append(quota)
            for item in (*server.all(Pod), *server.all(Claim)):
                self._observe(Change(item, server.json(item)))
            self._used |= {q.key: largest(self._used[q.key], q.reported) for q in quotas}
            server.observers.append(self._observe)

    def has_rules(self, namespace: str) -> bool:
        return namespace in self.ranges or namespace in self._quotas

    def require(self, item: Pod | Claim, json: Json) -> None:
        """Raises Refused unless it could be made, in the place of any namesake."""
        if why := self.refusal(item, json):
            raise Refused(403, why)

    def refusal(self, item: Pod | Claim, json: Json) -> str | None:
        if not self.has_rules(item.namespace):
            return None
        demand = of_claim(item) if isinstance(item, Claim) else of_pod(json)
        before = self._charged.get((item.kind, item.key))
        reasons = [each.refusal(demand) for each in self.ranges.get(item.namespace, ())]
        for quota in self._quotas.get(item.namespace, ()):
            reasons.append(quota.refusal(demand, before, self._used[quota.key]))
        return next(filter(None, reasons), None)

    def adds_to(self, pod: Pod, json: Json) -> bool:
        """Whether it is older than a LimitRange whose defaults its successor would get."""
        return any(each.adds_to(of_pod(json)) for each in self.ranges.get(pod.namespace, ()))

    def _observe(self, change: Change) -> None:
        item, json, is_deleted = change
        if item.namespace in self._quotas and isinstance(item, Pod | Claim):
            demand = None
            with suppress(ValueError):  # no server has stored limits that are no quantities
                if not is_deleted:
                    demand = (
                        of_pod(json, item.finished) if isinstance(item, Pod) else of_claim(item)
                    )
            self._charge(item, demand)

    def _charge(self, item: Object, demand: Demand | None) -> None:
        if (before := self._charged.pop((item.kind, item.key), None)) is not demand:
            for quota in self._quotas[item.namespace]:
                add(self._used[quota.key], quota.charges(demand))
                add(self._used[quota.key], {k: -n for k, n in quota.charges(before).items()})
            self._server.on_undo(partial(self._charge, item, before))
        if demand:
            self._charged[item.kind, item.key] = demand
