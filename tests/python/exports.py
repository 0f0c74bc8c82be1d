"""An exported library's C interface, through ctypes."""

import ctypes as c

import numpy as np

OK, INVALID_ARGUMENT, OUT_OF_MEMORY, BAD_WEIGHTS, UNSUPPORTED_CPU = range(5)
FLOAT32 = 0x320

Job = c.CFUNCTYPE(None, c.c_void_p, c.c_int64)
ParallelFor = c.CFUNCTYPE(None, c.c_void_p, Job, c.c_void_p, c.c_int64)


class Options(c.Structure):
    _fields_ = [("threads", c.c_int64), ("parallel_for", ParallelFor), ("pool", c.c_void_p)]


class Array(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("type", c.c_int),
        ("rank", c.c_int32),
        ("dims", c.c_int64 * 32),
    ]

    @classmethod
    def of(cls, floats):
        return cls(floats.ctypes.data, FLOAT32, floats.ndim, floats.shape)

    def floats(self):
        pointer = c.cast(self.data, c.POINTER(c.c_float))
        return np.ctypeslib.as_array(pointer, self.dims[: self.rank]).copy()


class Library:
    """Each method returns the status, and leaves the text of an error in `message`."""

    def __init__(self, folder, name):
        self.file = c.CDLL(folder / f"libtw_{name}.so")
        self.name = name
        self.weights = folder / f"tw_{name}.weights"
        self.model = c.c_void_p()
        self.context = c.c_void_p()

    def call(self, function, *arguments):
        error = c.create_string_buffer(1024)
        status = self.file[f"tw_{self.name}_{function}"](*arguments, error)
        self.message = error.value.decode()
        return status

    def load(self, weights, options=None):
        status = self.call(
            "load", weights and bytes(weights), options and c.byref(options), c.byref(self.model)
        )
        return status or self.call("create_context", self.model, c.byref(self.context))

    def run(self, given, output):
        return self.call("run", self.context, c.byref(given), c.byref(output))

    def close(self):
        self.file[f"tw_{self.name}_destroy_context"](self.context)
        self.file[f"tw_{self.name}_unload"](self.model)
