"""A Deployment goes from a hub to a member, is changed on the way, and is kept as it should be."""

import shlex

from rich.console import Console
from rich.table import Table

from scheduler.demo.daemon import Daemon
from scheduler.demo.hub import binding, definitions, deployment, install, join, policy
from scheduler.federation.rules.objects import is_true, key_of
from scheduler.sandbox import ControlPlane, Manifest

MEMBER = "west"
REPLICAS = 3


def play(hub: ControlPlane, member: ControlPlane, console: Console) -> None:
    console.print(f"Joining the member to the hub as the push-mode cluster {MEMBER}")
    install(hub.api, definitions())
    join(hub.api, member, MEMBER, region="eu")
    berth = Daemon(hub, "federate")

    console.print(
        "Creating on the hub a Deployment, a policy that swaps its registry in region eu,"
    )
    console.print(f"and a ResourceBinding that asks for {REPLICAS} replicas in {MEMBER}")
    web = deployment("web", "example.com/shop/web:1.4")
    in_europe = {"matchExpressions": [{"key": "region", "operator": "In", "values": ["eu"]}]}
    mirror = {"component": "Registry", "operator": "replace", "value": "eu.example.com"}
    rule = {
        "targetCluster": {"fieldSelector": in_europe},
        "overriders": {"imageOverrider": [mirror]},
    }
    shares = [{"name": MEMBER, "replicas": REPLICAS}]
    hub.api.create(web, policy("mirror", overrideRules=[rule]))
    hub.api.create(binding(web, replicas=REPLICAS, clusters=shares))
    berth.wait_for(
        lambda: is_true(hub.api.get("ResourceBinding", "web"), "FullyApplied"),
        "the binding to be applied",
    )

    (work,) = hub.api.items("Work")
    table = Table("WHERE", "OBJECT", "REPLICAS", "IMAGE", box=None, pad_edge=False)
    table.add_row("hub", "Deployment default/web", *_facts(hub.api.get("Deployment", "web")))
    table.add_row(
        "hub", f"Work {key_of(work).name}", *_facts(work["spec"]["workload"]["manifests"][0])
    )
    table.add_row(MEMBER, "Deployment default/web", *_facts(member.api.get("Deployment", "web")))
    console.print()
    console.print(table)
    (status,) = hub.api.get("ResourceBinding", "web")["status"]["aggregatedStatus"]
    console.print(
        f"\nThe binding is FullyApplied, and {status['health']}: no kubelet runs the pods"
    )

    console.print(f"Scaling the Deployment to 9 in {MEMBER}, behind the hub's back")
    member.api.patch("Deployment", "web", {"spec": {"replicas": 9}})
    berth.wait_for(
        lambda: member.api.get("Deployment", "web")["spec"]["replicas"] == REPLICAS,
        "the change to be undone",
    )
    console.print(f"Berth has set it back to {REPLICAS}")


def things_to_try(hub: ControlPlane, member: ControlPlane) -> list[str]:
    return [
        f"export KUBECONFIG={shlex.quote(str(hub.kubeconfig))}",
        "kubectl set image deployment/web app=example.com/shop/web:1.5",
        "kubectl get resourcebindings,works --all-namespaces",
        f"kubectl --kubeconfig={shlex.quote(str(member.kubeconfig))} get deployments -o wide",
    ]


def _facts(workload: Manifest) -> tuple[str, str]:
    spec = workload["spec"]
    return str(spec["replicas"]), spec["template"]["spec"]["containers"][0]["image"]
