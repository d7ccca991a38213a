"""The alerts and the dashboard, evaluated by a real Prometheus."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from scheduler.sandbox import ProcessGroup, free_port, program
from tests.support import wait_for
from tests.support.chart import NAMESPACE, dashboard_queries, helm

RISING = object()
HEALTHY = {
    "berth_leader": 1,
    "berth_placeholders_unavailable": 0,
    "berth_plugin_errors_total": 2,
    "berth_bind_failures_total": 3,
    "berth_oldest_pending_pod_age_seconds": 60,
    "berth_oldest_volume_wait_age_seconds": 60,
}
# Each is a release of its own: its metrics, and the alerts that they must raise.
RELEASES = {
    "berth-healthy": (HEALTHY, set()),
    "berth-leaderless": (HEALTHY | {"berth_leader": 0}, {"BerthHasNoLeader"}),
    "berth-gone": ({}, {"BerthHasNoLeader"}),
    "berth-failing": (HEALTHY | {"berth_bind_failures_total": RISING}, {"BerthBindsFailing"}),
    "berth-blind": (HEALTHY | {"berth_forbidden_kinds": 1}, {"BerthCannotReadAKind"}),
    "berth-broken": (HEALTHY | {"berth_failed_indexes": 1}, {"BerthPluginFailing"}),
    "berth-buggy": (HEALTHY | {"berth_plugin_errors_total": RISING}, {"BerthPluginFailing"}),
    "berth-unseen": (HEALTHY | {"berth_placeholders_unavailable": 1}, {"BerthPlaceholdersMissing"}),
    "berth-full": (
        HEALTHY | {"berth_oldest_pending_pod_age_seconds": 901},
        {"BerthPodPendingTooLong"},
    ),
    "berth-diskless": (
        HEALTHY | {"berth_oldest_volume_wait_age_seconds": 301},
        {"BerthVolumeWaitStuck"},
    ),
}
NOW = object()
AUDITED = {
    "berth_audit_last_success_timestamp_seconds": NOW,
    "berth_audit_interval_seconds": 600,
    "berth_audit_duration_seconds": 1,
}
FOUND = 'berth_audit_findings check="stuck",namespace="shop",severity='
# These run only the audit.
AUDITS = {
    "berth-clean": (AUDITED, set()),
    "berth-hurt": (AUDITED | {f'{FOUND}"error"': 1}, {"BerthAuditError"}),
    "berth-frail": (AUDITED | {f'{FOUND}"warning"': 2}, {"BerthAuditWarning"}),
    "berth-old": (AUDITED | {"berth_audit_last_success_timestamp_seconds": 1}, {"BerthAuditStale"}),
    "berth-dead": ({}, {"BerthAuditStale"}),
}
RELEASES |= AUDITS


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        for release, (metrics, _) in RELEASES.items():
            for name, value in metrics.items():
                value = time.monotonic() if value is RISING else value
                labels = f'job="{release}",namespace="{NAMESPACE}"'
                if release in AUDITS:
                    name, _, own = name.partition(" ")
                    value = time.time() if value is NOW else value
                    labels = f'job="{NAMESPACE}/{release}-audit",{own}'
                self.wfile.write(f"{name}{{{labels}}} {value}\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def ask_prometheus():
    with ProcessGroup() as group, HTTPServer(("127.0.0.1", 0), Exporter) as exporter:
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        for release in RELEASES:
            only_rules = "--show-only=templates/alerts.yaml"
            on = {"alerts": True, "audit": release in AUDITS, "scheduler": release not in AUDITS}
            values = {part: {"enabled": is_on} for part, is_on in on.items()}
            rules = yaml.safe_load(helm("template", release, only_rules, **values))
            (group.folder / f"{release}.rules").write_text(yaml.safe_dump(rules["spec"]))
        target = {"targets": [f"127.0.0.1:{exporter.server_port}"]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["*.rules"],
            "scrape_configs": [
                {"job_name": "all", "honor_labels": True, "static_configs": [target]}
            ],
        }
        (group.folder / "config.yaml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{free_port()}"
        flags = [
            f"--config.file={group.folder}/config.yaml",
            f"--storage.tsdb.path={group.folder}/data",
            f"--web.listen-address={address}",
        ]
        server = group.spawn("prometheus", [program("prometheus"), *flags])
        wait_for(lambda: "Server is ready" in server.log or not server.running, "Prometheus")
        assert server.running, server.log

        def ask(endpoint, **query):
            url = f"http://{address}/api/v1/{endpoint}?{urlencode(query)}"
            with build_opener(ProxyHandler({})).open(url, timeout=10) as reply:
                return json.load(reply)

        yield ask
        exporter.shutdown()


@pytest.mark.parametrize("release", RELEASES)
def test_each_trouble_raises_its_own_alert(ask_prometheus, release):
    def raised():
        groups = ask_prometheus("rules")["data"]["groups"]
        (rules,) = [g["rules"] for g in groups if g["file"].endswith(f"/{release}.rules")]
        return {rule["name"] for rule in rules if rule["state"] != "inactive"}

    wait_for(lambda: ask_prometheus("query", query="count_over_time(up[1m]) > 2")["data"]["result"])
    wait_for(lambda: raised() == RELEASES[release][1], f"the alerts of {release}")


@pytest.mark.parametrize("query", dashboard_queries())
def test_each_panels_query_is_valid(ask_prometheus, query):
    query = query.replace("$__rate_interval", "5m")
    assert ask_prometheus("query", query=query)["status"] == "success"
