import asyncio
import json

import pytest

from scheduler.errors import UserError
from scheduler.kube import watch
from scheduler.kube.watch import Watcher
from scheduler.sandbox import free_port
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
    async def start(path=MAPS, sink=None, **options):
        sink = sink or Names()
        client = await client_for(proxy.kubeconfig)
        sink.watcher = Watcher(client, path, sink, on_restart=sink.restarts.append, **options)
        background(sink.watcher.run())
        await until(sink.watcher.synced.is_set)
        if path == MAPS:
            await until(lambda: any(request.status for request in proxy.seen("WATCH")))
        return sink

    return start


async def test_it_lists_in_pages_then_follows_past_a_bad_object(api, proxy, follow, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    api.create(*map(config_map, ["a", "b", "poison", "y", "z"]))
    sink = await follow()
    assert (sorted(sink.data), len(proxy.seen("GET"))) == (["a", "b", "y", "z"], 3)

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
                proxy.refuse(410, "GET", times=1)

    sink = await follow(sink=Slow())
    assert (list(sink.data), sink.restarts) == (["b"], ["410"])


async def test_a_silent_connection_is_given_up(api, proxy, follow, monkeypatch):
    monkeypatch.setattr(watch, "TERM_SECONDS", (1, 1))
    monkeypatch.setattr(watch, "GRACE_SECONDS", 0.3)
    sink = await follow()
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


async def test_it_outlives_a_restart_of_the_server(plane, follow):
    plane.api.create(config_map("a"))
    sink = await follow(patience=0)
    await asyncio.to_thread(plane.restart_api_server)
    plane.api.delete("ConfigMap", "a")
    plane.api.create(config_map("b"))
    await until(lambda: list(sink.data) == ["b"], 20)


async def test_an_optional_kind_that_the_server_lacks_is_empty(follow):
    sink = await follow(UNKNOWN, optional=True)
    await asyncio.wait_for(sink.watcher.catch_up(), 3)
    assert (sink.data, sink.lists) == ({}, 2)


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
