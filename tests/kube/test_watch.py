import asyncio
import json
import socket
import time

import pytest

from scheduler.errors import UserError
from scheduler.kube import freshness, heartbeat, watch, watch_stream
from scheduler.kube.listing import Missing
from scheduler.kube.retry import Backoff
from scheduler.kube.watch import Watcher
from scheduler.sandbox import free_port
from scheduler.testing import node
from tests.kube.support import MAPS, UNKNOWN, config_map, powerless_kubeconfig, until


class Names:
    """A sink that keeps each ConfigMap's data by its name."""

    def __init__(self):
        self.data, self.listed, self.restarts, self.lists = {}, set(), [], 0

    def put(self, raw):
        item = json.loads(bytes(raw))
        if (name := item["metadata"]["name"]) == "poison":
            raise ValueError(name)
        self.data[name] = item.get("data", {})
        self.listed.add(name)

    def delete(self, raw):
        del self.data[json.loads(bytes(raw))["metadata"]["name"]]

    def list_started(self):
        self.listed.clear()

    def list_finished(self):
        self.lists += 1
        self.data = {name: self.data[name] for name in self.listed}


@pytest.fixture
def follow(proxy, client_for, background):
    async def start(path=MAPS, sink=None, kubeconfig=proxy.kubeconfig, **options):
        sink = sink or Names()
        client = await client_for(kubeconfig)
        sink.watcher = Watcher(client, path, sink, on_restart=sink.restarts.append, **options)
        background(sink.watcher.run())
        await until(sink.watcher.synced.is_set)
        if path == MAPS and not options.get("optional"):
            await until(lambda: any(request.status for request in proxy.seen("WATCH")))
        return sink

    return start


async def test_it_lists_in_pages_then_follows_past_a_bad_object(api, proxy, follow, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    api.create(*map(config_map, ["a", "b", "poison", "y", "z"]))
    sink = await follow()
    assert sorted(sink.data) == ["a", "b", "y", "z"] and len(proxy.seen("GET", MAPS)) > 1

    api.patch("ConfigMap", "poison", {"data": {"key": "1"}})
    api.patch("ConfigMap", "a", {"data": {"key": "1"}})
    api.delete("ConfigMap", "b")
    await until(lambda: sink.data == {"a": {"key": "1"}, "y": {}, "z": {}})
    assert sink.lists == 1


async def test_a_line_of_six_megabytes_arrives(api, follow):
    sink = await follow()
    api.create(config_map("big", text="<" * 1_000_000))
    await until(lambda: "big" in sink.data)
    assert len(sink.data["big"]["text"]) == 1_000_000


async def test_an_object_nested_deeper_than_python_can_recurse_stops_nothing(
    plane, client_for, follow
):
    client = await client_for(plane.kubeconfig)
    revisions = "/apis/apps/v1/namespaces/default/controllerrevisions"
    deep = b'{"deep":' + b"[" * 9000 + b'"]"' + b"]" * 9000 + b"}"

    async def create(name):
        body = b'{"metadata":{"name":"%s"},"revision":1,"data":%s}' % (name, deep)
        assert (await client.request("POST", revisions, body)).ok

    await create(b"listed")
    sink = await follow(revisions)
    await create(b"watched")
    try:
        await until(lambda: sorted(sink.data) == ["listed", "watched"])
    finally:
        await client.request("DELETE", revisions)


async def test_a_stream_cut_in_a_line_resumes_without_a_list(api, proxy, follow):
    sink = await follow()
    stall = proxy.stall_watches()
    api.create(config_map("held-back"))
    proxy.cut_watches()
    stall.end()
    await until(lambda: "held-back" in sink.data and len(proxy.seen("WATCH")) == 2)
    assert (sink.lists, sink.restarts) == (1, ["closed"])


async def test_a_410_brings_a_list_that_shows_what_vanished(api, proxy, follow):
    api.create(config_map("a"), config_map("b"))
    sink = await follow()
    proxy.stall_watches()
    api.delete("ConfigMap", "a")
    proxy.expire_watches()
    await until(lambda: list(sink.data) == ["b"])
    assert (sink.lists, sink.restarts) == (2, ["410"])


async def test_an_expired_page_token_starts_the_list_again(api, proxy, follow, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 1)
    api.create(config_map("a"), config_map("b"))

    class Slow(Names):
        def put(self, raw):
            super().put(raw)
            if not self.restarts:
                api.delete("ConfigMap", "a")
                proxy.refuse(410, "GET", MAPS, times=1)

    sink = await follow(sink=Slow())
    assert (list(sink.data), sink.restarts) == (["b"], ["410"])


async def test_a_429_inside_a_watch_is_waited_out_and_costs_no_list(api, proxy, follow):
    sink = await follow()
    proxy.throttle_watches(retry_after=1)
    throttled = time.monotonic()
    api.create(config_map("a"))
    await until(lambda: "a" in sink.data)
    assert (sink.lists, sink.restarts) == (1, ["429"])
    assert proxy.seen("WATCH")[1].at - throttled > 0.9


async def test_a_watch_lasts_minutes_on_a_connection_with_keepalive(proxy, follow):
    sink = await follow()
    assert int(proxy.seen("WATCH")[0].query["timeoutSeconds"]) >= 180
    pool = sink.watcher._client._session.connector
    await until(lambda: pool._acquired)
    (peer,) = [protocol.transport.get_extra_info("socket") for protocol in pool._acquired]
    await until(lambda: peer.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))


