"""Runs kernels and models in each GPU language, on a GPU or on whatever stands in for one here.

OpenCL and WGSL go to real drivers, and so does CUDA if there is one. Otherwise CUDA, like Metal, is
compiled as C++ against the headers in gpu/, and by NVRTC as well.
"""

import ctypes
import importlib.util
import re
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gpu.mocks import build_for_cpu
from missing import lacks

import tilewright as tw

LANGUAGES = ["opencl", "wgsl", "cuda", "metal"]
# The targets that Tilewright runs itself.
DRIVERS = ["opencl", "cuda"]

spec = importlib.util.spec_from_file_location(
    "run_wgsl", Path(__file__).parents[2] / "examples" / "run_wgsl.py"
)
run_wgsl = sys.modules["run_wgsl"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(run_wgsl)


def each_of(languages):
    """Parametrizes a test. scripts/gpu-check selects a driver's tests by their mark."""
    marks = {name: getattr(pytest.mark, name) for name in DRIVERS}
    cases = [pytest.param(name, marks=marks.get(name, ())) for name in languages]
    return pytest.mark.parametrize("language", cases)


@cache
def what_is_missing(language):
    if language in DRIVERS:
        try:
            tw.compile(tw.parse("@T.prim_func\ndef f():\n    T.evaluate(0)"), target=language)
        except tw.Error as error:
            if re.search("cannot load|has no device|cuInit failed", str(error)):
                return str(error)
    if language == "wgsl":
        if importlib.util.find_spec("wgpu") is None:
            return "the wgpu package is not installed"
        import wgpu

        if not wgpu.gpu.enumerate_adapters_sync():
            return "wgpu finds no adapter, such as Mesa's lavapipe"
    return None


def require(language):
    """`make test` installs every driver but CUDA's."""
    if reason := what_is_missing(language):
        (pytest.skip if language == "cuda" else lacks)(reason)


def has_driver(language):
    language = language.removesuffix("-tf32")
    return language in DRIVERS and not what_is_missing(language)


@cache
def nvrtc():
    for name in ["libnvrtc.so.13", "libnvrtc.so.12"]:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def compile_with_nvrtc(source, architecture):
    """To machine code, and without a warning."""
    library, program, size = nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"test.cu", 0, None, None)
    options = (ctypes.c_char_p * 1)(f"--gpu-architecture={architecture}".encode())
    status = library.nvrtcCompileProgram(program, 1, options)
    library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    library.nvrtcGetProgramLog(program, log)
    library.nvrtcGetCUBINSize(program, ctypes.byref(size))
    library.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0 and size.value > 0, log.value.decode() + source


class Emulator:
    """A device for `run_wgsl.Plan` that runs CUDA or Metal on the CPU."""

    def __init__(self, source):
        self.is_metal = "metal_stdlib" in source
        with tempfile.TemporaryDirectory() as folder:
            build_for_cpu(source, f"{folder}/kernels.so")
            self.library = ctypes.CDLL(f"{folder}/kernels.so")

    def allocate(self, size):
        return np.full(size, 0xFF, np.uint8)

    def write(self, buffer, data):
        buffer[: len(data)] = np.frombuffer(data, np.uint8)

    def read(self, buffer, offset, size):
        return buffer[offset : offset + size].tobytes()

    def copy(self, source, start, target, offset, size):
        target[offset : offset + size] = source[start : start + size]

    def launch(self, kernel, buffers, sizes, blocks):
        pointers = np.array([buffer.ctypes.data for buffer in buffers], np.uint64)
        scalars = np.frombuffer(sizes, np.uint8).copy()
        offsets = [0] if self.is_metal else [scalar["offset"] for scalar in kernel["scalars"]]
        places = [pointers.ctypes.data + 8 * i for i in range(len(buffers))]
        places += [scalars.ctypes.data + offset for offset in offsets]
        triple = ctypes.c_uint * 3
        status = self.library["launch_" + kernel["name"]](
            (ctypes.c_void_p * len(places))(*places), triple(*blocks), triple(*kernel["threads"])
        )
        assert status == 0, "not all threads reach a barrier or a shuffle"


def exported(language, source, **options):
    return run_export(language, tw.compile(source, **options))


def run_export(language, compiled):
    """An export, ready to run. Only CUDA and Metal have an emulator."""
    if not language.startswith("cuda"):
        require(language)
    with tempfile.TemporaryDirectory() as folder:
        compiled.export(folder, target=language)
        if language.startswith("cuda") and nvrtc():
            for architecture in ["sm_75", "sm_90"]:
                compile_with_nvrtc(next(Path(folder).glob("*.cu")).read_text(), architecture)
        return run_wgsl.Plan(Path(folder), run_wgsl.WebGpu if language == "wgsl" else Emulator)


def exported_kernel(language, source):
    plan = exported(language, source)

    def call(*arguments):
        named = dict(zip((each["name"] for each in plan.plan["inputs"]), arguments, strict=True))
        for name, array in plan.run(named).items():
            named[name][...] = array

    return call


def kernel_on(language, source):
    """Something to call like a `tw.Kernel`."""
    if has_driver(language):
        return tw.compile(source, target=language)
    return exported_kernel(language, source)


def model_on(language, source, **options):
    """Something to run like a `tw.Model`."""
    if has_driver(language):
        return tw.compile(source, target=language, **options)
    return exported(language, source, **options)
