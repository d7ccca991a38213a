"""Berth's own rules, each beside what happens with it switched off."""

from itertools import permutations

import pytest
from hypothesis import given, settings, strategies as st

from scheduler.memory.builders import DRIVER
from scheduler.model.storage import SELECTED_NODE
from scheduler.plugins.rules import Rule
from scheduler.plugins.volumes.matcher import match_fully, match_greedily
from scheduler.state import work
from scheduler.testing import World, claim, manifest, node, pod, storage_class, volume
from tests.support import specs
from tests.support.specs import CLAIM

LOCAL, CSI = storage_class("local"), storage_class("csi", provisioner=DRIVER)
DB = {"app": "db"}
GIVE_BACK = {"metadata": {"annotations": {SELECTED_NODE: None}}}
on_and_off = pytest.mark.parametrize("on", [True, False], ids=["on", "off"])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def world_with(rule, on):
    return World(disabled_rules=[] if on else [rule])


def chosen(world, name):
    return specs.selected_node(world.get(CLAIM, name))


def metered(world, capacity="10Gi"):
    world.add(node("n"), CSI, specs.csi_driver(storageCapacity=True), specs.pool("n", capacity))
    return world


def order(world, name, size="6Gi", **fields):
    world.add(claim(name, size=size, storage_class="csi"), pod(name, claims=[name], **fields))


@on_and_off
def test_a_pods_claims_add_up(on):
    world = metered(world_with(Rule.CAPACITY_ADDS_UP, on))
    world.add(*(claim(c, size="6Gi", storage_class="csi") for c in "ab"), pod("db", claims="ab"))
    assert chosen(world, "a") == (None if on else "n")
    assert world.why_pending("db") == on * (
        "0/1 nodes are available: 1 node(s) did not have enough free storage. "
        "Held back by Berth's rule capacity-adds-up."
    )


def test_a_rule_is_not_named_where_kube_scheduler_would_refuse_too(world):
    order(metered(world), "first")
    order(world, "second", affinity=specs.near(app="absent"))
    assert world.why_pending("second") == (
        "0/1 nodes are available: 1 node(s) didn't match pod affinity rules."
    )


def test_claims_are_packed_into_the_pools_that_a_node_reaches(world):
    metered(world, "7Gi").add(specs.pool("n", "6Gi", name="second"))
    sizes = {"a": "4Gi", "b": "3Gi", "c": "3Gi", "d": "3Gi"}
    world.add(*(claim(c, size=size, storage_class="csi") for c, size in sizes.items()))
    world.add(pod("db", claims=sizes))
    order(world, "more", "1Gi")
    assert (chosen(world, "a"), chosen(world, "more")) == ("n", None)


@pytest.mark.parametrize(
    "end",
    [
        lambda world: (world.provision("first"), world.update(specs.pool("n", "9Gi"))),
        lambda world: (world.provision("first"), world.wait(120)),
        lambda world: world.patch(CLAIM, "first", GIVE_BACK),
        lambda world: world.delete(CLAIM, "first"),
    ],
    ids=["published", "unchanged for two minutes", "given back", "deleted"],
)
def test_a_charge_follows_its_claim_until_it_ends(world, end):
    order(metered(world), "first")
    order(world, "second")
    world.delete("Pod", "first")
    world.update(specs.pool("n", "11Gi"))
    world.wait(200)
    world.restart()
    assert chosen(world, "second") is None
    end(world)
    assert chosen(world, "second") == "n"


@pytest.mark.parametrize("published", [True, False])
def test_a_restart_charges_for_a_new_volume_unless_a_figure_has_come_since(world, published):
    order(metered(world), "first")
    world.provision("first")
    if published:
        world.update(specs.pool("n", "4Gi"))
    world.restart()
    order(world, "too-large", "5Gi")
    order(world, "exact", "4Gi")
    assert (chosen(world, "too-large"), chosen(world, "exact")) == (None, "n")


