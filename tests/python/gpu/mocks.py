"""Builds the mocks of NVIDIA's libraries, and builds CUDA and Metal source for the CPU.

`mocks.py COMMAND...` runs a command, such as scripts/gpu-check, as if this machine had a GPU.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLKIT = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
HAS_TOOLKIT = (TOOLKIT / "include" / "cuda.h").exists()


def in_cpp(statement):
    """What does the work of one statement of PTX."""
    name = statement[1].split(".")
    if name[0] == "ldmatrix":
        return f"threads::load_matrices(to, row, {name[4][1]}, {int('trans' in name)});"
    operands = ", ".join(re.findall(r'"r"\((\w\[\d]|tw_tf32\(.*?\))\)', statement[0]))
    types = f"threads::{name[-3]}, threads::{name[-2]}"
    return f"threads::multiply<{types}>(c0, c1, c2, c3, {operands});"


def build_for_cpu(source, library, architecture=90):
    """A shared library with a function `launch_NAME` for each kernel."""
    source = re.sub(r'asm\("cvt.rn.f16.f32.*', "CVT_RN_F16_F32(bits, x);", source)
    source = re.sub(r'asm\("cvt.f32.f16.*', "CVT_F32_F16(x, bits);", source)
    source = re.sub(r'asm\("cvt.rna.tf32.*', "CVT_RNA_TF32_F32(bits);", source)
    source = re.sub(r'asm\("dp4a.u32.s32.*', "DP4A_U32_S32(sum, a, b);", source)
    source = re.sub(r'asm volatile\("([\w.]+) .*?\);\n', in_cpp, source, flags=re.S)
    header = "" if "metal_stdlib" in source else '#include "cuda_on_cpu.h"\n'
    launchers = [
        f"LAUNCHER({name})\n" for name in re.findall(r"^(?:kernel )?void (\w+)\(", source, re.M)
    ]
    flags = "-std=c++20 -Og -shared -fPIC -w -fsigned-char -ffp-contract=off -x c++ -"
    flags += f" -D__CUDA_ARCH__={architecture}0"
    # What the languages leave undefined must not be relied on.
    checks = "-fsanitize=undefined,float-cast-overflow -fno-sanitize=shift-base"
    checks += " -fno-sanitize-recover"
    done = subprocess.run(
        ["c++", *flags.split(), *checks.split(), "-I", HERE, "-o", library],
        input=header + source + "".join(launchers),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr + source


def build_mock(name, library):
    library.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-fPIC", "-I", TOOLKIT / "include"]
    subprocess.run(["c++", *flags, HERE / f"mock_{name}.cc", "-o", library], check=True)


def put_first(variable, folder):
    return {variable: os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))}


def mock_driver(folder):
    """The variables with which a process finds the mock driver."""
    build_mock("cuda", folder / "libcuda.so.1")
    return put_first("LD_LIBRARY_PATH", folder) | {"MOCK_ARCHITECTURE": "90"}


def mock_machine(folder):
    """Those with which scripts/gpu-check also finds the mock NVRTC, where pip would put it."""
    build_mock("nvrtc", folder / "nvidia" / "mock" / "lib" / "libnvrtc.so.13")
    code = f"import sys; sys.path.insert(0, {str(HERE)!r}); import mocks"
    code += "; mocks.build_for_cpu(sys.stdin.read(), sys.argv[1])"
    compiler = shlex.join([sys.executable, "-c", code])
    variables = {"MOCK_FOLDER": str(folder), "MOCK_COMPILER": compiler}
    return mock_driver(folder) | put_first("PYTHONPATH", folder) | variables


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | mock_machine(Path(place))))
