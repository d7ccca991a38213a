import asyncio
import threading

import kopf

from scheduler.kube.operator import run_operator
from tests.kube.support import config_map, until


def collecting(names):
    registry = kopf.OperatorRegistry()

    @kopf.on.event("v1", "configmaps", registry=registry)
    async def collect(name, **_):
        names.add(name)

    return registry


async def test_kopf_logs_in_with_fresh_credentials_and_leaves_no_trace(
    plane, tmp_path, client_for, background
):
    token, names = tmp_path / "token", set()
    token.write_text("stale")
    client = await client_for(plane.write_kubeconfig({"tokenFile": str(token)}))
    token.write_text(plane.token)
    created = plane.api.create(config_map("a"))

    operator = background(run_operator(client.connection, collecting(names)))
    await until(lambda: "a" in names)
    operator.cancel()
    await asyncio.wait([operator])
    await until(lambda: "kopf" not in [thread.name for thread in threading.enumerate()])
    assert plane.api.get("ConfigMap", "a") == created


async def test_kopf_is_started_again_after_it_fails(api, proxy, client_for, background, caplog):
    names = set()
    client = await client_for(proxy.kubeconfig)
    api.create(config_map("a"))
    refusal = proxy.refuse(400, "GET", "/configmaps$")

    background(run_operator(client.connection, collecting(names)))
    await until(lambda: "Starting kopf again" in caplog.text)
    refusal.end()
    await until(lambda: "a" in names)


async def test_kopf_logs_no_token_from_an_error_page(plane, proxy, client_for, background, caplog):
    client = await client_for(proxy.kubeconfig)
    proxy.show_error_page(400, "GET", "/configmaps$")
    background(run_operator(client.connection, collecting(set())))
    await until(lambda: "Starting kopf again" in caplog.text)
    assert plane.token not in caplog.text
