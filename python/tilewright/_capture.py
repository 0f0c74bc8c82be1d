"""A kernel's `def` as text for the parser, with the constants and helpers that it names."""

import inspect
import keyword
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from tilewright import _core
from tilewright._spelling import Spelling

Function = Callable[..., object]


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


def _read(function: Function, caller: Mapping[str, object]) -> tuple[str, int, dict[str, object]]:
    """Its source, the line at which that starts, and the names that it mentions."""
    try:
        lines, first_line = inspect.getsourcelines(function)
        scope = {**function.__globals__, **caller, **inspect.getclosurevars(function).nonlocals}
    except (OSError, TypeError, AttributeError, ValueError) as error:
        raise _core.Error(
            f"cannot read the source of {function!r} ({error}). Give its text to tw.parse"
        ) from None
    source = "".join(lines)
    return source, first_line, dict(_mentioned(source, scope))


class _Capture:
    def __init__(self, kernel: Function) -> None:
        self.kernel = kernel
        self.constants: dict[str, object] = {}
        self.symbols: dict[str, str] = {}
        self.helpers: dict[str, tuple[int, str]] = {}

    def take(self, source: str, mentioned: Mapping[str, object]) -> None:
        for name, value in mentioned.items():
            if isinstance(value, Spelling | TypeVar) and "." not in name:
                spelled = f"TypeVar({name!r})" if isinstance(value, TypeVar) else value
                self.symbols[name] = f"{name} = {spelled}\n"
            elif (constant := _constant(value)) is not None:
                if repr(self.constants.setdefault(name, constant)) != repr(constant):
                    raise _core.Error(f"the kernel and its helpers have two values for '{name}'")
            elif inspect.isfunction(value) and self._is_new_helper(name, value, source):
                text, first_line, inner = _read(value, {})
                text = re.sub(r"\bdef \w+", f"def {name}", textwrap.dedent(text), count=1)
                self.helpers[name] = first_line, text
                self.take(text, inner)

    def _is_new_helper(self, name: str, value: Function, source: str) -> bool:
        is_called = re.search(rf"(?<![\w.@])(?<!def ){re.escape(name)}\(", source)
        is_plain = "." not in name and value.__name__ != "<lambda>"
        return bool(is_called) and is_plain and name not in {self.kernel.__name__, *self.helpers}


def parse_definition(function: Function, caller: Mapping[str, object]) -> _core.PrimFunc:
    source, first_line, mentioned = _read(function, caller)
    capture = _Capture(function)
    capture.take(source, mentioned)
    if source[0].isspace():
        # This keeps the indentation, and so the columns in error messages.
        source, first_line = "class _:\n" + source, first_line - 1
    # Each part goes to its own line if that is free, so that errors give the right one.
    text, next_line = "".join(capture.symbols.values()), 0
    for line, part in sorted([*capture.helpers.values(), (first_line, source)]):
        text += "\n" * (line - next_line) + part.rstrip("\n") + "\n"
        next_line = max(line, next_line) + len(part.splitlines())
    return _core.parse(
        text.encode(errors="replace"),
        function.__code__.co_filename.encode(errors="replace"),
        -len(capture.symbols),
        function.__name__,
        capture.constants,
    )
