"""What pickles call. A model is pickled as its source, and compiled again where it is loaded.

Stored pickles name these functions, so none may change. A new layout gets a new number.
"""

import os
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._compile import compile
from tilewright._kernels import parse
from tilewright._language import LanguageModel
from tilewright._sources import Ops, Shapes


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
    return model_2(model, external, name, target, threads, shapes, winograd, ops, {})


def model_2(
    model: bytes,
    external: dict[bytes, bytes],
    name: bytes,
    target: str,
    threads: int | None,
    shapes: Shapes,
    winograd: bool,
    ops: Ops,
    initializers: Mapping[str, ArrayLike],
) -> _core.Model:
    options = _core.Options(target, threads, shapes, winograd, ops)
    source = _core.open_onnx(model, external, name, options)
    if initializers:
        source = source.with_initializers(initializers)
    compiled: _core.Model = source.compile()
    return compiled


def graph_1(
    text: str,
    constants: Mapping[str, ArrayLike],
    name: str,
    target: str,
    threads: int | None,
    shapes: Shapes,
    winograd: bool,
) -> _core.Model:
    options = _core.Options(target, threads, shapes, winograd, {})
    compiled: _core.Model = _core.open_fx(text, constants, name, options).compile()
    return compiled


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


def language_model_1(
    path: bytes, target: str, threads: int | None, context: int | None
) -> LanguageModel:
    return language_model_3(path, target, threads, context, {})


def language_model_2(
    path: bytes,
    target: str,
    threads: int | None,
    context: int | None,
    chat_template: str | None,
    draft: bytes | None,
    cache_bytes: int | None,
    quantize: str | None = None,
) -> LanguageModel:
    settings = {"chat_template": chat_template, "draft": draft, "cache_bytes": cache_bytes}
    return language_model_3(path, target, threads, context, settings | {"quantize": quantize})


def language_model_3(
    path: bytes, target: str, threads: int | None, context: int | None, settings: dict[str, Any]
) -> LanguageModel:
    return LanguageModel(
        os.fsdecode(path), threads=threads, target=target, context=context, **settings
    )
