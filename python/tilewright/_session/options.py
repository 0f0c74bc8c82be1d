"""The options of sessions and of runs. Most steer parts that Tilewright does not have."""

import enum
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from tilewright._session import errors
from tilewright._session.values import OrtValue
from tilewright._warnings import warn_of_no_effect

_CHANGES_RESULTS = "results are the same under all options"
_WRITES_FILES = "no such file is written"
# The entries that would change a result or write a file, unless they are "0".
_INEFFECTIVE_ENTRIES = {
    "ep.context_enable": _WRITES_FILES,
    "mlas.enable_gemm_fastmath_arm64_bfloat16": _CHANGES_RESULTS,
    "optimization.enable_cast_chain_elimination": _CHANGES_RESULTS,
    "optimization.enable_gelu_approximation": _CHANGES_RESULTS,
    "session.collect_node_memory_stats_to_file": _WRITES_FILES,
    "session.debug_layout_transformation": _WRITES_FILES,
    "session.enable_quant_qdq_cleanup": _CHANGES_RESULTS,
    "session.optimized_model_external_initializers_file_name": _WRITES_FILES,
    "session.qdq_matmulnbits_accuracy_level": _CHANGES_RESULTS,
    "session.set_denormal_as_zero": _CHANGES_RESULTS,
}


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted and ignored: a model is always optimised."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class _Configurable:
    """The defaults are the class's, so an older pickle has them too. Any attribute may be set."""

    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""

    @cached_property
    def entries(self) -> dict[str, str]:
        return {}

    def _add_entry(self, key: str, value: str) -> None:
        if key in _INEFFECTIVE_ENTRIES and value != "0":
            warn_of_no_effect(key, _INEFFECTIVE_ENTRIES[key])
        self.entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self.entries:
            raise errors.BadRequest(f"the options have no entry '{key}'")
        return self.entries[key]


class SessionOptions(_Configurable):
    """`intra_op_num_threads` is the number of threads, where 0 means all."""

    intra_op_num_threads = 0
    inter_op_num_threads = 0
    use_per_session_threads = True
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    use_deterministic_compute = False
    enable_profiling = False
    profile_file_prefix = "onnxruntime_profile_"
    optimized_model_filepath = ""
    is_load_cancelled = False

    add_session_config_entry = _Configurable._add_entry
    get_session_config_entry = _Configurable._get_entry

    @cached_property
    def fixed_extents(self) -> dict[str, int]:
        return {}

    @cached_property
    def initializers(self) -> dict[str, NDArray[Any]]:
        return {}

    @cached_property
    def external_files(self) -> dict[bytes, bytes]:
        return {}

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.fixed_extents[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        warn_of_no_effect("add_free_dimension_override_by_denotation", "the extents stay open")

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self.initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[bytes], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self.external_files[name.encode()] = memoryview(buffer).tobytes()[:length]

    def register_custom_ops_library(self, path: str) -> None:
        warn_of_no_effect("register_custom_ops_library", "give tilewright.compile its ops=")

    def set_load_cancellation_flag(self, value: bool) -> None:
        self.is_load_cancelled = value

    def has_providers(self) -> bool:
        return False

    def add_provider(self, *choice: object) -> None:
        """Models run on the CPU, whichever provider is chosen."""

    add_provider_for_devices = add_provider
    set_provider_selection_policy = set_provider_selection_policy_delegate = add_provider


class RunOptions(_Configurable):
    """Setting `terminate`, from any thread, stops the runs that were given these options."""

    terminate = False
    only_execute_path_to_fetches = False

    add_run_config_entry = _Configurable._add_entry
    get_run_config_entry = _Configurable._get_entry

    def add_active_adapter(self, adapter: object) -> None:
        raise errors.NotImplemented("Tilewright has no adapters. Give their weights as inputs")
