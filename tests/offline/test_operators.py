"""Operators' resources become the pods and claims that their operators would make."""

import pytest

from scheduler.errors import UserError
from scheduler.memory.server import merged
from scheduler.model.node import ZONE
from scheduler.testing import pod, storage_class
from tests.offline.clusters import both_ways, bound, fates, nodes, owned, ready
from tests.support import ROOT

DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}
CLASSES = [
    storage_class("usual", provisioner="csi.example.com", annotations=DEFAULT),
    storage_class("local-path", provisioner="rancher.io/local-path"),
]
CLUSTER = [*nodes("a0", "b0", "c0"), *CLASSES]


def resource(api_version, kind, name, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def postgres(instances=3, **spec):
    spec = {"instances": instances, "storage": {"size": "1Gi"}, **spec}
    return resource("postgresql.cnpg.io/v1", "Cluster", "pg", **spec)


def kafka(**spec):
    return resource("kafka.strimzi.io/v1beta2", "Kafka", "k", **{"kafka": {}, **spec})


def pool(name, replicas, roles=("broker",), **spec):
    spec |= {"replicas": replicas, "roles": list(roles)}
    return resource(
        "kafka.strimzi.io/v1", "KafkaNodePool", name, {"strimzi.io/cluster": "k"}, **spec
    )


def elastic(*node_sets, **spec):
    api_version = "elasticsearch.k8s.elastic.co/v1"
    return resource(api_version, "Elasticsearch", "es", nodeSets=list(node_sets), **spec)


def claims(answer):
    return {
        fate["pod"].removeprefix("default/"): [
            (link["claim"], link["storageClass"]) for link in fate["volumes"]
        ]
        for fate in answer["pods"]
    }


def cpu(count):
    return {"requests": {"cpu": count}}


def test_postgres_gets_its_claims_and_spreads_where_it_can(put):
    more = {"walStorage": {"size": "1Gi", "storageClass": "local-path"}}
    more["tablespaces"] = [{"name": "Old_Data", "storage": {"size": "1Gi"}}]
    answer = put("simulate --strict", CLUSTER, postgres(4, **more))
    assert (answer["status"], len(set(fates(answer).values()))) == (0, 3)
    assert claims(answer)["pg-4"] == [
        ("pg-4", "usual"),
        ("pg-4-wal", "local-path"),
        ("pg-4-tbs-old-data", "usual"),
    ]
    assert any("estimate" in note for note in answer["notes"])


@pytest.mark.parametrize(
    ("affinity", "placed"),
    [
        ({"podAntiAffinityType": "required"}, 4),
        ({"podAntiAffinityType": "required", "topologyKey": ZONE}, 3),
        ({"podAntiAffinityType": "required", "enablePodAntiAffinity": False}, 5),
        ({"nodeSelector": {"disk": "ssd"}}, 0),
    ],
)
def test_postgres_has_its_own_words_for_affinity(put, affinity, placed):
    assert (
        put("simulate", [*CLUSTER, *nodes("a1")], postgres(5, affinity=affinity))["placed"]
        == placed
    )


def test_postgres_that_runs_keeps_its_numbers_and_is_rolled_when_it_grows(put):
    cluster = [*CLUSTER]
    for name, home, role in (("pg-2", "a0", "primary"), ("pg-5", "b0", "replica")):
        labels = {"cnpg.io/cluster": "pg", "cnpg.io/instanceRole": role}
        instance = pod(name, node=home, cpu=1, claims=[name], labels=labels)
        cluster += [ready(owned(instance, "Cluster", "pg")), *bound(name, node=home)]
    answer = put("simulate", cluster, postgres(3, resources=cpu(3)))
    assert fates(answer, "new") == {"pg-6": "c0"}
    assert fates(answer, "replaced") == {"pg-2": "a0", "pg-5": "b0"}
    assert put("simulate --restart cluster/pg", cluster)["placed"] == 2
    assert put("capacity cluster/pg", [*cluster, *nodes("d0")])["cause"] == "volume"


@pytest.mark.parametrize(("instances", "waves", "blocked"), [(1, 1, 1), (2, 2, 0), (3, 3, 0)])
def test_a_drain_counts_on_a_switchover_unless_the_primary_is_alone(put, instances, waves, blocked):
    applied = postgres(instances, storage={"size": "1Gi", "storageClass": "local-path"})
    plan = put("drain-plan --all", CLUSTER, applied)
    assert (len(plan["waves"]), len(plan["blocked"])) == (waves, blocked)
    assert len(put("audit --check budget", CLUSTER, applied)["findings"]) == blocked


def test_kafkas_pools_share_its_numbers_its_template_and_its_budget(put):
    disk = {"type": "persistent-claim", "size": "1Gi"}
    jbod = {
        "type": "jbod",
        "volumes": [{**disk, "id": 0}, {**disk, "id": 1, "class": "local-path"}],
    }
    pools = pool("b", 2, storage=jbod), pool("c", 1, ["controller"], storage=disk), pool("e", 1)
    answer = put("simulate --strict", CLUSTER, kafka(entityOperator={"userOperator": {}}), *pools)
    assert claims(answer) == {
        "k-b-0": [("data-0-k-b-0", "usual"), ("data-1-k-b-0", "local-path")],
        "k-b-1": [("data-0-k-b-1", "usual"), ("data-1-k-b-1", "local-path")],
        "k-c-2": [("data-k-c-2", "usual")],
        "k-e-3": [],
        "k-entity-operator-0": [],
    }
    assert answer["status"] == 0
    drained = put("simulate --drain a0 --drain b0 --drain c0", CLUSTER, kafka(), *pools)
    assert {entry["budget"] for entry in drained["blocked"]} == {"default/k-kafka"}


def test_a_pool_takes_what_it_leaves_out_from_its_kafka(put):
    shared = kafka(kafka={"resources": cpu(5), "rack": {"topologyKey": "rack"}})
    pools = pool("a", 1, resources=cpu(1)), pool("b", 1, ["controller"])
    answer = put(
        "simulate", CLUSTER, shared, *pools, pool("c", 1, ["controller"], resources=cpu(1))
    )
    assert [fate["cause"] for fate in answer["pods"]] == ["rules", "room", None]


def test_a_kafka_from_before_node_pools_has_brokers_and_zookeepers(put):
    answer = put("simulate", CLUSTER, kafka(kafka={"replicas": 2}, zookeeper={"replicas": 1}))
    assert list(fates(answer)) == ["k-kafka-0", "k-kafka-1", "k-zookeeper-0"]


@pytest.mark.parametrize(
    ("applied", "why"),
    [
        (kafka(), "its pods come from KafkaNodePools"),
        (pool("b", 1), "its Kafka k"),
        (postgres(plugins=[{"name": "x"}]), "spec.plugins"),
        (postgres(affinity={"nodeSelecter": {}}), "did you mean nodeSelector?"),
        (elastic({"name": "x", "sidecars": []}), "spec.nodeSets[0].sidecars is not a field"),
    ],
)
def test_the_part_of_a_resource_that_is_passed_over_is_unjudged(put, applied, why):
    answer = put("simulate", CLUSTER, applied)
    assert (answer["status"], why in answer["unjudged"][0]["why"]) == (3, True)


@both_ways
def test_a_change_to_a_kafka_or_a_pool_meets_the_other_in_the_cluster(put):
    def stored(item):
        return merged(item, {"metadata": {"namespace": "default"}})

    large = kafka(kafka={"resources": cpu(5), "config": {"password": "hunter2"}})
    assert fates(put("simulate", [*CLUSTER, stored(large)], pool("b", 1))) == {"k-b-0": "room"}
    answer = put("simulate", [*CLUSTER, stored(pool("b", 1))], large)
    assert (fates(answer), answer["unjudged"]) == ({"k-b-0": "room"}, [])


def test_a_plugin_that_watches_an_operators_kind_leaves_its_model_on(put, write):
    plugin = """
        from scheduler import Plugin, Resource

        class Cluster(Resource):
            api_version, plural = "postgresql.cnpg.io/v1", "clusters"

        class Watcher(Plugin):
            watches = (Cluster,)

            def filter(self, pod, node):
                assert self.cluster.objects(Cluster)
    """
    assert (
        put(f"simulate --plugin {write(plugin, name='p.py')}", CLUSTER, postgres())["placed"] == 3
    )


def test_postgres_that_hibernates_gives_up_its_pods(put):
    instance = pod("pg-1", node="n0", cpu=3, labels={"cnpg.io/cluster": "pg"})
    cluster = [*nodes("n0"), ready(owned(instance, "Cluster", "pg")), pod("next", cpu=3)]
    asleep = merged(postgres(1), {"metadata": {"annotations": {"cnpg.io/hibernation": "on"}}})
    assert fates(put("simulate", cluster, asleep)) == {"next": "n0"}


@pytest.mark.parametrize(("instances", "drained"), [(1, "a0 b0 c0"), (3, "a0 b0")])
def test_a_maintenance_window_lifts_the_operators_budgets(put, instances, drained):
    local = {"storage": {"size": "1Gi", "storageClass": "local-path"}}
    question = "simulate " + " ".join(f"--drain {name}" for name in drained.split())
    assert put(question, CLUSTER, postgres(instances, **local))["blocked"]
    lifted = postgres(instances, **local, nodeMaintenanceWindow={"inProgress": True})
    assert put(question, CLUSTER, lifted)["blocked"] == []


@pytest.mark.parametrize(
    ("node_set", "placed"),
    [
        ({}, 1),  # 2Gi each
        ({"podTemplate": {"spec": {"containers": [{"name": "elasticsearch"}]}}}, 1),
        (
            {
                "podTemplate": {
                    "spec": {"containers": [{"name": "elasticsearch", "resources": cpu(1)}]}
                }
            },
            3,
        ),
        ({"resources": {"limits": {"memory": "1Gi"}}}, 3),
        ({"resources": cpu(1), "zoneAwareness": {"zones": ["b"]}}, 0),
    ],
)
def test_elasticsearch_asks_for_memory_unless_it_is_told_otherwise(put, node_set, placed):
    cluster = [*nodes("a0", memory="3Gi"), *CLASSES]
    answer = put("simulate", cluster, elastic({"name": "hot", "count": 3, **node_set}))
    assert answer["placed"] == placed
    assert claims(answer)["es-es-hot-0"] == [("elasticsearch-data-es-es-hot-0", "usual")]


def test_elasticsearch_with_a_volume_of_its_own_gets_no_claim(put):
    own = {"spec": {"volumes": [{"name": "elasticsearch-data", "emptyDir": {}}]}}
    answer = put("simulate", CLUSTER, elastic({"name": "x", "count": 1, "podTemplate": own}))
    assert claims(answer) == {"es-es-x-0": []}


@pytest.mark.parametrize(
    ("masters", "spec", "blocks"),
    [(1, {}, True), (3, {}, False), (1, {"podDisruptionBudget": {}}, False)],
)
def test_elasticsearch_guards_its_only_master(put, masters, spec, blocks):
    sets = [
        {"name": "m", "count": masters, "config": {"node.roles": ["master"]}},
        {"name": "d", "count": 2, "config": {"node.roles": ["data_hot", "ingest"]}},
    ]
    assert bool(put("audit --check budget", CLUSTER, elastic(*sets, **spec))["findings"]) is blocks


@pytest.mark.parametrize(
    ("applied", "complaint"),
    [
        (postgres("3"), "Cluster: spec.instances: Expected `int`"),
        (postgres(10**9), "spec.instances: Expected `int` <= 10000"),
        (postgres(storage={}), "spec.storage.size is missing"),
        (postgres(resources=cpu("lots")), "'lots' is not a quantity"),
        (pool("b", None), "spec.replicas is missing"),
        (elastic({"count": 1}), r"spec.nodeSets\[0\]: .*`name`"),
    ],
)
def test_a_faulty_resource_is_named_with_its_field(put, applied, complaint):
    with pytest.raises(UserError, match=f"applied.yaml:1: .*{complaint}"):
        put("simulate", CLUSTER, applied)


def test_users_can_describe_an_operator_of_their_own(put, write):
    cache = resource("cache.example.com/v1", "Cache", "c", shards=2, memory="10Gi")
    example = ROOT / "examples" / "cache_operator.py"
    answer = put(f"simulate --strict --plugin {example}", nodes("n0"), cache)
    assert (fates(answer), answer["unjudged"]) == ({"c-0": "n0", "c-1": "room"}, [])
    cache["spec"].pop("shards")
    with pytest.raises(UserError, match="the operator Cache failed: KeyError: 'shards'"):
        put(f"simulate --plugin {example}", nodes("n0"), cache)


def test_postgres_scratch_volume_needs_its_class(put):
    wanted = {"storageClassName": "gone", "resources": {"requests": {"storage": "1Gi"}}}
    scratch = {"volumeClaimTemplate": {"spec": wanted}}
    answer = put("simulate", CLUSTER, postgres(1, ephemeralVolumeSource=scratch))
    assert fates(answer) == {"pg-1": "volume"}


@pytest.mark.parametrize(
    ("labels", "made"),
    [
        ({"app.kubernetes.io/name": "postgresql"}, [postgres(1)]),
        ({"app.kubernetes.io/name": "kafka"}, [kafka(), pool("b", 1)]),
        ({"elasticsearch.k8s.elastic.co/node-data": "true"}, [elastic({"name": "a", "count": 1})]),
    ],
)
def test_their_pods_have_the_labels_that_people_select(put, labels, made):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": labels}}
    shuns = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster = [*nodes("a0"), *CLASSES, pod("shy", node="a0", affinity=shuns)]
    assert list(fates(put("simulate", cluster, *made)).values()) == ["rules"]
