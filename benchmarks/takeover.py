"""The pause in scheduling when a standby wins the Lease: from then until it has bound a pod."""

import argparse
import json
import shlex
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from benchmarks import dumps
from scheduler.sandbox import BERTH, ControlPlane, free_port, wait_for
from scheduler.testing import pod
from tests.support.daemon import Daemon

HELD = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
CHANGE_EVERY = 0.1  # seconds, on the busy cluster


def populate(api, nodes):
    def running(n):
        spec = dumps.pod_spec(f"app-{n // 10}", 100) | {"priority": None}
        return dumps.pod(f"p{n}", spec, n % nodes, labels={"app": f"app-{n // 10}"})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: api.create(dumps.node(n, cpu=20)), range(nodes)))
        for _ in pool.map(lambda n: api.create(running(n)) and None, range(30 * nodes)):
            pass
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "berth"}}
    api.create(lease)


def change_pods(api, stop):
    while not stop.wait(CHANGE_EVERY):
        api.patch("Pod", "p0", {"metadata": {"annotations": {"at": str(time.time())}}})


def outage(plane, program, is_busy):
    api, port, stop = plane.api, free_port(), threading.Event()
    api.patch("Lease", "berth", {"spec": HELD})
    flags = [f"--kubeconfig={plane.kubeconfig}", "--bind-address=127.0.0.1", f"--port={port}"]
    daemon = Daemon(plane.spawn("berth", [*program, "run", *flags]), port)
    daemon.wait_until_ready(timeout=600)
    api.create(pod("waiting"))
    if is_busy:
        threading.Thread(target=change_pods, args=(api, stop)).start()
    api.patch("Lease", "berth", {"spec": {"holderIdentity": ""}})
    wait_for(lambda: api.node_of("waiting"), "the first bind", timeout=600)
    bound, won = time.time(), api.get("Lease", "berth")["spec"]["acquireTime"]
    stop.set()
    daemon.kill()
    api.delete("Pod", "waiting")
    return bound - datetime.fromisoformat(won).timestamp()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="each has 30 pods")
    parser.add_argument("--runs", type=int, default=1, help="report the median of so many")
    parser.add_argument("--beside", metavar="COMMAND", help="another release's `berth`")
    options = parser.parse_args()
    cases = {"quiet": (BERTH, False), "busy": (BERTH, True)}
    if options.beside:
        cases["the other release"] = shlex.split(options.beside), True
    with ControlPlane(controllers=()) as plane:
        populate(plane.api, options.nodes)
        runs = [{k: outage(plane, *case) for k, case in cases.items()} for _ in range(options.runs)]
    print(json.dumps({k: round(statistics.median(run[k] for run in runs), 2) for k in cases}))
