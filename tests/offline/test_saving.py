"""The files that commands write, and those that they must leave alone."""

import pytest

from scheduler.cli.saving import Output
from scheduler.errors import UserError
from scheduler.testing import node, pod
from tests.support.asking import ask

WRITERS = pytest.mark.parametrize("command", ["snapshot", "audit --html", "simulate --html"])


@WRITERS
def test_a_manifest_is_not_overwritten(write, command):
    nodes, pods = write(node("a"), name="a.yaml"), write(pod("web"), name="b.yaml")
    with open(pods) as file:
        answer = ask(*command.split(), pods, "-f", nodes)
        assert (answer.status, "name: web" in file.read()) == (2, True)
    assert "is not replaced" in answer.err


@WRITERS
def test_an_empty_file_and_an_earlier_output_are_replaced(write, tmp_path, command):
    output, link = tmp_path / "output", tmp_path / "link"
    output.touch(mode=0o600)
    link.symlink_to(output)
    for name in ("first", "second"):
        assert ask(*command.split(), link, "-f", write(node(name, zone=name))).status == 0
        assert name in output.read_text()
    assert link.is_symlink() and output.stat().st_mode & 0o777 == 0o600


def test_a_snapshot_is_never_written_over_its_input(write, tmp_path):
    (folder := tmp_path / "saved").mkdir()
    saved = folder / "cluster.json"
    assert ask("snapshot", saved, "-f", write(node("a"))).status == 0
    for source in (saved, folder, folder / ".." / "saved" / "cluster.json"):
        assert "is read by this command" in ask("snapshot", saved, "-f", source).err


def test_a_write_that_fails_leaves_the_earlier_file(tmp_path):
    def until_the_disk_is_full():
        yield b"new"
        raise OSError(28, "No space left on device")

    (path := tmp_path / "saved").write_bytes(b"earlier")
    with pytest.raises(UserError, match="No space left"):
        Output(str(path), "snapshot", (b"earl",), []).write(until_the_disk_is_full())
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]
