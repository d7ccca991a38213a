"""Keeping answers for a run of replicas places them exactly as deciding one by one does."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from scheduler import Plugin, Reject
from scheduler.containers.counting import Counts
from scheduler.framework.profile import Profile
from scheduler.framework.replicas import Replicas
from scheduler.model.node import ZONE
from scheduler.plugins.resources import NodeResourcesFit
from scheduler.plugins.spread import SYSTEM_DEFAULTS
from scheduler.plugins.spread_scores import Crowding, scores_by_node, scores_by_zone
from scheduler.testing import World, manifest, node, pod
from tests.support import specs
from tests.support.workloads import disk

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
WEB = {"app": "web"}
NODES = st.lists(
    st.fixed_dictionaries(
        {
            "zone": st.sampled_from(["a", "b", None]),
            "cpu": st.sampled_from([0, 2, 3, 7]),
            "memory": st.sampled_from(["1Gi", "3333Mi", "16Gi"]),
            "taints": st.sampled_from(
                [[]] * 5 + [[specs.taint("t")], [specs.taint("t", "PreferNoSchedule")]]
            ),
        }
    ),
    min_size=2,
    max_size=9,
)
RULES = st.sampled_from(
    [
        {},
        {},
        {"affinity": specs.apart(**WEB)},
        {"affinity": specs.prefers("n1")},
        {"affinity": specs.near(**WEB)},
        {"nodeSelector": {ZONE: "a"}},
        {"topologySpreadConstraints": specs.spread(labels=WEB)},
        {"topologySpreadConstraints": specs.spread(labels=WEB, hard=False)},
        {"priority": 5},
    ]
)
CHANGES = st.sampled_from(
    [
        None,
        ("Node", "n0", {"spec": {"unschedulable": True}}),
        ("Node", "n1", {"metadata": {"labels": {ZONE: "a"}}}),
        ("Node", "n1", {"status": {"allocatable": {"cpu": "9"}}}),
        (
            "Node",
            "n1",
            {"status": {"images": [{"names": ["example.com/app:1"], "sizeBytes": 10**9}]}},
        ),
        ("Pod", "resident", {"status": {"phase": "Succeeded"}}),
    ]
)
RUNS = st.lists(
    st.tuples(RULES, st.sampled_from([None, "100m", "700m"]), st.booleans(), CHANGES),
    min_size=1,
    max_size=3,
)


def placements(nodes, runs, strategy):
    world = World((NodeResourcesFit, {"scoringStrategy": {"type": strategy}}))
    world.add(*(node(f"n{number}", **fields) for number, fields in enumerate(nodes)))
    world.add(manifest("Service", "web", spec={"selector": WEB}), pod("resident", cpu=1, node="n0"))
    names = []
    for rules, cpu, has_disks, change in runs:
        for number in range(8):
            names.append(name := f"p{len(names)}")
            claims = [name] if has_disks and number % 3 else []
            world.add(*disk(name, zone="ab"[number % 2]))
            world.add(pod(name, cpu=cpu, memory="300Mi", labels=WEB, claims=claims, **rules))
            if change and number == 4 and world.get(*change[:2]):
                world.patch(*change)
    return [world.get("Pod", n) and (world.node_of(n), world.why_pending(n)) for n in names]


@pytest.mark.slow
@seeded
@given(NODES, RUNS, st.sampled_from(["LeastAllocated", "MostAllocated"]))
def test_the_placements_are_those_of_deciding_one_by_one(nodes, runs, strategy):
    kept = placements(nodes, runs, strategy)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Profile, "find_nodes", Profile.run_filters)
        patch.setattr(Replicas, "__init__", None)
        assert placements(nodes, runs, strategy) == kept


def test_a_local_plugin_is_asked_again_only_about_the_node_that_changed():
    asked = []

    class TwoPerNode(Plugin):
        def answers_are_local(self, pod):
            return True

        def filter(self, pod, node):
            asked.append(pod.name)
            return Reject("node(s) are busy") if len(self.cluster.pods_on(node.name)) >= 2 else None

    world = World(TwoPerNode)
    world.add(*(node(f"n{number}") for number in range(5)))
    world.add(*(pod(f"p{number}") for number in range(11)))
    assert [asked.count(f"p{number}") for number in range(10)] == [5, 5] + [1] * 8
    assert world.why_pending("p10") == "0/5 nodes are available: 5 node(s) are busy."


def test_a_plugin_takes_no_part_in_the_attempt_of_a_pod_that_it_does_not_apply_to():
    class NoDatabases(Plugin):
        @staticmethod
        def applies_to(pod):
            return pod.labels.get("app") == "db"

        def pre_filter(self, pod):
            return Reject("no databases")

    world = World(NoDatabases)
    world.add(node("n"), pod("db", labels={"app": "db"}), pod("web"))
    assert (world.node_of("db"), world.node_of("web")) == (None, "n")


@pytest.mark.parametrize("seed", range(20))
def test_the_default_spread_is_the_same_by_zone_as_by_node(seed):
    world, random = World(), np.random.default_rng(seed)
    world.add(*(node(f"n{n}", zone=[None, "a", "b", "c"][n % 4]) for n in range(120)))
    nodes, peers = world._driver.engine.cluster.nodes, Counts()
    for row in random.integers(0, 120, seed).tolist():
        peers.add(row, 1 + row % 2)
    scored = (
        nodes.present & (random.random(nodes.size) < 0.9) & ~nodes.labelled(ZONE, "cx"[seed % 2])
    )
    crowdings = [Crowding(rule, peers, None) for rule in SYSTEM_DEFAULTS]
    by_zone = scores_by_zone(*crowdings, nodes, scored)
    assert by_zone[scored].tolist() == scores_by_node(crowdings, nodes, scored)[scored].tolist()
