"""The part of onnxruntime's interface that most programs use."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewright import _core
from tilewright._compile import compile
from tilewright._sources import ModelSource, is_kernel

_PROVIDER = "CPUExecutionProvider"
_ONNX_TYPES = {
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "float8e4m3fn",
    "float8_e4m3fnuz": "float8e4m3fnuz",
    "float8_e5m2": "float8e5m2",
    "float8_e5m2fnuz": "float8e5m2fnuz",
}


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted and ignored: a model is always optimised."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class SessionOptions:
    """Only `intra_op_num_threads` has an effect; 0 means all. Any other attribute may be set."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    # A size that is open is a name, or a formula of such names.
    shape: list[int | str]


def _describe(values: list[tuple[str, str, list[int | str]]]) -> list[NodeArg]:
    return [
        NodeArg(name, f"tensor({_ONNX_TYPES.get(dtype, dtype)})", shape)
        for name, dtype, shape in values
    ]


def get_available_providers() -> list[str]:
    return [_PROVIDER]


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. It runs on the CPU, whatever `providers` is."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
    ) -> None:
        if is_kernel(path_or_bytes):
            raise _core.Error("a session takes an ONNX model. Give a kernel to compile")
        threads = sess_options.intra_op_num_threads if sess_options else 0
        self._model = compile(path_or_bytes, threads=threads or None)
        self._dtypes = {name: dtype for name, dtype, _ in self._model.inputs}

    def get_inputs(self) -> list[NodeArg]:
        return _describe(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _describe(self._model.outputs)

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: object = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. A list among the inputs takes the input's type."""
        feeds = dict(input_feed)
        for name, value in input_feed.items():
            if isinstance(value, list):
                feeds[name] = np.asarray(value, self._dtypes.get(name))
        outputs = self._model.run(feeds)
        try:
            return [outputs[name] for name in output_names or outputs]
        except KeyError as missing:
            raise _core.Error(
                f"the model has no output named {missing}. Its outputs are: {', '.join(outputs)}"
            ) from None
