"""Tilewright compiles models to fast native code."""

from tilewright._compile import compile
from tilewright._core import (
    Error,
    InternalError,
    Kernel,
    Model,
    PrimFunc,
    Schedule,
    ScheduleError,
    __version__,
    emit,
    interpret,
    load,
    register_intrinsic,
    structural_equal,
)
from tilewright._kernels import auto_schedule, parse
from tilewright._language import LanguageModel
from tilewright._modules import IRModule
from tilewright._replies import Reply
from tilewright._session import (
    GraphOptimizationLevel,
    InferenceSession,
    SessionOptions,
    get_available_providers,
)
from tilewright._stand_in import replace_onnxruntime
from tilewright._streams import cuda_stream
from tilewright._tools import bench, check, show
from tilewright._torch import torch_operator
from tilewright._warnings import PerformanceWarning

__all__ = [
    "Error",
    "GraphOptimizationLevel",
    "IRModule",
    "InferenceSession",
    "InternalError",
    "Kernel",
    "LanguageModel",
    "Model",
    "PerformanceWarning",
    "PrimFunc",
    "Reply",
    "Schedule",
    "ScheduleError",
    "SessionOptions",
    "__version__",
    "auto_schedule",
    "bench",
    "check",
    "compile",
    "cuda_stream",
    "emit",
    "get_available_providers",
    "interpret",
    "load",
    "parse",
    "register_intrinsic",
    "replace_onnxruntime",
    "show",
    "structural_equal",
    "torch_operator",
]
