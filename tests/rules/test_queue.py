import pytest

from scheduler.core.observer import Observer
from scheduler.core.queue.scheduling_queue import SWEEP_AFTER
from scheduler.core.timing import DEADLINE, DELAY
from scheduler.testing import claim, node, pod, storage_class, volume
from tests.support.specs import taint, with_metadata

TERMINATING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


def failures(world, name):
    return sum(event.startswith("FailedScheduling") for event in world.events(name))


def test_the_order_is_priority_deadline_tie_and_age(world):
    world.add(node("n", unschedulable=True), node("far", cpu=0), volume("v", node="n"))
    world.add(claim("data", volume="v"))
    arrivals = {
        "old": {},
        "young": {},
        "tied": {"claims": ["data"]},
        "later": {"annotations": {DEADLINE: "2099-01-01T00:00:00Z"}},
        "sooner": {"annotations": {DEADLINE: "1h"}},
        "urgent": {"priority": 1},
    }
    for name, fields in arrivals.items():
        world.add(pod(name, cpu=4, **fields))
    world.update(node("n", unschedulable=False))
    for name in ("urgent", "sooner", "later", "tied", "old", "young"):
        assert world.node_of(name) == "n"
        world.delete("Pod", name)


def test_of_pods_made_in_one_second_the_first_goes_first_after_a_restart_too(world):
    world.restart(node("n"), pod("z", cpu=4), pod("a", cpu=4))
    assert world.node_of("z") == "n"


def test_a_gated_pod_is_not_tried(world):
    world.add(node("n"), pod("p", schedulingGates=[{"name": "example.com/quota"}]))
    assert (world.node_of("p"), world.events("p")) == (None, [])
    world.update(pod("p", schedulingGates=None))
    assert world.node_of("p") == "n"


def test_a_delay_holds_a_pod_without_a_word_and_a_deadline_ends_it(world):
    world.add(node("n"), pod("a", annotations={DELAY: "1m"}))
    world.add(pod("b", annotations={DELAY: "1h", DEADLINE: "2m"}))
    world.wait(59)
    assert (world.node_of("a"), world.why_pending("a"), world.events("a")) == (None, "", [])
    world.wait(1)
    assert (world.node_of("a"), world.node_of("b")) == ("n", None)
    world.wait(60)
    assert world.events("b") == ["Scheduled: Successfully assigned default/b to n"]


def test_a_missed_deadline_warns_once_and_the_pod_is_still_placed(world):
    world.add(pod("p", annotations={DEADLINE: "10s"}))
    world.wait(9)
    assert not any("DeadlineMissed" in event for event in world.events("p"))
    world.wait(2 * SWEEP_AFTER)
    assert sum("DeadlineMissed" in event for event in world.events("p")) == 1
    world.add(node("n"))
    assert world.node_of("p") == "n"


@pytest.mark.parametrize("key", [DELAY, DEADLINE])
@pytest.mark.parametrize("value", ["soon", "-5s", "", "2030-13-45T00:00:00Z"])
def test_a_malformed_time_is_ignored_with_a_warning(world, key, value):
    world.add(node("n"), pod("p", annotations={key: value}))
    assert world.node_of("p") == "n"
    assert world.events("p")[0].startswith(f"InvalidAnnotation: annotation {key} is ignored")


def test_unrelated_changes_retry_nobody(world):
    world.add(node("b", zone="b"), volume("v", zone="a"), claim("data", volume="v"))
    world.add(pod("db", claims=["data"]), pod("big", cpu=64), pod("picky", nodeSelector={"x": "y"}))
    beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}
    world.patch("Node", "b", {"status": {"conditions": [beat]}})
    world.add(node("c", zone="c"), volume("w", zone="b"), claim("other", volume="w"))
    world.add(storage_class("fast"), pod("passer-by", cpu=1))
    world.delete("Pod", "passer-by")
    world.patch("PersistentVolume", "v", {"metadata": {"annotations": {"backed-up": "yes"}}})
    world.wait(60)
    assert [failures(world, name) for name in ("db", "big", "picky")] == [1, 1, 1]


def test_freed_room_retries_a_few_pods_and_more_room_all_that_it_holds(world):
    names = [f"p{n}" for n in range(100)]
    world.add(node("n"), pod("holder", cpu=4), *(pod(name, cpu=4) for name in names))
    world.delete("Pod", "holder")
    assert world.node_of("p0") == "n"
    assert sum(failures(world, name) for name in names) < 110
    world.update(node("n", cpu=400))
    assert all(map(world.node_of, names))


def test_room_that_the_first_in_line_cannot_use_reaches_the_one_behind_them(world):
    world.add(node("n"), pod("holder", cpu=4), *(pod(f"p{n}", cpu=4) for n in range(30)))
    world.add(pod("tolerant", cpu=4, tolerations=[{"operator": "Exists"}]))
    world.update(node("n", taints=[taint("x")]))
    world.delete("Pod", "holder")
    assert world.node_of("tolerant") == "n"


def test_room_is_offered_to_a_modest_pod_that_waits_among_hopeless_ones(world):
    world.add(node("n"), pod("a", cpu=2), pod("b", cpu=2), pod("huge", cpu=64))
    world.delete("Pod", "a")
    world.add(pod("modest", cpu=3))
    world.delete("Pod", "b")
    assert (world.node_of("modest"), failures(world, "huge")) == ("n", 1)


def test_a_new_volume_is_offered_down_the_line_only_until_it_is_taken(world, attempts):
    world.add(node("n"), storage_class("local"))
    for n in range(20):
        world.add(
            claim(f"c{n}", storage_class="local"),
            pod(f"p{n}", cpu=9 if n < 2 else 0, claims=[f"c{n}"]),
        )
    world.add(node("elsewhere", cpu=9))
    attempts.clear()
    world.add(volume("v", storage_class="local", node="n"))
    assert (attempts, world.node_of("p2")) == (["p0", "p1", "p2"], "n")


def test_the_sweep_rescues_a_pod_that_no_event_woke(world):
    class Rescues(Observer):
        count = 0

        def rescued_by_sweep(self):
            self.count += 1

    world._driver.engine._binding._observer = rescues = Rescues()
    world.add(node("n", unschedulable=True), pod("p"))
    world._driver.engine._queue.hints.remove(*world._driver.engine.pods.values())
    world.update(node("n", unschedulable=False))
    world.wait(SWEEP_AFTER - 1)
    assert world.node_of("p") is None
    world.wait(1)
    assert (world.node_of("p"), rescues.count) == ("n", 1)


@pytest.mark.parametrize(
    ("fields", "status", "deleted"),
    [
        ({"node": "absent"}, {}, True),
        ({"node": "ready", "nodeSelector": {"x": "y"}}, {}, True),
        ({"node": "ready"}, {}, False),
        ({"node": "silent", "nodeSelector": {"x": "y"}}, {}, False),
        ({"node": "absent", "schedulerName": "other"}, {}, False),
        ({"node": "absent"}, {"startTime": "2030-01-01T00:00:00Z"}, False),
        ({"node": "absent"}, {"conditions": [{"type": "PodScheduled", "status": "True"}]}, False),
    ],
)
def test_only_a_pod_that_no_kubelet_can_have_is_deleted(world, fields, status, deleted):
    world.add(
        node("ready"), node("silent") | {"status": {}}, pod("p", **fields) | {"status": status}
    )
    assert world.get("Pod", "p")
    world.update(with_metadata(pod("p", **fields), **TERMINATING))
    assert (world.get("Pod", "p") is None) == deleted
