"""What users stored with a release still opens.

Each folder under stored/ is named after the release's commit. With that release installed,
`python test_stored_files.py FOLDER` writes it. None may ever be written again.
"""

import pickle
import platform
import sys
from pathlib import Path

import gpus
import numpy as np
import onnx
import pytest
from models import make_model

import tilewright as tw

RELEASES = sorted(Path(__file__).with_name("stored").glob("*"))
KERNEL = """
@T.prim_func
def scale(A: T.Buffer(("n", 8), "float32"), B: T.Buffer((8,), "float32"), c: T.handle):
    C = T.match_buffer(c, A.shape, "float32")
    for i, j in T.grid(A.shape[0], 8):
        with T.block("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = A[vi, vj] * B[vj]
"""
X = np.arange(-12, 12, dtype=np.float32).reshape(3, 8)
W = np.arange(64, dtype=np.float32).reshape(8, 8) % 5 - 2
B = np.arange(8, dtype=np.float32)
WANT = np.maximum(X @ W, 0)

each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda path: path.name)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the exports are for x86-64")


def write(folder):
    source = make_model("(float[n,8] x) => (y) { p = MatMul(x, w) y = Relu(p) }", {"w": W})
    custom = make_model("(float[n,8] x) => (y) { y = my.Scale(x, b) }", {"b": B})
    custom.opset_import.append(onnx.helper.make_opsetid("my", 1))
    func = tw.parse(KERNEL)
    schedule = tw.Schedule(func)
    schedule.vectorize(schedule.get_loops("C")[1])
    things = {
        "model": tw.compile(source, threads=2, shapes={"x": X.shape}, winograd=False),
        "custom": tw.compile(custom, ops={"my::Scale": func}),
        "session": tw.InferenceSession(source.SerializeToString()),
        "function": func,
        "kernel": tw.compile(schedule, constants={"B": B}),
    }
    tw.compile(source).export(folder / "model", target="x86-64-v3", name="stored")
    things["kernel"].export(folder / "kernel", target="x86-64-v3")
    tw.compile(source).export(folder / "wgsl", target="wgsl", name="stored")
    # tw.load does not read these.
    for pattern in ("*.a", "*.h", "*.c", "*.cmake"):
        for path in folder.glob(f"*/{pattern}"):
            path.unlink()
    # A loaded export pickles as its absolute path, which must not be this machine's.
    restore, (_, threads) = tw.load(folder / "model").__reduce__()
    things["export"] = Reduced(restore, (b"model", threads))
    for name, thing in things.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))


class Reduced:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def unpickled(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def test_there_is_a_release():
    assert RELEASES


@each_release
def test_pickles(folder):
    np.testing.assert_array_equal(unpickled(folder, "model").run({"x": X})["y"], WANT)
    np.testing.assert_array_equal(unpickled(folder, "session").run(None, {"x": X})[0], WANT)
    np.testing.assert_array_equal(unpickled(folder, "custom").run({"x": X})["y"], X * B)
    assert tw.structural_equal(unpickled(folder, "function"), tw.parse(KERNEL))
    out = np.zeros_like(X)
    unpickled(folder, "kernel")(X, out)
    np.testing.assert_array_equal(out, X * B)


@on_x86
@each_release
def test_exports(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for model in (tw.load("model"), unpickled(folder, "export")):
        np.testing.assert_array_equal(model.run({"x": X})["y"], WANT)
    out = np.zeros_like(X)
    tw.load("kernel")(X, out)
    np.testing.assert_array_equal(out, X * B)


@each_release
def test_a_gpu_plan(folder):
    gpus.require("wgsl")
    plan = gpus.run_wgsl.Plan(folder / "wgsl", gpus.run_wgsl.WebGpu)
    np.testing.assert_array_equal(plan.run({"x": X})["y"], WANT)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
