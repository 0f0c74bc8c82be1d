"""Symbolic sizes, sizes that come from data, and empty tensors."""

import numpy as np
import pytest
from models import assert_matches_reference, make_model, normal

import tilewright as tw

RESHAPE = "(float[a,b,c] x, int64[3] s) => (float[?,?,?] y) { y = Reshape(x, s) }"


def test_a_shape_read_at_run_time_honours_zero_and_minus_one():
    shapes = [(4, 3, 2), (0, -1, 2), (-1, 0, 1), (0, 0, 0), (1, 1, -1), (0, 12, 1)]
    feeds = [{"x": normal(2, 3, 4), "s": np.array(shape)} for shape in shapes]
    assert_matches_reference(make_model(RESHAPE), *feeds)


@pytest.mark.parametrize(
    "shape",
    [(-1, -1, 2), (5, -1, 1), (-2, -3, 4), (2, 3, 5), (2**62 + 6, 4, 1), (2**32, 2**32, -1)],
)
def test_a_bad_shape_read_at_run_time_names_the_node(shape):
    with pytest.raises(tw.Error, match="Reshape 'y'"):
        tw.compile(make_model(RESHAPE)).run({"x": normal(2, 3, 4), "s": np.array(shape)})


def test_a_size_that_is_zero_in_a_shape_is_never_taken_literally():
    model = make_model(
        "(float[a,b] x, float[c,d] like) => (float[?,?] y) { s = Shape(like) y = Reshape(x, s) }"
    )
    assert_matches_reference(model, {"x": normal(2, 6), "like": normal(3, 4)})
    with pytest.raises(tw.Error, match=r"Reshape 'y'.*allowzero"):
        tw.compile(model).run({"x": normal(5, 0), "like": normal(0, 0)})


@pytest.mark.parametrize("op", ["Add", "MatMul"])
def test_a_symbolic_extent_of_one_broadcasts(op):
    last = {"Add": ("c", "d"), "MatMul": ("4,4", "4,4")}[op]
    model = make_model(
        f"""(float[a,{last[0]}] x, float[b,{last[1]}] y)
                => (float z) {{ t = {op}(x, y) z = Sub(t, x) }}"""
    )
    rows = [(3, 3), (1, 3), (3, 1), (1, 1), (0, 1), (1, 0)]
    tails = [((19,), (19,)), ((1,), (19,)), ((19,), (1,))] if op == "Add" else [((4, 4), (4, 4))]
    compiled = tw.compile(model)
    for a, b in rows:
        for c, d in tails:
            x, y = normal(a, *c), normal(b, *d, seed=1)
            want = (x + y if op == "Add" else x @ y) - x
            got = compiled.run({"x": x, "y": y})["z"]
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, atol=1e-5)


def test_input_sizes_that_contradict_each_other_name_the_node():
    compiled = tw.compile(make_model("(float[a] x, float[b] y) => (float[?] z) { z = Add(x, y) }"))
    with pytest.raises(tw.Error, match=r"Add 'z'.*are 2 and 3"):
        compiled.run({"x": normal(2), "y": normal(3)})


def test_an_index_out_of_range_names_the_node():
    model = make_model("(float[n] x, int64[k] i) => (float[k] y) { y = Gather(x, i) }")
    with pytest.raises(tw.Error, match=r"Gather 'y'.*index 5 is out of range"):
        tw.compile(model).run({"x": normal(5), "i": np.array([0, 5])})


def test_a_size_from_data_is_checked_before_memory_is_taken():
    model = make_model(
        """(int64[2] s) => (float y) {
            ones = ConstantOfShape<value = float[1] {1}>(s)
            soft = Softmax(ones)
            y = ReduceSum<keepdims = 0>(soft) }"""
    )
    assert_matches_reference(model, *[{"s": np.array(s)} for s in [(3, 4), (0, 4), (70, 1)]])
    compiled = tw.compile(model)
    for shape in [(-1, 4), (2**32, 2**32), (2**62, 0)]:
        with pytest.raises(tw.Error, match="ConstantOfShape 'ones'"):
            compiled.run({"s": np.array(shape)})


def test_extents_stay_short_through_many_layers():
    layers = "".join(
        f"c{i} = Slice(x{i}, one, back) x{i + 1} = Concat<axis = 0>(c{i}, two) " for i in range(60)
    )
    weights = {"one": [1], "back": [-1], "two": normal(2)}
    model = make_model(f"(float[n] x0) => (float[?] x60) {{ {layers} }}", weights)
    assert_matches_reference(model, *[{"x0": normal(n)} for n in (0, 1, 2, 200)])
