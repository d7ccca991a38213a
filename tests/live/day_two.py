"""What happens on day two, in three pools of nodes, for a storm to disturb."""

from itertools import count

from scheduler.memory.builders import DRIVER
from scheduler.memory.device_builders import claim_template, device_class, resource_slice
from scheduler.sandbox import wait_for
from scheduler.testing import claim, node, pod, storage_class
from tests.live.watching import priority_class
from tests.support import pod_groups, specs
from tests.support.devices import has_devices
from tests.support.workloads import controller, disk

PATIENCE = 180  # a bind that got no reply may keep its room for 65 s
GRACE = {"terminationGracePeriodSeconds": 30}
API_REPLICAS, API_AVAILABLE = 6, 4


def workload(kind, name, replicas, pool, cpu, **fields):
    made = controller("StatefulSet", name, replicas) | {"kind": kind}
    del made["metadata"]["uid"]
    spec = pod(name, cpu=cpu, nodeSelector={"pool": pool}, **GRACE, **fields)["spec"]
    made["spec"]["template"]["spec"] = spec
    if kind == "StatefulSet":
        data = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
        made["spec"] |= {"serviceName": name, "volumeClaimTemplates": [data]}
    return made


def is_running(item):
    return item["status"]["phase"] == "Running" and "deletionTimestamp" not in item["metadata"]


class Pool:
    def __init__(self, api):
        self.api, self._revisions = api, count(1)

    def pods(self, app):
        return self.api.items("Pod", labelSelector=f"app={app}")

    def wait_for(self, app, replicas):
        wait_for(lambda: sum(map(is_running, self.pods(app))) == replicas, app, timeout=PATIENCE)

    def add_database(self, name, cpu):
        for n in range(3):
            self.api.create(node(f"{name}-{n}", labels={"pool": name}))
            self.api.create(*disk(f"data-{name}-{n}", node=f"{name}-{n}"))
        self.api.create(workload("StatefulSet", name, 3, name, cpu))
        self.wait_for(name, 3)

    def roll(self, name, cpu):
        """Returns a test of whether it is over."""
        mark = {"example.com/revision": str(next(self._revisions))}
        spec = {"containers": pod(name, cpu=cpu)["spec"]["containers"]}
        template = {"metadata": {"annotations": mark}, "spec": spec}
        self.api.patch("StatefulSet", name, {"spec": {"template": template}})

        def is_new(item):
            return is_running(item) and item["metadata"].get("annotations") == mark

        return lambda: sum(map(is_new, self.pods(name))) == 3


class Restarts(Pool):
    """Full nodes, and pods that wait for room: only a kept place brings a replica back."""

    def __init__(self, api):
        super().__init__(api)
        self.kills = 0
        self.add_database("db", cpu=2)
        api.create(workload("Deployment", "web", 6, "db", cpu=2))
        self.wait_for("web", 3)

    def play(self):
        is_over = self.roll("db", cpu=2)
        wait_for(lambda: is_over() or self._has_intruder(), "the restart", timeout=PATIENCE)
        assert is_over(), "a replica lost its place"

    def _has_intruder(self):
        return sum("nodeName" in each["spec"] for each in self.pods("web")) > 3


class Growth(Pool):
    """A broker asks for more, and its neighbours must make way within their budget."""

    def __init__(self, api):
        super().__init__(api)
        self.add_database("broker", cpu=2)
        api.create(node("spare", cpu=8, labels={"pool": "broker"}))
        wish = {"weight": 100, "preference": {"matchExpressions": [specs.need("liked", "Exists")]}}
        likes = {"nodeAffinity": {specs.PREFERRED: [wish]}}
        self._like("broker-0", "broker-1", "broker-2")
        api.create(workload("Deployment", "api", API_REPLICAS, "broker", cpu=1, affinity=likes))
        self.wait_for("api", API_REPLICAS)
        spec = {"selector": {"matchLabels": {"app": "api"}}, "minAvailable": API_AVAILABLE}
        api.create({"kind": "PodDisruptionBudget", "metadata": {"name": "api"}, "spec": spec})

    def play(self):
        self._like("spare")
        for cpu in (4, 2):
            wait_for(self.roll("broker", cpu), f"the broker with {cpu} CPUs", timeout=PATIENCE)
        self._like("broker-0", "broker-1", "broker-2")
        for each in self.pods("api"):
            wait_for(lambda name=each["metadata"]["name"]: self._evict(name), timeout=PATIENCE)
        self.wait_for("api", API_REPLICAS)

    def _evict(self, name):
        with self.api.unless(429):
            with self.api.unless(404):
                self.api.evict(name)
            return True
        return False

    def _like(self, *names):
        for name in ("broker-0", "broker-1", "broker-2", "spare"):
            labels = {"liked": "yes" if name in names else None}
            self.api.patch("Node", name, {"metadata": {"labels": labels}})


class Training(Pool):
    """A group that needs new volumes and every device preempts a crowd of small pods."""

    def __init__(self, api):
        super().__init__(api)
        pod_groups.install(api)
        api.create(priority_class("high", 9), storage_class("csi", provisioner=DRIVER))
        self._devices = {"claim_templates": ["gpu"]} if has_devices(api) else {}
        if self._devices:
            api.create(device_class("gpu"), claim_template("gpu"))
        for name in ("gpu-0", "gpu-1", "gpu-2"):
            api.create(node(name, cpu=4, labels={"pool": "gpu"}))
            api.create(*[resource_slice(name, 2, node=name)] * bool(self._devices))
        api.create(workload("Deployment", "batch", 48, "gpu", cpu="250m"))

    def play(self):
        self.wait_for("batch", 48)
        group = f"job-{next(self._revisions)}"
        fields = {"cpu": 1.5, "priorityClassName": "high", "nodeSelector": {"pool": "gpu"}}
        names = [f"{group}-{n}" for n in range(6)]
        self.api.create(specs.pod_group(group, len(names)))
        for name in names:
            member = specs.member(
                name, group, {"app": "job"}, claims=[name], **fields, **GRACE, **self._devices
            )
            self.api.create(claim(name, storage_class="csi"), member)
        self.wait_for("job", len(names))
        for name in names:
            self.api.delete("Pod", name, grace=30)
        wait_for(lambda: not self.pods("job"), "the job to end")
        self.api.delete("PodGroup", group)
