"""`tilewright run`, `bench` and `show` on a kernel file, and the PyTorch example."""

import runpy
from pathlib import Path

import numpy as np
import pytest

KERNELS = """
@T.prim_func
def main(a: T.handle, repeats: T.int32, gain: T.float32, out: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n + 1,), "float32")
    Out = T.match_buffer(out, (n * repeats,), "float32")
    for i in range(n * repeats):
        Out[i] = (A[i // repeats + 1] - A[i // repeats]) * gain

@T.prim_func
def count(Total: T.Buffer((2,), "int32")):
    for i in range(2):
        Total[i] += i + 1
"""


@pytest.fixture
def command(tmp_path, tilewright):
    """Runs the command in a folder with a kernel file and its inputs."""
    (tmp_path / "k.py").write_text(KERNELS)
    (tmp_path / "bad.py").write_text(KERNELS.replace("gain\n", "gian\n"))
    np.save(tmp_path / "a.npy", np.float32([0, 1, 4, 9]))
    np.save(tmp_path / "total.npy", np.int32([10, 20]))
    return tilewright


def test_run_allocates_the_outputs(command, tmp_path):
    printed = command("run k.py a.npy repeats=2 gain=-0.5 -o out.npz")
    assert printed == "Out: float32(6,) [-0.5, -0.5, -1.5, -1.5, -2.5, -2.5]\n"
    np.testing.assert_array_equal(
        np.load(tmp_path / "out.npz")["Out"], -np.repeat([1, 3, 5], 2) / 2
    )


def test_an_output_starts_from_zeros_or_from_a_file(command):
    assert command("run k.py --function count") == "Total: int32(2,) [1, 2]\n"
    assert command("run k.py --function count Total=total.npy") == "Total: int32(2,) [11, 22]\n"


@pytest.mark.parametrize("size", ["n=1000", "--shape A=1001"])
def test_bench_invents_inputs_of_the_sizes_given(command, size):
    assert "median" in command(f"bench k.py repeats=3 gain=1 {size} --seconds 0 --profile")


def test_show_prints_each_stage(command):
    assert "def kernel_0(" in command("show k.py --stage schedule")
    assert "define void @kernel_0(" in command("show k.py --stage llvm")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run k.py a.npy gain=1", "Give it as repeats=NUMBER"),
        ("run k.py a.npy gain=1 repeats=1.5", "cannot be 1.5"),
        ("run k.py a.npy gain=1 repeats=-1", "'repeats' is a size"),
        ("run k.py a.npy gain=1 repeats=1 n=7", "'A' must have shape (8,), but has shape (4,)"),
        ("run k.py a.npy gain=1 repeats=1 m=7", "no scalar or size named 'm'"),
        ("run k.py B=a.npy", "no array named 'B'"),
        ("run k.py gain=1 repeats=1 n=3", "input 'A' is missing"),
        ("run k.py total.npy gain=1 repeats=1", "'A' must be float32"),
        ("bench k.py gain=1 repeats=1 n=-3", "'n' is a size"),
        ("show k.py --function other", "expected one of (main, count)"),
        ("show bad.py", "bad.py:8:"),
    ],
)
def test_a_bad_command_says_why(command, line, message):
    assert message in command(line, status=1)


def test_the_pytorch_example(capsys):
    pytest.importorskip("torch")
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples/torch_operator.py"), run_name="__main__"
    )
    assert capsys.readouterr().out.count("agrees with PyTorch") == 2
