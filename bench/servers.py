"""Starts a server of language models, and talks to it."""

import contextlib
import http.client
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TILEWRIGHT = Path(sys.executable).parent / "tilewright"


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def send(self, path: str, body: object = None) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        connection.request("GET" if body is None else "POST", path, data, headers)
        return connection

    def call(self, path: str, body: object = None) -> tuple[int, bytes]:
        with contextlib.closing(self.send(path, body)) as connection:
            response = connection.getresponse()
            return response.status, response.read()

    def answer(self, path: str, body: object) -> Any:
        status, text = self.call(path, body)
        if status != 200:
            raise RuntimeError(f"{path} answered {status}: {text!r}")
        return json.loads(text)

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise SystemExit(f"{self.process.args!r} has ended")
        try:
            return self.call("/health")[0] == 200
        except ConnectionError:
            return False


@contextlib.contextmanager
def serving(*command: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server = Server(process, port)
            while not server.is_ready():
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()
