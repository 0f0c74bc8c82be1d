"""How tensors lie in memory. An order lists the axes from the outermost in."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tilewright._torch.formulas import hint_of

Order = tuple[int, ...]


@dataclass(frozen=True)
class Gaps:
    """The strides of a tensor that is dense in no order. None is one that each call passes."""

    strides: tuple[int | None, ...]


Layout = Order | Gaps


def layout_of(tensor: torch.Tensor, has_open_shape: bool) -> Layout:
    if tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last):
        return channels_last(4)
    if tensor.dim() == 2 and tensor.stride() == (1, tensor.shape[0]):
        return (1, 0)
    order = order_of(tensor)
    if is_dense(tensor.shape, tensor.stride(), order):
        return order
    return Gaps(tuple(None if has_open_shape and step > 1 else step for step in tensor.stride()))


def shape_in_memory(tensor: torch.Tensor, layout: Layout | None) -> Sequence[int]:
    """One with gaps is a vector, from its first element to its last."""
    shape: Sequence[int] = tensor.shape
    if isinstance(layout, Gaps):
        return [span_of(tensor)]
    return [shape[axis] for axis in layout] if layout else shape


def span_of(tensor: torch.Tensor) -> int:
    """How many elements lie from its first to its last."""
    if tensor.is_contiguous():
        return int(tensor.numel())
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return int(1 + sum((n - 1) * step for n, step in steps))


def overlaps_another(tensors: Sequence[torch.Tensor], chosen: Container[int]) -> bool:
    """Whether one at a `chosen` position may share memory with any other."""
    end_of_all = end_of_chosen = 0
    for start, at in sorted((each.data_ptr(), at) for at, each in enumerate(tensors)):
        if start < (end_of_all if at in chosen else end_of_chosen):
            return True
        end = start + span_of(tensors[at]) * tensors[at].itemsize
        end_of_all = max(end_of_all, end)
        if at in chosen:
            end_of_chosen = max(end_of_chosen, end)
    return False


def order_of(tensor: torch.Tensor) -> Order:
    """For a traced tensor too. Axes of one element stay behind the axis that they followed."""
    sizes, strides = [*map(hint_of, tensor.shape)], [*map(hint_of, tensor.stride())]
    if 0 in sizes or is_dense(sizes, strides, range(len(sizes))):
        return tuple(range(len(sizes)))
    return tuple(sorted(range(len(sizes)), key=lambda axis: (-strides[axis], sizes[axis] == 1)))


def is_dense(sizes: Sequence[int], strides: Sequence[int], order: Sequence[int]) -> bool:
    expected = 1
    for axis in reversed(order):
        if sizes[axis] != 1 and strides[axis] != expected:
            return False
        expected *= sizes[axis]
    return True


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def in_order(tensor: Any, order: Order) -> Any:
    """The tensor, or a copy of it that lies in this order."""
    if tensor.permute(order).is_contiguous():
        return tensor
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
