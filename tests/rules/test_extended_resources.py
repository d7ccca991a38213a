"""Pods that ask for example.com/gpu, where a DeviceClass serves it."""

from scheduler.memory.device_builders import device_class
from scheduler.testing import node, pod
from tests.support.devices import devices_of, machine
from tests.support.specs import member, pod_group

GPU = "example.com/gpu"
CLASS = device_class("gpu", extendedResourceName=GPU)


def status(world, name):
    return world.get("Pod", name)["status"].get("extendedResourceClaimStatus")


def test_a_node_gives_the_resource_by_its_device_plugin_or_else_as_devices(world):
    world.add(CLASS, *machine("plugin", 8, allocatable={GPU: 2}), *machine("dra", 2))
    world.add(*(pod(name, requests={GPU: 2}) for name in "abc"))
    by_node = {world.node_of(name): name for name in "abc"}
    assert status(world, by_node["plugin"]) is None
    made = status(world, by_node["dra"])["resourceClaimName"]
    assert devices_of(world, made) == ["dra/d0", "dra/d1"]
    assert f"1 Insufficient {GPU}, 1 cannot allocate all claims" in world.why_pending("c")

    world.delete("Pod", by_node["dra"])
    assert (world.node_of("c"), world.get("ResourceClaim", made)) == ("dra", None)


def test_pods_and_groups_wake_when_a_class_comes_to_serve_their_resource(world):
    world.add(*machine("n", 3), pod("p", requests={GPU: 1}))
    world.add(pod_group("g", 2, minResources={GPU: 2}))
    world.add(*(member(name, "g", requests={GPU: 1}) for name in "xy"))
    assert f"Insufficient {GPU}" in world.why_pending("p")
    world.add(CLASS)
    assert list(map(world.node_of, "pxy")) == ["n"] * 3


def test_every_class_serves_a_resource_of_its_own_name(world):
    world.add(device_class("gpu"), node("bare"), *machine("n", 1))
    world.add(pod("p", requests={"deviceclass.resource.kubernetes.io/gpu": 1}))
    assert world.node_of("p") == "n"


def test_an_init_container_borrows_the_devices_of_those_that_follow_it(world):
    def container(name, count):
        return {"name": name, "resources": {"requests": {GPU: count, "cpu": 1}}}

    world.add(CLASS, *machine("n", 3))
    world.add(pod("p", initContainers=[container("init", 3)], containers=[container("main", 2)]))
    uses = [(m["containerName"], m["requestName"]) for m in status(world, "p")["requestMappings"]]
    own, borrowed = "container-0-request-1", "container-1-request-1"
    assert uses == [("main", borrowed), ("init", borrowed), ("init", own)]
    assert len(devices_of(world, status(world, "p")["resourceClaimName"])) == 3


def test_such_devices_can_be_preempted_for(world):
    world.add(CLASS, *machine("n", 1), pod("batch", requests={GPU: 1}))
    world.add(pod("urgent", requests={GPU: 1}, priority=9))
    assert (world.node_of("urgent"), world.get("Pod", "batch")) == ("n", None)


def test_only_a_pod_that_had_the_resource_wakes_those_that_wait_for_it(world, attempts):
    world.add(CLASS, node("plugin", allocatable={GPU: 2}), *machine("dra", 1))
    world.add(pod("first", requests={GPU: 2}), pod("second", requests={GPU: 2}))
    world.add(pod("web", node="dra"))
    attempts.clear()
    world.delete("Pod", "web")
    assert attempts == []
    world.delete("Pod", "first")
    assert world.node_of("second") == "plugin"
