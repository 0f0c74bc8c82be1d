"""Programs that import onnxruntime, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from models import make_model

import tilewright as tw

CLIENT = """
import importlib.metadata, importlib.util, sys
import numpy as np
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def main():
    assert importlib.util.find_spec("onnxruntime") is not None
    assert importlib.metadata.version("onnxruntime") == ort.__version__ == "1.32.0"
    assert ort.capi._pybind_state.get_device() == "CPU"
    ort.set_default_logger_severity(3)
    ort.disable_telemetry_events()
    session = ort.InferenceSession("model.onnx", providers=ort.get_available_providers())
    try:
        session.run(None, {"x": np.ones(3, "f")})
    except InvalidArgument:
        (y,) = session.run(None, {"x": np.ones(2, "f")})
        print(y, ort.get_build_info()[:10], sys.argv[1:])

if __name__ == "__main__":
    main()
"""
ANSWER = "[-1. -1.] Tilewright"
REPLACE = "import tilewright as tw\ntw.replace_onnxruntime()\n"


@pytest.fixture
def python(tmp_path):
    model = make_model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "client.py").write_text(CLIENT)

    def run(code):
        (tmp_path / "app.py").write_text(code)
        command = [sys.executable, "app.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_client_runs_unchanged_here_and_in_a_spawned_process(python):
    code = """if __name__ == "__main__":
    import multiprocessing, tilewright as tw
    tw.replace_onnxruntime()
    tw.replace_onnxruntime()
    import client
    client.main()
    multiprocessing.get_context("spawn").Process(target=client.main).start()"""
    assert python(code).count(ANSWER) == 2


def test_the_real_package_need_not_be_installed(python):
    code = """import sys, numpy, tilewright as tw
sys.path[:] = [entry for entry in sys.path if "site-packages" not in entry]
tw.replace_onnxruntime()
import client
client.main()
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert TypeHelper.ort_type_to_numpy_type("tensor(double)") is numpy.float64"""
    assert ANSWER in python(code)


def test_the_real_packages_tools_run_their_models_on_the_stand_in(python):
    code = """
import numpy as np
from onnxruntime.quantization import CalibrationDataReader, quantize_static

class Samples(CalibrationDataReader):
    feeds = iter([{"x": np.float32([-1, 3])}])
    def get_next(self):
        return next(self.feeds, None)

quantize_static("model.onnx", "small.onnx", Samples(), op_types_to_quantize=["Neg"])
print(tw.InferenceSession("small.onnx").run(None, {"x": np.float32([-1, 9])})[0].round(1))
assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()"""
    assert python(REPLACE + code) == "[ 1. -3.]\n"


def test_it_is_too_late_once_the_real_package_is_imported():
    assert "onnxruntime" in sys.modules
    with pytest.raises(tw.Error, match=r"too late.*tilewright exec"):
        tw.replace_onnxruntime()


def test_exec_runs_a_program_and_its_subprocesses(python, tmp_path, program, tilewright):
    if program.parent != Path(sys.executable).parent:
        assert "Python package" in tilewright("exec client.py", status=1)
        return
    assert tilewright("exec client.py --threads 2 -h") == f"{ANSWER} ['--threads', '2', '-h']\n"
    assert ANSWER in tilewright("exec -m client")
    parent = "import subprocess, sys\nsubprocess.run([sys.executable, 'client.py'])\nsys.exit(7)"
    (tmp_path / "parent.py").write_text(parent)
    done = subprocess.run(
        [program, "exec", "parent.py"], cwd=tmp_path, capture_output=True, check=False
    )
    assert (done.returncode, ANSWER in done.stdout.decode()) == (7, True)
    assert "program is required" in tilewright("exec", status=106)
