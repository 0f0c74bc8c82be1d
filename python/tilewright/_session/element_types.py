"""ONNX's element types, by code and by name, as NumPy's."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from tilewright._session import errors

_ROWS: list[tuple[int, str, DTypeLike]] = [
    (1, "float", np.float32),
    (2, "uint8", np.uint8),
    (3, "int8", np.int8),
    (4, "uint16", np.uint16),
    (5, "int16", np.int16),
    (6, "int32", np.int32),
    (7, "int64", np.int64),
    (8, "string", np.object_),
    (9, "bool", np.bool_),
    (10, "float16", np.float16),
    (11, "double", np.float64),
    (12, "uint32", np.uint32),
    (13, "uint64", np.uint64),
    (16, "bfloat16", ml_dtypes.bfloat16),
    (17, "float8e4m3fn", ml_dtypes.float8_e4m3fn),
    (18, "float8e4m3fnuz", ml_dtypes.float8_e4m3fnuz),
    (19, "float8e5m2", ml_dtypes.float8_e5m2),
    (20, "float8e5m2fnuz", ml_dtypes.float8_e5m2fnuz),
    (21, "uint4", ml_dtypes.uint4),
    (22, "int4", ml_dtypes.int4),
]
# By a tensor's type, such as "tensor(float)".
DTYPES = {f"tensor({name})": np.dtype(dtype) for _, name, dtype in _ROWS}
CODES = {f"tensor({name})": code for code, name, _ in _ROWS}


def tensor_type(element: DTypeLike | int) -> str:
    """The type of a tensor of these elements, which a NumPy type or ONNX's code names."""
    for name, dtype in DTYPES.items():
        if CODES[name] == element if isinstance(element, int) else dtype == element:
            return name
    raise errors.BadRequest(f"{element} is no element type of a tensor")


def dtype_of(element: DTypeLike | int) -> np.dtype[Any]:
    return DTYPES[tensor_type(element)]
