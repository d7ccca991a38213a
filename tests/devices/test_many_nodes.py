"""The work for a pod must not grow with the number of nodes."""

from contextlib import suppress
from itertools import product
from random import Random

import pytest

from scheduler.memory.device_builders import device, device_request as request, resource_slice
from scheduler.plugins.devices import survey
from scheduler.plugins.devices.cel.selector import Selector
from scheduler.state.work import TooCostly
from tests.devices.support import Bench, demand
from tests.support.devices import ATTRIBUTES as A, UNSOLVABLE, partitioned, profiles, puzzle, same


def cards(node):
    traits = ({"uuid": f"{node}-{i}", "card": f"{node}-{i // 2}", "big": i > 3} for i in range(8))
    return resource_slice(node, [device(f"d{i}", t) for i, t in enumerate(traits)], node=node)


@pytest.fixture
def fleet():
    nodes = [f"n{at}" for at in range(200)]
    return Bench(*map(cards, nodes), nodes=nodes)


def calls_to(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


def test_a_selector_runs_once_for_each_kind_of_device_even_as_nodes_come(fleet, monkeypatch):
    runs = calls_to(monkeypatch, Selector, "evaluate")
    searches = calls_to(monkeypatch, survey, "allocate")
    fleet.survey(demand({"r": request(f"{A}.big")})).outcomes(fleet.everywhere())
    fleet.nodes.append("new")
    fleet.put(cards("new"))
    four = fleet.survey(demand({"r": request(f"{A}.big", count=4)}))
    assert (four.outcomes(fleet.everywhere()) == 0).all()
    assert (len(runs), len(searches)) == (2, 0)


def test_nodes_that_look_alike_share_a_search_and_a_change_costs_one(fleet, monkeypatch):
    searches = calls_to(monkeypatch, survey, "allocate")
    pair = fleet.survey(demand({"r": request(f"{A}.big", count=2)}, constraints=[same("card")]))
    assert (pair.outcomes(fleet.everywhere()) == 0).all() and len(searches) == 1
    fleet.take("other", "n7/d4", "n7/d6")
    assert (pair.outcomes(fleet.everywhere()) < 0).nonzero()[0].tolist() == [7]
    assert len(searches) == 2


def attempts_needed(bench, wanted, steps):
    """With the rows that fit."""
    for attempt in range(1, 100):
        bench.work.limit = bench.work.spent + steps
        with suppress(TooCostly):
            outcomes = bench.survey(wanted).outcomes(bench.everywhere())
            return attempt, (outcomes >= 0).nonzero()[0].tolist()
    raise AssertionError("it gets no further")


def test_an_attempt_that_runs_out_of_work_leaves_its_answers_to_the_next(fleet):
    wanted = demand({"r": request(f"{A}.uuid == 'n3-1'")})
    attempts, fitting = attempts_needed(fleet, wanted, steps=5000)
    assert attempts > 2 and fitting == [3]


def test_hard_nodes_leave_an_easy_node_its_turn():
    nodes = [f"n{n}" for n in range(12)]
    hard = (resource_slice(name, puzzle(spare=n), node=name) for n, name in enumerate(nodes))
    easy = [device(f"d{at}", {"x": at, "y": at}) for at in range(23)]
    bench = Bench(*hard, resource_slice("easy", easy, node="easy"), nodes=[*nodes, "easy"])
    assert attempts_needed(bench, demand(**UNSOLVABLE), steps=1_000_000) == (1, [12])


def test_the_one_idle_gpu_is_found_among_many_that_are_used_in_different_ways():
    random, nodes = Random(0), [f"n{n}" for n in range(60)]
    bench = Bench(*(each for name in nodes for each in partitioned(name, 8)), nodes=nodes)
    for name, gpu in product(nodes, range(8)):
        if (name, gpu) != ("n59", 7):
            part = "3g-0" if name == "n59" else f"1g-{random.randrange(7)}"
            bench.take(f"{name}-{gpu}", f"{name}/gpu{gpu}-{part}")
    wanted = demand(profiles("1g", "1g", "2g", "3g"), constraints=[same("parent")])
    assert attempts_needed(bench, wanted, steps=400_000) == (1, [59])


def test_slices_that_change_for_ever_leave_nothing_behind():
    bench = Bench(cards("n"))
    bench.take("other", "n/d0")
    for turn in range(200):
        bench.put(cards("n"), resource_slice("moving", node=f"gone-{turn}"))
        assert bench.devices(demand({"r": request(f"!{A}.?big.orValue(true)")})) == [["d1"]]
    assert len(bench.inventory.slots) + len(bench.inventory.sites) < 100
