"""`berth audit --every`, as the chart runs it."""

import http.client
import re
import socket
import time

import pytest
import yaml

from scheduler.sandbox import BERTH, free_port
from scheduler.testing import manifest, pod
from tests.support import stays, wait_for
from tests.support.asking import ask
from tests.support.chart import NAMESPACE, dashboard_queries, render
from tests.support.daemon import Daemon
from tests.support.proxy import FaultyProxy
from tests.upgrade.site import ON_PEER

LAST_SUCCESS = "berth_audit_last_success_timestamp_seconds"


def page_at(address, port, host="localhost"):
    connection = http.client.HTTPConnection(address, port, timeout=10)
    try:
        connection.request("GET", "/", headers={"Host": host})
        return (reply := connection.getresponse()).status, reply.read().decode()
    finally:
        connection.close()


def test_files_cannot_be_watched():
    answer = ask("audit", "--every=1m", "-f", "cluster.yaml")
    assert (answer.status, "takes no -f" in answer.err) == (2, True)


@pytest.mark.cluster
def test_findings_come_and_go_and_a_lost_api_server_is_outlived(site, tmp_path):
    on = {"enabled": True}
    objects = render(scheduler={"enabled": False}, audit=on, alerts=on)
    rights = [objects[f"{kind}/berth-audit"] for kind in ("ClusterRole", "ClusterRoleBinding")]
    site.api.create(
        manifest("Namespace", NAMESPACE), objects["ServiceAccount/berth-audit"], *rights
    )
    site.add_nodes("a0")
    (config := tmp_path / "config.yaml").write_text(
        objects["ConfigMap/berth"]["data"]["config.yaml"]
    )
    (container,) = objects["Deployment/berth-audit"]["spec"]["template"]["spec"]["containers"]
    user = {"token": site.plane.service_account_token("berth-audit", NAMESPACE)}
    port, page_port = free_port(), free_port()
    with FaultyProxy(site.plane) as proxy:
        flags = [f"--kubeconfig={site.plane.write_kubeconfig(user, proxy.url)}", "--every=200ms"]
        flags += [f"--config={config}", f"--port={port}", f"--page-port={page_port}"]
        flags += ["--bind-address=127.0.0.1"]
        audit = Daemon(site.spawn("audit", [*BERTH, *container["args"], *flags]), port)
        site.runs.append(audit)
        audit.wait_until_ready()
        assert (audit.metric("berth_audit_findings"), audit.metric("berth_audit_unjudged")) == (
            0,
            0,
        )

        site.api.create(pod("huge", cpu=64, **ON_PEER))
        stuck = {"check": "stuck", "severity": "error", "namespace": "default"}
        wait_for(lambda: audit.metric("berth_audit_findings", **stuck) == 1)
        assert "default/huge" in page_at("127.0.0.1", page_port)[1]
        assert page_at("127.0.0.1", page_port, host="rebound.example.com")[0] == 421
        assert audit.get("/")[0] == 404
        with socket.socket() as other:  # which a listener on every address would forbid
            other.bind(("127.0.0.2", page_port))
        texts = [yaml.safe_dump(objects["PrometheusRule/berth"]), *dashboard_queries()]
        named = set(re.findall(r"\bberth_audit_\w+", " ".join(texts)))
        assert len(named) == 4 and named <= {family.name for family in audit.metric_families()}

        proxy.reset()
        proxy.cut_watches()
        time.sleep(1)  # for the audit that is under way
        last = audit.metric(LAST_SUCCESS)
        site.api.delete("Pod", "huge")
        assert stays(lambda: audit.metric(LAST_SUCCESS) == last and audit.get("/healthz")[0] == 200)
        proxy.calm()
        wait_for(lambda: audit.metric("berth_audit_findings") == 0)
        assert audit.metric(LAST_SUCCESS) > last
        assert [audit.log.count(f"{what} error (stuck)") for what in ("New", "Resolved")] == [1, 1]
        assert len(proxy.seen("GET", "v1/pods$")) == 1
        assert {request.method for request in proxy.requests} == {"GET", "WATCH"}
        assert audit.terminate() == 0
