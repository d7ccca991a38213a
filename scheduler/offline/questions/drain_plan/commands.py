"""A plan as the kubectl commands that carry it out."""

import shlex
from collections.abc import Iterator, Sequence

from scheduler.errors import printable
from scheduler.offline.questions.drain_plan import DrainPlan

# kubectl refuses a node that has either of these without being told.
_DRAIN_FLAGS = ("--ignore-daemonsets", "--delete-emptydir-data")


def script(plan: DrainPlan, kubectl: Sequence[str], force: bool) -> Iterator[str]:
    """`kubectl` is the program with the flags that choose the cluster."""

    def command(verb: str, nodes: Sequence[str], *flags: str) -> str:
        return shlex.join([*kubectl, verb, *flags, *(f"node/{printable(name)}" for name in nodes)])

    yield "#!/bin/sh"
    yield "set -e"
    yield "# Put your own work in this function. It gets the nodes of one wave, drained."
    yield 'upgrade() { printf "Upgrade %s, then press Enter " "$*"; read -r _ </dev/tty; }'
    for entry in plan.blocked:
        yield printable(f"# Left out: {entry.node}, because {entry.message}")
    for number, wave in enumerate(plan.waves, 1):
        yield f"\n# Wave {number} of {len(plan.waves)}"
        yield command("drain", wave.nodes, *_DRAIN_FLAGS, *["--force"] * force)
        yield shlex.join(["upgrade", *map(printable, wave.nodes)])
        yield command("wait", wave.nodes, "--for=condition=Ready", "--timeout=1h")
        if returning := sorted(set(wave.nodes) - set(wave.stay_cordoned)):
            yield command("uncordon", returning)
