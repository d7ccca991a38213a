"""What well-known operators make of their resources, by their documented defaults."""

from scheduler import Operator
from scheduler.offline.reading.operators.cloudnative_pg import Cluster
from scheduler.offline.reading.operators.eck import Elasticsearch
from scheduler.offline.reading.operators.strimzi import Kafka, KafkaNodePool

BUILT_IN: tuple[type[Operator], ...] = (Cluster, Elasticsearch, Kafka, KafkaNodePool)
