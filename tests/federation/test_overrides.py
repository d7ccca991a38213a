import json

import pytest
import yaml

from scheduler.demo.hub import cluster, deployment, policy
from scheduler.federation.rules import keys
from scheduler.federation.rules.images import override_image
from scheduler.federation.rules.matching import ClusterAffinity
from scheduler.federation.rules.objects import Failure, parse
from scheduler.federation.rules.overriders import apply_overriders
from scheduler.federation.rules.patches import Operation, patch, patch_json, patch_yaml
from scheduler.federation.rules.policies import Policy, override
from tests.federation.support import config_map, plaintext, selecting

DIGEST = "sha256:" + "ab" * 32


def container(manifest):
    return manifest["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("image", "change", "result"),
    [
        ("app", "Registry replace r.io", "r.io/app"),
        ("team/app:1", "Registry replace r.io:5000", "r.io:5000/team/app:1"),
        ("localhost/app", "Registry remove", "app"),
        ("r.io/app:1", "Registry add :5000", "r.io:5000/app:1"),
        ("app:5000", "Repository add /arm", "app/arm:5000"),
        ("r.io/app:v1", "Repository remove", "r.io/:v1"),
        ("app:1", "Tag add -arm", "app:1-arm"),
        ("app:1", f"Tag replace {DIGEST}", f"app@{DIGEST}"),
        (f"app@{DIGEST}", "Tag replace 2", "app:2"),
        (f"app@{DIGEST}", "Tag remove", "app"),
        (f"app:1@{DIGEST}", "Registry remove", "app:1"),
        ("app:1", "Tag replace not/a/tag", "app:1"),
        ("app:1", "Tag replace", "app:1"),
    ],
)
def test_a_part_of_an_image_is_changed(image, change, result):
    assert override_image(image, *[*change.split(), ""][:3]) == result


@pytest.mark.parametrize("image", ["", "App", "app:", "app@sha256:12", "a//b", "app:1\n", None])
def test_an_invalid_image_fails(image):
    with pytest.raises(Failure, match="not a valid image"):
        override_image(image, "Tag", "remove", "")


def test_a_predicate_reaches_an_image_in_any_kind():
    def retag(path):
        change = {"component": "Tag", "operator": "replace", "value": "2"}
        overriders = {"imageOverrider": [change, change | {"predicate": {"path": path}}]}
        return apply_overriders(config_map("c", image="app:1", other="app:1"), overriders)

    assert retag("/data/image")["data"] == {"image": "app:2", "other": "app:1"}
    with pytest.raises(Failure, match="no string at /data/absent"):
        retag("/data/absent")


def test_overriders_go_in_their_fixed_order():
    web = deployment("web")
    container(web)["args"] = ["-v", "--old", "--old"]
    result = apply_overriders(
        web,
        {
            **plaintext("replace", "/metadata/annotations/a~1b", "last"),
            "annotationsOverrider": [{"operator": "add", "value": {"a/b": "first"}}],
            "labelsOverrider": [{"operator": "replace", "value": {"app": "new", "absent": "x"}}],
            "argsOverrider": [
                {"containerName": "app", "operator": "remove", "value": ["--old"]},
                {"containerName": "app", "operator": "add", "value": ["-v"]},
                {"containerName": "absent", "operator": "add", "value": ["-x"]},
            ],
            "commandOverrider": [{"containerName": "app", "operator": "add", "value": ["run"]}],
        },
    )
    assert (container(result)["command"], container(result)["args"]) == (["run"], ["-v", "-v"])
    assert result["metadata"]["annotations"] == {"a/b": "last"}
    assert result["metadata"]["labels"] == {"app": "new"}


@pytest.mark.parametrize(
    ("operation", "result"),
    [
        (("add", "/list/-", 9), [1, [2, 3], 9]),
        (("add", "/list/-1", 9), [1, [2, 3], 9]),
        (("add", "/list/-3", 9), [9, 1, [2, 3]]),
        (("replace", "/list/-1/-2", 9), [1, [9, 3]]),
        (("remove", "/list/-2"), [[2, 3]]),
    ],
)
def test_negative_indexes_count_from_the_end(operation, result):
    assert patch({"list": [1, [2, 3]]}, [Operation(*operation)]) == {"list": result}


@pytest.mark.parametrize(
    "overriders",
    [
        plaintext("add", "/absent/key", 1),
        plaintext("add", "/data/key/0", 1),
        plaintext("remove", "/data/key/0"),
        plaintext("replace", "/data/absent", 1),
        plaintext("remove", "/metadata/finalizers/-2"),
        plaintext("replace", "/metadata/finalizers/-", 1),
        plaintext("add", "data", 1),
        plaintext("remove", ""),
        plaintext("replace", "", [1]),
        plaintext("remove", "/metadata/name"),
        plaintext("add", "/metadata/labels", {"count": 1}),
        plaintext("move", "/data"),
        {"plainText": []},
        {
            "imageOverrider": [
                {"component": "Tag", "operator": "remove", "predicate": {"path": "/data/key"}}
            ]
        },
        {"fieldOverrider": [{"fieldPath": "/data", "json": []}]},
        {
            "fieldOverrider": [
                {"fieldPath": "/data/key", "json": [{"operator": "add", "subPath": "/a"}]}
            ]
        },
        {
            "fieldOverrider": [
                {"fieldPath": "/data/key", "yaml": [{"operator": "add", "subPath": "/a"}]}
            ]
        },
    ],
)
def test_a_bad_override_fails_without_quoting_the_data(overriders):
    manifest = config_map("c", key="[hunter2")
    manifest["metadata"]["finalizers"] = ["one"]
    with pytest.raises(Failure) as raised:
        apply_overriders(manifest, overriders)
    assert "hunter2" not in str(raised.value)


