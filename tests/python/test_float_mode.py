"""The caller's floating-point mode changes no bit, and is as it was afterwards."""

import contextlib
import ctypes
import platform
import struct
import threading

import exports
import numpy as np
import pytest
from models import f32, from_nodes, normal

import tilewright as tw

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86's registers")

LIBM = ctypes.CDLL("libm.so.6")
UPWARD, FLUSH_SUBNORMALS, MXCSR_OFFSET, FLAGS = 0x800, 0x8040, 28, 0x3F
FEEDS = {"x": normal(256, 1024) * 15}


def environment():
    saved = ctypes.create_string_buffer(32)
    LIBM.fegetenv(saved)
    return saved


def mxcsr():
    return struct.unpack_from("I", environment(), MXCSR_OFFSET)[0] & ~FLAGS


@contextlib.contextmanager
def odd_mode():
    before = environment()
    LIBM.fesetround(UPWARD)
    changed = environment()
    struct.pack_into("I", changed, MXCSR_OFFSET, mxcsr() | FLUSH_SUBNORMALS)
    LIBM.fesetenv(changed)
    wanted = mxcsr()
    try:
        yield
        assert mxcsr() == wanted
    finally:
        LIBM.fesetenv(before)


def source():
    """It has subnormals in its result, in a folded constant and in its prepared weights."""
    nodes = """y = Softmax(x) y2 = Div(tiny, three) w = Div(many, three) y3 = Mul(x, w)"""
    weights = {"tiny": f32(1e-38), "three": f32(3), "many": normal(1024) * 1e-38}
    return from_nodes(nodes, FEEDS, weights).SerializeToString()


def bits(model):
    return [array.tobytes() for array in model.run(FEEDS).values()]


def test_compiling_and_running(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "0")
    data = source()
    want = bits(tw.compile(data, threads=1))
    with odd_mode():
        # No other test has a pool of this size, so its threads start here.
        got = bits(tw.compile(data, threads=5))
    assert got == want


def test_parsing_and_calling_a_kernel():
    text = """@T.prim_func
def f(s: T.float32, Y: T.Buffer((2,), "float32")):
    Y[0] = s * 1e-38
    Y[1] = T.float32(0.7) / T.float32(3.0)"""
    results = np.zeros((4, 2), np.float32)
    for mode, rows in [(contextlib.nullcontext(), results[:2]), (odd_mode(), results[2:])]:
        with mode:
            tw.compile(tw.parse(text))(0.7, rows[0])
            tw.interpret(tw.parse(text), 0.7, rows[1])
    assert len({row.tobytes() for row in results}) == 1


def test_an_export_on_the_threads_of_the_application(tmp_path):
    model = tw.compile(from_nodes("y = Softmax(x)", FEEDS), threads=2)
    model.export(tmp_path, name="m")

    @exports.ParallelFor
    def parallel_for(_, job, argument, count):
        def work():
            with odd_mode():
                for index in range(count):
                    job(argument, index)

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    for options in (exports.Options(2, parallel_for), exports.Options(1)):
        library, output = exports.Library(tmp_path, "m"), exports.Array()
        with odd_mode():
            assert library.load(library.weights, options) == exports.OK
            assert library.run(exports.Array.of(FEEDS["x"]), output) == exports.OK
        assert output.floats().tobytes() == bits(model)[0]
        library.close()
