"""Installs outside the checkout: as the Dockerfile does, and from a git URL."""

import json
import shlex
import shutil
import subprocess
import sys
import tomllib
from urllib.parse import quote

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scheduler.sandbox import ProcessGroup, free_port
from scheduler.testing import node, pod
from tests.support import ROOT, wait_for


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dockerfile_stages():
    stages = []
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "FROM":
            stages.append([])
        elif instruction.isupper() and stages:
            stages[-1].append((instruction, rest))
    return stages


def follow_build_stage(source, prefix):
    """Its COPY and RUN steps, with `prefix` for /opt/berth. No Docker engine is needed."""
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    for instruction, rest in dockerfile_stages()[0]:
        words = shlex.split(rest.replace("/opt/berth", str(prefix)))
        if instruction == "RUN":
            run(sys.executable if words[0] == "python" else words[0], *words[1:], cwd=source)
        elif instruction == "COPY":
            for name in words[:-1]:
                assert name in admitted
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / words[-1])


def test_the_dockerfiles_steps_give_an_entry_point_that_schedules(plane, tmp_path):
    source, prefix = tmp_path / "src", tmp_path / "opt"
    source.mkdir()
    follow_build_stage(source, prefix)
    shutil.rmtree(source)

    final = dict(dockerfile_stages()[-1])
    assert int(final["USER"].partition(":")[0]) > 0
    entry_point = json.loads(final["ENTRYPOINT"].replace("/opt/berth", str(prefix)))
    flags = [
        f"--kubeconfig={plane.kubeconfig}",
        "--bind-address=127.0.0.1",
        f"--port={free_port()}",
    ]
    plane.api.create(node("a"), pod("web"))
    with ProcessGroup() as group:
        berth = group.spawn("berth", ["env", "-i", *entry_point, *json.loads(final["CMD"]), *flags])
        wait_for(lambda: plane.api.node_of("web") or not berth.running)
        assert plane.api.node_of("web") == "a", berth.log

    demo = subprocess.run([*entry_point, "demo"], capture_output=True, text=True)
    assert "the demo needs its extra" in demo.stderr


@pytest.mark.cluster
def test_the_demo_works_when_installed_from_a_git_url(tmp_path):
    """Of the last commit. pip builds a wheel from it, so this tests the wheel as well."""
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    package = f"berth-scheduler[demo] @ git+file://localhost{quote(str(ROOT))}"
    pins = f"--constraint={ROOT}/requirements/dev.txt"
    run("venv/bin/pip", "install", "--quiet", pins, package, cwd=tmp_path)
    assert "reports waits: 0/6 nodes are available" in run("venv/bin/berth", "demo", cwd=tmp_path)
    assert run("venv/bin/kubectl-berth", "--help", cwd=tmp_path).startswith("usage: kubectl berth")


def test_the_lock_files_satisfy_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    production = project["project"]["dependencies"]
    extras = (
        project["project"]["optional-dependencies"]["demo"] + project["dependency-groups"]["dev"]
    )
    for file, wanted in (("production.txt", production), ("dev.txt", production + extras)):
        lines = (ROOT / "requirements" / file).read_text().splitlines()
        pins = [line.split()[0].split("==") for line in lines if "==" in line]
        for need in map(Requirement, wanted):
            versions = [version for name, version in pins if name == canonicalize_name(need.name)]
            assert versions and all(map(need.specifier.contains, versions)), f"`make lock`: {need}"
