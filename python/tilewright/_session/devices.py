"""Where memory is. For Tilewright's sessions, that is always with the CPU."""

import enum
from dataclasses import dataclass
from typing import Self

from tilewright._session import errors


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise errors.BadRequest(f"a session's arrays are on the cpu, not on '{device_type}'")


class OrtDevice:
    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        require_cpu(ort_device_name)
        return cls()

    def device_type(self) -> int:
        return OrtMemoryInfoDeviceType.CPU

    def device_id(self) -> int:
        return 0

    def device_vendor_id(self) -> int:
        return 0

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_ARENA_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0


class OrtArenaCfg:
    """Has no effect: a session's working memory grows to its largest call."""

    max_mem = 0
    arena_extend_strategy = initial_chunk_size_bytes = initial_growth_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = max_power_of_two_extend_bytes = -1

    def __init__(self, *settings: dict[str, int] | int) -> None:
        order = "max_mem arena_extend_strategy initial_chunk_size_bytes max_dead_bytes_per_chunk"
        for name, setting in zip(order.split(), settings, strict=False):
            vars(self).update(setting if isinstance(setting, dict) else {name: setting})
