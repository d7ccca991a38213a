"""Random small clusters, judged by trying every assignment on the manifests themselves."""

import random
from collections import Counter
from itertools import combinations, product

import pytest

from scheduler.memory.device_builders import device, device_request, resource_slice
from scheduler.plugins.devices import allocator
from tests.devices.support import Bench, demand
from tests.support.devices import ATTRIBUTES, counters, distinct, in_zone, same

CHIP = 3  # of the counter that a pool's partitions share
LINK = 4  # of a shareable device's capacity
TAINT = {"key": "hot", "effect": "NoSchedule"}


def random_device(rng, name, plain):
    traits = {"model": rng.choice("ab"), "numa": rng.choice([0, 1, 0, 1, 2])}
    if rng.random() < 0.1:
        del traits["numa"]
    fields = {}
    if not plain and rng.random() < 0.3:
        fields["consumesCounters"] = counters(memory=rng.randint(1, CHIP))
    if not plain and rng.random() < 0.25:
        fields |= {"allowMultipleAllocations": True, "capacity": {"link": LINK}}
    if rng.random() < 0.1:
        fields["taints"] = [TAINT]
    return device(name, traits, **fields)


def random_wish(rng, plain, may_be_admin):
    model = rng.choice([None, None, "a", "b"])
    fields = {"count": rng.choice([1, 1, 1, 2, 2, "All"])}
    if rng.random() < 0.3:
        fields["tolerations"] = [{"key": "hot", "operator": "Exists"}]
    if not plain and rng.random() < 0.25:
        fields["capacity"] = {"requests": {"link": rng.randint(1, LINK + 1)}}
    if may_be_admin and rng.random() < 0.1:
        fields["adminAccess"] = True
    return device_request(*[f"{ATTRIBUTES}.model == '{model}'"] * bool(model), **fields)


def random_claim(rng, plain, size):
    requests = {
        name: [random_wish(rng, plain, False) for _ in range(2)]
        if rng.random() < 0.25
        else random_wish(rng, plain, True)
        for name in "xyz"[:size]
    }
    scope = rng.choice([(), (), ("x",), ("x/choice-1", "y")])
    constraints = rng.choice([[], [], [same("numa", *scope)], [distinct("numa", *scope)]])
    return requests, constraints


def value(listed, attribute):
    return next(iter(listed["attributes"].get(attribute, {}).values()), None)


def link_needed(wish):
    return wish.get("capacity", {}).get("requests", {}).get("link")


