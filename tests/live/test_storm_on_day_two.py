"""Rolling updates, make-way, devices and groups together, under every fault.

BERTH_FAULTS=10000 goes on until there have been so many, and BERTH_SEED chooses which.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from math import inf
from random import Random

import pytest

from scheduler import sandbox
from scheduler.demo.daemon import make_placeholder_namespace
from scheduler.sandbox import wait_for
from scheduler.sandbox.stand_in import StandIn
from tests.live.day_two import API_AVAILABLE, Growth, Restarts, Training, is_running
from tests.live.replicas import Replicas
from tests.live.test_storms import ELECTION, gust, start_faults
from tests.live.watching import placements
from tests.support import devices
from tests.support.proxy import FaultyProxy

FAULTS, SEED = int(os.environ.get("BERTH_FAULTS", 1)), int(os.environ.get("BERTH_SEED", 0))
CONTROLLERS = [
    *sandbox.VOLUME_CONTROLLERS,
    *sandbox.WORKLOAD_CONTROLLERS,
    sandbox.DEVICE_CONTROLLER,
]


class PodWitness(StandIn):
    """Sees every version of every pod, so that a harm cannot pass between two looks."""

    def __init__(self, api):
        super().__init__(api, "Pod")
        self.harms, self._available = [], set()

    def _listed(self, items):
        for name in self._available - {item["metadata"]["name"] for item in items}:
            self._deleted({"metadata": {"name": name}})

    def _consider(self, item):
        name = item["metadata"]["name"]
        if item["status"]["phase"] == "Failed":
            self.harms.append(f"{name}: {item['status']['message']}")
        elif name.startswith("api-") and is_running(item):
            self._available.add(name)
        else:
            self._deleted(item)

    def _deleted(self, item):
        if (name := item["metadata"]["name"]) in self._available:
            self._available.remove(name)
            if len(self._available) < API_AVAILABLE:
                self.harms.append(f"the budget was broken when {name} went")


class ClaimWitness(StandIn):
    def __init__(self, api):
        super().__init__(api, "ResourceClaim")
        self.harms, self._claims = [], {}

    def _listed(self, items):
        self._claims.clear()

    def _consider(self, item):
        self._claims[item["metadata"]["name"]] = item
        self.harms += devices.violations([], self._claims.values())

    def _deleted(self, item):
        self._claims.pop(item["metadata"]["name"], None)


def play_a_round(pools, proxy, replicas, random):
    """Returns how many times watches were ended."""
    gusts, kill_at = [], time.monotonic() + random.uniform(0, 4)
    with ThreadPoolExecutor() as threads:
        stories = [threads.submit(pool.play) for pool in pools]
        while not all(story.done() for story in stories):
            gusts.append(gust(proxy, random))
            for fault in gusts[-3:-2]:
                fault.end()
            if time.monotonic() > kill_at:
                pools[0].kills, kill_at = pools[0].kills + 1, inf
                replicas.kill_the_leader()
    for fault in gusts:
        fault.end()
    for story in stories:
        story.result()
    return len(gusts)


@pytest.mark.cluster
def test_a_storm_with_everything_on_does_no_harm():
    with ExitStack() as stack:
        plane = stack.enter_context(sandbox.ControlPlane(CONTROLLERS))
        api, proxy = plane.api, stack.enter_context(FaultyProxy(plane, SEED))
        witnesses = [PodWitness(api), *[ClaimWitness(api)] * devices.has_devices(api)]
        for each in (sandbox.Kubelet(api), sandbox.Provisioner(api), *witnesses):
            stack.enter_context(each)
        stack.callback(
            lambda: print({n: api.why_pending(n) for n, at in placements(api).items() if not at})
        )
        make_placeholder_namespace(api)
        replicas, random = (
            Replicas(plane, proxy.kubeconfig, "--enable-rule=make-way", election=ELECTION),
            Random(SEED),
        )
        pools = [restarts := Restarts(api), Growth(api), Training(api)]
        start_faults(proxy)
        proxy.delay(12, path="/pods/", chance=0.003)  # longer than Berth waits for an answer
        ended_watches = 0
        while proxy.hits + ended_watches < FAULTS:
            ended_watches += play_a_round(pools, proxy, replicas, random)
            assert [harm for witness in witnesses for harm in witness.harms] == []

        evictions = [each for each in proxy.seen("POST", "/eviction$") if each.status == 201]
        print(
            f"{proxy.hits} failed requests, {ended_watches} ended watches, {restarts.kills} kills"
        )
        print(f"{len(evictions)} evictions")
        assert proxy.seen("POST", "/berth-placeholders/pods$")
        wait_for(lambda: not api.items("Pod", "berth-placeholders"), "the placeholders to go", 90)
        assert evictions and not proxy.seen("DELETE", "/pods/api-")
        assert not any("Traceback" in daemon.log for daemon in replicas.all)
