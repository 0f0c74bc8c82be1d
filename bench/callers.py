"""Throughput and tail latency when several threads call one model, beside ONNX Runtime.

Each MODEL.onnx has its inputs in MODEL.npz, as `make bench` leaves them. Each caller starts its
next run as soon as one ends. The callers fill the CPUs, so ONNX Runtime gets one thread for each,
as a deployer would give it. Tilewright keeps its default pool.
"""

import argparse
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import engines
import numpy as np
from timing import REST_SECONDS, ROUNDS


def one_turn(run: engines.Run, callers: int, seconds: float) -> tuple[float, list[float]]:
    """Runs per second, and each run's latency."""

    def call_until(deadline: float) -> list[float]:
        ends = [time.perf_counter()]
        while ends[-1] < deadline:
            run()
            ends.append(time.perf_counter())
        return list(np.diff(ends))

    time.sleep(REST_SECONDS)
    with ThreadPoolExecutor(callers) as pool:
        start = time.perf_counter()
        latencies = np.concatenate(list(pool.map(call_until, [start + seconds] * callers)))
        return len(latencies) / (time.perf_counter() - start), list(latencies)


def compare(runs: list[engines.Run], callers: int, seconds: float) -> str:
    for run in runs:
        one_turn(run, callers, seconds / 4)
    ours, theirs = zip(
        *([one_turn(run, callers, seconds) for run in runs] for _ in range(ROUNDS)), strict=True
    )
    ratio = statistics.median(a[0] / b[0] for a, b in zip(ours, theirs, strict=True))
    rates = [statistics.median(rate for rate, _ in turns) for turns in (ours, theirs)]
    tails = [
        np.percentile(np.concatenate([each for _, each in turns]), 99) * 1e3
        for turns in (ours, theirs)
    ]
    return f"{rates[0]:.1f} | {rates[1]:.1f} | {ratio:.2f}x | {tails[0]:.1f} | {tails[1]:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--callers", nargs="+", type=int, default=[2, 8])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=1, help="of each turn")
    args = parser.parse_args()
    print("| Model | Callers | Runs/s | ONNX Runtime | Ratio | p99, ms | ONNX Runtime |")
    print("|---" + "|---:" * 6 + "|")
    for path in args.models:
        feeds = dict(np.load(path.with_suffix(".npz")))
        ours = engines.tilewright(path, feeds, args.threads)
        for callers in args.callers:
            runs = [ours, engines.onnxruntime(path, feeds, max(args.threads // callers, 1))]
            print(
                f"| {path.stem} | {callers} | {compare(runs, callers, args.seconds)} |", flush=True
            )


if __name__ == "__main__":
    main()
