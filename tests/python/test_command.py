"""The `tilewright` command on ONNX files."""

import numpy as np
import onnx
import pytest
from models import assert_close, make_model, normal, reference

SOURCE = make_model(
    """(float[n,3,8,8] x, float[1] gain) => (float[n,4,6,6] y) {
        c = Conv(x, w)
        r = Relu(c)
        y = Mul(r, gain)
    }""",
    {"w": normal(4, 3, 3, 3)},
)
FEEDS = {"x": normal(2, 3, 8, 8), "gain": normal(1)}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(SOURCE, "model.onnx")
    np.savez_compressed("inputs.npz", **FEEDS)
    np.save("x.npy", np.asfortranarray(FEEDS["x"]))
    np.save("gain.npy", FEEDS["gain"].astype(">f4"))


@pytest.mark.parametrize("inputs", ["inputs.npz", "x.npy gain.npy", "gain=gain.npy x.npy"])
def test_run_reads_and_writes_numpy_files(tilewright, inputs):
    (want,) = reference(SOURCE, FEEDS)
    assert "y: float32(2, 4, 6, 6)" in tilewright(f"run model.onnx {inputs} -o y.npy")
    assert_close(np.load("y.npy"), want)
    tilewright(f"run model.onnx {inputs} -o y.npz")
    assert_close(np.load("y.npz")["y"], want)


def test_a_failed_run_leaves_the_output_alone(tilewright, tmp_path):
    (tmp_path / "y.npy").write_text("precious")
    np.save("x.npy", FEEDS["x"].astype(float))
    assert "astype" in tilewright("run model.onnx x.npy gain.npy -o y.npy", 1)
    assert (tmp_path / "y.npy").read_text() == "precious"
    assert "cannot write 'absent/y.npy'" in tilewright(
        "run model.onnx inputs.npz -o absent/y.npy", 1
    )


@pytest.mark.parametrize("name", ["x.npy", "inputs.npz"])
def test_a_truncated_array_is_named(tilewright, tmp_path, name):
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    message = tilewright(f"run model.onnx {name}", 1)
    assert name in message
    assert "truncated" in message


def test_an_array_of_text_is_named(tilewright):
    np.save("x.npy", np.array(["cat"]))
    assert "'<U3' is not supported" in tilewright("run model.onnx x.npy", 1)


def test_the_profile_lists_fused_nodes(tilewright):
    report = tilewright("bench model.onnx --shape x=2,3,8,8 --profile --seconds 0")
    assert "GFLOP/s" in report
    assert "Conv 'c', Relu 'r', Mul 'y'" in report
    assert "open shape (n, 3, 8, 8)" in tilewright("bench model.onnx", 1)


@pytest.mark.parametrize(
    ("stage", "target", "text"),
    [
        ("graph", "cpu", "input x: float32(n, 3, 8, 8)"),
        ("plan", "cpu", "call kernel_0("),
        ("schedule", "cpu", "T.vectorized("),
        ("lowered", "cpu", "T.Ramp("),
        ("llvm", "x86-64-v3", "@llvm.fma"),
        ("asm", "x86-64-v4", "vfmadd"),
        ("asm", "aarch64", "fmla"),
    ],
)
def test_show_prints_each_stage(tilewright, stage, target, text):
    assert text in tilewright(f"show model.onnx --stage {stage} --target {target}")
