"""`simulate` beside Kubernetes' own controllers and admission, on small random clusters.

Each seed has a namespace and nodes of its own, so that one control plane plays many at once. Before
each change the cluster is dumped as it really is, so later changes start from stalled rollouts and
pending pods. BERTH_SEEDS says how many seeds are played, and BERTH_SEED which is the first.
"""

import json
import os
import time
from collections import Counter, defaultdict
from functools import cache
from random import Random

import pytest

from scheduler.memory.server import merged
from scheduler.model import Pod
from scheduler.model.node import UNREACHABLE
from scheduler.offline.progress import progress_display
from scheduler.offline.questions.simulate import Play, Scenario
from scheduler.offline.reading import Sources, load
from scheduler.offline.simulation.simulator import Simulation
from scheduler.registry import settings_for
from scheduler.sandbox import (
    BERTH,
    VOLUME_CONTROLLERS,
    WORKLOAD_CONTROLLERS,
    ApiError,
    ControlPlane,
    Kubelet,
    Provisioner,
    free_port,
)
from scheduler.sandbox.stand_in import StandIn
from scheduler.testing import node, storage_class
from tests.offline.clusters import ZONAL, budget, limit_range, quota, workload

FIRST = int(os.environ.get("BERTH_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("BERTH_SEEDS", "6")))
MORE_CONTROLLERS = ("daemonset-controller", "resourcequota-controller", "taint-eviction-controller")
OWNERS = ("DaemonSet", "ReplicaSet", "StatefulSet")
KINDS = (*OWNERS, "Deployment", "Node", "Pod", "PersistentVolume", "PersistentVolumeClaim")
KINDS += ("LimitRange", "PodDisruptionBudget", "ResourceQuota", "StorageClass")
LOCAL = storage_class("local", provisioner="csi.example.com", parameters={"scope": "node"})
QUIET = 0.8  # seconds without a write, after which the controllers are taken to be done
LOST = set()  # the UIDs of the pods that are unready only because their node is
QUOTAS = {}  # by namespace
PATIENCE = 6  # how often they are given more time before a difference counts


class Story:
    """One workload, and what happens to it. Its steps yield when the cluster must settle.

    A node has room for one or two of its pods, whatever their version, or for none. So which pods
    run does not hang on how the scheduler breaks a tie, or on which of two pods it sees first.
    """

    def __init__(self, seed, api, folder):
        self.name, self.api, self.folder = f"s{seed}", api, folder
        self.random = random = Random(seed)
        self.kind = random.choice(["StatefulSet"] * 3 + ["Deployment"] * 2 + ["DaemonSet"])
        self.nodes = [f"{self.name}-n{number}" for number in range(random.randint(2, 4))]
        self.cpu, self.version = random.choice([2, 3]), 1
        self.disk = random.choice([None, "zonal", "local"]) if self.kind == "StatefulSet" else None
        self.wanted = self._workload()
        self.log, self.differences, self.compared = [], [], Counter()
        self.items = None  # of a kind, in the whole cluster as it last settled

    def play(self):
        random, api = self.random, self.api
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}})
        for number, name in enumerate(self.nodes):
            api.create(node(name, zone=f"{self.name}-{number % 2}", labels={"seed": self.name}))
        api.create(self.wanted)
        self.log.append([self.cpu, self.disk, self.nodes, self.wanted["spec"] | {"template": ""}])
        if self.kind != "DaemonSet" and random.random() < 0.5:
            field = random.choice(["minAvailable", "maxUnavailable"])
            api.create(self._own(budget("app", **{field: random.choice([1, 2, "50%"])})))
        yield
        self._mishaps()
        yield
        for _ in range(2):
            yield from random.choice([self._apply] * 4 + [self._restart, self._drain])()
        yield from random.choice([self._lose, self._lose, self._drain])()

    def _workload(self):
        random, spec = self.random, {}
        if self.kind == "StatefulSet":
            spec["podManagementPolicy"] = random.choice(["OrderedReady", "Parallel"])
        else:
            limits = random.choice([(1, 0), (0, 1), (0, 2), ("50%", 0)])
            limits = dict(zip(["maxSurge", "maxUnavailable"], limits, strict=True))
            policy = {"type": "RollingUpdate", "rollingUpdate": limits}
            if self.kind == "DaemonSet":
                spec["updateStrategy"] = policy
            else:
                spec["strategy"] = random.choice([policy, policy, {}, {"type": "Recreate"}])
        patience = random.choice([{"tolerationSeconds": 0}] * 4 + [{}])
        toleration = {"key": UNREACHABLE.key, "operator": "Exists", "effect": "NoExecute"}
        made = workload(
            self.kind,
            "app",
            None if self.kind == "DaemonSet" else random.randint(1, 4),
            spec=spec,
            disk=self.disk,
            cpu=self.cpu,
            nodeSelector={"seed": self.name},
            tolerations=[toleration | patience],
            terminationGracePeriodSeconds=1,
        )
        return self._own(merged(made, {"spec": {"template": _of_version(1)}}))

    def _mishaps(self):
        random, running = self.random, [p for p in self._pods() if p["spec"].get("nodeName")]
        if running and random.random() < 0.35:
            name = random.choice(sorted(pod["metadata"]["name"] for pod in running))
            ill = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
            self.api.patch("Pod", name, ill, self.name, "status")
            self.log.append(f"{name} is unready")
        if random.random() < 0.35:
            count = len(running) + random.randint(0, 1)
            rules = [quota({"pods": str(count)}), quota({"requests.cpu": str(count * self.cpu)})]
            rules += [quota({"persistentvolumeclaims": str(count)})] * bool(self.disk)
            rule = random.choice([*rules, limit_range("Container", max={"cpu": "4"})])
            self.api.create(self._own({**rule, "status": None}))
            self.log.append(rule["spec"])
            QUOTAS[self.name] = rule["spec"].get("hard", {})

    def _apply(self):
        random, spec = self.random, {}
        if self.kind != "DaemonSet" and random.random() < 0.5:
            spec["replicas"] = random.randint(0, 5)
        if not spec or random.random() < 0.5:
            self.version += 1
            (container,) = self.wanted["spec"]["template"]["spec"]["containers"]
            size = {"requests": {"cpu": str(random.choice([self.cpu] * 3 + [5]))}}
            containers = {"spec": {"containers": [container | {"resources": size}]}}
            spec["template"] = _of_version(self.version) | containers
        if self.kind == "StatefulSet" and random.random() < 0.3:
            spec["updateStrategy"] = {"rollingUpdate": {"partition": random.randint(0, 3)}}
        if random.random() < 0.08:
            spec["selector"] = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
        changed = merged(self.wanted, {"spec": spec})
        forecast, outcome = self._simulate(f"apply {spec}", Scenario(), changed)
        try:
            self.api.patch(self.kind, "app", changed, self.name)
            self.wanted = changed
        except ApiError as error:
            assert error.status == 422
        self._expect("refused", bool(forecast.refused), self.wanted is not changed)
        yield from self._compare("apply", outcome)

    def _restart(self):
        _, outcome = self._simulate("restart", Scenario(restarts=[f"{self.kind}/{self.name}/app"]))
        now = {"annotations": {"kubectl.kubernetes.io/restartedAt": str(time.time())}}
        self.api.patch(self.kind, "app", {"spec": {"template": {"metadata": now}}}, self.name)
        yield from self._compare("restart", outcome)

    def _drain(self):
        name = self.random.choice(self.nodes)
        forecast, outcome = self._simulate(f"drain {name}", Scenario(drained_nodes=[name]))
        self.api.patch("Node", name, {"spec": {"unschedulable": True}})
        there = [p["metadata"]["name"] for p in self._pods() if p["spec"].get("nodeName") == name]
        first = [fate.pod.partition("/")[2] for fate in forecast.pods if fate.was_on == name]
        left = [] if self.kind == "DaemonSet" else list(dict.fromkeys([*first, *there]))
        while gone := next(filter(self._evicts, left), None):
            left.remove(gone)
            yield
        self._expect("blocked", bool(forecast.blocked), bool(left))
        yield from self._compare("drain", outcome)

    def _lose(self):
        """The node lifecycle controller would take a minute to do this."""
        name = self.random.choice(self.nodes)
        _, outcome = self._simulate(f"lose {name}", Scenario(lost_nodes=[name]))
        silent = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        taints = [{"key": UNREACHABLE.key, "effect": each} for each in ("NoSchedule", "NoExecute")]
        for pod in (p for p in self._pods() if p["spec"].get("nodeName") == name):
            self.api.patch("Pod", pod["metadata"]["name"], silent, self.name, "status")
            LOST.add(pod["metadata"]["uid"])
        self.api.patch("Node", name, {"spec": {"taints": taints}})
        yield from self._compare("lose", outcome, but_on=name)

    def _evicts(self, name):
        with self.api.unless(429):
            with self.api.unless(404):
                self.api.evict(name, self.name)
            return True
        return False

    def _simulate(self, what, scenario, *applied):
        self.log.append(what)
        self._before = {pod["metadata"]["uid"] for pod in self._pods()}
        lists = [{"kind": f"{k}List", "apiVersion": v, "items": i} for k, v, i in self._dump()]
        files = []
        for name, content in filter(lambda pair: pair[1], [("dump", lists), ("new", applied)]):
            files.append(self.folder / f"{self.name}-{len(self.log)}-{name}.json")
            files[-1].write_text(json.dumps(content))
        settings, progress = settings_for(), progress_display()
        inventory = load(Sources(list(map(str, files))), settings, progress)
        simulation = Simulation(inventory, settings)
        forecast = Play(simulation, scenario, progress).forecast()
        running = (pod for pod in inventory.all(Pod) if simulation.node_of(pod.key))
        return forecast, self._outcome(map(inventory.manifest, running))

    def _compare(self, step, foreseen, but_on=None):
        for _ in range(PATIENCE):
            yield
            running = (p for p in self._pods() if p["spec"].get("nodeName") not in (None, but_on))
            if (real := self._outcome(running)) == foreseen:
                break
        self._expect(step, foreseen, real)

    def _expect(self, what, foreseen, real):
        self.compared[what] += 1
        if foreseen != real:
            story = "\n  ".join(map(str, self.log))
            self.differences.append(
                f"{self.name}, {self.kind}, {what}:\n  {story}\n"
                f"  foreseen: {foreseen}\n  real:     {real}"
            )

    def _outcome(self, pods):
        """Each one's name if that means anything, its version, and whether it is new.

        A Parallel StatefulSet makes its pods at once, so any of them may get the last room.
        """
        policy, outcome = self.wanted["spec"].get("podManagementPolicy"), []
        for metadata in (pod["metadata"] for pod in pods):
            is_kept = metadata["uid"] in self._before
            name = metadata["name"] if policy == "OrderedReady" or (policy and is_kept) else ""
            outcome.append((name, metadata["labels"]["version"], "kept" if is_kept else "new"))
        return sorted(outcome)

    def _dump(self):
        for kind in KINDS:
            version, items = self.items(kind)
            yield kind, version, [i for i in items if kind == "StorageClass" or self._owns(i)]

    def _owns(self, item):
        scope = item["spec"].get("claimRef", item["metadata"]).get("namespace")
        return self.name in (scope, item["metadata"].get("labels", {}).get("seed"))

    def _pods(self):
        return list(filter(self._owns, self.items("Pod")[1]))

    def _own(self, item):
        return merged(item, {"metadata": {"namespace": self.name}})


