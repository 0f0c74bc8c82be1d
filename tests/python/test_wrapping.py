"""Positions, sizes and counters that are used as data wrap as int64 does."""

import numpy as np
import pytest
from models import check_nodes, f32, from_nodes, i64, normal, result_of

import tilewright as tw

BIG = 6364136223846793005
LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
NUMBERS = {"zero": i64(0), "one": i64(1), "big": i64(BIG), "size": i64(1000), "yes": np.array(True)}
LENGTH = "shape = Shape(x) n = Gather(shape, zero) r = Range(zero, n, one) "


@pytest.mark.parametrize("dims", [{}, {"x": ["n"]}])
@pytest.mark.parametrize(
    ("nodes", "formula"),
    [
        ("p = Mul(r, big) y = Mod(p, size)", lambda r, n: r * BIG % 1000),
        ("p = Mul(r, big) y = Less(p, zero)", lambda r, n: r * BIG < 0),
        ("p = Mul(r, big) y = Max(p, r)", lambda r, n: np.maximum(r * BIG, r)),
        (
            "a = Mul(r, r) b = Mul(a, a) p = Mul(b, size) y = Mod(p, size)",
            lambda r, n: r**4 * 1000 % 1000,
        ),
        ("p = Mul(n, big) y = Mod(p, size)", lambda r, n: n * BIG % 1000),
        ("a = Mul(n, n) b = Mul(a, a) y = Greater(b, zero)", lambda r, n: n**4 > 0),
    ],
)
def test_hashes_of_positions_and_sizes(nodes, formula, dims):
    n = 60_000
    got = result_of(LENGTH + nodes, {"x": np.zeros(n, np.int8)}, NUMBERS, dims=dims)
    np.testing.assert_array_equal(got, formula(np.arange(n), i64([n])).reshape(got.shape))


def test_a_product_of_sizes_that_overflows_is_an_error():
    nodes = "shape = Shape(x) n = Gather(shape, zero) a = Mul(n, n) y = Mul(a, million)"
    feeds = {"x": np.zeros((5, 0), np.int8)}
    weights = NUMBERS | {"million": i64(10**6)}
    model = tw.compile(from_nodes(nodes, feeds, weights, dims={"x": ["n", 0]}))
    assert model.run(feeds)["y"] == 25 * 10**6
    with pytest.raises(tw.Error, match="overflows"):
        model.run({"x": np.zeros((10**7, 0), np.int8)})


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
def test_the_extreme_of_a_loop_counter(operator):
    nodes = f"""y = Loop(n, yes) <body = b (int64 i, bool c) => (bool d, int64 m) {{
        j = Unsqueeze(i, axis) p = Concat<axis=0>(j, two) m = {operator}<keepdims=0>(p)
        d = Identity(c) }}>"""
    check_nodes(nodes, [{"n": i64(5)}], NUMBERS | {"axis": i64([0]), "two": i64([2])})


def test_a_gather_at_a_loop_counter_is_still_checked():
    nodes = """y = Loop(n, yes) <body = b (int64 i, bool c) => (bool d, float[1,4] row) {
        j = Unsqueeze(i, axis) row = Gather(x, j) d = Identity(c) }>"""
    feeds = {"x": normal(5, 4), "n": i64(5)}
    model = tw.compile(from_nodes(nodes, feeds, NUMBERS | {"axis": i64([0])}))
    np.testing.assert_array_equal(model.run(feeds)["y"], feeds["x"][:, None])
    with pytest.raises(tw.Error, match="index 5 is out of range"):
        model.run(feeds | {"n": i64(6)})


def test_three_scales_of_an_open_image_are_joined():
    nodes = """a = MaxPool<kernel_shape=[1,1], strides=[8,8]>(x)
        b = MaxPool<kernel_shape=[1,1], strides=[2,2]>(a)
        c = MaxPool<kernel_shape=[1,1], strides=[2,2]>(b)
        p = Reshape(a, s) q = Reshape(b, s) r = Reshape(c, s) y = Concat<axis=2>(p, q, r)"""
    all_feeds = [{"x": normal(1, 1, 64, 64)}, {"x": normal(1, 1, 33, 97)}]
    check_nodes(nodes, all_feeds, {"s": i64([1, 1, -1])}, dims={"x": [1, 1, "h", "w"]})


@pytest.mark.parametrize(
    "bounds", [(LEAST, MOST, 2**62), (MOST, LEAST, -(2**62)), (MOST, LEAST, 1)]
)
def test_a_range_may_span_all_of_int64(bounds):
    values = dict(zip("abc", map(i64, bounds), strict=True))
    assert result_of("y = Range(a, b, c)", values).tolist() == list(range(*bounds))
    assert result_of("y = Range(a, b, c)", {}, values).tolist() == list(range(*bounds))


def test_a_slice_may_take_the_largest_step():
    feeds = {"x": f32([1, 2, 3]), "step": i64([MOST])}
    weights = {"start": i64([0]), "end": i64([MOST])}
    assert result_of("y = Slice(x, start, end, start, step)", feeds, weights).tolist() == [1]
