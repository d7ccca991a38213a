"""Berth and the real kube-scheduler, in turn, on the same backlog and a real API server."""

import argparse
import contextlib
import json
import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.distance import far_away
from benchmarks.workloads import backlog
from scheduler.demo.daemon import make_placeholder_namespace
from scheduler.sandbox import BERTH, VOLUME_CONTROLLERS, ControlPlane, free_port
from scheduler.testing import pod
from tests.live.watching import violations

SIZES = {"basic": 5000, "zonal": 5000, "spread": 5000, "local": 500, "devices": 2000}
SIZES |= {"preempt": 500, "distant": 4000}
ROUND_TRIP = 0.2  # of the distant server
SINGLE_PODS = 100


class Onlooker(threading.Thread):
    """Notes when each pod is first seen bound."""

    def __init__(self, api):
        super().__init__(daemon=True)
        self.api, self.bound, self.changed = api, {}, threading.Condition()
        self.version = api.request("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"]

    def run(self):
        with contextlib.suppress(Exception):  # the control plane ends first
            while True:
                for event in self.api.watch("Pod", self.version, 600):
                    metadata = event["object"]["metadata"]
                    self.version = metadata["resourceVersion"]
                    if event["object"]["spec"].get("nodeName") and "lesser" not in metadata["name"]:
                        with self.changed:
                            self.bound.setdefault(metadata["name"], time.monotonic())
                            self.changed.notify()

    def time_of(self, count):
        with self.changed:
            if not self.changed.wait_for(lambda: len(self.bound) >= count, timeout=900):
                raise TimeoutError(f"only {len(self.bound)} of {count} pods were bound")
            return max(self.bound.values())


def cpu_seconds(pid):
    times = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid):
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(status["VmHWM"].split()[0]) / 1024


def stored_events(api):
    page = api.request("GET", "/api/v1/namespaces/default/events?limit=1")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def wait_for_events(api, at_least):
    """Berth writes its events after its binds, and they are part of the cost."""
    before = None
    while (stored := stored_events(api)) < at_least or stored != before:
        before = stored
        time.sleep(1)


def measure(workload, count, side):
    with contextlib.ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(VOLUME_CONTROLLERS if workload == "local" else ()))
        api, kubeconfig = plane.api, plane.kubeconfig
        if workload == "distant":
            kubeconfig = stack.enter_context(far_away(plane, ROUND_TRIP))
        make_placeholder_namespace(api)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(api.create, backlog(workload, count)))
        (onlooker := Onlooker(api)).start()
        events_before, started = stored_events(api), time.monotonic()
        if side == "Berth":
            flags = [f"--kubeconfig={kubeconfig}", "--leader-elect=false"]
            flags += ["--bind-address=127.0.0.1", f"--port={free_port()}"]
            process = plane.spawn("berth", [*BERTH, "run", *flags])
        else:
            process = plane.start_kube_scheduler("berth", kubeconfig)
        seconds = onlooker.time_of(count) - started
        wait_for_events(api, events_before + count)
        cpu, memory, latencies = cpu_seconds(process.pid), peak_mib(process.pid), []
        for n in range(1, SINGLE_PODS + 1):
            sent = time.monotonic()
            api.create(pod(f"single-{n}", cpu="100m"))
            latencies.append(onlooker.time_of(count + n) - sent)
            time.sleep(0.02)
        if wrong := violations(api):
            raise AssertionError(f"{side} misplaced pods: {wrong[:5]}")
    return {
        "pods a second": count / seconds,
        "CPU ms a pod": 1000 * cpu / count,
        "peak MiB": memory,
        "latency ms": 1000 * statistics.median(latencies),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*SIZES], help=", ".join(SIZES))
    parser.add_argument("--runs", type=int, default=1, help="report the median of so many")
    parser.add_argument("--size", type=int, help="the number of pods")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the result as SVG")
    args, results = parser.parse_args(), {}
    for workload in args.workloads:
        for side in ("kube-scheduler", "Berth"):
            runs = [measure(workload, args.size or SIZES[workload], side) for _ in range(args.runs)]
            medians = {
                name: round(statistics.median(run[name] for run in runs), 2) for name in runs[0]
            }
            results.setdefault(workload, {})[side] = medians
            print(f"{workload:7} {side:15} {json.dumps(medians)}", flush=True)
    if args.chart:
        args.chart.write_text(draw(results))


if __name__ == "__main__":
    main()
