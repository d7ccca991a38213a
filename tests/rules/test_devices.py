import pytest

from scheduler import Plugin, Reject
from scheduler.memory.builders import DRIVER
from scheduler.memory.device_builders import (
    claim_template,
    device,
    device_class,
    device_request as request,
    resource_claim,
    resource_slice,
)
from scheduler.plugins.devices import survey
from scheduler.plugins.devices.model.claims import FINALIZER
from scheduler.plugins.resources import NodeResourcesFit
from scheduler.state import work
from scheduler.testing import World, claim, node, pod, storage_class
from tests.support.devices import (
    ATTRIBUTES,
    UNSOLVABLE,
    allocated,
    counters,
    devices_of,
    in_zone,
    machine,
    puzzle,
    same,
    status_of,
)
from tests.support.specs import member, pod_group


@pytest.fixture(autouse=True)
def gpus(world):
    world.add(device_class("gpu"), claim_template("one"))


def test_a_pod_goes_where_its_devices_are_and_the_next_waits_until_they_are_freed(world):
    world.add(*machine("small", 1), *machine("large", 2))
    world.add(claim_template("pair", {"gpus": request(count=2)}))
    world.add(pod("a", claim_templates=["pair"]), pod("b", claim_templates=["pair"]))
    assert (world.node_of("a"), devices_of(world, "a-pair")) == ("large", ["large/d0", "large/d1"])
    assert world.get("ResourceClaim", "a-pair")["metadata"]["finalizers"] == [FINALIZER]
    assert "2 cannot allocate all claims" in world.why_pending("b")

    world.delete("Pod", "a")
    assert (world.node_of("b"), world.get("ResourceClaim", "a-pair")) == ("large", None)


def test_a_pod_says_what_it_waits_for_and_wakes_when_that_comes(world):
    world.add(node("n"), pod("p", claim_templates=["late"]))
    assert world.why_pending("p") == ""
    world.wait(4)
    assert 'from the template "late"' in world.why_pending("p")
    world.add(claim_template("late", {"r": request(device_class="nic")}))
    assert "request r: device class nic does not exist" in world.why_pending("p")
    world.add(device_class("nic"))
    assert "cannot allocate all claims" in world.why_pending("p")
    world.add(resource_slice("rack", nodeSelector=in_zone("a")))
    world.update(node("n", zone="a"))
    assert world.node_of("p") == "n"
    assert status_of(world, "p-late")["allocation"]["nodeSelector"] == in_zone("a")


def test_a_freed_device_wakes_one_of_the_pods_that_could_use_it(world, attempts):
    picky = claim_template("picky", {"r": request("device.driver == 'other'")})
    world.add(*machine("n", 1), picky, pod("first", claim_templates=["one"]))
    world.add(*(pod(f"picky-{n}", claim_templates=["picky"], priority=0) for n in range(20)))
    world.add(*(pod(f"next-{n}", claim_templates=["one"]) for n in range(20)))
    attempts.clear()
    world.delete("Pod", "first")
    assert attempts == ["next-0"]


def test_pods_that_share_a_claim_share_its_node_and_at_most_256_do(world):
    roomy = {"allocatable": {"pods": 300}}
    world.add(*machine("a", 1, **roomy), *machine("b", 1, **roomy), resource_claim("shared"))
    world.add(*(pod(f"p{n}", resource_claims=["shared"]) for n in range(257)))
    assert len({world.node_of(f"p{n}") for n in range(256)}) == 1
    assert len(status_of(world, "shared")["reservedFor"]) == 256
    assert "in use by 256 pods" in world.why_pending("p256")
    world.wait(1)
    world.delete("Pod", "p0")
    assert world.node_of("p256")


def test_an_idle_claim_is_moved_only_if_nobody_uses_it(world):
    world.add(*machine("small", 1, cpu=1), *machine("large", 1), allocated("c", "small/d0"))
    world.add(pod("tiny", resource_claims=["c"]))
    world.add(pod("big", cpu=2, resource_claims=["c"]))
    assert "1 resourceclaim not available on the node" in world.why_pending("big")

    world.add(allocated("idle", "gone/d0"), pod("other", cpu=2, resource_claims=["idle"]))
    assert (world.node_of("other"), devices_of(world, "idle")) == ("large", ["large/d0"])


def test_a_node_with_an_earlier_alternative_is_preferred(world):
    for name, fast in (("roomy", False), ("quick", True)):
        world.add(*machine(name, [device("d", {"fast": fast})], cpu=8 if name == "roomy" else 7))
    world.add(resource_claim("c", {"r": [request(f"{ATTRIBUTES}.fast"), request()]}))
    world.add(pod("p", cpu=1, resource_claims=["c"]))
    assert world.node_of("p") == "quick"


