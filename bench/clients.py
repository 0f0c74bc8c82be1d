"""Run published packages, unchanged, on ONNX Runtime and on Tilewright's stand-in for it.

    python bench/clients.py [NAME ...] [--files FOLDER]

Each engine gets a process of its own, with an empty cache, and they take turns. The first result is
timed from after the imports and downloads. Run it under `taskset` to choose the number of threads.
It needs the `clients` extra; client_cases.py says where each package's models come from.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
import traceback
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from client_cases import CASES
from timing import one_turn, take_turns

import tilewright as tw

FIRST_RESULT_SECONDS = 10
LEAST_SPEED = 0.95
# Of an array's largest magnitude.
TOLERANCE = 1e-3


def serve(name: str, is_replaced: bool, files: Path, caller: Connection) -> None:
    """Sends the first answer and its seconds, and then a timing for each request."""
    try:
        if is_replaced:
            tw.replace_onnxruntime()
        load = CASES[name](files)
        start = time.perf_counter()
        work = load()
        answer = work()
        caller.send((answer, time.perf_counter() - start))
        assert is_replaced != ("onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text())
        while caller.recv():
            caller.send(one_turn(work))
    except Exception:
        caller.send(RuntimeError(traceback.format_exc()))


def receive(worker: Connection) -> Any:
    if isinstance(message := worker.recv(), Exception):
        raise message
    return message


def turn_of(worker: Connection) -> float:
    worker.send(True)
    return float(receive(worker))


def difference(ours: object, theirs: object) -> float:
    """The largest, as a share of the largest magnitude. Text and shapes must be equal."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return max(difference(*pair) for pair in zip(ours, theirs, strict=True))
    got, want = np.asarray(ours), np.asarray(theirs)
    if got.shape != want.shape or want.size == 0:
        return np.inf
    if want.dtype.kind != "f":
        return 0 if (got == want).all() else np.inf
    return float(np.abs(got - want).max() / np.abs(want).max())


def compare(name: str, files: Path) -> bool:
    context = multiprocessing.get_context("spawn")
    workers, firsts = [], []
    for is_replaced in (True, False):
        worker, far_end = context.Pipe()
        context.Process(target=serve, args=(name, is_replaced, files, far_end), daemon=True).start()
        far_end.close()
        workers.append(worker)
        firsts.append(receive(worker))
    (seconds, _), (_, speed) = take_turns([partial(turn_of, worker) for worker in workers])
    for worker in workers:
        worker.send(False)
    (ours, our_start), (theirs, their_start) = firsts
    gap = difference(ours, theirs)
    starts = f"{our_start:.1f} s | {their_start:.1f} s"
    print(f"| {name} | {gap:.0e} | {starts} | {seconds * 1e3:.1f} ms | {speed:.2f}x |", flush=True)
    return gap <= TOLERANCE and our_start <= FIRST_RESULT_SECONDS and speed >= LEAST_SPEED


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    default = Path(tempfile.gettempdir(), "tilewright-clients")
    parser.add_argument("--files", type=Path, default=default, help="Keeps inputs and models")
    args = parser.parse_args()
    args.files.mkdir(exist_ok=True)
    print("| Package | Difference | First result | ONNX Runtime's | A call | Speed |")
    print("|---|---|---|---|---|---|")
    failed = []
    for name in args.names or CASES:
        try:
            if not compare(name, args.files):
                failed.append(name)
        except (RuntimeError, EOFError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        print("Short of the mark:", ", ".join(failed), file=sys.stderr)
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
