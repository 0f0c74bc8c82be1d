import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tilewright._session import errors
from tilewright._session.devices import require_cpu
from tilewright._session.element_types import dtype_of
from tilewright._session.values import OrtValue

if TYPE_CHECKING:
    from tilewright._session.session import InferenceSession


def _value_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> OrtValue:
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or min(shape, default=0) < 0 or (size > 0 and not address):
        raise errors.BadRequest(f"cannot bind {dtype} of shape {list(shape)} at address {address}")
    memory: Any = (ctypes.c_char * size).from_address(address) if size > 0 else bytearray()
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))


def _checked(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise errors.BadRequest(f"an OrtValue is needed, not a {type(value).__name__}")
    return value


class IOBinding:
    """The arrays of a run. None is copied, so each must live for as long as it is bound."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        # None for an output that each run allocates.
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        known = self._session.get_inputs() + self._session.get_overridable_initializers()
        if all(name != each.name for each in known):
            raise errors.BadRequest(f"the model has no input named '{name}'")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, _checked(ortvalue).content)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_ortvalue_input(name, _value_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = _checked(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise errors.BadValue("buffer_ptr needs an element_type and a shape")
        else:
            self._outputs[name] = _value_at(buffer_ptr, element_type, shape)

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        values = {name: value or self._results.get(name) for name, value in self._outputs.items()}
        if missing := [name for name, value in values.items() if value is None]:
            raise errors.BadRequest(f"output '{missing[0]}' has no value until the model has run")
        return [value for value in values.values() if value is not None]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.content.copy() for value in self.get_outputs()]

    def _run(self, session: "InferenceSession", run_options: object) -> None:
        if not self._outputs:
            raise errors.BadRequest("no output is bound")
        arrays = {name: value.numpy() for name, value in self._outputs.items() if value}
        results = session._call(self._inputs, arrays, run_options)
        for name, array in arrays.items():
            # The model has written elsewhere if it still had to read that memory.
            if results[name] is not array:
                _copy_output(name, results[name], array)
        allocated = [name for name in self._outputs if name not in arrays]
        self._results = dict(zip(allocated, session._as_values(allocated, results), strict=True))


def _copy_output(name: str, result: NDArray[Any], array: NDArray[Any]) -> None:
    if (result.dtype, result.shape) != (array.dtype, array.shape):
        raise errors.CannotRun(
            f"output '{name}' is {result.dtype} of shape {result.shape}, "
            f"but the array given for it is {array.dtype} of shape {array.shape}"
        )
    array[...] = result
