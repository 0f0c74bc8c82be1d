"""Corners of the specification: ties, absent bounds, noise, and the order of roundings."""

import math
from fractions import Fraction

import numpy as np
import pytest
from models import check_nodes, f32, from_nodes, i64, normal, result_of

import tilewright as tw

HALF = Fraction(1, 2)
COORDINATES = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF if new > 1 else 0,
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
}
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("mapping", COORDINATES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_resize_to_a_size_is_exact(mapping, rounding):
    modes = f'coordinate_transformation_mode="{mapping}", nearest_mode="{rounding}"'
    feeds = {"x": np.zeros(1, np.float32), "size": i64([1])}
    nodes = f'y = Resize<{modes}>(x, "", "", size)'
    model = tw.compile(from_nodes(nodes, feeds, dims={"x": ["n"]}))
    for old in (1, 2, 14, 20, 26):
        for new in range(1, 66):
            got = model.run({"x": np.arange(old, dtype=np.float32), "size": i64([new])})["y"]
            want = [ROUNDINGS[rounding](COORDINATES[mapping](i, old, new)) for i in range(new)]
            np.testing.assert_array_equal(got, np.clip(want, 0, old - 1))


@pytest.mark.parametrize(
    ("dtype", "opset"), [(np.float32, 9), (np.float32, 13), (np.float16, 13), (np.float64, 13)]
)
def test_an_absent_bound_of_clip_is_the_last_finite_number(dtype, opset):
    got = result_of("y = Clip(x)", {"x": np.array([np.inf, -np.inf, np.nan], dtype)}, opset=opset)
    np.testing.assert_array_equal(got, [np.finfo(dtype).max, np.finfo(dtype).min, np.nan])


@pytest.mark.parametrize(
    "nodes",
    [
        "a = local.draw(x) b = local.draw(x) c = local.draw(x) y = Concat<axis=0>(a, b, c)",
        """y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[] r) {
            r = RandomNormal<shape=[50], seed=1.0>() d = Identity(c) }>""",
        """y = Scan(rows) <num_scan_inputs=1, body = b (float[] a) => (float[] r) {
            r = local.draw(a) }>""",
    ],
)
def test_each_call_and_iteration_draws_its_own_noise(nodes):
    feeds = {"x": normal(1, 50), "rows": normal(3, 50), "n": i64(3)}
    noise = result_of(nodes, feeds, functions="draw(a) => (b) { b = RandomNormalLike(a) }")
    assert noise.shape == (3, 50)
    assert np.abs(np.corrcoef(noise) - np.eye(3)).max() < 0.5


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_a_float16_sum_meets_its_bias_before_it_is_rounded(operator):
    weights = {"w": np.full((1, 1, 1), 300, np.float16), "b": np.array([-60000], np.float16)}
    feeds = {"x": np.full((1, 1, 1), 300, np.float16)}
    assert result_of(f"y = {operator}(x, w, b)", feeds, weights).item() == 30000


def test_a_mean_of_integers_does_not_wrap():
    feeds = {"x": np.array([2**31 - 1, 2**31 - 3], np.int32)}
    assert result_of("y = ReduceMean(x)", feeds).item() == 2**31 - 2


def test_a_batch_norm_subtracts_the_mean_before_it_scales():
    weights = {"g": f32([0.7]), "b": f32([0.5]), "m": f32([1e7]), "v": f32([1])}
    nodes = "y = BatchNormalization<epsilon=0.0>(x, g, b, m, v)"
    got = result_of(nodes, {"x": f32([[1e7], [1e7 + 1]])}, weights)
    np.testing.assert_allclose(got, [[0.5], [1.2]], rtol=1e-6)


@pytest.mark.parametrize("limit", [0.3, 0.6, 0.7, 1.0])
def test_a_range_of_floats_has_the_length_that_onnx_runtime_gives(limit):
    check_nodes("y = Range(a, b, c)", [{"b": f32(limit)}], {"a": f32(0), "c": f32(0.1)})


def test_uniform_noise_may_span_all_floats():
    got = result_of("y = RandomUniform<shape=[64], low=-3e38, high=3e38>()", {})
    assert -3e38 <= got.min() < -1e38 < 1e38 < got.max() <= 3e38


def test_a_loop_counter_has_the_rank_that_the_body_declares():
    nodes = """y = Loop(n, "") <body = b (int64[1] i, bool c) => (bool d, int64[1] j) {
                   d = Identity(c) j = Identity(i) }>"""
    check_nodes(nodes, [{"n": i64(3)}])


def test_a_name_for_unrelated_extents_may_have_a_primed_twin():
    feeds = {"a": normal(2), "b": normal(3), "c": normal(4)}
    check_nodes("y = Concat<axis=0>(a, b, c)", [feeds], dims={"a": ["n"], "b": ["n"], "c": ["n'"]})


def test_a_hash_inside_a_size_is_data():
    nodes = "n = Shape(x) h = Mul(n, big) d = Div(h, three) y = Mul(d, n)"
    weights = {"big": i64([2**61 + 1]), "three": i64([3])}
    check_nodes(nodes, [{"x": normal(n)} for n in (1, 3)], weights, dims={"x": ["n"]})
