"""What pickles call. A model is pickled as its source, and compiled again where it is loaded.

Stored pickles name these functions, so none may change. A new layout gets a new number.
"""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._compile import Ops, Shapes, compile
from tilewright._kernels import parse


def function_1(script: str) -> _core.PrimFunc:
    return parse(script)


def model_1(
    model: bytes,
    external: dict[bytes, bytes],
    name: bytes,
    target: str,
    threads: int | None,
    shapes: Shapes,
    winograd: bool,
    ops: Ops,
) -> _core.Model:
    options = _core.Options(target, threads, shapes, winograd, ops)
    return _core.compile_onnx_bytes(model, external, name, options)


def kernel_1(
    func: _core.PrimFunc,
    is_scheduled: bool,
    constants: Mapping[str, ArrayLike],
    target: str,
    threads: int | None,
) -> _core.Kernel:
    source = _core.Schedule(func) if is_scheduled else func
    return compile(source, threads=threads, target=target, constants=constants)


def export_1(folder: bytes, threads: int | None) -> _core.Model | _core.Kernel:
    return _core.load(folder, threads=threads)
