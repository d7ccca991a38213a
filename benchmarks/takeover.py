"""The pause in scheduling when a standby wins the Lease: from then until it has bound a pod."""

import argparse
import json
import shlex
import statistics
import threading
import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import islice
from urllib.request import urlopen
from uuid import uuid4

from benchmarks import dumps
from scheduler.sandbox import BERTH, ControlPlane, free_port, wait_for
from scheduler.testing import pod
from tests.support.daemon import Daemon

FIRST = 100_000  # so that all names are of one length
HELD = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
CHANGE_EVERY = 0.1  # seconds, on the busy cluster


def in_etcd(plane, path, request):
    with urlopen(f"{plane.etcd_url}/v3/kv/{path}", json.dumps(request).encode()) as reply:
        return json.load(reply)


def copies(plane, first, nodes):
    """Of the first pod as etcd has it, since the API server would take ten minutes to make them."""
    key, uid = f"/registry/pods/default/p{FIRST}".encode(), first["metadata"]["uid"].encode()
    stored = b64decode(in_etcd(plane, "range", {"key": b64encode(key).decode()})["kvs"][0]["value"])
    for n in range(1, 30 * nodes):
        pair = {"key": key, "value": stored.replace(uid, str(uuid4()).encode())}
        for part, content in pair.items():
            for prefix, number in ((b"p", n), (b"node-", n % nodes), (b"app-", n // 10)):
                content = content.replace(
                    b"%b%d" % (prefix, FIRST), b"%b%d" % (prefix, FIRST + number)
                )
            pair[part] = b64encode(content).decode()
        yield {"requestPut": pair}


def populate(plane, nodes):
    api, app = plane.api, f"app-{FIRST}"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: api.create(dumps.node(FIRST + n, cpu=20)), range(nodes)))
    spec = dumps.pod_spec(app, 100) | {"priority": None}
    writes = copies(
        plane, api.create(dumps.pod(f"p{FIRST}", spec, FIRST, labels={"app": app})), nodes
    )
    while batch := list(islice(writes, 100)):
        in_etcd(plane, "txn", {"success": batch})
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "berth"}}
    api.create(lease)


def change_pods(api, stop):
    while not stop.wait(CHANGE_EVERY):
        api.patch("Pod", f"p{FIRST}", {"metadata": {"annotations": {"at": str(time.time())}}})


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
        populate(plane, options.nodes)
        runs = [{k: outage(plane, *case) for k, case in cases.items()} for _ in range(options.runs)]
    print(json.dumps({k: round(statistics.median(run[k] for run in runs), 2) for k in cases}))
