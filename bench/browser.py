"""Models from zoo.py as WebAssembly and on WebGPU: `python bench/browser.py FOLDER [NAME...]`.

Each is compared with our native code on one thread: its values in Chromium, and as WebAssembly its
time in node. WebGPU runs on SwiftShader, so it is not timed. It needs node, Chromium and Selenium.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import one_turn, take_turns

import tilewright as tw

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
javascript = importlib.import_module("javascript")

# Each line on its input asks for a turn. The first second lets the engine optimise the code.
TIMER = """
import { createInterface } from "node:readline";
const model = await (await import(process.argv[1])).load();
const inputs = Object.fromEntries(model.inputs.map(({ name, dims }) =>
  [name, { dims, data: Array(dims.reduce((a, b) => a * b, 1)).fill(1) }]));
for (const { name, type } of model.inputs)
  if (type === "float32") inputs[name].data = Float32Array.from(inputs[name].data);
async function turn(milliseconds) {
  const times = [];
  for (const end = performance.now() + milliseconds; performance.now() < end; ) {
    const start = performance.now();
    await model.run(inputs);
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[times.length >> 1] / 1000;
}
console.log(await turn(1000));
for await (const _ of createInterface(process.stdin)) console.log(await turn(200));
"""


def time_in_node(path: Path) -> str:
    native = tw.compile(path, threads=1, target="x86-64-v3")
    feeds = dict(np.load(path.with_suffix(".npz")))
    with tempfile.TemporaryDirectory() as place:
        native.export(place, target="wasm", name="model")
        size = Path(place, "tw_model.wasm").stat().st_size
        command = ["node", "--input-type=module", "-e", TIMER, f"{place}/tw_model.mjs"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as node:
            assert node.stdout is not None
            answers = map(float, node.stdout)
            next(answers)

            def turn() -> float:
                print(file=node.stdin, flush=True)
                return next(answers)

            (ours, _), (theirs, ratio) = take_turns(
                [partial(one_turn, lambda: native.run(feeds)), turn]
            )
    times = f"{theirs * 1e3:.1f} ms in node and {ours * 1e3:.1f} with AVX2 ({ratio:.2f}x)"
    return f"{size / 1e3:.0f} kB of WebAssembly, {times}"


def errors_in_chromium(path: Path) -> str:
    feeds = dict(np.load(path.with_suffix(".npz")))
    wanted = tw.compile(path).run(feeds)
    errors = []
    with javascript.chromium() as browser:
        for target in ("wasm", "wgsl"):
            with browser.load(path, target) as run:
                results = run(feeds)
            worst = max(np.abs(results[k] - x).max() / np.abs(x).max() for k, x in wanted.items())
            errors.append(f"{target} is within {worst:.1e}")
    return ", ".join(errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["mobilenet_v2", "resnet18", "minilm"])
    parser.add_argument("--times-only", action="store_true")
    args = parser.parse_args()
    for name in args.names:
        print(f"{name}: {time_in_node(args.folder / f'{name}.onnx')}", flush=True)
        if not args.times_only:
            print(f"{name}: {errors_in_chromium(args.folder / f'{name}.onnx')}", flush=True)
