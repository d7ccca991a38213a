"""`berth drain`, under the real controllers and kube-scheduler."""

import os
import pty
import signal
import subprocess

import pytest

from scheduler.model.node import HOSTNAME
from scheduler.sandbox import BERTH
from scheduler.testing import manifest, pod
from tests.offline.clusters import budget
from tests.support import stays, wait_for
from tests.support.chart import render
from tests.support.proxy import FaultyProxy
from tests.upgrade.site import ON_PEER, events_of

live = pytest.mark.cluster
THREE = ["a0", "b0", "c0"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--all", "--yes"], "both --yes and --exec"),
        (["--all", "--exec=true"], "both --yes and --exec"),
        (["--all", "--yes", "--exec=no-such-program -x"], "'no-such-program' is not an executable"),
        (["--all", "--yes", "--exec='true"], "no closing quotation"),
        (["--all", "--yes", "--exec=true", "--timeout=soon"], "not a duration"),
        (["-l", "", "--yes", "--exec=true"], "--selector is empty"),
    ],
)
def test_a_bad_command_line_ends_before_any_cluster_is_looked_for(flags, complaint, tmp_path):
    words = [*BERTH, "drain", f"--kubeconfig={tmp_path / 'none'}", *flags]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


@live
def test_the_charts_role_is_checked_first_and_is_enough(site):
    site.database()
    site.add_nodes("d0", "e0")
    site.api.patch("Node", "d0", {"spec": {"unschedulable": True}})
    site.api.create(pod("bare", node="e0", **ON_PEER))
    site.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "ops"}})
    user = {"token": site.plane.service_account_token("ops")}
    with FaultyProxy(site.plane) as proxy:
        kubeconfig = site.plane.write_kubeconfig(user, proxy.url)
        refused = site.drain("--all", kubeconfig=kubeconfig)
        assert site.status_of(refused) == 2
        assert "patch on nodes; create on pods/eviction" in refused.log

        subjects = [{"kind": "ServiceAccount", "name": "ops", "namespace": "default"}]
        objects = render(drainRole={"enabled": True, "subjects": subjects})
        site.api.create(*(item for name, item in objects.items() if name.endswith("/berth-drain")))
        proxy.requests.clear()
        run = site.drain("--all", "-o", "json", kubeconfig=kubeconfig)
        assert site.status_of(run) == 1
        whole_lists = [r for r in proxy.seen("GET", "v1/pods$") if "fieldSelector" not in r.query]
        assert (len(whole_lists), proxy.seen("DELETE")) == (1, [])
    assert [event["node"] for event in events_of(run, "held-back")] == ["e0"]
    assert events_of(run, "cluster")[0]["context"] == "sandbox"
    assert (sorted(site.worked_on()), site.cordoned(), site.steps()) == ([*THREE, "d0"], ["d0"], {})
    assert site.is_all_ready()


@live
def test_a_failure_leaves_its_node_cordoned_and_the_next_run_goes_on_from_there(site):
    site.add_nodes(*THREE)
    flags = "--all", "--max-parallel=1"
    assert site.status_of(site.drain(*flags, work='[ "$1" != b0 ]')) == 1
    assert (site.worked_on(), site.cordoned()) == (["a0", "b0"], ["b0"])
    assert site.steps() == {"a0": "done", "b0": "working"}

    run = site.drain(*flags, work='[ "$1" != c0 ] || pause')
    wait_for(lambda: "c0" in site.worked_on())
    assert "a0 was finished by an earlier run at 20" in run.log
    rival = site.drain(*flags, work='[ "$1" != c0 ] || pause')
    assert (site.status_of(rival), "another `berth drain` is running" in rival.log) == (2, True)
    site.kill(run)
    assert site.status_of(site.drain("a0", "c0", "--start-over")) == 0
    assert site.worked_on() == ["a0", "b0", "b0", "c0", "c0", "a0"]
    assert (site.cordoned(), site.steps()) == ([], {"b0": "done"})


@live
def test_a_node_that_its_work_has_taken_out_of_the_selection_is_still_brought_back(site):
    site.add_nodes("a0", labels={"version": "old"})
    run = site.drain("-l", "version=old", work="pause")
    wait_for(site.worked_on)
    site.api.patch("Node", "a0", {"metadata": {"labels": {"version": "new"}}})
    site.kill(run)
    assert site.status_of(site.drain("-l", "version=old")) == 0
    assert (site.cordoned(), site.steps()) == ([], {})


@live
def test_a_kill_while_the_marks_are_removed_repeats_no_node(site):
    site.add_nodes(*THREE)
    with FaultyProxy(site.plane) as proxy:
        run = site.drain("--all", kubeconfig=proxy.kubeconfig, work="pause")
        wait_for(lambda: len(site.worked_on()) == 3)
        proxy.delay(0.2, "PATCH", "/nodes/")
        site.gate.touch()
        wait_for(lambda: len(site.steps()) == 2)
        site.kill(run)
    assert site.status_of(site.drain("--all")) == 0
    assert (sorted(site.worked_on()), site.steps()) == (THREE, {})


@live
def test_a_replica_that_falls_ill_unseen_by_the_watch_stops_the_next_eviction(site):
    site.database()
    with FaultyProxy(site.plane) as proxy:
        cordon = proxy.freeze("PATCH", "/nodes/a0$")
        run = site.drain("a0", kubeconfig=proxy.kubeconfig)
        wait_for(lambda: proxy.seen("PATCH", "/nodes/a0$"))
        proxy.stall_watches("pods")
        site.set_ready("Pod", "db-2", False)
        cordon.end()
        wait_for(lambda: "keeps a majority of 2; default/db-2 is not ready" in run.log)
        assert (site.cordoned(), proxy.seen("POST", "/eviction$")) == (["a0"], [])
        run.popen.send_signal(signal.SIGINT)
        assert site.status_of(run) == 130
    assert (site.cordoned(), site.steps(), site.worked_on()) == ([], {}, [])


