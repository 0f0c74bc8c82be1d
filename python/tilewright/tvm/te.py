"""TVM's tensor expressions, which write a kernel's script from formulas."""

import builtins
import inspect
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import tilewright as tw
from tilewright import script
from tilewright._spelling import Spelling

Size = int | Spelling
_numbers = itertools.count()


class _Term(Spelling):
    """A name in the script. It is marked, since a kernel may have several of one name."""

    def __init__(self, name: str) -> None:
        self.name = re.sub(r"\W|^(?=\d)", "_", name)
        super().__init__(f"{self.name}__{next(_numbers)}")


class _Axis(_Term):
    def __init__(self, name: str, begin: Size, end: Size) -> None:
        super().__init__(name)
        self.bounds = f"{begin}, {end}"


@dataclass
class _Reduction:
    term: object
    axes: list[_Axis]
    step: str
    start: str


class Tensor(_Term):
    def __init__(self, name: str, shape: Sequence[Size] | Size, dtype: str) -> None:
        super().__init__(name)
        self.shape = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        self.dtype = dtype
        self.nest: list[str] = []
        self.sources: list[Tensor] = []

    def __getitem__(self, indices: object) -> Spelling:
        _being_read.append(self)
        return Spelling(f"{self}[{indices!r}]")

    def __call__(self, *indices: object, **_: object) -> Spelling:
        return self[indices]


# The tensors that the formula which is being called has read.
_being_read: list[Tensor] = []


def var(name: str = "n", dtype: str = "int32") -> Spelling:
    return _Term(name)


def placeholder(
    shape: Sequence[Size] | Size, dtype: str = "float32", name: str = "placeholder"
) -> Tensor:
    return Tensor(name, shape, dtype)


def reduce_axis(dom: tuple[Size, Size], name: str = "k") -> _Axis:
    return _Axis(name, *dom)


def _reduce(step: str, start: str, *terms: object, axis: _Axis | list[_Axis] | None = None) -> Any:
    if axis is None:
        return Spelling(step.format(*terms))
    return _Reduction(terms[0], list(axis) if isinstance(axis, Sequence) else [axis], step, start)


sum = partial(_reduce, "{} + {}", "T.{}(0)")
max = partial(_reduce, "T.max({}, {})", 'T.min_value("{}")')
min = partial(_reduce, "T.min({}, {})", 'T.max_value("{}")')


def __getattr__(name: str) -> Any:
    """`te.exp`, `te.if_then_else` and the other functions of the script."""
    return getattr(script, name)


def compute(
    shape: Sequence[Size] | Size,
    fcompute: Callable[..., object],
    name: str = "compute",
    dtype: str | None = None,
) -> Tensor:
    """Unless `dtype` is given, the result has the type of the first tensor that is read."""
    result = Tensor(name, shape, "float32")
    names = list(inspect.signature(fcompute).parameters)
    if len(names) != len(result.shape):
        names = ["i"] * len(result.shape)
    spatial = [_Axis(own, 0, extent) for own, extent in zip(names, result.shape, strict=True)]
    _being_read.clear()
    value = fcompute(*spatial)
    result.sources = list(_being_read)
    result.dtype = dtype or next((source.dtype for source in result.sources), "float32")
    element = result[tuple(spatial)]
    reducing = value.axes if isinstance(value, _Reduction) else []
    axes = spatial + reducing
    body = [
        f"{axis} = T.axis.{'R' if axis in reducing else 'S'}(({axis.bounds}), {axis}_loop)"
        for axis in axes
    ]
    if isinstance(value, _Reduction):
        body += [f"with T.init(): {element} = {value.start.format(result.dtype)}"]
        value = value.step.format(element, value.term)
    heads = [f"for {axis}_loop in range({axis.bounds}):" for axis in axes]
    heads += [f"with T.block({name!r}):"]
    result.nest = ["    " * depth + head for depth, head in enumerate(heads)]
    result.nest += ["    " * len(heads) + line for line in [*body, f"{element} = {value}"]]
    return result


def _in_order(tensors: Sequence[Tensor], found: dict[str, Tensor]) -> list[Tensor]:
    for tensor in tensors:
        if str(tensor) not in found:
            _in_order(tensor.sources, found)
            found[str(tensor)] = tensor
    return list(found.values())


def _without_marks(text: str) -> str:
    """Only names that would otherwise meet keep a number."""
    marked = dict.fromkeys(re.findall(r"\b(\w+?)(__\d+)", text))
    plain: dict[str, str] = {}
    for name, mark in marked:
        taken = builtins.sum(other == name for other, _ in itertools.islice(marked, len(plain)))
        plain[name + mark] = f"{name}_{taken}" if taken or name == "T" else name
    return re.sub(r"\b\w+?__\d+", lambda match: plain[match[0]], text)


def create_prim_func(tensors: Sequence[Tensor]) -> tw.PrimFunc:
    """A kernel whose parameters are these tensors."""
    stages = _in_order(tensors, {})
    shapes = " ".join(str(tensor.shape) for tensor in stages)
    lines = [f"{size} = T.int32()" for size in dict.fromkeys(re.findall(r"\w+__\d+", shapes))]
    for tensor in stages:
        maker = f"match_buffer({tensor}_handle, " if tensor in tensors else "alloc_buffer("
        lines += [f"{tensor} = T.{maker}{tensor.shape}, {tensor.dtype!r})"]
        if not tensor.nest and tensor not in tensors:
            raise tw.Error(f"the placeholder '{tensor.name}' is read, but is not in the list")
    lines += [line for tensor in stages for line in tensor.nest]
    head = f"def main({', '.join(f'{tensor}_handle: T.handle' for tensor in tensors)}):"
    return tw.parse(_without_marks("\n    ".join([f"@T.prim_func\n{head}", *lines])))
