"""A database on local disks is restarted while other pods wait for room."""

import time

from rich.console import Console
from rich.table import Table

from scheduler.demo.daemon import Daemon
from scheduler.errors import UserError
from scheduler.memory.builders import claim, manifest, node, pod, volume
from scheduler.plugins.keep_place.showing import OPT_IN
from scheduler.sandbox import (
    VOLUME_CONTROLLERS,
    WORKLOAD_CONTROLLERS,
    Api,
    ControlPlane,
    Manifest,
    wait_for,
)

NAMESPACE = "shop"
REPLICAS = 3
PEER = "default-scheduler"
# The last two delete the placeholders of a Berth that has died.
CONTROLLERS = tuple(
    {*VOLUME_CONTROLLERS, *WORKLOAD_CONTROLLERS, "job-controller", "ttl-after-finished-controller"}
)
STOP_TAKES = 0.5  # seconds for which a deleted pod keeps its room
_REVISION = "example.com/restart"
_OWNERS_FIRST = ("Deployment", "StatefulSet", "ReplicaSet", "Pod", "PersistentVolumeClaim")


class Shop:
    """Within a `with`, three nodes each run a replica and a web pod. Three more web pods wait.

    The control plane needs a Kubelet, and CONTROLLERS.
    """

    def __init__(
        self, api: Api, database_scheduler: str, web_scheduler: str, grace: int = 30
    ) -> None:
        self._api, self._schedulers = api, (database_scheduler, web_scheduler)
        self._revision, self._grace = 0, grace

    def __enter__(self) -> "Shop":
        api, (database_scheduler, web_scheduler) = self._api, self._schedulers
        with api.unless(409):
            api.create(manifest("Namespace", NAMESPACE))
        for number in range(REPLICAS):
            name = f"node-{number}"
            api.create(node(name, cpu=4), volume(name, node=name))
            api.create(claim(f"{NAMESPACE}/data-db-{number}", volume=name))
        data = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
        database = workload("StatefulSet", "db", REPLICAS, database_scheduler, self._grace)
        database["spec"] |= {"serviceName": "db", "volumeClaimTemplates": [data]}
        api.create(database)
        wait_for(self._is_rolled_out, "the database to start", timeout=120)
        api.create(workload("Deployment", "web", 2 * REPLICAS, web_scheduler, 30))
        wait_for(lambda: len(self._refused("web")) == REPLICAS, "the web pods to fill the nodes")
        time.sleep(2)  # so that their backoff is over, as it is for pods that have waited long
        return self

    def __exit__(self, *_: object) -> None:
        api = self._api
        for kind in _OWNERS_FIRST:
            for item in api.items(kind, NAMESPACE):
                with api.unless(404):
                    api.delete(kind, item["metadata"]["name"], NAMESPACE)
        for number in range(REPLICAS):
            api.delete("PersistentVolume", f"node-{number}")
            api.delete("Node", f"node-{number}")

    def opt_in(self) -> None:
        self._api.patch("Namespace", NAMESPACE, {"metadata": {"labels": {OPT_IN: "true"}}})

    def restart(self, patience: float = 3) -> list[str]:
        """As `kubectl rollout restart`. Returns the replicas that stay Pending for that long."""
        self._revision += 1
        template = {"metadata": {"annotations": {_REVISION: str(self._revision)}}}
        self._api.patch("StatefulSet", "db", {"spec": {"template": template}}, NAMESPACE)
        refused_since: dict[str, float] = {}

        def stranded() -> list[str]:
            now = time.monotonic()
            waited = {
                item["name"]: now - refused_since.setdefault(item["uid"], now)
                for item in self._refused("db")
            }
            return [name for name, seconds in waited.items() if seconds >= patience]

        wait_for(lambda: self._is_rolled_out() or stranded(), "the restart", timeout=120 + patience)
        return stranded()

    def pods(self, app: str) -> list[Manifest]:
        return self._api.items("Pod", NAMESPACE, labelSelector=f"app={app}")

    def is_restarted(self, replica: Manifest) -> bool:
        return bool(replica["metadata"]["annotations"][_REVISION] == str(self._revision))

    def _is_rolled_out(self) -> bool:
        running = (each for each in self.pods("db") if each["status"]["phase"] == "Running")
        return sum(map(self.is_restarted, running)) == REPLICAS

    def _refused(self, app: str) -> list[Manifest]:
        return [
            each["metadata"]
            for each in self.pods(app)
            for condition in each["status"].get("conditions", ())
            if (condition["type"], condition["status"]) == ("PodScheduled", "False")
        ]


def play(plane: ControlPlane, berth: Daemon, console: Console) -> None:
    console.print("Three full nodes each have a database replica on a local disk. Web pods wait.")
    try:
        plane.start_kube_scheduler(PEER)
    except UserError as error:  # a folder of the user's own binaries need not have it
        console.print(f"Leaving out the restarts beside kube-scheduler: {error}")
        return
    console.print("All of these pods are kube-scheduler's, and stay so.")
    _restart(plane.api, False, console)
    berth.wait_until_leading()
    _restart(plane.api, True, console)


def _restart(api: Api, with_berth: bool, console: Console) -> None:
    with Shop(api, PEER, PEER) as shop:
        if with_berth:
            console.print(f"\n$ kubectl label namespace {NAMESPACE} {OPT_IN}=true")
            shop.opt_in()
        console.print(f"\nRestarting the database {'with' if with_berth else 'without'} Berth:")
        stranded = shop.restart()
        table = Table("POD", "NODE", "STATUS", "RESTARTED", box=None, pad_edge=False)
        for replica in shop.pods("db"):
            facts = replica["metadata"]["name"], replica["spec"].get("nodeName", "(waits)")
            restarted = "yes" if shop.is_restarted(replica) else "no"
            table.add_row(*facts, replica["status"]["phase"], restarted)
        console.print(table)
        for name in stranded:
            console.print(
                f"{name} is stranded: a web pod has its place. {api.why_pending(name, NAMESPACE)}"
            )
        if not stranded:
            console.print("Every replica is back beside its disk, and the web pods still wait.")


def workload(
    kind: str, name: str, replicas: int, scheduler: str, grace: int, namespace: str = NAMESPACE
) -> Manifest:
    labels = {"app": name}
    spec = pod(name, cpu=2, schedulerName=scheduler, terminationGracePeriodSeconds=grace)["spec"]
    template = {"metadata": {"labels": labels, "annotations": {_REVISION: "0"}}, "spec": spec}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }
