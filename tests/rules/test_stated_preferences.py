"""A preference of Berth's outranks balance, and never one that the pod states."""

from random import Random

import numpy as np
import pytest

from scheduler import Plugin
from scheduler.model.node import HOSTNAME
from scheduler.testing import World, claim, node, pod, storage_class, volume
from tests.rules.test_driver_rules import CLONE, ERRORS, attachment, database, longhorn, world_with
from tests.support import specs
from tests.support.specs import PREFERRED, csi_driver, pool
from tests.support.workloads import disk

LVM = "local.csi.openebs.io"
# Each draws the pod to `small`, where the built-in scores would choose `large`.
BERTHS = {
    "follow-source": [
        *disk("source", zone="a"),
        claim("data", storage_class="csi", dataSource=CLONE),
    ],
    "near-replicas": longhorn("small"),
    "stay-attached": [*disk("data", "csi"), attachment("small", "data", attached=True)],
    "closest-size": [
        storage_class("local"),
        volume("snug", size="1Gi", storage_class="local", node="small"),
        volume("vast", size="1Ti", storage_class="local", node="large"),
        claim("data", storage_class="local"),
    ],
    "capacity-adds-up": [
        storage_class("thin", provisioner=LVM),
        csi_driver(LVM, storageCapacity=True),
        pool("small", "9Ti", "thin"),
        pool("large", "0", "thin", maximumVolumeSize="9Ti"),
        claim("data", storage_class="thin"),
    ],
    "free storage": [
        csi_driver(storageCapacity=True),
        pool("small", "9Ti"),
        pool("large", "1Gi"),
        claim("data", storage_class="csi"),
    ],
}


def weakly(kind, app):
    return {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": specs.term(HOSTNAME, app=app)}]}}


def nearly_as_well():
    wishes = specs.prefers("large")["nodeAffinity"][PREFERRED]
    either = {"weight": 100, "preference": {"matchExpressions": [specs.need(HOSTNAME, "Exists")]}}
    return {"nodeAffinity": {PREFERRED: [wishes[0] | {"weight": 1}, either]}}


STATED = {
    "node affinity": {"affinity": nearly_as_well()},
    "pod affinity": {"affinity": weakly("podAffinity", "friend")},
    "anti-affinity": {"affinity": weakly("podAntiAffinity", "db")},
    "spread": {
        "topologySpreadConstraints": specs.spread(
            HOSTNAME, labels={"app": "db"}, skew=9, hard=False
        )
    },
}


def drawn_by(preference):
    world = world_with(preference)
    world.add(*BERTHS[preference])
    world.add(pod("peer", node="small", labels={"app": "db"}))
    world.add(pod("friend", node="large", labels={"app": "friend"}))
    return world


@pytest.mark.parametrize("preference", BERTHS)
def test_it_outranks_balance_and_a_statement_that_does_not_tell_the_nodes_apart(preference):
    assert database(drawn_by(preference)) == "small"
    assert database(drawn_by(preference), affinity=weakly("podAntiAffinity", "none")) == "small"


@pytest.mark.parametrize("stated", STATED)
@pytest.mark.parametrize("preference", BERTHS)
def test_it_yields_to_what_the_pod_states(preference, stated):
    assert database(drawn_by(preference), labels={"app": "db"}, **STATED[stated]) == "large"


@pytest.mark.parametrize("preference", BERTHS)
def test_it_yields_to_a_soft_taint(preference):
    world = drawn_by(preference)
    world.patch("Node", "small", {"spec": {"taints": [specs.taint("old", "PreferNoSchedule")]}})
    assert database(world) == "large"


def test_it_chooses_among_the_nodes_that_suit_the_pod_alike():
    world = drawn_by("near-replicas")
    world.add(node("shunned", cpu=64), pod("rival", node="shunned", labels={"app": "rival"}))
    assert database(world, affinity=weakly("podAntiAffinity", "rival")) == "small"


def test_a_node_that_has_just_failed_is_tried_last_whatever_the_pod_states():
    world = world_with("avoid-failed-attach")
    world.add(*disk("data", "csi"), attachment("large", "other", attachError=ERRORS[0]))
    assert database(world, affinity=specs.prefers("large")) == "small"


@pytest.mark.parametrize("seed", range(20))
def test_the_chosen_node_is_never_worse_by_a_statement_than_the_one_without_it(seed):
    random = Random(seed)
    drawn = {name: [random.choice([0, 40, 99, 100]) for _ in range(6)] for name in "ABCD"}
    drawn["C"] = [score * 0.99 + n / 10 for n, score in enumerate(drawn["C"])]  # no ties

    def scoring(name, **members):
        def score_nodes(self, pod, nodes):
            return np.resize(drawn[name], nodes.size)

        return type(name, (Plugin,), {"score_nodes": score_nodes, **members})

    def choice(*plugins):
        world = World(
            *(scoring(n, is_stated=lambda *_: True) for n in "AB"), scoring("C"), *plugins
        )
        world.add(*(node(str(n)) for n in range(6)), pod("p"))
        return int(world.node_of("p"))

    without, with_it = choice(), choice(scoring("D", defers=True, weight=50))
    assert all(drawn[name][with_it] >= drawn[name][without] for name in "AB")
