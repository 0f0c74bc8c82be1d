"""A part of a graph that runs as one of our models."""

import ctypes
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from tilewright import _core
from tilewright._sources import make_options
from tilewright._torch.description import Description, is_random, type_of_number, value_of
from tilewright._torch.formulas import symbols_in
from tilewright._torch.layouts import (
    Gaps,
    Layout,
    Order,
    layout_of,
    overlaps_another,
    shape_in_memory,
    span_of,
)
from tilewright._torch.threads import pytorch_team

_MOST_VARIANTS = 8
_WATCHED_BYTES = 64
_log = logging.getLogger("tilewright.torch")


@dataclass(frozen=True)
class Settings:
    target: str = "cpu"
    winograd: bool = True
    freeze: bool = False


@dataclass
class Subgraph:
    """`inputs` are passed in each call, and the `frozen` ones after them."""

    nodes: list[Node]
    inputs: list[Node]
    frozen: list[Node]
    constants: dict[Node, torch.Tensor]
    outputs: dict[Node, Order] = field(default_factory=dict)


class Piece:
    """A first call compiles it, for the layouts of its inputs and for PyTorch's threads."""

    def __init__(self, graph: Subgraph, settings: Settings) -> None:
        self.__name__ = "tilewright"
        self._graph, self._settings = graph, settings
        values = dict(enumerate(map(value_of, graph.inputs)))
        tensors = {at: x for at, x in values.items() if isinstance(x, torch.Tensor)}
        self._numbers = {at: type_of_number(x) for at, x in values.items() if at not in tensors}
        self._open = {at for at, x in tensors.items() if symbols_in(x)}
        # Guards vouch for the graph's inputs, but nothing does for what PyTorch computes.
        self._unchecked = {at for at in tensors if graph.inputs[at].op != "placeholder"}
        self._overwritten = {
            graph.inputs.index(node.args[0]): node for node in graph.nodes if is_mutation(node)
        }
        self._is_random = any(map(is_random, graph.nodes))
        self._variants: dict[Any, tuple[_core.CallByAddress, Any]] = {}

    def __call__(self, *arguments: Any) -> list[torch.Tensor]:
        tensors = self._as_tensors(arguments)
        frozen = arguments[len(tensors) :]
        # No guard says that inputs which lay apart when they were traced still do.
        if self._overwritten and overlaps_another(tensors, self._overwritten):
            tensors = [x.clone() if at in self._overwritten else x for at, x in enumerate(tensors)]
        layouts = {
            at: layout_of(x, at in self._open)
            for at, x in enumerate(tensors)
            if not x.is_contiguous()
        }
        for at in self._overwritten.keys() & layouts:
            if isinstance(layouts[at], Gaps):
                tensors[at] = tensors[at].contiguous()
                del layouts[at]
        key = (torch.get_num_threads(), *layouts.items(), *map(_state_of, frozen))
        call, _ = self._variants.get(key) or self._compile(key, layouts, frozen)

        shapes = {
            at: shape_in_memory(tensors[at], layouts.get(at)) for at in self._open | self._unchecked
        }
        for at in self._open_with_gaps(layouts):
            tensors += [
                torch.tensor(n, device="cpu") for n in (*tensors[at].shape, *tensors[at].stride())
            ]
        if self._is_random:
            tensors.append(torch.empty((), dtype=torch.int64, device="cpu").random_())
        capsules = call([each.data_ptr() for each in tensors], shapes, pytorch_team())
        for at in self._overwritten:
            if tensors[at] is not arguments[at]:
                arguments[at].copy_(tensors[at])
        return [torch._C._from_dlpack(each) for each in capsules]

    def _as_tensors(self, arguments: Sequence[Any]) -> list[Any]:
        tensors = list(arguments[: len(self._graph.inputs)])
        for at, dtype in self._numbers.items():
            tensors[at] = torch.tensor(tensors[at], dtype=dtype, device="cpu")
        for at in self._unchecked:
            _require_as_traced(tensors[at], self._graph.inputs[at])
        # Neither kind holds its values in memory as they are.
        return [x.clone() if x.is_neg() or x._is_zerotensor() else x for x in tensors]

    def _open_with_gaps(self, layouts: dict[int, Layout]) -> list[int]:
        """The inputs whose extents and strides are passed as numbers."""
        return [
            at for at, layout in layouts.items() if at in self._open and isinstance(layout, Gaps)
        ]

    def _describe(self, layouts: dict[int, Layout]) -> Description:
        described = Description()
        numbers = []
        for at, node in enumerate(self._graph.inputs):
            layout = layouts.get(at)
            if isinstance(layout, Gaps):
                names = [f"{node.name} stride {axis}" for axis in range(len(layout.strides))]
                strides = [
                    names[axis] if step is None else step
                    for axis, step in enumerate(layout.strides)
                ]
                described.add_input(node.name, value_of(node), strides=strides)
                numbers += [*described.inputs[-1]["shape"], *names] if at in self._open else []
            else:
                described.add_input(node.name, value_of(node), **_order_field(layout))
        for formula in numbers:
            described.add_whole_number(formula=formula, is_size=True)
        if self._is_random:
            described.add_whole_number(seed=True)
        kept = set(self._graph.nodes)
        for node in self._graph.nodes:
            described.add_node(node, kept)
        for node, order in self._graph.outputs.items():
            described.add_output(f"{node.name} out", node, order=order)
        for at, node in self._overwritten.items():
            described.add_output(
                node.name, node, overwrites=node.args[0].name, **_order_field(layouts.get(at))
            )
        return described

    def _compile(self, key: Any, layouts: dict[int, Layout], frozen: Sequence[Any]) -> Any:
        described = self._describe(layouts)
        given = self._graph.constants | dict(zip(self._graph.frozen, frozen, strict=True))
        constants = {node.name: tensor.detach() for node, tensor in given.items()}
        for name, tensor in constants.items():
            described.add_constant(name, tensor)
        options = make_options(self._settings.target, key[0], None, self._settings.winograd)
        model = _core.open_fx(described.text(), constants, "", options).compile()
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("%s", model.explain())
        # One for parameters that have changed since will not be called again.
        addresses = [each.data_ptr() for each in frozen]
        for old, (_, held) in [*self._variants.items()]:
            if (
                frozen
                and [each.data_ptr() for each in held] == addresses
                and old[-len(frozen) :] != key[-len(frozen) :]
            ):
                del self._variants[old]
        if len(self._variants) == _MOST_VARIANTS:
            self._variants.pop(next(iter(self._variants)))
        # The frozen tensors are held, so that no others come to lie at their addresses.
        variant = (
            _core.CallByAddress(model, [*self._graph.outputs.values()]),
            [each.detach() for each in frozen],
        )
        self._variants[key] = variant
        return variant


def is_mutation(node: Node) -> bool:
    """A functional graph ends with these, for the inputs that the function changes."""
    return bool(node.target is torch.ops.aten.copy_.default)


def _order_field(layout: Any) -> dict[str, Any]:
    return {"order": layout} if layout else {}


def _state_of(tensor: torch.Tensor) -> tuple[int, int, bytes]:
    """With its first bytes, since a fused optimiser and BatchNorm do not count their updates."""
    start, size = tensor.data_ptr(), min(span_of(tensor) * tensor.itemsize, _WATCHED_BYTES)
    return start, 0 if tensor.is_inference() else tensor._version, ctypes.string_at(start, size)


def _require_as_traced(tensor: torch.Tensor, node: Node) -> None:
    traced = value_of(node)
    agree = all(symbols_in(a) or a == b for a, b in zip(traced.shape, tensor.shape, strict=False))
    if tensor.dtype != traced.dtype or tensor.dim() != traced.dim() or not agree:
        raise _core.Error(
            f"'{node.name}' is {tensor.dtype} of shape {tuple(tensor.shape)}, "
            f"but was traced as {traced.dtype} of shape {tuple(traced.shape)}"
        )
