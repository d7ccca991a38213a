"""What well-known operators make of their resources, by their documented defaults."""

from scheduler import Operator
from scheduler.model import Kind, Pod
from scheduler.offline.reading.operators.cloudnative_pg import Cluster, StoredCluster
from scheduler.offline.reading.operators.eck import (
    CLUSTER,
    MASTER,
    Elasticsearch,
    StoredElasticsearch,
)
from scheduler.offline.reading.operators.strimzi import (
    CONTROLLER,
    Kafka,
    KafkaNodePool,
    StoredKafka,
    StoredPool,
)

BUILT_IN: tuple[type[Operator], ...] = (Cluster, Elasticsearch, Kafka, KafkaNodePool)
KINDS: tuple[Kind, ...] = (StoredCluster, StoredElasticsearch, StoredKafka, StoredPool)


def voting_cluster(pod: Pod) -> str | None:
    """Names the pods with which it votes. Empty if it does not; None if its labels do not say."""
    labels = pod.labels
    if (kafka := labels.get("strimzi.io/cluster")) is not None:
        is_zookeeper = labels.get("strimzi.io/name", "").endswith("-zookeeper")
        role = "ZooKeeper" if is_zookeeper else "controllers"
        votes = is_zookeeper or labels.get(CONTROLLER) == "true"
        return f"the {role} of Kafka {pod.namespace}/{kafka}" if votes else ""
    if (is_master := labels.get(MASTER)) is not None:
        name = f"the masters of Elasticsearch {pod.namespace}/{labels.get(CLUSTER)}"
        return name if is_master == "true" else ""
    return None
