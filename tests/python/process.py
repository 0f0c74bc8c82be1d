"""What Linux says about this process."""

import mmap
from pathlib import Path

import pytest

needs_proc = pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def thread_ids():
    return {path.name for path in Path("/proc/self/task").iterdir()}
