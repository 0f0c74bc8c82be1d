import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright._session import errors
from tilewright._session.binding import IOBinding
from tilewright._session.descriptions import ModelMetadata, NodeArg, describe
from tilewright._session.devices import OrtMemoryInfo
from tilewright._session.element_types import DTYPES
from tilewright._session.environment import PROVIDER, get_available_providers
from tilewright._session.loading import load
from tilewright._session.options import SessionOptions
from tilewright._session.profile import Profile
from tilewright._session.values import OrtValue
from tilewright._sources import ModelSource
from tilewright._warnings import warn

Feed = Mapping[str, Any]
# A pickle leaves these out: they follow from the model, or belong to one process.
_NOT_PICKLED = (
    "_sess_options",
    "_providers",
    "_inputs_meta",
    "_overridable_initializers",
    "_outputs_meta",
    "_model_meta",
    "_input_types",
    "_model_bytes",
    "_profile",
)


def _own_options(given: object) -> SessionOptions:
    """A caller may have the real package's options, or any object with their attributes."""
    if isinstance(given, SessionOptions):
        return given
    options = SessionOptions()
    for name in (
        "intra_op_num_threads",
        "enable_profiling",
        "profile_file_prefix",
        "optimized_model_filepath",
    ):
        setattr(options, name, getattr(given, name, getattr(options, name)))
    return options


def _stop_if_asked(run_options: object) -> None:
    if getattr(run_options, "terminate", False):
        raise errors.Fail("the run is stopped, since its options have terminate set")


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. It runs on the CPU, whatever `providers` is."""

    # Clients read these, though they are private in ONNX Runtime too.
    _model_path: str | None = None
    _model_bytes: bytes | None = None

    _profile: Profile | None = None

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **ignored: object,
    ) -> None:
        options = _own_options(sess_options)
        self.set_providers(providers)
        if options.enable_profiling:
            self._profile = Profile(options.profile_file_prefix)
        self._adopt(load(path_or_bytes, options), options)
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        elif isinstance(path_or_bytes, bytes):
            self._model_bytes = path_or_bytes
        if self._profile:
            self._profile.add_initialization()

    def _adopt(self, model: _core.Model, options: SessionOptions) -> None:
        inputs, optional, outputs, metadata = _core.declarations(_core.source_of(model))
        self._model = model
        self._sess_options = options
        self._providers = get_available_providers()
        self._inputs_meta = describe(inputs, options.fixed_extents)
        self._overridable_initializers = describe(optional, options.fixed_extents)
        self._outputs_meta = describe(outputs, options.fixed_extents, model.outputs)
        self._model_meta = ModelMetadata(*metadata)
        self._input_types = {name: type_name for name, type_name, _ in [*inputs, *optional]}

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        return state | {"fixed_extents": self._sess_options.fixed_extents}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = SessionOptions()
        options.fixed_extents.update(state.pop("fixed_extents", {}))
        vars(self).update(state)
        self._adopt(self._model, options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._inputs_meta]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._outputs_meta]

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        for provider in [providers] if isinstance(providers, str) else providers or ():
            name = provider[0] if isinstance(provider, tuple | list) else provider
            if name != PROVIDER:
                warn(f"{name} is not available, so the model runs on the CPU")

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    enable_fallback = disable_fallback

    def get_tuning_results(self) -> list[object]:
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        """These are for the providers of GPUs."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """The CPU has none."""

    def get_input_epdevices(self) -> list[None]:
        return [None for _ in self._inputs_meta]

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_time_ns if self._profile else 0

    def end_profiling(self) -> str:
        """Writes the profile, and returns its path. That is empty if there is no profile."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def __del__(self) -> None:
        if hasattr(self, "_model"):
            self.end_profiling()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: object = None
    ) -> list[Any]:
        """The named outputs, or all of them. A list among the inputs takes the input's type."""
        results = self._call(input_feed, None, run_options)
        return self._select(output_names, results) if output_names else list(results.values())

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Feed,
        run_options: object = None,
    ) -> list[OrtValue]:
        results = self._call(input_dict_ort_values, None, run_options)
        return self._as_values(output_names or list(results), results)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], None],
        user_data: object,
        run_options: object = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data` and an error, which may be ""."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, feed, run_options), ""
            except _core.Error as error:
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(self, run_options)

    def _call(
        self, feed: Feed, out: Mapping[str, NDArray[Any]] | None, run_options: object
    ) -> dict[str, Any]:
        for value in feed.values():
            if type(value) is not np.ndarray:
                feed = {name: self._converted(name, value) for name, value in feed.items()}
                break
        poll = None
        if run_options is not None:
            poll = partial(_stop_if_asked, run_options)
            poll()
        try:
            if (profile := self._profile) is None:
                return _core.run_for_session(self._model, feed, out, poll, None)
            start = time.monotonic()
            kernel_starts: list[tuple[list[str], float]] = []
            results = _core.run_for_session(self._model, feed, out, poll, kernel_starts)
            profile.add_run(start, kernel_starts)
            return results
        except _core.Error:
            is_complete = all(each.name in feed for each in self._inputs_meta)
            with errors.raised_as(errors.CannotRun if is_complete else errors.BadValue):
                raise

    def _converted(self, name: str, value: object) -> object:
        if isinstance(value, OrtValue):
            return value.content
        dtype = DTYPES.get(self._input_types.get(name, ""))
        if not isinstance(value, list) or dtype is None:
            return value
        try:
            return np.asarray(value, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise errors.BadValue(f"input '{name}' is no array of {dtype}: {error}") from None

    @staticmethod
    def _select(names: Sequence[str], results: dict[str, Any]) -> list[Any]:
        try:
            return [results[name] for name in names]
        except KeyError as missing:
            raise errors.InvalidArgument(
                f"the model has no output named {missing}. Its outputs are: {', '.join(results)}"
            ) from None

    def _as_values(self, names: Sequence[str], results: dict[str, Any]) -> list[OrtValue]:
        types = {each.name: each.type for each in self._outputs_meta}
        selected = self._select(names, results)
        return [OrtValue(result, types[name]) for name, result in zip(names, selected, strict=True)]
