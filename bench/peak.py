"""One core's rate of float32 multiply-adds, measured on a loop that touches no memory."""

from pathlib import Path

import numpy as np
from timing import one_turn

import tilewright as tw

STEPS = 1_000_000

CHAINS = """
@T.prim_func
def chains(x: T.Buffer(({count}, {lanes}))):
    total = T.alloc_buffer(({count}, {lanes}), scope="local")
    for i in T.unroll({count}):
        for j in T.vectorized({lanes}):
            total[i, j] = x[i, j]
    for step in range({steps}):
        for i in T.unroll({count}):
            for j in T.vectorized({lanes}):
                total[i, j] = T.fma(total[i, j], T.float32(0.5), T.float32(1))
    for i in T.unroll({count}):
        for j in T.vectorized({lanes}):
            x[i, j] = total[i, j]
"""


def peak_gflops() -> float:
    features = Path("/proc/cpuinfo").read_text()
    count, lanes = (24, 16) if "avx512f" in features else (12, 8)
    kernel = tw.compile(tw.parse(CHAINS.format(count=count, lanes=lanes, steps=STEPS)), threads=1)
    x = np.ones((count, lanes), np.float32)
    return 2 * x.size * STEPS / min(one_turn(lambda: kernel(x)) for _ in range(3)) / 1e9


if __name__ == "__main__":
    print(f"{peak_gflops():.0f} GFLOP/s")
