"""Devices in `explain`, `simulate` and `snapshot`."""

import pytest

from scheduler.memory.device_builders import (
    claim_template,
    device,
    device_class,
    device_request as request,
    resource_claim,
)
from scheduler.testing import node, pod
from tests.support.asking import ask, ask_json
from tests.support.devices import allocated, machine, same

CLASS = device_class("gpu")


def trainers(replicas):
    template = {
        "metadata": {"labels": {"app": "t"}},
        "spec": pod("t", claim_templates=["one"])["spec"],
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "t"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "t"}, "spec": spec}


def test_explain_names_the_request_the_cause_and_who_has_the_devices(write):
    def cards(*numas):
        return [device(f"d{at}", {"numa": numa}) for at, numa in enumerate(numas)]

    theirs = allocated("theirs", "busy/d0")
    theirs["status"]["reservedFor"] = [{"resource": "pods", "name": "trainer", "uid": "u"}]
    pair = resource_claim("pair", {"gpus": request(count=2)}, constraints=[same("numa")])
    nodes = [node("bare"), *machine("busy", cards(0, 0)), *machine("split", cards(0, 1))]
    cluster = write(CLASS, *nodes, theirs, pair, pod("p", resource_claims=["pair"]))

    groups = ask_json("explain", "p", "-f", cluster)["nodeGroups"]
    details = {
        line for group in groups for reason in group["reasons"] for line in reason["details"]
    }
    assert {line.removeprefix("claim default/pair, request gpus: ") for line in details} == {
        "no device matches on bare",
        "the matching devices are taken on busy, by claim default/theirs (for trainer)",
        "no choice of devices keeps a constraint (matchAttribute gpu.example.com/numa) on split",
    }
    assert "trainer" in ask("explain", "p", "-f", cluster).out


def test_simulate_makes_claims_from_templates_and_again_for_pods_that_move(write):
    cluster = [CLASS, claim_template("one"), *machine("a", 2, cpu=64), *machine("b", 1)]
    fates = ask_json("simulate", "-f", write(*cluster, trainers(4)))["pods"]
    assert sorted(fate["node"] or fate["cause"] for fate in fates) == ["a", "a", "b", "device"]

    cluster += machine("c", 1)
    fates = ask_json("simulate", "-f", write(*cluster, trainers(3)), "--drain", "a")["pods"]
    assert sorted(fate["node"] or fate["cause"] for fate in fates) == ["b", "c", "device"]


def test_simulate_takes_binding_conditions_to_be_met_and_says_so(write):
    slow = machine("n", [device("d", bindingConditions=["Attached"])])
    answer = ask_json("simulate", "-f", write(CLASS, claim_template("one"), *slow, trainers(1)))
    assert answer["placed"] == 1 and "binding conditions" in " ".join(answer["notes"])


def test_a_snapshot_gives_the_same_answer_without_drivers_parameters(write, tmp_path):
    secret = [{"opaque": {"driver": "gpu.example.com", "parameters": {"key": "hunter2"}}}]
    held = allocated("held", "n/d0", config=[{"source": "FromClaim", **secret[0]}])
    cluster = [device_class("gpu", config=secret), claim_template("one", config=secret), held]
    cluster += [*machine("n", 2), pod("waiting", claim_templates=["one"])]
    saved = tmp_path / "snapshot.json"
    ask("snapshot", "-f", write(*cluster), saved)
    assert "hunter2" not in saved.read_text()
    files = ["-f", saved, "-f", write(trainers(1), name="new.yaml")]
    assert ask_json("explain", "waiting", *files[:2])["node"] == "n"
    assert "1 cannot allocate all claims" in ask_json("simulate", *files)["pods"][0]["message"]


@pytest.mark.parametrize(
    ("wish", "complaint"),
    [
        ({"count": 1}, "missing required field `deviceClassName`"),
        (
            request(count="two"),
            "Expected `int`, got `str` - at `$.devices.requests[0].exactly.count`",
        ),
    ],
)
def test_a_mistyped_claim_is_named_with_its_field(write, wish, complaint):
    answer = ask("simulate", "-f", write(node("n"), resource_claim("c", {"r": wish})))
    assert (
        answer.status == 2 and "ResourceClaim default/c" in answer.err and complaint in answer.err
    )


@pytest.mark.parametrize(("count", "is_suggested"), [(1, True), (2, False)])
def test_explain_suggests_a_node_with_the_same_devices(write, count, is_suggested):
    wanted = resource_claim("mine", {"gpus": request(count=count)})
    cluster = [CLASS, *machine("busy", [device("d0")]), allocated("theirs", "busy/d0"), wanted]
    answer = ask("explain", "p", "-f", write(*cluster, pod("p", resource_claims=["mine"])))
    assert ("add a node like busy" in answer.out) == is_suggested
