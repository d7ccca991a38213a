"""A database is restarted again and again beside kube-scheduler, whose pods wait for its room.

python -m benchmarks.rolling_update [--restarts 200] [--seed 0]

A restart is that of one replica: in a rolling update, by an eviction, or by a drain of its node.
Berth's leader is killed during some of them.
"""

import argparse
import json
import time
from collections import Counter
from random import Random

from scheduler.demo.daemon import make_placeholder_namespace
from scheduler.demo.rolling import CONTROLLERS, NAMESPACE, PEER, REPLICAS, STOP_TAKES, Shop
from scheduler.sandbox import ControlPlane, Kubelet, wait_for
from scheduler.sandbox.stand_in import StandIn
from tests.live.replicas import Replicas

SETUPS = {  # the database's scheduler, whether its namespace has the label, and its grace period
    "berth": ("berth", False, 30),
    "label": (PEER, True, 30),
    "no-grace": ("berth", False, 0),
    "peer": (PEER, False, 30),
}


class Witness(StandIn):
    def __init__(self, api):
        super().__init__(api, "Pod")
        self.rejected, self.gone = set(), set()

    def _consider(self, item):
        if item["status"]["phase"] == "Failed":
            self.rejected.add(item["metadata"]["uid"])

    def _deleted(self, item):
        if item["metadata"].get("labels", {}).get("app") == "web":
            self.gone.add(item["metadata"]["uid"])


class Operator:
    """Does what operators do to a database. Each step says whether every replica came back."""

    def __init__(self, api, shop, leaders, random):
        self.api, self.shop, self.leaders, self.random = api, shop, leaders, random
        self.counts, self.drained = Counter(), set()

    def roll(self):
        self.counts["restarts"] += REPLICAS
        return not self.shop.restart(patience=30)

    def evict(self):
        return self._replace(self.random.randrange(REPLICAS), lambda: None)

    def drain(self):
        """Its web pod is evicted too, and wants the room when the node comes back."""
        number = self.random.randrange(REPLICAS)
        name = f"node-{number}"
        self.api.patch("Node", name, {"spec": {"unschedulable": True}})
        for each in self.shop.pods("web"):
            if each["spec"].get("nodeName") == name:
                self.drained.add(each["metadata"]["uid"])
                self.api.evict(each["metadata"]["name"], NAMESPACE)

        def upgrade():
            time.sleep(2)
            self.api.patch("Node", name, {"spec": {"unschedulable": None}})

        self.counts["drains"] += 1
        return self._replace(number, upgrade)

    def _replace(self, number, meanwhile):
        old = self.api.get("Pod", name := f"db-{number}", NAMESPACE)["metadata"]["uid"]
        self.api.evict(name, NAMESPACE)
        if self.random.random() < 0.25:
            time.sleep(self.random.uniform(0.25, 0.6))  # it is stopping, or just gone
            self.leaders.kill_the_leader()
            self.counts["killed leaders"] += 1
        meanwhile()

        def is_back():
            new = self.api.find("Pod", name, NAMESPACE)
            return new and new["metadata"]["uid"] != old and new["status"]["phase"] == "Running"

        self.counts["restarts"] += 1
        try:
            return wait_for(is_back, timeout=45) and self.leaders.wait_for_a_leader()
        except TimeoutError:
            return False


def measure(setup, restarts, seed):
    scheduler, has_label, grace = SETUPS[setup]
    with ControlPlane(CONTROLLERS) as plane, Kubelet(api := plane.api, STOP_TAKES):
        plane.start_kube_scheduler(PEER, longest_backoff=1)  # one that backs off takes no room
        make_placeholder_namespace(api)
        leaders, random = Replicas(plane, plane.kubeconfig), Random(seed)
        with Shop(api, scheduler, PEER, grace) as shop, Witness(api) as witness:
            if has_label:
                shop.opt_in()
            operator, is_whole = Operator(api, shop, leaders, random), True
            while is_whole and operator.counts["restarts"] < restarts:
                time.sleep(1.2)
                is_whole = random.choice([operator.roll, operator.evict, operator.drain])()
            harm = {"stranded": int(not is_whole), "rejected": len(witness.rejected)}
            return dict(operator.counts) | harm | {"evicted": len(witness.gone - operator.drained)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setups", nargs="*", default=list(SETUPS), help=", ".join(SETUPS))
    parser.add_argument("--restarts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for setup in args.setups:
        print(f"{setup:9} {json.dumps(measure(setup, args.restarts, args.seed))}", flush=True)


if __name__ == "__main__":
    main()
