"""The Berth that a story watches at work."""

from collections.abc import Callable

from scheduler.errors import UserError
from scheduler.memory.builders import manifest
from scheduler.sandbox import BERTH, Api, ControlPlane, free_port, wait_for


def make_placeholder_namespace(api: Api) -> None:
    """As the chart does."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.create(manifest("Namespace", "berth-placeholders", labels=labels))


class Daemon:
    def __init__(self, plane: ControlPlane, command: str) -> None:
        if command == "run":
            make_placeholder_namespace(plane.api)
        address = ["--bind-address=127.0.0.1", f"--port={free_port()}"]
        words = [*BERTH, command, f"--kubeconfig={plane.kubeconfig}", *address]
        self._api = plane.api
        self._process = plane.spawn("berth", words)

    def kill(self) -> None:
        self._process.kill()

    def wait_until_leading(self) -> None:
        def has_lease() -> bool:
            return any(lease["metadata"]["name"] == "berth" for lease in self._api.items("Lease"))

        self.wait_for(has_lease, "Berth to start")

    def wait_for(self, condition: Callable[[], bool], what: str) -> None:
        """Fails at once, with its last words, if Berth stops."""

        def check() -> bool:
            if not self._process.running:
                last_words = " ".join(self._process.log.splitlines()[-3:])
                raise UserError(f"Berth has stopped: {last_words}")
            return condition()

        wait_for(check, what, timeout=120)
