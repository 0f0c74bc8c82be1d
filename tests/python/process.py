"""What Linux says about this process, and how to interrupt another."""

import contextlib
import ctypes
import mmap
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

needs_proc = pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


class HeapCounts(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def allocated_bytes():
    """What malloc has handed out, in mappings and in its pools, and has not got back."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapCounts
    _, _, _, _, mapped, _, _, pooled, _, _ = mallinfo2().counts
    return mapped + pooled


def thread_ids():
    return {path.name for path in Path("/proc/self/task").iterdir()}


def interrupt_at(text, command, folder):
    """Presses Ctrl-C once its terminal shows `text`. Returns its status and the screen."""
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        command,
        cwd=folder,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    shown = b""
    while text not in shown:
        shown += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    with contextlib.suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    return process.wait(), shown
