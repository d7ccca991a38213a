"""Kubeconfigs mean what they mean to the real kubectl."""

import base64
import contextlib
import json
import os
import pty
import shutil
import ssl
import subprocess
import sys
import time

import pytest
import trustme
from aiohttp import web

from scheduler.kube.operator import run_operator
from scheduler.sandbox import BERTH, free_port
from scheduler.text.yaml_reading import yaml_documents
from scheduler.text.yaml_writing import yaml_text
from scheduler.timestamps import timestamp
from tests.kube.support import config_map, powerless_kubeconfig, until
from tests.kube.test_credentials import plugin, who_am_i, with_cluster_fields, write
from tests.kube.test_operator import collecting
from tests.support.chart import tool

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
# Saves what it was told, and answers with the status in a file beside it.
ECHO = f"""#!{sys.executable}
import json, os, pathlib
folder, info = pathlib.Path(__file__).parent, os.environ["KUBERNETES_EXEC_INFO"]
(folder / "told").write_text(info)
print(json.dumps(json.loads(info) | {{"status": json.loads((folder / "status").read_text())}}))
"""


def echoing(folder, status, **fields):
    (folder / "login").write_text(ECHO)
    (folder / "login").chmod(0o700)
    (folder / "status").write_text(json.dumps(status))
    return plugin(**{"command": str(folder / "login"), "interactiveMode": "Never", **fields})


@pytest.fixture
def identity(client_for):
    """Who the server takes Berth for, which must be whom it takes kubectl for."""

    async def ask(paths):
        reply = await (await client_for(paths)).request("POST", REVIEWS, b"{}")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", str(paths))
            theirs = json.loads(tool("kubectl", "auth", "whoami", "-o=json"))
        assert json.loads(reply.body)["status"] == theirs["status"]
        return theirs["status"]["userInfo"]

    return ask


async def test_it_acts_as_whom_the_kubeconfig_says(plane, identity):
    acting = {"as": "dana", "as-uid": "7", "as-groups": ["a", "b"]}
    extra = {"example.com/team": ["red", "blue"]}
    user = {"token": plane.token, **acting, "as-user-extra": extra}
    found = await identity(plane.write_kubeconfig(user))
    assert (found["username"], found["groups"][:2], found["extra"]) == ("dana", ["a", "b"], extra)


