"""How fast a model starts from the cache and from an export, and how large the export's code is.

Each MODEL.onnx has its inputs in MODEL.npz, as `make bench` leaves them.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import ROUNDS, race

import tilewright as tw

START = """
import sys, time, numpy
start = time.perf_counter()
import tilewright
tilewright.compile(sys.argv[1]).run(dict(numpy.load(sys.argv[2])))
print(time.perf_counter() - start)
"""


def seconds_to_start(path: Path) -> float:
    """In a new process, from importing the package to the first result."""
    command = [sys.executable, "-c", START, str(path), str(path.with_suffix(".npz"))]
    return float(subprocess.check_output(command))


def seconds_to_load(folder: Path) -> float:
    start = time.perf_counter()
    tw.load(folder)
    return time.perf_counter() - start


def measure(path: Path, folder: Path) -> str:
    os.environ.update(TILEWRIGHT_CACHE=str(folder / "cache"), TILEWRIGHT_CACHE_MB="4096")
    cold = seconds_to_start(path)
    warm = statistics.median(seconds_to_start(path) for _ in range(ROUNDS))
    model = tw.compile(path)
    model.export(folder, name="model")
    kilobytes = (folder / "libtw_model.so").stat().st_size / 1000
    loading = statistics.median(seconds_to_load(folder) for _ in range(ROUNDS))
    loaded = tw.load(folder)
    feeds = dict(np.load(path.with_suffix(".npz")))
    np.testing.assert_equal(loaded.run(feeds), model.run(feeds))
    _, _, ratio = race(lambda: loaded.run(feeds), lambda: model.run(feeds))
    return f"{cold:.2f} | {warm:.2f} | {kilobytes:.0f} | {loading * 1e3:.1f} | {ratio:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    print("| Model | First start, s | Second start, s | Library, kB | Load, ms | Export's speed |")
    print("|---" + "|---:" * 5 + "|")
    for path in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {path.stem} | {measure(path, Path(folder))} |", flush=True)


if __name__ == "__main__":
    main()
