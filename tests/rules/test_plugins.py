"""The API that users' plugins are written against."""

from collections import Counter

import pytest

import scheduler
from scheduler import (
    Arguments,
    Bind,
    ClaimChanged,
    NodeLabelsChanged,
    Plugin,
    Refusal,
    Reject,
    Write,
)
from scheduler.errors import UserError
from scheduler.testing import World, claim, node, pod, volume
from tests.support import specs


def test_every_exported_name_exists():
    exported = {name: getattr(scheduler, name) for name in scheduler.__all__}
    found = [each.__name__ if isinstance(each, type) else name for name, each in exported.items()]
    assert found == scheduler.__all__


def test_a_filter_takes_arguments_and_wakes_on_the_events_that_it_names():
    class Needs(Plugin):
        class Args(Arguments):
            label_key: str

        wakes_on = (NodeLabelsChanged,)

        def filter(self, pod, node):
            return None if self.args.label_key in node.labels else Reject("node(s) lacked a label")

    world = World((Needs, {"labelKey": "ok"}))
    world.add(node("n"), pod("p"))
    assert world.why_pending("p") == "0/1 nodes are available: 1 node(s) lacked a label."
    world.update(node("n", labels={"ok": "yes"}))
    assert world.node_of("p") == "n"


def test_a_plugin_that_names_no_events_is_asked_again_after_the_backoff():
    class Approved(Plugin):
        def filter(self, pod, node):
            return None if node.annotations else Reject("node(s) were not approved")

    world = World(Approved)
    world.add(node("n"), pod("p"))
    world.update(node("n", annotations={"approved": "yes"}))
    assert world.node_of("p") is None
    world.wait(1)
    assert world.node_of("p") == "n"


@pytest.mark.parametrize(
    ("hook", "answer", "words"),
    [
        ("filter", False, "filter must return Reject or None, not False"),
        ("filter_nodes", [Refusal([True], "no")], "a Refusal with a mask"),
        ("score", 1000, "score must be from 0 to 100"),
        ("pre_bind", [{}], "it must return Write instructions"),
    ],
)
def test_a_wrong_answer_is_explained(hook, answer, words):
    world = World(type("Wrong", (Plugin,), {hook: lambda *_: answer}))
    world.add(*map(node, "ab"), pod("p"))
    assert words in world.why_pending("p")


@pytest.mark.parametrize(
    ("init", "words"),
    [(lambda *_: 1 / 0, "ZeroDivisionError"), (lambda *_: None, "must call super")],
)
def test_a_plugin_that_cannot_be_made_stops_the_start_with_its_name(init, words):
    with pytest.raises(UserError, match=f"plugin Broken failed in __init__: .*{words}"):
        World(type("Broken", (Plugin,), {"__init__": init}))


def test_a_trial_undoes_a_plugins_own_index():
    counts = Counter()

    class Counting(Plugin):
        def pod_added(self, pod, node_name):
            counts[node_name] += 1

        def pod_removed(self, pod, node_name):
            counts[node_name] -= 1

    world = World(Counting)
    world.add(node("n"), pod("lone", cpu=1), specs.pod_group("g", 2))
    world.add(*(specs.member(name, "g", cpu=3, priority=9) for name in "ab"))
    assert counts == {"n": 1}


def test_a_plugin_writes_waits_and_annotates_the_binding():
    class Warmed(Plugin):
        wakes_on = (ClaimChanged,)

        def pre_bind(self, pod, node):
            for data in self.cluster.storage.claims_of(pod):
                yield Write(data, {"metadata": {"labels": {"warm-on": node.name}}})

        def ready(self, pod, node):
            return all("warm" in data.labels for data in self.cluster.storage.claims_of(pod))

        def bind(self, pod, node):
            return Bind(pod, node.name, {"warmed": "yes"})

    world = World(Warmed)
    world.add(node("n"), volume("v"), claim("data", volume="v"), pod("p", claims=["data"]))
    assert world.get("PersistentVolumeClaim", "data")["metadata"]["labels"] == {"warm-on": "n"}
    assert world.node_of("p") is None
    world.update(claim("data", labels={"warm": "yes"}))
    assert world.get("Pod", "p")["metadata"]["annotations"] == {"warmed": "yes"}
