"""Slips that are easy to make in a kernel get the right value or a clear error."""

import numpy as np
import pytest

import tilewright as tw


def kernel(body, x='(8,), "float32"', y='(8,), "float32"'):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return tw.parse(f"@T.prim_func\ndef f(X: T.Buffer({x}), Y: T.Buffer({y})):\n{lines}")


@pytest.mark.parametrize(
    ("start", "dtype", "term"),
    [
        ("0", "float32", 0.25),
        ("0", "float16", 0.25),
        ("0", "int64", 2**40),
        ("0", "uint32", 2**28 - 1),
        ("0.0", "float64", 0.1),
    ],
)
def test_a_local_that_starts_as_a_number_takes_the_type_that_it_needs(start, dtype, term):
    loop = "for k in range(8):\n  acc += X[k]\n  twice = acc * 2"
    body = f"acc = {start}\ntwice = 0\n{loop}\nY[0] = twice"
    x, y = np.full(8, term, dtype), np.zeros(1, dtype)
    tw.compile(kernel(body, f'(8,), "{dtype}"', f'(1,), "{dtype}"'))(x, y)
    assert y[0] == np.cumsum(x)[-1] * 2


@pytest.mark.parametrize(
    ("update", "want"),
    [("best = T.max(best, X[k])", 2**32 - 1), ("best = k * 100000 * 100000", 7 * 10**10)],
)
def test_a_local_that_starts_negative_holds_a_uint32_or_an_index(update, want):
    body = f"best = -1\nfor k in range(8):\n  {update}\nY[0] = best"
    y = np.zeros(1, np.int64)
    tw.compile(kernel(body, '(8,), "uint32"', '(1,), "int64"'))(np.full(8, 2**32 - 1, np.uint32), y)
    assert y[0] == want


def test_a_float_does_not_slip_into_an_integer_local():
    with pytest.raises(tw.Error, match="'acc' is int32, so this float32 would be cut down"):
        kernel("acc = T.int32(0)\nacc += X[0]\nY[0] = acc")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Y[0] = X[-1]", "does not count from the end"),
        ("for i in range(8):\n  Y[i] = X[i + 1]", "gets the index 8, but has an extent of 8"),
        ("for i in range(8):\n  Y[i - 1] = X[i]", r"Y\[i - 1\] leaves its array"),
        ("for i in range(8):\n  if i > 0:\n    Y[i] = X[i - 2]", "gets the index -1"),
        ("for i in range(8):\n  if X[i] > 0:\n    Y[i] = X[8]", "gets the index 8"),
        (
            "for i in range(8):\n for j in range(T.int32(X[0])):\n  if i > 6: Y[i + 1] = 1.0",
            "leaves",
        ),
        ("for i in range(T.int32(X[0])):\n  if i >= 8:\n    Y[i] = 1.0", "leaves its array"),
        ("for i in range(8):\n  for j in range(i):\n    Y[i] += X[i + j]", "gets the index 13"),
        ("A = T.alloc_buffer((4,))\nfor i in range(8):\n  A[i // 2 + 1] = X[i]", "the index 4"),
        ("for i in range(12):\n  Y[0] = X[(i + 2) % 10]", "gets the index 8"),
        ("for i in range(8):\n  if i != 7:\n    Y[i + 2] = X[i]", "gets the index 8"),
    ],
)
def test_an_access_that_is_sure_to_leave_its_array_is_refused(body, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(kernel(body))


def test_open_sizes_are_checked_when_they_are_known():
    body = "for i in range(Y.shape[0]):\n  Y[i] = X[i + 1]"
    with pytest.raises(tw.Error, match="gets the index n, but has an extent of n"):
        tw.compile(kernel(body, '("n",), "float32"', '("n",), "float32"'))
    shift = tw.compile(kernel(body, '("m",), "float32"', '("n",), "float32"'))
    x, y = np.arange(5, dtype=np.float32), np.zeros(4, np.float32)
    shift(x, y)
    assert y.tolist() == [1, 2, 3, 4]
    shift(x[:0], y[:0])
    with pytest.raises(tw.Error, match="gets the index 4, but has an extent of 4"):
        shift(x[:4], y)


@pytest.mark.parametrize(
    "value",
    ["X[i - 1] if i > 0 else 0", "i > 0 and X[i - 1] > 0", "1 - T.float32(i == 0 or X[i - 1] < 1)"],
)
def test_a_guarded_access_is_not_made(value):
    func = kernel(f"for i in range(8):\n  Y[i] = {value}")
    for run in (tw.compile(func), lambda *arrays: tw.interpret(func, *arrays)):
        y = np.zeros(8, np.float32)
        run(np.ones(8, np.float32), y)
        assert y.tolist() == [0] + [1] * 7


def test_a_hash_of_an_index_wraps():
    y = np.zeros(8, np.int64)
    body = "for i in range(8):\n  Y[i] = i * 6364136223846793005 % 1000"
    tw.compile(kernel(body, y='(8,), "int64"'))(np.zeros(8, np.float32), y)
    np.testing.assert_array_equal(y, np.arange(8) * 6364136223846793005 % 1000)
