"""How tensors lie in memory. An order lists the axes from the outermost in."""

from collections.abc import Sequence
from typing import Any

import torch

from tilewright._torch.formulas import hint_of

Order = tuple[int, ...]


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
