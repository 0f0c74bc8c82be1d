"""Whole models on GPU targets, their exports, and the drivers."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from gpu import mocks
from gpus import DRIVERS, LANGUAGES, each_of, model_on, nvrtc, require, run_wgsl
from models import assert_close, make_model, normal, reference

import tilewright as tw

VISION = make_model(
    """(float[n,3,h,w] image) => (float scores) {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(image, first, bias)
        b = Relu(a)
        c = Conv<pads=[1,1,1,1]>(b, second)
        d = Conv<pads=[1,1,1,1], group=16>(c, depthwise)
        e = Add(d, b)
        f = GlobalAveragePool(e)
        scores = Flatten(f)
    }""",
    {
        "first": normal(16, 3, 3, 3),
        "bias": normal(16),
        "second": normal(16, 16, 3, 3, scale=0.1),
        "depthwise": normal(16, 1, 3, 3),
    },
)

# A loop that stacks results of an odd size, a branch, a size that comes from data, and a check.
CONTROL = make_model(
    """(int64[n] ids, int64 count) => (float stacked, float last, int64 where) {
        start = Gather(table, ids)
        last, stacked = Loop<body = step (int64 i, bool go, float[n] old)
                                    => (bool more, float[n] new, float[n] part) {
            more = Identity(go)
            is_early = Less(i, two)
            new = If<then_branch = t () => (float[n] up) { up = Add(old, start) },
                     else_branch = e () => (float[n] down) { down = Neg(old) }>(is_early)
            part = Mul(new, new)
        }>(count, "", start)
        is_large = Greater(start, zero)
        where = NonZero(is_large)
    }""",
    {"table": normal(9), "two": np.int64(2), "zero": np.float32(0)},
)


def assert_right(model, source, feeds):
    for got, want in zip(model.run(feeds).values(), reference(source, feeds), strict=True):
        assert_close(got, want, 2e-5)


@each_of(LANGUAGES)
def test_convolutions_of_any_size(language):
    model = model_on(language, VISION)
    for shape in [(1, 3, 5, 9), (2, 3, 22, 17)]:
        assert_right(model, VISION, {"image": normal(*shape)})


@each_of(LANGUAGES)
def test_control_flow_and_sizes_from_data(language):
    model = model_on(language, CONTROL)
    for ids, count in [([3], 1), ([8, -2, 0, 1, 4], 7)]:
        assert_right(model, CONTROL, {"ids": np.array(ids), "count": np.array(count)})
    with pytest.raises((tw.Error, ValueError), match=r"Gather.*\b9\b"):
        model.run({"ids": np.array([1, 9]), "count": np.array(1)})


@each_of(DRIVERS)
def test_the_inverse_stft_undoes_the_stft(language):
    require(language)
    source = make_model(
        """(float[batch,n] x) => (float y) {
            padded = Pad<mode="reflect">(x, pads)
            spectrum = STFT(padded, step, window)
            y = tilewright.ISTFT(spectrum, step, window)
        }""",
        {"pads": [0, 32, 0, 32], "step": 16, "window": np.hanning(65)[:-1].astype(np.float32)},
    )
    source.opset_import.add(domain="tilewright", version=1)
    x = normal(2, 800)
    assert_close(model_on(language, source).run({"x": x})["y"], x)


@each_of(DRIVERS)
def test_a_device_model_is_a_model_like_any_other(language):
    require(language)
    source = make_model("(float[n] x) => (float[n] y) { y = Mul(x, two) }", {"two": np.float32(2)})
    model = pickle.loads(pickle.dumps(model_on(language, source)))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: model.run({"x": normal(n)})["y"], range(0, 4000, 50))
        assert all(np.array_equal(y, normal(len(y)) * 2) for y in results)
    y = np.zeros(3, np.float32)
    assert model.run({"x": normal(3)}, out={"y": y})["y"] is y and y.all()
    with pytest.raises(tw.Error, match=r"output 'y' is float32 of shape \(4,\), but"):
        model.run({"x": normal(4)}, out={"y": y})


def test_the_command_and_the_example(tilewright, tmp_path):
    require("wgsl")
    onnx.save(VISION, tmp_path / "vision.onnx")
    assert "kernel void " in tilewright("show vision.onnx --target metal")
    assert "has no stage 'asm'" in tilewright("show vision.onnx --target cuda --stage asm", 1)
    assert "one target" in tilewright("export vision.onnx --target cuda --target cpu -o out", 1)
    assert "source for another program" in tilewright("bench vision.onnx --target metal", 1)
    tilewright("export vision.onnx --target wgsl -o out")
    files = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert files == [
        "plan.json",
        "tw_vision.d.mts",
        "tw_vision.mjs",
        "vision.weights",
        "vision.wgsl",
    ]
    plan = json.loads((tmp_path / "out" / "plan.json").read_text())
    assert plan["inputs"] == [{"name": "image", "type": "float32", "shape": ["n", 3, "h", "w"]}]

    feeds = {"image": normal(1, 3, 8, 8)}
    np.savez(tmp_path / "in.npz", **feeds)
    subprocess.run(
        [sys.executable, run_wgsl.__file__, "out", "in.npz", "y.npz"], cwd=tmp_path, check=True
    )
    assert_close(np.load(tmp_path / "y.npz")["scores"], reference(VISION, feeds)[0], 2e-5)


def python(code, cwd, **environment):
    """Drivers are opened once in a process."""
    return subprocess.run(
        [sys.executable, "-c", "import os, numpy as np, tilewright as tw\n" + code],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_opencl_says_what_is_wrong(tmp_path):
    require("opencl")
    onnx.save(make_model("(float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "m.onnx")
    start = "model = tw.compile('m.onnx', target='opencl')\n"
    assert (
        "OpenCL has no device here" in python(start, tmp_path, OCL_ICD_VENDORS=str(tmp_path)).stderr
    )
    assert (
        "'9x', but the devices are: 0 (" in python(start, tmp_path, TILEWRIGHT_DEVICE="9x").stderr
    )
    forked = start + "os.wait() if os.fork() else model.run({'x': np.zeros(2, 'f')})"
    assert "cannot be used after a fork" in python(forked, tmp_path).stderr


def test_cuda_without_a_driver():
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has an NVIDIA driver")
    with pytest.raises(tw.Error, match=r"needs an NVIDIA GPU and its driver|cuInit failed"):
        tw.compile(VISION, target="cuda")


def test_cuda_against_a_mock_driver(tmp_path):
    """NVRTC is the real one. The driver runs the same source on the CPU."""
    if not nvrtc() or not mocks.HAS_TOOLKIT:
        pytest.skip("the CUDA toolkit is not installed")
    driver = mocks.mock_driver(tmp_path)
    onnx.save(CONTROL, tmp_path / "m.onnx")
    tw.compile(tmp_path / "m.onnx").export(tmp_path / "out", target="cuda")
    mocks.build_for_cpu((tmp_path / "out" / "m.cu").read_text(), tmp_path / "kernels.so")
    feeds = {"ids": np.array([8, -2, 0, 1, 4]), "count": np.array(7)}
    np.savez(tmp_path / "in.npz", **feeds)

    def run(architecture):
        code = """
model = tw.compile("m.onnx", target="cuda")
model.run(np.load("in.npz"))
os.write(2, b"again")
np.savez("y.npz", **model.run(np.load("in.npz")))
del model"""
        settings = {"MOCK_KERNELS": str(tmp_path / "kernels.so"), "MOCK_ARCHITECTURE": architecture}
        return python(code, tmp_path, CUDA_CACHE_DISABLE="1", **driver | settings)

    assert "cuInit failed with error 100: no CUDA-capable device" in run("0").stderr
    assert "NVRTC is too new for a GPU of architecture sm_20" in run("20").stderr
    for architecture, image in [("90", "cubin"), ("999", "ptx")]:
        done = run(architecture)
        assert done.returncode == 0 and f"loaded {image}" in done.stderr, done.stderr
        for got, want in zip(
            np.load(tmp_path / "y.npz").values(), reference(CONTROL, feeds), strict=True
        ):
            assert_close(got, want)
    # The second call finds its weights and its memory on the device, and sends only the ids.
    again = done.stderr.split("again")[1]
    assert "allocated" not in again and again.count("sent") == 1
    assert done.stderr.count("freed") == done.stderr.count("allocated")
