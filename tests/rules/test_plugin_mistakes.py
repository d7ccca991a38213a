"""A plugin's mistake is its own, and never silent."""

import inspect
import re
import signal
import sys
from collections import Counter

import pytest

from scheduler import (
    Event,
    Hold,
    Index,
    NodeAdded,
    Plugin,
    PodRemoved,
    Preemption,
    Refusal,
    Reject,
    Resource,
)
from scheduler.state.guard import interrupt
from scheduler.testing import World, manifest, node, pod
from tests.support import ROOT
from tests.support.specs import listening, member, pod_group

NOT_HOOKS = {"cycle_state"}
HOOKS = sorted(
    name
    for name, member in inspect.getmembers(Plugin, inspect.isfunction)
    if not name.startswith("_") and name not in NOT_HOOKS
)
CALLBACKS = ["action", "undo", "is_used_up", "subjects", "blames", "details"]


class Rack(Resource):
    api_version = "example.com/v1"
    plural = "racks"
    namespaced = False


def plugin_that_fails_in(faulty, error):
    """It uses every hook and callback, and one of them raises until `mended` has an entry."""
    mended, raised = [], []

    def step(name, answer=None):
        if name == faulty and not mended:
            raised.append(name)
            raise error
        return answer

    class News(Event):
        scarce = True

        def subjects(self):
            return step("subjects", ())

        def is_used_up(self):
            return step("is_used_up", False)

    class Faulty(Plugin):
        watches = (Rack,)
        defers = True

        def filter_nodes(self, pod, nodes):
            yield from super().filter_nodes(pod, nodes)
            if pod.name == "picky":
                blames, details = lambda _: step("blames", True), lambda _: step("details", [])
                yield Refusal(nodes.present, "node(s) would not do", blames=blames, details=details)

        def post_filter(self, pod, verdict):
            for _, refusal, _ in verdict.first_refusals:
                if refusal.details:
                    refusal.details([0])
            self.cluster.on_undo(lambda: step("undo"))

        def listens_to(self, pod):
            return [News, NodeAdded]

        def object_seen(self, old, new):
            cluster = self.cluster
            cluster.call_at(News, cluster.now + 1, lambda: cluster.emit(News()))
            cluster.call_at(self, cluster.now + 1, lambda: step("action"))
            for placed in cluster.pods_on("a")[:1]:
                cluster.holds.add(Hold("mine", placed, "b", -1, until=cluster.now + 60))

        def ready(self, pod, node):
            return Reject("never") if pod.name == "unready" else True

    def stepping(hook):
        plain = getattr(Faulty, hook)

        def stepped(*args):
            step(hook)
            return plain(*args)

        stepped.__name__ = hook
        return staticmethod(stepped) if hook == "applies_to" else stepped

    return type("Faulty", (Faulty,), {h: stepping(h) for h in HOOKS}), mended, raised


@pytest.mark.parametrize("error", [KeyError("tier"), SystemExit(1)], ids=repr)
@pytest.mark.parametrize("faulty", HOOKS + CALLBACKS)
def test_no_error_escapes_and_none_is_silent(faulty, error, caplog):
    plugin, mended, raised = plugin_that_fails_in(faulty, error)
    world = World(plugin, placeholders=True)
    world.add(node("a"), node("b"), *(pod(f"low-{name}", cpu=3, node=name) for name in "ab"))
    world.add(pod("one"), pod("two"), pod("unready"), pod("picky", priority=1))
    world.add(manifest(Rack, "r"))
    world.wait(2)
    world.restart()
    world.add(pod("urgent", cpu=4, priority=9))
    world.add(pod_group("g", 3))
    world.add(*(member(name, "g", containers=listening(80)) for name in "xyz"))
    world.restart()
    world.delete("Pod", "one")
    assert raised
    assert re.search(rf"plugin (Faulty|News) failed in .*{type(error).__name__}", caplog.text)

    mended.append(True)
    world.add(node("c"), pod("last"))
    assert world.node_of("last")


def test_the_manual_names_no_hook_that_is_not_tried_here():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("plugin*.md"))
    assert [hook for hook in HOOKS if f"`{hook}" not in manual] == []


