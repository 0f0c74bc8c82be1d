"""A part of a graph that runs as one of our models."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from tilewright import _core
from tilewright._sources import make_options
from tilewright._torch.description import Description, type_of_number, value_of
from tilewright._torch.formulas import symbols_in
from tilewright._torch.layouts import Order, is_dense, order_of
from tilewright._torch.threads import pytorch_team

_MOST_VARIANTS = 8
_log = logging.getLogger("tilewright.torch")


@dataclass(frozen=True)
class Settings:
    target: str = "cpu"
    winograd: bool = True
    freeze: bool = False


@dataclass(frozen=True)
class _Gaps:
    """The strides of a tensor that is no dense array in any order. None is known only in a call."""

    strides: tuple[int | None, ...]


class Piece:
    """It is compiled when it is first called, for the layouts of its inputs and PyTorch's threads."""

    def __init__(
        self,
        inputs: Sequence[Node],
        nodes: Sequence[Node],
        outputs: dict[Node, Order],
        constants: dict[Node, torch.Tensor],
        frozen: set[Node],
        settings: Settings,
    ) -> None:
        self.__name__ = "tilewright"
        self._inputs, self._outputs, self._constants = inputs, outputs, constants
        self._nodes, self._settings = nodes, settings
        values = [*map(value_of, inputs)]
        self._numbers = [
            (at, type_of_number(x))
            for at, x in enumerate(values)
            if not isinstance(x, torch.Tensor)
        ]
        self._frozen = [
            at for at, node in enumerate(inputs) if node in frozen and not symbols_in(values[at])
        ]
        self._passed = [at for at in range(len(inputs)) if at not in self._frozen]
        self._open = {
            at for at, x in enumerate(values) if isinstance(x, torch.Tensor) and symbols_in(x)
        }
        # Guards vouch for the inputs of the graph, but nothing does for what PyTorch computes.
        self._unchecked = [
            (at, x.dtype)
            for at, x in enumerate(values)
            if isinstance(x, torch.Tensor) and inputs[at].op != "placeholder"
        ]
        self._shaped = self._open | {at for at, _ in self._unchecked}
        self._is_random = any(
            torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            and "attention" not in node.name
            for node in nodes
        )
        self._variants: dict[Any, tuple[_core.CallByAddress, Any]] = {}

    def __call__(self, *arguments: Any) -> list[torch.Tensor]:
        tensors = self._as_tensors(arguments)
        layouts = {
            at: self._layout_of(at, tensors[at])
            for at in self._passed
            if not tensors[at].is_contiguous()
        }
        frozen = [(tensors[at].data_ptr(), _version_of(tensors[at])) for at in self._frozen]
        key = (torch.get_num_threads(), *layouts.items(), *frozen)
        call, _ = self._variants.get(key) or self._compile(key, tensors, layouts)

        shapes: dict[int, Sequence[int]] = {}
        passed = [tensors[at] for at in self._passed] if self._frozen else tensors
        extras = []
        for at in self._shaped | {
            at for at, layout in layouts.items() if isinstance(layout, _Gaps)
        }:
            tensor, layout = tensors[at], layouts.get(at)
            shape: Sequence[int] = tensor.shape
            if isinstance(layout, _Gaps):
                shape = [
                    1 + sum((n - 1) * step for n, step in zip(shape, tensor.stride(), strict=True))
                ]
            elif layout:
                shape = [shape[axis] for axis in layout]
            shapes[self._passed.index(at) if self._frozen else at] = shape
        for at, layout in layouts.items():
            if isinstance(layout, _Gaps) and at in self._open:
                extras += [
                    torch.tensor(each) for each in (*tensors[at].shape, *tensors[at].stride())
                ]
        if self._is_random:
            extras.append(torch.empty((), dtype=torch.int64).random_())
        addresses = [tensor.data_ptr() for tensor in (*passed, *extras)]
        return [torch._C._from_dlpack(each) for each in call(addresses, shapes, pytorch_team())]

    def _as_tensors(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        tensors = list(arguments)
        for at, dtype in self._numbers:
            tensors[at] = torch.tensor(tensors[at], dtype=dtype, device="cpu")
        for at, dtype in self._unchecked:
            traced, tensor = value_of(self._inputs[at]), tensors[at]
            agree = all(
                symbols_in(a) or a == b for a, b in zip(traced.shape, tensor.shape, strict=False)
            )
            if tensor.dtype != dtype or tensor.dim() != traced.dim() or not agree:
                raise _core.Error(
                    f"'{self._inputs[at].name}' is {tensor.dtype} of shape {tuple(tensor.shape)}, "
                    f"but was traced as {dtype} of shape {tuple(traced.shape)}"
                )
        # Neither kind holds its values in memory as they are.
        return [x.clone() if x.is_neg() or x._is_zerotensor() else x for x in tensors]

    def _layout_of(self, at: int, tensor: torch.Tensor) -> Order | _Gaps:
        strides = tensor.stride()
        if tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last):
            return (0, 2, 3, 1)
        order = order_of(tensor)
        if is_dense(tensor.shape, strides, order):
            return order
        return _Gaps(tuple(None if at in self._open and step > 1 else step for step in strides))

    def _describe(
        self, tensors: list[torch.Tensor], layouts: dict[int, Order | _Gaps]
    ) -> Description:
        described = Description()
        extras = []
        for at in self._passed:
            node, layout = self._inputs[at], layouts.get(at)
            if not isinstance(layout, _Gaps):
                described.add_input(
                    node.name, value_of(node), **({"order": layout} if layout else {})
                )
                continue
            names = [f"{node.name}_stride_{axis}" for axis in range(len(layout.strides))]
            strides = [
                name if step is None else step
                for name, step in zip(names, layout.strides, strict=True)
            ]
            described.add_input(node.name, value_of(node), strides=strides)
            if at in self._open:
                extras += [*described.inputs[-1]["shape"], *names]
        for position, formula in enumerate(extras):
            number = {"type": "int64", "shape": [], "formula": formula, "is_size": True}
            described.inputs.append({"name": f"layout {position}", **number})
        if self._is_random:
            described.inputs.append(
                {"name": "the seed", "type": "int64", "shape": [], "seed": True}
            )
        kept = set(self._nodes)
        for node in self._nodes:
            described.add_node(node, kept)
        for node, order in self._outputs.items():
            described.add_output(f"{node.name} out", node, order=order)
        return described

    def _compile(
        self, key: Any, tensors: list[torch.Tensor], layouts: dict[int, Order | _Gaps]
    ) -> Any:
        described = self._describe(tensors, layouts)
        constants = {node.name: tensor for node, tensor in self._constants.items()}
        constants |= {self._inputs[at].name: tensors[at].detach() for at in self._frozen}
        for name, tensor in constants.items():
            described.add_constant(name, tensor)
        options = make_options(self._settings.target, key[0], None, self._settings.winograd)
        model = _core.open_fx(described.text(), constants, "", options).compile()
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("%s", model.explain())
        if len(self._variants) == _MOST_VARIANTS:
            self._variants.pop(next(iter(self._variants)))
        # The constants are held, so that no other tensor comes to lie at their addresses.
        variant = _core.CallByAddress(model, [*self._outputs.values()]), constants
        self._variants[key] = variant
        return variant


def _version_of(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)