class Scene:
    def __init__(self, rng):
        self.rng, plain = rng, rng.random() < 0.4
        nodes = [f"n{at}" for at in range(8)]
        self.bench = Bench(nodes=nodes, zones={name: rng.choice("ab") for name in nodes})
        self.pools, self.used = {}, {}
        self.models = [
            [random_device(rng, f"d{at}", plain) for at in range(rng.randint(0, 4))] for _ in "ab"
        ]
        for name in nodes:
            self.publish(name)
        if rng.random() < 0.4:
            self.publish("a-rack", [random_device(rng, "d0", plain)], nodeSelector=in_zone("a"))
        sizes = rng.choice([[1], [1], [2], [1, 1], [2, 1], [3]])
        self.claims = [random_claim(rng, plain, size) for size in sizes]

    def publish(self, pool, devices=None, **where):
        devices = devices or self.rng.choice(self.models)
        self.pools[pool] = self.rng.sample(devices, len(devices))
        shared = counters(key="name", memory=CHIP)
        where = where or {"node": pool}
        self.bench.put(resource_slice(pool, self.pools[pool], sharedCounters=shared, **where))

    def take_or_free_one(self):
        pool = self.rng.choice(list(self.pools))
        for listed in self.rng.sample(self.pools[pool], min(1, len(self.pools[pool]))):
            key = f"{pool}/{listed['name']}"
            if self.used.pop(key, None):
                self.bench.take(key)
            else:
                self.used[key] = amount = self.rng.randint(1, LINK)
                self.bench.take(key, key, share="s", consumed=(("link", amount * 1000),))

    def first_assignment(self, node):
        pools = [p for p in sorted(self.pools) if p == node or p[0] == self.bench.zones[node]]
        devices = {f"{pool}/{d['name']}": d for pool in pools for d in self.pools[pool]}
        choices = [
            list(self._choices(claim, name, request, devices))
            for claim, (requests, _) in enumerate(self.claims)
            for name, request in requests.items()
        ]
        valid = (each for each in product(*choices) if self._is_valid(each, devices))
        found = next(valid, None)
        return found and [(name, list(keys)) for _, name, _, keys in found]

    def _choices(self, claim, name, request, devices):
        named = [(name, request)]
        if isinstance(request, list):
            named = [(f"{name}/choice-{rank}", wish) for rank, wish in enumerate(request)]
        for full_name, wish in named:
            keys = [key for key, listed in devices.items() if self._matches(wish, key, listed)]
            for chosen in combinations(keys, wish.get("count") or len(keys) or 1):
                yield claim, full_name, wish, chosen

    def _matches(self, wish, key, listed):
        if any(s["cel"]["expression"][-2] != value(listed, "model") for s in wish["selectors"]):
            return False
        if not listed["capacity"]:
            return not link_needed(wish)
        barred = "taints" in listed and "tolerations" not in wish
        ignores_use = "count" in wish or "adminAccess" in wish or barred
        return (link_needed(wish) or LINK) + (0 if ignores_use else self.used.get(key, 0)) <= LINK

    def _is_valid(self, assignment, devices):
        load, in_claim = Counter(), Counter()
        for claim, _, wish, keys in assignment:
            for key in keys:
                if "taints" in devices[key] and "tolerations" not in wish:
                    return False
                in_claim[claim, key] += not devices[key]["capacity"]
                if "adminAccess" not in wish:
                    load[key] += link_needed(wish) or LINK
        if max(in_claim.values()) > 1 or any(
            n + self.used.get(k, 0) > LINK for k, n in load.items()
        ):
            return False
        drawn = Counter()
        for key, listed in devices.items():
            for use in (
                listed.get("consumesCounters", []) if key in load or key in self.used else ()
            ):
                drawn[key.split("/")[0]] += int(use["counters"]["memory"]["value"])
        fresh = [k for k in load if k not in self.used and "consumesCounters" in devices[k]]
        if any(drawn[key.split("/")[0]] > CHIP for key in fresh):
            return False
        return all(self._keeps_constraints(c, assignment, devices) for c in range(len(self.claims)))

    def _keeps_constraints(self, claim, assignment, devices):
        for constraint in self.claims[claim][1]:
            scope = constraint["requests"]
            numas = [
                value(devices[key], "numa")
                for owner, name, _, keys in assignment
                if owner == claim and (not scope or name in scope or name[0] in scope)
                for key in keys
            ]
            kinds = len(numas) if "distinctAttribute" in constraint else min(len(numas), 1)
            if None in numas or len(set(numas)) != kinds:
                return False
        return True


@pytest.mark.parametrize("seed", range(6))
def test_every_node_gets_the_first_valid_assignment_or_none(seed, monkeypatch):
    if seed % 2:  # it looks ahead from its first wrong turn on
        monkeypatch.setattr(allocator, "_STEPS_TO_BACKTRACK", -1)
    rng, verdicts = random.Random(seed), Counter()
    for _ in range(50):
        scene = Scene(rng)
        bench = scene.bench
        demands = [demand(requests, constraints=rules) for requests, rules in scene.claims]
        for _ in range(2):
            scene.publish(rng.choice(bench.nodes))
            kept = bench.survey(*demands)
            for changes in (8, 1):
                for _ in range(changes):
                    scene.take_or_free_one()
                outcomes = kept.outcomes(bench.everywhere()).tolist()
                exact = bench.survey(*demands)
                for row, node in enumerate(bench.nodes):
                    expected = scene.first_assignment(node)
                    given = [
                        (c.wish.name, ["/".join(pick.device.id[1:]) for pick in c.picks])
                        for c in exact.solve(row).choices
                    ]
                    assert given == (expected or [])
                    score = sum(8 - int(name[-1]) for name, _ in given if "/" in name)
                    assert outcomes[row] == (score if expected else -1)
                    verdicts[bool(expected)] += 1
    assert min(verdicts[True], verdicts[False]) > 150