@pytest.mark.parametrize(
    ("wish", "words"),
    [
        (
            request(f"{ATTRIBUTES}.absent"),
            "claim default/c: selector #0: CEL runtime error: no such",
        ),
        (request(tier=1), "uses spec.devices.requests[0].exactly.tier, which is not supported"),
        (request(count=33), "number of requested devices 33 exceeds the claim limit of 32"),
        (request(count=2), "a device sets spec.devices[].future, which is not supported"),
        (request(count="All"), "but resource pool gpu.example.com/half is currently being updated"),
    ],
)
def test_a_claim_that_cannot_be_served_says_why_and_stops_nobody_else(world, wish, words):
    world.add(*machine("n", [device("a"), device("b", future=True)]))
    world.add(resource_slice("half", node="n", slices=2), resource_claim("c", {"r": wish}))
    world.add(pod("p", resource_claims=["c"]), pod("other", claim_templates=["one"]))
    assert words in world.why_pending("p")
    assert world.node_of("other") == "n"


def test_a_selectors_error_counts_only_on_nodes_that_are_otherwise_fit(world):
    world.add(*machine("odd", 1, zone="a"), *machine("good", [device("d", {"ok": True})], zone="b"))
    world.add(claim_template("ok", {"r": request(f"{ATTRIBUTES}.ok")}))
    world.add(pod("anywhere", claim_templates=["ok"]))
    world.add(
        pod("in-b", claim_templates=["ok"], nodeSelector={"topology.kubernetes.io/zone": "b"})
    )
    assert "CEL runtime error" in world.why_pending("anywhere")
    assert world.node_of("in-b") == "good"


def test_a_claim_made_for_another_pod_is_not_used(world):
    world.add(*machine("n", 1), resource_claim("theirs"))
    made = {"resourceClaimStatuses": [{"name": "one", "resourceClaimName": "theirs"}]}
    world.add(pod("p", claim_templates=["one"]) | {"status": made})
    world.add(
        pod("q", claim_templates=["one"]) | {"status": {"resourceClaimStatuses": [{"name": "one"}]}}
    )
    assert "(pod is not owner)" in world.why_pending("p")
    assert (world.node_of("q"), devices_of(world, "theirs")) == ("n", [])


def wait_for_a_volume(world):
    world.add(*machine("n", 2), storage_class("csi", provisioner=DRIVER))
    world.add(
        claim("disk", storage_class="csi"), pod("p", claims=["disk"], claim_templates=["one"])
    )


def test_devices_are_kept_but_not_written_until_the_volumes_exist(world):
    wait_for_a_volume(world)
    world.add(pod("q", claim_templates=["one"]))
    assert (devices_of(world, "p-one"), devices_of(world, "q-one")) == ([], ["n/d1"])
    world.provision("disk")
    assert (world.node_of("p"), devices_of(world, "p-one")) == ("n", ["n/d0"])


@pytest.mark.parametrize(
    "meanwhile",
    [
        allocated("theirs", "n/d0"),
        resource_slice("newer", [device("d1")], node="n", pool="n", generation=2),
        {
            "apiVersion": "resource.k8s.io/v1beta2",
            "kind": "DeviceTaintRule",
            "metadata": {"name": "broken"},
            "spec": {"deviceSelector": {"device": "d0"}, "taint": {"effect": "NoSchedule"}},
        },
    ],
)
def test_a_device_that_is_lost_during_that_wait_is_not_written(world, meanwhile):
    wait_for_a_volume(world)
    world.add(meanwhile)
    world.provision("disk")
    world.wait(2)
    assert (world.node_of("p"), devices_of(world, "p-one")) == ("n", ["n/d1"])


def report(world, claim_name, condition):
    (result,) = status_of(world, claim_name)["allocation"]["devices"]["results"]
    which = {key: result[key] for key in ("driver", "pool", "device")}
    devices = [{**which, "conditions": [{"type": condition, "status": "True"}]}]
    world.patch("ResourceClaim", claim_name, {"status": {"devices": devices}})


def test_a_pod_waits_for_its_devices_binding_conditions_and_starts_over_if_they_fail(world):
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    world.add(node("n"), resource_slice("fabric", [device("d", bindsToNode=True, **conditions)]))
    world.add(pod("p", claim_templates=["one"]))
    stamps = [status_of(world, "p-one")["allocation"]["allocationTimestamp"]]
    report(world, "p-one", "Broken")
    assert "has a device that reports Broken" in world.why_pending("p")
    for seconds in (5, 620):
        world.wait(seconds)
        stamps.append(status_of(world, "p-one")["allocation"]["allocationTimestamp"])
    assert len(set(stamps)) == 3 and not world.node_of("p")

    report(world, "p-one", "Attached")
    assert world.node_of("p") == "n"
    assert "matchFields" in str(status_of(world, "p-one")["allocation"]["nodeSelector"])


