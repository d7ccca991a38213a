"""`berth demo`, as a newcomer runs it."""

import re
import subprocess
from pathlib import Path

import pytest

from scheduler.sandbox import BERTH, ProcessGroup
from tests.support import wait_for


@pytest.mark.cluster
def test_the_demo_places_pods_by_their_disks_and_leaves_nothing_behind():
    with ProcessGroup() as group:
        demo = group.spawn("demo", [*BERTH, "demo", "--keep"])
        wait_for(lambda: "kubectl get" in demo.log or not demo.running, "the demo", timeout=300)
        assert demo.running, demo.log
        under_peer, _, under_berth = demo.log.partition("with Berth:")
        assert "is stranded" in under_peer
        assert len(re.findall(r"^db-(\d) +node-\1 +Running +yes", under_berth, re.MULTILINE)) == 3
        rows = re.findall(r"^(db-\d|archive) +(\w)-\d +(\w) +\S+ +(\w) *$", demo.log, re.MULTILINE)
        assert len(rows) == 4, demo.log
        assert all(len(set(zones)) == 1 for _, *zones in rows)
        assert "reports waits: 0/6 nodes are available" in demo.log
        assert "uncordon c-2" in demo.log.partition("still running")[0].lower()

        folder = Path(re.search(r"KUBECONFIG=(.*)", demo.log)[1]).parent
        assert demo.terminate() == 0
        assert not folder.exists()
        assert str(folder) not in subprocess.check_output(
            ["ps", "-A", "-ww", "-o", "args"], text=True
        )


@pytest.mark.cluster
def test_the_upgrade_keeps_the_databases_majority():
    done = subprocess.run([*BERTH, "demo", "upgrade"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"node-\d is done", done.stdout)) == 4
    assert "db: never fewer than 2 of 3 ready, and now 3" in done.stdout


def test_a_folder_without_the_binaries_is_named(tmp_path):
    done = subprocess.run([*BERTH, "demo", "--binaries", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr == f"berth: {tmp_path} has no executable file called etcd\n"
