"""The arithmetic of soft topology spread, which is kube-scheduler's.

Each rule adds to a node's raw score the peers in its domain, which weigh more where there are
more domains, and its maxSkew less one. The lowest raw score is the best.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from scheduler import HOSTNAME, Counts, Floats, Mask, Nodes, Spread
from scheduler.plugins.scoring import extremes


class Crowding(NamedTuple):
    rule: Spread
    peers: Counts
    counted: Mask | None  # the nodes whose pods count for a domain; None for all


def scores_by_node(crowdings: Sequence[Crowding], nodes: Nodes, scored: Mask) -> Floats:
    rows, raw = scored.nonzero()[0], np.full(nodes.size, 0.5)  # so that it rounds to the nearest
    for rule, peers, counted in crowdings:
        column = nodes.label(rule.topology_key)
        if rule.topology_key == HOSTNAME:
            theirs, counts = peers.counts(nodes.size)
            raw += column.has * (rule.max_skew - 1.0)
            raw[theirs] += counts * log(len(rows) + 2) * column.has[theirs]
        else:
            weight = log(np.count_nonzero(column.sizes(scored)) + 2)
            by_domain = column.per_domain(peers, counted) * weight + (rule.max_skew - 1.0)
            by_domain[0] = 0.0
            raw += column.expand(by_domain)
    np.floor(raw, raw)
    lowest, highest = extremes(raw, rows)
    scores: Floats = np.floor((highest + lowest - raw) * 100.0 / highest) if highest else raw + 100
    return scores


def scores_by_zone(hosts: Crowding, zones: Crowding, nodes: Nodes, scored: Mask) -> Floats | None:
    """The same for one rule on hostnames and one on a few domains, at half the cost.

    The nodes of a zone are alike, but for the few that have peers. None if that does not hold.
    """
    column, peers = nodes.label(zones.rule.topology_key), hosts.peers.rows
    is_simple = zones.peers is hosts.peers and zones.counted is None and len(peers) < 100
    if not (is_simple and column.has_few_domains and nodes.label(HOSTNAME).labelled == nodes.count):
        return None
    sizes = column.sizes(scored)
    if min(filter(None, sizes)) <= len(peers):  # each node of that zone may have a peer
        return None
    zone_weight, host_weight = log(len(sizes) - sizes.count(0) + 2), log(sum(sizes) + 2)
    rows, counts = hosts.peers.counts(nodes.size)
    codes, base = column.codes[rows], 0.5 + (hosts.rule.max_skew - 1.0)
    in_zones, slack = np.bincount(codes, counts, len(sizes)).tolist(), zones.rule.max_skew - 1.0
    of_zones = [base + (count * zone_weight + slack) for count in in_zones]
    of_zones[0] = base
    of_peers = np.floor(np.array(of_zones)[codes] + counts * host_weight)
    raws = [int(raw) for raw, size in zip(of_zones, sizes, strict=True) if size]
    lowest, highest = min(raws), max(raws + of_peers[scored[rows]].tolist())
    if not highest:
        return None
    scores = column.expand(
        np.array([(highest + lowest - int(raw)) * 100.0 // highest for raw in of_zones])
    )
    scores[rows] = (highest + lowest - of_peers) * 100.0 // highest
    return scores