@pytest.mark.parametrize(
    ("on", "more", "modes", "together"),
    [
        (True, [], ["ReadWriteOnce"], True),
        (True, [specs.csi_driver(attachRequired=False)], ["ReadWriteOnce"], False),
        (True, [], ["ReadWriteOnce", "ReadWriteMany"], False),
        (False, [], ["ReadWriteOnce"], False),
    ],
)
def test_users_of_a_disk_that_attaches_once_share_a_node(on, more, modes, together):
    world = world_with(Rule.SINGLE_ATTACH, on)
    world.add(*map(node, "ab"), *more, volume("v", accessModes=modes), claim("data", volume="v"))
    world.add(pod("db", node="a", cpu=3, claims=["data"]), pod("next", cpu=3, claims=["data"]))
    assert ("rule single-attach" in world.why_pending("next")) == together
    world.patch("Pod", "db", {"status": {"phase": "Failed"}})
    assert world.node_of("next")


@on_and_off
def test_claims_are_matched_as_a_whole(on):
    world = world_with(Rule.WHOLE_MATCH, on)
    flash = {"media": "flash"}
    world.add(node("n"), LOCAL, volume("flash", size="2Gi", storage_class="local", labels=flash))
    world.add(
        volume("disk", size="9Gi", storage_class="local"), claim("logs", storage_class="local")
    )
    world.add(claim("index", size="2Gi", storage_class="local", selector={"matchLabels": flash}))
    world.add(pod("db", claims=["logs", "index"]))
    assert bool(world.node_of("db")) == on


def test_the_large_claim_takes_the_free_volume_when_only_the_small_one_can_be_made(world):
    metered(world, "1Gi").add(volume("spare", size="5Gi", storage_class="csi"))
    world.add(claim("small", storage_class="csi"), claim("large", size="5Gi", storage_class="csi"))
    world.add(pod("db", claims=["small", "large"]))
    assert (chosen(world, "small"), world.get(CLAIM, "large")["spec"]["volumeName"]) == (
        "n",
        "spare",
    )


def brute_force(wishes, volumes):
    ways = permutations(volumes, len(wishes))
    return any(all(map(list.__contains__, wishes, way)) for way in ways)


@seeded
@given(st.lists(st.lists(st.integers(0, 4), unique=True), max_size=5))
def test_the_matcher_finds_a_match_whenever_brute_force_does(wishes):
    candidates = dict(enumerate(wishes))
    matched = match_fully(candidates, lambda steps: None)
    assert (len(matched) == len(wishes)) == brute_force(wishes, range(5))
    assert len(set(matched.values())) == len(matched) >= len(match_greedily(candidates))
    assert all(volume in candidates[owner] for owner, volume in matched.items())


SIZES, MEDIA = st.integers(1, 4), st.sampled_from([None, "flash", "tape"])


@seeded
@given(
    st.lists(st.tuples(SIZES, MEDIA, st.sampled_from(["a", "b", None])), max_size=6),
    st.lists(st.tuples(SIZES, MEDIA), min_size=1, max_size=3),
)
def test_a_pod_is_placed_whenever_some_node_has_a_match(volumes, claims):
    world = World()
    world.add(*map(node, "ab"), LOCAL)
    for n, (size, media, host) in enumerate(volumes):
        labels = {"media": media} if media else None
        world.add(
            volume(f"v{n}", size=f"{size}Gi", storage_class="local", node=host, labels=labels)
        )
    for n, (size, media) in enumerate(claims):
        selector = {"matchLabels": {"media": media}} if media else None
        world.add(claim(f"c{n}", size=f"{size}Gi", storage_class="local", selector=selector))
    world.add(pod("db", claims=[f"c{n}" for n in range(len(claims))]))

    def wishes(at):
        return [
            [
                n
                for n, v in enumerate(volumes)
                if v[0] >= size and media in (None, v[1]) and v[2] in (None, at)
            ]
            for size, media in claims
        ]

    possible = [at for at in "ab" if brute_force(wishes(at), range(len(volumes)))]
    assert world.node_of("db") in (possible or [None])


