"""No order of events and failures overcommits a node, loses a pod or corrupts an index."""

from itertools import count

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from scheduler.memory.builders import DRIVER
from scheduler.memory.device_builders import (
    claim_template,
    device,
    device_class,
    device_request,
    resource_claim,
    resource_slice,
)
from scheduler.model.node import HOSTNAME
from scheduler.testing import claim, node, pod, storage_class, volume
from tests.simulation import invariants
from tests.simulation.searching import FATES, search
from tests.simulation.storm import DISK, Storm
from tests.support import audit, devices, specs

APPS = st.sampled_from(["a", "b"])
INDEXES = st.integers(0, 30)
WATCHES = st.sampled_from(
    [*audit.KINDS, "Pod", "CSIStorageCapacity", "PodGroup", "ResourceClaim", "ResourceSlice"]
)
RULES = st.one_of(
    st.just({}),
    APPS.map(lambda app: {"affinity": specs.apart(app=app)}),
    APPS.map(lambda app: {"affinity": specs.near("rack", app=app)}),
    APPS.map(lambda app: {"topologySpreadConstraints": specs.spread("rack", labels={"app": app})}),
    APPS.map(lambda app: {"affinity": specs.near(HOSTNAME, app=app)}),
    st.just({"containers": specs.listening(80)}),
    st.just({"nodeSelector": {"rack": "r0"}}),
)
DISKS = st.lists(
    st.tuples(st.sampled_from(["local", "csi", "shared"]), st.integers(1, 6)), max_size=2
)
DEVICES = st.sampled_from(
    [
        *[{}] * 4,
        {"claim_templates": ["one"]},
        {"claim_templates": ["one"]},
        {"claim_templates": ["pair", "link"]},
        {"claim_templates": ["link"]},
        {"resource_claims": ["shared"]},
        {"resource_claims": ["shared"], "claim_templates": ["one"]},
        {"requests": {"example.com/gpu": 1}},
    ]
)
LINK = device("link", capacity={"lanes": 3}, allowMultipleAllocations=True)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.storm = Storm()
        self.server = self.storm.server
        self.serials = count()

    def pick(self, kind, index, wanted=lambda _: True):
        names = [key for key, item in self.server.manifests(kind).items() if wanted(item)]
        return names[index % len(names)] if names else None

    @initialize()
    def start(self):
        for item in (
            storage_class("local"),
            storage_class("csi", provisioner=DRIVER, parameters={"scope": "node"}),
            specs.csi_driver(storageCapacity=True),
            specs.pod_group("g", 3),
            specs.pod_group("h", 2),
            volume("shared"),
            claim("shared", volume="shared"),
            device_class(
                "gpu", "!device.allowMultipleAllocations", extendedResourceName="example.com/gpu"
            ),
            device_class("link", "device.allowMultipleAllocations"),
            resource_slice("network", [LINK]),
            resource_claim("shared"),
            claim_template("one"),
            claim_template("pair", {"r": [device_request(count=2), device_request()]}),
            claim_template(
                "link",
                {"r": device_request(device_class="link", capacity={"requests": {"lanes": 1}})},
            ),
        ):
            self.storm.create(item)
        for rack in ("r0", "r1"):
            self.add_node(rack, 4)
        self.storm.calm()

    @rule(rack=st.sampled_from(["r0", "r1", "r2"]), cpu=st.integers(2, 6))
    def add_node(self, rack, cpu):
        name = f"n{next(self.serials)}"
        # A kubelet's node is not ready before its CSINode exists.
        self.storm.create(specs.attach_limit(name, 3))
        self.storm.relist("CSINode")
        self.storm.create(node(name, cpu=cpu, labels={"rack": rack}))
        self.storm.create(specs.pool(name, str(DISK)), resource_slice(name, 2, node=name))
        self.storm.create(volume(f"{name}-disk", size="4Gi", storage_class="local", node=name))

    @rule(index=INDEXES, rack=st.sampled_from(["r0", "r1", None]), cordoned=st.booleans())
    def change_node(self, index, rack, cordoned):
        if name := self.pick("Node", index):
            patch = {"metadata": {"labels": {"rack": rack}}, "spec": {"unschedulable": cordoned}}
            self.server.patch("Node", name, patch)

    @rule(index=INDEXES)
    def delete_node(self, index):
        if len(self.server.manifests("Node")) > 2:
            self.server.delete("Node", self.pick("Node", index))

    @rule(index=INDEXES, size=st.integers(1, 6))
    def add_volume(self, index, size):
        name, host = f"v{next(self.serials)}", self.pick("Node", index)
        self.storm.create(volume(name, size=f"{size}Gi", storage_class="local", node=host))

    @rule(
        app=APPS,
        cpu=st.integers(1, 3),
        priority=st.sampled_from([0, 0, 5, 9]),
        rules=RULES,
        disks=DISKS,
        gpus=DEVICES,
        replicas=st.integers(1, 3),
        group=st.sampled_from([None, None, "g", "h"]),
    )
    def add_pods(self, app, cpu, priority, rules, disks, gpus, replicas, group):
        for _ in range(replicas):
            name, claims = f"p{next(self.serials)}", {}
            for kind, size in disks:
                key = kind if kind == "shared" else f"{name}-{len(claims)}"
                claims[key] = None
                if kind != "shared":
                    self.storm.create(claim(key, size=f"{size}Gi", storage_class=kind))
            fields = {"cpu": cpu, "claims": claims, "priority": priority, "labels": {"app": app}}
            fields |= gpus
            made = (
                specs.member(name, group, **fields, **rules)
                if group
                else pod(name, **fields, **rules)
            )
            self.storm.create(made)

    @rule(index=INDEXES, again=st.booleans())
    def delete_pod(self, index, again):
        if key := self.pick("Pod", index):
            self.server.delete("Pod", key)
            if again:
                self.storm.create(pod(key, cpu=2))

    @rule(index=INDEXES, size=st.integers(1, 3))
    def republish_devices(self, index, size):
        name = self.pick("Node", index)
        self.server.update(resource_slice(name, size, node=name))

    @rule(members=st.integers(1, 4))
    def resize_group(self, members):
        self.server.update(specs.pod_group("g", members))

    @rule(kind=WATCHES, events=st.integers(1, 8))
    def deliver(self, kind, events):
        self.storm.deliver(kind, events)

    @rule(kind=WATCHES)
    def relist(self, kind):
        self.storm.relist(kind)

    @rule(lagging=st.sets(WATCHES, max_size=2), decisions=st.integers(1, 5), fates=st.lists(FATES))
    def work(self, lagging, decisions, fates):
        self.storm.work(lagging, decisions, fates)

    @rule(index=INDEXES, succeeds=st.booleans(), publishes=st.booleans())
    def run_controllers(self, index, succeeds, publishes):
        if claims := self.storm.awaiting_volumes():
            act = self.storm.volumes.provision if succeeds else self.storm.give_back
            act(claims[index % len(claims)])
        self.storm.volumes.sync()
        self.storm.claims.sync()
        if publishes:
            self.storm.publish_capacity()

    @rule(seconds=st.sampled_from([0.5, 2]))
    def wait(self, seconds):
        self.storm.wait(seconds)

    @rule()
    def unanswered_binds_land(self):
        self.storm.land_late()

    @rule()
    def crash(self):
        self.storm.restart()

    @rule()
    def rest_with_a_slow_provisioner(self):
        self.storm.calm(provisioning=False)
        invariants.check_placeholders_match_the_holds(self.storm)

    @rule()
    def calm(self):
        """Within 15 s all is placed that can be: a scheduler that starts afresh finds no more."""
        self.storm.calm()
        while (leaving := self.leaving_pod()) or self.storm.pending_capacity_is_about_to_end():
            if leaving:
                self.server.delete("Pod", leaving)
            self.storm.calm()
        placed, evictions = self.placed(), len(self.storm.evictions)
        self.storm.restart()
        self.storm.calm()
        assert (self.placed(), len(self.storm.evictions)) == (placed, evictions)

    def leaving_pod(self):
        return self.pick("Pod", 0, lambda p: "deletionTimestamp" in p["metadata"])

    def placed(self):
        return {pod.key: pod.node_name for pod in self.storm.pods()}

    @invariant()
    def nothing_is_overcommitted(self):
        objects = {kind: self.server.manifests(kind).values() for kind in audit.KINDS}
        disks = {item["metadata"]["labels"][HOSTNAME]: DISK for item in objects["Node"]}
        assert not list(audit.violations(objects, disks))
        claims = self.server.manifests("ResourceClaim").values()
        assert not list(devices.violations(objects["Pod"], claims, capacity=3))
        assert all(e.victim.priority < e.preemptor.priority for e in self.storm.evictions)

    @invariant()
    def the_engine_is_sound(self):
        engine = self.storm.engine
        invariants.check_no_pod_is_lost(engine)
        invariants.check_every_hold_is_in_force(engine)
        invariants.check_groups_hold_all_or_nothing(engine)
        probes = [queued.pod for queued in engine.pods.values()][-4:]
        invariants.check_indexes_match_a_rebuild(engine, probes)


TestStorms = pytest.mark.slow(Machine.TestCase)
TestStorms.settings = search(100)
