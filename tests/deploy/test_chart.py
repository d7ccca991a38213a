"""What the chart renders, by real helm and kubectl."""

import tomllib

import pytest
import yaml

from scheduler.offline.reading import Inventory
from scheduler.offline.reading.kinds import ONLY_IN_FILES
from tests.support import ROOT
from tests.support.chart import CHART, DEPLOY_FILE, ToolFailed, deploy_text, helm, render, tool

ON = {"enabled": True}
EVERY_PART = {
    **dict.fromkeys(["cliRole", "serviceMonitor", "alerts", "dashboard", "audit"], ON),
    "drainRole": {**ON, "subjects": [{"kind": "Group", "name": "operators"}]},
    **dict.fromkeys(["flowSchema", "networkPolicy"], ON),
    "podGroups": {"installCRD": True},
    "federation": {**ON, "installCRDs": True},
    "namespaceOptIn": {**ON, "apiVersion": "v1"},
}


def config_of(objects):
    return yaml.safe_load(objects["ConfigMap/berth"]["data"]["config.yaml"])


def test_helm_finds_no_fault_with_every_part_on():
    assert "0 chart(s) failed" in helm("lint", "--strict", **EVERY_PART)


def test_deploy_is_what_the_chart_renders():
    assert DEPLOY_FILE.read_text() == deploy_text(), "run `make deploy`"


def test_kustomize_replaces_the_image():
    assert "image: registry.example.com/berth:" in tool("kubectl", "kustomize", DEPLOY_FILE.parent)


def test_the_default_image_tag_is_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicas": 3}, "replicas"),
        ({"alerts": {"enable": True}}, "enable"),
        ({"plugins": {"rules": [{"apiGroups": [""], "resources": ["secrets"]}]}}, "verbs"),
        ({"image": {"repository": "berth", "digest": "1.0"}}, "digest"),
        ({"namespaceOptIn": ON}, "set namespaceOptIn.apiVersion"),
        ({"namespaceOptIn": ON, "scheduler": {"enabled": False}}, "switches off"),
        ({"audit": {"every": "often"}}, "every"),
        ({"logLevel": "loud"}, "logLevel"),
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "replicaCount must be 1"),
    ],
)
def test_bad_values_are_refused(values, complaint):
    with pytest.raises(ToolFailed, match=complaint):
        render(**values)


def test_the_users_config_is_kept_but_for_the_lease_that_the_role_allows():
    config = {
        "leaderElection": {"resourceName": "kube-scheduler", "leaseDuration": "30s"},
        "profiles": [{"pluginConfig": []}, {"schedulerName": "packed"}],
    }
    rendered = config_of(render(config=config, schedulerName="disks"))
    assert [profile["schedulerName"] for profile in rendered["profiles"]] == ["disks", "packed"]
    assert rendered["leaderElection"] == {
        "leaseDuration": "30s",
        "resourceName": "berth",
        "resourceNamespace": "berth-system",
    }


def test_a_change_of_config_restarts_the_pods():
    def template(**values):
        return render(**values)["Deployment/berth"]["spec"]["template"]

    assert template() != template(config={"podMaxBackoffSeconds": 5})


def test_the_cli_role_can_only_list():
    rules = render(cliRole=ON)["ClusterRole/berth-cli"]["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list"}


def test_the_cli_role_has_every_kind_that_the_commands_read():
    rules = render(cliRole=ON)["ClusterRole/berth-cli"]["rules"]
    given = {(g, r) for rule in rules for g in rule["apiGroups"] for r in rule["resources"]}
    kinds = set(Inventory((), now=0).kinds) - set(ONLY_IN_FILES)
    assert {(kind.api_version.rpartition("/")[0], kind.plural) for kind in kinds} <= given


