"""How long the commands that only read take on a large cluster, and on a tenth of it."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.dumps import PODS_PER_NODE, cluster, full_cluster, hopeless_cluster

# Each with a part of the answer that it must give.
QUESTIONS = {
    "audit": "default/stuck is pending",
    "drain-plan --all": "wave(s)\n",
    "explain stuck": "more CPU on node-",
    "capacity deployment/team-0/app-2": "more replica(s)",
    "simulate --restart daemonset/kube-system/agent-0": "pod(s) would run",
    "simulate --lose-zone a": "its volume",
}
# Those that are apt to grow faster than the cluster.
HARD_CASES = {
    "full.json": (full_cluster, "simulate --lose-zone a --add-nodes-like node-1", "After adding"),
    "hopeless.json": (hopeless_cluster, "audit", "is pending and would stay so"),
}


def write_dump(path, items):
    """As kubectl would, and an object at a time: a child's peak memory starts from our own."""
    is_json = path.suffix == ".json"
    with open(path, "w") as file:
        file.write(
            '{"apiVersion": "v1", "kind": "List", "items": ['
            if is_json
            else "apiVersion: v1\nitems:\n"
        )
        for index, item in enumerate(items):
            if is_json:
                file.write(",\n" * bool(index) + json.dumps(item, indent=4))
            else:
                file.write(yaml.dump([json.loads(json.dumps(item))], Dumper=yaml.CSafeDumper))
        file.write("]}\n" if is_json else "kind: List\n")


def run_once(words, file, expected, checkout=None):
    """Seconds, seconds of CPU, and MiB at the peak."""
    started = time.perf_counter()
    python = checkout.resolve() / ".venv/bin/python" if checkout else sys.executable
    command = [python, "-m", "scheduler", *words, "-f", file.name]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=file.parent)
    answer = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if expected not in answer or os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"berth {' '.join(words)} gave an unexpected answer:\n{answer[:2000]}")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(question, expected, files, runs):
    """`files` are by checkout. They take turns, so that a busy host slows all alike."""
    results = {checkout: [] for checkout in files}
    for _ in range(runs):
        for checkout, file in files.items():
            results[checkout].append(run_once(question.split(), file, expected, checkout))
    medians = {
        checkout: list(map(statistics.median, zip(*each, strict=True)))
        for checkout, each in results.items()
    }
    for checkout, (seconds, cpu, peak) in medians.items():
        file, ours = files[checkout], medians[None]
        ratios = f"; this is {seconds / ours[0]:.2f} times as fast, {cpu / ours[1]:.2f} by CPU"
        print(
            f"{f'  {checkout}' if checkout else question:50} {file.name:14}"
            f" {file.stat().st_size / 2**20:4.0f} MiB {seconds:6.1f} s {cpu:6.1f} s of CPU"
            f" {peak:5.0f} MiB at peak{ratios if checkout else ''}",
            flush=True,
        )
    return medians[None]


def time_questions(nodes, folder, args):
    print(f"{nodes:,} nodes and {nodes * PODS_PER_NODE:,} pods", flush=True)
    dumps = [folder / "dump.json", *[folder / "dump.yaml"] * args.yaml]
    for dump in dumps:
        write_dump(dump, cluster(nodes, args.replicas, args.cpu))
    snapshots = {None: folder / "snapshot.json"}
    measure("snapshot snapshot.json", "", {None: dumps[0]}, 1)
    if args.beside:  # which reads a snapshot of its own
        snapshots[args.beside] = folder / "theirs.json"
        run_once(["snapshot", "theirs.json"], dumps[0], "", args.beside)
    asked = [(question, snapshots) for question in QUESTIONS]
    asked += [("explain stuck", dict.fromkeys(snapshots, dump)) for dump in dumps]
    for question, files in asked:
        if re.search(args.k, f"{question} {files[None].name}"):
            measure(question, QUESTIONS[question], files, args.runs)


def time_growth(folders, args):
    for name, (make, question, expected) in HARD_CASES.items():
        taken = []
        for nodes, folder in folders.items() if re.search(args.k, f"{question} {name}") else ():
            write_dump(folder / name, make(nodes))
            taken.append(measure(question, expected, {None: folder / name}, args.runs))
        if len(taken) > 1:
            wall, cpu, _ = (large / small for small, large in zip(taken[0], taken[-1], strict=True))
            print(f"  the largest takes {wall:.1f} times as long as the smallest, {cpu:.1f} by CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--replicas", type=int, default=10, help="of each workload")
    parser.add_argument("--cpu", type=int, default=20, help="of a node, whose pods ask for 13")
    parser.add_argument("--runs", type=int, default=1, help="report the median of so many")
    parser.add_argument("--yaml", action="store_true", help="also read a dump in YAML")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the files")
    parser.add_argument("--beside", type=Path, help="another version's checkout, with its .venv")
    parser.add_argument("--hard", action="store_true", help="time the hard cases instead")
    parser.add_argument("-k", default="", help="a regular expression for 'QUESTION FILE'")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {nodes: Path(args.keep or scratch, str(nodes)) for nodes in args.nodes}
        for nodes, folder in folders.items():
            folder.mkdir(parents=True, exist_ok=True)
            if not args.hard:
                time_questions(nodes, folder, args)
        if args.hard:
            time_growth(folders, args)


if __name__ == "__main__":
    main()