@live
def test_an_eviction_whose_reply_is_lost_is_not_sent_again_to_its_successor(site):
    site.database()
    with FaultyProxy(site.plane) as proxy:
        proxy.lose_reply("POST", "/eviction$", times=1)
        run = site.drain("a0", "-o", "json", kubeconfig=proxy.kubeconfig)
        assert site.status_of(run) == 0
        assert [each.status for each in proxy.seen("POST", "/eviction$")] == [201]
    assert [event["pod"] for event in events_of(run, "evicted")] == ["default/db-0"]


@live
def test_a_pod_that_comes_after_the_plan_is_held_to_the_same_rules(site):
    site.add_nodes("a0", "b0")
    with FaultyProxy(site.plane) as proxy:
        cordon = proxy.freeze("PATCH", "/nodes/a0$")
        run = site.drain("--all", kubeconfig=proxy.kubeconfig)
        wait_for(lambda: proxy.seen("PATCH", "/nodes/a0$"))
        files = [{"name": "spool", "emptyDir": {}}]
        site.add("ReplicaSet", "mail", 1, volumes=files, nodeSelector={HOSTNAME: "a0"})
        site.wait_until_ready()
        cordon.end()
        assert site.status_of(run) == 1
        assert proxy.seen("POST", "/eviction$") == []
    assert "a0 is held back: the files in an emptyDir" in run.log
    assert (site.worked_on(), site.cordoned(), site.steps()) == (["b0"], [], {})


@live
def test_a_budget_that_is_never_lifted_is_named_when_the_time_is_up(site):
    site.add_nodes("a0")
    spilo = {"cluster-name": "acid", "spilo-role": "replica"}
    site.add("StatefulSet", "acid", 2, labels=spilo)
    site.wait_until_ready()
    site.add_nodes("b0")
    spilo["spilo-role"] = "master"
    site.api.patch("Pod", "acid-0", {"metadata": {"labels": spilo}})
    spec = {"minAvailable": 1, "selector": {"matchLabels": spilo}}
    site.api.create(manifest("PodDisruptionBudget", "postgres-acid-pdb", spec=spec))
    run = site.drain("a0", "--timeout=2s")
    assert site.status_of(run) == 1
    assert "eviction of default/acid-0: The disruption budget postgres-acid-pdb" in run.log
    assert (site.api.node_of("acid-0"), site.cordoned(), site.worked_on()) == ("a0", [], [])


@live
def test_work_that_never_ends_is_ended_with_all_that_it_has_started(site, tmp_path):
    site.add_nodes("a0")
    run = site.drain("a0", "--timeout=2s", work=f"(pause; touch {tmp_path}/late) & wait")
    assert (site.status_of(run), site.cordoned()) == (1, ["a0"])
    site.gate.touch()
    assert stays(lambda: not (tmp_path / "late").exists(), 0.3)


@live
def test_a_pod_that_tolerates_the_cordon_does_not_keep_it_busy(site):
    site.add_nodes("a0", "b0")
    fields = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {HOSTNAME: "a0"}}
    site.add("ReplicaSet", "operator", 1, **fields)
    site.wait_until_ready()
    assert (site.status_of(run := site.drain("a0")), site.worked_on()) == (0, ["a0"])
    assert (run.log.count("Evicted"), "which no cordon keeps away" in run.log) == (1, True)


@live
def test_a_person_is_asked_and_a_node_is_uncordoned_only_once_it_is_ready(site):
    site.add_nodes("a0")
    terminal, its_end = pty.openpty()
    for answer in (b"n\n", b"y\n"):
        with (log := site.folder / "asked").open("wb") as file:
            run = subprocess.Popen(site.command("a0"), stdin=its_end, stdout=file, stderr=file)
        wait_for(lambda: "Drain these nodes of sandbox?" in log.read_text())
        assert site.cordoned() == []
        os.write(terminal, answer)
        assert answer == b"y\n" or run.wait(20) == 1
    wait_for(lambda: "Is your work on them done?" in log.read_text())
    site.set_ready("Node", "a0", False)
    os.write(terminal, b"yes\n")
    wait_for(lambda: "Waiting for node a0 to be ready" in log.read_text())
    assert site.cordoned() == ["a0"]
    site.set_ready("Node", "a0", True)
    assert (run.wait(20), site.cordoned()) == (0, [])
    os.close(terminal), os.close(its_end)


@live
def test_replacements_are_waited_for_and_not_replaced_in_turn_after_a_kill(site):
    site.add_nodes("a0", "b0")
    site.add("Deployment", "web", 2)
    site.api.create(budget("web", maxUnavailable=1))
    site.wait_until_ready()
    flags = "--all", "--replace", "--max-parallel=1"
    run = site.drain(*flags)
    wait_for(lambda: "Waiting for a new node to be ready in the place of" in run.log)
    (first,) = site.worked_on()
    site.api.delete("Node", first)
    site.add_nodes("c0")
    wait_for(lambda: "returning" in site.steps().values())
    site.kill(run)
    site.add_nodes("d0")
    assert site.status_of(site.drain(*flags)) == 0
    assert (sorted(site.worked_on()), site.steps()) == (["a0", "b0"], {})
    assert (site.cordoned(), site.is_all_ready()) == (site.worked_on()[1:], True)
