"""A dozen nodes are upgraded while replicas fall ill, requests fail and the command is killed.

BERTH_SEEDS plays more, and BERTH_FIRST_SEED says where to begin.
"""

import os
import threading
import time
from collections import Counter
from random import Random

import pytest

from scheduler.testing import manifest
from tests.support import wait_for
from tests.support.proxy import FaultyProxy
from tests.upgrade.site import events_of, is_ready

FIRST = int(os.environ.get("BERTH_FIRST_SEED", 0))
NODES = [f"{zone}{number}" for zone in "abc" for number in range(4)]
# An illness so shortly before an eviction is not the drain's doing: its own last look at the pods
# and the disruption controller's take that long to get there.
UNSEEN_BY_THE_DRAIN, UNSEEN_BY_A_BUDGET = 0.3, 1.0


def populate(site, random):
    """Returns, for each value of the label `group`, how many pods must stay ready."""
    site.add_nodes(*NODES, cpu=8)
    parallel = {"podManagementPolicy": "Parallel"}

    def add(kind, name, group, count, disks=None, spec=None):
        homes = random.sample(NODES, count)
        places = {"local": [{"node": h} for h in homes], "zonal": [{"zone": h[0]} for h in homes]}
        spec = random.choice([parallel, None]) if disks else None
        site.add(kind, name, count, places.get(disks, ()), {"group": group}, spec, cpu=1)

    add("StatefulSet", "etcd", "etcd", 3, "local")
    add("StatefulSet", "keeper", "keeper", keepers := random.choice([3, 5]), "zonal")
    add("Deployment", "web", "web", random.choice([2, 4]))
    add("StatefulSet", "broker", "bus", 3, "local")
    add("StatefulSet", "controller", "bus", 2, random.choice(["zonal", None]))
    spec = {"maxUnavailable": (most := random.choice([1, 2]))}
    spec["selector"] = {"matchLabels": {"group": "bus"}}
    site.api.create(manifest("PodDisruptionBudget", "bus", spec=spec))
    site.wait_until_ready()
    wait_for(
        lambda: site.api.get("PodDisruptionBudget", "bus")["status"]["disruptionsAllowed"] == most
    )
    return {"etcd": 2, "keeper": keepers // 2 + 1, "web": 1, "bus": 5 - most}


class Storm:
    def __init__(self, site, proxy, random):
        self._site, self._proxy, self._random = site, proxy, random
        self.fell_ill = {}  # when, by the pod's UID
        self._cures = {}  # when each is due, by the pod's name and UID
        self.crowded = []  # the pods that were on a node when its work began
        self._seen, self._waves, self._next = 0, 0, time.monotonic() + 2
        for method in ("PATCH", "POST", "PUT"):
            proxy.lose_reply(method, chance=0.06)
        proxy.refuse(503, chance=0.04)
        proxy.reset(chance=0.02)
        proxy.lag_watches(random.choice([0, 0.2, 0.8]), "pods")

    def step(self):
        site, now = self._site, time.monotonic()
        begun = site.worked_on()
        for name in begun[self._seen :]:
            self.crowded += site.pods(fieldSelector=f"spec.nodeName={name}")
        self._seen = len(begun)
        self.cure(until=now)
        # The worst time is between a wave's plan and its evictions.
        waves = sum(run.log.count('"event": "wave"') for run in site.runs)
        if now > self._next or (waves > self._waves and self._random.random() < 0.5):
            self._next = now + self._random.uniform(2, 5)
            if self._random.random() < 0.2:
                self._random.choice([self._proxy.cut_watches, self._proxy.expire_watches])("pods")
            sick = self._random.choice([pod for pod in site.pods() if is_ready(pod)])["metadata"]
            with site.api.unless(404, 409, 422):
                site.set_ready("Pod", sick["name"], False, sick["uid"])
                self.fell_ill[sick["uid"]] = time.monotonic()
                self._cures[sick["name"], sick["uid"]] = now + self._random.uniform(1, 2)
        self._waves = waves

    def cure(self, until):
        for (name, uid), due in list(self._cures.items()):
            if due <= until:
                del self._cures[name, uid]
                with self._site.api.unless(404, 409, 422):
                    self._site.set_ready("Pod", name, True, uid)


class Witness(threading.Thread):
    """Follows the pods in the API server's order, and notes who was ready at each eviction."""

    def __init__(self, api, storm):
        super().__init__(daemon=True)
        self._api, self._storm = api, storm
        listed = api.request("GET", api.path("Pod"))
        self._version = listed["metadata"]["resourceVersion"]
        self._pods = {pod["metadata"]["uid"]: pod for pod in listed["items"]}
        self.evictions, self._is_needed = [], True

    def run(self):
        while self._is_needed:
            for event in self._api.watch("Pod", self._version, seconds=1):
                self._see(event["object"], is_gone=event["type"] == "DELETED")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._is_needed = False
        self.join()

    def _see(self, pod, is_gone):
        uid, group = pod["metadata"]["uid"], pod["metadata"]["labels"]["group"]
        old, self._version = self._pods.pop(uid, None), pod["metadata"]["resourceVersion"]
        if old and is_ready(old) and (is_gone or "deletionTimestamp" in pod["metadata"]):
            peers = {
                k: p for k, p in self._pods.items() if p["metadata"]["labels"]["group"] == group
            }
            ill = [k for k, p in peers.items() if not is_ready(p) and k in self._storm.fell_ill]
            since = [self._storm.fell_ill[each] for each in ill]
            self.evictions.append((uid, group, sum(map(is_ready, peers.values())), since))
        if not is_gone:
            self._pods[uid] = pod


@pytest.mark.cluster
@pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("BERTH_SEEDS", 1))))
def test_no_majority_is_lost_and_no_budget_broken(site, seed):
    random = Random(seed)
    needed = populate(site, random)
    site.kubelet.start_takes = random.choice([0.1, 0.5])
    kills, left, repeatable = sorted(random.sample(range(5, 60), 2)), NODES, Counter()
    deadline = time.monotonic() + 240
    with (
        FaultyProxy(site.plane, seed) as proxy,
        Witness(site.api, storm := Storm(site, proxy, random)) as witness,
    ):
        while left:
            flags = *left, "--timeout=60s", "-o", "json"
            run = site.drain(*flags, work="sleep 0.3", kubeconfig=proxy.kubeconfig)
            while run.running:
                assert time.monotonic() < deadline, "it hangs"
                storm.step()
                if kills and sum(each.log.count("\n") for each in site.runs) >= kills[0]:
                    site.kill(run)
                    kills.pop(0)
                    repeatable.update(n for n, step in site.steps().items() if step == "working")
                    if not site.steps():  # it had not begun, or had all but ended
                        left = [name for name in left if name not in site.worked_on()]
                time.sleep(0.02)
            # A replica that is ill as the plan is made holds nodes back, and a user names those.
            for finished in events_of(run, "finished"):
                left = finished["heldBack"]
            assert events_of(run, "finished") or run.popen.returncode < 0
        storm.cure(until=deadline)
        sent = {r.json["deleteOptions"]["preconditions"]["uid"]: r.at for r in evictions(proxy)}
        assert (proxy.seen("DELETE"), proxy.hits > 0) == ([], True)

    assert len(witness.evictions) >= 6
    for uid, group, ready, ill_since in witness.evictions:
        unseen = UNSEEN_BY_A_BUDGET if group == "bus" else UNSEEN_BY_THE_DRAIN
        excused = sum(since > sent[uid] - unseen for since in ill_since)
        assert ready + excused >= needed[group], f"an eviction left {group} with {ready} ready"
    assert (storm.crowded, site.cordoned(), site.steps()) == ([], [], {})
    assert Counter(NODES) <= Counter(site.worked_on()) <= Counter(NODES) + repeatable
    site.wait_until_ready()


def evictions(proxy):
    """For each pod, the first that the API server has granted comes last."""
    return reversed(
        [each for each in proxy.seen("POST", "/eviction$") if each.status in (201, None)]
    )
