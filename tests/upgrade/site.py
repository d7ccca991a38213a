"""A cluster to upgrade, and `berth drain` with a program that notes the nodes that it gets."""

import json

from scheduler.sandbox import BERTH, ProcessGroup
from scheduler.testing import claim, node, volume
from scheduler.upgrade.lock import LEASE
from scheduler.upgrade.marks import ANNOTATION
from tests.offline.clusters import workload
from tests.support import wait_for

ON_PEER = {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30}


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


class Site(ProcessGroup):
    def __init__(self, plane, kubelet, folder):
        super().__init__()
        self.plane, self.api, self.kubelet = plane, plane.api, kubelet
        self.program, self._log, self.gate = folder / "an upgrade", folder / "log", folder / "gate"
        self._log.touch()
        self.replicas, self.runs = {}, []

    def close(self):
        self.gate.touch()
        print(*(run.log for run in self.runs), sep="\n--- the next run ---\n")
        super().close()

    def add_nodes(self, *names, **fields):
        self.api.create(*(node(name, zone=name[0], **fields) for name in names))

    def add(self, kind, name, replicas, disks=(), labels=None, spec=None, **pod_fields):
        """Each of `disks` says where that replica's is, as `volume` takes it."""
        for number, where in enumerate(disks):
            disk = f"data-{name}-{number}"
            self.api.create(volume(disk, **where), claim(disk, volume=disk))
        spec = {"template": {"metadata": {"labels": labels or {}}}, **(spec or {})}
        disk = "" if disks else None
        self.api.create(
            workload(kind, name, replicas, disk=disk, spec=spec, **ON_PEER | pod_fields)
        )
        self.replicas[name] = replicas

    def database(self, homes=("a0", "b0", "c0")):
        """With a replica on each of these new nodes' local disks, and no budget."""
        self.add_nodes(*homes)
        self.add("StatefulSet", "db", len(homes), [{"node": name} for name in homes])
        self.wait_until_ready()

    def is_all_ready(self):
        apps = [p["metadata"].get("labels", {}).get("app") for p in self.pods() if is_ready(p)]
        return all(apps.count(app) == count for app, count in self.replicas.items())

    def wait_until_ready(self):
        wait_for(self.is_all_ready, "the pods to be ready", timeout=60)

    def pods(self, **query):
        return self.api.items("Pod", "default", **query)

    def set_ready(self, kind, name, is_ready, uid=None):
        status = {"conditions": [{"type": "Ready", "status": str(is_ready)}]}
        patch = {"status": status} | ({"metadata": {"uid": uid}} if uid else {})
        self.api.patch(kind, name, patch, subresource="status")

    def command(self, *flags, work="", kubeconfig=None):
        """`work` is a line of shell. With "pause" it lasts until `gate` exists."""
        pause = f"pause() {{ until [ -e '{self.gate}' ]; do sleep 0.05; done; }}"
        draft = self.program.with_name("draft")  # an earlier run's may still be running
        draft.write_text(f"#!/bin/sh\n{pause}\necho \"$1\" >> '{self._log}'\n{work}\n")
        draft.chmod(0o755)
        draft.replace(self.program)
        return [*BERTH, "drain", f"--kubeconfig={kubeconfig or self.plane.kubeconfig}", *flags]

    def drain(self, *flags, **options):
        words = self.command("--yes", f"--exec={self.program}", *flags, **options)
        self.runs.append(self.spawn("drain", words))
        return self.runs[-1]

    def status_of(self, run, timeout=60):
        return run.popen.wait(timeout)

    def kill(self, run):
        """And spares the next run the wait for its lock."""
        run.kill()
        with self.api.unless(404):
            self.api.patch("Lease", LEASE.name, {"spec": {"holderIdentity": ""}}, LEASE.namespace)

    def worked_on(self):
        return self._log.read_text().split()

    def cordoned(self):
        nodes = self.api.items("Node")
        return [each["metadata"]["name"] for each in nodes if each["spec"].get("unschedulable")]

    def steps(self):
        found = (each["metadata"] for each in self.api.items("Node"))
        marks = {each["name"]: each.get("annotations", {}).get(ANNOTATION) for each in found}
        return {name: json.loads(mark)["step"] for name, mark in marks.items() if mark}


def events_of(run, kind):
    events = [json.loads(line) for line in run.log.splitlines() if line.startswith("{")]
    return [event for event in events if event["event"] == kind]
