"""Berth as it is deployed: a leader and a standby."""

import json

from scheduler.sandbox import BERTH, free_port, wait_for
from tests.support.daemon import Daemon

ELECTION = {"leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "500ms"}


class Replicas:
    def __init__(self, plane, kubeconfig, *flags, election=ELECTION):
        head = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
        }
        (config := plane.folder / "berth.json").write_text(
            json.dumps(head | {"leaderElection": election})
        )
        self._flags = [f"--kubeconfig={kubeconfig}", f"--config={config}", *flags]
        self._plane, self.all = plane, []
        self._start()
        self._start()

    def wait_for_a_leader(self):
        return wait_for(self._leader, "a leader", timeout=60)

    def kill_the_leader(self):
        self.wait_for_a_leader().kill()
        self._start()

    def _leader(self):
        serving = (each for each in self.all if each.running and each.get("/readyz")[0])
        return next((each for each in serving if each.metric("berth_leader")), None)

    def _start(self):
        address = ["--bind-address=127.0.0.1", f"--port={(port := free_port())}"]
        words = [*BERTH, "run", *self._flags, *address]
        self.all.append(Daemon(self._plane.spawn("berth", words), port))
