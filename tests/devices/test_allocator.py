import os
from random import Random

import pytest

from scheduler.memory.device_builders import device, device_request as request, resource_slice
from scheduler.plugins.devices import allocator
from scheduler.plugins.devices.allocator import MOST_STEPS
from scheduler.plugins.devices.model.taints import DeviceTaintRule
from scheduler.plugins.devices.shortage import Lack
from tests.devices.support import Bench, demand, encode
from tests.support.devices import (
    ATTRIBUTES as A,
    UNSOLVABLE,
    counters,
    distinct,
    partitioned,
    profiles,
    puzzle,
    same,
)


def bench(*devices):
    return Bench(resource_slice("n", devices, node="n"))


def test_an_earlier_claim_leaves_a_later_one_its_only_device():
    node = bench(device("a", {"fast": True}), device("b", {"fast": False}))
    assert node.devices(demand(), demand({"r": request(f"{A}.fast")})) == [["b"], ["a"]]


def test_each_lack_has_its_reason():
    node = bench(*(device(name, {"numa": numa}) for numa, name in enumerate("abc")))
    node.take("default/other", "n/c")
    assert node.shortage(demand({"r": request("false")})).lack is Lack.NONE_MATCHES
    assert node.shortage(demand({"r": request(count=4)})).detail == "3 of 4"
    assert node.shortage(demand({"r": request(count=2)}), demand()).lack is Lack.CONFLICT

    taken = node.shortage(demand(), demand({"r": request(count="All")}))
    assert (taken.lack, taken.claim, taken.request) == (Lack.TAKEN, 1, "r")
    assert [node.inventory.holders(each) for each in taken.devices] == [["default/other"]]

    broken = node.shortage(demand({"r": request(count=2)}, constraints=[same("numa")]))
    assert (broken.lack, broken.detail) == (Lack.CONSTRAINT, "matchAttribute gpu.example.com/numa")


def test_attributes_match_in_type_as_well_as_value():
    values = [1, True, "1.0.0", {"version": "1.0.0"}]
    node = bench(*(device(f"d{at}", {"x": value}) for at, value in enumerate(values)))
    assert node.shortage(demand({"r": request(count=2)}, constraints=[same("x")]))
    assert node.devices(demand({"r": request(count=4)}, constraints=[distinct("x")]))


def test_a_selector_error_counts_only_if_the_search_gets_to_the_device():
    node = bench(device("a", {"fast": True}), device("b"))
    assert node.devices(demand({"r": request(f"{A}.fast")})) == [["a"]]
    assert node.shortage(demand({"r": request(f"{A}.fast", count=2)})).lack is Lack.SELECTOR_ERROR


def test_a_tainted_device_needs_a_toleration_and_a_rule_taints_like_a_driver():
    node = bench(device("a", taints=[{"key": "hot", "effect": "NoExecute"}]), device("b"))
    assert node.devices(demand()) == [["b"]]
    spec = {"deviceSelector": {"device": "b"}, "taint": {"key": "old", "effect": "NoSchedule"}}
    rule = DeviceTaintRule.decode(encode({"metadata": {"name": "r"}, "spec": spec}))
    node.inventory.replace_rule(None, rule)
    assert node.shortage(demand()).lack is Lack.TAINTED
    tolerant = request(tolerations=[{"key": "hot", "operator": "Exists"}])
    assert node.devices(demand({"r": tolerant})) == [["a"]]
    node.inventory.replace_rule(rule, None)
    assert node.devices(demand()) == [["b"]]


def test_a_device_with_an_unknown_field_is_skipped_with_the_fields_name():
    node = bench(device("a", nodeAllocatableResources={"cpu": {}}))
    shortage = node.shortage(demand())
    assert shortage.lack is Lack.UNSUPPORTED and "nodeAllocatableResources" in shortage.detail


def test_a_partition_in_use_blocks_the_whole_card():
    cards = [device(n, consumesCounters=counters(memory=m)) for n, m in [("all", 2), ("half", 1)]]
    shared = counters(key="name", memory=2)
    node = Bench(
        resource_slice("counters", 0, node="n", pool="n", slices=2, sharedCounters=shared),
        resource_slice("devices", cards, node="n", pool="n", slices=2),
    )
    assert node.shortage(demand({"r": request(count=2)})).lack is Lack.CONFLICT
    node.take("default/other", "n/half")
    blocked = node.shortage(demand()).devices[0]
    assert (blocked.device.name, node.inventory.holders(blocked)) == ("all", ["default/other"])