@on_and_off
def test_a_selected_node_that_has_vanished_is_replaced(on):
    world = world_with(Rule.RESELECT_NODE, on)
    world.add(
        node("n"), CSI, claim("data", storage_class="csi", annotations={SELECTED_NODE: "gone"})
    )
    world.add(pod("db", claims=["data"]))
    assert chosen(world, "data") == ("n" if on else "gone")


@on_and_off
def test_nodes_where_provisioning_failed_are_tried_last_and_in_turn(on):
    world = world_with(Rule.RESELECT_NODE, on)
    world.add(*map(node, "ab"), CSI)
    order(world, "db", affinity=specs.prefers("a"))
    tried = []
    for _ in range(4):
        tried.append(chosen(world, "db"))
        world.patch(CLAIM, "db", GIVE_BACK)
        world.wait(10)
    assert "".join(tried) == ("abab" if on else "aaaa")


def test_a_class_that_is_made_anew_gets_a_new_chance(world):
    world.add(*map(node, "ab"), CSI)
    order(world, "db", affinity=specs.prefers("a"))
    world.patch(CLAIM, "db", GIVE_BACK)
    world.delete("StorageClass", "csi")
    world.add(CSI)
    world.wait(1)
    assert chosen(world, "db") == "a"


@on_and_off
def test_a_tied_pod_goes_before_an_older_free_one(on):
    world = world_with(Rule.TIED_FIRST, on)
    world.add(*map(node, "ab"), volume("v", node="a"), claim("data", volume="v"))
    world.add(pod("web", cpu=3, affinity=specs.prefers("a")), pod("db", cpu=3, claims=["data"]))
    assert world.node_of("db") == ("a" if on else None)


@on_and_off
def test_attach_limits_count_a_volume_that_is_about_to_be_matched(on):
    world = world_with(Rule.STRICT_ATTACH_LIMITS, on)
    world.add(node("n"), specs.attach_limit("n", 0), LOCAL, volume("v", storage_class="local"))
    world.add(claim("data", storage_class="local"), pod("db", claims=["data"]))
    assert ("rule strict-attach-limits" in world.why_pending("db")) == on


def test_in_a_mixed_class_the_matched_volumes_own_driver_counts(world):
    world.add(*map(node, "ab"), specs.attach_limit("a", 0), specs.attach_limit("b", 0), LOCAL)
    world.add(volume("csi", storage_class="local", node="a"), claim("data", storage_class="local"))
    world.add(volume("path", storage_class="local", node="b", csi=None, local={"path": "/d"}))
    world.add(pod("db", claims=["data"], affinity=specs.prefers("a")))
    assert world.node_of("db") == "b"


@on_and_off
def test_an_attach_limit_outlives_its_drivers_entry_but_not_the_csinode(on):
    world = world_with(Rule.STRICT_ATTACH_LIMITS, on)
    world.add(node("n"), specs.attach_limit("n", 0), volume("v"), claim("data", volume="v"))
    world.add(pod("db", claims=["data"]))
    world.patch("CSINode", "n", {"spec": {"drivers": []}})
    assert world.node_of("db") == (None if on else "n")
    world.delete("CSINode", "n")
    assert world.node_of("db") == "n"


@on_and_off
def test_after_a_restart_a_claim_that_names_a_node_gets_its_room_back_first(on):
    world = world_with(Rule.RESUME_FIRST, on)
    world.add(*map(node, "ab"), CSI)
    order(world, "db", cpu=3, affinity=specs.prefers("a"))
    world.restart(pod("web", cpu=3, priority=1, affinity=specs.prefers("a")))
    assert world.node_of("web") == ("b" if on else "a")


def test_pods_that_were_under_way_resume_in_their_order(world, attempts):
    world.add(node("n"), CSI)
    for name in ("first", "second", "third"):
        order(world, name)
    attempts.clear()
    world.restart()
    assert attempts == ["first", "second", "third"]


