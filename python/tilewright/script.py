"""TensorIR script inside Python: `from tilewright import script as T`, then `@T.prim_func`.

A kernel's body is parsed and never run. Python does evaluate its annotations, so every other name
in this module is a stand-in that only remembers how it was spelled.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from tilewright import _core
from tilewright._capture import parse_definition
from tilewright._modules import IRModule
from tilewright._spelling import Spelling

__all__ = ["ir_module", "macro", "prim_func"]

_Helper = TypeVar("_Helper", bound=Callable[..., object])

# TVM has these as modules of their own: `from tilewright.script import ir as I, tir as T`.
ir = tir = tirx = s_tir = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return Spelling(f"T.{name}")


def _callers_locals() -> Mapping[str, object]:
    """A name that only annotations use is in no closure, so it is looked up where the def is."""
    frame = inspect.currentframe()
    for _ in range(2):
        frame = frame.f_back if frame else None
    return dict(frame.f_locals) if frame else {}


@overload
def prim_func(function: Callable[..., object], /) -> _core.PrimFunc: ...
@overload
def prim_func(**options: object) -> Callable[[Callable[..., object]], _core.PrimFunc]: ...
def prim_func(function: Callable[..., object] | None = None, /, **options: object) -> object:
    """Turn a `def` into a `PrimFunc`, capturing the numbers, strings and tuples that it names.

    TVM's options, such as `s_tir=True`, are accepted and have no effect.
    """
    caller = _callers_locals()
    if function is None:
        return lambda later: parse_definition(later, caller)
    return parse_definition(function, caller)


def ir_module(members: type) -> IRModule:
    """Turn a class of kernels into an `IRModule`."""
    found = vars(members).items()
    return IRModule({name: func for name, func in found if isinstance(func, _core.PrimFunc)})


def macro(helper: _Helper) -> _Helper:
    """Mark a function that kernels call. Any plain `def` will do as well."""
    return helper


function, inline = prim_func, macro
