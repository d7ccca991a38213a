"""The engine between an in-memory server and every fault that the network can add."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

from scheduler.core import instructions as do
from scheduler.framework.answers import Bind, Write
from scheduler.memory.devices import ClaimController
from scheduler.memory.driver import Driver
from scheduler.memory.server import ApiServer, Refused
from scheduler.memory.volumes import VolumeController
from scheduler.model import Pod
from scheduler.model.placeholder import is_placeholder
from scheduler.model.quantity import whole
from scheduler.model.storage import SELECTED_NODE
from scheduler.plugins.devices.model.claims import ResourceClaimTemplate
from scheduler.plugins.volumes.pending_capacity import REPORTING_TIME
from scheduler.registry import settings_for
from tests.support.specs import CLAIM, VOLUME, selected_node

DISK = 10 * 2**30
CALM = 15


class Storm:
    def __init__(self, settings=None):
        self.settings = replace(settings or settings_for(), placeholder_namespace="placeholders")
        self.server = ApiServer([ResourceClaimTemplate, *self.settings.kinds], 1_900_000_000.0)
        self.volumes = VolumeController(self.server, automatic=False)
        self.claims = ClaimController(self.server)
        self.evictions, self.driver, self.controllers = [], None, []
        self.restart()

    def create(self, *manifests):
        for item in manifests:
            status = {"status": {"phase": "Available"}} if item["kind"] == VOLUME else {}
            self.server.create(status | item)

    def restart(self):
        """As after kill -9: whatever was not sent is lost."""
        if self.driver:
            self.driver.stop()
        self.driver = Driver(self.server, self.settings, takes_over=True)
        self.driver.on_eviction = self.evictions.append
        self.engine = self.driver.engine
        self.watches = {kind: deque() for kind in self.settings.kinds}
        self.unsent = []
        self.lingering = []  # binds that got no answer, and that the server may yet apply

    def relist(self, name):
        self.collect()
        kind = self.server.kind(name)
        self.watches[kind].clear()
        stored = self.server.objects(kind)
        for key in sorted(stored):
            self.engine.put(stored[key])
        for key in sorted(
            {each.key for each in self.engine.cluster.store.all_watched(kind)} - stored.keys()
        ):
            self.engine.delete(kind, key)

    def deliver(self, name, count):
        self.collect()
        watch = self.watches[self.server.kind(name)]
        for _ in range(min(count, len(watch))):
            self.driver.deliver(watch.popleft())

    def wait(self, seconds):
        self.server.now += seconds
        self.engine.advance(self.server.now)

    def send(self, position, fate):
        """`fate` is "done", "refused" or "lost reply"; for a bind also "busy" or "lost request"."""
        self.collect()
        if self.unsent:
            self._carry_out(self.unsent.pop(position % len(self.unsent)), fate)

    def work(self, lagging, decisions, fates):
        for kind in self.watches:
            if kind.kind not in lagging:
                self.deliver(kind, 100)
        for _ in range(decisions):
            self.engine.decide()
        for position, fate in enumerate(fates):
            self.send(position, fate)

    def land_late(self):
        """The server gets round to the requests that it had left unanswered."""
        while self.lingering:
            bind, until = self.lingering.pop()
            if self.server.now <= until:
                self._apply(bind)

    def awaiting_volumes(self):
        claims, volumes = self.server.manifests(CLAIM), self.server.manifests(VOLUME)
        return [
            key
            for key, claim in claims.items()
            if self.server.has("Node", selected_node(claim) or "")
            and f"pvc-{claim['metadata']['uid']}" not in volumes
        ]

    def give_back(self, key):
        self.server.patch(CLAIM, key, {"metadata": {"annotations": {SELECTED_NODE: None}}})

    def publish_capacity(self):
        made = [v["spec"] for name, v in self.server.manifests(VOLUME).items() if "pvc-" in name]
        claims = [self.server.manifests(CLAIM)[f"default/{s['claimRef']['name']}"] for s in made]
        for key, pool in list(self.server.manifests("CSIStorageCapacity").items()):
            here = [c["spec"] for c in claims if selected_node(c) == pool["metadata"]["name"]]
            free = DISK - sum(whole(spec["resources"]["requests"]["storage"]) for spec in here)
            if whole(pool["capacity"]) != free:
                self.server.patch("CSIStorageCapacity", key, {"capacity": str(max(free, 0))})

    def calm(self, provisioning=True, deallocating=True):
        """Lets everything happen that is due within 15 s, without a fault."""
        for _ in range(CALM):
            self.wait(1)
            for _ in range(500):
                if deallocating:
                    self.claims.sync()
                if not self._step(provisioning):
                    break
            else:
                raise AssertionError("the engine never comes to rest")

    def pods(self):
        return [pod for pod in self.server.all(Pod) if not is_placeholder(pod)]

    def pending_capacity_is_about_to_end(self):
        """Then the next calm frees storage by time alone, with or without a restart."""
        made = (
            each.made_at for each in self.engine.cluster.handle.storage.capacity.pending.values()
        )
        return any(at and at + REPORTING_TIME <= self.server.now + CALM for at in made)

    def collect(self):
        while self.driver.unseen:
            change = self.driver.unseen.popleft()
            self.watches[type(change.item)].append(change)
        instructions = self.engine.take_instructions()
        self.unsent += [each for each in instructions if not isinstance(each, do.RecordEvent)]

    def _step(self, provisioning):
        for key in self.awaiting_volumes() if provisioning else ():
            self.volumes.provision(key)
        self.publish_capacity()
        for controller in (self.volumes, *self.controllers):
            controller.sync()
        self.collect()
        busy = bool(self.unsent) or any(self.watches.values())
        for kind in self.watches:
            self.deliver(kind, 10**6)
        busy |= self.engine.decide()
        self.collect()
        for _ in range(len(self.unsent)):
            self.send(0, "done")
        return busy

    def _carry_out(self, instruction, fate):
        engine, server = self.engine, self.server
        match instruction:
            case Bind():
                self._bind(instruction, fate)
            case do.Send() if fate == "refused":
                engine.answered(instruction, error="refused")
            case do.Send(_, Write(target, patch, _, strategic), version) if fate == "lost reply":
                # It lands, and somebody changes the object before the retry can tell.
                with suppress(Refused):
                    server.write(target, patch, version, strategic)
                now = server.current(target)
                engine.answered(instruction, now.version if now else "", "conflict")
            case do.SyncPlaceholder(name) if fate == "refused":
                engine.placeholders.written(name)
            case do.CheckNodeGone(name) if fate == "refused":
                engine.node_checked(name, gone=False)
            case do.Evict() if fate == "refused":
                engine.eviction_failed(instruction, "refused")
            case do.Evict():
                self._evict(instruction, fate)
            case _:
                self.driver.carry_out(instruction)

    def _evict(self, instruction, fate):
        """Every victim is slow to stop."""
        victim = self.server.current(instruction.victim)
        if victim and not victim.terminating:
            self.server.patch(Pod, victim.key, {"metadata": {"finalizers": ["example.com/slow"]}})
        self.driver.carry_out(instruction)
        if fate == "lost reply":  # and so the request is made again
            self.driver.carry_out(instruction)

    def _bind(self, bind, fate):
        """What becomes of the pod's room is the engine's to say, as it is for `berth run`."""
        engine, now = self.engine, self.server.now
        if not engine.start_bind(bind):
            return
        if fate in ("done", "lost reply") and self._apply(bind) and fate == "done":
            return
        if fate == "lost request":
            self.lingering.append((bind, now + 60))
        outcome = {
            "done": do.BindOutcome.CONFLICT,
            "refused": do.BindOutcome.REFUSED,
            "busy": do.BindOutcome.NOT_APPLIED,
        }.get(fate, do.BindOutcome.NO_ANSWER)
        step = engine.bind_answered(bind, outcome, "refused", now)
        if step is do.BindStep.READ_POD:
            step = engine.bind_checked(bind, self.server.current(bind.pod), now)
        if step is do.BindStep.RETRY:
            self.unsent.append(bind)

    def _apply(self, bind):
        try:
            self.server.bind(bind.pod, bind.node_name)
        except Refused:
            return False
        return True
