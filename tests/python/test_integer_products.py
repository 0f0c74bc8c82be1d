"""Sums of products of narrow integers equal NumPy's in int64, on every target that runs here."""

import itertools

import numpy as np
import pytest
from models import from_nodes, runnable_targets
from numpy.lib.stride_tricks import sliding_window_view

import tilewright as tw

BYTES = list(itertools.product([np.uint8, np.int8], repeat=2))
INSTRUCTIONS = {
    "x86-64-v3": "vpmaddwd",
    "x86-64-v3-vnni": "vpdpbusd",
    "x86-64-v4": "vpmaddwd",
    "x86-64-v4-vnni": "vpdpbusd",
    "aarch64": "smlal",
    "aarch64-dotprod": "sdot",
    "aarch64-i8mm": "usdot",
}


def codes(dtype, *shape, fill=None):
    """Random, or all the "min" or the "max" of the type."""
    limits = np.iinfo(dtype)
    if fill:
        return np.full(shape, getattr(limits, fill), dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def extreme(dtype, *shape):
    """The code of the largest magnitude, but in the last quarter."""
    array = codes(dtype, *shape)
    array.flat[: array.size * 3 // 4] = 255 if dtype == np.uint8 else np.iinfo(dtype).min
    return array


def assert_everywhere(model, feeds, want):
    assert np.abs(want).max() < 2**31
    for target in runnable_targets():
        np.testing.assert_array_equal(
            tw.compile(model, target=target).run(feeds)["y"], want, target
        )


def convolved(x, w, stride, groups):
    pad = w.shape[2] // 2
    windows = sliding_window_view(np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * 2), w.shape[2:], (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwrs,ocrs->nohw", a, b) for a, b in parts], 1)


@pytest.mark.parametrize(("left", "right"), BYTES)
@pytest.mark.parametrize("is_constant", [True, False])
def test_matrices_at_the_ends_of_their_ranges(left, right, is_constant):
    a, b = extreme(left, 29, 1030), extreme(right, 1030, 50)
    feeds, weights = ({"a": a}, {"b": b}) if is_constant else ({"a": a, "b": b}, {})
    model = from_nodes("y = MatMulInteger(a, b)", feeds, weights)
    assert_everywhere(model, feeds, a.astype(np.int64) @ b)


@pytest.mark.parametrize(("limit", "instruction"), [(64, "vpmaddubsw"), (65, "vpmaddwd")])
def test_an_instruction_that_saturates_is_used_only_where_it_cannot(limit, instruction):
    a, b = extreme(np.uint8, 29, 130), codes(np.int8, 130, 50) // 2
    b[:, :2] = limit, -limit
    model = from_nodes("y = MatMulInteger(a, b)", {"a": a}, {"b": b})
    assert f"by {instruction}" in tw.show(model, stage="why", target="x86-64-v3")
    assert_everywhere(model, {"a": a}, a.astype(np.int64) @ b)


@pytest.mark.parametrize(("left", "right"), BYTES)
def test_zero_points_of_rows_and_columns_on_open_sizes(left, right):
    feeds = {"a": codes(left, 13, 37), "b": codes(right, 37, 21), "za": codes(left, 13)}
    feeds["zb"] = codes(right, 21)
    dims = {"a": ["m", "k"], "b": ["k", "n"], "za": ["m"], "zb": ["n"]}
    model = from_nodes("y = MatMulInteger(a, b, za, zb)", feeds, dims=dims)
    a, b, za, zb = (array.astype(np.int64) for array in feeds.values())
    assert_everywhere(model, feeds, (a - za[:, None]) @ (b - zb))


@pytest.mark.parametrize(
    ("channels", "outputs", "side", "stride", "groups", "left", "right"),
    [
        (3, 32, 7, 2, 1, np.uint8, np.int8),
        (1, 8, 3, 1, 1, np.int8, np.int8),
        (64, 64, 3, 1, 1, np.uint8, np.int8),
        (96, 96, 3, 2, 1, np.int8, np.int8),
        (48, 80, 3, 1, 1, np.int8, np.uint8),
        (256, 32, 3, 1, 1, np.uint8, np.uint8),
        (30, 20, 1, 2, 1, np.uint8, np.uint8),
        (24, 24, 3, 1, 24, np.uint8, np.int8),
        (24, 24, 5, 2, 24, np.int8, np.uint8),
        (18, 48, 3, 1, 3, np.uint8, np.uint8),
    ],
)
def test_convolutions_at_the_ends_of_their_ranges(
    channels, outputs, side, stride, groups, left, right
):
    x = extreme(left, 1, channels, 27 * stride, 22 * stride)
    w = extreme(right, outputs, channels // groups, side, side)
    zeros = {"zx": codes(left, fill="min" if left == np.uint8 else "max")}
    zeros["zw"] = codes(right, outputs) if right == np.uint8 else np.int8(0)
    attributes = f"pads = {[side // 2] * 4}, strides = {[stride] * 2}, group = {groups}"
    model = from_nodes(f"y = ConvInteger <{attributes}> (x, w, zx, zw)", {"x": x}, {"w": w} | zeros)
    filters = w.astype(np.int64) - np.reshape(zeros["zw"], (-1, 1, 1, 1))
    assert_everywhere(
        model, {"x": x}, convolved(x.astype(np.int64) - zeros["zx"], filters, stride, groups)
    )


@pytest.mark.parametrize(("weight", "side"), [(3, 6), (-128, 4)])
def test_winograd_takes_the_largest_tile_that_is_sure_to_be_exact(weight, side):
    x, w = np.full((1, 256, 28, 28), 255, np.uint8), np.full((128, 256, 3, 3), weight, np.int8)
    model = from_nodes("y = ConvInteger <pads = [1, 1, 1, 1]> (x, w)", {"x": x}, {"w": w})
    assert f"int16({side}, {side}, 256, 128)" in tw.show(model, stage="graph", target="x86-64-v3")
    want = convolved(x[:, :1].astype(np.int64), w[:, :1].astype(np.int64), 1, 1) * 256
    assert_everywhere(model, {"x": x}, want)


def plain_product(left, right, operand):
    shape = (70, 45) if operand == "B[k, j]" else (45, 70)
    return tw.parse(f"""
@T.prim_func
def main(A: T.Buffer((33, 70), "{left}"), B: T.Buffer({shape}, "{right}"),
         C: T.Buffer((33, 45), "int32")):
    for i in range(33):
        for j in range(45):
            C[i, j] = 0
            for k in range(70):
                C[i, j] += T.int32(A[i, k]) * T.int32({operand})
""")


@pytest.mark.parametrize("operand", ["B[k, j]", "B[j, k]"])
@pytest.mark.parametrize(
    ("left", "right"),
    [("uint8", "int8"), ("int8", "int8"), ("int16", "uint8"), ("uint16", "int16")],
)
def test_plain_loops_take_the_same_rule_and_wrap(left, right, operand):
    a, b = extreme(np.dtype(left), 33, 70), extreme(np.dtype(right), 70, 45)
    for target in runnable_targets():
        kernel = tw.compile(plain_product(left, right, operand), target=target)
        assert "integer products, by" in kernel.explain()
        c = np.empty((33, 45), np.int32)
        kernel(a, b if operand == "B[k, j]" else b.T.copy(), c)
        np.testing.assert_array_equal(c, (a.astype(np.int64) @ b).astype(np.int32), target)


@pytest.mark.parametrize(("target", "instruction"), INSTRUCTIONS.items())
def test_each_target_gets_its_instruction(target, instruction):
    listing = tw.show(plain_product("uint8", "int8", "B[k, j]"), stage="asm", target=target)
    assert listing.count(f"\t{instruction}") >= 8
    assert "vpmaddubsw" not in listing
