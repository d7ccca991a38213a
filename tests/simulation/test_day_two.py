"""Rolling updates and make-way, in every order of events and failures."""

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from scheduler.model import Node, Pod
from scheduler.model.workloads import StatefulSet
from scheduler.plugins.rules import RuleArgs
from scheduler.registry import settings_for
from scheduler.testing import node
from tests.simulation import invariants
from tests.simulation.controllers import Kubelets, Workloads
from tests.simulation.searching import FATES, search
from tests.simulation.storm import Storm
from tests.support import audit, specs
from tests.support.workloads import budget, controller, disk, replica

NODES = st.integers(0, 2)
WATCHES = st.sampled_from(["Pod", "PodDisruptionBudget", "PersistentVolumeClaim", "Node"])
APPS = {"web": {"cpu": 1}, "api": {"cpu": 2}, "edge": {"containers": specs.listening(80)}}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.storm = Storm(settings_for(enabled_rules=["make-way"]))
        self.server = self.storm.server
        self.workloads, self.kubelets = Workloads(self.server), Kubelets(self.server)
        self.storm.controllers += [self.kubelets, self.workloads]
        self.unprotected = set()  # replicas that a kept place is no promise to
        self.intruders = 0

    @initialize(web=st.integers(2, 6))
    def start(self, web):
        self.storm.create(controller("StatefulSet", "db"), budget("web", 0))
        self.storm.create(*(controller("ReplicaSet", app) for app in (*APPS, "theirs")))
        for number in range(3):
            self.storm.create(node(f"n{number}"), *disk(f"db-{number}", node=f"n{number}"))
            self.workloads.databases[f"db-{number}"] = {"cpu": 2}
        self.storm.calm()
        self.workloads.min_available["web"] = 2
        self.scale("web", web)
        self.storm.calm()

    @rule(app=st.sampled_from(list(APPS)), more=st.integers(1, 3))
    def scale(self, app, more):
        wanted, _ = self.workloads.replica_sets.get(app, (0, None))
        self.workloads.replica_sets[app] = min(wanted + more, 8), APPS[app]

    @rule(cpu=st.integers(1, 4))
    def add_node(self, cpu):
        if (count := len(self.server.all(Node))) < 6:
            self.storm.create(node(f"n{count}", cpu=cpu))

    @rule(number=NODES)
    def restart_replica(self, number):
        if self.server.find(Pod, f"db-{number}"):
            self.server.terminate(Pod, f"db-{number}")

    @rule(number=NODES, cpu=st.integers(2, 4), listens=st.booleans())
    def grow_replica(self, number, cpu, listens):
        ports = {"ports": [{"containerPort": 80, "hostPort": 80}]} if listens else {}
        self.workloads.databases[f"db-{number}"] = {
            "containers": [specs.container(cpu=cpu, **ports)]
        }
        self.unprotected.add(f"db-{number}")
        self.restart_replica(number)

    @rule(replicas=st.integers(1, 3))
    def scale_database(self, replicas):
        self.server.update(controller("StatefulSet", "db", replicas))
        self.unprotected |= {f"db-{number}" for number in range(replicas, 3)}

    @rule()
    def somebody_else_spends_the_budget(self):
        """By asking for more replicas to stay."""
        self.workloads.min_available["web"] = self.workloads.healthy("web")
        self.server.update(budget("web", 0))

    @rule(number=NODES)
    def another_scheduler_takes_free_room(self, number):
        """It does so between Berth's binds, since no scheduler can win that race."""
        self.catch_up()
        used = sum(
            p.requests.get("cpu", 0) for p in self.server.all(Pod) if p.node_name == f"n{number}"
        )
        if used <= 2000 and not self.storm.unsent:
            self.intruders += 1
            fields = {"cpu": 2, "node": f"n{number}", "schedulerName": "other"}
            self.storm.create(replica(f"theirs-{self.intruders}", **fields))
            self.unprotected.add(f"db-{number}")
            self.catch_up()

    @rule(index=st.integers(0, 9), steps=st.integers(1, 2))
    def stop_a_pod(self, index, steps):
        for _ in range(steps):
            if stopping := self.kubelets.stopping():
                self.kubelets.step(stopping[index % len(stopping)])

    @rule()
    def run_controllers(self):
        self.workloads.sync()

    @rule(lagging=st.sets(WATCHES, max_size=1), decisions=st.integers(1, 5), fates=st.lists(FATES))
    def work(self, lagging, decisions, fates):
        self.storm.work(lagging, decisions, fates)

    @rule(kind=WATCHES)
    def relist(self, kind):
        self.storm.relist(kind)

    @rule(seconds=st.sampled_from([0.5, 2, 2, RuleArgs.keep_place_for]))
    def wait(self, seconds):
        self.storm.wait(seconds)
        if seconds > 2:
            self.unprotected |= self.away()

    @rule()
    def crash(self):
        self.unprotected |= self.away()
        self.storm.restart()

    @rule()
    def calm(self):
        """Once nothing fails any more, whoever is evicted is placed again and makes room."""
        storm = self.storm
        storm.land_late()
        self.catch_up()
        while storm.unsent:
            storm.send(0, "done")
            self.catch_up()
        earlier, healthy = len(storm.evictions), {app: self.workloads.healthy(app) for app in APPS}
        for _ in range(3):
            storm.calm()
        for eviction in storm.evictions[earlier:]:
            assert self.server.current(eviction.preemptor).node_name == eviction.plan.node_name
            assert eviction.preemptor.name in self.unprotected
        assert all(self.workloads.healthy(app) >= before for app, before in healthy.items())
        assert self.away() <= self.unprotected
        invariants.check_placeholders_match_the_holds(storm)
        wanted = self.server.get(StatefulSet, "default/db").ordinals
        self.unprotected = self.away() | {f"db-{n}" for n in range(3) if n not in wanted}

    def catch_up(self):
        self.storm.land_late()
        for kind in self.storm.watches:
            self.storm.deliver(kind, 10**6)
        self.storm.collect()

    def away(self):
        """The replicas that are not running, as far as the server or Berth knows."""
        known = self.storm.engine.cluster.objects(Pod)
        return {
            name
            for name in self.workloads.databases
            for pod in (self.server.get(Pod, f"default/{name}"), known.get(f"default/{name}"))
            if not (pod and pod.node_name and not pod.finished)
        }

    @invariant()
    def no_budget_is_broken(self):
        assert self.workloads.healthy("web") >= self.workloads.min_available["web"]

    @invariant()
    def nothing_is_overcommitted(self):
        objects = {kind: list(self.server.manifests(kind).values()) for kind in audit.KINDS}
        objects["Pod"] = [
            p for p in objects["Pod"] if p.get("status", {}).get("phase") != "Succeeded"
        ]
        assert not list(audit.violations(objects))

    @invariant()
    def no_hold_outlives_its_end(self):
        engine = self.storm.engine
        invariants.check_no_pod_is_lost(engine)
        invariants.check_every_hold_is_in_force(engine)
        pods = engine.cluster.objects(Pod)
        for hold in engine.cluster.holds:
            namesake = pods.get(hold.pod.key)
            if hold.rule is None:
                assert namesake.uid == hold.pod.uid and not namesake.node_name
            elif hold.rule == "keep-place":
                assert not (namesake and namesake.node_name and not namesake.finished)
                assert (
                    int(hold.pod.name[-1])
                    in engine.cluster.objects(StatefulSet)["default/db"].ordinals
                )
            else:
                assert hold.until <= self.server.now + RuleArgs.keep_place_for

    def teardown(self):
        """Whatever happened, in the end no room is held for a pod that is not waiting."""
        self.storm.calm()
        self.storm.wait(RuleArgs.keep_place_for)
        waiting = {pod.uid for pod in self.storm.pods() if not pod.node_name}
        assert {hold.key for hold in self.storm.engine.cluster.holds} <= waiting
        self.storm.calm()
        invariants.check_placeholders_match_the_holds(self.storm)


TestDayTwo = pytest.mark.slow(Machine.TestCase)
TestDayTwo.settings = search(100)
