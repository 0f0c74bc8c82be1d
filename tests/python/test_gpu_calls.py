"""Calls that repeat a recording, and arrays that stay on the device."""

import ctypes
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gguf_models import Model
from gpu import mocks
from gpus import DRIVERS, each_of, model_on, require
from models import assert_close, make_model, normal, reference
from test_gpu_models import CONTROL

import tilewright as tw

# How many elements pass decides a size, and `y` is written before that is known.
FILTER = make_model(
    """(float[n] x) => (float y, int64 where, float kept) {
        y = Softmax(x)
        is_large = Greater(x, zero)
        where = NonZero(is_large)
        kept = Gather(y, where)
    }""",
    {"zero": np.float32(0)},
)
LAYERS = make_model(
    "(float[n,32] x) => (float y) { a = MatMul(x, w)  b = Softmax(a)  y = MatMul(b, w) }",
    {"w": normal(32, 32)},
)
SIGNS = ["++--", "+--+", "+--+", "+++-", "----", "+++-", "+++-", "+-"]


def with_signs(signs, seed):
    return np.abs(normal(len(signs), seed=seed)) * np.float32([int(sign + "1") for sign in signs])


@each_of(DRIVERS)
def test_a_call_leaves_its_recording_where_the_data_differs(language):
    require(language)
    model = model_on(language, FILTER)
    for seed, signs in enumerate(SIGNS):
        feeds = {"x": with_signs(signs, seed)}
        for got, want in zip(model.run(feeds).values(), reference(FILTER, feeds), strict=True):
            assert_close(got, want)


@each_of(DRIVERS)
def test_a_kernel_that_updates_its_argument_runs_once_a_call(language):
    require(language)
    source = "@T.prim_func\ndef f(x: T.Buffer((9,)), by: T.float32):\n"
    kernel = tw.compile(tw.parse(source + "  for i in range(9):\n    x[i] += by"), target=language)
    x = np.zeros(9, "f")
    for by in [1, 1, 1, 5, 1]:
        kernel(x, by)
    assert (x == 9).all()


@each_of(DRIVERS)
def test_heavy_work_on_one_thread_is_a_warning(language):
    require(language)
    model = make_model("(float[1000000] x) => (float y) { y = Unique(x) }")
    with pytest.warns(tw.PerformanceWarning, match="one thread of the GPU .* in Unique"):
        tw.compile(model, target=language)


@each_of(DRIVERS)
@pytest.mark.parametrize("source", [FILTER, LAYERS, CONTROL], ids=["filter", "layers", "control"])
def test_a_program_comes_from_the_cache(language, source, tmp_path, monkeypatch):
    require(language)
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path))
    feeds = {"x": normal(7) if source is FILTER else normal(7, 32)}
    if source is CONTROL:
        feeds = {"ids": np.array([8, -2, 0]), "count": np.array(4)}
    first = tw.compile(source, target=language).run(feeds)
    files = {path: path.stat().st_ino for path in tmp_path.iterdir() if path.is_file()}
    again = tw.compile(source, target=language)
    # A file that is written again is a new one.
    assert files and all(path.stat().st_ino == number for path, number in files.items())
    np.testing.assert_equal(again.run(feeds), first)
    if source is CONTROL:
        with pytest.raises(tw.Error, match=r"Gather.*\b9\b"):
            again.run(feeds | {"ids": np.array([1, 9])})


def on_the_mock(function, folder):
    """Runs a function of this file in a process that has the mock driver, and gives its log."""
    if not mocks.HAS_TOOLKIT or importlib.util.find_spec("nvidia"):
        pytest.skip("needs the CUDA toolkit, and no NVRTC from pip, which would hide the mock")
    code = f"import {Path(__file__).stem} as tests; tests.{function.__name__}({str(folder)!r})"
    variables = os.environ | mocks.mock_machine(folder) | {"MOCK_FOREIGN_ARRAYS": "1"}
    variables["LD_LIBRARY_PATH"] = f"{folder}/nvidia/mock/lib:{variables['LD_LIBRARY_PATH']}"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        env=variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stderr.partition("from here\n")[2].splitlines()