def test_a_shareable_device_serves_pods_until_its_capacity_is_consumed(world):
    policy = {"default": "1G", "validRange": {"min": "1G", "step": "1G"}}
    link = {"bandwidth": {"value": "10G", "requestPolicy": policy}}
    world.add(*machine("n", [device("nic", capacity=link, allowMultipleAllocations=True)]))
    world.add(claim_template("t", {"r": request(capacity={"requests": {"bandwidth": "3500M"}})}))
    world.add(*(pod(name, claim_templates=["t"]) for name in "abc"))
    results = [status_of(world, f"{n}-t")["allocation"]["devices"]["results"][0] for n in "ab"]
    assert [result["consumedCapacity"] for result in results] == [{"bandwidth": "4G"}] * 2
    assert results[0]["shareID"] != results[1]["shareID"] and not world.node_of("c")
    world.delete("Pod", "a")
    assert world.node_of("c") == "n"


def test_a_group_takes_no_device_until_all_its_members_have_theirs(world):
    world.add(*machine("a", 2), pod_group("g", 3))
    world.add(*(member(name, "g", claim_templates=["one"]) for name in "xyz"))
    assert [devices_of(world, f"{name}-one") for name in "xyz"] == [[], [], []]
    world.add(*machine("b", 1))
    assert sorted(map(world.node_of, "xyz")) == ["a", "a", "b"]


def test_a_group_moves_a_claim_that_its_members_share(world):
    world.add(*machine("small", 1, cpu=1), *machine("large", 1), allocated("c", "small/d0"))
    world.add(pod_group("g", 2), *(member(n, "g", cpu=1, resource_claims=["c"]) for n in "xy"))
    assert list(map(world.node_of, "xy")) == ["large", "large"]


def test_hopeless_claims_cost_a_decision_only_so_much_however_many_it_tries(world, monkeypatch):
    monkeypatch.setattr(work, "STEPS_PER_ATTEMPT", 50_000)
    searches, real = [], survey.allocate
    monkeypatch.setattr(survey, "allocate", lambda *given: searches.append(given) or real(*given))
    world.add(*machine("n", puzzle()), pod_group("g", 1))
    rules = UNSOLVABLE["constraints"]
    claims = [
        resource_claim(f"c{n}", {f"r{n}": request(count=23)}, constraints=rules) for n in range(30)
    ]
    world.add(*claims, *(member(f"p{n}", "g", resource_claims=[f"c{n}"]) for n in range(30)))
    assert "ran out on the search for its devices" in world.why_pending("p29")
    assert len(searches) == 1


def test_a_costly_selector_ends_its_own_attempt_and_no_other(world, monkeypatch):
    monkeypatch.setattr(work, "STEPS_PER_ATTEMPT", 50_000)
    numbers = list(range(95))
    costly = f"{numbers}.all((a), {numbers}.all((b), a + b >= 0)) && {ATTRIBUTES}.uuid != ''"
    world.add(*machine("n", [device(f"d{at}", {"uuid": str(at)}) for at in range(8)]))
    world.add(resource_claim("c", {"r": request(costly)}), pod("costly", resource_claims=["c"]))
    world.add(pod("plain", claim_templates=["one"]))
    assert "ran out on its device selectors" in world.why_pending("costly")
    assert world.node_of("plain") == "n"


HOPELESS = {
    "no device matches": {"requests": {"r": request("device.driver == 'other'")}},
    "too few are ever free": {"requests": {"r": request(count=4)}},
    "no two agree": {"requests": {"r": request(count=2)}, "constraints": [same("x")]},
}


@pytest.mark.parametrize("wish", HOPELESS.values(), ids=HOPELESS)
def test_a_device_that_is_used_and_freed_again_wakes_no_hopeless_pod(world, attempts, wish):
    world.add(*machine("n", [device(f"d{at}", {"x": at}) for at in range(4)]))
    world.add(claim_template("hopeless", **wish), pod("resident", claim_templates=["one"]))
    world.add(*(pod(f"stuck-{n}", claim_templates=["hopeless"]) for n in range(5)))
    attempts.clear()
    world.add(pod("visitor", claim_templates=["one"]))
    world.delete("Pod", "visitor")
    world.wait(60)
    assert attempts == ["visitor"]


def test_a_pod_that_needs_several_devices_is_woken_by_the_last_of_them(world, attempts):
    world.add(*machine("n", 3), claim_template("three", {"r": request(count=3)}))
    world.add(*(pod(name, claim_templates=["one"]) for name in "ab"))
    world.add(pod("large", claim_templates=["three"]))
    world.add(pod("c", claim_templates=["one"]))
    attempts.clear()
    world.delete("Pod", "a")
    world.delete("Pod", "b")
    assert attempts == []
    world.delete("Pod", "c")
    assert world.node_of("large") == "n"


