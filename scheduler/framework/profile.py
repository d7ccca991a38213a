"""A scheduler name with its plugins, and the running of their hooks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scheduler.containers.arrays import Floats, Mask
from scheduler.errors import UserError
from scheduler.framework.answers import Request
from scheduler.framework.deferring import deferring
from scheduler.framework.filtering import add_scores, filter_nodes, pre_filter_nodes, score_nodes
from scheduler.framework.hooks import call, call_or, requests_of
from scheduler.framework.plugin import Plugin
from scheduler.framework.replicas import Replicas
from scheduler.framework.verdict import Verdict
from scheduler.model import Node, Pod
from scheduler.model.shape import Shape
from scheduler.state.cluster import ClusterState
from scheduler.state.index import overrides

# The extension points of a KubeSchedulerConfiguration, and the hooks that each switches.
POINTS = {
    "preEnqueue": ("pre_enqueue",),
    "queueSort": ("queue_key",),
    "preFilter": ("pre_filter",),
    "filter": ("filter", "filter_nodes"),
    "postFilter": ("post_filter",),
    "score": ("score", "score_nodes"),
    "reserve": ("reserve", "unreserve"),
    "preBind": ("pre_bind", "ready", "when_ready"),
    "bind": ("bind",),
}
_OTHER_HOOKS = ("prepares", "was_under_way", "forget", "applies_to", "fallbacks")

Points = dict[str, list[Plugin]]  # the plugins at each extension point, or that have a hook


@dataclass(frozen=True)
class PluginSpec:
    plugin: type[Plugin]
    args: Any = None  # an instance of its Args; None for the defaults
    weight: int | None = None
    off_at: frozenset[str] = frozenset()  # extension points


@dataclass(frozen=True)
class ProfileSpec:
    name: str
    plugins: tuple[PluginSpec, ...]


def _build(spec: PluginSpec, cluster: ClusterState) -> Plugin:
    try:
        cluster.require(spec.plugin)
        plugin = spec.plugin(cluster.handle, spec.plugin.Args() if spec.args is None else spec.args)
        if not hasattr(plugin, "cluster"):
            raise TypeError("it must call super().__init__(cluster, args)")
        if not all(isinstance(each, int | float) for each in (plugin.weight, plugin.patience)):
            raise TypeError("its weight and patience must be numbers")
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"plugin {spec.plugin.__name__} failed in __init__: {cause}") from error
    cluster.subscribe(plugin)
    return plugin


class Profile:
    def __init__(self, spec: ProfileSpec, cluster: ClusterState) -> None:
        self.name = spec.name
        self._nodes, self._cycle_states = cluster.nodes, cluster.cycle_states
        self._cluster = cluster
        built = [(each, _build(each, cluster)) for each in spec.plugins]
        self.plugins = [plugin for _, plugin in built]
        self._weights = {p: p.weight if s.weight is None else s.weight for s, p in built}
        self.at = at = {
            point: [p for s, p in built if point not in s.off_at and overrides(s.plugin, *hooks)]
            for point, hooks in POINTS.items()
        }
        at |= {hook: [p for p in self.plugins if overrides(type(p), hook)] for hook in _OTHER_HOOKS}
        for hook in POINTS["preBind"]:
            at[hook] = [p for p in at["preBind"] if overrides(type(p), hook)]
        at["defers"] = [plugin for plugin in at["score"] if plugin.defers]
        # Plugins that share an `applies_to` are asked as one.
        self._conditions: dict[Callable[[Pod], object], Plugin] = {
            plugin.applies_to: plugin for plugin in at["applies_to"]
        }
        self._by_unmet: dict[tuple[object, ...], Points] = {}
        self._last_shape: Shape | None = None
        self._replicas: Replicas | None = None

    def begin(self, pod: Pod) -> Points:
        """Begins the pod's attempt, unless one is under way, and returns who takes part in it."""
        if (state := self._cycle_states.get(pod.uid)) is None:
            state = self._cycle_states[pod.uid] = {Profile: self._points_for(pod)}
        points: Points = state[Profile]
        return points

    def run_filters(
        self,
        pod: Pod,
        among: Mask | None = None,
        thorough: bool = False,
        only: Sequence[Plugin] | None = None,
        again: bool = False,
    ) -> Verdict:
        """Runs the filters.

        If `thorough`, each also judges the nodes that others have refused. `again` is for a pod
        that was given its node before.
        """
        at, among = self.begin(pod), self._nodes.present if among is None else among
        verdict = Verdict(among, among, partial(self.run_filters, pod, only=only))
        if pre_filter_nodes(_only(at["preFilter"], only), pod, self._cluster, verdict):
            self._cluster.spend(50 + pod.shape.size // 20, "running the filters")
            plugins, judged = _only(at["filter"], only), among if thorough else None
            verdict.feasible = filter_nodes(
                plugins, pod, self._cluster, verdict.feasible, verdict.refusals, judged, again
            )
        return verdict

    def find_nodes(self, pod: Pod) -> Verdict:
        """`run_filters`, but quicker for replicas. If the pod fits, refusals may be left out."""
        at = self.begin(pod)
        if pod.shape is not self._last_shape:
            return self._start_run(pod)
        among = self._nodes.present
        verdict = Verdict(among, among, partial(self.run_filters, pod))
        if not pre_filter_nodes(at["preFilter"], pod, self._cluster, verdict):
            return verdict
        replicas = self._replicas_like(pod, at)
        if replicas is None:
            replicas = self._replicas = Replicas(pod, at, self._weights, self._cluster)
        passing = replicas.passing & verdict.feasible
        verdict.feasible = filter_nodes(replicas.other_filters, pod, self._cluster, passing, [])
        return verdict if verdict.fits else self._start_run(pod)

    def scores(self, pod: Pod, feasible: Mask) -> list[tuple[Plugin, Floats]]:
        """Each plugin's weighted scores. They mean nothing outside `feasible`."""
        self._nodes.in_play = feasible
        scored = score_nodes(self.begin(pod)["score"], pod, self._cluster)
        scored = deferring(scored, None, self._weights, pod, feasible)
        return [(plugin, scores * float(self._weights[plugin])) for plugin, scores in scored]

    def total_scores(self, pod: Pod, feasible: Mask) -> Floats:
        """Minus infinity outside `feasible`."""
        nodes, at = self._nodes, self.begin(pod)
        if replicas := self._replicas_like(pod, at):
            total, plugins = replicas.scores, replicas.other_scorers
        else:
            total, plugins = None, at["score"]
        nodes.in_play = feasible
        scored = score_nodes(plugins, pod, self._cluster)
        if at["defers"]:
            scored = deferring(scored, total, self._weights, pod, feasible)
        total = add_scores(total, scored, self._weights)
        return np.where(feasible, 0.0 if total is None else total, -np.inf)

    def pre_filter(self, pod: Pod, plugins: Sequence[Plugin] | None = None) -> None:
        """For a path that comes to a later hook without running the filters.

        Answers do not count.
        """
        for plugin in _only(self.begin(pod)["preFilter"], plugins):
            call(plugin, plugin.pre_filter, pod)

    def reserve(self, pod: Pod, node: Node) -> list[Request]:
        """Returns the writes that must come before the bind."""
        if pod.uid not in self._cycle_states:  # an earlier reservation was undone
            self.pre_filter(pod)
        at = self.begin(pod)
        for plugin in at["reserve"]:
            self._cluster.guard.call(plugin, "reserve", plugin.reserve, pod, node)
        requests: list[Request] = []
        for plugin in at["pre_bind"]:
            requests += requests_of(plugin, plugin.pre_bind, pod, node)
        return requests

    def forget(self, pod: Pod) -> None:
        """Ends the pod's attempt, if one is under way."""
        if (state := self._cycle_states.get(pod.uid)) is not None:
            for plugin in state[Profile]["forget"]:
                call_or(None, plugin, plugin.forget, pod)
            del self._cycle_states[pod.uid]

    def _start_run(self, pod: Pod) -> Verdict:
        """Nothing is kept until a second pod follows one that fitted."""
        verdict = self.run_filters(pod)
        self._last_shape, self._replicas = pod.shape if verdict.fits else None, None
        return verdict

    def _points_for(self, pod: Pod) -> Points:
        unmet: tuple[object, ...] = ()

        def ask() -> Iterator[Plugin]:
            nonlocal unmet
            for holds, plugin in self._conditions.items():
                yield plugin
                if not holds(pod):
                    unmet += (holds,)

        self._cluster.guard.run("applies_to", ask())
        if (points := self._by_unmet.get(unmet)) is None:
            points = self._by_unmet[unmet] = {
                point: [plugin for plugin in plugins if plugin.applies_to not in unmet]
                for point, plugins in self.at.items()
            }
        return points

    def _replicas_like(self, pod: Pod, at: Points) -> Replicas | None:
        replicas = self._replicas
        if replicas is None or replicas.shape is not pod.shape or replicas.at is not at:
            return None
        if not replicas.catch_up(pod):
            self._replicas = None
        return self._replicas


def _only(plugins: list[Plugin], only: Sequence[Plugin] | None) -> list[Plugin]:
    return plugins if only is None else [plugin for plugin in plugins if plugin in only]
