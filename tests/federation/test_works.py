"""From a binding to its Works and back to its status, without a server."""

from fractions import Fraction

import pytest
import yaml
from hypothesis import given, strategies as st

from scheduler.demo.hub import binding, cluster, deployment
from scheduler.federation.rules import keys
from scheduler.federation.rules.aggregate import aggregate
from scheduler.federation.rules.binding import Owner, spec_of
from scheduler.federation.rules.health import manifest_status
from scheduler.federation.rules.objects import Failure, Key, clone
from scheduler.federation.rules.ownership import may_withdraw
from scheduler.federation.rules.policies import Overridden
from scheduler.federation.rules.prune import prune
from scheduler.federation.rules.replicas import apportion, fnv1a
from scheduler.federation.rules.retain import replacement
from scheduler.federation.rules.works import build_work, copies, manifests_of, work_key
from tests.federation.support import config_map

OWNER = Owner(Key("default", "web"), "id-1")
CLUSTERS = {name: cluster(name) for name in "abc"}
DIVIDED = {"replicaScheduling": {}}


def work_for(template, name="a", existing=None, owner=OWNER, **spec):
    parsed = spec_of(binding(template, name, **spec))
    key = work_key(name, template)
    return build_work(owner, parsed, key, Overridden(template), existing, "work-id")


def specs(template, *members, scheduled=False, **spec):
    parsed = spec_of(binding(template, *members, **spec))
    made = copies(parsed, template, CLUSTERS, {}, scheduled=scheduled)
    return [copy.manifest["spec"] for copy in made.values()]


def test_a_work_has_the_name_that_karmada_gives_it():
    assert work_key("a", deployment("nginx")) == ("karmada-es-a", "nginx-687f7fb96f")
    role = {"kind": "ClusterRole", "metadata": {"name": "Team:Reader"}}
    assert work_key("a", role).name.startswith("team.reader-")


@given(
    st.integers(0, 200),
    st.dictionaries(st.sampled_from("abcdef"), st.integers(0, 30), min_size=1).filter(
        lambda weights: any(weights.values())
    ),
    st.sampled_from(["", "even", "odd!"]),
)
def test_apportioning_is_as_if_the_units_went_out_one_by_one(total, weights, uid):
    shares = dict.fromkeys(sorted(weights, reverse=bool(uid and fnv1a(uid) % 2)), 0)
    for _ in range(total):
        best = max(shares, key=lambda it: (Fraction(weights[it], 2 * shares[it] + 1), -shares[it]))
        shares[best] += 1
    assert apportion(total, weights, uid) == shares


def test_the_uid_turns_a_tie_and_any_total_is_quick():
    winners = {max("ab", key=apportion(1, {"a": 1, "b": 1}, uid).get) for uid in ("u0", "u1")}
    assert winners == {"a", "b"}
    assert apportion(2_000_000_000, {"a": 3, "b": 1}, "") == {"a": 1_500_000_000, "b": 500_000_000}


def test_static_weights_split_only_what_no_scheduler_has():
    def replicas(scheduled=False, **scheduling):
        placement = {"replicaScheduling": scheduling}
        made = specs(
            deployment("web"), *"abc", replicas=9, placement=placement, scheduled=scheduled
        )
        return [spec["replicas"] for spec in made]

    weights = [
        {"targetCluster": {"exclude": ["c"]}, "weight": 1},
        {"targetCluster": {"clusterNames": ["a"]}, "weight": 2},
    ]
    assert replicas(weightPreference={"staticWeightList": weights}) == [6, 3, 0]
    assert replicas() == [3, 3, 3]
    assert replicas(scheduled=True) == [0, 0, 0]
    assert replicas(replicaDivisionPreference="Aggregated") == [0, 0, 0]
    assert replicas(weightPreference={"dynamicWeight": "AvailableReplicas"}) == [0, 0, 0]


def test_replicas_are_left_alone_unless_the_binding_is_a_workload():
    assert specs(deployment("web"), "a")[0]["replicas"] == 1
    assert specs(deployment("web"), "a", replicaRequirements={})[0]["replicas"] == 0


