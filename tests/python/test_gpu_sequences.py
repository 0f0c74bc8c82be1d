"""Running totals, scatters and sorts, whose forms for a GPU are parallel."""

import numpy as np
import pytest
from gpus import LANGUAGES, each_of, model_on
from models import assert_close, make_model, normal, reference

pytestmark = pytest.mark.filterwarnings("error::tilewright.PerformanceWarning")
LENGTHS = [1, 16, 33, 1025, 2500]


def whole(most, *shape):
    return np.random.default_rng(sum(shape)).integers(-most, most, shape)


def assert_agrees(language, model, all_feeds):
    compiled = model_on(language, model)
    for feeds in all_feeds:
        for got, want in zip(compiled.run(feeds).values(), reference(model, feeds), strict=True):
            assert_close(got, want)


@each_of(LANGUAGES)
def test_running_sums_and_nonzero(language):
    model = make_model(
        """(float[2,n] x, int32[1500,3] z) => (float a, float b, int32 c, int64 d) {
            a = CumSum(x, one)
            b = CumSum<exclusive = 1, reverse = 1>(x, one)
            c = CumSum<reverse = 1>(z, zero)
            d = NonZero(x) }""",
        {"zero": np.int64(0), "one": np.int64(1)},
    )
    z = whole(99, 1500, 3).astype(np.int32)
    lengths = [*LENGTHS, 70_001] if language == "opencl" else LENGTHS
    assert_agrees(language, model, [{"x": whole(2, 2, n).astype("f"), "z": z} for n in lengths])


@each_of(LANGUAGES)
def test_top_k_keeps_equals_in_order(language):
    model = make_model(
        """(float[n,2] x, int64[1] k, int32[300] z) => (float a, int64 b, int32 c, int64 d) {
            a, b = TopK<axis = 0>(x, k)
            c, d = TopK<largest = 0>(z, all) }""",
        {"all": np.array([300])},
    )
    z = whole(50, 300).astype(np.int32)
    sizes = [(1, 1), (16, 3), (33, 33), (1025, 1), (1025, 100), (700, 700), (40, 0)]
    feeds = [{"x": whole(200, n, 2).astype("f"), "k": np.array([k]), "z": z} for n, k in sizes]
    assert_agrees(language, model, feeds)


@each_of(LANGUAGES)
@pytest.mark.parametrize("how", ["none", "add", "max"])
def test_scatters_merge_in_order(language, how):
    model = make_model(
        f"""(float[40,3] x, int64[n,3] each, int64[n,1] rows, float[n,3] u) => (float a, float b) {{
            a = ScatterElements<reduction = "{how}">(x, each, u)
            b = ScatterND<reduction = "{how}">(x, rows, u) }}"""
    )
    merge = {"none": lambda _, new: new, "add": np.add, "max": np.maximum}[how]
    compiled, x = model_on(language, model), normal(40, 3)
    for n in [0, 1, 17, 600]:
        each, rows, u = whole(40, n, 3), whole(40, n, 1), normal(n, 3)
        a, b = x.copy(), x.copy()
        for i, j in np.ndindex(n, 3):
            a[each[i, j], j] = merge(a[each[i, j], j], u[i, j])
            b[rows[i, 0], j] = merge(b[rows[i, 0], j], u[i, j])
        got = compiled.run({"x": x, "each": each, "rows": rows, "u": u})
        np.testing.assert_equal(got, {"a": a, "b": b})


@each_of(LANGUAGES)
def test_boxes_are_suppressed_class_by_class(language):
    model = make_model(
        """(float[2,n,4] boxes, float[2,c,n] scores) => (int64 y) {
            y = NonMaxSuppression(boxes, scores, most, overlap, least) }""",
        {"most": np.array([9]), "overlap": np.float32([0.3]), "least": np.float32([0.5])},
    )
    sizes = [(1, 1), (70, 20), (300, 2)]
    feeds = [{"boxes": normal(2, n, 4), "scores": normal(2, c, n, seed=1)} for n, c in sizes]
    assert_agrees(language, model, feeds)
