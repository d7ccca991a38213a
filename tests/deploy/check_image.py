"""Starts the built image. `make image-test` runs this, and `make test` does not."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

from scheduler.sandbox import ProcessGroup, free_port
from scheduler.testing import node, pod
from tests.support import wait_for

BUILDER, IMAGE = os.environ["BERTH_BUILDER"], os.environ["BERTH_IMAGE"]
SAYS_WHO = """
import os
from scheduler import Bind, Plugin

class SaysWho(Plugin):
    def bind(self, pod, node):
        return Bind(pod, node.name, {"bound-by-uid": str(os.getuid())})
"""


def builder(*words):
    return subprocess.run([BUILDER, *words], check=True, capture_output=True, text=True).stdout


@contextmanager
def container(folder):
    """The words that run the image's entry point, with this folder as /config."""
    name, volume = f"berth-test-{os.getpid()}", f"--volume={folder}:/config:ro,z"
    try:
        if BUILDER == "buildah":  # which runs a command as the image's user, but no entry point
            builder("from", "--pull-never", f"--name={name}", IMAGE)
            config = json.loads(builder("inspect", name))["OCIv1"]["config"]
            yield [BUILDER, "run", "--network=host", volume, name, "--", *config["Entrypoint"]]
        else:
            yield [BUILDER, "run", f"--name={name}", "--network=host", "--read-only", volume, IMAGE]
    finally:
        builder("rm", *([] if BUILDER == "buildah" else ["--force"]), name)


def test_the_image_binds_a_pod_as_its_own_user(plane, tmp_path):
    kubeconfig = json.loads(plane.kubeconfig.read_text())
    kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = "ca.crt"
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    shutil.copy(plane.authority.certificate, tmp_path / "ca.crt")
    (tmp_path / "user_plugin.py").write_text(SAYS_WHO)
    for path in (tmp_path, *tmp_path.iterdir()):
        path.chmod(0o755)
    flags = ["--kubeconfig=/config/kubeconfig", "--plugin=/config/user_plugin.py"]
    flags += ["--bind-address=127.0.0.1", f"--port={free_port()}"]

    plane.api.create(node("a"), pod("web"))
    with container(tmp_path) as entry_point, ProcessGroup() as group:
        berth = group.spawn("berth", [*entry_point, "run", *flags])
        wait_for(lambda: plane.api.node_of("web") or not berth.running, timeout=120)
        assert plane.api.node_of("web") == "a", berth.log
    assert plane.api.get("Pod", "web")["metadata"]["annotations"]["bound-by-uid"] == "65532"
