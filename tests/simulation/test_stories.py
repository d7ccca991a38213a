"""Single orders of events and failures that a random search seldom finds."""

from scheduler.core.instructions import Evict
from scheduler.core.placeholders.wanted import LONGEST_WAIT
from scheduler.framework.answers import Bind
from scheduler.registry import settings_for
from scheduler.testing import claim, node, pod, volume
from tests.simulation.storm import Storm
from tests.support.specs import CLAIM, member, pod_group
from tests.support.workloads import budget, controller, disk, replica, stateful


def decide_all(storm):
    for kind in storm.watches:
        storm.deliver(kind, 10**6)
    while storm.engine.decide():
        pass
    storm.collect()


def test_a_half_bound_group_keeps_its_room_after_a_refused_bind():
    storm = Storm()
    for item in (
        node("n"),
        pod_group("g", 2),
        member("a", "g", cpu=2),
        member("b", "g", cpu=2),
        pod("other", cpu=2),
    ):
        storm.create(item)
    decide_all(storm)
    storm.unsent = [each for each in storm.unsent if isinstance(each, Bind)]
    storm.send(0, "done")
    storm.send(0, "refused")
    decide_all(storm)
    storm.calm()
    assert storm.server.find("Pod", "b")["spec"].get("nodeName") == "n"


def test_no_member_is_bound_once_another_is_known_to_have_lost_its_room():
    storm = Storm()
    for item in (node("x"), node("y"), pod_group("g", 2), *(member(n, "g", cpu=3) for n in "ab")):
        storm.create(item)
    decide_all(storm)
    last = [each for each in storm.unsent if isinstance(each, Bind)][-1]
    storm.create(pod("theirs", node=last.node_name, cpu=3, schedulerName="other"))
    storm.calm()  # the watch tells of it before any bind is sent
    assert [storm.server.find("Pod", n)["spec"].get("nodeName") for n in "ab"] == [None, None]


def test_a_budget_that_was_spent_unseen_is_kept():
    storm = Storm(settings_for(enabled_rules=["make-way"]))
    storm.create(node("n"), node("m"), controller("ReplicaSet", "web"), *disk("db-0", node="n"))
    storm.create(budget("web", 1), replica("web-1", cpu=3, node="n"))
    storm.calm()
    storm.create(stateful("db-0", cpu=3))
    decide_all(storm)
    storm.wait(LONGEST_WAIT)  # for its placeholder
    storm.collect()
    assert any(isinstance(each, Evict) for each in storm.unsent)
    storm.server.update(budget("web", 0))
    for _ in list(storm.unsent):
        storm.send(0, "done")
    storm.calm()
    assert (storm.evictions, list(storm.engine.cluster.holds)) == ([], [])
    storm.server.update(budget("web", 1))
    storm.calm()
    assert [each.victim.name for each in storm.evictions] == ["web-1"]


def test_a_successor_is_not_bound_by_a_claim_that_was_made_anew_unseen():
    storm = Storm()
    storm.create(node("n"), node("m"), controller("StatefulSet", "db"), *disk("db-0", node="n"))
    storm.create(stateful("db-0"))
    storm.calm()
    storm.server.delete("Pod", "db-0")
    storm.server.delete(CLAIM, "db-0")
    storm.create(volume("new", node="m"), claim("db-0", volume="new"), stateful("db-0"))
    storm.deliver("Pod", 100)
    storm.engine.decide()
    for _ in range(3):
        storm.send(0, "done")
    storm.calm()
    assert storm.server.find("Pod", "db-0")["spec"].get("nodeName") == "m"


def test_an_intruder_is_still_one_after_the_kubelet_has_rejected_the_successor_for_its_sake():
    storm = Storm(settings_for(enabled_rules=["make-way"]))
    storm.create(node("n"), controller("StatefulSet", "db"), controller("ReplicaSet", "web"))
    storm.create(*disk("db-0", node="n"), stateful("db-0", cpu=3))
    storm.calm()
    storm.server.delete("Pod", "db-0")
    storm.create(stateful("db-0", cpu=3))
    decide_all(storm)
    storm.create(replica("web-1", cpu=3, node="n", schedulerName="other"))
    while storm.unsent:  # both schedulers have bound a pod, unaware of each other
        storm.send(0, "done")
    storm.server.patch("Pod", "db-0", {"status": {"phase": "Failed", "reason": "OutOfcpu"}})
    storm.server.delete("Pod", "db-0")
    storm.create(stateful("db-0", cpu=3))
    storm.calm()
    assert [each.victim.name for each in storm.evictions] == ["web-1"]
