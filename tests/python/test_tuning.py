"""Tuning. Which candidate wins is up to the machine, so no test expects a gain."""

import re
import signal
import sys

import numpy as np
import onnx
import pytest
from models import from_nodes, normal
from process import interrupt_at

import tilewright as tw

FEEDS = {"x": normal(1, 8, 40, 40)}
SOURCE = from_nodes(
    "c = Conv <pads = [2, 2, 2, 2]> (x, w) r = Relu(c) y = Conv(r, v)",
    FEEDS,
    {"w": normal(48, 8, 5, 5), "v": normal(48, 48, 1, 1)},
    dims={"x": ["n", 8, 40, 40]},
)
GATHER = """
@T.prim_func
def main(At: T.Buffer((64,), "int32"), X: T.Buffer((9, 500)), s: T.float32, Y: T.Buffer((64, 500))):
    for i, j in T.grid(64, 500):
        Y[i, j] += T.exp(X[At[i], j]) * s
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))


def test_a_tuned_model_has_the_same_bytes():
    want = tw.compile(SOURCE).run(FEEDS)["y"]
    tuned = tw.compile(SOURCE, tune=1.5, tune_inputs=FEEDS)
    assert tuned.run(FEEDS)["y"].tobytes() == want.tobytes()


def test_a_kernel_is_tuned_on_copies_of_its_arguments():
    given = {"At": np.arange(64, dtype="i4") % 9, "X": normal(9, 500), "s": 0.5}
    got, want = normal(64, 500), normal(64, 500)
    tw.compile(tw.parse(GATHER), tune=0.5, tune_inputs={**given, "Y": got})(**given, Y=got)
    tw.compile(tw.parse(GATHER))(**given, Y=want)
    assert got.tobytes() == want.tobytes()


def test_the_command_tries_candidates_and_none_changes_a_byte(tilewright, tmp_path):
    onnx.save(SOURCE, tmp_path / "m.onnx")
    report = tilewright("tune m.onnx --shape x=2,8,40,40 --seconds 20")
    before, after, count = re.search(r"from (\S+) ms to (\S+) ms .* after (\d+)", report).groups()
    assert float(after) <= float(before) and int(count) > 0
    assert "other bytes" not in report


def test_tuning_shows_progress_and_stops_on_ctrl_c(tmp_path):
    onnx.save(SOURCE, tmp_path / "m.onnx")
    script = (
        "import tilewright; tilewright.compile('m.onnx', shapes={'x': (64, 8, 40, 40)}, tune=900)"
    )
    command = [sys.executable, "-c", script]
    status, shown = interrupt_at(b"seconds of tuning", command, tmp_path)
    assert status == -signal.SIGINT and b"KeyboardInterrupt" in shown


def test_kernels_that_are_not_tuned():
    with pytest.raises(tw.Error, match="a Schedule is compiled as it is"):
        tw.compile(tw.Schedule(tw.parse(GATHER)), tune=1)
    halving = "@T.prim_func\ndef f(X: T.Buffer((1,), 'int32')):\n  while X[0] != 1: X[0] //= 2"
    with pytest.raises(tw.Error, match="might never end on made-up inputs"):
        tw.compile(tw.parse(halving), tune=1)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"tune": -1}, "cannot tune for -1 seconds"),
        ({"tune": float("inf")}, "cannot tune for inf seconds"),
        ({"tune_inputs": FEEDS}, "needs tune="),
        ({"tune": 1, "target": "opencl"}, "tuning is for CPUs"),
        ({"tune": 1, "tune_inputs": {"z": normal(1)}}, "'z'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(SOURCE, **options)