async def test_watches_resume_when_the_heartbeat_gets_no_answer(api, proxy, follow, monkeypatch):
    monkeypatch.setattr(heartbeat, "PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(heartbeat, "ANSWER_SECONDS", 0.5)
    sink = await follow()
    await until(lambda: len(proxy.seen("GET", "/livez")) > 2)
    assert sink.restarts == []

    frozen = proxy.freeze()
    api.create(config_map("a"))
    await until(lambda: "timeout" in sink.restarts)
    frozen.end()
    await until(lambda: "a" in sink.data)
    assert sink.lists == 1


@pytest.mark.parametrize("late", ["end", "bookmark"])
async def test_one_silent_watch_is_given_up_when_it_is_late(api, proxy, follow, monkeypatch, late):
    monkeypatch.setattr(watch_stream, "GRACE_SECONDS", 0.5)
    if late == "end":
        monkeypatch.setattr(watch, "TERM_SECONDS", (1, 1))
    sink = await follow()
    if late == "bookmark":
        monkeypatch.setattr(watch_stream, "BOOKMARK_SECONDS", 0.1)
        api.create(config_map("first"))
        await until(lambda: "first" in sink.data)
    stall = proxy.stall_watches()
    api.create(config_map("a"))
    await until(lambda: "timeout" in sink.restarts)
    stall.end()
    await until(lambda: "a" in sink.data)


async def test_catching_up_does_not_wait_for_a_stalled_watch(api, proxy, follow):
    sink = await follow()
    proxy.stall_watches()
    api.create(config_map("a"))
    await asyncio.wait_for(asyncio.gather(sink.watcher.catch_up(), sink.watcher.catch_up()), 3)
    assert "a" in sink.data


def versions(api):
    return {
        m["metadata"]["uid"]: m["metadata"]["resourceVersion"]
        for m in api.items("ConfigMap", "default")
    }


async def test_a_quiet_cache_that_is_current_is_not_listed_again(api, follow, monkeypatch):
    monkeypatch.setattr(freshness, "FIRST_PAGE", 1)
    api.create(config_map("a"), config_map("b"))
    sink = await follow()
    api.create(node("elsewhere"))  # the server's version moves on, and the watch's does not
    await sink.watcher.catch_up(lambda: versions(api))
    assert sink.lists == 1


async def test_a_watch_that_has_got_as_far_as_the_server_needs_no_comparing(api, follow):
    sink = await follow()
    api.create(config_map("a"))
    await until(lambda: "a" in sink.data)
    await sink.watcher.catch_up(dict)
    assert sink.lists == 1


@pytest.mark.parametrize("missed", ["creation", "change", "deletion"])
async def test_a_cache_that_has_missed_anything_is_listed_again(api, proxy, follow, missed):
    api.create(config_map("a"))
    sink, cached = await follow(), versions(api)
    proxy.stall_watches()
    if missed == "creation":
        api.create(config_map("b"))
    elif missed == "change":
        api.patch("ConfigMap", "a", {"data": {"new": "1"}})
    else:
        api.delete("ConfigMap", "a")
    await asyncio.wait_for(sink.watcher.catch_up(lambda: cached), 5)
    assert sink.data == {
        m["metadata"]["name"]: m.get("data", {}) for m in api.items("ConfigMap", "default")
    }
    assert sink.lists == 2


async def test_it_outlives_a_restart_of_the_server(plane, follow):
    plane.api.create(config_map("a"))
    sink = await follow(patience=0)
    await asyncio.to_thread(plane.restart_api_server)
    plane.api.delete("ConfigMap", "a")
    plane.api.create(config_map("b"))
    await until(lambda: list(sink.data) == ["b"], 20)


async def test_a_kind_is_followed_in_the_first_version_that_the_server_has(api, follow):
    api.create(config_map("a"))
    sink = await follow(UNKNOWN, optional=True, other_paths=[MAPS, UNKNOWN])
    api.create(config_map("b"))
    await until(lambda: "b" in sink.data)
    assert ("a" in sink.data, sink.lists, sink.watcher.missing) == (True, 1, None)


async def test_an_optional_kind_that_the_server_lacks_is_empty(follow):
    sink = await follow(UNKNOWN, optional=True)
    await asyncio.wait_for(sink.watcher.catch_up(), 3)
    assert (sink.data, sink.lists, sink.watcher.missing) == ({}, 2, Missing.ABSENT)


@pytest.mark.parametrize(
    ("status", "method", "said"),
    [(404, None, "does not have"), (403, "GET", "grant"), (403, "WATCH", "grant")],
)
async def test_an_optional_kind_is_empty_said_once_and_picked_up_each_time_it_comes(
    api, proxy, follow, monkeypatch, caplog, status, method, said
):
    monkeypatch.setattr(watch, "MISSING_PAUSE", Backoff(0.05, 0.05))
    monkeypatch.setattr(watch, "PATIENCE_SECONDS", 0.2)
    caplog.set_level("INFO")
    api.create(config_map("a"))
    refusal = proxy.refuse(status, method, MAPS)
    sink = await follow(optional=True)
    assert refusal.hits == 1
    await until(lambda: refusal.hits > 3 or sink.data)
    assert (sink.data, caplog.text.count(said), sink.restarts) == ({}, 1, [])

    refusal.end()
    await until(
        lambda: (
            sink.data
            and any(r.query["timeoutSeconds"] != "1" and r.status for r in proxy.seen("WATCH"))
        )
    )
    assert sink.watcher.missing is None

    refusal = proxy.refuse(status, method, MAPS)
    proxy.expire_watches()
    await until(lambda: not sink.data)
    assert caplog.text.count(said) == 2
    refusal.end()
    await until(lambda: sink.data)


async def test_a_moment_of_refusals_does_not_empty_an_optional_kind(api, proxy, follow):
    api.create(config_map("a"))
    sink = await follow(optional=True)
    await until(lambda: len([request for request in proxy.seen("WATCH") if request.status]) == 2)
    proxy.refuse(403, None, MAPS, times=2)
    proxy.cut_watches()
    await until(lambda: sink.lists == 2)
    assert list(sink.data) == ["a"]


def may(*verbs):
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": list(verbs)}
    return lambda plane: powerless_kubeconfig(plane, rule)


@pytest.mark.parametrize(
    ("kubeconfig", "path", "advice"),
    [
        (may("get"), MAPS, "grant the verb list on configmaps"),
        (may("list"), MAPS, "grant the verb watch on configmaps"),
        (lambda plane: plane.write_kubeconfig({"token": "x"}), MAPS, "rejects our credentials"),
        (lambda plane: plane.kubeconfig, UNKNOWN, "widgets.example.com.*CustomResourceDefinition"),
        (
            lambda plane: plane.write_kubeconfig(server=f"https://127.0.0.1:{free_port()}"),
            MAPS,
            "cannot reach the API server at https://127.0.0.1",
        ),
    ],
)
async def test_a_start_that_cannot_work_says_what_to_do(
    plane, client_for, kubeconfig, path, advice
):
    client = await client_for(kubeconfig(plane))
    watcher = Watcher(client, path, Names(), on_restart=print, patience=0.3)
    with pytest.raises(UserError, match=advice):
        await asyncio.wait_for(watcher.run(), 10)