@pytest.mark.parametrize(
    "hook",
    ["pre_enqueue", "pre_filter", "filter", "score", "reserve", "pre_bind", "ready", "bind"],
)
def test_a_hook_that_raises_fails_only_that_pods_attempt(hook):
    def faulty(self, pod, *rest):
        if pod.name == "bad":
            raise KeyError("tier")
        return getattr(Plugin, hook)(self, pod, *rest)

    faulty.__name__ = hook
    world = World(type("Faulty", (Plugin,), {hook: faulty}))
    world.add(*map(node, "ab"), pod("bad", cpu=4), pod("x", cpu=4), pod("y", cpu=4))
    assert world.why_pending("bad") == f"plugin Faulty failed in {hook}: KeyError: 'tier'"
    assert {world.node_of("x"), world.node_of("y")} == {"a", "b"}


@pytest.mark.parametrize("topic", ["NodeAdded", (NodeAdded, []), (NodeAdded, "a", "b"), None, int])
def test_a_pod_with_a_malformed_topic_wakes_on_everything(topic, caplog):
    class Picky(Plugin):
        def filter(self, pod, node):
            return None if node.name == "good" else Reject("node(s) would not do")

        def listens_to(self, pod):
            return [topic]

    world = World(Picky)
    world.add(node("bad"), pod("p"))
    world.add(node("good"))
    assert world.node_of("p") == "good"
    assert "plugin Picky failed in listens_to" in caplog.text


@pytest.mark.parametrize(
    "mistake",
    [
        lambda cluster, pod: cluster.emit("news"),
        lambda cluster, pod: cluster.call_at("key", None, print),
        lambda cluster, pod: cluster.holds.add(Hold("key", pod, "a", 0, until="soon")),
        lambda cluster, pod: Preemption("nowhere", ()),
        lambda cluster, pod: Preemption("a", (pod,)),
        lambda cluster, pod: Preemption("a", (), holds=("a",)),
    ],
)
def test_a_misuse_of_the_api_fails_the_hook_that_made_it(mistake):
    class Careless(Plugin):
        def post_filter(self, pod, verdict):
            return mistake(self.cluster, pod)

    world = World(Careless)
    world.add(node("a"), pod("huge", cpu=9), pod("plain", cpu=4))
    world.wait(5)
    assert world.why_pending("huge").startswith("plugin Careless failed in post_filter")
    assert world.node_of("plain") == "a"


def test_a_timer_that_sets_itself_again_for_now_does_not_hold_up_the_others():
    class Restless(Plugin):
        def __init__(self, cluster, args):
            super().__init__(cluster, args)
            self.again()

        def again(self):
            self.cluster.call_at(self, self.cluster.now, self.again)

    world = World(Restless)
    world.add(node("a"), pod("p"))
    assert world.node_of("p") == "a"


def test_a_hook_that_never_returns_is_interrupted():
    class Spins(Plugin):
        def pre_filter(self, pod):
            while pod.name == "bad":
                signal.raise_signal(signal.SIGUSR2)

    world, before = World(Spins), signal.signal(signal.SIGUSR2, lambda _, at: interrupt(at))
    world.add(node("a"), pod("bad"), pod("good"))
    interrupt(sys._getframe())  # outside a hook it does nothing
    signal.signal(signal.SIGUSR2, before)
    assert "plugin Spins failed in pre_filter: TimeoutError" in world.why_pending("bad")
    assert world.node_of("good") == "a"


class Shards(Index):
    def __init__(self, cluster):
        super().__init__(cluster)
        self.on = Counter()

    def pod_added(self, pod, node_name):
        self.on[node_name, int(pod.labels.get("shard", -1))] += 1

    def pod_removed(self, pod, node_name):
        self.on[node_name, int(pod.labels.get("shard", -1))] -= 1
        assert "cursed" not in pod.labels


class ShardsApart(Plugin):
    indexes = (Shards,)
    wakes_on = (NodeAdded, PodRemoved)

    def __init__(self, cluster, args):
        super().__init__(cluster, args)
        self.shards = cluster.index(Shards)

    def filter(self, pod, node):
        if "shard" in pod.labels and self.shards.on[node.name, 1]:
            return Reject("node(s) had that shard")
        return None


