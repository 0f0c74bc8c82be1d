"""STFT and its inverse against torch.stft and torch.istft, on ten seconds of sound at 16 kHz."""

import argparse
import sys
from functools import partial

import numpy as np
import onnx
import onnx.parser
import torch
from timing import race

import tilewright as tw

FRAMINGS = [(400, 160), (512, 128), (1280, 320)]
SAMPLES = 160_000
SLOWEST = 1.5
TOLERANCE = 1e-5
FORWARD = """(float[batch, samples] x) => (float[batch, frames, bins, 2] y) {
    padded = Pad<mode="reflect">(x, pads)
    y = STFT(padded, step, window)
}"""
INVERSE = """(float[batch, frames, bins, 2] x) => (float[batch, samples] y) {
    y = tilewright.ISTFT(x, step, window)
}"""


def build(graph: str, window: torch.Tensor, step: int, threads: int) -> tw.Model:
    header = '<ir_version: 9, opset_import: ["" : 18, "tilewright" : 1]> g '
    model = onnx.parser.parse_model(header + graph.replace("bins", str(len(window) // 2 + 1)))
    constants = {"window": window.numpy(), "step": step, "pads": [0, len(window) // 2] * 2}
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return tw.compile(bytes(model.SerializeToString()), threads=threads)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    torch.set_num_threads(threads)
    x = np.random.default_rng(0).uniform(-1, 1, (1, SAMPLES)).astype(np.float32)
    passed = True
    print(f"{'':12}{'error':>9} {'ours, ms':>9} {'torch, ms':>9} {'speed':>6}")
    for size, step in FRAMINGS:
        window = torch.hann_window(size)
        stft = partial(torch.stft, torch.from_numpy(x), size, step, None, window)
        spectrum = stft(return_complex=True)
        forward = partial(build(FORWARD, window, step, threads).run, {"x": x})
        inverse = partial(build(INVERSE, window, step, threads).run, {"x": forward()["y"]})
        theirs = torch.view_as_real(spectrum.transpose(1, 2)).numpy()
        for name, ours, other, want in [
            ("stft", forward, partial(stft, return_complex=True), theirs),
            ("istft", inverse, partial(torch.istft, spectrum, size, step, None, window), x),
        ]:
            error = np.abs(ours()["y"] - want).max() / np.abs(want).max()
            our_time, their_time, speed = race(ours, other)
            passed &= error <= TOLERANCE and speed >= 1 / SLOWEST
            times = f"{our_time * 1e3:9.3f} {their_time * 1e3:9.3f}"
            print(f"{name:6}{size:<6}{error:9.1e} {times} {speed:6.2f}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
