"""The engine alone, with no API server: scale, groups, pods that never fit, and churn."""

import argparse
import gc
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import mean, median_low

import msgspec

from benchmarks.growth import SHAPES
from benchmarks.hopeless import STORIES
from benchmarks.workloads import GROUP_STORIES, MEMBERS, NODES, Fleet, group_members, group_nodes
from scheduler.core.engine import Engine
from scheduler.core.instructions import Evict, RecordEvent
from scheduler.framework.answers import Bind
from scheduler.model import Node, Pod, decode
from scheduler.registry import builtin_kinds, settings_for
from scheduler.testing import manifest, pod
from tests.support.specs import apart

KINDS = builtin_kinds()


class Bench:
    """Plays an API server that agrees to everything."""

    def __init__(self, **rules):
        gc.set_threshold(20_000, 20, 50)  # as berth run does
        self.engine = Engine(settings_for(**rules), Random(0))
        self.engine.advance(time.time())
        self.version = self.bound = self.failures = self.evictions = 0

    def put(self, *manifests):
        for item in manifests:
            self.version += 1
            meta = item["metadata"]
            meta |= {"uid": f"{item['kind']}-{meta['name']}".ljust(36, "-")}
            meta["resourceVersion"] = str(self.version)
            if item["kind"] == "PersistentVolume":
                item["status"] = {"phase": "Available"}
            self.engine.put(decode(KINDS[item["kind"]], msgspec.json.encode(item)))

    def start(self):
        self.engine.start()
        gc.freeze()

    def decide_all(self):
        """CPU seconds for all decisions, and the longest one. Binds are seen as they are made."""
        longest, cpu_before = 0.0, time.process_time()
        while True:
            started = time.perf_counter()  # the CPU's clock costs a system call to read
            if not self.engine.decide():
                return time.process_time() - cpu_before, longest
            longest = max(longest, time.perf_counter() - started)
            for instruction in self.engine.take_instructions():
                if isinstance(instruction, Bind):
                    self.bound += 1
                    changes = {"node_name": instruction.node_name, "version": ""}
                    self.engine.put(msgspec.structs.replace(instruction.pod, **changes))
                elif isinstance(instruction, RecordEvent):
                    self.failures += instruction.reason == "FailedScheduling"
                self.evictions += isinstance(instruction, Evict)

    def populate(self, fleet, pods):
        self.put(*fleet.nodes())
        for index in range(pods):
            self.put(*fleet.pod(index, placed=True))
        self.start()


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def scale(pods, different):
    """The last 5,000 of the pods are decided; the others are running."""
    bench, fleet = Bench(), Fleet(NODES, different)
    bench.populate(fleet, pods - 5000)
    for index in range(pods - 5000, pods):
        bench.put(*fleet.pod(index, placed=False))
    seconds, _ = bench.decide_all()
    return {
        "bound": bench.bound,
        "volumes": len(bench.engine.cluster.handle.storage.volumes),
        "decisions_per_s": 5000 / seconds,
        "us_per_decision": 1e6 * seconds / 5000,
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def unschedulable(count):
    """Pods come and go in two clusters, of which one has pods that never fit, each unlike the rest.

    The clusters take turns, so that a change in the machine's speed touches both alike.
    """
    fleet, clear, crowded = Fleet(NODES, different=False), Bench(), Bench()
    seconds = {clear: 0.0, crowded: 0.0}
    for bench in seconds:
        bench.populate(fleet, 10_000)
    for n in range(count):
        flaws = [
            {"cpu": f"{100_000 + n}m"},
            {"nodeSelector": {"pool": f"p{n}"}},
            {"claims": [f"missing-{n}"]},
            {"requests": {"example.com/gpu": 1}, "affinity": apart(app=f"stuck-{n}")},
        ]
        crowded.put(pod(f"stuck-{n}", **flaws[n % 4]))
    crowded.decide_all()
    parked = crowded.failures
    for first, bench in product(range(10_000, 13_000, 100), seconds):
        started = time.process_time()
        for index in range(first, first + 100):
            bench.put(*fleet.pod(index, placed=False))
            bench.decide_all()
            bench.engine.delete(Pod, fleet.pod_key(index - 10_000))
        seconds[bench] += time.process_time() - started
    retried = crowded.failures - parked
    crowded.put(*fleet.nodes(heartbeat="2030-01-01T00:00:10Z"))
    crowded.decide_all()
    return {
        "parked": parked,
        "us_per_pod": 1e6 * seconds[crowded] / 3000,
        "us_per_pod_without_them": 1e6 * seconds[clear] / 3000,
        "retried": retried,
        "woken_by_heartbeats": crowded.failures - parked - retried,
    }


def group(story):
    bench = Bench()
    bench.put(*group_nodes(story, residents=10))
    bench.start()
    bench.put(*group_members(), manifest("PodGroup", "g", spec={"minMember": MEMBERS}))
    _, longest = bench.decide_all()
    return {"bound": bench.bound, "evictions": bench.evictions, "longest_decision_s": longest}


def growth(name):
    """CPU for one step, on two clusters that take turns."""
    benches, seconds = {}, {}
    for count in (NODES // 10, NODES):
        bench, (cluster, steps) = Bench(), SHAPES[name](count)
        bench.put(*cluster)
        bench.start()
        bench.decide_all()
        benches[count], seconds[count] = (bench, steps), []
    for step, count in product(range(60), benches):
        bench, steps = benches[count]
        made, started = steps(step), time.process_time()
        bench.put(*made)
        bench.decide_all()
        seconds[count].append(time.process_time() - started)
    figures = {f"ms_at_{count}": 1000 * mean(spent[10:]) for count, spent in seconds.items()}
    return figures | {"refused": bench.failures}


def bystander(story):
    """One plain pod starts each second, and one ends: that same pod, or else an older one."""
    figures = {}
    for figure, lag in (("ms_if_it_comes_and_goes", 0), ("ms_if_it_replaces_another", 100)):
        bench, (cluster, hopeless) = Bench(enabled_rules=["make-way"]), STORIES[story](500)
        bench.put(*cluster, *(pod(f"b{n}", cpu="10m", node=f"n{2 * n + 1}") for n in range(lag)))
        bench.put(*(item for n in range(2000) for item in hopeless(n)))
        bench.start()
        bench.decide_all()
        engine, started = bench.engine, time.process_time()
        for step in range(100):
            engine.advance(engine.cluster.now + 1)
            bench.put(pod(f"b{step + lag}", cpu="10m"))
            bench.decide_all()
            engine.delete(Pod, f"default/b{step}")
            bench.decide_all()
        figures[figure] = (time.process_time() - started) * 10
    return figures | {"bound": bench.bound}


def annotations(count):
    """Another scheduler's pods, each with kubectl's copy of its manifest."""
    bench = Bench()
    bench.put(*Fleet(500, different=False).nodes())
    before = resident_mib()
    for n in range(count):
        applied = json.dumps(
            [{"name": f"SETTING_{k}", "value": f"{n}-{k * 7919}"} for k in range(600)]
        )
        kept = {"kubectl.kubernetes.io/last-applied-configuration": applied}
        bench.put(pod(f"p{n}", node=f"n{n % 500}", annotations=kept, schedulerName="other"))
    return {"mib_added": resident_mib() - before}


def churn(pods):
    """Ever new names, labels, shapes, volumes and nodes, with 5,000 pods alive at a time."""
    bench, fleet, sizes = Bench(), Fleet(500, different=True), []
    bench.populate(fleet, 0)
    engine, alive, nodes = bench.engine, {}, [f"n{n}" for n in range(500)]
    for index in range(pods):
        alive[index] = fleet.pod(index, placed=False)
        bench.put(*alive[index])
        bench.decide_all()
        for item in alive.pop(index - 5000, ()):
            meta = item["metadata"]
            engine.delete(
                KINDS[item["kind"]], "/".join(filter(None, (meta.get("namespace"), meta["name"])))
            )
        if index % 40 == 0:
            engine.delete(Node, nodes.pop(0))
            fresh = fleet.node(500 + index // 40)
            fresh["metadata"]["labels"][f"example.com/batch-{index}"] = str(index)
            nodes.append(fresh["metadata"]["name"])
            bench.put(fresh)
            engine.advance(engine.cluster.now + 1)
        if (index + 1) % (pods // 4) == 0:
            sizes.append(round(resident_mib()))
    return {"bound": bench.bound, "nodes_replaced": pods // 40, "mib_after_each_quarter": sizes}


CASES = {
    "scale: 15,000 replicas": lambda: scale(15_000, False),
    "scale: 150,000 replicas": lambda: scale(150_000, False),
    "scale: 15,000 all different": lambda: scale(15_000, True),
    "scale: 150,000 all different": lambda: scale(150_000, True),
    "unschedulable: 10,000": lambda: unschedulable(10_000),
    **{f"group: {story}": lambda story=story: group(story) for story in GROUP_STORIES},
    **{f"growth: {name}": lambda name=name: growth(name) for name in SHAPES},
    **{f"2,000 hopeless: {name}": lambda name=name: bystander(name) for name in STORIES},
    "annotations: 10,000 of 30 kB": lambda: annotations(10_000),
    "churn: 200,000 pods": lambda: churn(200_000),
}


def run_alone(name):
    """In a process of its own, so that the memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run, name).result()


def run(name):
    return CASES[name]()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the cases whose name has these")
    parser.add_argument("--runs", type=int, default=1, help="report the median of this many")
    args = parser.parse_args()
    runs = {name: [] for name in CASES if args.words in name}
    for _, name in product(range(args.runs), runs):
        runs[name].append(run_alone(name))
        if len(runs[name]) == args.runs:
            medians = {key: median_low(each[key] for each in runs[name]) for key in runs[name][0]}
            figures = {k: round(v, 2) if isinstance(v, float) else v for k, v in medians.items()}
            print(f"{name:62} {json.dumps(figures)}", flush=True)


if __name__ == "__main__":
    main()
