"""Loops without blocks: they mean what Python's do, and get the block form's bits and tiles."""

import math
import re
import textwrap
import warnings

import numpy as np
import pytest
import random_loops
from gpus import what_is_missing
from missing import lacks
from models import normal

import tilewright as tw
from tilewright import script as T


def kernel(body, **shapes):
    """A kernel of these float32 arrays. A shape that ends in a string has that type."""

    def declared(shape):
        *dims, dtype = shape if isinstance(shape[-1], str) else (*shape, "float32")
        return f"T.Buffer({tuple(dims)}, '{dtype}')"

    params = ", ".join(f"{name}: {declared(shape)}" for name, shape in shapes.items())
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    return tw.parse(f"@T.prim_func\ndef main({params}):{lines}")


def output_of(func, inputs, start, **options):
    out = start.copy()
    tw.compile(func, **options)(*inputs, out)
    return out


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_programs_agree_with_python_and_the_interpreter(first):
    with warnings.catch_warnings(action="ignore", category=tw.PerformanceWarning):
        compared = [random_loops.check(seed) for seed in range(first, first + 20)]
    assert sum(compared) >= 15


@pytest.mark.opencl
def test_random_programs_on_a_device():
    if reason := what_is_missing("opencl"):
        lacks(reason)
    assert sum(random_loops.check(seed, "opencl") for seed in range(200, 212)) >= 8


