import os
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from tilewright import _core


@runtime_checkable
class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


Shapes = Mapping[str, Sequence[int]]


def _options(target: str, threads: int | None, shapes: Shapes | None) -> _core.Options:
    try:
        return _core.Options(target, threads, dict(shapes or {}))
    except (TypeError, ValueError):
        raise _core.Error(
            "target must be a string, threads a whole number, and shapes a dict from input names "
            f"to tuples of whole numbers, but they are {target!r}, {threads!r} and {shapes!r}"
        ) from None


def compile(
    source: str | os.PathLike[str] | bytes | _ModelProto,
    *,
    threads: int | None = None,
    target: str = "cpu",
    shapes: Shapes | None = None,
) -> _core.Model:
    """Compile an ONNX model, given as a path, as bytes or as an `onnx.ModelProto`.

    `threads` defaults to all that are available. `shapes` fixes the shapes of inputs, by name,
    that the model leaves open; otherwise one compilation serves every size.
    """
    options = _options(target, threads, shapes)
    if isinstance(source, str | os.PathLike):
        return _core.compile_onnx(os.fsencode(source), True, options)
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.compile_onnx(bytes(source), False, options)
    if isinstance(source, _ModelProto):
        return _core.compile_onnx(source.SerializeToString(), False, options)
    raise _core.Error(
        f"cannot compile a {type(source).__name__}: give a path, bytes or an onnx.ModelProto"
    )
