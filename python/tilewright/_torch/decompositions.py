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
    _native_batch_norm_legit _native_batch_norm_legit_functional adaptive_max_pool2d
    adaptive_max_pool3d addmv as_strided_copy batch_norm_backward dist grid_sampler_2d lift_fresh
    linalg_vector_norm narrow_copy native_batch_norm permute_copy round unbind_copy view_copy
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
    plain = "abs add clamp_max clamp_min div exp lerp log max mul neg pow reciprocal rsqrt sign sqrt sub"
    functions |= {name: getattr(torch, name) for name in plain.split()}
    found = {}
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


@cache
def _table() -> dict[Any, Callable[..., Any]]:
    beyond = get_decompositions([getattr(aten, name) for name in _BEYOND_CORE.split()])
    table = {**core_aten_decompositions(), **beyond, **_list_operators()}
    table[aten.embedding_dense_backward.default] = _embedding_gradient
    return {
        key: each for key, each in table.items() if operator_name(key) not in mapped_operators()
    }


def decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(_table())
