"""What some plugins made of a pod, kept for the replicas that follow it."""

from collections.abc import Iterator, Mapping

import numpy as np

from scheduler.containers.arrays import Floats, Mask
from scheduler.framework.filtering import add_scores, filter_nodes, score_nodes
from scheduler.framework.hooks import call
from scheduler.framework.plugin import Plugin
from scheduler.model import Pod
from scheduler.state.cluster import ClusterState
from scheduler.state.index import overrides

MOST_REDONE = 16  # rows; beyond that it is quicker to start anew


class Replicas:
    """The sum of the answers of the plugins that say `answers_are_local`.

    Those that have `filter` or `score` are asked again about each node whose requests change.
    """

    def __init__(
        self,
        pod: Pod,
        at: Mapping[str, list[Plugin]],
        weights: Mapping[Plugin, int],
        cluster: ClusterState,
    ) -> None:
        self.shape, self.at = pod.shape, at
        self._cluster, self._weights, nodes = cluster, weights, cluster.nodes
        self._versions, self._seen = (nodes.layout, nodes.images_version), nodes.touches
        judges = {*at["filter"], *at["score"]}
        local = {plugin for plugin in judges if call(plugin, plugin.answers_are_local, pod)}
        self.other_filters = [plugin for plugin in at["filter"] if plugin not in local]
        self.other_scorers = [plugin for plugin in at["score"] if plugin not in local]
        fixed_filters, self._filters = _split(at["filter"], local, "filter")
        fixed_scorers, self._scorers = _split(at["score"], local, "score")

        self._open = self._passing(nodes.present, fixed_filters, pod)
        self.passing = self._passing(self._open, self._filters, pod).copy()
        nodes.in_play = nodes.present
        self._fixed = self._sum(np.zeros(nodes.size), fixed_scorers, pod)
        self.scores = self._sum(self._fixed, self._scorers, pod).copy()

    def catch_up(self, pod: Pod) -> bool:
        """False if too much has changed."""
        nodes = self._cluster.nodes
        if (nodes.layout, nodes.images_version) != self._versions:
            return False
        if (touches := nodes.touches) == self._seen:
            return True
        if touches - self._seen > MOST_REDONE:
            return False
        self._cluster.guard.run("filter or score", self._redo(pod, nodes.touched_since(self._seen)))
        self._seen = touches
        return True

    def _redo(self, pod: Pod, rows: list[int]) -> Iterator[Plugin]:
        for row in rows:
            if node := self._cluster.nodes.rows[row].node:
                passes, score = self._open.item(row), self._fixed.item(row)
                for plugin in self._filters:
                    yield plugin
                    passes = passes and plugin.filter(pod, node) is None
                for plugin in self._scorers:
                    yield plugin
                    score += self._weights[plugin] * plugin.score(pod, node)
                self.passing[row], self.scores[row] = passes, score

    def _passing(self, among: Mask, plugins: list[Plugin], pod: Pod) -> Mask:
        return filter_nodes(plugins, pod, self._cluster, among, [])

    def _sum(self, start: Floats, plugins: list[Plugin], pod: Pod) -> Floats:
        total = add_scores(start, score_nodes(plugins, pod, self._cluster), self._weights)
        return start if total is None else total


def _split(
    plugins: list[Plugin], local: set[Plugin], hook: str
) -> tuple[list[Plugin], list[Plugin]]:
    """The local ones without the hook for one node, and those with it."""
    kept = [plugin for plugin in plugins if plugin in local]
    with_it = [plugin for plugin in kept if overrides(type(plugin), hook)]
    return [plugin for plugin in kept if plugin not in with_it], with_it
