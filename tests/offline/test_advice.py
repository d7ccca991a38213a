"""What `explain` offers has been tried whole."""

import pytest

from scheduler.memory.device_builders import claim_template, device_class
from scheduler.memory.server import merged
from scheduler.offline.diagnosis.remedies import MOST_CANDIDATES
from scheduler.testing import node, pod
from tests.offline.clusters import apart, both_ways, bound, nodes, running
from tests.support.devices import allocated, machine

QUOTED = """
    from scheduler import Plugin, Reject

    class Licence(Plugin):
        def filter(self, pod, node):
            return Reject("no licence, so it is unschedulable")
"""


def changes(answer):
    return [" and ".join(suggestion["changes"]) for suggestion in answer["suggestions"]]


def test_a_plugins_reason_is_quoted_whatever_words_it_has(put, write):
    answer = put(f"explain db --plugin {write(QUOTED, name='licence.py')}", [node("a"), pod("db")])
    assert 'a is refused by Licence ("no licence, so it is unschedulable")' in answer["diagnosis"]


@pytest.mark.parametrize(("disks", "is_offered"), [(None, True), ("local", False)])
def test_a_pod_in_the_way_is_moved_only_if_its_own_disk_lets_it(put, disks, is_offered):
    cache = running("StatefulSet", "cache", ["n0"], disks=disks)
    db = pod("db", claims=["data"], affinity=apart("cache"))
    answer = put("explain db", [*nodes("n0", "n1"), *cache, *bound("data", node="n0"), db])
    assert ("move pod default/cache-0 from n0 to n1" in changes(answer)) is is_offered


def test_advice_says_which_replicas_would_be_pending_next(put):
    wanted, first = running("StatefulSet", "db", [None], cpu=3)
    cluster = [node("a", unschedulable=True), merged(wanted, {"spec": {"replicas": 2}}), first]
    best = put("explain db-0", cluster)["suggestions"][0]
    assert (best["changes"], best["stillPending"]) == (["uncordon a"], ["default/db-1"])


def test_no_priority_is_offered_that_would_strand_its_victim(put):
    cluster = [*nodes("n0"), *running("ReplicaSet", "web", ["n0"], cpu=3), pod("db", cpu=3)]
    assert changes(put("explain db", cluster)) == ["needs 2 more CPU on n0", "add a node like n0"]


def test_moves_are_sought_on_the_last_of_the_nodes_that_are_looked_at(put):
    *tied, last = names = [f"n{number:02}" for number in range(MOST_CANDIDATES)]
    cluster = [*nodes(*names), *running("StatefulSet", "old", tied, cpu=2, disks="local")]
    cluster += [*running("ReplicaSet", "web", [last], cpu=2), pod("db", cpu=3)]
    assert changes(put("explain db", cluster))[0] == f"move pod default/web-0 from {last} to n00"


@both_ways
def test_a_device_that_is_held_for_a_pod_that_is_gone_is_found_and_can_be_freed(put):
    left = allocated("left", "a/d0")
    left["status"]["reservedFor"] = [{"resource": "pods", "name": "gone", "uid": "u"}]
    cluster = [device_class("gpu"), claim_template("one"), *machine("a", 1), left]
    (found,) = put("audit", cluster)["findings"]
    assert (found["check"], found["claims"]) == ("held-device", ["default/left"])
    answer = put("explain next", [*cluster, pod("next", claim_templates=["one"])])
    assert changes(answer)[0].startswith("free the devices of the ResourceClaim default/left")
