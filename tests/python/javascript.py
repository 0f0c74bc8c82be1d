"""Runs the ES module of an export, in node or in Chromium."""

import base64
import json
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ml_dtypes  # noqa: F401 - NumPy learns the narrow types' names from it.
import numpy as np

import tilewright as tw

HARNESS = Path(__file__).parent / "web" / "harness.mjs"
SWIFTSHADER = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]


class ScriptError(Exception):
    pass


def encode(given):
    array = np.asarray(given)
    bits = 8 * array.itemsize
    if array.dtype in (np.float32, np.float64):
        kind = f"Float{bits}"
    else:
        kind = ("Big" if bits == 64 else "") + ("Int" if array.dtype.name[:3] == "int" else "Uint")
        kind += str(bits)
    data = base64.b64encode(array.tobytes()).decode()
    return {"array": f"{kind}Array", "bytes": data, "dims": array.shape}


class Engine:
    """`send` takes a call to the harness, and `address` is where that finds `folder`."""

    def __init__(self, folder, address, send):
        self.folder, self.address, self.send = Path(folder), address, send

    @contextmanager
    def load(self, source, target, **options):
        """Gives a function from inputs to outputs."""
        with tempfile.TemporaryDirectory(dir=self.folder) as place:
            tw.compile(source, **options).export(place, target=target, name="model")
            url = f"{self.address}/{Path(place).name}/tw_model.mjs"
            try:
                yield partial(self.run, url)
            finally:
                self.send({"url": url})

    def run(self, url, feeds):
        answer = self.send({"url": url, "inputs": {k: encode(v) for k, v in feeds.items()}})
        if "error" in answer:
            raise ScriptError(answer["error"])
        return {
            name: np.frombuffer(base64.b64decode(x["bytes"]), x["type"]).reshape(x["dims"])
            for name, x in answer["outputs"]
        }


@contextmanager
def node():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(["node", HARNESS, "serve"], **pipes) as process,
    ):

        def send(call):
            print(json.dumps(call), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield Engine(folder, Path(folder).as_uri(), send)


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def site(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def open_chromium(*flags):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--disable-background-networking", *flags):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@contextmanager
def chromium():
    script = """
        const { call } = await import("/harness.mjs");
        window.device ??= await (await navigator.gpu.requestAdapter()).requestDevice();
        return JSON.stringify(await call(JSON.parse(arguments[0]), { device }));"""
    with (
        tempfile.TemporaryDirectory() as folder,
        site(folder) as address,
        open_chromium(*SWIFTSHADER) as browser,
    ):
        shutil.copy(HARNESS, folder)
        browser.set_script_timeout(110)
        browser.get(address)
        yield Engine(
            folder,
            address,
            lambda call: json.loads(browser.execute_script(script, json.dumps(call))),
        )
