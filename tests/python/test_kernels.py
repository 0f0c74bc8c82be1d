"""Kernels from Python: parsing, calling, and the errors for bad arguments."""

import types
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pytest

import tilewright as tw
from tilewright import script as T

random = np.random.default_rng(0)


def whole(*shape):
    return random.integers(-4, 5, shape).astype(np.float32)


@T.prim_func
def affine(a: T.handle, scale: T.float32, shift: T.int8, out: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n, 3), "float32")
    Out = T.match_buffer(out, (n, 3), "float32")
    for i, j in T.grid(n, 3):
        with T.block("Out"):
            vi, vj = T.axis.remap("SS", [i, j])
            Out[vi, vj] = A[vi, vj] * scale + shift


def matmul(rows, depth, columns, dtype="float32"):
    @T.prim_func(s_tir=True)
    def main(
        A: T.Buffer((rows, depth), dtype),
        B: T.Buffer[(depth, columns), dtype],
        C: T.Buffer((rows, columns), dtype),
    ):
        for i, j, k in T.grid(rows, columns, depth):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = 0
                C[vi, vj] += A[vi, vk] * B[vk, vj]

    return main


@pytest.fixture(scope="module", params=["compiled", "interpreted"])
def run_affine(request):
    if request.param == "compiled":
        return tw.compile(affine)
    return lambda *arguments: tw.interpret(affine, *arguments)


@pytest.mark.parametrize("rows", [0, 1, 1000])
def test_one_kernel_serves_every_size(run_affine, rows):
    a, out = whole(rows, 3), whole(rows, 3)
    run_affine(a, 0.5, np.int64(-3), out)
    np.testing.assert_array_equal(out, a * 0.5 - 3)


def test_an_input_may_be_strided_or_read_only(run_affine):
    a, out = whole(3, 5).T, whole(5, 3)
    a.flags.writeable = False
    run_affine(a, 2, 1, out)
    np.testing.assert_array_equal(out, a * 2 + 1)


def test_any_dlpack_array_is_written_in_place(run_affine):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    a, out = whole(4, 3), whole(4, 3)
    run_affine(Foreign(a), 1, 1, Foreign(out))
    np.testing.assert_array_equal(out, a + 1)


SHARED = whole(5, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((whole(2, 3), 1, 1), r"4 arguments \(A, scale, shift, Out\)"),
        ((whole(2, 3), 1, 1, whole(4, 3)), r"'Out' must .*shape \(n, 3\), but .*\(4, 3\)"),
        ((whole(6), 1, 1, whole(2, 3)), r"'A' must .*shape \(n, 3\)"),
        ((np.zeros((2, 3)), 1, 1, whole(2, 3)), "'A' must be float32.*float64"),
        ((None, 1, 1, whole(2, 3)), "'A' must be an array"),
        ((whole(2, 3), "1", 1, whole(2, 3)), "float32 for 'scale'"),
        ((whole(2, 3), 1, 1.5, whole(2, 3)), "for 'shift', but got 1.5"),
        ((whole(2, 3), 1, 2**70, whole(2, 3)), "for 'shift'"),
        ((whole(2, 3), 1, 1, whole(3, 2).T), "'Out' must be contiguous"),
        ((whole(1, 3), 1, 1, [[0, 0, 0]]), "'Out' must be an array that can be written"),
        ((SHARED[:3], 1, 1, SHARED[2:]), "'Out' overlaps 'A'"),
    ],
)
def test_a_bad_argument_is_named(run_affine, arguments, message):
    with pytest.raises(tw.Error, match=message):
        run_affine(*arguments)


def test_a_constant_leaves_the_signature_and_is_copied():
    a, b, c = whole(13, 40), whole(40, 37), whole(13, 37)
    want = a @ b
    kernel = tw.compile(matmul(13, 40, 37), constants={"B": b})
    b[:] = 0
    kernel(a, c)
    np.testing.assert_array_equal(c, want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constants": {"D": whole(2, 2)}}, "no array parameter named 'D'"),
        ({"constants": {"C": whole(2, 2)}}, "'C' is written"),
        ({"constants": {"B": whole(2, 3)}}, r"fixed shape \(2, 2\)"),
        ({"constants": [1]}, "dict from parameter names"),
        ({"shapes": {"A": (2, 2)}}, "shapes= is for models"),
        ({"threads": 0}, "number of threads"),
        ({"target": "z80"}, "unknown target"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(matmul(2, 2, 2), **options)


def test_threads_may_share_a_kernel():
    kernel = tw.compile(matmul(64, 50, 70), threads=2)
    b = whole(50, 70)

    def is_right(a):
        c = np.empty((64, 70), np.float32)
        kernel(a, b, c)
        return np.array_equal(c, a @ b)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, [whole(64, 50) for _ in range(40)]))


