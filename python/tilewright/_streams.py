"""Calls on the caller's stream of CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilewright import _core

_DEFAULT_STREAM = 1


@contextmanager
def cuda_stream(stream: object) -> Iterator[None]:
    """Inside, this thread's calls queue their work on `stream`, and do not wait for it.

    It is a stream of PyTorch, CuPy or cuda-python, or a handle as a number.
    """
    protocol = getattr(stream, "__cuda_stream__", None)
    handle = (
        protocol()[1]
        if callable(protocol)
        else getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    )
    if not isinstance(handle, int) or isinstance(handle, bool) or not 0 <= handle < 1 << 63:
        raise _core.Error(f"a stream of CUDA or its handle is needed, not {stream!r}")
    before = _core.swap_stream(handle or _DEFAULT_STREAM)
    try:
        yield
    finally:
        _core.swap_stream(before)
