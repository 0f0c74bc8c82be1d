"""Compare Tilewright with ONNX Runtime, OpenVINO and PyTorch, and print Markdown tables.

The models are written on first use. Run nothing else meanwhile.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from engines import ENGINES
from peak import peak_gflops
from timing import take_turns

HERE = Path(__file__).parent
MODELS = ["resnet18", "resnet50", "mobilenet_v2", "yolov5n", "minilm", "vit_b_16"]
PEERS = ["ONNX Runtime", "OpenVINO", "PyTorch"]
TOLERANCE = 1e-4


@dataclass
class Result:
    seconds: float
    # Its time divided by Tilewright's, as the median over the rounds.
    ratio: float
    megabytes: float
    first_seconds: float


class Engine:
    def __init__(self, command: list[str | Path]) -> None:
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=environment
        )
        self.first_seconds = self.ask(None)

    def ask(self, question: str | None) -> float:
        assert self.process.stdin and self.process.stdout
        if question:
            print(question, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"this engine failed: {self.process.args!r}")
        return float(answer)


def count_gflop(path: Path) -> float:
    """Two per multiply-add of the convolutions and matrix products, as they are written."""
    model = onnx.load(path)
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "MatMul", "Gemm")]
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    # Running the model gives the shapes that ONNX's inference leaves open.
    names = list({x for node in nodes for x in (*node.input[:2], node.output[0])} - set(shapes))
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    values = session.run(names, dict(np.load(path.with_suffix(".npz"))))
    shapes.update({name: value.shape for name, value in zip(names, values, strict=True)})
    total = 0
    for node in nodes:
        first, second, result = (shapes[x] for x in (*node.input[:2], node.output[0]))
        depth = math.prod(second[1:]) if node.op_type == "Conv" else first[-1]
        total += 2 * math.prod(result) * depth
    return total / 1e9


def measure(args: argparse.Namespace, name: str, batch: int, threads: int) -> dict[str, Result]:
    model = args.folder / f"{name}{'' if batch == 1 else '-dynamic'}.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch, "inputs.npz")
        sample = np.load(args.folder / f"{name}.npz")
        arrays: dict[str, Any] = {key: np.concatenate([x] * batch) for key, x in sample.items()}
        np.savez(inputs, **arrays)
        engines = {}
        for engine in args.engines:
            python = args.torch_python if engine == "PyTorch" else sys.executable
            output = Path(scratch, f"{engine}.npy")
            engines[engine] = Engine(
                [python, HERE / "engines.py", engine, model, inputs, str(threads), output]
            )
            got, want = np.load(output), np.load(Path(scratch, "Tilewright.npy"))
            if not np.abs(got - want).max() <= TOLERANCE * np.abs(want).max():
                sys.exit(f"{engine} and Tilewright disagree on {name}")
    times = take_turns([partial(engine.ask, "turn") for engine in engines.values()])
    results = {}
    for (key, each), (seconds, ratio) in zip(engines.items(), times, strict=True):
        results[key] = Result(seconds, ratio, each.ask("memory"), each.first_seconds)
        each.process.communicate()
    return results


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(args: argparse.Namespace, batch: int, threads: int) -> dict[str, dict[str, Result]]:
    peak = peak_gflops() * threads
    others = args.engines[1:]
    print(f"\nBatch {batch} on {threads} thread(s), where the FMA peak is {peak:.0f} GFLOP/s:\n")
    row("Model", "Tilewright, ms", *others, "Share of peak", "First result, s", "Memory, MB")
    row("---", *["---:"] * (len(others) + 4))
    table = {}
    for name in args.models:
        results = table[name] = measure(args, name, batch, threads)
        ours = results["Tilewright"]
        share = count_gflop(args.folder / f"{name}.onnx") * batch / ours.seconds / peak
        cells = [f"{results[e].seconds * 1e3:.1f} ({results[e].ratio:.2f}x)" for e in others]
        memory = " / ".join(f"{result.megabytes:.0f}" for result in results.values())
        row(
            name,
            f"{ours.seconds * 1e3:.1f}",
            *cells,
            f"{share:.0%}",
            f"{ours.first_seconds:.1f}",
            memory,
        )
    means = [statistics.geometric_mean(r[e].ratio for r in table.values()) for e in others]
    row("Geometric mean", "", *(f"{mean:.2f}x" for mean in means), "", "", "")
    return table


def draw(table: dict[str, dict[str, Result]], path: Path, threads: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    engines = [e for e in ["Tilewright", *PEERS] if e in next(iter(table.values()))]
    colours = ["#d9480f", "#495057", "#868e96", "#ced4da"]
    for index, (engine, colour) in enumerate(zip(engines, colours, strict=False)):
        speeds = [r["ONNX Runtime"].ratio / r[engine].ratio for r in table.values()]
        bars = axes.bar(
            np.arange(len(table)) + index * 0.2, speeds, 0.2, label=engine, color=colour
        )
        if engine == "Tilewright":
            axes.bar_label(bars, fmt="%.2fx")
    axes.set_xticks(np.arange(len(table)) + 0.1 * (len(engines) - 1), list(table))
    axes.set_ylabel("speed against ONNX Runtime")
    axes.set_title(f"float32, batch 1, {threads} thread(s); higher is faster", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.2)
    axes.legend(ncols=4, frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "zoo")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--peers", nargs="+", choices=list(ENGINES)[1:], default=PEERS)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--chart", type=Path, help="draw the first table into this image")
    args = parser.parse_args()
    args.engines = ["Tilewright", *args.peers]

    missing = [name for name in args.models if not (args.folder / f"{name}.npz").exists()]
    if missing:
        subprocess.run([args.torch_python, HERE / "zoo.py", args.folder, *missing], check=True)
    tables = [compare(args, batch, threads) for batch in args.batches for threads in args.threads]
    if args.chart:
        draw(tables[0], args.chart, args.threads[0])


if __name__ == "__main__":
    main()
