"""The kernels of plain_loops.py, untuned, against the faster of Numba and NumPy on one thread."""

import argparse
import inspect
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
import numpy as np
import plain_loops
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from timing import race

import tilewright as tw

Array = NDArray[Any]
random = np.random.default_rng(0)
HELPERS = """
def f32(x):
    return T.float32(x)

def scratch(count):
    room = T.alloc_buffer((count,), "float32")
    return room
"""


@dataclass
class Case:
    arrays: list[Array]
    with_numpy: Callable[..., object] | None = None


def normal(*shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def out(*shape: int, dtype: str = "float32") -> Array:
    return np.zeros(shape, dtype)


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def make_cases() -> dict[str, Case]:
    square = [normal(256, 256), normal(256, 256), out(256, 256)]
    future = np.triu(np.full((512, 512), -np.inf, np.float32), 1)
    line = np.linspace(-1.5, 1.5, 512, dtype=np.float32)
    return {
        "product_with_accumulator": Case(square, np.matmul),
        "product_row_by_row": Case(square, np.matmul),
        "product_with_a_test": Case(square, np.matmul),
        "triangular_product": Case(square, lambda a, b: np.tril(a) @ b),
        "dense_layer": Case(
            [normal(128, 512), normal(384, 512), normal(384), out(128, 384)],
            lambda x, w, bias: np.maximum(x @ w.T + bias, 0),
        ),
        "padded_convolution": Case([normal(32, 56, 56), normal(48, 32, 3, 3), out(48, 56, 56)]),
        "shortest_paths_step": Case(square),
        "nearest_centre": Case(
            [normal(20000, 32), normal(64, 32), out(20000, dtype="int32")],
            lambda x, c: ((c * c).sum(1) - 2 * x @ c.T).argmin(1),
        ),
        "softmax": Case([normal(1024, 1000), out(1024, 1000)], softmax),
        "moments": Case([normal(512, 2048), out(512, 2)]),
        "attention": Case(
            [normal(512, 64), normal(512, 64), normal(512, 64), out(512, 64)],
            lambda q, k, v: softmax(q @ k.T * np.float32(0.125) + future) @ v,
        ),
        "fir_filter": Case([normal(200063), normal(64), out(200000)], np.correlate),
        "blur": Case([normal(720, 1280), normal(5, 5), out(720, 1280)]),
        "heat_in_a_volume": Case([normal(100, 100, 100), out(100, 100, 100)]),
        "game_of_life": Case([random.integers(0, 2, (700, 900), "u1"), out(700, 900, dtype="u1")]),
        "median_filter": Case([normal(402, 602), out(400, 600)]),
        "mandelbrot": Case([line - np.float32(0.5), line, out(512, 512, dtype="int32")]),
        "first_above": Case([normal(1000, 2000), out(1000, dtype="int32")]),
        "binary_search": Case(
            [np.sort(normal(4096)), normal(100000), out(100000, dtype="int32")], np.searchsorted
        ),
        "moving_average": Case([normal(256, 4000), out(256, 4000)]),
        "summed_area": Case([normal(1000, 1000), out(1000, 1000)]),
        "scatter_rows": Case([random.integers(0, 1000, 20000), normal(20000, 96), out(1000, 96)]),
        "sort_rows": Case([normal(20000, 12), out(20000, 12)], np.sort),
        "polar_angles": Case([normal(400000), normal(400000), out(400000)], np.arctan2),
        "grey_levels": Case(
            [random.integers(0, 256, (1080, 1920, 3), "u1"), out(1080, 1920, dtype="u1")]
        ),
        "dot_product": Case([normal(500000), normal(500000), out(1)], np.dot),
    }


def as_kernel(name: str, arrays: list[Array]) -> tw.PrimFunc:
    names = [f"a{i}" for i in range(len(arrays))]
    params = [f"{n}: T.Buffer({a.shape}, '{a.dtype}')" for n, a in zip(names, arrays, strict=True)]
    main = f"@T.prim_func\ndef main({', '.join(params)}):\n    {name}({', '.join(names)})\n"
    return tw.parse(HELPERS + inspect.getsource(getattr(plain_loops, name)) + main)


def measure(name: str, case: Case) -> float:
    """Prints the kernel's row. A wrong result has a speed of 0."""
    *inputs, got = case.arrays
    want = got.copy()
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=tw.PerformanceWarning):
        ours = partial(tw.compile(as_kernel(name, case.arrays), threads=1), *inputs, got)
    wait = time.perf_counter() - start
    compiled = numba.njit(getattr(plain_loops, name), fastmath=True, error_model="numpy")
    peers = [partial(compiled, *inputs, want)]
    ours()
    peers[0]()
    # Where a test decides, rounding may tip a few elements.
    agree = np.isclose(got, want, 1e-4, 1e-4 * np.abs(want).max()).mean()
    is_right = agree == 1 or (got.dtype.kind == "i" and agree > 0.999)
    if case.with_numpy:
        peers.append(partial(case.with_numpy, *inputs))
    seconds, _, speed = min((race(ours, peer) for peer in peers), key=lambda result: result[2])
    print(f"{name:26}{seconds * 1e3:9.3f} {speed:6.2f} {wait:10.2f}", "" if is_right else "WRONG")
    return speed if is_right else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help="default: all")
    cases = make_cases()
    names = parser.parse_args().kernels or cases
    plain_loops.scratch = numba.njit(plain_loops.scratch)
    print(f"{'kernel':26}{'ours, ms':>9} {'speed':>6} {'compile, s':>10}")
    with threadpool_limits(1):
        speeds = [measure(name, cases[name]) for name in names]
    if min(speeds) == 0:
        return 1
    print(
        f"{len(speeds)} kernels: geometric mean {statistics.geometric_mean(speeds):.2f}x, "
        f"median {statistics.median(speeds):.2f}x, from {min(speeds):.2f}x to {max(speeds):.2f}x"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