def _of_version(number):
    return {"metadata": {"labels": {"version": str(number)}}}


class ChronicKubelet(Kubelet):
    """As `simulate` assumes, a pod that is unready on a sound node stays so if it only moves."""

    def __init__(self, api):
        super().__init__(api, stop_takes=0.3)
        self.owed, self._ill = Counter(), set()

    def _consider(self, item):
        metadata, conditions = item["metadata"], item["status"].get("conditions", ())
        is_ill = any((c["type"], c["status"]) == ("Ready", "False") for c in conditions)
        if is_ill and "deletionTimestamp" in metadata and item["status"]["phase"] == "Running":
            self.owed[self._identity(item)] += metadata["uid"] not in self._ill | LOST
            self._ill.add(metadata["uid"])
        super()._consider(item)

    def _show(self, pod, **status):
        if status["phase"] != "Running" or not self.owed[self._identity(pod)]:
            super()._show(pod, **status)
            return
        ill = {"status": status | {"conditions": [{"type": "Ready", "status": "False"}]}}
        metadata = pod["metadata"]
        self._api.patch("Pod", metadata["name"], ill, metadata["namespace"], "status")
        self.owed[self._identity(pod)] -= 1

    @staticmethod
    def _identity(pod):
        marks = ("pod-template-hash", "controller-revision-hash", "apps.kubernetes.io/pod-index")
        return pod["metadata"]["namespace"], *map(pod["metadata"]["labels"].get, marks)


