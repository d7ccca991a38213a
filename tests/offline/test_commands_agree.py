"""`audit` and `drain-plan` never pass what `simulate` fails, on small random clusters.

They take short cuts that `simulate` does not. BERTH_FUZZ says how many clusters are tried.
"""

import json
import os
from random import Random

import pytest

from scheduler.model import Node
from scheduler.model.node import HOSTNAME, UNREACHABLE, ZONE
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.audit import audit
from scheduler.offline.questions.audit.findings import CHECKS
from scheduler.offline.questions.audit.spare_room import Loss
from scheduler.offline.questions.drain_plan import Planning
from scheduler.offline.questions.drain_plan.options import Options
from scheduler.offline.questions.simulate import Play, Scenario
from scheduler.offline.reading import Sources, load
from scheduler.offline.simulation import outages
from scheduler.offline.simulation.simulator import Simulation
from scheduler.registry import settings_for
from scheduler.testing import node
from tests.offline.clusters import apart, budget, running, spread, stored

SEEDS = range(int(os.environ.get("BERTH_FUZZ", "10")))
SETTINGS, PROGRESS = settings_for(), progress_display()
FOR_GOOD = {"key": UNREACHABLE.key, "operator": "Exists", "effect": "NoExecute"}


def random_cluster(random, most_nodes=6, most_cpu=8):
    count = random.randint(3, most_nodes)
    free = {f"{'abc'[n % 3]}{n}": random.randint(3, most_cpu) for n in range(count)}
    items = [node(name, zone=name[0], cpu=cpu) for name, cpu in free.items()]
    ported = []
    for app in (f"app{number}" for number in range(random.randint(2, most_nodes))):
        cpu, zone, kind = random.randint(1, 3), random.choice("abc"), "Deployment"
        size = {"requests": {"cpu": cpu}}
        fields = random.choice(
            [
                *[{}] * 5,
                {"affinity": apart(app, random.choice([HOSTNAME, ZONE]))},
                {"topologySpreadConstraints": spread(app)},
                {"nodeSelector": {ZONE: zone}},
                {"tolerations": [FOR_GOOD]},
                {"priority": 10},
                {"containers": [{"name": "a", "resources": size, "ports": [{"hostPort": 80}]}]},
            ]
        )
        if random.random() < 0.4:
            policy = {"podManagementPolicy": random.choice(["OrderedReady", "Parallel"])}
            kind, disks = "StatefulSet", random.choice([None, "zonal", "local"])
            fields = fields | {"spec": policy, "disks": disks}
        homes = []
        for _ in range(random.randint(1, 3)):
            roomy = [name for name in free if free[name] >= cpu]
            roomy = [name for name in roomy if name[0] == zone or "nodeSelector" not in fields]
            if "affinity" in fields or "topologySpreadConstraints" in fields:
                roomy = [name for name in roomy if name[0] not in {home[0] for home in homes}]
            roomy = [name for name in roomy if "containers" not in fields or name not in ported]
            if roomy:
                homes.append(random.choice(roomy))
                free[homes[-1]] -= cpu
                ported += homes[-1:] * ("containers" in fields)
        items += running(kind, app, homes, cpu=cpu, **fields) if homes else []
        if len(homes) > 1 and random.random() < 0.4:
            items.append(budget(app, maxUnavailable=1))
    for item in items:
        if item["kind"] == "PersistentVolume" and random.random() < 0.5:
            item["metadata"].pop("labels", None)  # a zonal one is now reached from anywhere
    return [stored(item) for item in items]


@pytest.fixture
def reader(write):
    def reader(items):
        file = write(json.dumps(items), name="dump.json")
        return lambda: load(Sources([file]), SETTINGS, PROGRESS)

    return reader


def simulate(inventory, **scenario):
    return Play(Simulation(inventory, SETTINGS), Scenario(**scenario), PROGRESS).forecast()


@pytest.mark.parametrize("seed", SEEDS)
def test_audit_names_every_pod_that_a_loss_would_strand(reader, seed):
    """But for one that waits for its own disk, or that its own rules keep off every other node."""
    read = reader(random_cluster(Random(seed)))
    findings = audit(CHECKS, None, (), read(), SETTINGS, PROGRESS)[0].findings
    names = list(read().objects(Node))
    losses = [("node-loss", name, {"lost_nodes": [name]}) for name in names]
    losses += [("zone-loss", zone, {"lost_zones": [zone]}) for zone in "abc"]
    for check, lost, scenario in losses:
        about = [f for f in findings if f.check == check and lost in (f.zone, *f.nodes[:1])]
        named = {key for finding in about for key in finding.pods}
        forecast = simulate(read(), **scenario)
        for fate in (fate for fate in forecast.pods if not (fate.node or fate.pod in named)):
            assert is_as_meant(fate, read(), forecast.nodes_out), (lost, fate, about)


def is_as_meant(fate, inventory, lost):
    """Whether it would find no node even if every node were empty of other workloads' pods."""
    simulation = Simulation(inventory, SETTINGS)
    own = simulation.pod(fate.pod)
    if not (simulation.reach(own) & ~simulation.cluster.nodes.named(lost)).any():
        return True
    if fate.waits_for or "for good" in fate.message:
        return False
    for pod in simulation.bound_to(simulation.cluster.nodes):
        if pod.owner != own.owner:
            simulation.controllers.of(pod).retire(pod.key)
    fates = Play(simulation, Scenario(lost_nodes=lost), PROGRESS).forecast().pods
    return any(each.cause == "rules" for each in fates)


def test_a_loss_that_audit_does_not_try_is_harmless(reader, monkeypatch):
    verdicts, judge = [], Loss.is_harmless

    def findings(read, is_harmless):
        monkeypatch.setattr(Loss, "is_harmless", is_harmless)
        return audit(["zone-loss"], None, (), read(), SETTINGS, PROGRESS)[0].findings

    for seed in SEEDS:
        read = reader(random_cluster(Random(seed), most_nodes=12, most_cpu=12))
        quick = findings(read, lambda loss: verdicts.append(judge(loss)) or verdicts[-1])
        assert quick == findings(read, lambda _: False), seed
    assert {*verdicts} == {True, False}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drain_in_the_plans_order_leaves_down_only_the_pods_that_the_plan_names(reader, seed):
    read = reader(random_cluster(Random(seed)))
    names = list(read().objects(Node))
    for chosen in (names, *([name] for name in names)):
        inventory, simulation = read(), Simulation(read(), SETTINGS)
        nodes = outages.nodes_called(chosen, inventory.objects(Node))
        plan = Planning(Options(), inventory, SETTINGS, PROGRESS).whole_plan(nodes)
        with simulation.trial():
            for wave in plan.waves:
                drained = outages.nodes_called(wave.nodes, simulation.inventory.objects(Node))
                outages.take_out(drained, outages.DRAINED, simulation)
                outages.evict_in_turn(list(map(simulation.pod, wave.evictions)), simulation)
                assert not simulation.bound_to(drained), wave
                assert {k for k in wave.evictions if not simulation.node_of(k)} <= {*wave.down}
                outages.bring_back(drained, simulation)
                simulation.wake(wave.down)
                simulation.settle()
                assert all(map(simulation.node_of, wave.down)), wave
                assert not simulation.preempted
