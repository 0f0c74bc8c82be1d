"""What a model's file declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright._session.element_types import tensor_type


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    # An open extent is its name, or None if it has none.
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def describe(
    declared: Sequence[tuple[str, str, Sequence[int | str] | None]],
    fixed_extents: Mapping[str, int],
    compiled: Sequence[tuple[str, str, Sequence[int | str]]] = (),
) -> list[NodeArg]:
    """`compiled` stands in where the file omits a type or a shape."""
    found = {name: (dtype, shape) for name, dtype, shape in compiled}

    def extent_of(extent: int | str) -> int | str | None:
        return extent if isinstance(extent, int) else fixed_extents.get(extent, extent or None)

    def described(name: str, type_name: str, shape: Sequence[int | str] | None) -> NodeArg:
        dtype, inferred = found.get(name, ("float32", []))
        if shape is None:
            shape = [extent if isinstance(extent, int) else "" for extent in inferred]
        if type_name in ("", "tensor(undefined)"):
            type_name = tensor_type(np.dtype(dtype))
        return NodeArg(name, type_name, [extent_of(extent) for extent in shape])

    return [described(*value) for value in declared]