def test_a_freed_device_wakes_a_pod_that_can_now_preempt_for_the_rest(world):
    world.add(*machine("n", 2), claim_template("two", {"r": request(count=2)}))
    world.add(pod("high", claim_templates=["one"], priority=9), pod("low", claim_templates=["one"]))
    world.add(pod("middle", claim_templates=["two"], priority=5))
    world.delete("Pod", "high")
    assert (world.node_of("middle"), world.get("Pod", "low")) == ("n", None)


@pytest.mark.parametrize(("strategy", "best"), [("MostAllocated", "a"), ("LeastAllocated", "b")])
def test_claimed_devices_are_scored_if_the_config_names_their_class(strategy, best):
    scored = [{"name": "cpu"}, {"name": "deviceclass.resource.kubernetes.io/gpu", "weight": 10}]
    world = World((NodeResourcesFit, {"scoringStrategy": {"type": strategy, "resources": scored}}))
    world.add(device_class("gpu"), claim_template("one"), *machine("a", 8), *machine("b", 8))
    world.add(*(allocated(f"c{n}", f"a/d{n}") for n in range(4)))
    world.add(pod("etl", node="b", cpu=1))
    world.add(*(pod(f"p{n}", claim_templates=["one"]) for n in range(3)))
    assert {world.node_of(f"p{n}") for n in range(3)} == {best}


def either(name, *sizes):
    return claim_template(name, {"r": [request(f"{ATTRIBUTES}.size == '{s}'") for s in sizes]})


def sizes_given(world, *pods):
    claims = (world.get("Pod", p)["status"]["resourceClaimStatuses"][0] for p in pods)
    return [each for c in claims for each in devices_of(world, c["resourceClaimName"])]


def card(node_name):
    parts = {"whole": 2, "half-a": 1, "half-b": 1}
    devices = [
        device(name, {"size": name.partition("-")[0]}, consumesCounters=counters(units=units))
        for name, units in parts.items()
    ]
    shared = counters(key="name", units=2)
    return node(node_name), resource_slice(
        node_name, devices, node=node_name, sharedCounters=shared
    )


@pytest.mark.parametrize(("members", "wholes"), [(2, 2), (3, 1), (4, 0)])
def test_a_group_takes_later_alternatives_only_as_far_as_it_must(world, members, wholes):
    world.add(*card("a"), *card("b"), either("t", "whole", "half"), pod_group("g", members))
    names = [f"w{n}" for n in range(members)]
    world.add(*(member(name, "g", claim_templates=["t"]) for name in names))
    assert all(map(world.node_of, names))
    assert sum(name.endswith("whole") for name in sizes_given(world, *names)) == wholes


def test_a_group_that_preempts_takes_later_alternatives_too(world):
    world.add(*card("a"), either("t", "whole", "half"), pod_group("g", 2))
    world.add(pod("batch", claim_templates=["t"]))
    world.add(*(member(name, "g", claim_templates=["t"], priority=9) for name in "xy"))
    world.wait(5)
    assert sorted(sizes_given(world, "x", "y")) == ["a/half-a", "a/half-b"]


def test_one_member_falls_back_while_another_must_not(world):
    spare = device("spare", {"size": "spare"})
    world.add(*card("a"), resource_slice("more", [spare], node="a"), pod_group("g", 3))
    world.add(
        either("x", "whole", "half"), either("y", "whole", "half"), either("z", "spare", "whole")
    )
    world.add(*(member(name, "g", claim_templates=[name]) for name in "zxy"))
    assert sorted(sizes_given(world, *"xyz")) == ["a/half-a", "a/half-b", "more/spare"]


def test_a_pod_with_too_many_claims_is_refused_at_once(world):
    names = [f"c{n}" for n in range(501)]
    world.add(node("n"), *map(claim, names))
    world.add(pod("gpus", resource_claims=names), pod("disks", claims=names))
    assert "501 resourceClaims, and Berth's limit is 500" in world.why_pending("gpus")
    assert "501 volume claims, and Berth's limit is 500" in world.why_pending("disks")


def test_nodes_that_were_not_searched_are_if_a_later_filter_refuses_the_others(monkeypatch):
    class OnlyTheSmallest(Plugin):
        def filter(self, pod, node):
            return None if node.name == "n2" else Reject("node(s) would not do")

    monkeypatch.setattr(survey, "STEPS_FOR_MORE_NODES", 0)
    world = World(OnlyTheSmallest)
    world.add(device_class("gpu"), resource_claim("c", {"a": request(), "b": request()}))
    world.add(*(each for count in range(2, 9) for each in machine(f"n{count}", count)))
    world.add(pod("p", resource_claims=["c"]))
    world.wait(2)
    assert world.node_of("p") == "n2"
