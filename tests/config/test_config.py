"""A KubeSchedulerConfiguration means here what it means to kube-scheduler."""

import subprocess
import textwrap

import pytest
import yaml

from scheduler.config import Options, set_up
from scheduler.config.label_selector import parse_selector
from scheduler.errors import UserError
from scheduler.model.selectors import Selector
from scheduler.registry import DEFAULT_PLUGINS, RULE_PLUGINS
from scheduler.sandbox import program
from scheduler.testing import node, pod
from tests.support.asking import ask_json

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
PLUGIN = """
    from scheduler import Arguments, Plugin, Reject

    class AvoidArgs(Arguments, frozen=True):
        node_name: str = "a"

    class Avoid(Plugin):
        Args = AvoidArgs

        def filter(self, pod, node):
            return Reject("node(s) are avoided") if node.name == self.args.node_name else None
"""


def scoring(strategy):
    args = f"{{scoringStrategy: {strategy}}}"
    return f"profiles: [pluginConfig: [{{name: NodeResourcesFit, args: {args}}}]]"


@pytest.fixture
def config(write):
    return lambda body: write(HEADER + textwrap.dedent(body), name="config.yaml")


@pytest.fixture
def explain(write):
    """Of a small pod, between an empty node and a half-full one."""
    cluster = write(
        node("a"), node("b"), pod("old", cpu=2, memory="8Gi", node="b"), pod("new", cpu=1)
    )
    return lambda *flags: ask_json("explain", "new", "-f", cluster, *flags)


def test_kube_schedulers_own_default_config_gives_our_defaults(tmp_path):
    kubeconfig = {
        "current-context": "none",
        "contexts": [{"name": "none", "context": {"cluster": "none"}}],
        "clusters": [{"name": "none", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    flags = ["--kubeconfig=kubeconfig", "--secure-port=0", "--write-config-to=config.yaml"]
    subprocess.run([program("kube-scheduler"), *flags], cwd=tmp_path, check=True)
    setup = set_up(Options(str(tmp_path / "config.yaml")))
    (profile,) = setup.settings.profiles
    differing = [
        s.plugin.__name__ for s in profile.plugins if s.weight not in (None, s.plugin.weight)
    ]
    assert differing in ([], ["DynamicResources"])  # which has a score only from 1.35
    default_rules = [plugin for rule, plugin in RULE_PLUGINS.items() if rule != "make-way"]
    assert [spec.plugin for spec in profile.plugins] == [*DEFAULT_PLUGINS, *default_rules]
    assert not any(spec.off_at for spec in profile.plugins)
    assert sum("percentageOfNodesToScore" in note for note in setup.notes) == 1


@pytest.mark.parametrize(
    ("strategy", "chosen"),
    [
        ("{type: LeastAllocated}", "a"),
        ("{type: MostAllocated}", "b"),
        (
            "{type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: "
            "[{utilization: 0, score: 0}, {utilization: 100, score: 10}]}}",
            "b",
        ),
    ],
)
def test_the_scoring_strategy_decides(config, explain, strategy, chosen):
    assert explain("--config", config(scoring(strategy)))["node"] == chosen


def test_a_point_overrides_multi_point(config, explain):
    body = """
        profiles:
        - plugins:
            multiPoint:
              enabled: [{name: NodeResourcesFit, weight: 2}]
            score:
              disabled: [name: "*"]
              enabled: [{name: NodeResourcesFit, weight: 5}]
    """
    plain = explain()["scores"][0]["plugins"]["NodeResourcesFit"]
    assert explain("--config", config(body))["scores"][0]["plugins"] == {
        "NodeResourcesFit": 5 * plain
    }


def test_disabling_everything_still_ignores_no_hard_constraint(config, write):
    body = 'profiles: [plugins: {multiPoint: {disabled: [name: "*"]}}]'
    claiming = pod("claiming", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    cluster = write(node("a"), pod("huge", cpu=100), claiming)
    fates = ask_json("simulate", "-f", cluster, "--config", config(body))["pods"]
    assert [fate["node"] for fate in fates] == ["a", None]


def test_the_plugins_and_points_of_newer_versions_are_read(config):
    body = """
        profiles:
        - plugins:
            multiPoint:
              enabled:
              - name: NodeDeclaredFeatures
              - name: DeferredPodScheduling
              - name: GangScheduling
              - name: TopologyPlacementGenerator
              - {name: PodGroupPodsCount, weight: 1}
            placementGenerate: {}
            placementScore: {enabled: [{name: NodeResourcesFit, weight: 5}]}
            podGroupPostFilter: {disabled: [name: "*"]}
    """
    setup = set_up(Options(config(body)))
    (profile,) = setup.settings.profiles
    assert not any(spec.off_at or spec.weight not in (None, 1) for spec in profile.plugins)
    assert sorted(note.partition(":")[0].split()[-1] for note in setup.notes) == [
        "DeferredPodScheduling",
        "GangScheduling",
        "PodGroupPodsCount",
        "TopologyPlacementGenerator",
        "placementScore",
        "podGroupPostFilter",
    ]


def test_declared_features_can_be_switched_off(config, write):
    body = "profiles: [plugins: {multiPoint: {disabled: [name: NodeDeclaredFeatures]}}]"
    cluster = write(node("a"), pod("p", hostNetwork=True, hostUsers=False))
    assert ask_json("explain", "p", "-f", cluster, "--config", config(body))["node"] == "a"
    (group,) = ask_json("explain", "p", "-f", cluster)["nodeGroups"]
    assert "UserNamespacesHostNetworkSupport" in group["reasons"][0]["details"][0]


def test_profile_names(config):
    def names(body="", *flags):
        return [p.name for p in set_up(Options(config(body), flags)).settings.profiles]

    assert names() == ["berth"]
    assert names("", "x", "y") == ["x", "y"]
    assert names("profiles: [schedulerName: default-scheduler]", "berth") == ["berth"]
    assert names("profiles: [schedulerName: x, schedulerName: z]") == ["x", "z"]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("profile: []", "profile: unknown field; did you mean profiles"),
        ("leaderElection: {leaseDuration: 15}", r"leaderElection.leaseDuration: Expected `str`"),
        ("leaderElection: {retryPeriod: soon}", "leaderElection.retryPeriod: 'soon' is not a dur"),
        ("podInitialBackoffSeconds: 60", "podMaxBackoffSeconds: must not be below"),
        ("profiles: [{}, {}]", r"profiles\[0\].schedulerName: each profile needs a name"),
        (
            "profiles: [plugins: {score: {disabled: [name: ImageLocallity]}}]",
            r"profiles\[0\].plugins.score.disabled\[0\].name: .*did you mean ImageLocality",
        ),
        (
            scoring("{typ: x}"),
            r"profiles\[0\].pluginConfig\[0\].args.scoringStrategy.typ: .*did you mean type",
        ),
        (
            scoring("{type: x}"),
            "type: must be LeastAllocated or MostAllocated",
        ),
        (
            "profiles: [pluginConfig: [{name: VolumeBinding, args: {shape: "
            "[{utilization: 50, score: 0}, {utilization: 50, score: 10}]}}]]",
            r"pluginConfig\[0\].args: utilization must rise",
        ),
        ("extenders: [urlPrefix: localhost]", r"extenders\[0\].urlPrefix"),
        ("extenders: [{urlPrefix: 'http://x', prioritizeVerb: p}]", "needs a weight"),
    ],
)
def test_a_fault_is_named_with_its_path(config, body, complaint):
    with pytest.raises(UserError, match=f"config.yaml: .*{complaint}"):
        set_up(Options(config(body)))


def test_a_plugin_loads_from_a_file_a_folder_or_a_module(write, explain, tmp_path, monkeypatch):
    file = write(PLUGIN, name="avoiding.py")
    monkeypatch.syspath_prepend(tmp_path)
    for source in (file, str(tmp_path), "avoiding", "avoiding:Avoid"):
        assert explain("--plugin", source)["node"] == "b"


def test_a_package_loads_also_from_the_folder_that_holds_it(write, explain, tmp_path, monkeypatch):
    (tmp_path / "house_rules").mkdir()
    write(PLUGIN, name="house_rules/avoid.py")
    write("from .avoid import Avoid", name="house_rules/__init__.py")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert explain("--plugin", "house_rules")["node"] == "b"


def test_an_installed_plugin_runs_only_if_the_config_enables_it(
    write, config, explain, tmp_path, monkeypatch
):
    write(PLUGIN, name="installed.py")
    (tmp_path / "installed-1.dist-info").mkdir()
    write("Name: installed\nVersion: 1\n", name="installed-1.dist-info/METADATA")
    write(
        "[berth.plugins]\nAvoid = installed:Avoid\n", name="installed-1.dist-info/entry_points.txt"
    )
    monkeypatch.syspath_prepend(tmp_path)
    body = """
        profiles:
        - plugins: {filter: {enabled: [name: Avoid]}}
          pluginConfig: [{name: Avoid, args: {nodeName: b}}]
    """
    assert len(explain()["nodeGroups"]) == 1
    refused = explain("--config", config(body))["nodeGroups"][1]
    assert (refused["nodes"], refused["reasons"][0]["plugin"]) == (["b"], "Avoid")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("\nimport absent\n", r"ModuleNotFoundError at .*broken.py:2"),
        ("def (", r"SyntaxError.*broken.py, line 1"),
        ("x = 1", "defines no subclass of scheduler.Plugin"),
        ("from scheduler import Plugin\nclass NodePorts(Plugin): pass", "two plugins are called"),
    ],
)
def test_a_plugin_that_cannot_load_stops_the_start(write, source, complaint):
    with pytest.raises(UserError, match=complaint):
        set_up(Options(plugins=[write(source, name="broken.py")]))


