"""Kernels as PyTorch's operators."""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from tilewright import _core
from tilewright._sources import open_source
from tilewright._torch.threads import pytorch_team

_GRADIENT = "grad_"
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


class _Parameter(NamedTuple):
    name: str
    type: str
    shape: list[Any] | None
    is_output: bool

    def example(self) -> Any:
        if self.shape is None:
            return 1
        return torch.empty([1] * len(self.shape), dtype=getattr(torch, self.type))

    def declaration(self) -> str:
        if self.shape is not None:
            return f"Tensor {self.name}"
        kind = "bool" if self.type == "bool" else "float" if "float" in self.type else "SymInt"
        return f"{kind} {self.name}"


class _Kernel:
    """Allocates its outputs. It is compiled for each number of threads that PyTorch is given."""

    def __init__(self, source: Any) -> None:
        if not isinstance(source, _core.PrimFunc | _core.Schedule):
            raise _core.Error(
                f"a kernel is a PrimFunc or a Schedule, not a {type(source).__name__}"
            )
        self._source = source
        self._compiled: dict[int, Any] = {}
        self.name = (source if isinstance(source, _core.PrimFunc) else source.func).name
        self.parameters = [
            _Parameter(*each) for each in _core.describe_parameters(self._for_threads())
        ]
        self.inputs = [each for each in self.parameters if not each.is_output]
        self.outputs = [each for each in self.parameters if each.is_output]
        if not self.outputs:
            raise _core.Error(f"'{self.name}' writes no array, so an operator would return nothing")
        sizes = self._sizes([each.example() for each in self.inputs])
        for output in self.outputs:
            for extent in output.shape or ():
                self._evaluate(extent, sizes)

    def _for_threads(self) -> Any:
        threads = torch.get_num_threads()
        if threads not in self._compiled:
            self._compiled[threads] = open_source(self._source, threads=threads).compile()
        return self._compiled[threads]

    def _sizes(self, arguments: Any) -> dict[str, Any]:
        sizes = {}
        for declared, given in zip(self.inputs, arguments, strict=True):
            if declared.shape is None:
                sizes[declared.name] = given
            elif given.dim() != len(declared.shape):
                raise _core.Error(
                    f"'{declared.name}' must have {len(declared.shape)} dimensions, "
                    f"but has shape {tuple(given.shape)}"
                )
            elif given.dtype != getattr(torch, declared.type):
                raise _core.Error(
                    f"'{declared.name}' must be torch.{declared.type}, but is {given.dtype}"
                )
            else:
                sizes |= {
                    name: n
                    for name, n in zip(declared.shape, given.shape, strict=True)
                    if isinstance(name, str)
                }
        return sizes

    def _evaluate(self, formula: Any, sizes: dict[str, Any]) -> Any:
        match formula:
            case str(name) if name in sizes:
                return sizes[name]
            case str(name):
                raise _core.Error(
                    f"an output of '{self.name}' has the size '{name}', which is neither a scalar "
                    "parameter nor an extent of an input"
                )
            case [name, first, second] if name.lower() in _ARITHMETIC:
                return _ARITHMETIC[name.lower()](
                    self._evaluate(first, sizes), self._evaluate(second, sizes)
                )
            case [name, *_]:
                raise _core.Error(f"the shape of an output of '{self.name}' cannot use {name}")
        return formula

    def allocate(self, *arguments: Any) -> Any:
        sizes = self._sizes(arguments)
        # Zeros, since a kernel may add to an output, or write only a part.
        results = tuple(
            torch.zeros(
                [self._evaluate(n, sizes) for n in each.shape or ()],
                dtype=getattr(torch, each.type),
                device="cpu",
            )
            for each in self.outputs
        )
        return results if len(results) > 1 else results[0]

    def run(self, *arguments: Any) -> Any:
        results = self.allocate(*arguments)
        given = [x.detach() if isinstance(x, torch.Tensor) else x for x in arguments]
        named = zip(
            (each.name for each in self.inputs + self.outputs),
            (*given, *_as_tuple(results)),
            strict=True,
        )
        _core.run_on_team(pytorch_team(), partial(self._for_threads(), **dict(named)))
        return results

    def register(self, name: str) -> Any:
        returned = ", ".join("Tensor" for _ in self.outputs)
        schema = f"({', '.join(each.declaration() for each in self.inputs)}) -> ({returned})"
        defined = torch.library.custom_op(
            f"tilewright::{name}", self.run, mutates_args=(), schema=schema, device_types="cpu"
        )
        defined.register_fake(self.allocate)
        return defined


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _add_gradient(defined: Any, forward: _Kernel, backward: _Kernel, name: str) -> None:
    inputs, outputs = (
        [each.name for each in forward.inputs],
        [each.name for each in forward.outputs],
    )
    gradients = [_GRADIENT + each for each in outputs]
    for parameters, verb, allowed in [
        (backward.inputs, "read", inputs + outputs + gradients),
        (
            backward.outputs,
            "write",
            [_GRADIENT + each.name for each in forward.inputs if each.shape is not None],
        ),
    ]:
        for each in parameters:
            if each.name not in allowed:
                raise _core.Error(
                    f"the backward kernel cannot {verb} '{each.name}'. "
                    f"It may {verb}: {', '.join(allowed)}"
                )
    reverse = backward.register(f"{name}_backward")
    read = [each.name for each in backward.inputs]

    def save(ctx: Any, inputs: Any, output: Any) -> None:
        given = zip(
            (each.name for each in forward.inputs + forward.outputs),
            (*inputs, *_as_tuple(output)),
            strict=True,
        )
        needed = {key: value for key, value in given if key in read}
        ctx.numbers = {key: x for key, x in needed.items() if not isinstance(x, torch.Tensor)}
        ctx.names = [key for key in needed if key not in ctx.numbers]
        ctx.save_for_backward(*(needed[key] for key in ctx.names))

    def differentiate(ctx: Any, *given: Any) -> Any:
        known = (
            dict(zip(ctx.names + gradients, (*ctx.saved_tensors, *given), strict=True))
            | ctx.numbers
        )
        results = _as_tuple(reverse(*(known[key] for key in read)))
        found = dict(zip((each.name for each in backward.outputs), results, strict=True))
        for key, is_needed in zip(inputs, ctx.needs_input_grad, strict=True):
            if is_needed and _GRADIENT + key not in found:
                raise _core.Error(
                    f"'{key}' needs a gradient, "
                    f"but the backward kernel writes no '{_GRADIENT}{key}'"
                )
        return tuple(found.get(_GRADIENT + key) for key in inputs)

    defined.register_autograd(differentiate, setup_context=save)


_taken_names: set[str] = set()


def define_operator(kernel: Any, backward: Any, name: str | None) -> Callable[..., Any]:
    forward = _Kernel(kernel)
    if name is None:
        # Many kernels are called "main", and one must not replace another.
        name = forward.name
        while name in _taken_names:
            name = f"{forward.name}_{len(_taken_names)}" if name == forward.name else f"{name}_"
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
        raise _core.Error(
            f"an operator's name is made of letters, digits and underscores, not {name!r}"
        )
    _taken_names.update((name, f"{name}_backward"))
    defined: Callable[..., Any] = forward.register(name)
    if backward is not None:
        _add_gradient(defined, forward, _Kernel(backward), name)
    return defined