def test_a_divided_job_shares_its_completions():
    job = config_map("job") | {"apiVersion": "batch/v1", "kind": "Job"}
    job["spec"] = {"parallelism": 4, "completions": 10}
    shares = [{"name": "a", "replicas": 3}, {"name": "b", "replicas": 1}]
    assert specs(job, replicas=4, clusters=shares, placement=DIVIDED) == [
        {"parallelism": 3, "completions": 7},
        {"parallelism": 1, "completions": 3},
    ]
    assert [it["completions"] for it in specs(job, replicas=4, clusters=shares)] == [10, 10]


def test_dependants_add_targets_and_evictions_hold_clusters():
    tasks = [{"fromCluster": "c"}, {"fromCluster": "d", "purgeMode": "Directly"}]
    needed = [{"clusters": [{"name": "a", "replicas": 5}, {"name": "b"}]}]
    spec = spec_of(binding(config_map("c"), "a", requiredBy=needed, gracefulEvictionTasks=tasks))
    assert (spec.targets, spec.held, spec.purged) == ({"a": 0, "b": 0}, {"a", "b", "c"}, {"d"})


def test_a_malformed_binding_names_its_field():
    with pytest.raises(Failure, match=r"\$\.suspension\.dispatching"):
        spec_of(binding(config_map("c"), suspension={"dispatching": "yes"}))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{kind: Service, spec: {clusterIP: a, clusterIPs: [a]}}", "{spec: {}}"),
        ("{kind: Service, spec: {clusterIP: None}}", "{spec: {clusterIP: None}}"),
        ("{kind: Secret, type: Opaque, data: {a: b}}", "{type: Opaque, data: {a: b}}"),
        (
            "{kind: Secret, type: kubernetes.io/service-account-token, data: {a: b}}",
            "{type: kubernetes.io/service-account-token}",
        ),
        (
            "{kind: ServiceAccount, secrets: [{name: x-token-1}, {name: x-token-2}, {name: own}]}",
            "{secrets: [{name: own}]}",
        ),
        (
            "{kind: Job, spec: {ttlSecondsAfterFinished: 1, selector: {matchLabels: "
            "{controller-uid: u}}, template: {metadata: {labels: {job-name: x, app: x}}}}}",
            "{spec: {selector: {matchLabels: {}}, template: {metadata: {labels: {app: x}}}}}",
        ),
        (
            "kind: Job\nspec: {manualSelector: true, selector: {matchLabels: {controller-uid: u}}}",
            "{spec: {manualSelector: true, selector: {matchLabels: {controller-uid: u}}}}",
        ),
    ],
)
def test_what_the_hub_allocated_is_pruned(before, after):
    manifest = yaml.safe_load(before) | {"metadata": {"name": "x", "uid": "u"}, "status": {}}
    prune(manifest)
    assert manifest == yaml.safe_load(after) | {"kind": manifest["kind"], "metadata": {"name": "x"}}


def test_a_manifest_lists_its_own_labels_and_annotations():
    (manifest,) = manifests_of(work_for(deployment("web"), conflictResolution="Overwrite"))
    labels, annotations = manifest["metadata"]["labels"], manifest["metadata"]["annotations"]
    assert annotations[keys.MANAGED_LABELS].split(",") == sorted(labels)
    assert annotations[keys.MANAGED_ANNOTATIONS].split(",") == sorted(annotations)
    assert (labels[keys.WORK_ID], annotations[keys.CONFLICT_RESOLUTION]) == ("work-id", "overwrite")


def test_an_update_keeps_what_others_put_on_the_work():
    existing = work_for(deployment("web"))
    existing["metadata"]["labels"] |= {"team": "blue", keys.WORK_ID: "first"}
    existing["metadata"]["finalizers"] = ["z.example/hold"]
    metadata = work_for(deployment("web"), existing=existing)["metadata"]
    assert metadata["labels"] == existing["metadata"]["labels"]
    assert metadata["finalizers"] == [keys.EXECUTION_FINALIZER, "z.example/hold"]


def test_a_work_passes_to_a_namesake_of_its_binding_and_to_no_other():
    web = deployment("web")
    reborn = work_for(web, existing=work_for(web), owner=Owner(OWNER.key, "id-2"))
    assert reborn["metadata"]["labels"][keys.NAMESPACED.id_label] == "id-2"
    for other in (Owner(Key("default", "other"), "id-1"), Owner(Key("", "web"), "id-3")):
        with pytest.raises(Failure, match="belongs to another binding"):
            work_for(web, existing=work_for(web), owner=other)


