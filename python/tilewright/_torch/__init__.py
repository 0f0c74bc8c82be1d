"""PyTorch's side of Tilewright. Every other module here imports PyTorch, and this one does not."""

import importlib.util
from collections.abc import Callable
from typing import Any

from tilewright import _core


def require_pytorch(what: str) -> None:
    if importlib.util.find_spec("torch") is None:
        raise _core.Error(f"{what} needs PyTorch, which is not installed")


def torch_operator(
    kernel: _core.PrimFunc | _core.Schedule,
    *,
    backward: _core.PrimFunc | _core.Schedule | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Make a PyTorch operator that takes what the kernel reads, and returns what it writes.

    The `backward` kernel names its parameters after the first kernel's. It reads any of those, and
    "grad_" plus the name of an output. It writes "grad_" plus the name of an input.

    The operator is `torch.ops.tilewright.NAME`, and `name` is by default the kernel's.
    """
    require_pytorch("torch_operator")
    from tilewright._torch.operators import define_operator

    return define_operator(kernel, backward, name)
