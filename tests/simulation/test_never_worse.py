"""A replica that gets back to its disk without Berth's own rules does so with them, and as soon.

Each round starts two worlds from the same cluster, and plays the same changes in both. No time
passes in a round, so a replica that is back is back at once. BERTH_SEEDS plays more clusters.
"""

import os
from random import Random

import pytest

from scheduler.memory.builders import DRIVER
from scheduler.model.node import HOSTNAME, ZONE
from scheduler.plugins.drivers.follow_source import VolumeSnapshot, VolumeSnapshotContent
from scheduler.plugins.rules import Rule
from scheduler.testing import World, claim, manifest, node, pod, storage_class
from tests.support import specs
from tests.support.workloads import controller, disk, stateful

KINDS = ("Node", "StorageClass", "StatefulSet", specs.VOLUME, specs.CLAIM, "Pod")


def wishes(random, app):
    spread = specs.spread(random.choice([ZONE, HOSTNAME]), labels={"app": app})
    apart = specs.apart(random.choice([ZONE, HOSTNAME, HOSTNAME]), app=app)
    both = {"topologySpreadConstraints": specs.spread(labels={"app": app})}
    both["affinity"] = specs.apart(app=app)
    return random.choice([{}, {"topologySpreadConstraints": spread}, {"affinity": apart}, both])


def cluster(random, is_tidy):
    """Unless it is tidy the replicas lie anyhow, as they do once templates have changed."""
    zones = {f"{zone}{n}": zone for zone in "abc"[: random.randint(2, 3)] for n in range(2)}
    world = World(disabled_rules=list(Rule))
    world.add(*(node(name, zone=zone, cpu=12) for name, zone in zones.items()))
    world.add(storage_class("csi", provisioner=DRIVER))
    for app in ("db", "mq"):
        world.add(controller("StatefulSet", app, 99, podManagementPolicy="Parallel"))
        fields = wishes(random, app)
        for n in range(random.randint(2, 6)):
            home = random.choice(list(zones))
            where = {"zone": zones[home]} if is_tidy and random.random() < 0.6 else {"node": home}
            made = stateful(f"{app}-{n}", cpu=1, node=None if is_tidy else home, **fields)
            world.add(*disk(f"{app}-{n}", **where), made)
    return what_runs(world)


def restored(name, source):
    status, handle = {"boundVolumeSnapshotContentName": name}, {"volumeHandle": source}
    reference = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": name}
    return [
        manifest(VolumeSnapshot, name, spec={"source": {}}, status=status),
        manifest(VolumeSnapshotContent, name, spec={"driver": DRIVER, "source": handle}),
        claim(name, storage_class="csi", dataSource=reference),
    ]


def play(objects, seed, disabled_rules, scales):
    random, world = Random(seed), World(disabled_rules=disabled_rules)
    world.add(*objects)
    pods = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Pod"}
    away = random.sample(sorted(pods), random.randint(1, min(4, len(pods))))
    world.delete("Pod", *away)

    def like(name, model):
        fields = ("affinity", "topologySpreadConstraints")
        return stateful(name, cpu=1, **{k: v for k, v in model["spec"].items() if k in fields})

    arrivals = [[like(name, pods[name])] for name in away]
    arrivals += [[pod(f"web-{seed}", cpu=random.choice([1, 11]))]]
    for n in range(random.randint(0, 2) if scales else 0):
        model = random.choice(sorted(pods))
        name = f"{model[:2]}-{10 + seed % 10 * 2 + n}"
        storage = random.choice([restored(name, model), [claim(name, storage_class="csi")]])
        arrivals.append([*storage, like(name, pods[model])])
    random.shuffle(arrivals)
    for arrival in arrivals:
        world.add(*arrival)
        name = arrival[-1]["metadata"]["name"]
        if len(arrival) > 1 and specs.selected_node(world.get(specs.CLAIM, name)):
            world.provision(name)
    return world, {name for name in away if world.node_of(name)}


def what_runs(world):
    everything = (each for kind in KINDS for each in world._server.manifests(kind).values())
    return [
        each
        for each in everything
        if each["kind"] != "Pod" or ("nodeName" in each["spec"] and "volumes" in each["spec"])
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERTH_SEEDS", 30))))
def test_no_rule_keeps_a_replica_from_its_disk(seed):
    objects = cluster(Random(seed), is_tidy := seed % 3 > 0)
    for step in range(10 * seed, 10 * seed + 4):
        _, back_without = play(objects, step, list(Rule), is_tidy)
        world, back_with = play(objects, step, [], is_tidy)
        assert back_without <= back_with, {
            n: world.why_pending(n) for n in back_without - back_with
        }
        objects = what_runs(world)
