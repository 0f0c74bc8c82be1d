"""The OpenCL kernels under Oclgrind, which finds races and accesses out of bounds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import make_model, normal
from test_gpu_models import VISION
from test_gpu_products import attention

pytestmark = pytest.mark.programs("oclgrind")

RUN = """
import numpy as np, tilewright as tw
tw.compile("m.onnx", target="opencl").run(np.load("x.npz"))"""
DEEP = make_model(
    """(float[20,1024] x) => (float y) {
        a = MatMul(x, w)  b = LayerNormalization(a, scale)  y = Softmax(b) }""",
    {"w": normal(1024, 70), "scale": normal(70)},
)
ORDERED = make_model(
    """(float[600] x, int64[600] at) => (float a, float b, int64 c, float d, int64 e) {
        a = CumSum(x, zero)  b, c = TopK(x, k)  e = NonZero(at)
        d = ScatterElements<reduction = "add">(x, at, a) }""",
    {"zero": np.int64(0), "k": np.array([50])},
)
CASES = {
    "scans, sorts and scatters": (ORDERED, {"x": normal(600), "at": np.arange(600) % 7}),
    "convolutions": (VISION, {"image": normal(1, 3, 21, 18)}),
    "a split product and rows": (DEEP, {"x": normal(20, 1024)}),
    "attention": (attention("float", 1, 70, 32), dict.fromkeys("qkv", normal(1, 1, 70, 32))),
}


def findings(folder, code):
    # Its command would only preload it, and we open the loader by name.
    driver = (
        Path(shutil.which("oclgrind")).resolve().parents[1] / "lib/oclgrind/liboclgrind-rt-icd.so"
    )
    variables = os.environ | {"OCL_ICD_VENDORS": str(driver), "OCLGRIND_DATA_RACES": "1"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("name", CASES)
def test_no_kernel_races(name, tmp_path):
    model, feeds = CASES[name]
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", **feeds)
    assert findings(tmp_path, RUN) == ""


def test_a_race_would_be_found(tmp_path):
    code = """
import numpy as np, tilewright as tw
func = tw.parse("@T.prim_func\\ndef f(x: T.Buffer((9,)), y: T.Buffer((9,), 'int32')):\\n"
                "  for i in T.thread_binding(9, 'blockIdx.x'):\\n    x[y[i]] += 1.0")
tw.compile(tw.Schedule(func), target="opencl")(np.zeros(9, "f"), np.zeros(9, "i"))"""
    assert "data race" in findings(tmp_path, code)
