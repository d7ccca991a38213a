"""What the disruption controller counts, and writes into a budget's status."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from scheduler.containers.counting import SelectorIndex
from scheduler.errors import UserError
from scheduler.memory.server import Manifest
from scheduler.model import Budget, Pod
from scheduler.model.disruptions import eviction_refusal
from scheduler.model.selectors import WireSelector, label_selector
from scheduler.offline.reading.inventory import Inventory
from scheduler.offline.simulation.controllers import Controllers
from scheduler.offline.simulation.lifted_budgets import Lifted, LiftedBudgets
from scheduler.offline.simulation.pods import is_alive, is_ready
from scheduler.offline.simulation.workloads.spec import share

_WITHOUT_SCALE = ("DaemonSet", "Job", "Node")


class Account:
    """One budget, and its pods."""

    def __init__(self, budget: Budget, spec: Manifest, lifted: Lifted) -> None:
        self.key, self.spec, self._budget, self.lifted = budget.key, spec, budget, lifted
        self.selector = label_selector(msgspec.convert(spec.get("selector"), WireSelector | None))
        self.pods: dict[str, Pod] = {}
        self.healthy = 0
        self.expected = 0  # how many are healthy when all is well
        self.desired = 0  # how many must stay so
        self.flaw: str | None = None  # why the controller cannot work it out, and allows nothing
        self.correction = 0  # what its status knows and the pods do not show

    @property
    def allowed(self) -> int:
        return 0 if self.flaw else max(self.healthy - self.desired + self.correction, 0)

    @property
    def never_allows(self) -> bool:
        most = max(self.expected, self.healthy) + max(self.correction, 0)
        return bool(self.flaw) or most <= self.desired

    def as_it_stands(self) -> Budget:
        is_met = not self.flaw and 0 < self.desired <= self.healthy
        lets_go = is_met or self.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        return replace(self._budget, disruptions_allowed=self.allowed, lets_unready_pods_go=lets_go)

    def why(self) -> str:
        """It allows no disruption."""
        if self.flaw or self.correction < 0:
            return self.flaw or "its status says so"
        return f"it needs {self.desired} healthy pod(s), and has {self.healthy}"

    def work_out(self, controllers: Controllers) -> None:
        least, most = self.spec.get("minAvailable"), self.spec.get("maxUnavailable")
        workloads = list(filter(None, dict.fromkeys(map(controllers.of, self.pods.values()))))
        self.expected = sum(map(is_alive, self.pods.values()))
        self.expected += sum(len(workload.vacancies) for workload in workloads)
        flaw = None
        if most is not None or isinstance(least, str):  # these go by the workloads' replicas
            unscaled = [each.name for each in workloads if each.name.kind in _WITHOUT_SCALE]
            self.expected = sum(w.replicas for w in workloads if w.name not in unscaled)
            needs = "maxUnavailable and percentages need a number of replicas"
            if unscaled:
                flaw = f"{needs}, which {unscaled[0]} lacks"
            elif not workloads:
                flaw = f"{needs}, and its pods have no controller"
        elif least is None:
            flaw = "it has neither minAvailable nor maxUnavailable"
        if self.lifted.until:
            flaw = f"its operator keeps it until {self.lifted.until}"
        self.flaw = None if self.correction else flaw
        try:
            self.desired = share(least, self.expected, "spec.minAvailable")
            if most is not None:
                spare = share(most, self.expected, "spec.maxUnavailable")
                self.desired = max(self.desired, self.expected - spare)
        except ValueError as error:
            raise UserError(f"PodDisruptionBudget {self.key}: {error}") from None

    def agree_with(self, status: Manifest) -> None:
        """One that expects no pods was not written by the controller, but by `kubectl create`."""
        reported = status.get("disruptionsAllowed")
        if type(reported) is int and status.get("expectedPods") != 0 and reported != self.allowed:
            self.flaw, self.correction = None, reported - (self.healthy - self.desired)


class Budgets:
    def __init__(self, inventory: Inventory, controllers: Controllers) -> None:
        self._inventory, self._controllers = inventory, controllers
        self.accounts: dict[str, Account] = {}
        self._by_namespace: dict[str, SelectorIndex[Account]] = defaultdict(SelectorIndex)
        self._found: dict[tuple[str, bytes], tuple[Account, ...]] = {}
        self._unwritten: dict[Account, None] = {}
        self._resized: dict[Account, None] = {}  # they have gained or lost pods
        lifted = LiftedBudgets(inventory)
        statuses = {budget.key: self._open(budget, lifted) for budget in inventory.all(Budget)}
        for pod in inventory.objects(Pod).values() if self.accounts else ():
            self._count(None, pod)
        self.recount()
        for account in self.accounts.values():
            workloads = map(controllers.of, account.pods.values()) if inventory.updates else ()
            if not account.pods:
                account.work_out(controllers)
            if not any(workload and workload.update for workload in workloads):
                account.agree_with(statuses[account.key])
        inventory.pod_indexes.append(self._count)

    def of(self, pod: Pod) -> tuple[Account, ...]:
        if (index := self._by_namespace.get(pod.namespace)) is None:
            return ()
        found = self._found.get(key := (pod.namespace, pod.labels_key))
        if found is None:
            matching = (a for a in index.candidates(pod.labels) if a.selector.matches(pod.labels))
            found = self._found[key] = tuple(sorted(set(matching), key=lambda a: a.key))
        return found

    def refusal(self, pod: Pod) -> tuple[Account, str] | None:
        """Why it could not be evicted now."""
        accounts = self.of(pod)
        if accounts and (why := eviction_refusal(pod, [each.as_it_stands() for each in accounts])):
            return accounts[0], why if len(accounts) > 1 else f"{why}: {accounts[0].why()}"
        return None

    def spending(self, pods: Iterable[Pod]) -> Counter[Account]:
        """How many healthy pods each budget would lose."""
        return Counter(account for pod in pods if is_ready(pod) for account in self.of(pod))

    def recount(self) -> None:
        """After workloads have been scaled or rolled. An outage changes nothing that it expects."""
        resized, self._resized = self._resized, {}
        for account in resized:
            account.work_out(self._controllers)

    def write_statuses(self) -> None:
        """Which preemption and the in-memory Eviction API go by."""
        unwritten, self._unwritten = self._unwritten, {}
        if unwritten:
            self._inventory.on_undo(lambda: self._unwritten.update(unwritten))
        for account in unwritten:
            budget = self._inventory.objects(Budget)[account.key]
            if (
                budget.selector == account.selector
                and budget.disruptions_allowed != account.allowed
            ):
                status = {"disruptionsAllowed": account.allowed, "currentHealthy": account.healthy}
                status["desiredHealthy"] = account.desired
                self._inventory.patch(Budget, account.key, {"status": status})

    def _open(self, budget: Budget, operators: LiftedBudgets) -> Manifest:
        """Returns its status, if that counts."""
        manifest = self._inventory.manifest(budget)
        written = manifest.get("spec") or {}
        lifted = operators.of(manifest) or Lifted(written)
        if lifted.spec is not None:
            account = self.accounts[budget.key] = Account(budget, lifted.spec, lifted)
            self._by_namespace[budget.namespace].add(account, account.selector)
        return (manifest.get("status") or {}) if lifted.spec == written and not lifted.until else {}

    def _count(self, old: Pod | None, new: Pod | None) -> None:
        for account in self.of(old) if old else ():
            assert old
            del account.pods[old.key]
            account.healthy -= is_ready(old)
            self._unwritten[account] = self._resized[account] = None
        for account in self.of(new) if new else ():
            assert new
            account.pods[new.key] = new
            account.healthy += is_ready(new)
            self._unwritten[account] = self._resized[account] = None