def test_a_pool_that_is_incomplete_or_lists_a_device_twice_is_not_used():
    node = Bench(resource_slice("one", node="n", pool="p", slices=2))
    assert node.shortage(demand()).detail.endswith("gpu.example.com/p is currently being updated")
    node.put(resource_slice("two", node="n", pool="p", slices=2))
    assert node.shortage(demand()).detail.endswith("lists the device d0 twice")
    node.put(resource_slice("three", [device("new")], node="n", pool="p", generation=2))
    assert node.devices(demand()) == [["new"]]


def test_devices_that_are_alike_are_not_tried_in_every_combination():
    node = Bench(resource_slice("n", 31, node="n"))
    solution = node.solve(*[demand({"r": request(count=8)})] * 4)
    assert solution.shortages[0].lack is Lack.CONFLICT and solution.steps < 2000


def test_a_hopeless_search_ends_after_its_steps():
    solution = bench(*puzzle()).solve(demand(**UNSOLVABLE))
    assert solution.shortages[0].lack is Lack.GAVE_UP and solution.steps < MOST_STEPS + 1000


ONE_GPU = {"constraints": [same("parent")]}
SMALL = f"{A}.profile == '1g'"


@pytest.mark.parametrize(
    ("demands", "gpus"),
    [
        ([demand(profiles("1g", "1g", "2g", "3g"), **ONE_GPU)], 1),
        ([demand(profiles(*["1g"] * 7), **ONE_GPU)], 1),
        ([demand({"r": request(SMALL, count=7)}, **ONE_GPU)], 1),
        ([demand(profiles("1g", "1g", "1g", "4g"), **ONE_GPU)], 1),
        ([demand(profiles("1g", "2g", "4g"), **ONE_GPU)] * 4, 4),
        ([demand(profiles("1g", "2g", "4g"), **ONE_GPU)] * 5, 0),
        ([demand(profiles("2g", "2g", "2g", "2g"), **ONE_GPU)], 0),
        ([demand(profiles(*["1g"] * 8, *["7g"] * 5))], 0),
        ([demand({"r": request(f"{A}.profile == '3g'", count=21)})], 0),
    ],
)
def test_partitions_are_found_behind_gpus_that_are_in_use_or_ruled_out_quickly(demands, gpus):
    node = Bench(*partitioned("n", 16))
    for gpu in range(12):
        node.take(f"default/{gpu}", f"n/gpu{gpu}-1g-0")
    solution = node.solve(*demands)
    parents = {pick.device.device.name.split("-")[0] for c in solution.choices for pick in c.picks}
    assert parents <= {f"gpu{n}" for n in range(12, 16)} and len(parents) == gpus
    assert solution.steps < MOST_STEPS / 2


def test_looking_ahead_changes_no_choice(monkeypatch):
    random, outcomes = Random(0), []
    for _ in range(int(os.environ.get("BERTH_EXAMPLES", "60"))):
        node = Bench(*partitioned("n", 2))
        for gpu in range(2):
            part = random.choice(["1g-0", "1g-3", "1g-6", "2g-2", "3g-4", "none"])
            node.take(f"default/{gpu}", f"n/gpu{gpu}-{part}")
        demands = []
        for _ in range(random.randint(1, 2)):
            sizes = random.choices(["1g", "1g", "2g", "3g", "4g"], k=random.randint(1, 3))
            requests = profiles(*sizes)
            requests["r0"] = [*profiles(random.choice(sizes)).values(), request(SMALL, count=2)]
            rules = random.choice([[], [same("parent")], [same("parent", "r0/choice-1")]])
            demands.append(demand(requests, constraints=rules))
        found = []
        for steps in (-1, MOST_STEPS):
            monkeypatch.setattr(allocator, "_STEPS_TO_BACKTRACK", steps)
            found.append(node.solve(*demands))
        if found[1].steps < MOST_STEPS:
            assert found[0].choices == found[1].choices
            outcomes.append(bool(found[0].choices))
    assert 0.2 < sum(outcomes) / len(outcomes) < 0.9


def test_a_claim_gets_at_most_32_devices_and_a_pod_any_number_of_claims():
    node = Bench(resource_slice("n", 40, node="n"))
    assert node.shortage(demand({"r": request(count="All")})).lack is Lack.TOO_MANY
    fewer = {"a": [request(count=30), request(count=2)], "b": request(count=3)}
    assert list(map(len, node.devices(demand(fewer)))) == [2, 3]
    watching = demand({"r": request(adminAccess=True)})
    assert len(bench(device("a")).devices(*[watching] * 2000)) == 2000
