"""However large one tenant's objects are, the work that they cost others stays near linear.

Work is counted in function calls, so that the test means the same on every machine.
`BERTH_FUZZ=200` tries that many more cases, as large as the API server allows.
"""

import os
import sys
from random import Random

import pytest

from scheduler.memory.device_builders import device, device_class, resource_claim, resource_slice
from scheduler.state.work import STEPS_PER_ATTEMPT
from scheduler.testing import (
    World,
    claim,
    manifest,
    node,
    pod,
    storage_class,
    volume,
)
from tests.fuzz.growing import AXES, SERVER_LIMIT, grown, size_of
from tests.support import specs

BRIEF_SIZE = 50_000
CALLS_TO_READ_A_BYTE = 25  # with what the World's API server does
CALLS_OF_A_BYSTANDER = 20_000
BYSTANDERS_CALLS_PER_BYTE = 1
CALLS_PER_STEP = 12  # a call takes less than a step's microsecond


def cases():
    """Each axis is in one of the brief ones."""
    axes = Random(0).sample(AXES, len(AXES))
    for seed, start in enumerate(range(0, len(axes), 4)):
        yield pytest.param(axes[start : start + 4], seed, BRIEF_SIZE, id=f"brief-{seed}")
    for seed in range(int(os.environ.get("BERTH_FUZZ", 0))):
        others = Random(seed).sample(AXES, seed // len(AXES) % 3)
        yield pytest.param([AXES[seed % len(AXES)], *others], seed, SERVER_LIMIT, id=f"long-{seed}")


def calls(action, most, what):
    count = 0

    def counted(_frame, event, _argument):
        nonlocal count
        count += event in ("call", "c_call")
        if count > most:  # there may be no end to it
            pytest.fail(f"{what} takes more than {most:,} calls")

    sys.setprofile(counted)
    try:
        action()
    finally:
        sys.setprofile(None)


def cluster():
    yield from (manifest("Namespace", "default"), storage_class("local"), device_class("gpu"))
    for n in range(12):
        name, gpus = f"n{n}", [device(f"d{k}", {"a0": k}) for k in range(2)]
        yield node(name, zone=f"z{n % 3}", taints=[specs.taint("soft", "PreferNoSchedule")])
        yield volume(name, node=name, storage_class="local")
        yield from (resource_slice(name, gpus, node=name), specs.attach_limit(name, 20))
        yield pod(f"low{n}", node=name, cpu=2, labels={"app": "low"})


def bystanders():
    web = {"app": "web"}
    yield [pod("plain")]
    yield [
        pod(
            "picky",
            labels=web,
            affinity=specs.apart(**web),
            topologySpreadConstraints=specs.spread(labels=web),
            containers=specs.listening(1, hostIP="192.0.2.1"),
        )
    ]
    yield [claim("data", storage_class="local"), pod("db", claims=["data"])]
    yield [resource_claim("gpu"), pod("train", resource_claims=["gpu"])]
    yield [pod("urgent", cpu=3, priority=100)]


@pytest.mark.parametrize(("axes", "seed", "size"), list(cases()))
def test_a_bystander_pays_at_most_in_proportion(axes, seed, size):
    tenant, world = grown(axes, seed, size), World(enabled_rules=["make-way"])
    tenant.objects[-1]["spec"]["priority"] = tenant.priority
    world.add(*cluster())
    size, about = size_of(tenant), f"with {tenant.lengths}"
    reading = CALLS_OF_A_BYSTANDER + CALLS_TO_READ_A_BYTE * size
    attempts = 0 if tenant.is_running else CALLS_PER_STEP * STEPS_PER_ATTEMPT
    calls(lambda: world.add(*tenant.objects), reading + attempts, f"their arrival, {about}")

    for objects in bystanders():
        name = objects[-1]["metadata"]["name"]
        most = (
            CALLS_OF_A_BYSTANDER * (1 + 4 * (name == "urgent")) + BYSTANDERS_CALLS_PER_BYTE * size
        )
        calls(lambda: world.add(*objects), most, f"the pod {name}, {about}")  # noqa: B023
        why = world.why_pending(name)
        assert world.node_of(name) or "existing pods anti-affinity" in why, f"{why}, {about}"
    if world.get("Pod", "tenant/big"):
        calls(lambda: world.delete("Pod", "tenant/big"), reading, f"its going, {about}")


@pytest.mark.parametrize("seed", range(4))
def test_the_api_server_accepts_what_is_grown(api, seed):
    if not api.find("Namespace", "tenant"):
        api.create(manifest("Namespace", "tenant"))
    for item in grown(AXES[seed::4], seed, 2 * BRIEF_SIZE).objects:
        if not api.has_kind(item["kind"], item["apiVersion"]):
            continue
        path = api.path(item["kind"], namespace=item["metadata"].get("namespace"))
        assert api.request("POST", f"{path}?dryRun=All", item)["metadata"]["name"]