async def test_kopf_acts_as_that_user_too(plane, client_for, background):
    rule = {"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]}
    powerless_kubeconfig(plane, rule)
    plane.api.create(config_map("a"))
    acting, names = {"as": "dana", "as-groups": ["system:masters", "b"]}, set()
    token = plane.service_account_token("limited")
    client = await client_for(plane.write_kubeconfig({"token": token, **acting}))
    background(run_operator(client.connection, collecting(names)))
    await until(lambda: "a" in names)


async def test_the_token_file_wins_over_the_token_while_it_can_be_read(plane, tmp_path, identity):
    file = tmp_path / "token"
    absent = plane.write_kubeconfig({"token": plane.token, "tokenFile": str(file)})
    assert (await identity(absent))["username"] == "admin"
    file.write_text(f"{plane.token}\n")
    stale = plane.write_kubeconfig({"token": "stale", "tokenFile": str(file)})
    assert (await identity(stale))["username"] == "admin"


async def test_a_token_wins_over_an_exec_plugin(plane, identity):
    user = {"token": plane.token, **plugin("exit(1)", interactiveMode="Never")}
    assert (await identity(plane.write_kubeconfig(user)))["username"] == "admin"


@pytest.mark.parametrize("login", ["certificate", "plugin"])
async def test_a_path_is_relative_to_the_file_that_gives_it(plane, tmp_path, identity, login):
    for folder in ("clusters", "users"):
        (tmp_path / folder).mkdir()
    shutil.copy(plane.authority.certificate, tmp_path / "clusters/ca")
    for source, name in zip(plane.authority.for_user("admin"), ("crt", "key"), strict=True):
        shutil.copy(source, tmp_path / "users" / name)
    user = {"client-certificate": "crt", "client-key": "key", "token": None}
    if login == "plugin":
        user = echoing(tmp_path / "users", {"token": plane.token}, command="./login")
    first = write(tmp_path / "clusters/config", server=plane.url)
    document = json.loads(with_cluster_fields(first, certificate_authority="ca").read_text())
    first.write_bytes(yaml_text(document | {"users": None}).replace("\n", "\r\n").encode("utf-16"))
    second = write(tmp_path / "users/config", user=user)
    assert (await identity(f"{first}{os.pathsep}{second}"))["username"] == "admin"


async def test_a_plugin_is_told_of_the_cluster_what_kubectl_tells_it(plane, tmp_path, client_for):
    user = echoing(tmp_path, {"token": plane.token}, provideClusterInfo=True)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    kubeconfig = plane.write_kubeconfig(user)
    with_cluster_fields(kubeconfig, tls_server_name="localhost", extensions=extensions)
    await client_for(kubeconfig)
    ours = json.loads((tmp_path / "told").read_text())
    tool("kubectl", f"--kubeconfig={kubeconfig}", "auth", "whoami")
    assert ours == json.loads((tmp_path / "told").read_text())
    assert ours["spec"]["cluster"]["config"] == {"audience": "a"}


async def test_a_plugins_certificate_is_replaced_before_it_expires(plane, tmp_path, client_for):
    def status(user):
        certificate, key = (path.read_text() for path in plane.authority.for_user(user))
        expiry = timestamp(time.time() + 2)
        pair = {"clientCertificateData": certificate, "clientKeyData": key}
        return {**pair, "expirationTimestamp": expiry}

    client = await client_for(plane.write_kubeconfig(echoing(tmp_path, status("old"))))
    assert await who_am_i(client) == "old"
    before = client.connection.credentials
    echoing(tmp_path, status("new"))
    await until(lambda: client.connection.credentials is not before)
    assert await who_am_i(client) == "new"


def test_a_plugins_prompt_stays_on_the_terminal_and_can_be_answered(plane, tmp_path):
    script = """if 1:
        import json, os, sys
        print("Token: ", end="", file=sys.stderr, flush=True)
        info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
        print(json.dumps(info | {"status": {"token": input()}}))
    """
    kubeconfig = plane.write_kubeconfig(plugin(script, interactiveMode="Always"))
    command = [*BERTH, "snapshot", tmp_path / "saved.json", f"--kubeconfig={kubeconfig}"]
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "env": {"TERM": "xterm"}}
    with subprocess.Popen(command, **terminal) as berth, open(ours, "r+b", 0) as screen:
        os.close(theirs)
        shown = b""
        while b"Token: " not in shown:
            shown += screen.read(4096)
        time.sleep(0.6)  # time for a progress bar to redraw the line
        screen.write(f"{plane.token}\n".encode())
        with contextlib.suppress(OSError):  # which is how Linux tells that the other end is closed
            while more := screen.read(4096):
                shown += more
        assert berth.wait(30) == 0
    assert shown.partition(b"Token: ")[2].startswith(plane.token[:1].encode())


@pytest.fixture
async def serve():
    """Starts a server of the test's own, and returns its port."""
    runners = []

    async def start(*routes, tls=None):
        app, port = web.Application(), free_port()
        app.add_routes(routes)
        runners.append(runner := web.AppRunner(app))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        return port

    yield start
    for runner in runners:
        await runner.cleanup()


async def test_an_intermediate_ca_is_trusted_without_its_root(tmp_path, serve, client_for):
    intermediate, tls = trustme.CA().create_child_ca(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    intermediate.issue_cert("127.0.0.1").configure_cert(tls)
    intermediate.cert_pem.write_to_path(tmp_path / "ca")
    kubeconfig = write(tmp_path / "config", server=f"https://127.0.0.1:{await serve(tls=tls)}")
    client = await client_for(with_cluster_fields(kubeconfig, certificate_authority="ca"))
    assert (await client.request("GET", "/")).status == 404


async def test_a_renewed_oidc_token_is_written_back(tmp_path, serve, client_for):
    token = f"a.{base64.b64encode(b'{}').decode().rstrip('=')}.c"

    async def answer(request):
        renewed = {"id_token": token, "refresh_token": "second"}
        return web.json_response({"token_endpoint": f"{request.url.origin()}/token", **renewed})

    issuer = f"http://127.0.0.1:{await serve(web.route('*', '/{any:.*}', answer))}"
    config = {"client-id": "me", "client-secret": "s", "refresh-token": "first"}
    provider = {"name": "oidc", "config": {**config, "idp-issuer-url": issuer}}
    kubeconfig = write(tmp_path / "config", user={"auth-provider": provider})
    client = await client_for(kubeconfig)
    assert client.connection.credentials.headers == (("Authorization", f"Bearer {token}"),)
    (user,) = next(yaml_documents(kubeconfig.read_text(), "")).value["users"]
    assert user["user"]["auth-provider"]["config"]["refresh-token"] == "second"
