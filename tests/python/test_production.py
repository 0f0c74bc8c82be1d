"""Faults that other runtimes have shown in production."""

import json
import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import make_model, normal
from process import interrupt_at, needs_proc, thread_ids

import tilewright as tw

pytestmark = needs_proc

W = normal(128, 128)
SOURCE = make_model("(float[n,128] x) => (float[n,128] y) { y = MatMul(x, w) }", {"w": W})
X = normal(400, 128)
Y = X.astype(float) @ W


def is_right(model):
    return np.abs(model.run({"x": X})["y"] - Y).max() < 1e-3


@pytest.fixture(params=["compiled", "exported"])
def make(request, tmp_path):
    """Gives the model for a number of threads."""
    if request.param == "compiled":
        return lambda threads: tw.compile(SOURCE, threads=threads)
    tw.compile(SOURCE).export(tmp_path)
    return lambda threads: tw.load(tmp_path, threads=threads)


@pytest.fixture
def files(tmp_path):
    onnx.save(SOURCE, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", X)
    return tmp_path


def status_of_child(work):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        try:
            os._exit(0 if work() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1]


def test_idle_threads_sleep_and_end_with_the_model(make):
    model = make(5)
    others = thread_ids()
    assert is_right(model)
    workers = thread_ids() - others
    assert len(workers) == 4

    def states():
        return [Path(f"/proc/self/task/{id}/status").read_text() for id in sorted(workers)]

    # The text has the count of times that the thread was switched out.
    def are_asleep():
        before = [text[text.index("voluntary") :] for text in states()]
        time.sleep(0.2)
        return all(
            "S (sleeping)" in text and text.endswith(counts)
            for text, counts in zip(states(), before, strict=True)
        )

    assert any(are_asleep() for _ in range(50))
    del model
    # A thread stays listed for a moment after it is joined.
    assert any(time.sleep(0.01) or not workers & thread_ids() for _ in range(500))


def test_the_pool_follows_the_affinity_mask_and_survives_too_many_threads(make):
    def on_one_cpu():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        model = make(None)
        if not is_right(model) or len(thread_ids()) > 1:
            return False
        crowded = make(64)
        return all(is_right(crowded) for _ in range(50))

    assert status_of_child(on_one_cpu) == 0


def test_a_model_runs_again_after_a_fork(make):
    model = make(3)
    assert is_right(model)
    assert status_of_child(lambda: is_right(model) and is_right(make(2))) == 0
    assert is_right(model)
    # An unloaded library must leave no handler behind for the next fork.
    model = None
    assert status_of_child(lambda: True) == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
@pytest.mark.programs("qemu-x86_64")
def test_an_old_cpu_gets_its_own_code_or_a_message(program, files):
    # The wheel's command is a script, and qemu runs only machine code.
    start = [sys.executable, program] if program.read_bytes().startswith(b"#!") else [program]

    def run(*options):
        command = ["qemu-x86_64", "-cpu", "Nehalem", *start, "run", "model.onnx", "x.npy"]
        return subprocess.run([*command, *options], cwd=files, capture_output=True, check=False)

    assert b"this CPU lacks AVX2, FMA" in run("--target", "x86-64-v3").stderr
    want = tw.compile(files / "model.onnx").run({"x": X})["y"]
    assert run("-o", "y.npy").returncode == 0
    np.testing.assert_array_equal(np.load(files / "y.npy"), want)


def test_every_blocker_is_named_with_its_cause(program, tmp_path):
    source = make_model(
        """(float[1,1,4,4] x, int32[2] i) => (float[1,1,4,4] a, float[2] b, int32[2] c) {
            a = Resize<mode = "sinc">(x, , scales)
            b = Frobnicate(x)
            c = Add(i, scales) }""",
        {"scales": np.ones(4, np.float32)},
    )
    onnx.save(source, tmp_path / "model.onnx")
    command = [program, "check", tmp_path / "model.onnx"]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    for part in ["Resize 'a' of opset 18", "sinc", "Frobnicate 'b'", "Add 'c'", "int32"]:
        assert part in report


def test_the_trace_has_each_kernel_inside_its_run(tilewright, files):
    tilewright("bench model.onnx x.npy --seconds 0 --trace trace.json")
    run, kernel, *rest = json.loads((files / "trace.json").read_text())["traceEvents"]
    assert (run["name"], kernel["name"], len(rest)) == ("run", "MatMul 'y'", 8)
    assert run["ts"] <= kernel["ts"] < kernel["ts"] + kernel["dur"] <= run["dur"] + 1e-3
    assert kernel["args"]["flops"] == 2 * 400 * 128 * 128


@pytest.mark.parametrize("face", ["command", "python"])
def test_a_long_compilation_shows_progress_and_stops_on_ctrl_c(program, tmp_path, face):
    sizes = range(8, 1500)
    nodes = " ".join(f"v{n} = Pad(v{n - 1}, one) u{n} = Softmax(v{n})" for n in sizes)
    outputs = ", ".join(f"float[] u{n}" for n in sizes)
    source = make_model(f"(float[n,7] v7) => ({outputs}) {{ {nodes} }}", {"one": [0, 0, 0, 1]})
    onnx.save(source, tmp_path / "slow.onnx")
    script = "import tilewright; tilewright.compile('slow.onnx')"
    command = [program, "run", "slow.onnx"] if face == "command" else [sys.executable, "-c", script]
    status, shown = interrupt_at(b" of ", command, tmp_path)
    assert status == -signal.SIGINT
    assert b"tilewright: " in shown
    assert b"generating code" not in shown
    assert (b"KeyboardInterrupt" in shown) == (face == "python")
