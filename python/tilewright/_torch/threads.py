"""Our kernels run on PyTorch's own threads, so that neither side spins while the other works."""

import ctypes
from functools import cache

import torch

from tilewright import _core


@cache
def pytorch_team() -> _core.Team | None:
    """None if this PyTorch has no OpenMP. Our own pool runs the kernels then."""
    # A library's handle also finds the symbols of those that it needs.
    library = ctypes.CDLL(torch._C.__file__)
    try:
        functions = library.GOMP_parallel, library.omp_get_thread_num
    except AttributeError:
        return None
    return _core.Team(*(ctypes.cast(each, ctypes.c_void_p).value or 0 for each in functions))
