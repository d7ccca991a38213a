"""An event wakes only the pods that it could help, and retries never starve first tries."""

from random import Random

import pytest

from scheduler import HOSTNAME, NodeAdded, Plugin, Reject
from scheduler.core.queue.active import FUTILE_RETRIES
from scheduler.plugins.pod_affinity import InterPodAffinity
from scheduler.testing import World, claim, manifest, node, pod, storage_class, volume
from tests.support import specs
from tests.support.specs import slow_to_stop

CSI = storage_class("csi", provisioner=specs.DRIVER), specs.csi_driver(storageCapacity=True)


def test_a_pool_wakes_a_pod_only_once_it_could_hold_its_claim(world, attempts):
    world.add(
        node("a"), *CSI, specs.pool("a", "100Gi"), claim("big", storage_class="csi", size="500Gi")
    )
    world.add(pod("db", claims=["big"]))
    for capacity in ("90Gi", "499Gi"):
        world.update(specs.pool("a", capacity))
    assert attempts == ["db"]
    world.update(specs.pool("a", "500Gi"))
    assert specs.selected_node(world.get(specs.CLAIM, "big")) == "a"


STUCK = {
    "node affinity": [pod("p", cpu=1, nodeSelector={"a": "b"})],
    "zone": [volume("v", zone="far"), claim("c", volume="v"), pod("p", cpu=1, claims="c")],
    "no volume": [storage_class("s"), claim("c", storage_class="s"), pod("p", cpu=1, claims="c")],
    "pod affinity": [pod("p", cpu=1, affinity=specs.near(app="absent"))],
    "spread": [pod("p", cpu=1, topologySpreadConstraints=specs.spread("rack", labels={"a": "b"}))],
}


@pytest.mark.parametrize("obstacle", STUCK)
def test_changes_that_no_rule_reads_wake_nobody(world, attempts, obstacle):
    world.add(
        node("a", zone="a"), node("tainted", zone="a", taints=[specs.taint("t")]), *STUCK[obstacle]
    )
    world.update(node("a", labels={"owner": "me"}))
    world.update(node("a", cpu=3))
    world.update(node("a", taints=[specs.taint("soft", "PreferNoSchedule")]))
    world.add(manifest("Namespace", "new"))
    assert attempts == ["p"]


def test_a_freed_attach_slot_wakes_one_pod(world, attempts):
    world.add(node("a"), specs.attach_limit("a", 1))
    for name in "pqrs":
        world.add(volume(name), claim(name, volume=name), pod(name, claims=name))
    attempts.clear()
    world.delete("Pod", "p")
    assert attempts == ["q"]


def test_a_group_is_tried_again_only_once_enough_room_was_freed(world, attempts):
    world.add(*(node(name) for name in "abc"), *(pod(name, node=name, cpu=3) for name in "bc"))
    world.add(pod("small", node="a", cpu="100m"), specs.pod_group("g", 3))
    world.add(*(specs.member(name, "g", cpu=3) for name in "pqr"))
    attempts.clear()
    world.delete("Pod", "small", "b")
    assert attempts == []
    world.delete("Pod", "c")
    assert all(world.node_of(name) for name in "pqr")


def test_members_of_two_sizes_are_woken_by_room_that_holds_no_further_one_of_either(world):
    world.add(node("a", cpu=5.5), pod("other", node="a", cpu=1.5), specs.pod_group("g", 2))
    world.add(specs.member("p", "g", cpu=3), specs.member("q", "g", cpu=2))
    world.delete("Pod", "other")
    assert [world.node_of(name) for name in "pq"] == ["a", "a"]


def test_retries_in_vain_let_a_younger_pod_through(attempts):
    class Never(Plugin):
        wakes_on = (NodeAdded,)

        def pre_filter(self, pod):
            return Reject("never") if pod.priority else None

    world = World(Never)
    world.add(node("a"), *(pod(f"stuck{n}", priority=9) for n in range(50)))
    attempts.clear()
    world.add(node("b"), pod("young"))
    assert attempts.index("young") == FUTILE_RETRIES


def test_a_nominee_is_not_tried_again_until_its_last_victim_has_left(world, attempts):
    lesser = [slow_to_stop(pod(f"low-{number}", cpu=1, node="n")) for number in range(4)]
    world.add(node("n"), *lesser, *(pod(name, cpu=2, priority=9) for name in "ab"))
    world.delete("Pod", "low-0")
    assert attempts == ["a", "b"]
    world.delete("Pod", "low-1", "low-2", "low-3")
    assert (world.node_of("a"), world.node_of("b")) == ("n", "n")


def loner(name, everywhere, **fields):
    """It shuns all pods but those of its own app, in every namespace or in its own."""
    others = {"matchExpressions": [specs.need("app", "NotIn", "own")]}
    term = {"topologyKey": HOSTNAME, "labelSelector": others}
    term |= {"namespaceSelector": {}} if everywhere else {}
    return pod(name, affinity={"podAntiAffinity": {specs.REQUIRED: [term]}}, **fields)


@pytest.mark.parametrize("everywhere", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_a_pod_is_woken_when_the_last_that_it_shuns_and_cannot_preempt_leaves(seed, everywhere):
    random, world, in_its_way = Random(seed), World(), {"default/first": True}
    world.add(node("a"), pod("first", node="a", priority=9))
    for step in range(30):
        if step == 3:
            world.add(loner("p", everywhere, priority=5))
        if step < 3 or random.random() < 0.3:
            key = f"{random.choice(['default', 'other'])}/p{step}"
            app, priority = random.choice(["own", "web"]), random.choice([0, 9, 9])
            world.add(pod(key, node="a", labels={"app": app}, priority=priority))
            in_its_way[key] = app == "web" and priority > 5 and (everywhere or "default" in key)
        else:
            del in_its_way[key := random.choice(sorted(in_its_way))]
            world.delete("Pod", key)
        if not any(in_its_way.values()):
            world.wait(11)  # its backoff, and far less than the sweep's interval
            assert world.node_of("p") == "a"
            return
        assert step < 3 or world.node_of("p") is None


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_pod_that_shuns_nearly_all_costs_nothing_when_others_leave(monkeypatch, everywhere):
    world, asked = World(), []
    world.add(node("a"), pod("agent", node="a"), pod("other/web", node="a"), loner("p", everywhere))
    monkeypatch.setattr(InterPodAffinity, "may_help", lambda _, p, e: asked.append(e.pod.name))
    world.delete("Pod", "other/web", "agent")
    assert asked == ["agent"]