class Overdrafts(StandIn):
    """Finds the namespaces in which Kubernetes has admitted a pod beyond the quota.

    Its quota controller may count from a cache that lacks the pod which has just been admitted,
    and write that sum (kubernetes/kubernetes#123434). Nothing can foresee this race.
    """

    def __init__(self, api):
        super().__init__(api, "Pod")
        self.namespaces, self._seen, self._cpu = set(), set(), defaultdict(dict)

    def _listed(self, items):
        self._cpu.clear()

    def _deleted(self, item):
        self._cpu[item["metadata"]["namespace"]].pop(item["metadata"]["uid"], None)

    def _consider(self, item):
        namespace, uid = item["metadata"]["namespace"], item["metadata"]["uid"]
        if "deletionTimestamp" in item["metadata"] or item["status"]["phase"] == "Failed":
            self._deleted(item)
        elif namespace[1:].isdecimal():
            cpu = self._cpu[namespace]
            cpu[uid] = int(item["spec"]["containers"][0]["resources"]["requests"]["cpu"])
            if uid not in self._seen and namespace in QUOTAS:
                used = {"pods": len(cpu), "requests.cpu": sum(cpu.values())}
                if any(used.get(name, 0) > int(most) for name, most in QUOTAS[namespace].items()):
                    self.namespaces.add(namespace)
        self._seen.add(uid)


