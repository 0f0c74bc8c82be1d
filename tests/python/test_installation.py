"""The extension and the command, as they are installed."""

import signal
import subprocess

import pytest

from tilewright import _core

SLOW_KERNEL = """
@T.prim_func
def main(x: T.Buffer((1,))):
    for i in range(1000000000):
        x[0] = T.cos(x[0])
"""


@pytest.mark.programs("ldd", "nm")
def test_llvm_is_inside_the_extension_and_hidden():
    assert "LLVM" not in subprocess.check_output(["ldd", _core.__file__], text=True)
    command = ["nm", "--dynamic", "--defined-only", "--demangle", _core.__file__]
    symbols = subprocess.check_output(command, text=True)
    assert "tilewright_main" in symbols
    assert not [name for name in ["LLVM", "llvm::", "lld::"] if name in symbols]


def test_the_command_imports_no_package(program, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    assert done.stdout == _core.__version__ + "\n" and "numpy" not in done.stderr


def test_ctrl_c_ends_the_command(program, tmp_path):
    (tmp_path / "k.py").write_text(SLOW_KERNEL)
    with subprocess.Popen(
        [program, "bench", tmp_path / "k.py"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT
