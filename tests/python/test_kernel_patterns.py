"""Loops unlike any operator's, with the rules and without, against NumPy."""

import numpy as np
import pytest
from test_kernels import matmul, random, whole

import tilewright as tw
from tilewright import script as T


def check(func, inputs, start, want):
    for source in (func, tw.Schedule(func)):
        out = start.copy()
        tw.compile(source, threads=3)(*inputs, out)
        np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "float64"])
def test_products_in_other_types(dtype):
    a, b = whole(7, 9).astype(int).astype(dtype), whole(9, 70).astype(int).astype(dtype)
    check(matmul(7, 9, 70, dtype), [a, b], np.ones((7, 70), dtype), a @ b)


def test_loop_bounds_that_are_read_from_memory():
    @T.prim_func
    def sparse_rows(Starts: T.Buffer((5,), "int32"), X: T.Buffer((6,)), Y: T.Buffer((4,))):
        for i in range(4):
            with T.block("row"):
                row = T.axis.spatial(4, i)
                Y[row] = 0.0
                for k in range(Starts[row], Starts[row + 1]):
                    Y[row] += X[k]

    inputs = [np.int32([0, 2, 2, 5, 6]), np.float32([1, 2, 4, 8, 16, 32])]
    check(sparse_rows, inputs, whole(4), [3, 0, 28, 32])


def test_a_histogram_whose_axis_claims_to_be_spatial():
    @T.prim_func
    def histogram(A: T.Buffer((100_000,), "uint8"), Counts: T.Buffer((256,), "int32")):
        for i in range(100_000):
            with T.block("count"):
                vi = T.axis.spatial(100_000, i)
                Counts[A[vi]] += 1

    a = random.integers(0, 256, 100_000).astype(np.uint8)
    check(histogram, [a], np.ones(256, np.int32), np.bincount(a) + 1)


def test_a_long_masked_vector_of_bools():
    @T.prim_func
    def flip(A: T.Buffer((199,), "bool"), B: T.Buffer((199,), "bool")):
        for i in T.vectorized(199):
            if i % 3 == 0:
                B[198 - i] = not A[i]

    a, start = whole(199) > 0, whole(199) > 0
    check(flip, [a], start, np.where(np.arange(199) % 3 == 0, ~a[::-1], start))


def test_each_thread_has_its_own_large_temporary():
    @T.prim_func
    def reverse(A: T.Buffer((64, 9000)), B: T.Buffer((64, 9000))):
        for i in T.parallel(64):
            Row = T.alloc_buffer((9000,))
            for k in range(9000):
                Row[k] = A[i, k]
            for k in range(9000):
                B[i, k] = Row[8999 - k]

    a = whole(64, 9000)
    check(reverse, [a], np.zeros_like(a), a[:, ::-1])


def test_scalars_of_every_kind():
    @T.prim_func
    def total(keep: T.bool, a: T.float16, b: T.uint8, c: T.float64, Out: T.Buffer((), "float64")):
        Out[()] = a + b + c if keep else 0.0

    check(total, [np.True_, 1.5, 200, 2.0**-30], np.ones(()), 201.5 + 2.0**-30)
    check(total, [False, 1.5, 200, 1], np.ones(()), 0)


def test_a_temporary_whose_size_is_read_from_memory():
    @T.prim_func
    def reverse_starts(Last: T.Buffer((4,), "int64"), X: T.Buffer((4, 40)), Y: T.Buffer((4, 40))):
        for i in T.parallel(4):
            with T.block("row"):
                row = T.axis.spatial(4, i)
                last = T.axis.spatial(40, Last[i])
                Doubled = T.alloc_buffer((last + 1,))
                for j in range(last + 1):
                    Doubled[j] = X[row, j] * 2.0
                for j in range(last + 1):
                    Y[row, j] = Doubled[last - j]

    lasts, x = np.array([0, 39, 16, 5]), whole(4, 40)
    want = np.zeros_like(x)
    for row, last in enumerate(lasts):
        want[row, : last + 1] = 2 * x[row, last::-1]
    check(reverse_starts, [lasts, x], np.zeros_like(x), want)
