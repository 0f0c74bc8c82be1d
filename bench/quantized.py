"""Quantise the zoo with ONNX Runtime's tools, and time each file beside it and OpenVINO.

Usage: quantized.py ZOO_DIR [--threads N]        ZOO_DIR is what zoo.py wrote.
"""

import argparse
import logging
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import engines
import numpy as np
import onnx
from onnxruntime import quantization
from timing import race

import tilewright as tw

FILES = {
    "QDQ": ["resnet18", "resnet50", "mobilenet_v2", "yolov5n"],
    "QOperator": ["resnet50"],
    "dynamic": ["minilm", "vit_b_16"],
    "int4": ["minilm"],
    "float16": ["minilm"],
}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterable[engines.Feeds]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> engines.Feeds | None:
        return next(self.samples, None)


def write_form(form: str, source: Path, path: Path, samples: Iterable[engines.Feeds]) -> None:
    """The static forms have unsigned activations, and signed weights with a scale per channel."""
    if form == "float16":
        from onnxruntime.transformers import float16

        onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), path)
    elif form == "int4":
        from onnxruntime.quantization import matmul_nbits_quantizer

        blocks = matmul_nbits_quantizer.MatMulNBitsQuantizer(
            onnx.load(source), block_size=32, accuracy_level=4
        )
        blocks.process()
        onnx.save(blocks.model.model, path)
    elif form == "dynamic":
        quantization.quantize_dynamic(source, path, ["MatMul", "Gather"])
    else:
        quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
        quantization.quantize_static(
            path,
            path,
            Samples(samples),
            quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def weights_share(path: Path, winograd: bool) -> float:
    """The prepared weights, as a multiple of the file's size."""
    with tempfile.TemporaryDirectory() as folder:
        tw.compile(path, winograd=winograd).export(folder, name="model")
        return Path(folder, "tw_model.weights").stat().st_size / path.stat().st_size


def measure(path: Path, feeds: engines.Feeds, threads: int) -> float:
    """Prints a row, and returns our speed against the faster peer."""
    start = time.perf_counter()
    ours = engines.tilewright(path, feeds, threads)
    ours()
    first = time.perf_counter() - start
    seconds, _, ratio = race(ours, engines.onnxruntime(path, feeds, threads))
    ratios = [ratio]
    # OpenVINO does not read the QOperator form.
    if "QOperator" not in path.name:
        ratios.append(race(ours, engines.openvino(path, feeds, threads))[2])
    cells = [path.stem, f"{seconds * 1e3:.1f}", *([f"{each:.2f}x" for each in ratios] + [""])[:2]]
    cells += [f"{first:.1f}", *(f"{weights_share(path, each):.2f}" for each in (True, False))]
    print(f"| {' | '.join(cells)} |", flush=True)
    return min(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Model | ms | ONNX Runtime | OpenVINO | First result, s | Weights | No Winograd |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    ratios = []
    for form, names in FILES.items():
        for name in names:
            feeds = dict(np.load(args.zoo / f"{name}.npz"))
            path = args.zoo / "quantized" / f"{name} {form}.onnx"
            path.parent.mkdir(exist_ok=True)
            if not path.exists():
                write_form(form, args.zoo / f"{name}.onnx", path, [feeds])
            ratios.append(measure(path, feeds, args.threads))
    mean = statistics.geometric_mean(ratios)
    print(f"{mean:.2f}x the faster peer in the geometric mean, and {min(ratios):.2f}x at worst")


if __name__ == "__main__":
    main()
