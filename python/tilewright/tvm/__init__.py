"""The names that TVM's TensorIR tutorials use: `from tilewright import tvm`.

As in TVM, a module is built with just the schedule that it has. `tilewright.compile` adds one.
"""

import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tilewright as tw
from tilewright import IRModule, script
from tilewright.tvm import te

__all__ = [
    "IRModule",
    "build",
    "compile",
    "cpu",
    "cuda",
    "ir",
    "nd",
    "runtime",
    "s_tir",
    "script",
    "target",
    "te",
    "testing",
    "tir",
    "tirx",
]


class _Tensor(np.ndarray[Any, Any]):
    def numpy(self) -> NDArray[Any]:
        return np.array(self)


def _tensor(values: ArrayLike, device: str = "cpu") -> _Tensor:
    return np.array(values, order="C").view(_Tensor)


def _empty(shape: tuple[int, ...], dtype: str = "float32", device: str = "cpu") -> _Tensor:
    return _tensor(np.zeros(shape, dtype))


@dataclass
class _Times:
    """In seconds for each call."""

    results: list[float]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.results)

    def __str__(self) -> str:
        return f"{self.mean * 1e3:.4f} ms for each call"


class _Library:
    def __init__(self, kernels: dict[str, tw.Kernel]) -> None:
        self._kernels = kernels

    def __getitem__(self, name: str) -> tw.Kernel:
        if name == "main" and len(self._kernels) == 1:
            return next(iter(self._kernels.values()))
        if name not in self._kernels:
            raise tw.Error(f"there is no function '{name}' among ({', '.join(self._kernels)})")
        return self._kernels[name]

    def __call__(self, *arguments: object) -> None:
        self["main"](*arguments)

    def time_evaluator(
        self, name: str, device: str = "cpu", number: int = 10, repeat: int = 1
    ) -> Callable[..., _Times]:
        def measure(*arguments: object) -> _Times:
            call = partial(self[name], *arguments)
            call()
            return _Times(
                [each / number for each in timeit.repeat(call, number=number, repeat=repeat)]
            )

        return measure


def cpu(index: int = 0) -> str:
    return "cpu"


def cuda(index: int = 0) -> str:
    """Arrays stay on the host, and each call copies them."""
    return "cuda"


def build(module: IRModule | tw.PrimFunc, target: str = "llvm") -> _Library:
    functions = module if isinstance(module, IRModule) else {module.name: module}
    own = "cpu" if target.startswith("llvm") else target
    return _Library({name: tw.compile(tw.Schedule(f), target=own) for name, f in functions.items()})


def _assert_structural_equal(a: IRModule | tw.PrimFunc, b: IRModule | tw.PrimFunc) -> None:
    if not tw.structural_equal(a, b):
        raise ValueError(f"these differ:\n{a}\n{b}")


compile = build
ir = SimpleNamespace(
    IRModule=IRModule,
    structural_equal=tw.structural_equal,
    assert_structural_equal=_assert_structural_equal,
)
target = SimpleNamespace(Target=str)
testing = SimpleNamespace(assert_allclose=np.testing.assert_allclose)
runtime = SimpleNamespace(tensor=_tensor, empty=_empty, Module=_Library, Tensor=_Tensor)
nd = SimpleNamespace(array=_tensor, empty=_empty, NDArray=_Tensor)
tir = tirx = s_tir = SimpleNamespace(Schedule=tw.Schedule, PrimFunc=tw.PrimFunc, build=build)
