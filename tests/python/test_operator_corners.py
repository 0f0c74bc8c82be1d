"""Corners of the specification: ties, absent bounds and noise."""

import math
from fractions import Fraction

import numpy as np
import pytest
from models import from_nodes, i64, normal, result_of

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
