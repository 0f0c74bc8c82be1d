"""What ONNX Runtime tells and sets for the whole process."""

from dataclasses import dataclass

from tilewright import _core
from tilewright._warnings import warn_of_no_effect

# The release whose interface this one was compared with. The stand-in's PKG-INFO has it too.
MATCHED_RELEASE = "1.32.0"
PROVIDER = "CPUExecutionProvider"


@dataclass
class _GlobalPool:
    """For the sessions that turn `use_per_session_threads` off."""

    threads: int = 0


global_pool = _GlobalPool()


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    """The names that clients check a provider against, whether or not it is available."""
    accelerated = "Tensorrt CUDA MIGraphX OpenVINO Dnnl QNN CoreML Dml WebGpu Xnnpack CANN Azure"
    return [f"{name}ExecutionProvider" for name in accelerated.split()] + [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_ep_devices() -> list[object]:
    return []


def get_version_string() -> str:
    return MATCHED_RELEASE


def get_build_info() -> str:
    return f"Tilewright {_core.__version__}, in the place of ONNX Runtime {MATCHED_RELEASE}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    global_pool.threads = intra_op_num_threads


def set_seed(seed: int) -> None:
    warn_of_no_effect("set_seed", "a random operator's noise follows from its node alone")


def register_execution_provider_library(name: str, path: str) -> None:
    warn_of_no_effect("register_execution_provider_library", "models run on the CPU")


def _accept(*arguments: object, **keywords: object) -> None:
    """Tilewright has no log, no telemetry, no allocators to choose and no libraries to load."""


create_and_register_allocator = create_and_register_allocator_v2 = _accept
disable_telemetry_events = enable_telemetry_events = _accept
set_default_logger_callback = set_default_logger_severity = set_default_logger_verbosity = _accept
preload_dlls = unregister_execution_provider_library = _accept
