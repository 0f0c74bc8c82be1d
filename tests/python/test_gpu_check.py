"""Rehearses scripts/gpu-check without a GPU, on a few tests."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from gpu import mocks
from gpus import require

import tilewright as tw

SCRIPT = Path(__file__).parents[2] / "scripts" / "gpu-check"
# Passes memcheck, and hangs in the middle of racecheck.
SANITIZER = """#!/bin/sh
echo "t.py::test_first PASSED"
case "$*" in *racecheck*) printf "t.py::test_second "; exec sleep 600 ;; esac
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    path = tmp_path_factory.mktemp("dist") / "tilewright.whl"
    with zipfile.ZipFile(path, "w") as archive:
        package = Path(tw.__file__).parent
        for file in {*package.glob("*.*"), *package.rglob("*.py")}:
            archive.write(file, file.relative_to(package.parent))
    return path


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    if not mocks.HAS_TOOLKIT:
        pytest.skip("the CUDA toolkit is not installed")
    return mocks.mock_machine(tmp_path_factory.mktemp("mocks"))


@pytest.fixture
def gpu_check(tmp_path):
    def run(wheel, options, **environment):
        output = tmp_path / "report.json"
        command = [sys.executable, SCRIPT, wheel, "-o", output, "--skip=bench", *options.split()]
        code = subprocess.call(command, env=os.environ | environment)
        report = json.loads(output.read_text())
        assert code == (not report["passed"])
        return report

    return run


def statuses(report):
    return [step["status"] for step in report["steps"].values()]


def test_on_opencl(gpu_check, wheel):
    require("opencl")
    report = gpu_check(wheel, "--target opencl -k nan_and_infinity")
    assert report["passed"] and statuses(report) == ["passed"] * 2 + ["skipped"] * 3
    assert report["steps"]["tests"]["tests"] == {"test_nan_and_infinity[opencl]": "passed"}


def test_on_the_mock_driver_with_nvrtc_from_pip(gpu_check, wheel, machine):
    report = gpu_check(wheel, "-k like_any_other --skip memcheck --skip racecheck", **machine)
    assert report["passed"]
    assert "/nvidia/mock/lib/libnvrtc.so.13" in report["steps"]["device"]["log"]
    assert list(report["steps"]["tests"]["tests"].values()) == ["passed"]


def test_a_step_that_hangs_is_stopped_and_reported(gpu_check, wheel, machine, tmp_path):
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    options = "--skip tests --seconds 18"
    report = gpu_check(wheel, options, **machine, **mocks.put_first("PATH", tmp_path))
    assert not report["passed"]
    assert statuses(report) == ["passed", "skipped", "passed", "timed out", "skipped"]
    tests = report["steps"]["racecheck"]["tests"]
    assert tests == {"test_first": "passed", "test_second": "unfinished"}


def test_without_a_device_nothing_passes_on_the_emulator(gpu_check, wheel, machine):
    report = gpu_check(wheel, "", **machine | {"MOCK_ARCHITECTURE": "0"})
    assert not report["passed"] and statuses(report) == ["failed"] + ["skipped"] * 4
    assert "no CUDA-capable device" in report["steps"]["device"]["log"]


def test_without_a_wheel(gpu_check, tmp_path):
    report = gpu_check(tmp_path / "absent.whl", "")
    assert "absent.whl" in report["error"] and set(statuses(report)) == {"unfinished"}
