"""Files as people have them give the same objects, or an error with file, line and cause."""

import json
import time

import pytest
import yaml

from scheduler.errors import UserError
from scheduler.model import Pod
from scheduler.offline.progress import progress_display
from scheduler.offline.reading import Sources, files, load
from scheduler.registry import settings_for


def pod(name, cpu="500m", **metadata):
    container = {"name": "app", "resources": {"requests": {"cpu": cpu}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": {"owner": "Zoë"}, **metadata},
        "spec": {"containers": [container]},
    }


def listed(items, kind="List"):
    return {"apiVersion": "v1", "items": items, "kind": kind, "metadata": {"resourceVersion": ""}}


PODS = [pod("one"), pod("two")]
BARE = [{"metadata": item["metadata"], "spec": item["spec"]} for item in PODS]
YAML = yaml.safe_dump_all(PODS, allow_unicode=True)
JSON = json.dumps(listed(PODS), indent=4, ensure_ascii=False)
FORMS = {
    "documents": YAML,
    "yaml list": yaml.safe_dump(listed(PODS)),
    "json list": JSON,
    "typed json list": json.dumps(listed(BARE, "PodList")),
    "typed yaml list": yaml.safe_dump(listed(BARE, "PodList")),
    "list in a list": json.dumps(listed([listed(PODS), listed(None)])),
    "json array": json.dumps(PODS),
    "json lines": "\n".join(map(json.dumps, PODS)),
    "json values in a row": "".join(json.dumps(each, indent=2) for each in PODS),
    "items by an alias": f"all: &all {json.dumps(PODS)}\nkind: List\napiVersion: v1\nitems: *all",
    "flow style": yaml.safe_dump_all(PODS, default_flow_style=True),
    "empty documents": f"---\n# Source: chart/empty.yaml\n---\n{YAML}---\n\n...\n",
    "other kinds": f"{YAML}---\napiVersion: example.com/v1\nkind: Pod\nmetadata: {{name: x}}\n",
    "crlf": YAML.replace("\n", "\r\n"),
    "bom": YAML.encode("utf-8-sig"),
    "json with a bom": JSON.encode("utf-8-sig"),
    "utf-16": YAML.replace("\n", "\r\n").encode("utf-16"),
    "json in utf-16": JSON.encode("utf-16"),
    "numbers": yaml.safe_dump_all([pod("one", 0.5), pod("two", 0.5)]),
    "exponents": YAML.replace("500m", "5e-1"),
    "nulls": YAML.replace("spec:\n", "spec:\n  affinity:\n  volumes:\n"),
    "merges": """
        apiVersion: v1
        kind: List
        items:
        - &one
          apiVersion: v1
          kind: Pod
          metadata: {name: one, annotations: &notes {owner: Zoë}}
          spec: {containers: [{resources: {limits: {cpu: 500m}}}]}
        - <<: *one
          metadata: {name: two, annotations: *notes}
    """,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pods(read, form):
    found = read(FORMS[form]).all(Pod)
    assert [(p.key, p.requests["cpu"], p.annotations["owner"]) for p in found] == [
        ("default/one", 500, "Zoë"),
        ("default/two", 500, "Zoë"),
    ]


def test_a_long_list_shows_its_progress_item_by_item(write):
    progress, seen = progress_display(), []
    progress.update = lambda _, completed: seen.append(completed)
    list(files.read_documents([write(FORMS["yaml list"])], progress, print))
    assert seen[:2] == [3, 15]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("kind: Pod\nmetadata:\n\tname: x\n", r"yaml:3: .*spaces, not tabs"),
        ("kind: Pod\nname: {{ .Values.name }}\n", r"yaml:2: .*helm template"),
        ("---\n\nreplicas: 3\n", r"yaml:3: not a Kubernetes object: it has no kind"),
        ("NAME READY\nweb 1/1\n", r"yaml:1: not a Kubernetes object"),
        ("apiVersion: v1\nkind: pod\n", r"yaml:1: .*did you mean Pod"),
        ("apiVersion: apps/v1\nkind: Deployement\n", r"yaml:1: .*did you mean Deployment"),
        ("apiVersion: v1\nkind: LIST\nitems: []\n", r"yaml:1: .*did you mean List"),
        ("kind: Pod\nname: \x00\x01\n", r"yaml:2: "),
        (YAML.replace("500m", "500mb"), r"yaml:1: .*requests.cpu: '500mb' is not a quantity"),
        (YAML.replace("Zoë", "yes"), r"yaml:1: .*annotations.owner must be text.*quotes"),
        (yaml.safe_dump(listed([pod("one"), pod("two", "-1")])), r"yaml:15: .*negative"),
        (json.dumps([pod("one"), pod("two", "x")], indent=1), r"yaml:24: .*not a quantity"),
        (f"```yaml\n{YAML}```\n", r"yaml:1: .*Markdown fence"),
        (YAML.replace(": ", ":\xa0", 1), r"yaml:2: .*no-break space"),
        (f"// mine\n{json.dumps(PODS[0])}", r"yaml:2: .*comments that start with //"),
        (BOMB, r"yaml:\d+: aliases expand to more than"),
        ("- " * 100_000, r"yaml:1: nested more than 200"),
        ("[" * 100_000 + "]" * 100_000, r"yaml: nested more than 200"),
    ],
    ids=range(18),
)
def test_a_fault_is_named_with_its_place(read, content, complaint):
    with pytest.raises(UserError, match=complaint):
        read(content)


def test_a_json_file_that_was_cut_short_names_the_line(read):
    with pytest.raises(UserError, match=r"dump.json:5: "):
        read("\n".join(JSON.split("\n")[:5]), name="dump.json")


def test_a_fault_in_json_names_the_line(read):
    with pytest.raises(UserError, match=r"dump.json:4: JSON is malformed"):
        read('{\n"a": 1,\n"b": 2\n"c": 3\n}', name="dump.json")


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 200)
    with pytest.raises(UserError, match=r"cluster.yaml is larger than the limit"):
        read(YAML)


def test_a_misspelt_field_gets_a_note(read):
    (note, _) = read(YAML.replace("resources", "resource")).notes
    assert "cluster.yaml:1: Pod: spec.containers[0].resource is not a field" in note
    assert note.endswith("did you mean resources?")


def test_a_note_for_each_of_many_objects_takes_no_time(read):
    inventory, began = read(YAML), time.process_time()
    for line in range(40_000):
        inventory.note(f"cluster.yaml:{line}: Pod: spec.novelty is not a field that Berth knows")
    assert time.process_time() - began < 1


def test_a_folder_is_read_in_depth_but_for_hidden_and_other_files(read, write, tmp_path):
    for folder in ("app", ".git"):
        (tmp_path / folder).mkdir()
    read(pod("one"), name="app/pod.yml")
    write("{", name=".git/broken.yaml")
    write("{", name="README.md")
    assert load(Sources([str(tmp_path)]), settings_for(), progress_display()).new_pods == [
        "default/one"
    ]
