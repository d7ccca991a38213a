"""A `berth` process under test."""

import http.client

from prometheus_client.parser import text_string_to_metric_families

from scheduler.sandbox import Process, wait_for


class Daemon(Process):
    """Adds its HTTP endpoints to a process's `log`, `running`, `terminate()` and `kill()`."""

    def __init__(self, process, port):
        super().__init__(process.name, process.popen, process.log_file)
        self.port = port

    def get(self, path):
        """The status and text of a reply; the status is None if nothing answers."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        except OSError as error:
            return None, str(error)
        finally:
            connection.close()

    def wait_until_ready(self, timeout=60):
        def ready():
            assert self.running, f"berth has stopped:\n{self.log}"
            return self.get("/readyz")[0] == 200

        wait_for(ready, "/readyz", timeout=timeout)

    def metric_families(self):
        status, text = self.get("/metrics")
        assert status == 200, text
        return list(text_string_to_metric_families(text))

    def metric(self, name, **labels):
        """The sum of the samples with this name and at least these labels."""
        return sum(
            sample.value
            for family in self.metric_families()
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
