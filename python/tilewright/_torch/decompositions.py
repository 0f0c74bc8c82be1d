"""How PyTorch rewrites the operators that we do not map in terms of those that we do."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from tilewright._torch.description import mapped_operators, operator_name

aten = torch.ops.aten

# Core ATen keeps these whole, but PyTorch can take them apart.
_BEYOND_CORE = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional
    _native_batch_norm_legit _native_batch_norm_legit_functional
    addmv as_strided_copy batch_norm_backward dist exponential grid_sampler_2d
    linalg_vector_norm narrow_copy native_batch_norm permute_copy unbind_copy view_copy
"""
_PLAIN_FOR_EACH = """
    abs add clamp_max clamp_min div exp lerp log max mul neg pow reciprocal rsqrt sign sqrt sub
"""


def _for_each(function: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
    """What an optimiser does to lists of tensors, tensor by tensor."""
    count = next(len(each) for each in arguments if isinstance(each, list | tuple))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in arguments]
    return [function(*row, **options) for row in zip(*columns, strict=True)]


def _scaled_step(combine: Callable[..., Any], start: Any, a: Any, b: Any, value: Any = 1) -> Any:
    return start + value * combine(a, b)


def _list_operators() -> dict[Any, Callable[..., Any]]:
    functions: dict[str, Callable[..., Any]] = {
        "addcdiv": partial(_scaled_step, torch.div),
        "addcmul": partial(_scaled_step, torch.mul),
        "copy": aten.copy,
        "maximum": torch.clamp_min,
        "minimum": torch.clamp_max,
        "norm": torch.linalg.vector_norm,
        "zero": torch.zeros_like,
    }
    functions |= {name: getattr(torch, name) for name in _PLAIN_FOR_EACH.split()}
    found: dict[Any, Callable[..., Any]] = {}
    for name, function in functions.items():
        packet = getattr(aten, f"_foreach_{name}", None)
        for overload in packet.overloads() if packet else ():
            # These take one tensor that holds a number for each entry.
            if not overload.endswith("out") and not (overload == "Tensor" and "addc" in name):
                found[getattr(packet, overload)] = partial(_for_each, function)
    return found


def _embedding_gradient(
    gradient: Any, indices: Any, rows: int, padding: int, by_frequency: bool
) -> Any:
    """One scatter of whole rows, whatever the shape of the indices."""
    indices = indices.reshape(-1).long()
    terms = gradient.reshape(indices.shape[0], gradient.shape[-1])
    if by_frequency:
        counts = indices.new_zeros(rows).index_put([indices], torch.ones_like(indices), True)
        terms = terms / counts[indices, None]
    if padding >= 0:
        terms = terms.masked_fill((indices == padding)[:, None], 0)
    return gradient.new_zeros(rows, gradient.shape[-1]).index_put([indices], terms, True)


def _adaptive_max_pool(x: Any, size: list[int]) -> Any:
    """The greatest of each stretch, and its place in the plane."""
    count = len(size)
    plane = x.shape[-count:]
    places = torch.zeros((), dtype=torch.int64)
    for axis, (extent, parts) in enumerate(zip(plane, size, strict=True)):
        parts_so_far = torch.arange(parts)[:, None]
        longest = -(-extent // parts) + (extent % parts != 0)
        last = ((parts_so_far + 1) * extent - 1) // parts
        own = torch.minimum(parts_so_far * extent // parts + torch.arange(longest), last)
        shape = [1] * 2 * count
        shape[axis], shape[count + axis] = own.shape
        places = places * extent + own.view(shape)
    places = places.flatten(count)
    peaks, chosen = x.flatten(-count)[..., places].max(-1)
    return peaks, places.expand(*chosen.shape, -1).gather(-1, chosen[..., None])[..., 0]


def _adaptive_max_pool_gradient(count: int, gradient: Any, x: Any, places: Any) -> Any:
    zeros = x.new_zeros(x.shape).flatten(-count)
    return zeros.scatter_add(-1, places.flatten(-count), gradient.flatten(-count)).view(x.shape)


def _edge_padding_gradient(gradient: Any, x: Any, padding: list[int]) -> Any:
    for back, before in enumerate(padding[::2]):
        shape = [*gradient.shape]
        axis = len(shape) - 1 - back
        sources = (torch.arange(shape[axis]) - before).clamp(0, x.shape[axis] - 1)
        shape[axis] = x.shape[axis]
        gradient = gradient.new_zeros(shape).index_add(axis, sources, gradient)
    return gradient


def _distances(a: Any, b: Any, p: float, _mode: int | None = None) -> Any:
    gaps = a[..., None, :] - b[..., None, :, :]
    return torch.linalg.vector_norm(gaps, p, -1) if a.shape[-1] > 0 else gaps.sum(-1)


def _weight_norm_gradients(gradient: Any, v: Any, g: Any, norms: Any, dim: int) -> Any:
    others = [axis for axis in range(v.dim()) if axis != dim]
    products = gradient * v
    along = (products.sum(others, keepdim=True) if others else products) / norms
    return (g / norms * (gradient - v * (along / norms))).to(v.dtype), along.to(g.dtype)


def _rounded(x: Any, *, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    return (x * scale).round() / scale if decimals >= 0 else (x / scale).round() * scale


def _ignoring_nan(beats: Callable[..., Any], a: Any, b: Any) -> Any:
    return torch.where(b.isnan() | beats(a, b), a, b)


def _own_decompositions() -> dict[Any, Callable[..., Any]]:
    return {
        aten._cdist_forward.default: _distances,
        aten._efficientzerotensor.default: torch.zeros,
        aten._weight_norm_interface_backward.default: _weight_norm_gradients,
        aten.adaptive_max_pool2d.default: _adaptive_max_pool,
        aten.adaptive_max_pool2d_backward.default: partial(_adaptive_max_pool_gradient, 2),
        aten.adaptive_max_pool3d.default: _adaptive_max_pool,
        aten.adaptive_max_pool3d_backward.default: partial(_adaptive_max_pool_gradient, 3),
        aten.embedding_dense_backward.default: _embedding_gradient,
        aten.fmax.default: partial(_ignoring_nan, torch.gt),
        aten.fmin.default: partial(_ignoring_nan, torch.lt),
        aten.randperm.default: lambda n, dtype=torch.int64, **_: torch.rand(n).argsort().to(dtype),
        aten.replication_pad1d_backward.default: _edge_padding_gradient,
        aten.replication_pad2d_backward.default: _edge_padding_gradient,
        aten.replication_pad3d_backward.default: _edge_padding_gradient,
        aten.round.decimals: _rounded,
        aten.take.default: lambda x, places: x.reshape(-1)[places.reshape(-1)].view(places.shape),
    }


@cache
def _table() -> dict[Any, Callable[..., Any]]:
    beyond = get_decompositions([getattr(aten, name) for name in _BEYOND_CORE.split()])
    table = {**core_aten_decompositions(), **beyond, **_list_operators(), **_own_decompositions()}
    return {
        key: each for key, each in table.items() if operator_name(key) not in mapped_operators()
    }


def decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(_table())
