"""TensorIR script inside Python: `from tilewright import script as T`, then `@T.prim_func`.

A kernel's body is parsed and never run. Python does evaluate its annotations, so every other name
in this module is a stand-in that only remembers how it was spelled.
"""

import inspect
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, overload

import numpy as np

from tilewright import _core

__all__ = ["prim_func"]


def _operator(pattern: str) -> Callable[..., "_Spelling"]:
    return lambda *operands: _Spelling(pattern.format(*map(repr, operands)))


class _Spelling:
    """An expression such as `T.Buffer((n,), "float32")`, kept as text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __call__(self, *args: object, **kwargs: object) -> "_Spelling":
        spelled = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        return _Spelling(f"{self}({', '.join(spelled)})")

    # Without this, Python would iterate through __getitem__ for ever.
    __iter__ = None
    __getitem__ = _operator("{}[{}]")
    __neg__ = _operator("(-{})")
    __add__, __radd__ = _operator("({} + {})"), _operator("({1} + {0})")
    __sub__, __rsub__ = _operator("({} - {})"), _operator("({1} - {0})")
    __mul__, __rmul__ = _operator("({} * {})"), _operator("({1} * {0})")
    __mod__, __rmod__ = _operator("({} % {})"), _operator("({1} % {0})")
    __floordiv__, __rfloordiv__ = _operator("({} // {})"), _operator("({1} // {0})")


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Spelling(f"T.{name}")


def _constant(value: object) -> object:
    """The value as the parser takes it, or None if it is no constant."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, tuple | list):
        items = [_constant(item) for item in value]
        return None if None in items else items
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else None
    return value if isinstance(value, float | str) else None


def _mentioned(source: str, scope: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Each name in the source, plain or dotted, that has a value outside."""
    for dotted in dict.fromkeys(re.findall(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*", source)):
        name, *attributes = dotted.split(".")
        if keyword.iskeyword(name) or name not in scope:
            continue
        value = scope[name]
        yield name, value
        for attribute in attributes:
            name, value = f"{name}.{attribute}", getattr(value, attribute, None)
            yield name, value


def _parse(function: Callable[..., object], caller: Mapping[str, object]) -> _core.PrimFunc:
    try:
        lines, first_line = inspect.getsourcelines(function)
        scope = {**function.__globals__, **caller, **inspect.getclosurevars(function).nonlocals}
    except (OSError, TypeError, AttributeError, ValueError) as error:
        raise _core.Error(
            f"cannot read the source of {function!r} ({error}). Give its text to tw.parse"
        ) from None
    source = "".join(lines)
    constants, header = {}, []
    for name, value in dict(_mentioned(source, scope)).items():
        if isinstance(value, _Spelling | TypeVar) and "." not in name:
            spelled = f"TypeVar({name!r})" if isinstance(value, TypeVar) else value
            header.append(f"{name} = {spelled}\n")
        elif (constant := _constant(value)) is not None:
            constants[name] = constant
    if source[0].isspace():
        # This keeps the indentation, and so the columns in error messages.
        header.append("class _:\n")
    text, file = "".join(header) + source, function.__code__.co_filename
    return _core.parse(
        text.encode(errors="replace"),
        file.encode(errors="replace"),
        first_line - len(header),
        function.__name__,
        constants,
    )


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
    return _parse(function, caller) if function is not None else lambda f: _parse(f, caller)
