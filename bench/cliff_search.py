"""Look for cliffs in the seeded networks of realistic_graphs.py.

It flags each kernel that is heavy and scalar, over its budget of code, or far under its roofline,
and each network that is refused or disagrees with ONNX Runtime.
"""

import argparse
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator
from peak import peak_gflops
from realistic_graphs import make_network
from timing import one_turn

import tilewright as tw

Arrays = dict[str, NDArray[Any]]

TOLERANCE = 1e-3
# A kernel is far under its roofline if it takes this many times as long, and long enough to matter.
SLOWDOWN = 5
NOTICEABLE_SECONDS = 5e-4
# A profile counts only the terms of reductions. These operators also call math functions for each
# element, and one call takes about as long as 20 multiply-adds.
MATH_CALLS = {"Softplus": 2} | dict.fromkeys(
    ["Softmax", "LogSoftmax", "Sigmoid", "Tanh", "Elu", "Erf"], 1
)
FLOPS_PER_CALL = 40


@dataclass
class Roofline:
    flops_per_second: float
    bytes_per_second: float

    @staticmethod
    def measure() -> "Roofline":
        """Of one core, on arrays as large as the networks' largest."""
        source, copy = np.ones((2, 1_500_000), np.float32)
        seconds = one_turn(lambda: np.copyto(copy, source))
        return Roofline(peak_gflops() * 1e9, 2 * source.nbytes / seconds)


def all_values(model: onnx.ModelProto, feeds: Arrays) -> Arrays:
    """What ONNX Runtime finds for each input, weight and node."""
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    names = [node.name for node in model.graph.node]
    del tapped.graph.output[:]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(tapped.SerializeToString(), options).run(None, feeds)
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    return feeds | weights | dict(zip(names, results, strict=True))


def bytes_moved(node: onnx.NodeProto, values: Arrays) -> int:
    moved = sum(values[name].nbytes for name in (*node.input, node.name) if name)
    if node.op_type in ("LSTM", "GRU", "RNN"):
        steps, state_weights = len(values[node.input[0]]), values[node.input[2]]
        moved += steps * state_weights.nbytes
    return moved


def distance(got: NDArray[Any], want: NDArray[Any]) -> float:
    return float(np.abs(got - want).max()) if got.shape == want.shape else np.inf


def is_right(got: NDArray[Any], want: NDArray[Any], model: onnx.ModelProto, feeds: Arrays) -> bool:
    if distance(got, want) <= TOLERANCE * np.abs(want).max():
        return True
    # ONNX Runtime's functions are rough where they are tiny, and a last layer may cancel all but
    # rounding errors. We must then be about as near to NumPy as it is.
    results: Any = ReferenceEvaluator(model).run(None, feeds)
    by_numpy = results[0]
    return distance(got, by_numpy) <= 2 * distance(want, by_numpy)


def flags_in_log(model: onnx.ModelProto) -> Iterator[str]:
    for report in re.split(r"\n(?=\S)", tw.show(model, "why", threads=1)):
        for flag in ("heavy and scalar", "over its budget"):
            if flag in report:
                yield f"{report.splitlines()[0]}: {flag}"


def flags_in_run(model: onnx.ModelProto, feeds: Arrays, roofline: Roofline) -> Iterator[str]:
    values = all_values(model, feeds)
    compiled = tw.compile(model, threads=1)
    ((name, got),) = compiled.run(feeds).items()
    if not is_right(got, values[name], model, feeds):
        yield "its result is wrong"
    # A kernel should beat its nodes run apart, each reading and writing its operands once.
    apart = {
        node.name: bytes_moved(node, values) / roofline.bytes_per_second
        + MATH_CALLS.get(node.op_type, 0)
        * FLOPS_PER_CALL
        * values[node.name].size
        / roofline.flops_per_second
        for node in model.graph.node
    }

    def too_slow(seconds: float) -> Iterator[str]:
        for kernel in tw.bench(compiled, feeds, seconds=seconds, profile=True)["run"].kernels:
            nodes = re.findall(r"'(v\d+)'", " ".join(kernel.nodes))
            least = kernel.flops / roofline.flops_per_second + sum(apart[each] for each in nodes)
            if kernel.seconds > max(SLOWDOWN * least, NOTICEABLE_SECONDS):
                yield (
                    f"{kernel.name}: {', '.join(kernel.nodes)}: {kernel.seconds * 1e3:.1f} ms, "
                    f"{kernel.seconds / least:.1f} times its roofline"
                )

    # A glance may have met a page fault or another process, so a flag needs a longer look.
    if any(too_slow(0.01)):
        yield from too_slow(0.3)


def search(seed: int, roofline: Roofline | None, folder: Path | None) -> list[str]:
    model, feeds = make_network(seed)
    try:
        flags = list(flags_in_log(model))
        if roofline:
            flags += flags_in_run(model, feeds, roofline)
    except tw.Error as error:
        flags = [f"refused: {error}"]
    if flags and folder:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / f"{seed}.onnx")
        np.savez(folder / f"{seed}.npz", allow_pickle=False, **feeds)
    return flags


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--quick", action="store_true", help="read the log, and run nothing")
    parser.add_argument("--keep", type=Path, help="a folder for the networks that are flagged")
    args = parser.parse_args()
    warnings.simplefilter("ignore", tw.PerformanceWarning)
    onnxruntime.set_default_logger_severity(3)
    roofline = None if args.quick else Roofline.measure()
    flagged = 0
    for seed in range(args.first, args.first + args.count):
        flags = search(seed, roofline, args.keep)
        flagged += bool(flags)
        for flag in flags:
            print(f"seed {seed}: {flag}", flush=True)
    print(f"{flagged} of {args.count} networks were flagged")
    return min(flagged, 1)


if __name__ == "__main__":
    sys.exit(main())
