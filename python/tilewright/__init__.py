"""Tilewright compiles models to fast native code."""

from tilewright._compile import compile
from tilewright._core import (
    Error,
    Kernel,
    Model,
    PrimFunc,
    Schedule,
    ScheduleError,
    __version__,
    emit,
    interpret,
    register_intrinsic,
    structural_equal,
)
from tilewright._kernels import auto_schedule, parse

__all__ = [
    "Error",
    "Kernel",
    "Model",
    "PrimFunc",
    "Schedule",
    "ScheduleError",
    "__version__",
    "auto_schedule",
    "compile",
    "emit",
    "interpret",
    "parse",
    "register_intrinsic",
    "structural_equal",
]