def settle(api):
    """Returns the objects by kind.

    Some are touched: a controller that a quota has refused may have backed off for long, and a
    budget learns of a new number of replicas only every 30 s.
    """

    def wait_for_quiet():
        seen, since = None, time.monotonic()
        while time.monotonic() - since < QUIET:
            version = api.request("GET", f"{api.path('Node')}?limit=1")["metadata"]
            if version["resourceVersion"] != seen:
                seen, since = version["resourceVersion"], time.monotonic()
            time.sleep(0.1)

    @cache
    def items(kind):
        found = api.request("GET", api.path(kind))
        return found["apiVersion"], found["items"]

    wait_for_quiet()
    limited = {each["metadata"]["namespace"] for each in api.items("ResourceQuota")}
    for kind in (*OWNERS, "PodDisruptionBudget"):
        for metadata in (each["metadata"] for each in api.items(kind)):
            if kind not in OWNERS or metadata["namespace"] in limited:
                touch = {"metadata": {"annotations": {"touched": str(time.time())}}}
                with api.unless(404):
                    api.patch(kind, metadata["name"], touch, metadata["namespace"])
    wait_for_quiet()
    return items


@pytest.mark.cluster
def test_the_pods_that_simulate_lets_run_are_those_that_really_do(tmp_path):
    controllers = (*VOLUME_CONTROLLERS, *WORKLOAD_CONTROLLERS, *MORE_CONTROLLERS)
    with ControlPlane(controllers) as plane, Provisioner(api := plane.api), ChronicKubelet(api):
        flags = ["--leader-elect=false", "--bind-address=127.0.0.1", f"--port={free_port()}"]
        plane.spawn("berth", [*BERTH, "run", f"--kubeconfig={plane.kubeconfig}", *flags])
        api.create(ZONAL, LOCAL)
        stories = [Story(seed, api, tmp_path) for seed in SEEDS]
        playing = {story: story.play() for story in stories}
        with Overdrafts(api) as overdrafts:
            while playing:
                for story, steps in list(playing.items()):
                    if next(steps, "over") == "over" or story.differences:
                        del playing[story]
                items = settle(api) if playing else None
                for story in playing:
                    story.items = items
    sound = [story for story in stories if story.name not in overdrafts.namespaces]
    print(sum((story.compared for story in sound), Counter()), "overdrawn:", overdrafts.namespaces)
    assert len(stories) - len(sound) <= 1 + len(stories) // 20
    assert not (differences := [text for story in sound for text in story.differences]), "\n".join(
        differences
    )
