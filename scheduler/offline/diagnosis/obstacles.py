"""Everything that stands between a pod and each node."""

from typing import NamedTuple

import numpy as np

from scheduler import Cause, Pod, Refusal
from scheduler.containers.arrays import Mask, without
from scheduler.framework.plugin import Plugin
from scheduler.framework.verdict import cause_of
from scheduler.offline.simulation.simulator import Simulation


class Obstacle(NamedTuple):
    plugin: Plugin
    refusal: Refusal
    cause: Cause
    is_outright: bool = False  # it is about the pod, and no node was looked at


def obstacles_of(pod: Pod, simulation: Simulation, among: Mask) -> list[Obstacle]:
    """Unlike a decision, this goes on past a plugin that rejects the pod outright."""
    found, plugins = [], simulation.plugins_of(pod)
    while (verdict := simulation.verdict(pod, among, thorough=True, only=plugins)).rejection:
        plugin, reject = verdict.rejection
        if plugin not in plugins:  # it is too costly to judge
            break
        refusal = Refusal(among, reject.reason, False)
        found.append(Obstacle(plugin, refusal, type(plugin).cause, is_outright=True))
        plugins.remove(plugin)
    for plugin, refusal in verdict.refusals:
        if not refusal.last_resort and (refusal.rows & among).any():
            found.append(Obstacle(plugin, refusal, cause_of(plugin, refusal)))
    return found


def unobstructed(obstacles: list[Obstacle], among: Mask) -> Mask:
    for obstacle in obstacles:
        among = among & ~obstacle.refusal.rows
    return among


def by_obstacles(obstacles: list[Obstacle], among: Mask) -> list[tuple[list[Obstacle], Mask]]:
    """Nodes with the same obstacles; first those with the fewest, then the larger groups."""
    groups: list[tuple[tuple[int, ...], Mask]] = [((), among)] if among.any() else []
    for index, (_, refusal, *_) in enumerate(obstacles):
        halves = [((*held, index), rows & refusal.rows) for held, rows in groups]
        halves += [(held, without(rows, refusal.rows)) for held, rows in groups]
        groups = [(held, rows) for held, rows in halves if rows.any()]
    groups.sort(key=lambda pair: (len(pair[0]), -np.count_nonzero(pair[1]), pair[0]))
    return [([obstacles[index] for index in held], rows) for held, rows in groups]
