# The plugin API. `make docs` turns this list and the docstrings into docs/api/.
from .api import Cluster as Cluster, Index as Index, Plugin as Plugin
from .containers.arrays import (
    EVERY_ROW as EVERY_ROW,
    NUDGE as NUDGE,
    Floats as Floats,
    Integers as Integers,
    Mask as Mask,
    Memo as Memo,
    Recent as Recent,
    Rows as Rows,
    grown as grown,
    has_any as has_any,
    roomier as roomier,
    without as without,
)
from .containers.counting import (
    Counts as Counts,
    CountSum as CountSum,
    MultiMap as MultiMap,
    SelectorIndex as SelectorIndex,
    bump as bump,
    bump_all as bump_all,
)
from .containers.labels import LabelColumn as LabelColumn
from .framework.answers import (
    Bind as Bind,
    Cause as Cause,
    Create as Create,
    Delete as Delete,
    Preemption as Preemption,
    Refusal as Refusal,
    Reject as Reject,
    Request as Request,
    Verify as Verify,
    Write as Write,
)
from .framework.operator import Operator as Operator
from .framework.plugin import Arguments as Arguments, Topic as Topic
from .framework.verdict import Verdict as Verdict
from .model.affinity import (
    Affinity as Affinity,
    PodQuery as PodQuery,
    Spread as Spread,
    Term as Term,
    WireNodeAffinity as WireNodeAffinity,
    WireSpread as WireSpread,
)
from .model.csi import (
    Attachment as Attachment,
    Driver as Driver,
    NodeDrivers as NodeDrivers,
    StorageCapacity as StorageCapacity,
)
from .model.disks import Disk as Disk, DiskUse as DiskUse
from .model.disruptions import (
    eviction_refusal as eviction_refusal,
    takes_a_disruption as takes_a_disruption,
)
from .model.groups import NativePodGroup as NativePodGroup
from .model.node import (
    CORDON as CORDON,
    HOSTNAME as HOSTNAME,
    ZONE as ZONE,
    Node as Node,
    Taint as Taint,
    Toleration as Toleration,
)
from .model.placeholder import KUBE_SCHEDULER as KUBE_SCHEDULER, Placeholder as Placeholder
from .model.pod import ClaimUse as ClaimUse, Pod as Pod, ResourceClaimUse as ResourceClaimUse
from .model.protobuf import protobuf_field as protobuf_field
from .model.quantity import (
    LARGEST as LARGEST,
    Quantity as Quantity,
    duration as duration,
    instant as instant,
    millis as millis,
)
from .model.requests import ExtendedRequest as ExtendedRequest
from .model.resource import Resource as Resource
from .model.selectors import (
    ANY_NODE as ANY_NODE,
    EVERYTHING as EVERYTHING,
    NEGATIONS as NEGATIONS,
    NODE_NAME as NODE_NAME,
    NodeSelector as NodeSelector,
    Requirement as Requirement,
    Selector as Selector,
    WireNodeSelector as WireNodeSelector,
)
from .model.shape import HostPort as HostPort, Shape as Shape
from .model.storage import (
    SELECTED_NODE as SELECTED_NODE,
    Claim as Claim,
    Demand as Demand,
    Source as Source,
    StorageClass as StorageClass,
    Volume as Volume,
)
from .model.wire import (
    NULL as NULL,
    Metadata as Metadata,
    Object as Object,
    Owner as Owner,
    Value as Value,
    Wire as Wire,
    intern as intern,
    part as part,
    recency as recency,
    under as under,
)
from .model.workloads import (
    Budget as Budget,
    Namespace as Namespace,
    PodSet as PodSet,
    PriorityClass as PriorityClass,
    ReplicaSet as ReplicaSet,
    ReplicationController as ReplicationController,
    Service as Service,
    StatefulSet as StatefulSet,
)
from .plugins.devices.model.claims import ResourceClaim as ResourceClaim
from .plugins.volumes.events import (
    AttachSlotFreed as AttachSlotFreed,
    CapacityChanged as CapacityChanged,
    ClaimChanged as ClaimChanged,
    ClassChanged as ClassChanged,
    DriverChanged as DriverChanged,
    VolumeOffered as VolumeOffered,
)
from .plugins.volumes.storage import Storage as Storage
from .plugins.volumes.zone import full_reach as full_reach, is_tying as is_tying
from .state.columns import ResourceColumns as ResourceColumns
from .state.events import (
    Event as Event,
    NamedEvent as NamedEvent,
    NamespaceChanged as NamespaceChanged,
    NodeAdded as NodeAdded,
    NodeAllocatableChanged as NodeAllocatableChanged,
    NodeAnnotationsChanged as NodeAnnotationsChanged,
    NodeChecked as NodeChecked,
    NodeEvent as NodeEvent,
    NodeFeaturesChanged as NodeFeaturesChanged,
    NodeLabelsChanged as NodeLabelsChanged,
    NodeRemoved as NodeRemoved,
    NodeTaintsChanged as NodeTaintsChanged,
    ObjectChanged as ObjectChanged,
    PodEvent as PodEvent,
    PodPlaced as PodPlaced,
    PodRemoved as PodRemoved,
)
from .state.holds import Hold as Hold, Holds as Holds
from .state.node_info import NodeInfo as NodeInfo, PodInfo as PodInfo
from .state.nodes import Nodes as Nodes
from .state.trial import Trial as Trial
from .text.spelling import did_you_mean as did_you_mean
from .timestamps import timestamp as timestamp
