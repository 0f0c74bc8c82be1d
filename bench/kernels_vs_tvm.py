"""Time our untuned kernels beside TVM's, untuned and after 64 trials of MetaSchedule.

Both compile the same function, which TVM generates from topi. `--tune` fills the database and takes
minutes; a run without it only times. Needs the `tvm` extra.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from timing import one_turn, race
from tvm import te, topi
from tvm.s_tir import meta_schedule as ms

import tilewright as tw

TRIALS = 64
FINALISTS = 16
Shapes = list[tuple[int, ...]]
KERNELS: dict[str, tuple[Shapes, Callable[..., Any]]] = {
    "batch_matmul": ([(12, 197, 64), (12, 197, 64)], lambda x, y: topi.nn.batch_matmul(x, y)),
    "conv2d": ([(1, 64, 28, 28), (64, 64, 3, 3)], lambda x, w: topi.nn.conv2d_nchw(x, w, 1, 1, 1)),
    "softmax": ([(512, 1000)], lambda x: topi.nn.softmax(x)),
    "layer_norm": ([(512, 768), (768,), (768,)], lambda *args: topi.nn.layer_norm(*args, axis=[1])),
}


def generate(name: str) -> tuple[Any, Shapes]:
    """TVM's function and the shapes of its parameters, of which the last is the output."""
    shapes, define = KERNELS[name]
    tensors = [te.placeholder(shape, "float32", f"in{i}") for i, shape in enumerate(shapes)]
    result = define(*tensors)
    return te.create_prim_func([*tensors, result]), [*shapes, tuple(map(int, result.shape))]


def tune(name: str, target: Any, folder: Path) -> None:
    start = time.perf_counter()
    folder.mkdir(parents=True, exist_ok=True)
    # Generous limits, since a trial that times out on a busy machine would be lost to TVM.
    ms.tune_tir(
        generate(name)[0],
        target,
        str(folder),
        max_trials_global=TRIALS,
        num_trials_per_iter=TRIALS // 2,
        builder=ms.builder.LocalBuilder(max_workers=1, timeout_sec=600),
        runner=ms.runner.LocalRunner(timeout_sec=600),
        seed=0,
    )
    print(f"{name}: tuned in {time.perf_counter() - start:.0f} s", flush=True)


def best_functions(folder: Path) -> list[Any]:
    """The fastest few trials, to be timed again, since noise during tuning may misrank them."""
    if not (folder / "database_tuning_record.json").exists():
        return []
    database = ms.database.JSONDatabase(work_dir=str(folder))
    records = sorted(database.get_all_tuning_records(), key=lambda r: float(r.run_secs[0]))
    functions = []
    for record in records[:FINALISTS]:
        schedule = tvm.s_tir.Schedule(record.workload.mod)
        record.trace.apply_to_schedule(schedule, remove_postproc=False)
        functions.append(schedule.mod["main"])
    return functions


def compare(name: str, target: Any, folder: Path, threads: int) -> str:
    func, shapes = generate(name)
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    start = time.perf_counter()
    kernel = tw.compile(tw.parse(func.script()), threads=threads)
    row = f"| {name} | {time.perf_counter() - start:.2f} "

    def against(rivals: list[Any]) -> str:
        if not rivals:
            return "| - | not tuned | - "
        tensors = [tvm.runtime.tensor(array) for array in arrays]
        runs = [
            partial(tvm.compile(each, target=target).jit()["main"], *tensors) for each in rivals
        ]
        ours, theirs, speedup = race(lambda: kernel(*arrays), min(runs, key=one_turn))
        np.testing.assert_allclose(arrays[-1], tensors[-1].numpy(), rtol=1e-4, atol=1e-3)
        return f"| {ours * 1e3:.3f} | {theirs * 1e3:.3f} | {speedup:.2f}x "

    return row + against([func]) + against(best_functions(folder)) + "|"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS), help=", ".join(KERNELS))
    parser.add_argument("--database", type=Path, default=Path("build/tvm-database"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tune", action="store_true", help="tune, and time nothing")
    args = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = str(args.threads)
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": args.threads})
    if not args.tune:
        print("| Kernel | Our compile, s ", end="")
        print("| Ours, ms | TVM untuned, ms | Speedup | Ours, ms | TVM tuned, ms | Speedup |")
        print("|---" + "|---:" * 7 + "|")
    for name in args.kernels:
        folder = args.database / f"{name}-{args.threads}"
        if args.tune:
            tune(name, target, folder)
        else:
            print(compare(name, target, folder, args.threads), flush=True)


if __name__ == "__main__":
    main()
