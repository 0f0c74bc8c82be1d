"""Every architecture of architectures.py against ONNX Runtime: values, first result and speed.

The models are written on first use, which takes 6 GB. Run nothing else meanwhile.
"""

import argparse
import statistics
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from published import largest_error
from timing import race

import tilewright as tw

HERE = Path(__file__).parent
TOLERANCE = 1e-3
LEAST_SPEED = 0.9
LONGEST_WAIT = 8


@dataclass
class Row:
    name: str
    seconds: float
    speed: float
    wait: float
    error: float
    cliffs: list[str]

    def faults(self) -> list[str]:
        limits = {
            "wrong": not self.error <= TOLERANCE,
            "slow": self.speed < LEAST_SPEED,
            "slow to compile": self.wait > LONGEST_WAIT,
        }
        return [fault for fault, applies in limits.items() if applies] + self.cliffs


def measure(path: Path, threads: int) -> Row:
    feeds = dict(np.load(path.with_suffix(".npz")))
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tw.PerformanceWarning)
        model = tw.compile(path, threads=threads)
    results = model.run(feeds).values()
    wait = time.perf_counter() - start

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    error = np.max(list(map(largest_error, results, session.run(None, feeds))))
    seconds, _, speed = race(lambda: model.run(feeds), lambda: session.run(None, feeds))
    return Row(path.stem, seconds, speed, wait, error, [str(each.message) for each in caught])


def draw(rows: list[Row], path: Path, threads: int) -> None:
    from matplotlib.figure import Figure

    rows = sorted(rows, key=lambda row: row.speed)
    figure = Figure(figsize=(11, 4), layout="constrained")
    axes = figure.subplots()
    colours = ["#d9480f" if row.speed >= 1 else "#868e96" for row in rows]
    bars = axes.bar([row.name for row in rows], [row.speed for row in rows], color=colours)
    axes.bar_label(bars, fmt="%.2f", fontsize=7, rotation=90, padding=2)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.tick_params("x", labelrotation=90, labelsize=7)
    axes.set_ylabel("speed against ONNX Runtime")
    axes.set_title(f"float32, open sizes, {threads} thread(s); higher is faster", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.005, y=0.1)
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: all")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "sweep")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--chart", type=Path, help="draw every model's speed into this image")
    args = parser.parse_args()
    writer = [args.torch_python, HERE / "architectures.py", args.folder, *args.models]
    subprocess.run(writer, check=True)
    onnxruntime.set_default_logger_severity(3)

    names = args.models or sorted(path.stem for path in args.folder.glob("*.npz"))
    print(f"{'model':20}{'ours, ms':>9} {'speed':>6} {'first, s':>8} {'error':>8}")
    rows = []
    for name in names:
        try:
            row = measure(args.folder / f"{name}.onnx", args.threads)
        except tw.Error as error:
            print(f"{name:20}refused: {error}", flush=True)
            continue
        figures = f"{row.seconds * 1e3:9.1f} {row.speed:6.2f} {row.wait:8.1f} {row.error:8.0e}"
        print(f"{name:20}{figures}", *row.faults(), sep="  ", flush=True)
        rows.append(row)
    speeds, waits = [row.speed for row in rows], [row.wait for row in rows]
    print(
        f"{len(rows)} models: a geometric mean of {statistics.geometric_mean(speeds):.2f}x, "
        f"from {min(speeds):.2f}x to {max(speeds):.2f}x. "
        f"First results: a median of {statistics.median(waits):.1f} s, at most {max(waits):.1f} s"
    )
    if args.chart:
        draw(rows, args.chart, args.threads)
    return int(len(rows) < len(names) or any(row.faults() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