@on_and_off
@pytest.mark.parametrize(
    "theirs", [{"spec": {"nodeName": "a"}}, {"status": {"nominatedNodeName": "a"}}]
)
def test_the_fit_is_checked_again_after_a_wait(on, theirs):
    world = world_with(Rule.RECHECK_FIT, on)
    world.add(
        node("a", zone="z"), node("b", zone="z"), CSI, pod("theirs", cpu=3, schedulerName="other")
    )
    order(world, "db", cpu=3, affinity=specs.prefers("a"))
    world.patch("Pod", "theirs", theirs)
    world.provision("db")
    assert world.node_of("db") == ("b" if on else "a")


@on_and_off
def test_a_pod_that_names_its_node_gets_its_claims_bound(on):
    world = world_with(Rule.NAMED_NODE_VOLUMES, on)
    world.add(*map(node, "ab"), CSI, pod("db", node="b", claims=["data"]))
    world.add(claim("data", storage_class="csi"))
    assert chosen(world, "data") == ("b" if on else None)
    assert "status" not in world.get("Pod", "db")


def test_a_claim_of_a_vanished_node_is_not_charged_against_itself(world):
    zonal = manifest(
        "CSIStorageCapacity",
        "a",
        storageClassName="csi",
        capacity="100Gi",
        nodeTopology={"matchLabels": {specs.ZONE: "a"}},
    )
    world.add(
        node("n1", zone="a"),
        node("n2", zone="a"),
        CSI,
        specs.csi_driver(storageCapacity=True),
        zonal,
    )
    world.add(
        claim("data", storage_class="csi", size="80Gi"),
        pod("db", claims=["data"], affinity=specs.prefers("n1")),
    )
    world.add(
        claim("small", storage_class="csi"),
        pod("small", claims=["small"], affinity=specs.prefers("n2")),
    )
    world.delete("Node", "n1")
    world.wait(1000)
    assert specs.selected_node(world.get(CLAIM, "data")) == "n2"


def test_berths_own_later_pod_does_not_strand_one_that_waits_for_its_volume(world):
    world.add(node("a", zone="a"), node("b", zone="b"), CSI, claim("data", storage_class="csi"))
    world.add(pod("db", claims=["data"], labels=DB, affinity=specs.near(**DB) | specs.prefers("a")))
    world.add(pod("tool", labels=DB, affinity=specs.prefers("b")))
    world.provision("data")
    world.wait(1000)
    assert world.node_of("db") == "a"


def test_a_new_zone_does_not_strand_a_pod_that_waits_for_its_volume(world):
    rule = specs.spread(labels=DB)
    world.add(
        node("a", zone="a"),
        pod("db-0", node="a", labels=DB),
        CSI,
        claim("data", storage_class="csi"),
    )
    world.add(pod("db-1", claims=["data"], labels=DB, topologySpreadConstraints=rule))
    world.add(node("b", zone="b"))
    world.provision("data")
    world.wait(1000)
    assert world.node_of("db-1") == "a"


def test_a_pod_whose_only_free_volume_is_on_one_node_goes_first(world):
    world.add(
        node("n1"),
        node("n2"),
        storage_class("local"),
        claim("data", storage_class="local"),
        volume("v", storage_class="local", node="n1"),
    )
    world.add(pod("web", cpu=3, affinity=specs.prefers("n1")), pod("db", cpu=3, claims=["data"]))
    assert (world.node_of("db"), world.node_of("web")) == ("n1", "n2")


def test_matching_many_claims_draws_on_the_attempts_budget(world, monkeypatch):
    monkeypatch.setattr(work, "STEPS_PER_ATTEMPT", 5000)
    sizes = {f"c{n}": f"{n + 1}Mi" for n in range(100)}
    world.add(node("n"), LOCAL)
    for kind in (volume, claim):
        world.add(*(kind(name, size=size, storage_class="local") for name, size in sizes.items()))
    world.add(pod("large", claims=sizes), pod("small", claims=["c0"]))
    assert "ran out on its volumes" in world.why_pending("large")
    assert world.node_of("small") == "n"
