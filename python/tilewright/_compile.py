import os
from collections.abc import Mapping
from typing import overload

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._hub import resolve
from tilewright._modules import IRModule
from tilewright._sources import ModelSource, Ops, Shapes, is_kernel, open_source, split_inputs


def require_model_or_kernel(source: object) -> None:
    if isinstance(source, str | os.PathLike):
        kind = _core.kind_of(source)
        if kind == _core.SourceKind.LANGUAGE_MODEL:
            raise _core.Error(
                f"'{os.fsdecode(source)}' is named or marked as a GGUF file. "
                "Open it with LanguageModel"
            )
        if kind == _core.SourceKind.EXPORT:
            raise _core.Error(
                f"'{os.fsdecode(source)}' is a folder, not a regular file. For an export, use load"
            )


@overload
def compile(
    source: ModelSource,
    *,
    threads: int | None = None,
    target: str = "cpu",
    shapes: Shapes | None = None,
    winograd: bool = True,
    ops: Ops | None = None,
    tune: float = 0,
    tune_inputs: Mapping[str, ArrayLike] | None = None,
) -> _core.Model: ...
@overload
def compile(
    source: _core.PrimFunc | _core.Schedule | IRModule,
    *,
    threads: int | None = None,
    target: str = "cpu",
    constants: Mapping[str, ArrayLike] | None = None,
    tune: float = 0,
    tune_inputs: Mapping[str, ArrayLike] | None = None,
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
    tune: float = 0,
    tune_inputs: Mapping[str, ArrayLike] | None = None,
) -> _core.Model | _core.Kernel:
    """Compile a kernel, or an ONNX model given as a path, as bytes or as an `onnx.ModelProto`.

    A path that ends in ".py" is read as a kernel, and gives a `Kernel`. One of the form
    "hf://OWNER/NAME/FILE" is downloaded from the Hugging Face Hub, with its external data.

    `threads` defaults to all that are available. `shapes` fixes the shapes of inputs, by name,
    that the model leaves open; otherwise one compilation serves every size. `winograd=False`
    trades speed for memory in 3x3 convolutions. `ops` binds operators, named as in
    "my.domain::Op", to functions.

    Rules schedule a `PrimFunc`, unless it has parallel, vectorized or unrolled loops of its own.
    A `Schedule` is compiled as it is. Arrays in `constants` are packed now, and leave the
    kernel's signature.

    `tune` searches for that many seconds for faster kernels that give the same bits, and keeps them
    in the cache. It runs on `tune_inputs`, by name, and makes up those that are left out.
    """
    source = resolve(source)
    require_model_or_kernel(source)
    opened = open_source(
        source,
        threads=threads,
        target=target,
        shapes=shapes,
        winograd=winograd,
        ops=ops,
        constants=constants,
    )
    if tune:
        opened.tune(tune, *split_inputs(tune_inputs, is_kernel(source)))
    elif tune_inputs is not None:
        raise _core.Error("tune_inputs= needs tune=, a number of seconds")
    return opened.compile()