def test_an_index_that_has_failed_holds_the_pods_that_need_it_until_the_cause_is_gone():
    world = World(ShardsApart)
    world.add(node("a"), pod("odd", node="a", labels={"shard": "one"}))
    world.add(pod("db", labels={"shard": "1"}), pod("web"))
    assert "plugin Shards failed in pod_added: ValueError" in world.why_pending("db")
    assert world.node_of("web") == "a"

    world.delete("Pod", "odd")
    world.wait(10)
    assert world.node_of("db") == "a"


def test_a_pod_of_ours_that_would_break_an_index_is_not_bound():
    world = World(ShardsApart)
    world.add(node("a"), pod("odd", labels={"shard": "one"}), pod("db", labels={"shard": "1"}))
    assert "ValueError" in world.why_pending("odd")
    assert world.node_of("db") == "a"


def test_an_index_that_has_missed_a_pods_going_is_not_trusted_until_a_restart():
    world = World(ShardsApart)
    world.add(node("a"), pod("old", node="a", labels={"cursed": "1"}))
    world.delete("Pod", "old")
    world.add(pod("db", labels={"shard": "1"}))
    world.wait(60)
    assert "failed in pod_removed" in world.why_pending("db")
    world.restart()
    assert world.node_of("db") == "a"


class RackSizes(Index):
    watches = (Rack,)

    def __init__(self, cluster):
        super().__init__(cluster)
        self.total = 0

    def object_changed(self, old, new):
        self.total += int(new.get("spec.size") if new else 0) - int(
            old.get("spec.size") if old else 0
        )


class OfRackSizes(Index):
    indexes = (RackSizes,)
    limit = 9


def reader(read, kind=Rack):
    class Reads(Plugin):
        watches = (kind,)
        indexes = (OfRackSizes,)

        def __init__(self, cluster, args):
            super().__init__(cluster, args)
            self.kept = cluster.objects(kind)

        def pre_filter(self, pod):
            if pod.name == "db":
                read(self)

    return Reads


def test_an_index_is_trusted_again_when_the_object_that_it_failed_on_is_mended():
    world = World(reader(lambda self: self.cluster.index(RackSizes).total))
    world.add(node("a"), manifest(Rack, "r", spec={"size": "big"}), pod("db"))
    assert "failed in object_changed" in world.why_pending("db")
    world.patch(Rack, "r", {"spec": {"size": 2}})
    world.wait(10)
    assert world.node_of("db") == "a"


@pytest.mark.parametrize(
    "read",
    [
        lambda self: list(self.cluster.objects(Rack).values()),
        lambda self: self.kept.get("r"),
        lambda self: bool(self.kept),
        lambda self: self.cluster.watched(Rack, "r"),
        lambda self: self.cluster.index(RackSizes).total,
        lambda self: self.cluster.index(OfRackSizes).limit,
    ],
)
def test_a_pod_waits_if_a_plugin_reads_a_forbidden_kind_for_it(read):
    world = World(reader(read))
    world._driver.engine.forbid(Rack, True)
    world.add(node("a"), pod("db"), pod("web"))
    assert "forbidden to list and watch racks.example.com" in world.why_pending("db")
    assert world.node_of("web") == "a"

    world._driver.engine.forbid(Rack, False)
    world.wait(10)
    assert world.node_of("db") == "a"


def test_an_optional_kind_that_is_forbidden_counts_as_empty():
    class Hint(Rack):
        optional = True

    world = World(reader(lambda self: len(self.kept), Hint))
    world._driver.engine.forbid(Hint, True)
    world.add(node("a"), pod("db"))
    assert world.node_of("db") == "a"


def test_a_trial_leaves_no_timer_and_the_pods_in_their_order():
    rung, orders = [], []

    class Tries(Plugin):
        def pod_removed(self, pod, node_name):
            self.cluster.call_at(pod.uid, self.cluster.now + 1, lambda: rung.append(pod.name))

        def pre_filter(self, pod):
            cluster = self.cluster
            cluster.call_at("kept", cluster.now + 1, lambda: rung.append("kept"))
            with cluster.trial():
                cluster.cancel("kept")
                cluster.add_pod(cluster.remove_pod(cluster.pods_on("a")[0].uid))
                cluster.remove_pod(cluster.pods_on("a")[1].uid)
            orders.append([each.name for each in cluster.pods_on("a")])

    world = World(Tries)
    world.add(node("a"), *(pod(name, node="a") for name in "xyz"), pod("p"))
    world.wait(5)
    assert (rung, orders) == (["kept"], [["x", "y", "z"]])
