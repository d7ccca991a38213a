"""What `berth federate` costs for each binding, and what it does once the hub has settled.

Each size gets a new hub with three pull-mode clusters. Exits 1 if a target is missed.
"""

import argparse
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console
from rich.table import Table

from scheduler.demo.hub import binding, cluster, definitions, deployment, install, policy
from scheduler.federation.rules.objects import version_of
from scheduler.sandbox import BERTH, ControlPlane, free_port, wait_for

MEMBERS = ("a", "b", "c")
SELECTED = 10
QUIET_SECONDS = 15  # longer than a watch lasts, so that resuming one is part of it
MOST_GROWTH = 1.5


class Result(NamedTuple):
    bindings: int
    wall: float  # seconds for each binding
    cpu: float
    memory: float
    settled_writes: int
    policy_syncs: int
    policy_works: int


class Controller:
    def __init__(self, hub: ControlPlane) -> None:
        port = free_port()
        self._url = f"http://127.0.0.1:{port}/metrics"
        flags = ["--leader-elect=false", "--bind-address=127.0.0.1", f"--port={port}"]
        process = hub.spawn("berth", [*BERTH, "federate", f"--kubeconfig={hub.kubeconfig}", *flags])
        wait_for(lambda: "Federating" in process.log, "Berth to start")

    def metric(self, name: str) -> float:
        with urllib.request.urlopen(self._url) as reply:
            families = list(text_string_to_metric_families(reply.read().decode()))
        return sum(it.value for family in families for it in family.samples if it.name == name)

    def writes(self) -> int:
        return int(self.metric("berth_federation_writes_total"))

    def settle(self) -> float:
        """Wait until nothing is queued or written for a second, and say when that began."""
        writes, since = -1, time.monotonic()
        while time.monotonic() - since < 1:
            if (now := self.writes()) != writes or self.metric("berth_federation_queue_depth"):
                writes, since = now, time.monotonic()
            time.sleep(0.2)
        return since


def versions(hub: ControlPlane, *kinds: str) -> set[str]:
    return {version_of(item) for kind in kinds for item in hub.api.items(kind)}


def measure(size: int) -> Result:
    with ControlPlane(controllers=()) as hub, ThreadPoolExecutor(4) as threads:
        api = hub.api
        install(api, definitions())
        api.create(*map(cluster, MEMBERS))
        templates = [deployment(f"app-{number}") for number in range(size)]
        for template in templates[:SELECTED]:
            template["metadata"]["labels"]["tier"] = "chosen"
        list(threads.map(api.create, templates))
        berth = Controller(hub)
        time.sleep(5)  # the server delays every creation of a kind that is younger than this

        divided = {"replicas": 6, "placement": {"replicaScheduling": {}}}
        started, cpu = time.monotonic(), berth.metric("process_cpu_seconds_total")
        list(threads.map(api.create, (binding(it, *MEMBERS, **divided) for it in templates)))
        wall = berth.settle() - started
        cpu = berth.metric("process_cpu_seconds_total") - cpu
        works = versions(hub, "Work")
        if len(works) != size * len(MEMBERS):
            sys.exit(f"{size} bindings came to rest with {len(works)} Works")

        writes, others = berth.writes(), versions(hub, "ResourceBinding", "Event")
        time.sleep(QUIET_SECONDS)
        changed = versions(hub, "ResourceBinding", "Event", "Work") - others - works
        settled_writes = max(berth.writes() - writes, len(changed))

        syncs = berth.metric("berth_federation_syncs_total")
        chosen = {"matchLabels": {"tier": "chosen"}}
        selector = {"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": chosen}
        retag = {"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "2"}]}
        api.create(policy("retag", resourceSelectors=[selector], overriders=retag))
        berth.settle()
        return Result(
            size,
            wall / size,
            cpu / size,
            berth.metric("process_resident_memory_bytes"),
            settled_writes,
            int(berth.metric("berth_federation_syncs_total") - syncs),
            len(versions(hub, "Work") - works),
        )


def misses(results: list[Result]) -> list[str]:
    first, found = results[0], []
    for it in results:
        if it.cpu > MOST_GROWTH * first.cpu or it.wall > MOST_GROWTH * first.wall:
            found.append(f"a binding of {it.bindings} costs over {MOST_GROWTH} times as much")
        if it.settled_writes:
            found.append(f"a settled hub of {it.bindings} was written to")
        # A sync that writes Works is followed by one that sees them.
        if it.policy_syncs > 2 * SELECTED or it.policy_works != SELECTED * len(MEMBERS):
            found.append(f"among {it.bindings}, a policy did not sync just what it selects")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 1000], metavar="BINDINGS")
    sizes = parser.parse_args().sizes
    if min(sizes) < SELECTED:
        parser.error(f"the policy selects {SELECTED} bindings, so there must be as many")
    console, results = Console(), []
    for size in sizes:
        console.print(f"Measuring {size} bindings")
        results.append(measure(size))
    table = Table("bindings", "ms each", "CPU ms each", "MiB", "writes at rest", box=None)
    table.add_column(f"syncs for a policy of {SELECTED}")
    for it in results:
        figures = (f"{it.wall * 1000:.1f}", f"{it.cpu * 1000:.1f}", int(it.memory / 2**20))
        table.add_row(*map(str, (it.bindings, *figures, it.settled_writes, it.policy_syncs)))
    console.print(table)
    sys.exit("\n".join(misses(results)) or 0)


if __name__ == "__main__":
    main()
