"""How long the offline commands take on a large cluster.

The cluster is generated with all the bulk of a real dump (environment, statuses, images). A
fifth of its pods are database replicas with a zonal volume and anti-affinity.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
CREATED = "2024-01-01T00:00:00Z"
REPLICAS = 10


def stored(kind, name, spec, status=None, **metadata):
    metadata |= {"name": name, "uid": f"{kind}-{name}", "creationTimestamp": CREATED}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def zone(node_number):
    return "abc"[node_number % 3]


def node(number):
    name, size = f"node-{number}", {"cpu": "16", "memory": "64Gi", "pods": "110"}
    images = [{"names": [f"example.com/app-{n}:1"], "sizeBytes": 10**8} for n in range(20)]
    status = {"allocatable": size, "capacity": size, "images": images}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    return stored("Node", name, {}, status, labels={HOSTNAME: name, ZONE: zone(number)})


def pod(name, app, cpu, node_name=None, claim=None):
    resources = {"requests": {"cpu": cpu, "memory": "2Gi"}, "limits": {"memory": "2Gi"}}
    container = {"name": "main", "image": f"example.com/{app}:1", "resources": resources}
    container["env"] = [{"name": f"SETTING_{n}", "value": f"value of {n}"} for n in range(30)]
    spec = {"containers": [container], "priority": 0, "schedulerName": "berth"}
    status = {"phase": "Pending"}
    if node_name:
        spec["nodeName"] = node_name
        steps = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
        conditions = [{"type": s, "status": "True", "lastTransitionTime": CREATED} for s in steps]
        statuses = [{"name": "main", "ready": True, "restartCount": 0, "resources": resources}]
        status = {"phase": "Running", "conditions": conditions, "containerStatuses": statuses}
    if claim:
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
        apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
        spec["affinity"] = {"podAntiAffinity": required}
    owner = {"kind": "StatefulSet", "name": app, "uid": app, "controller": True}
    metadata = {"namespace": "default", "labels": {"app": app}, "ownerReferences": [owner]}
    return stored("Pod", name, spec, status, **metadata)


def disk(name, in_zone):
    place = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [in_zone]}]}
    volume = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "claimRef": {"namespace": "default", "name": name},
        "csi": {"driver": "csi.example.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [place]}},
    }
    yield stored("PersistentVolume", name, volume, {"phase": "Bound"})
    claim = {"volumeName": name, "resources": {"requests": {"storage": "10Gi"}}}
    metadata = {"namespace": "default", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    yield stored("PersistentVolumeClaim", name, claim, {"phase": "Bound"}, **metadata)


def cluster(nodes, pods):
    yield from map(node, range(nodes))
    for number in range(pods):
        app, home = number // REPLICAS, number % nodes
        claim = f"data-{number}" if app % 5 == 0 else None
        yield pod(f"pod-{number}", f"app-{app}", "1", f"node-{home}", claim)
        yield from disk(claim, zone(home)) if claim else ()
    yield pod("stuck", "app-0", "8", claim="data-stuck")
    yield from disk("data-stuck", "b")


def write_dumps(folder, nodes, pods):
    """As kubectl would, and an object at a time: a child's peak memory starts from our own."""
    with open(folder / "dump.json", "w") as as_json, open(folder / "dump.yaml", "w") as as_yaml:
        as_json.write('{"apiVersion": "v1", "kind": "List", "items": [')
        as_yaml.write("apiVersion: v1\nitems:\n")
        for index, item in enumerate(cluster(nodes, pods)):
            text = json.dumps(item, indent=4)
            as_json.write(f",\n{text}" if index else text)
            as_yaml.write(yaml.dump([json.loads(text)], Dumper=yaml.CSafeDumper))
        as_json.write("]}\n")
        as_yaml.write("kind: List\n")


def measure(words, file, expected):
    started = time.perf_counter()
    command = [sys.executable, "-m", "scheduler", *words, "-f", file.name]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=file.parent)
    answer = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if expected not in answer or os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"berth {' '.join(words)} gave an unexpected answer:\n{answer[:2000]}")
    print(
        f"{' '.join(words):24} {file.name:14} {file.stat().st_size / 2**20:4.0f} MiB"
        f" {seconds:6.1f} s {usage.ru_utime + usage.ru_stime:6.1f} s of CPU"
        f" {usage.ru_maxrss / 1024:5.0f} MiB at peak",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"Generating {args.nodes:,} nodes and {args.pods:,} pods", flush=True)
        write_dumps(folder, args.nodes, args.pods)
        measure(["snapshot", "snapshot.json"], folder / "dump.json", "")
        for file in ("snapshot.json", "dump.json", "dump.yaml"):
            measure(["explain", "stuck"], folder / file, "more CPU on node-")
        measure(["simulate", "--lose-zone", "a"], folder / "snapshot.json", "its volume")


if __name__ == "__main__":
    main()
