"""`tilewright serve` in a process of its own."""

import http.client
import json
import subprocess
import time
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families


class Server:
    def __init__(self, process):
        self.process = process
        line = process.stderr.readline()
        assert "serving at" in line, line
        self.url = line.split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])

    def send(self, path, body=None, headers=None):
        """Returns the connection, with the response still to be read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        return connection

    def call(self, path, body=None, headers=None):
        with self.send(path, body, headers).getresponse() as response:
            return response.status, response.read().decode()

    def metric(self, name):
        families = text_string_to_metric_families(self.call("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return next(sample.value for sample in samples if sample.name == f"tilewright_{name}")

    def await_metric(self, name, value):
        deadline = time.monotonic() + 60
        while self.metric(name) != value:
            assert time.monotonic() < deadline, f"{name} stays at {self.metric(name)}"
            time.sleep(0.01)


@contextmanager
def serving(program, path, *flags):
    line = [program, "serve", path, "--port=0", *flags]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
            assert process.poll() in (None, 0)
        finally:
            process.kill()
