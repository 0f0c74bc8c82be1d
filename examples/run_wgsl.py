"""Run a WGSL export through the wgpu package, without Tilewright.

    tilewright export model.onnx --target wgsl -o exported
    python examples/run_wgsl.py exported inputs.npz outputs.npz

`Plan` follows plan.json as docs/gpu.md describes it, and knows nothing of WebGPU. `WebGpu` is all
that another API or another language would change.
"""

import argparse
import json
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Json = Any

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "neg", "abs"]},
    **{name: getattr(operator, name) for name in ["eq", "ne", "lt", "le"]},
    **{name: getattr(np, name) for name in ["floor", "ceil", "trunc", "round", "sqrt", "fmod"]},
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]},
    "not": operator.not_,
    "bitwise_not": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "min": min,
    "max": max,
    "div": np.divide,
    "pow": np.power,
    "floordiv": lambda a, b: a // b if b else 0,
    "floormod": lambda a, b: a % b if b else a,
    "truncdiv": lambda a, b: abs(a) // abs(b) * (1 if a * b > 0 else -1) if b else 0,
    "truncmod": lambda a, b: a - OPERATIONS["truncdiv"](a, b) * b,
    "fma": lambda a, b, c: a * b + c,
    "atan": math.atan,
    "erf": math.erf,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
}


class Device(Protocol):
    def allocate(self, size: int) -> Any: ...
    def write(self, buffer: Any, data: bytes) -> None: ...
    def read(self, buffer: Any, offset: int, size: int) -> bytes: ...
    def copy(self, source: Any, start: int, target: Any, offset: int, size: int) -> None: ...
    def launch(self, kernel: Json, buffers: list[Any], sizes: bytes, blocks: list[int]) -> None: ...


class WebGpu:
    def __init__(self, source: str) -> None:
        import wgpu

        self.device = wgpu.gpu.request_adapter_sync().request_device_sync()
        self.module = self.device.create_shader_module(code=source)
        self.pipelines: dict[str, Any] = {}

    def allocate(self, size: int) -> Any:
        return self.device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")

    def write(self, buffer: Any, data: bytes) -> None:
        self.device.queue.write_buffer(buffer, 0, data.ljust(buffer.size, b"\0"))

    def read(self, buffer: Any, offset: int, size: int) -> bytes:
        skipped = offset % 4
        words = self.device.queue.read_buffer(buffer, offset - skipped, (skipped + size + 3) & ~3)
        return bytes(words[skipped : skipped + size])

    def copy(self, source: Any, start: int, target: Any, offset: int, size: int) -> None:
        if (start | offset | size) % 4:  # WebGPU copies whole words only.
            data = bytearray(self.read(target, 0, target.size))
            data[offset : offset + size] = self.read(source, start, size)
            self.write(target, bytes(data))
            return
        encoder = self.device.create_command_encoder()
        encoder.copy_buffer_to_buffer(source, start, target, offset, size)
        self.device.queue.submit([encoder.finish()])

    def launch(self, kernel: Json, buffers: list[Any], sizes: bytes, blocks: list[int]) -> None:
        if kernel["name"] not in self.pipelines:
            self.pipelines[kernel["name"]] = self.device.create_compute_pipeline(
                layout="auto", compute={"module": self.module, "entry_point": kernel["name"]}
            )
        pipeline = self.pipelines[kernel["name"]]
        if sizes:
            buffers = [*buffers, self.device.create_buffer_with_data(data=sizes, usage="UNIFORM")]
        entries = [{"binding": i, "resource": {"buffer": each}} for i, each in enumerate(buffers)]
        group = self.device.create_bind_group(
            layout=pipeline.get_bind_group_layout(0), entries=entries
        )
        encoder = self.device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, group)
        work.dispatch_workgroups(*blocks)
        work.end()
        self.device.queue.submit([encoder.finish()])


@dataclass
class Storage:
    buffer: Any = None
    size: int = 0


