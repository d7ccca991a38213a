"""Files that the real kubectl and helm read or write."""

import json
import subprocess
import sys

import pytest

from scheduler.model import Pod
from scheduler.offline.progress import progress_display
from scheduler.offline.reading import files
from scheduler.text.yaml_reading import yaml_documents
from scheduler.text.yaml_writing import yaml_text
from tests.support.chart import tool

WORDS = """
    y Y n N yes Yes YES yEs on off No true True tRue null Null ~ inf nan infinity = 0 -0 +1 08 0644
    0o17 0O7 0x1f 0X1F 0x -0b11 1_000 1:30 .5 1. 1.0 1.50 ._5 1e3 1E+3 12e4567 10.0.0.1 500m
    2030-01-01 2030-01-01T00:00:00Z "yes" '08'
""".split()  # noqa: SIM905
SPECS = [
    *(f"{{value: {word}}}" for word in WORDS),
    *(f"\n    value: {word}" for word in WORDS),
    *(f"\n    {word}: key" for word in ("y", "off", "010", "80", "1.50", "2030-01-01")),
    '[!!int "3", !!str 3, !!bool yes, !!binary aGk=, !other 3]',
    "{a: 2, <<: {a: 1, b: 1}, b: 2}",
    "{<<: [{a: 1}, {a: 2}]}",
    '{"<<": {a: 1}}',
    "{a: 1, a: 2}",
    "\n    message: turn it on\n    quiet: there is no pressure",
    "&shared {a: 1}",
    "*shared",
    "Zoë # café",
]
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers: [{name: app, image: app}]
"""


@pytest.fixture(autouse=True)
def no_cluster(write, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", write("{}", name="kubeconfig"))


def test_every_spelling_means_what_it_means_to_kubectl(write):
    head = "- apiVersion: example.com/v1\n  kind: Widget\n  metadata: {name: w}\n  spec: "
    items = "".join(f"{head}{spec}\n" for spec in SPECS)
    path = write(f"apiVersion: v1\nitems:\n{items}kind: List\n".encode("cp1252"))
    template = '-o=jsonpath={@}{"\\n"}'
    printed = tool("kubectl", "label", "--local", "-f", path, "a=b", template)
    expected = [json.loads(line)["spec"] for line in printed.splitlines()]

    documents = files.read_documents([path], progress_display(), lambda _: None)
    found = [
        json.loads(bytes(document.raw))["spec"] for document in documents if not document.is_list
    ]
    assert list(zip(SPECS, map(canonical, found), strict=True)) == list(
        zip(SPECS, map(canonical, expected), strict=True)
    )


def canonical(value):
    return json.dumps(value, sort_keys=True)  # which tells true from 1


def test_text_that_is_written_reads_back_as_text():
    value = {word: word for word in [*WORDS, "", "<<", "two\nlines"]}
    assert next(yaml_documents(yaml_text(value), "")).value == value


def test_a_bad_byte_gets_a_note_only_outside_a_comment(read):
    assert read(f"# café\n{POD}".encode("cp1252")).notes == []
    (note,) = read(POD.replace("image: app", "image: café").encode("cp1252")).notes
    assert "cluster.yaml:1: some text is not UTF-8" in note


def test_the_last_of_two_keys_counts_and_in_yaml_gets_a_note(read):
    as_json = json.dumps(next(yaml_documents(POD, "")).value)
    assert read(as_json.replace('"web"', '"old", "name": "web"')).new_pods == ["default/web"]
    inventory = read(POD.replace("  name: web", "  name: old\n  name: web"))
    assert inventory.new_pods == ["default/web"]
    (note,) = inventory.notes
    assert "cluster.yaml:5: the key name comes twice" in note


@pytest.mark.parametrize(
    ("hooks", "is_made"),
    [("test", False), ("pre-delete, post-delete", False), ("test,pre-install", True)],
)
def test_only_hooks_that_run_in_an_install_are_simulated(read, hooks, is_made):
    annotated = f'  name: web\n  annotations: {{helm.sh/hook: "{hooks}"}}'
    inventory = read(POD.replace("  name: web", annotated))
    assert len(inventory.all(Pod)) == is_made
    assert any("Helm" in note for note in inventory.notes) != is_made


@pytest.mark.parametrize("flags", [[], ["--debug"]])
def test_a_dry_run_of_helm_gives_the_pods_of_its_template(read, tmp_path, flags):
    tool("helm", "create", chart := tmp_path / "shop")
    inventory = read(tool("helm", "install", "shop", chart, "--dry-run=client", "-n=sales", *flags))
    rendered = read(tool("helm", "template", "shop", chart))
    assert len(rendered.new_pods) == 1
    assert inventory.new_pods == rendered.new_pods
    assert "-n sales" in inventory.notes[0]


@pytest.mark.parametrize(
    ("shell", "complaint"),
    [('ulimit -v 1000000; yes | "$@"', "too large for the memory"), ('"$@" <&-', "is closed")],
)
def test_standard_input_that_cannot_be_read_is_an_error_and_no_answer(shell, complaint):
    command = ["sh", "-c", shell, "sh", sys.executable, "-m", "scheduler", "simulate", "-f", "-"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert complaint in done.stderr
