"""`berth drain` upgrades the nodes under a database that has no budget, beside kube-scheduler."""

import shlex
import subprocess
import time

from rich.console import Console

from scheduler.demo.rolling import PEER, workload
from scheduler.errors import UserError
from scheduler.memory.builders import claim, node, volume
from scheduler.sandbox import BERTH, Api, ControlPlane, Manifest, wait_for

NODES = ("node-0", "node-1", "node-2", "node-3")
REPLICAS = {"db": 3, "web": 2}
START_TAKES = 2.0  # seconds
_UPGRADE = '#!/bin/sh\necho "         (here you would upgrade and reboot $1)"\nsleep 1\n'


def play(plane: ControlPlane, console: Console) -> None:
    api = plane.api
    plane.start_kube_scheduler(PEER, longest_backoff=1)
    console.print(
        "Four nodes. Three have a database replica on a local disk, and two web pods can run "
        f"anywhere.\nNobody has written a disruption budget, and a pod takes {START_TAKES:g} s to "
        "start. The scheduler is kube-scheduler."
    )
    api.create(*(node(name, cpu=6) for name in NODES))
    for number, name in enumerate(NODES[: REPLICAS["db"]]):
        api.create(volume(name, node=name), claim(f"data-db-{number}", volume=name))
    data = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
    database = workload("StatefulSet", "db", REPLICAS["db"], PEER, 30, "default")
    database["spec"] |= {"serviceName": "db", "volumeClaimTemplates": [data]}
    api.create(database, workload("Deployment", "web", REPLICAS["web"], PEER, 30, "default"))
    wait_for(lambda: _ready(api) == REPLICAS, "the pods to start", timeout=120)

    (program := plane.folder / "upgrade-node").write_text(_UPGRADE)
    program.chmod(0o755)
    words = ["drain", "--all", "--yes", "--exec", f"./{program.name}"]
    console.print(f"\n$ berth {shlex.join(words)}")
    fewest, command = dict(REPLICAS), [*BERTH, *words, f"--kubeconfig={plane.kubeconfig}"]
    with subprocess.Popen(command, cwd=plane.folder, stdin=subprocess.DEVNULL) as drain:
        try:
            while drain.poll() is None:
                fewest = {app: min(count, fewest[app]) for app, count in _ready(api).items()}
                time.sleep(0.05)
        finally:
            drain.terminate()
    if drain.returncode:
        raise UserError(f"`berth drain` has ended with status {drain.returncode}")
    console.print()
    for app, count in _ready(api).items():
        console.print(
            f"{app}: never fewer than {fewest[app]} of {REPLICAS[app]} ready, and now {count}"
        )


def things_to_try(plane: ControlPlane) -> list[str]:
    return [
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        shlex.join([*BERTH, "drain", "--all"]),
        shlex.join([*BERTH, "audit", "--every", "10s"]),
        "kubectl get pods -o wide --watch",
    ]


def _ready(api: Api) -> dict[str, int]:
    def is_ready(pod: Manifest) -> bool:
        return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]

    apps = [pod["metadata"]["labels"]["app"] for pod in filter(is_ready, api.items("Pod"))]
    return {app: apps.count(app) for app in REPLICAS}