def test_the_node_selector_confines_placements(explain):
    assert explain("--node-selector", "kubernetes.io/hostname notin (a, c)")["node"] == "b"


@pytest.mark.parametrize(
    ("text", "matches"),
    [("a=1", True), ("a==1, b", True), ("a!=1", False), ("!a", False), ("b in (1,2),!c", True)],
)
def test_label_selectors(text, matches):
    assert Selector(parse_selector(text)).matches({"a": "1", "b": "2"}) is matches


@pytest.mark.parametrize("text", ["a=1,", "a in ()", "=1", "a: 1"])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(UserError, match="--node-selector"):
        set_up(Options(node_selector=text))


def test_replacing_the_queues_order_as_coscheduling_does_switches_no_rule_off(config):
    replaced = '{queueSort: {enabled: [name: Coscheduling], disabled: [name: "*"]}}'
    (profile,) = set_up(Options(config(f"profiles: [plugins: {replaced}]"))).settings.profiles
    assert not any(spec.off_at for spec in profile.plugins)


def test_the_arguments_of_dynamic_resources(config):
    def read(args):
        return set_up(
            Options(config(f"profiles: [pluginConfig: [{{name: DynamicResources, args: {args}}}]]"))
        )

    setup = read("{bindingTimeout: 90s, filterTimeout: 10s}")
    (args,) = (
        spec.args
        for spec in setup.settings.profiles[0].plugins
        if spec.plugin.__name__ == "DynamicResources"
    )
    assert args.binding_timeout == "90s" and "filterTimeout" in " ".join(setup.notes)
    with pytest.raises(UserError, match="'soon' is not a duration"):
        read("{bindingTimeout: soon}")
