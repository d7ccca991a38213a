"""An inventory with a scheduler, and with the controllers that make pods and volumes.

Outside trials the whole engine runs, queue and all, and its changes last. Within `trial()` the same
controllers run around the engine's dry run, and everything is undone on leaving. That is how each
"what if?" is asked.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import TypeVar, cast

import numpy as np
from msgspec.structs import replace
from rich.progress import Progress

from scheduler import Cause, Cluster, Node, Pod, Reject, Verdict
from scheduler.containers.arrays import Mask
from scheduler.core.instructions import Evict
from scheduler.core.settings import Settings
from scheduler.core.states import RESERVED, State
from scheduler.errors import UserError
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile
from scheduler.memory.driver import Driver
from scheduler.memory.trials import STILL_WAITS, TrialDriver, Waiting
from scheduler.model.node import UNREACHABLE
from scheduler.offline.reading import Inventory
from scheduler.offline.reading.pods import create_copy
from scheduler.offline.reading.stand_ins import StandIns
from scheduler.offline.records import some
from scheduler.offline.simulation.budgets import Budgets
from scheduler.offline.simulation.conditions import said_of, unexplained
from scheduler.offline.simulation.controllers import Controllers
from scheduler.offline.simulation.pods import NotMade, is_alive
from scheduler.offline.simulation.profiles import (
    DEFAULT_SCHEDULER,
    DRAINED,
    Outage,
    OutOfService,
    for_every_pod,
)
from scheduler.offline.simulation.volumes import Drivers
from scheduler.plugins.gates import SupportedConstraints
from scheduler.plugins.node_affinity import NodeAffinity
from scheduler.plugins.ports import NodePorts
from scheduler.plugins.resources import NodeResourcesFit
from scheduler.plugins.volumes.zone import full_reach
from scheduler.state.guard import PluginError
from scheduler.state.trial import Trial
from scheduler.state.work import TooCostly

T = TypeVar("T")
MOST_SCORED = 100
_KUBELETS_CHECKS = (Outage, NodeAffinity, NodePorts, NodeResourcesFit)


class Simulation:
    """It changes the inventory, as a scheduler changes its cluster.

    The scheduler sees only the pods that it `shows`. With `as_it_is`, other schedulers' pods are
    not confined to Berth's pool of nodes. The pod with the key `asked_about` stays even if it is
    terminating, and is tried even if its own scheduler knows of an obstacle that Berth does not.
    """

    def __init__(
        self,
        inventory: Inventory,
        settings: Settings,
        shows: Callable[[Pod], bool] = lambda _: True,
        as_it_is: bool = False,
        asked_about: str = "",
    ) -> None:
        self.inventory, self.began = inventory, inventory.now
        self.preempted: dict[str, tuple[Pod, Pod]] = {}  # victim and preemptor, by victim's key
        self.disputed: set[str] = set()  # the keys of pods that fit, whatever their conditions say
        self.known_schedulers = {DEFAULT_SCHEDULER, *(each.name for each in settings.profiles)}
        self._longest_backoff = settings.longest_backoff
        self._stand_ins = StandIns(inventory)
        self._stand_ins.sync()
        self.controllers = Controllers(inventory, self._ask_kubelet)
        self.budgets = Budgets(inventory, self.controllers)
        self.budgets.write_statuses()  # now, or the engine would take each budget in twice
        self.driver = driver = Driver(
            inventory,
            for_every_pod(settings, inventory, as_it_is),
            shows=lambda item: not isinstance(item, Pod) or shows(item),
        )
        self.engine, self.cluster = driver.engine, cast(Cluster, driver.engine.cluster.handle)
        self._out = self.cluster.index(OutOfService).nodes
        self._trials, self._drivers = TrialDriver(driver), Drivers(inventory, self.cluster)
        driver.controllers.append(self)
        driver.on_eviction, driver.remind_controllers = self._note_eviction, self._remind
        self._trials.before_preempting = self.budgets.write_statuses
        self._heed_conditions(asked_about)
        self._let_pods_go(asked_about)
        self._start_pinned_pods()
        self.controllers.start()
        self.sync()

    def sync(self) -> None:
        """Lets the controllers act, and not the scheduler."""
        self._drivers.sync()
        self.controllers.sync()
        self._stand_ins.sync()
        self.inventory.volume_controller.sync()
        self.inventory.claim_controller.sync()
        if not self.cluster.in_trial:
            self.budgets.write_statuses()

    def trial(self) -> AbstractContextManager[Trial]:
        return self._trials.trial()

    def skip_scores_in_trials(self) -> None:
        """Where many nodes would take a pod, the emptiest gets it, which halves the work."""

        def narrow(feasible: Mask) -> Mask:
            if np.count_nonzero(feasible) <= MOST_SCORED:
                return feasible
            cpu, memory = nodes.resource("cpu"), nodes.resource("memory")
            only = np.zeros(nodes.size, np.bool_)
            only[np.where(feasible, cpu.percent_left + memory.percent_left, -1).argmax()] = True
            return only

        nodes, self._trials.narrow = self.cluster.nodes, narrow

    def run(self, holding: Collection[str] = ()) -> None:
        """Decides what can be decided without time passing. A trial leaves out `holding`."""
        if self.cluster.in_trial:
            self._trials.run(holding)
            return
        self.driver.settle(one_by_one=True)
        if waiting := [each.pod for each in self.engine.pods.values() if each.state in RESERVED]:
            for pod in waiting:
                self._remind(pod)
            self.driver.settle(one_by_one=True)

    def settle(self) -> None:
        """Decides until even the end of every backoff and every hold changes nothing."""
        self.run()
        moves_before = -1
        while self.driver.moves != moves_before:
            moves_before = self.driver.moves
            self.controllers.retry()
            if self.cluster.in_trial:
                self._trials.retry()
                continue
            self.inventory.now += self._longest_backoff
            self.run()
            ends = [hold.until for hold in self.cluster.holds if hold.until is not None]
            if ends and self.engine.pods and self.driver.moves == moves_before:
                self.inventory.now, moves_before = max(self.inventory.now, min(ends)), -1

    def wake(self, keys: Iterable[str]) -> None:
        """A trial tries only the pods that are made within it, and these."""
        self._trials.wake(filter(None, map(self.pod, keys)))

    def place(self, key: str, among: Mask, alone: bool = False) -> Node | None:
        """Within a trial: schedules it now on one of these nodes; `alone`, without its group."""
        self.sync()
        if (pod := self.pod(key)) and not pod.node_name:
            self._trials.place(replace(pod, group_key=None) if alone else pod, among)
        return self.node_of(key)

    def pod(self, key: str) -> Pod | None:
        return self.inventory.get(Pod, key)

    def node_of(self, key: str) -> Node | None:
        """Where the pod runs, which it does not on a node that is lost."""
        pod = self.pod(key)
        if pod is None:
            return None
        for state, names in self._out.items():
            if state != DRAINED and pod.node_name in names:
                return None
        return self.cluster.nodes.get(pod.node_name)

    def working_nodes(self) -> Mask:
        nodes, out = self.cluster.nodes, tuple(self._out.values())
        return nodes.cached(out, lambda: nodes.present & ~nodes.named(chain(*out)))

    def waiting(self) -> list[Pod]:
        return [pod for pod in self.inventory.all(Pod) if not pod.node_name and is_alive(pod)]

    def bound_to(self, nodes: Iterable[Node]) -> list[Pod]:
        rows = (self.cluster.nodes.row(node.name) for node in nodes)
        infos = (info for row in rows if row for info in row.pods.values())
        return [info.pod for info in infos if info.pod.node_name and not info.hold]

    def reach(self, pod: Pod) -> Mask:
        """The nodes to which the volumes that outlive it confine it."""
        reach, storage = self.cluster.nodes.present, self.cluster.storage
        for use in pod.claims:
            claim = None if use.is_ephemeral else storage.claims.get(use.key)
            if claim and (volume := storage.volume_of(claim)):
                reach = reach & full_reach(volume, self.cluster)
        return reach

    def ask(self, pod: Pod, question: Callable[[Profile], T], given_up: Callable[[str], T]) -> T:
        """Runs some of the hooks for a pod that has no node, within the work of one attempt."""
        try:
            return self.engine.dry_run.ask(pod, question)
        except TooCostly as error:
            return given_up(str(error))
        except PluginError as error:
            raise UserError(f"pod {pod.key}: {error}") from error

    def verdict(
        self,
        pod: Pod,
        among: Mask | None = None,
        thorough: bool = False,
        only: Sequence[Plugin] | None = None,
    ) -> Verdict:
        """Of the filters alone."""

        def given_up(why: str) -> Verdict:
            plugin = next(p for p in self.plugins_of(pod) if isinstance(p, SupportedConstraints))
            verdict = Verdict(nodes.present, nodes.mask(), lambda *_: verdict)
            verdict.rejection = plugin, Reject(why)
            return verdict

        nodes = self.cluster.nodes
        return self.ask(pod, lambda own: own.run_filters(pod, among, thorough, only), given_up)

    def plugins_of(self, pod: Pod) -> list[Plugin]:
        return list(self.engine.dry_run.profile_of(pod).plugins)

    def kind_of_pending(self, pod: Pod) -> Hashable:
        """Equal for pods that are pending for the same reasons."""
        waiting = self._trials.waiting.get(pod.uid)
        is_its_own = waiting is None or self.engine.cluster.holds_for(pod)
        return pod.uid if is_its_own else (pod.signature, waiting)

    def why_pending(self, pod: Pod) -> Waiting:
        if waiting := self._trials.waiting.get(pod.uid):
            return waiting._replace(message=waiting.message or self.verdict(pod).message())
        queued = self.engine.pods.get(pod.uid)
        if queued is None:
            why = "the pod is being deleted" if pod.terminating else "the pod has finished"
            return Waiting(why, is_gated=True)
        if queued.state is State.GATED:
            delay = queued.timing.not_before - self.began  # our clock has run ahead
            why = f"its delay annotation holds it for another {delay:.0f} s"
            is_delayed = queued.timing.not_before > self.cluster.now
            return Waiting(why if is_delayed else self.engine.dry_run.gate(queued), is_gated=True)
        if queued.state in RESERVED:
            return Waiting(STILL_WAITS)
        why = queued.status.message if queued.status else "it waits for the rest of its group"
        return Waiting(why, queued.causes)

    def is_unreachable(self, node: Node) -> bool:
        """Nothing is heard of its kubelet, and nobody has said that it is shut down."""
        keys = {taint.key for taint in node.taints}
        if node.ready or "node.kubernetes.io/out-of-service" in keys:
            return False
        conditions = (self.inventory.manifest(node).get("status") or {}).get("conditions") or ()
        is_silent = any(
            (c.get("type"), c.get("status")) == ("Ready", "Unknown") for c in conditions
        )
        return is_silent or UNREACHABLE.key in keys

    @contextmanager
    def showing(self, progress: Progress, title: str, total: int | None = None) -> Iterator[None]:
        """Counts the decisions that are made within."""
        task = progress.add_task(title, total=total)
        if not progress.disable:
            self.driver.on_decision = lambda: progress.advance(task)
        yield
        self.driver.on_decision = lambda: None
        progress.remove_task(task)

    def _heed_conditions(self, asked_about: str) -> None:
        """Before anything changes: a pod that fits, for all that Berth knows, and was refused."""
        found: dict[Hashable, list[str]] = {}
        for pod in self.waiting():
            if not (said := said_of(pod)) or pod.nominated_node or pod.group_key:
                continue
            if (kind := (pod.signature, said)) not in found:
                fits = self.verdict(pod).fits
                found[kind] = unexplained(said, self.verdict(pod, thorough=True)) if fits else []
            if found[kind]:
                why = f"Berth finds no such obstacle as its scheduler does: {some(found[kind])}"
                self.inventory.pass_over(f"Pod {pod.key}", why)
                self.disputed.add(pod.key)
                if pod.key != asked_about and not self.inventory.changes_the_cluster:
                    self.cluster.index(OutOfService).pods[pod.uid] = said

    def _let_pods_go(self, asked_about: str) -> None:
        """Those that terminate, unless their node is silent. A StatefulSet deletes its failed."""
        for pod in self.inventory.all(Pod):
            has_failed = pod.phase == "Failed" and pod.owner and pod.owner[0] == "StatefulSet"
            if (pod.terminating or has_failed) and pod.key != asked_about:
                node = self.inventory.get(Node, pod.node_name)
                if not (node and self.is_unreachable(node)):
                    self.inventory.delete(Pod, pod.key)

    def _start_pinned_pods(self) -> None:
        inventory = self.inventory
        pods = {key: self.pod(key) for key in inventory.pinned_pods}
        started = [(pod, inventory.json(pod)) for pod in pods.values() if pod]
        for pod, _ in started:
            inventory.delete(Pod, pod.key)
        for pod, json in started:
            try:
                self._ask_kubelet(pod)
                create_copy(pod, json, pod.node_name, inventory)
            except NotMade as why:
                self.controllers.rejected[pod.key] = why

    def _ask_kubelet(self, pod: Pod) -> None:
        """No scheduler looks at a pod that names its node. It must fit there all the same."""
        self.driver.catch_up()
        name, node = pod.node_name, self.cluster.nodes.get(pod.node_name)
        if node is None:
            raise NotMade(f"it names the node {name}, which does not exist", Cause.RULES)
        pod, there = replace(pod, uid="(new)", node_name=""), self.cluster.nodes.named([name])
        checks = [each for each in self.plugins_of(pod) if isinstance(each, _KUBELETS_CHECKS)]
        verdict = self.verdict(pod, there, only=checks)
        reasons = {each.reason: bool(each.short_of) for _, each, _ in verdict.first_refusals}
        for taint in node.taints if verdict.fits else ():
            if taint.effect == "NoExecute" and not pod.tolerates(taint):
                reasons[f"it does not tolerate the taint {taint.key}"] = False
        if reasons:
            why = f"it names the node {name}, and would not run there: {', '.join(reasons)}"
            raise NotMade(why, Cause.ROOM if all(reasons.values()) else Cause.RULES)
        if not (self.reach(pod) & there).any():
            raise NotMade(f"it names the node {name}, which cannot reach its volume", Cause.VOLUME)

    def _remind(self, pod: Pod) -> None:
        """A pod whose claims were given a node before has written nothing for anyone to act on."""
        for use in pod.claims:
            self.inventory.volume_controller.reconsider(use.key)
        self.sync()

    def _note_eviction(self, evict: Evict) -> None:
        self.inventory.set_entry(self.preempted, evict.victim.key, (evict.victim, evict.preemptor))
