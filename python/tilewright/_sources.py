"""What users give as a source and its options, in the engine's terms."""

import numbers
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Protocol, SupportsIndex, runtime_checkable

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._hub import resolve
from tilewright._modules import IRModule
from tilewright._torch import require_pytorch


@runtime_checkable
class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


ModelSource = str | os.PathLike[str] | bytes | _ModelProto
Shapes = Mapping[str, Sequence[int]]
Ops = Mapping[str, _core.PrimFunc]


def make_options(
    target: str,
    threads: int | None,
    shapes: Shapes | None,
    winograd: bool = True,
    ops: Ops | None = None,
    context: int | None = None,
) -> _core.Options:
    ops = {} if ops is None else ops
    if not isinstance(ops, Mapping) or not all(
        isinstance(name, str) and isinstance(func, _core.PrimFunc) for name, func in ops.items()
    ):
        raise _core.Error('ops must be a dict from names such as "my.domain::Op" to PrimFuncs')
    if not isinstance(context, SupportsIndex | None):
        raise _core.Error(f"context must be a whole number, but is {context!r}")
    try:
        return _core.Options(
            target, threads, dict(shapes or {}), bool(winograd), dict(ops), context
        )
    except (TypeError, ValueError):
        raise _core.Error(
            "target must be a string, threads a whole number, and shapes a dict from input names "
            f"to tuples of whole numbers, but they are {target!r}, {threads!r} and {shapes!r}"
        ) from None


def is_kernel(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return _core.kind_of(source) == _core.SourceKind.KERNEL
    return isinstance(source, _core.PrimFunc | _core.Schedule | IRModule | _core.Kernel)


def _is_from_pytorch(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source).lower().endswith(".pt2")
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.export.ExportedProgram | torch.nn.Module)


def split_inputs(
    inputs: Mapping[str, ArrayLike] | None, has_scalars: bool
) -> tuple[dict[str, ArrayLike], dict[str, str]]:
    """The arrays, and a kernel's scalars and sizes as text."""
    if not isinstance(inputs, Mapping | None):
        raise _core.Error("inputs must be a dict from names to arrays")
    given = dict(inputs or {})
    scalars = {
        name: str(int(value) if isinstance(value, numbers.Integral) else float(value))
        for name, value in given.items()
        if isinstance(value, numbers.Real) and has_scalars
    }
    return {name: value for name, value in given.items() if name not in scalars}, scalars


def open_source(
    source: object,
    *,
    threads: int | None = None,
    target: str = "cpu",
    shapes: Shapes | None = None,
    winograd: bool = True,
    ops: Ops | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    context: int | None = None,
) -> _core.Source:
    options = make_options(target, threads, shapes, winograd, ops, context)
    source = resolve(source)
    if is_kernel(source) and shapes:
        raise _core.Error("shapes= is for models. Write a kernel's sizes in its script")
    if is_kernel(source) and ops:
        raise _core.Error("ops= is for models")
    if isinstance(source, _core.PrimFunc | _core.Schedule | IRModule):
        return _core.open_kernel(source, {} if constants is None else constants, options)
    if constants is not None and is_kernel(source):
        raise _core.Error("constants= needs a PrimFunc. Read the file with parse")
    if constants is not None:
        raise _core.Error("constants= is for kernels. A model's constants are its initializers")
    if isinstance(source, str) and "@T.prim_func" in source:
        raise _core.Error("a string is a path here. Read a script's text with parse")
    if _is_from_pytorch(source):
        require_pytorch("A .pt2 file")
        from tilewright._torch.programs import open_program

        return open_program(source, options)
    if isinstance(source, str | os.PathLike):
        return _core.open_path(source, options)
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.open_onnx(bytes(source), {}, b"", options)
    if isinstance(source, _ModelProto):
        return _core.open_onnx(source.SerializeToString(), {}, b"", options)
    raise _core.Error(
        f"cannot compile a {type(source).__name__}: give a path, bytes or an onnx.ModelProto, "
        "a program of torch.export, or a PrimFunc or a Schedule"
    )
