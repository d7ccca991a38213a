"""The rules about disks in which Berth is stricter or cleverer than kube-scheduler."""

from dataclasses import dataclass
from enum import StrEnum

from scheduler.plugins.keep_place import place


class Rule(StrEnum):
    CAPACITY_ADDS_UP = "capacity-adds-up"
    SINGLE_ATTACH = "single-attach"
    WHOLE_MATCH = "whole-match"
    RESELECT_NODE = "reselect-node"
    TIED_FIRST = "tied-first"
    STRICT_ATTACH_LIMITS = "strict-attach-limits"
    RESUME_FIRST = "resume-first"
    RECHECK_FIT = "recheck-fit"
    NAMED_NODE_VOLUMES = "named-node-volumes"
    KEEP_PLACE = place.RULE
    MAKE_WAY = "make-way"
    NEEDS_DRIVER = "needs-driver"
    FOLLOW_SOURCE = "follow-source"
    NEAR_REPLICAS = "near-replicas"
    STAY_ATTACHED = "stay-attached"
    AVOID_FAILED_ATTACH = "avoid-failed-attach"
    CLOSEST_SIZE = "closest-size"
    MOVABLE_VICTIMS = "movable-victims"


OFF_BY_DEFAULT = frozenset({Rule.MAKE_WAY})  # it evicts other people's pods


@dataclass(frozen=True)
class RuleArgs:
    keep_place_for: float = place.KEEP_FOR
    make_way_per_minute: float = 30.0
    make_way_burst: int = 10