def test_embedded_json_keeps_its_order_and_its_numbers():
    text = '{"z": 1.10, "big": 12345678901234567890123, "a": "é"}'
    result = patch_json(text, [Operation("add", "/m", True)])
    assert result == '{"z":1.10,"big":12345678901234567890123,"a":"é","m":true}'


def test_embedded_yaml_is_read_as_kubernetes_reads_it():
    text = "# note\nz: &base {port: 1}\ncopy: *base\n80: 12:30\nday: 2026-01-01\nanswer: 'y'\n"
    result = patch_yaml(text, [Operation("replace", "/z/port", 2)])
    assert result == (
        "'80': '12:30'\nanswer: 'y'\ncopy:\n  port: 1\nday: '2026-01-01'\nz:\n  port: 2\n"
    )


def test_embedded_yaml_cannot_explode():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    for text in ("\n".join(["l0: &l0 x", *levels]), "&loop [*loop]", "a: 1\n---\nb: 2"):
        with pytest.raises(Failure):
            patch_yaml(text, [])


@pytest.mark.parametrize(
    ("affinity", "matches"),
    [
        ("{}", True),
        ("{clusterNames: [a], exclude: [a]}", False),
        ("{clusterNames: [b]}", False),
        ("{labelSelector: {}}", True),
        ("{labelSelector: {matchLabels: {tier: gold}}}", False),
        ("{labelSelector: {matchExpressions: [{key: tier, operator: NotIn}]}}", False),
        ("region In west east", True),
        ("provider NotIn north", True),
        ("provider Exists", False),
        ("zone In z2 z9", True),
        ("zone NotIn z2", False),
        ("zone NotIn z9", True),
        ("zone Exists", True),
        ("zone DoesNotExist", False),
    ],
)
def test_a_target_cluster_matches_if_all_that_it_gives_holds(affinity, matches):
    if affinity.startswith("{"):
        wire = yaml.safe_load(affinity)
    else:
        key, operator, *values = affinity.split()
        need = {"key": key, "operator": operator, "values": values}
        wire = {"fieldSelector": {"matchExpressions": [need]}}
    member = cluster("a", provider="", region="east", zones=["z1", "z2"])
    assert parse(wire, ClusterAffinity, "it").matches(member) is matches


def test_cluster_policies_go_first_then_the_vaguest_then_by_name():
    web, policies = deployment("web"), {}

    def add(name, namespace="default", **selector):
        words = [{"containerName": "app", "operator": "add", "value": [name]}]
        spec = {"resourceSelectors": selecting(web, **selector)} if selector else {}
        made = Policy.of(policy(name, namespace, overriders={"argsOverrider": words}, **spec))
        policies.setdefault(made.key.namespace, {})[name] = made

    add("a-label", labelSelector={"matchLabels": {"app": "web"}})
    add("c-all")
    add("b-kind", kind="Deployment")
    add("z-cluster", None)
    add("other-kind", kind="Job")
    add("other-labels", labelSelector={"matchLabels": {"app": "db"}})
    add("other-namespace", "other")
    named = policy("a-name", resourceSelectors=selecting(web, name="web"))
    named["spec"]["overrideRules"] = [{"overriders": plaintext("add", "/spec/paused", True)}]
    named["spec"]["overriders"] = plaintext("remove", "/ignored/beside/rules")
    policies["default"]["a-name"] = Policy.of(named)

    result = override(web, cluster("a"), policies)
    assert container(result.manifest)["args"] == ["z-cluster", "b-kind", "c-all", "a-label"]
    assert [(it.key.name, succeeded) for it, succeeded in result.rules][-1] == ("a-name", True)
    applied = json.loads(result.annotations[keys.APPLIED_OVERRIDES])
    assert [it["policyName"] for it in applied] == ["a-label", "a-name", "b-kind", "c-all"]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/metadata/namespace", "other"),
        ("/metadata/name", "other"),
        ("/kind", "Secret"),
        ("/apiVersion", "example.com/v1"),
    ],
)
def test_only_a_cluster_policy_makes_another_object_of_the_copy(path, value):
    def failure(namespace):
        made = Policy.of(policy("move", namespace, overriders=plaintext("replace", path, value)))
        return override(config_map("c"), cluster("a"), {namespace or "": {"move": made}}).failure

    assert "only a ClusterOverridePolicy may" in failure("default")
    assert not failure(None)