BLOCK_FORM = """
    for i, j, k in T.grid(50, 70, 90):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]
"""
SPELLINGS = {
    "accumulator": """
        for i, j in T.grid(50, 70):
            total = 0.0
            for k in range(90):
                total += A[i, k] * B[k, j]
            C[i, j] = total
    """,
    "separate init": """
        for i, j in T.grid(50, 70):
            C[i, j] = 0.0
        for i, k, j in T.grid(50, 90, 70):
            C[i, j] += A[i, k] * B[k, j]
    """,
    "a test for the first term": """
        for i, j, k in T.grid(50, 70, 90):
            if k == 0:
                C[i, j] = 0.0
            C[i, j] = C[i, j] + A[i, k] * B[k, j]
    """,
    "helper": """
        def dot(i, j):
            total = 0.0
            for k in range(90):
                total += A[i, k] * B[k, j]
            return total
        for i, j in T.grid(50, 70):
            C[i, j] = dot(i, j)
    """,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_of_a_product_has_the_same_bits_and_a_tile(spelling):
    shapes = {"A": (50, 90), "B": (90, 70), "C": (50, 70)}
    inputs, start = [normal(50, 90), normal(90, 70, seed=1)], normal(50, 70)
    func = kernel(SPELLINGS[spelling], **shapes)
    want = output_of(kernel(BLOCK_FORM, **shapes), inputs, start)
    np.testing.assert_array_equal(output_of(func, inputs, start), want)
    np.testing.assert_allclose(want, inputs[0] @ inputs[1], atol=1e-4)
    assert "contraction of 50 x 70 x 90" in tw.show(func, "why")


@pytest.mark.parametrize("first_line, want", [("Y[i] = 0.0", 0), ("pass", 7)])
def test_a_sum_of_no_terms_leaves_what_came_before_it(first_line, want):
    func = tw.parse(
        f"""
@T.prim_func
def main(x: T.handle, Y: T.Buffer((20,))):
    n = T.int64()
    X = T.match_buffer(x, (20, n))
    for i in range(20):
        {first_line}
        for k in range(n):
            Y[i] += X[i, k]
"""
    )
    got = output_of(func, [np.ones((20, 0), "f4")], np.full(20, 7, "f4"))
    np.testing.assert_array_equal(got, want)


def test_min_plus_runs_like_a_product():
    func = kernel(
        """
        for i, j in T.grid(40, 50):
            best = T.infinity("float32")
            for k in range(60):
                best = T.min(best, A[i, k] + B[k, j])
            C[i, j] = best
        """,
        A=(40, 60),
        B=(60, 50),
        C=(40, 50),
    )
    a, b = normal(40, 60), normal(60, 50, seed=1)
    want = (a[:, :, None] + b).min(1)
    np.testing.assert_array_equal(output_of(func, [a, b], normal(40, 50)), want)
    assert "contraction of 40 x 50 x 60" in tw.show(func, "why")


@pytest.mark.parametrize("test", ["X[i, j] > best", "not X[i, j] <= best", "X[i, j] >= best"])
def test_an_argmax_in_lanes_treats_ties_and_nans_as_the_loop_does(test):
    func = kernel(
        f"""
        for i in range(40):
            best, at = X[i, 0], 0
            for j in range(20000):
                if {test}:
                    best, at = X[i, j], j
            Y[i] = at
        """,
        X=(40, 20000),
        Y=(40, "int32"),
    )
    x = np.round(normal(40, 20000))
    x[1, 0] = x[2, 777] = x[3, -1] = np.nan
    want = np.zeros(40, "i4")
    tw.interpret(func, x, want)
    assert want[0] == (19999 - x[0, ::-1].argmax() if ">=" in test else x[0].argmax())
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(output_of(func, [x], want * 0, threads=2), want)
    assert "reduced in" in tw.show(func, "why")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_largest_magnitude_of_a_few_terms(dtype):
    func = kernel(
        f"""
        top = T.{dtype}(0)
        for k in range(3):
            top = max(top, abs(X[k]))
        Y[0] = top
        """,
        X=(3, dtype),
        Y=(1, dtype),
    )
    assert output_of(func, [np.array([-2, 0, 1], dtype)], np.zeros(1, dtype)) == 2


def test_an_arm_that_never_runs_leaves_no_array():
    func = kernel(
        """
        for i in range(5):
            for j in range(P[i]):
                if 0 <= j:
                    U[j] += 1.0
                else:
                    U[i] = U[j]
        """,
        P=(5, "int32"),
        U=(5,),
    )
    counts = output_of(func, [np.array([1, 3, 0, 5, 2], "i4")], np.zeros(5, "f4"))
    np.testing.assert_array_equal(counts, [4, 3, 2, 1, 1])


def test_a_loop_that_no_lane_takes_is_skipped():
    func = kernel(
        """
        for i in range(64):
            x = X[i]
            if x > 2.0:
                for _ in range(500):
                    x = T.sqrt(x) + 1.0
            Y[i] = x
        """,
        X=(64,),
        Y=(64,),
    )
    x, want = np.minimum(normal(64), 1), np.zeros(64, "f4")
    x[37] = 9
    tw.interpret(func, x, want)
    np.testing.assert_array_equal(output_of(func, [x], want * 0), want)
    assert re.search(r"if T.max_lane\(mask\):\n.*range\(500\)", tw.show(func, "lowered"))


def test_a_scan_of_narrow_rows_runs_several_at_once():
    func = kernel(
        """
        for b, t, c in T.grid(12, 99, 16):
            Y[b, t + 1, c] = Y[b, t, c] * 0.5 + X[b, t, c]
        """,
        X=(12, 99, 16),
        Y=(12, 100, 16),
    )
    x, start = normal(12, 99, 16), normal(12, 100, 16, seed=1)
    want = start.copy()
    tw.interpret(func, x, want)
    for threads in (1, 3):
        np.testing.assert_array_equal(output_of(func, [x], start, threads=threads), want)
    assert "T.unroll(4)" in tw.show(func, "schedule", target="x86-64-v4", threads=1)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_a_search_along_rows_is_not_gathered(target):
    func = kernel(
        """
        for i in range(512):
            Y[i] = -1
            for j in range(4096):
                if X[i, j] > 3.0:
                    Y[i] = j
                    break
        """,
        X=(512, 4096),
        Y=(512, "int32"),
    )
    assert "masked_load" not in tw.show(func, "lowered", target=target)


@pytest.mark.parametrize("left", ["A[k, i]", "A[k, 49 - i]"])
def test_a_long_sum_in_blocks_has_the_bits_of_any_other_schedule(left):
    func = kernel(
        f"""
        for i, j in T.grid(50, 37):
            C[i, j] = 0.0
            for k in range(8100):
                C[i, j] += {left} * B[k, j]
        """,
        A=(8100, 50),
        B=(8100, 37),
        C=(50, 37),
    )
    inputs, start = [normal(8100, 50), normal(8100, 37, seed=1)], normal(50, 37)
    want = output_of(tw.Schedule(func), inputs, start)
    for threads in (1, 3):
        np.testing.assert_array_equal(output_of(func, inputs, start, threads=threads), want)


@pytest.mark.parametrize("test", ["j <= i", "i - 9 < j and j < i + 30", "i + j >= 100"])
def test_tiles_that_are_masked_whole_are_skipped(test):
    func = kernel(
        f"""
        for i, j in T.grid(75, 90):
            dot = 0.0
            for k in range(40):
                dot += A[i, k] * B[k, j]
            C[i, j] = dot if {test} else -1.0
        """,
        A=(75, 40),
        B=(40, 90),
        C=(75, 90),
    )
    inputs, want = [normal(75, 40), normal(40, 90, seed=1)], normal(75, 90)
    tw.interpret(func, *inputs, want)
    np.testing.assert_array_equal(output_of(func, inputs, want * 0), want)
    # Either a test stands before the sum, or some version of the tile has no sum.
    code = tw.show(func, "lowered", target="x86-64-v3", threads=1)
    assert re.search(r"if .*\n.*range\(40\)", code) or code.count('"local"') > code.count("e(40)")


@pytest.mark.parametrize("count, dtype", [(2, "float32"), (3, "uint8"), (4, "int64"), (3, "bool")])
def test_planes_are_interleaved_by_shuffles(count, dtype):
    body = f"\nfor c, i in T.grid({count}, 700001):\n    Y[i, c] = X[c, i]"
    func = kernel(body, X=(count, 700001, dtype), Y=(700001, count, dtype))
    x = np.random.default_rng(0).integers(0, 3, (count, 700001)).astype(dtype)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(output_of(func, [x], np.zeros(x.T.shape, dtype)), x.T)


LIKE_PYTHON = {
    "a counter after a break": """
        for r in range(20):
            j = -1
            for j in range(r):
                if X[r, j] > 1:
                    break
            for k in range(20):
                if X[k, r] > 1:
                    break
            Y[r, 0], Y[r, 1] = j, k
    """,
    "swaps and chains": """
        for i in range(20):
            a = b = X[i, 0]
            for j in reversed(range(1, i)):
                a += b
                Y[i, j], Y[j, i] = Y[j, i] + a, Y[i, j]
                Y[0, 0] = j
    """,
    "conversions": """
        for i in range(len(X)):
            Y[i, 0] = X[int(i / 20 * 16), int(i / 3)] + float(i) + round(X[i, 1] * 5) + round(i / 2)
    """,
    "steps that vary": """
        for i in range(1, 20):
            for j in range(i, 20, i):
                Y[0, j] += 1
            for j in range(19, 2, -i):
                Y[1, j] += i
    """,
    "a tuple of taps": """
        taps = (0.25, 0.5, 1)
        for i in range(18):
            for k in range(3):
                Y[i, 0] += X[0, i + k] * taps[k] + taps[k - 3]
    """,
    "elimination": """
        for k in range(20):
            for i in range(k + 1, 20):
                Y[i, k] /= Y[k, k] + 9
                for j in range(k + 1, 20):
                    Y[i, j] -= Y[i, k] * Y[k, j]
    """,
    "steps in time": """
        for t in range(1, 20):
            for j in range(1, 19):
                Y[t, j] = (Y[t - 1, j - 1] + Y[t - 1, j + 1]) * 0.5
    """,
    "a filter that scatters": """
        for i in range(4):
            for k in range(16):
                Y[0, i + k] += X[0, i] * X[1, k]
    """,
}


@pytest.mark.parametrize("name", LIKE_PYTHON)
def test_it_runs_as_in_python(name):
    x, want = normal(20, 20), normal(20, 20, seed=1)
    func = kernel(LIKE_PYTHON[name], X=(20, 20), Y=(20, 20))
    got = output_of(func, [x], want)
    exec(textwrap.dedent(LIKE_PYTHON[name]), {"X": x, "Y": want})
    np.testing.assert_allclose(got, want, atol=1e-5)
    assert tw.structural_equal(tw.parse(func.script()), func)


@pytest.mark.parametrize("name", ["elimination", "steps in time", "a filter that scatters"])
def test_the_work_inside_a_step_gets_vectors(name):
    assert "in vectors" in tw.show(kernel(LIKE_PYTHON[name], X=(20, 20), Y=(20, 20)), "why")


@pytest.mark.parametrize("line", ["Y[0] = C[0] + bump(C)", "Y[int(bump(C))] = C[0]"])
def test_a_helper_may_not_change_what_its_statement_has_read(line):
    helper = "\ndef bump(A):\n    A[0] += 1\n    return A[0]\n"
    kernel(helper + "Y[0] = bump(C) + C[0]", C=(1,), Y=(4,))
    with pytest.raises(tw.Error, match="this call changes 'C'"):
        kernel(helper + line, C=(1,), Y=(4,))


def clamp(x, limit=1.0):
    if x > limit:
        return limit
    return T.max(x, -limit)


def test_while_break_continue_and_a_helper_from_outside():
    @T.prim_func
    def main(X: T.Buffer((100,)), Steps: T.Buffer((100,), "int32")):
        for i in range(100):
            Steps[i] = -1
            if X[i] < 0:
                continue
            x, steps = clamp(X[i]), 0
            while x < 100:
                if steps == 12:
                    break
                x, steps = x * 2, steps + 1
            Steps[i] = steps

    x = normal(100)
    want = [-1 if v < 0 else min(math.ceil(math.log2(100 / min(v, 1))), 12) for v in x]
    np.testing.assert_array_equal(output_of(main, [x], np.zeros(100, "i4")), want)


@pytest.mark.parametrize(
    "call, reference",
    [
        ("T.atan2(x, y)", np.arctan2),
        ("math.hypot(x, y)", np.hypot),
        ("T.copysign(x, y)", np.copysign),
        ("T.tan(x)", lambda x, _: np.tan(x)),
        ("math.asin(x)", lambda x, _: np.arcsin(x)),
        ("T.acos(x)", lambda x, _: np.arccos(x)),
        ("T.asinh(x)", lambda x, _: np.arcsinh(x)),
        ("T.acosh(x)", lambda x, _: np.arccosh(x)),
        ("T.atanh(x)", lambda x, _: np.arctanh(x)),
    ],
)
def test_math_functions_with_their_corners(call, reference):
    values = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e30, -1e-30, *normal(23)])
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    body = f"\nfor i in range(1024):\n    x, y = X[i], Y[i]\n    Z[i] = {call}"
    got = output_of(kernel(body, X=(1024,), Y=(1024,), Z=(1024,)), [x, y], x)
    with np.errstate(all="ignore"):
        want = reference(x.astype("f8"), y.astype("f8")).astype("f4")
    np.testing.assert_allclose(got, want, rtol=6e-7, atol=1e-38)
    is_number = ~np.isnan(want) & ~np.isnan(y)
    np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(want[is_number]))


def test_arguments_by_keyword():
    scale = tw.compile(kernel("\nfor i in range(3):\n    Y[i] = X[i] * 2", X=(3,), Y=(3,)))
    x, y = np.float32([1, 2, 3]), np.zeros(3, "f4")
    scale(Y=y, X=x)
    scale(y, Y=x)
    assert x.tolist() == [4, 8, 12]
    for call, message in [
        (lambda: scale(x, X=x), "'X'"),
        (lambda: scale(x, Z=y), "'Z'"),
        (lambda: scale(X=x), "takes 2 arguments"),
    ]:
        with pytest.raises(tw.Error, match=message):
            call()
