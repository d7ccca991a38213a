"""Shortcuts over all nodes give the answers that judging each node, or each pod, does."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from scheduler.model import Pod
from scheduler.model.node import HOSTNAME
from scheduler.plugins.affinity_index import AffinityIndex
from scheduler.plugins.volumes.needs import Needs
from scheduler.testing import World, claim, manifest, node, pod, storage_class, volume
from tests.support import specs


def demand(random):
    return {
        "size": f"{random.randint(1, 4)}Gi",
        "storage_class": random.choice(["local", "local", "csi"]),
        "volumeMode": random.choice(["Block", "Filesystem", "Filesystem"]),
    }


@pytest.mark.parametrize("seed", range(30))
def test_volumes_are_found_on_just_the_nodes_where_a_plan_exists(seed):
    random = Random(seed)
    world = World(disabled_rules=random.sample(["whole-match", "capacity-adds-up"], seed % 3))
    world.add(storage_class("local"), storage_class("csi", provisioner=specs.DRIVER))
    world.add(specs.csi_driver(storageCapacity=True))
    for n in range(25):
        world.add(node(name := f"n{n}"))
        for k in range(random.randint(0, 7)):
            labels = {key: "1" for key in "xy" if random.random() < 0.6}
            world.add(volume(f"{name}-{k}", node=name, labels=labels, **demand(random)))
        for k in range(random.randint(0, 3)):
            world.add(specs.pool(name, f"{random.randint(1, 7)}Gi", name=f"{name}-{k}"))
    cluster = world._driver.engine.cluster.handle
    for attempt in range(10):
        world.update(node(f"n{attempt}", labels={HOSTNAME: f"n{random.randrange(25)}"}))
        names = [f"c{attempt}-{k}" for k in range(random.randint(1, 4))]
        for name in names:
            selector = random.choice([None, None, {"matchLabels": {random.choice("xy"): "1"}}])
            world.add(claim(name, selector=selector, **demand(random)))
        needs = Needs(cluster, [cluster.storage.claims[f"default/{name}"] for name in names])
        refused = np.logical_or.reduce(list(needs.troubles(cluster.nodes.present).values()))
        rows = range(cluster.nodes.count)
        assert [refused[row] for row in rows] == [bool(needs.plan(row).trouble) for row in rows]


def selector(random, keys):
    operators = ["In", "NotIn", "NotIn", "Exists", "DoesNotExist"]
    chosen = [(key, random.choice(operators)) for key in random.sample(keys, random.randint(0, 2))]
    values = random.sample("012", random.randint(1, 2))
    return {
        "matchExpressions": [specs.need(k, op, *values * op.endswith("In")) for k, op in chosen]
    }


def labels(random, keys):
    return {key: random.choice("012") for key in keys if random.random() < 0.7}


@pytest.mark.parametrize("seed", range(20))
def test_affinity_counts_are_those_of_trying_every_pod(seed):
    random, world, spaces = Random(seed), World(), ["s0", "s1", "s2"]
    world.add(*(node(f"n{n}") for n in range(4)))
    cluster = world._driver.engine.cluster.handle
    index = cluster.index(AffinityIndex)
    for n in range(30):
        term = {"topologyKey": HOSTNAME, "labelSelector": selector(random, ["a", "b"])}
        term["namespaces"] = random.sample(spaces, random.randint(0, 2))
        term["namespaceSelector"] = random.choice([None, selector(random, ["a", "team"])])
        if n % 3 == 0:  # a long list of terms is indexed in another way
            term["namespaces"] += [f"absent-{k}" for k in range(400)]
        fields = {"labels": labels(random, "ab"), "node": f"n{random.randrange(4)}"}
        affinity = {"podAntiAffinity": {specs.REQUIRED: [term]}}
        world.add(pod(f"{random.choice(spaces)}/p{n}", affinity=affinity, **fields))
        if world.get("Namespace", name := random.choice(spaces)):
            world.delete("Namespace", name)
        world.add(manifest("Namespace", name, labels=labels(random, ["a", "team"])))

        pods = list(cluster.objects(Pod).values())
        for subject in random.sample(pods, min(len(pods), 4)):
            query = subject.shape.affinity.pod_anti_affinity[0].pods
            shunned = [p for p in pods if cluster.selects(query, p.namespace, p.labels)]
            assert on_nodes(cluster, [(1, index.counts(query))]) == Counter(
                p.node_name for p in shunned
            )
            queries = ((p, p.shape.affinity.pod_anti_affinity[0].pods) for p in pods)
            shunning = [
                p for p, q in queries if cluster.selects(q, subject.namespace, subject.labels)
            ]
            parts = [(p.times, p.carriers) for p in index.matching(index.repelling, subject)]
            assert on_nodes(cluster, parts) == Counter(p.node_name for p in shunning)


def on_nodes(cluster, parts):
    total = np.zeros(cluster.nodes.size)
    for sign, part in parts:
        rows, counts = part.counts(cluster.nodes.size)
        total[rows] += sign * counts
    return {cluster.nodes[row].name: total[row] for row in np.flatnonzero(total)}
