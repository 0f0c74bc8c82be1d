"""One engine with one model, in a process of its own so that its memory and threads are its own.

Usage: engines.py ENGINE MODEL.onnx INPUTS.npz THREADS OUTPUT.npy
It prints its seconds to a first result, then answers each line "turn" or "memory" with a number.
"""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import one_turn

Feeds = dict[str, Any]
Run = Callable[[], Any]


def tilewright(path: Path, feeds: Feeds, threads: int, winograd: bool = True) -> Run:
    import tilewright as tw

    model = tw.compile(path, threads=threads, winograd=winograd)
    return lambda: next(iter(model.run(feeds).values()))


def onnxruntime(path: Path, feeds: Feeds, threads: int) -> Run:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0]


def openvino(path: Path, feeds: Feeds, threads: int) -> Run:
    # Without this module OpenVINO sends no telemetry.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    core = ov.Core()
    model = core.read_model(path)
    model.reshape({name: list(x.shape) for name, x in feeds.items()})
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


def pytorch(path: Path, feeds: Feeds, threads: int) -> Run:
    import torch
    import zoo

    model, _ = zoo.build(path.stem.removesuffix("-dynamic"))
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    inputs = [torch.from_numpy(x) for x in feeds.values()]
    if inputs[0].ndim == 4:
        model = model.to(memory_format=torch.channels_last)
    return lambda: model(*inputs).numpy()


ENGINES: dict[str, Callable[[Path, Feeds, int], Run]] = {
    "Tilewright": tilewright,
    "no Winograd": lambda path, feeds, threads: tilewright(path, feeds, threads, winograd=False),
    "ONNX Runtime": onnxruntime,
    "OpenVINO": openvino,
    "PyTorch": pytorch,
}


def peak_megabytes() -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def serve(engine: str, model: str, inputs: str, threads: str, output: str) -> None:
    feeds = dict(np.load(inputs))
    start = time.perf_counter()
    run = ENGINES[engine](Path(model), feeds, int(threads))
    result = run()
    seconds = time.perf_counter() - start
    np.save(output, result)
    # Forgets the peak of loading, so that the steady state is what is measured.
    Path("/proc/self/clear_refs").write_text("5")
    print(seconds, flush=True)
    for line in sys.stdin:
        print(one_turn(run) if line.strip() == "turn" else peak_megabytes(), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