@dataclass
class Tensor:
    storage: Storage
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Plan:
    """An export on a device. Weights and working memory stay there from run to run."""

    def __init__(self, folder: Path, make_device: Callable[[str], Device] = WebGpu) -> None:
        self.plan = json.loads((folder / "plan.json").read_text())
        self.device = make_device((folder / self.plan["source"]).read_text())
        self.weights = (
            (folder / self.plan["weights"]).read_bytes() if "weights" in self.plan else b""
        )
        self.storages: dict[tuple[str, int], Storage] = {}
        self.sizes: dict[str, Any] = {}
        self.tensors: dict[str, Tensor] = {}
        self.inputs: list[NDArray[Any]] = []
        self.results: dict[str, Tensor] = {}

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Returns a model's outputs, or the arguments that a kernel writes."""
        self.inputs = [np.asarray(inputs[i["name"]], i["type"]) for i in self.plan["inputs"]]
        self.follow(self.plan["steps"])
        names = [each["name"] for each in self.plan["inputs"] + self.plan.get("outputs", [])]
        return {name: self.fetch(self.results[name]) for name in names if name in self.results}

    def fetch(self, tensor: Tensor) -> NDArray[Any]:
        size = tensor.size
        data = self.device.read(tensor.storage.buffer, tensor.offset, size) if size else b""
        return np.frombuffer(data, tensor.dtype).reshape(tensor.shape)

    def value(self, formula: Json) -> Any:
        match formula:
            case str(name):
                return self.sizes[name]
            case ["load", name, index]:
                whole = self.tensors[name]
                offset = whole.offset + self.value(index) * whole.dtype.itemsize
                return self.fetch(Tensor(whole.storage, whole.dtype, (), offset)).item()
            case ["cast", dtype, operand]:
                return np.asarray(self.value(operand)).astype(dtype).item()
            case ["reinterpret", dtype, own, operand]:
                return np.asarray(self.value(operand), own).view(dtype).item()
            case ["if_then_else", condition, first, second]:
                return self.value(first if self.value(condition) else second)
            case [name, *operands]:
                return OPERATIONS[name](*map(self.value, operands))
        return formula

    def reserve(self, key: tuple[str, int], size: int) -> Storage:
        storage = self.storages.setdefault(key, Storage())
        if storage.buffer is None or storage.size < size:
            size = size // 16 * 16 + 16
            larger = self.device.allocate(size)
            if storage.buffer is not None:
                self.device.copy(storage.buffer, 0, larger, 0, storage.size)
            storage.buffer, storage.size = larger, size
        return storage

    def place(self, step: Json) -> Tensor:
        if "input" in step:
            array, declared = self.inputs[step["input"]], self.plan["inputs"][step["input"]]
            storage = self.reserve(("input", step["input"]), array.nbytes)
            self.device.write(storage.buffer, array.tobytes())
            tensor = Tensor(storage, array.dtype, array.shape)
            if declared.get("written"):
                self.results[declared["name"]] = tensor
            return tensor
        tensor = Tensor(Storage(), np.dtype(step["type"]), tuple(map(self.value, step["shape"])))
        if "output" in step:
            tensor.storage = self.reserve(("output", step["output"]), tensor.size)
            self.results[self.plan["outputs"][step["output"]]["name"]] = tensor
        elif "weights" in step:
            start = step["weights"]
            is_new = ("weights", start) not in self.storages
            tensor.storage = self.reserve(("weights", start), tensor.size)
            if is_new:
                self.device.write(tensor.storage.buffer, self.weights[start : start + tensor.size])
        else:
            tensor.storage = self.storages["buffer", self.value(step["buffer"])]
            tensor.offset = self.value(step.get("offset", 0))
        return tensor

    def launch(self, step: Json) -> None:
        kernel, blocks = self.plan["kernels"][step["kernel"]], list(map(self.value, step["blocks"]))
        if min(blocks) <= 0:
            return
        sizes = b""
        for scalar, formula in zip(kernel["scalars"], step["scalars"], strict=True):
            value = np.asarray(self.value(formula), scalar["type"])
            sizes = sizes.ljust(scalar["offset"], b"\0") + value.tobytes()
        sizes += bytes(-len(sizes) % 16)
        # Few APIs can bind a buffer at any offset, so such a tensor goes through a copy.
        tensors = [self.tensors[name] for name in step["tensors"]]
        buffers = [
            self.device.allocate(t.size // 16 * 16 + 16) if t.offset else t.storage.buffer
            for t in tensors
        ]
        copied = [(t, buffer) for t, buffer in zip(tensors, buffers, strict=True) if t.offset]
        for tensor, buffer in copied:
            self.device.copy(tensor.storage.buffer, tensor.offset, buffer, 0, tensor.size)
        self.device.launch(kernel, buffers, sizes, blocks)
        for tensor, buffer in copied:
            self.device.copy(buffer, 0, tensor.storage.buffer, tensor.offset, tensor.size)

    def follow(self, steps: list[Json]) -> None:
        for step in steps:
            match step["do"]:
                case "extent":
                    self.sizes[step["name"]] = self.inputs[step["input"]].shape[step["axis"]]
                case "size":
                    self.sizes[step["name"]] = self.value(step["value"])
                case "check" if not self.value(step["condition"]):
                    message = step["message"]
                    for formula in step["values"]:
                        message = message.replace("{}", str(int(self.value(formula))), 1)
                    raise ValueError(message)
                case "reserve":
                    self.reserve(("buffer", self.value(step["buffer"])), self.value(step["bytes"]))
                case "place":
                    self.tensors[step["tensor"]] = self.place(step)
                case "launch":
                    self.launch(step)
                case "assign":
                    sizes = {name: self.value(each) for name, each in step["sizes"].items()}
                    tensors = step["tensors"].items()
                    self.tensors |= {a: self.tensors[b] for a, b in tensors if b in self.tensors}
                    self.sizes |= sizes
                case "if":
                    self.follow(step["body" if self.value(step["condition"]) else "else"])
                case "while":
                    while self.value(step["condition"]):
                        self.follow(step["body"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="what `tilewright export --target wgsl` wrote")
    parser.add_argument("inputs", type=Path, help="an .npz file of arrays, by name")
    parser.add_argument("outputs", type=Path, help="the .npz file to write")
    args = parser.parse_args()
    results: dict[str, Any] = Plan(args.folder).run(np.load(args.inputs))
    np.savez(args.outputs, **results)
    for name, array in results.items():
        print(f"{name}: {array.dtype}{array.shape}")
