"""Running totals, scatters, sorting and selection, whose result sizes may depend on data."""

import numpy as np
import pytest
from models import assert_matches_reference, make_model, normal

import tilewright as tw


def coarse(*shape):
    """Few distinct values, so that there are ties and zeros."""
    return np.round(normal(*shape)) + np.float32(0)


@pytest.mark.parametrize("flags", ["exclusive = 0", "exclusive = 1, reverse = 1"])
def test_cumulative_sums(flags):
    model = make_model(
        f"(float[a,b] x, int64 axis) => (float[a,b] y) {{ y = CumSum<{flags}>(x, axis) }}"
    )
    feeds = [{"x": normal(*s), "axis": np.array(a)} for s in [(5, 37), (0, 2)] for a in (0, -1)]
    assert_matches_reference(model, *feeds)


@pytest.mark.parametrize("reduction", ["add", "mul", "max"])
def test_scatters_merge_repeated_indices(reduction):
    model = make_model(
        f"""(float[n,m] x, int64[k,1] rows, int32[k,m] at, float[k,m] u)
                => (float[n,m] y, float[n,m] z) {{
            y = ScatterND<reduction = "{reduction}">(x, rows, u)
            z = ScatterElements<reduction = "{reduction}">(x, at, u) }}"""
    )
    random = np.random.default_rng(0)
    feeds = {
        "x": normal(4, 37),
        "rows": random.integers(-4, 4, (6, 1)),
        "at": random.integers(-4, 4, (6, 37), np.int32),
        "u": normal(6, 37),
    }
    assert_matches_reference(model, feeds)
    compiled = tw.compile(model)
    with pytest.raises(tw.Error, match=r"ScatterND 'y'.*index 4 is out of range"):
        compiled.run(feeds | {"rows": np.full((6, 1), 4)})
    with pytest.raises(tw.Error, match=r"ScatterElements 'z'.*index -5 is out of range"):
        compiled.run(feeds | {"at": np.full((6, 37), -5, np.int32)})


def test_a_scattered_mean_rounds_down_and_does_not_overflow():
    model = make_model(
        """(int64[3] x, int64[4] at, int64[4] u) => (int64[3] y) {
            y = ScatterElements<reduction = "mean">(x, at, u) }"""
    )
    big = 2**63 - 1
    feeds = {"x": [big, -2, 7], "at": [0, 1, 0, 1], "u": [big, -3, big - 1, -3]}
    y = tw.compile(model).run({name: np.array(values) for name, values in feeds.items()})["y"]
    assert y.tolist() == [big - 1, -3, 7]


def test_sizes_from_data_flow_into_later_nodes():
    model = make_model(
        """(float[a,b] x, bool[a] keep) => (int64[?,?] at, float[?,?] y) {
            found = NonZero(x)
            at = Transpose(found)
            rows = Compress<axis = 0>(x, keep)
            columns = Transpose(rows)
            y = MatMul(rows, columns) }"""
    )
    feeds = [{"x": coarse(n, 9), "keep": normal(n) > 0} for n in (1, 6, 200)]
    nothing = {"x": np.zeros((3, 2), np.float32), "keep": np.zeros(3, bool)}
    assert_matches_reference(model, *feeds, nothing)


@pytest.mark.parametrize("attributes", ["axis = -1", "axis = 0, largest = 0"])
def test_top_k_breaks_ties_by_index(attributes):
    model = make_model(
        f"""(float[a,b] x, int64[1] k)
                => (float[?,?] v, int64[?,?] i) {{ v, i = TopK<{attributes}>(x, k) }}"""
    )
    sizes = [(1, 1), (7, 7), (40, 0), (40, 17), (300, 1), (300, 257)]
    assert_matches_reference(model, *[{"x": coarse(n, n), "k": np.array([k])} for n, k in sizes])
    with pytest.raises(tw.Error, match=r"TopK 'v'.*cannot take 4 of 3"):
        tw.compile(model).run({"x": normal(3, 3), "k": np.array([4])})


@pytest.mark.parametrize(
    "attributes", ["sorted = 1", "sorted = 0", "axis = 0", "axis = 1, sorted = 0"]
)
def test_unique(attributes):
    model = make_model(
        f"""(float[a,b] x) => (float[] y, int64[?] first, int64[?] group, int64[?] size) {{
            y, first, group, size = Unique<{attributes}>(x) }}"""
    )
    assert_matches_reference(model, *[{"x": coarse(*s)} for s in [(1, 1), (300, 2), (2, 300)]])


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    model = make_model(
        f"""(float[b,n,4] boxes, float[b,c,n] scores, int64 most, float overlap, float least)
                => (int64[?,3] y) {{
            y = NonMaxSuppression<center_point_box = {centred}>(
                boxes, scores, most, overlap, least) }}"""
    )
    feeds = [
        {
            "boxes": abs(normal(2, n, 4)),
            "scores": normal(2, 3, n),
            "most": np.array(most),
            "overlap": np.array(0.3, np.float32),
            "least": np.array(least, np.float32),
        }
        for n, most, least in [(1, 5, -9), (400, 2**62, 0), (400, 7, -9), (50, 0, 0), (50, 5, 9)]
    ]
    assert_matches_reference(model, *feeds)
