"""Arrays that DLPack shows as CUDA's. The mock driver's memory is the host's, so NumPy has them."""

import ctypes

import numpy as np

CPU, CUDA = 1, 2
pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
pointer_of.restype, pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


class Moved:
    """The same memory, said to be on another kind of device."""

    def __init__(self, array, kind=CUDA, number=0):
        self.array, self.device, self.streams = array, (kind, number), []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None, **_):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        # A DLTensor starts with its data, and then its device.
        (ctypes.c_int * 2).from_address(pointer_of(capsule, b"dltensor") + 8)[:] = self.device
        return capsule


def to_host(array):
    assert array.__dlpack_device__() == (CUDA, 0)
    return np.from_dlpack(Moved(array, CPU))
