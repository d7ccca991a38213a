"""The built-in plugins in their order, and the settings that run them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from scheduler.api import Cluster
from scheduler.core.settings import Settings
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import PluginSpec, ProfileSpec
from scheduler.model import Kind
from scheduler.plugins.declared_features import NodeDeclaredFeatures
from scheduler.plugins.devices.plugin import DynamicResources
from scheduler.plugins.drivers.attachments import AvoidFailedAttach, StayAttached
from scheduler.plugins.drivers.capacity_sum import CapacityAddsUp
from scheduler.plugins.drivers.closest_size import ClosestSize
from scheduler.plugins.drivers.follow_source import FollowSource
from scheduler.plugins.drivers.movable_victims import MovableVictims
from scheduler.plugins.drivers.near_replicas import NearReplicas
from scheduler.plugins.drivers.needs_driver import NeedsDriver
from scheduler.plugins.gates import SchedulingGates, SupportedConstraints
from scheduler.plugins.images import ImageLocality
from scheduler.plugins.keep_place.plugin import KeepPlace
from scheduler.plugins.make_way.movable import Movable
from scheduler.plugins.make_way.plugin import MakeWay
from scheduler.plugins.node_affinity import NodeAffinity
from scheduler.plugins.pod_affinity import InterPodAffinity
from scheduler.plugins.ports import NodePorts
from scheduler.plugins.preemption.plugin import DefaultPreemption
from scheduler.plugins.resources import NodeResourcesBalancedAllocation, NodeResourcesFit
from scheduler.plugins.rules import OFF_BY_DEFAULT, Rule, RuleArgs
from scheduler.plugins.spread import PodTopologySpread
from scheduler.plugins.taints import NodeUnschedulable, TaintToleration
from scheduler.plugins.volumes.binding import VolumeBinding
from scheduler.plugins.volumes.limits import NodeVolumeLimits
from scheduler.plugins.volumes.restrictions import VolumeRestrictions
from scheduler.plugins.volumes.storage import Storage
from scheduler.plugins.volumes.zone import VolumeZone

# In kube-scheduler's order, which decides under which reason a node is counted.
# No config can switch SupportedConstraints off: a hard constraint is never ignored.
DEFAULT_PLUGINS: tuple[type[Plugin], ...] = (
    SupportedConstraints,
    SchedulingGates,
    NodeUnschedulable,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    DefaultPreemption,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    NodeDeclaredFeatures,
)

# Berth's own rules have their own switch, so a config's "*" does not take them away. Those that are
# not listed change what one of the plugins above does.
RULE_PLUGINS: dict[Rule, type[Plugin]] = {
    Rule.NEEDS_DRIVER: NeedsDriver,
    Rule.FOLLOW_SOURCE: FollowSource,
    Rule.AVOID_FAILED_ATTACH: AvoidFailedAttach,
    Rule.CAPACITY_ADDS_UP: CapacityAddsUp,  # where it refuses, VolumeBinding does that
    Rule.NEAR_REPLICAS: NearReplicas,
    Rule.STAY_ATTACHED: StayAttached,
    Rule.CLOSEST_SIZE: ClosestSize,
    Rule.MOVABLE_VICTIMS: MovableVictims,
    Rule.KEEP_PLACE: KeepPlace,
    Rule.MAKE_WAY: MakeWay,
}


def default_profile(name: str, *more: PluginSpec) -> ProfileSpec:
    return ProfileSpec(name, (*map(PluginSpec, DEFAULT_PLUGINS), *more))


def settings_for(
    *profiles: ProfileSpec,
    disabled_rules: Iterable[str] = (),
    enabled_rules: Iterable[str] = (),
    args: RuleArgs | None = None,
) -> Settings:
    """Adds the rules to the profiles. By default there is one, with the built-in plugins."""
    enabled, disabled = set(map(Rule, enabled_rules)), set(map(Rule, disabled_rules))
    rules = (frozenset(Rule) - OFF_BY_DEFAULT | enabled) - disabled
    args = args or RuleArgs()
    given = {KeepPlace: KeepPlace.Args(args.keep_place_for), MakeWay: args}
    added = tuple(
        PluginSpec(plugin, given.get(plugin))
        for rule, plugin in RULE_PLUGINS.items()
        if rule in rules
    )
    extended = (
        replace(each, plugins=each.plugins + added)
        for each in profiles or [default_profile("berth")]
    )
    # Users' plugins may read `cluster.storage` even where a config disables every volume plugin.
    return Settings(tuple(extended), rules, (Storage, Movable), Rule.RECHECK_FIT in rules, Cluster)


@cache
def builtin_kinds() -> Mapping[str, Kind]:
    """By name. Where two share one, the first to be declared has it."""
    return {kind.kind: kind for kind in reversed(settings_for().kinds)}
