"""The back end of torch.compile beside eager mode and Inductor: `python bench/torch_compile.py`.

Inference is of one sample. A training step is the forward pass, the loss and the backward pass.
Compiling is the time to the first result, with empty caches, less that of a later call.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from typing import Any

import torch
from timing import Work, one_turn, take_turns
from torch_networks import NETWORKS, network

BACKENDS = ("tilewright", "eager", "inductor")


def infer(model: Any, inputs: Any, _labels: Any) -> Any:
    with torch.no_grad():
        return model(inputs)


def train(model: Any, inputs: Any, labels: Any) -> Any:
    model.zero_grad()
    logits = model(inputs)
    torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten()).backward()
    return logits


def time_first_call(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name: str, is_training: bool, args: argparse.Namespace) -> float:
    """Prints a row, and returns our speed as a multiple of the peer's."""
    torch.manual_seed(0)
    torch.compiler.reset()
    chosen = network(name)
    model = chosen.make().train(is_training)
    batch = chosen.batch(args.batch or (chosen.training_batch if is_training else 1))
    options = {"tilewright": {"freeze": args.freeze}, "inductor": {"freezing": args.freeze}}
    steps = [
        partial(
            train if is_training else infer,
            model
            if backend == "eager"
            else torch.compile(model, backend=backend, fullgraph=True, options=options[backend]),
            *batch,
        )
        for backend in args.backends
    ]
    firsts = [*map(time_first_call, steps)]
    if not is_training:
        torch.testing.assert_close(steps[0](), steps[1](), rtol=1e-3, atol=1e-4)
    times = take_turns([partial(one_turn, step) for step in steps])
    cells = [
        f"{backend} {seconds * 1e3:.1f} ms"
        + (f" ({ratio:.2f}x)" if backend != "tilewright" else "")
        + (f", compiled in {first - seconds:.1f} s" if backend != "eager" else "")
        for backend, (seconds, ratio), first in zip(args.backends, times, firsts, strict=True)
    ]
    print(f"{name}: {'; '.join(cells)}", flush=True)
    return min(ratio for _, ratio in times[1:]) if is_training else times[-1][1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NETWORKS)
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--freeze", action="store_true", help="for both compilers")
    parser.add_argument("--batch", type=int)
    parser.add_argument(
        "--no-inductor", dest="backends", action="store_const", const=BACKENDS[:2], default=BACKENDS
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        # What either does once in a process is no part of a network's time.
        for warmed in set(arguments.backends) - {"eager"}:
            torch.compile(torch.nn.ReLU(), backend=warmed)(torch.ones(99))
        ratios = [measure(each, arguments.train, arguments) for each in arguments.names]
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}x, least: {min(ratios):.2f}x")
