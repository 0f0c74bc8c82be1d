import os
from collections.abc import Mapping, Sequence
from typing import Protocol, overload, runtime_checkable

from numpy.typing import ArrayLike

from tilewright import _core


@runtime_checkable
class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


ModelSource = str | os.PathLike[str] | bytes | _ModelProto
Shapes = Mapping[str, Sequence[int]]
Ops = Mapping[str, _core.PrimFunc]


def _options(
    target: str,
    threads: int | None,
    shapes: Shapes | None,
    winograd: bool = True,
    ops: Ops | None = None,
) -> _core.Options:
    ops = {} if ops is None else ops
    if not isinstance(ops, Mapping) or not all(
        isinstance(name, str) and isinstance(func, _core.PrimFunc) for name, func in ops.items()
    ):
        raise _core.Error('ops must be a dict from names such as "my.domain::Op" to PrimFuncs')
    try:
        return _core.Options(target, threads, dict(shapes or {}), bool(winograd), dict(ops))
    except (TypeError, ValueError):
        raise _core.Error(
            "target must be a string, threads a whole number, and shapes a dict from input names "
            f"to tuples of whole numbers, but they are {target!r}, {threads!r} and {shapes!r}"
        ) from None


@overload
def compile(
    source: ModelSource,
    *,
    threads: int | None = None,
    target: str = "cpu",
    shapes: Shapes | None = None,
    winograd: bool = True,
    ops: Ops | None = None,
) -> _core.Model: ...
@overload
def compile(
    source: _core.PrimFunc | _core.Schedule,
    *,
    threads: int | None = None,
    target: str = "cpu",
    constants: Mapping[str, ArrayLike] | None = None,
) -> _core.Kernel: ...
def compile(
    source: object,
    *,
    threads: int | None = None,
    target: str = "cpu",
    shapes: Shapes | None = None,
    winograd: bool = True,
    ops: Ops | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
) -> _core.Model | _core.Kernel:
    """Compile a kernel, or an ONNX model given as a path, as bytes or as an `onnx.ModelProto`.

    `threads` defaults to all that are available. `shapes` fixes the shapes of inputs, by name,
    that the model leaves open; otherwise one compilation serves every size. `winograd=False`
    trades speed for memory in 3x3 convolutions. `ops` binds operators, named as in
    "my.domain::Op", to functions.

    Rules schedule a `PrimFunc`, unless it has parallel, vectorized or unrolled loops of its own.
    A `Schedule` is compiled as it is. Arrays in `constants` are packed now, and leave the
    kernel's signature.
    """
    options = _options(target, threads, shapes, winograd, ops)
    if isinstance(source, _core.PrimFunc | _core.Schedule):
        if shapes:
            raise _core.Error("shapes= is for models. Write a kernel's sizes in its script")
        if ops:
            raise _core.Error("ops= is for models")
        return _core.compile_kernel(source, options, {} if constants is None else constants)
    if constants is not None:
        raise _core.Error("constants= is for kernels. A model's constants are its initializers")
    if isinstance(source, str | os.PathLike):
        if os.fsdecode(source).endswith(".gguf"):
            raise _core.Error("a GGUF file is a language model. Open it with LanguageModel")
        return _core.compile_onnx_file(os.fsencode(source), options)
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.compile_onnx_bytes(bytes(source), {}, b"", options)
    if isinstance(source, _ModelProto):
        return _core.compile_onnx_bytes(source.SerializeToString(), {}, b"", options)
    raise _core.Error(
        f"cannot compile a {type(source).__name__}: give a path, bytes or an onnx.ModelProto, "
        "or a PrimFunc or a Schedule"
    )