def call_with_device_arrays(_):
    from gpu.device_arrays import Moved, to_host

    model, held = tw.compile(FILTER, target="cuda"), []
    memory = np.zeros(8, "f")
    for seed, signs in enumerate(SIGNS):
        # The last starts where no vector may.
        x = memory[: len(signs)] if len(signs) == 4 else memory[1:3]
        x[:] = with_signs(signs, seed)
        results = [*map(to_host, model.run({"x": Moved(x)}).values())]
        held = [*held[: seed % 3], (results, reference(FILTER, {"x": x}))]
        for got, want in held:
            for mine, theirs in zip(got, want, strict=True):
                assert_close(mine, theirs)

    model, x, y = tw.compile(LAYERS, target="cuda"), Moved(normal(5, 32)), np.zeros((5, 32), "f")
    for inputs, out, message in [
        (Moved(x.array, number=1), None, "nor on CUDA's device 0"),
        (Moved(normal(32, 5).T), None, "must be contiguous"),
        (x, {"y": y}, "must be on the GPU if an input is"),
        (x, {"y": x}, "overlaps an input"),
    ]:
        with pytest.raises(tw.Error, match=message):
            model.run({"x": inputs}, out=out)
    with pytest.raises(tw.Error, match="not in the CPU's memory"):
        tw.compile(LAYERS).run({"x": x})
    model.run({"x": x}, out={"y": Moved(y)})
    assert_close(y, reference(LAYERS, {"x": x.array})[0])
    assert 1 in x.streams
    model.run({"x": x})
    print("from here", file=sys.stderr, flush=True)
    for _ in range(3):
        assert_close(to_host(model.run({"x": x})["y"]), y)
    os._exit(0)


def test_device_arrays_are_neither_copied_nor_overwritten(tmp_path):
    assert on_the_mock(call_with_device_arrays, tmp_path) == ["replayed"] * 3


def call_on_streams(_):
    from gpu.device_arrays import Moved, to_host

    finish = ctypes.CDLL("libcuda.so.1").cuStreamSynchronize
    model = tw.compile(LAYERS, target="cuda")
    x, other, y = np.zeros((3, 5, 32), "f")
    for seed in range(3):
        x[:], other[:], y[:] = normal(5, 32, seed=seed), normal(5, 32, seed=seed + 9), 0
        given = Moved(x)
        with tw.cuda_stream(700):
            model.run({"x": given}, out={"y": Moved(y)})
        assert set(given.streams) == {700}
        assert not y.any()
        # This call shares the working memory, so it follows the first. Its reader follows it.
        with tw.cuda_stream(800):
            result = model.run({"x": Moved(other)})["y"]
        result.__dlpack__(stream=900)
        finish(ctypes.c_void_p(900))
        assert_close(y, reference(LAYERS, {"x": x})[0])
        assert_close(to_host(result), reference(LAYERS, {"x": other})[0])
    with tw.cuda_stream(0):
        assert_close(model.run({"x": x})["y"], y)
        feeds = {"x": normal(9)}
        results = tw.compile(FILTER, target="cuda").run(feeds).values()
    for got, want in zip(results, reference(FILTER, feeds), strict=True):
        assert_close(got, want)
    os._exit(0)


def test_calls_queue_on_the_callers_stream(tmp_path):
    on_the_mock(call_on_streams, tmp_path)


@pytest.mark.parametrize("stream", [None, "0", -1, True])
def test_only_a_stream_is_taken_for_one(stream):
    with pytest.raises(tw.Error, match="a stream of CUDA"), tw.cuda_stream(stream):
        pass


def decode(folder):
    path = Model(formats=("Q8_0",), layers=1).write(Path(folder) / "model.gguf")
    sessions = [tw.LanguageModel(path, target=target).session() for target in ("cuda", "cpu")]
    for tokens in ([5, 6, 7], [8], [9], [10]):
        if tokens == [10]:
            print("from here", file=sys.stderr, flush=True)
        assert_close(*(session.feed(tokens) for session in sessions), 0.02)
    os._exit(0)


def test_decoding_moves_only_tokens_and_results(tmp_path):
    log = [line.split() for line in on_the_mock(decode, tmp_path)]
    assert {words[0] for words in log} == {"sent", "replayed", "fetched"}
    assert sum(int(words[1]) for words in log if words[0] == "sent") < 200
    assert sum(int(words[1]) for words in log if words[0] == "fetched") <= 4 * (Model().size + 256)