def test_the_status_sums_up_the_works_and_moves_its_time_only_with_the_verdict():
    web = deployment("web")
    owner = binding(web, "b", "a")
    works = [work_for(web, name) for name in "ba"]
    applied = {"type": "Applied", "status": "True"}
    works[0]["status"] = {"conditions": [applied | {"status": "False", "message": "over quota"}]}
    entries = [manifest_status(0, deployment("other")), manifest_status(0, web | {"status": {}})]
    works[1]["status"] = {"conditions": [applied], "manifestStatuses": entries}

    def verdict(now, works):
        owner["status"] = aggregate(owner, spec_of(owner), works, now)
        (condition,) = owner["status"]["conditions"]
        return condition["status"], condition["lastTransitionTime"]

    assert verdict("1", works) == verdict("2", works) == ("False", "1")
    assert owner["status"]["aggregatedStatus"] == [
        {"clusterName": "a", "applied": True, "health": "Unhealthy", "status": {"generation": 0}},
        {"clusterName": "b", "appliedMessage": "over quota", "health": "Unknown"},
    ]
    works[0]["status"] = {"conditions": [applied]}
    assert verdict("3", works) == ("True", "3")
    assert verdict("4", works[:1]) == ("False", "4")


def test_duplicated_gives_all_replicas_to_a_member_without_a_number():
    members = [{"name": "a"}, {"name": "b", "replicas": 1}, {"name": "c", "replicas": 0}]
    placement = {"replicaScheduling": {"replicaSchedulingType": "Duplicated"}}
    made = specs(deployment("web"), replicas=3, clusters=members, placement=placement)
    assert [spec["replicas"] for spec in made] == [3, 1, 0]


@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "PersistentVolume", "Namespace"])
def test_a_work_preserves_what_holds_data_unless_the_template_says_otherwise(kind):
    template = config_map("data") | {"kind": kind}
    assert work_for(template)["spec"]["preserveResourcesOnDeletion"]
    template["metadata"]["annotations"] = {keys.DELETE_IN_MEMBERS: "true"}
    assert not work_for(template)["spec"]["preserveResourcesOnDeletion"]
    assert not work_for(config_map("data"))["spec"]["preserveResourcesOnDeletion"]


@pytest.mark.parametrize(
    ("kind", "spec", "if_the_author_wrote_it"),
    [
        ("PersistentVolumeClaim", {"volumeName": "v"}, {"volumeName": "v"}),
        ("PersistentVolume", {"claimRef": {"name": "c", "uid": "u"}}, {"claimRef": {"name": "c"}}),
    ],
)
def test_a_binding_made_on_the_hub_does_not_travel(kind, spec, if_the_author_wrote_it):
    def pruned(annotations):
        metadata = {"name": "x", "annotations": annotations}
        prune(manifest := clone({"kind": kind, "metadata": metadata, "spec": spec}))
        return manifest["spec"], manifest["metadata"]["annotations"]

    assert pruned({"pv.kubernetes.io/bound-by-controller": "yes"}) == ({}, {})
    assert pruned({}) == (if_the_author_wrote_it, {})


def test_an_object_is_replaced_and_withdrawn_only_by_its_own_work():
    def shipped(cluster="a", uid="template-1", binding_id="id-1", work_id="work-1", **spec):
        template = config_map("settings")
        template["metadata"]["uid"] = uid
        work = work_for(template, cluster, owner=Owner(OWNER.key, binding_id), **spec)
        (manifest,) = manifests_of(work)
        manifest["metadata"]["labels"][keys.WORK_ID] = work_id
        return manifest

    observed = shipped()
    for ours in (shipped(uid="made-again"), shipped(binding_id="id-2", work_id="work-2")):
        assert replacement(ours, observed) == ours and may_withdraw(ours, observed)
    another_hub = {"uid": "template-2", "binding_id": "id-2", "work_id": "work-2"}
    for other, owner in (({"cluster": "b"}, "the Work karmada-es-a/"), (another_hub, "a Work of")):
        with pytest.raises(Failure, match=f"belongs to {owner}"):
            replacement(shipped(**other), observed)
        assert not may_withdraw(shipped(**other), observed)
        forced = shipped(**other, conflictResolution="Overwrite")
        assert replacement(forced, observed) == forced