def test_the_audit_is_installed_without_the_scheduler_and_can_only_read():
    objects = render(scheduler={"enabled": False}, audit=ON, alerts=ON, serviceMonitor=ON)
    own = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Deployment", "PodMonitor")
    shared = {"ConfigMap/berth", "PriorityClass/berth", "PrometheusRule/berth"}
    assert objects.keys() == {f"{kind}/berth-audit" for kind in own} | shared
    rules = objects["ClusterRole/berth-audit"]["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}
    assert [it["name"] for it in objects["PrometheusRule/berth"]["spec"]["groups"]] == [
        "berth-audit"
    ]


def test_plugins_get_their_rules_and_the_cli_role_only_the_reading():
    def rule(resource, *verbs):
        return {"apiGroups": ["example.com"], "resources": [resource], "verbs": list(verbs)}

    rules = [rule("racks", "list", "patch"), rule("racks/status", "patch"), rule("rows", "*")]
    objects = render(cliRole=ON, plugins={"rules": rules})
    assert objects["ClusterRole/berth"]["rules"][-3:] == rules
    assert objects["ClusterRole/berth-cli"]["rules"][-2:] == [
        rule("racks", "list"),
        rule("rows", "get", "list", "watch"),
    ]


def pod_templates(objects, others=("berth-federation",)):
    return [objects[f"Deployment/{it}"]["spec"]["template"] for it in ("berth", *others)]


def test_every_deployment_has_a_priority_that_no_tenant_outranks_or_gains_by():
    def classes(objects):
        deployments = [it for it in objects.values() if it["kind"] == "Deployment"]
        return {it["spec"]["template"]["spec"]["priorityClassName"] for it in deployments}

    objects = render(**EVERY_PART)
    made = objects["PriorityClass/berth"]
    assert classes(objects) == {"berth"}
    assert (made["value"], made["preemptionPolicy"]) == (1_000_000_000, "Never")
    objects = render(**EVERY_PART, priorityClassName="ours")
    assert classes(objects) == {"ours"} and "PriorityClass/berth" not in objects


def test_common_labels_are_on_everything_and_in_no_selector():
    labels = {"team": "storage", "app.kubernetes.io/name": "other"}
    plain, labelled = render(**EVERY_PART), render(**EVERY_PART, commonLabels=labels)
    for item in [*labelled.values(), *pod_templates(labelled, ["berth-federation", "berth-audit"])]:
        found = item["metadata"]["labels"]
        assert (found.pop("team"), found["app.kubernetes.io/name"]) == ("storage", "berth")
    assert labelled == plain


def test_existing_accounts_get_the_rights_and_none_is_made():
    federation = {**ON, "serviceAccount": {"existing": "theirs"}}
    objects = render(serviceAccount={"existing": "ours"}, federation=federation, flowSchema=ON)
    assert not [name for name in objects if name.startswith("ServiceAccount/")]
    assert [it["spec"]["serviceAccountName"] for it in pod_templates(objects)] == ["ours", "theirs"]
    for kind in ("RoleBinding", "ClusterRoleBinding"):
        assert objects[f"{kind}/berth"]["subjects"][0]["name"] == "ours"
        assert objects[f"{kind}/berth-federation"]["subjects"][0]["name"] == "theirs"
    (rule,) = objects["FlowSchema/berth-leader-election"]["spec"]["rules"]
    assert [it["serviceAccount"]["name"] for it in rule["subjects"]] == ["ours", "theirs"]


def test_both_kinds_of_pod_take_a_digest_extras_and_openshifts_ids():
    digest, variable = f"sha256:{'0' * 64}", {"name": "NO_PROXY", "value": "10.0.0.0/8"}
    volume, mount = {"name": "certs", "emptyDir": {}}, {"name": "certs", "mountPath": "/certs"}
    objects = render(
        federation=ON,
        image={"repository": "berth", "digest": digest},
        podSecurityContext={"runAsUser": None, "runAsGroup": None},
        extraEnv=[variable],
        extraVolumes=[volume],
        extraVolumeMounts=[mount],
    )
    for spec in (template["spec"] for template in pod_templates(objects)):
        (container,) = spec["containers"]
        assert sorted(spec["securityContext"]) == ["runAsNonRoot", "seccompProfile"]
        assert (container["image"], container["env"]) == (f"berth@{digest}", [variable])
        assert volume in spec["volumes"] and mount in container["volumeMounts"]


def test_the_network_policy_narrows_only_what_it_is_told_to():
    def spec(**values):
        return render(networkPolicy=ON | values)["NetworkPolicy/berth"]["spec"]

    peers, rules = [{"podSelector": {}}], [{"ports": [{"port": 6443}]}]
    assert (spec()["ingress"], spec()["egress"]) == ([{"ports": [{"port": 10259}]}], [{}])
    narrow = spec(ingressFrom=peers, egress=rules)
    assert (narrow["ingress"][0]["from"], narrow["egress"]) == (peers, rules)


def test_one_value_switches_placeholders_off():
    def of(objects):
        (container,) = objects["Deployment/berth"]["spec"]["template"]["spec"]["containers"]
        flags = [arg for arg in container["args"] if "placeholder" in arg]
        return flags, sorted(name for name in objects if "placeholders" in name)

    names = [
        "Namespace/disks-placeholders",
        "Role/berth-placeholders",
        "RoleBinding/berth-placeholders",
    ]
    assert of(render(schedulerName="disks")) == (
        ["--placeholder-namespace=disks-placeholders"],
        names,
    )
    for values in ({"placeholders": {"enabled": False}}, {"schedulerName": "default-scheduler"}):
        assert of(render(**values)) == (["--placeholder-namespace="], [])