def test_the_rules_leave_a_function_with_its_own_loop_kinds_alone():
    sch = tw.Schedule(matmul(8, 8, 32))
    assert "x float>" in tw.emit(sch.func)
    assert "x float>" not in tw.emit(sch)
    sch.unroll(sch.get_loops("C")[0])
    assert "x float>" not in tw.emit(sch.func)
    assert tw.structural_equal(tw.auto_schedule(sch.func).func, sch.func)
    assert "kernel_0:" in tw.emit(sch, target="asm")


def test_thread_bound_loops_run_as_ordinary_loops():
    func = matmul(9, 20, 33)
    sch = tw.Schedule(func)
    i, _, k = sch.get_loops("C")
    sch.bind(i, "blockIdx.x")
    sch.bind(k, "threadIdx.x")
    assert tw.emit(sch.func) == tw.emit(func)
    for source in (sch, sch.func):
        a, b, c = whole(9, 20), whole(20, 33), whole(9, 33)
        tw.compile(source)(a, b, c)
        np.testing.assert_array_equal(c, a @ b)


def test_parse_reads_text_and_files(tmp_path):
    path = tmp_path / "two.py"
    path.write_text(affine.script() + "\n" + matmul(2, 3, 4).script())
    assert tw.structural_equal(tw.parse(path), matmul(2, 3, 4))
    assert tw.structural_equal(tw.parse(path.read_text(), function="affine"), affine)
    assert not tw.structural_equal(affine, matmul(2, 3, 4))
    for bad, message in [(tmp_path / "none.py", "cannot read"), (3, "text or a path")]:
        with pytest.raises(tw.Error, match=message):
            tw.parse(bad)


def test_the_decorator_captures_constants():
    config = types.SimpleNamespace(shape=(np.int64(2), 2), gain=0.25)
    dtype, negate, i = np.dtype("float64"), True, 99  # noqa: F841

    @T.prim_func
    def scaled(A: T.Buffer(config.shape, dtype), B: T.Buffer(config.shape, dtype)):
        for i, j in T.grid(config.shape[0], config.shape[1]):
            B[i, j] = (-A[i, j] if negate else A[i, j]) * config.gain

    a, b = np.arange(4.0).reshape(2, 2), np.zeros((2, 2))
    tw.interpret(scaled, a, b)
    np.testing.assert_array_equal(b, -a / 4)


@pytest.mark.parametrize("n", [T.dynamic("n", "int64"), T.int64(), TypeVar("n")], ids=str)
def test_the_decorator_captures_symbolic_sizes(n):
    @T.prim_func
    def copy(A: T.Buffer((n,), "float32"), B: T.Buffer((n,), "float32")):
        for i in range(n):
            B[i] = A[i]

    a, b = whole(11), whole(11)
    tw.compile(copy)(a, b)
    np.testing.assert_array_equal(b, a)


def test_an_error_in_a_decorated_function_points_into_its_file():
    def broken(A: T.Buffer((T.int64(2) * 2,), "float32")):
        A[0] = T.no_such_function(1)

    line = broken.__code__.co_firstlineno + 1
    with pytest.raises(tw.Error, match=rf"test_kernels.py:{line}:16: .*no_such_function"):
        T.prim_func(broken)
    with pytest.raises(tw.Error, match="cannot read the source"):
        T.prim_func(print)


def test_vector_loops_nest_around_a_local():
    func = tw.parse("""
@T.prim_func
def f(A: T.Buffer((6, 5), "float32"), B: T.Buffer((6, 5), "float32")):
    for i in T.vectorized(6):
        for j in T.vectorized(5):
            local: T.float32 = A[i, j] + 1.0
            if local < 1.0:
                B[i, j] = -local
            else:
                B[i, j] = local
""")
    a = np.linspace(-2, 2, 30, dtype=np.float32).reshape(6, 5)
    b = np.zeros_like(a)
    tw.compile(func)(a, b)
    np.testing.assert_array_equal(b, np.where(a < 0, -(a + 1), a + 1))
