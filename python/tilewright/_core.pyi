from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

__version__: str

class Error(Exception): ...

class Options:
    def __init__(
        self, target: str, threads: int | None, shapes: Mapping[str, Sequence[int]]
    ) -> None: ...

class Model:
    def run(
        self, inputs: Mapping[str, ArrayLike], *, out: Mapping[str, NDArray[Any]] | None = None
    ) -> dict[str, NDArray[Any]]: ...

def compile_onnx(source: bytes, is_path: bool, options: Options) -> Model: ...
