"""How far the schedules that the rules choose trail the best that tuning finds.

Each model needs its inputs beside it, in a file of the same name that ends in .npz.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np
from timing import race

import tilewright as tw


def measure(path: Path, threads: int, seconds: float) -> float:
    """Prints the model's row, and returns its untuned time divided by its tuned one."""
    feeds = dict(np.load(path.with_suffix(".npz")))
    untuned = tw.compile(path, threads=threads)
    tuned = tw.compile(path, threads=threads, tune=seconds, tune_inputs=feeds)
    before, after = untuned.run(feeds), tuned.run(feeds)
    if any(before[name].tobytes() != after[name].tobytes() for name in before):
        raise SystemExit(f"tuning changed the result of {path}")
    best, usual, ratio = race(partial(tuned.run, feeds), partial(untuned.run, feeds))
    print(f"| {path.stem} | {usual * 1e3:.1f} | {best * 1e3:.1f} | {ratio - 1:.1%} |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60, help="of tuning, for each model")
    args = parser.parse_args()
    print("| Model | Untuned, ms | Tuned, ms | Trails by |\n|---|---:|---:|---:|")
    ratios = [measure(path, args.threads, args.seconds) for path in args.models]
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios) - 1:.1%} |")


if __name__ == "__main__":
    main()
