"""Files and calls that stray from the usual form, which ONNX Runtime runs or refuses."""

import numpy as np
import onnx
import pytest
from models import assert_matches_reference, check_nodes, f32, from_nodes, i64, normal, result_of
from onnx import helper, numpy_helper

import tilewright as tw

YES = {"yes": np.array(True)}


def test_nodes_come_in_any_order():
    nodes = """y = If(yes) <then_branch = a () => (float[3] t) { t = Neg(u) u = Add(late, x) },
                            else_branch = b () => (float[3] e) { e = Identity(x) }>
        late = local.twice(x)"""
    function = "twice(a) => (c) { c = Add(b, b) b = Identity(a) }"
    x = normal(3)
    np.testing.assert_array_equal(result_of(nodes, {"x": x} | YES, functions=function), -3 * x)


def test_a_cycle_is_refused():
    with pytest.raises(tw.Error, match="form a cycle"):
        result_of("y = Add(a, x) a = Neg(y)", {"x": normal(3)})


@pytest.mark.parametrize("name", ["-1", "n", "dynamic"])
def test_one_name_may_stand_for_unrelated_extents(name):
    shapes = [((3, 3), (3,)), ((3, 4), (4,)), ((2, 5), (1,)), ((5, 5), (5,))]
    all_feeds = [{"a": normal(*a), "b": normal(*b)} for a, b in shapes]
    check_nodes("y = Add(a, b)", all_feeds, dims={"a": [name, name], "b": [name]})


def test_shapes_may_pin_one_name_to_two_extents():
    source = from_nodes("y = Neg(x)", {"x": normal(3, 4)}, dims={"x": ["n", "n"]})
    assert tw.compile(source, shapes={"x": (3, 4)}).outputs == [("y", "float32", [3, 4])]


def test_an_initializer_is_a_default_for_its_input():
    x, w, b = normal(3, 8), normal(8, 4, seed=1), normal(4, seed=1)
    source = from_nodes(
        "y = Gemm(x, w, b)", {"b": b, "x": x, "w": w}, {"w": normal(8, 4), "b": normal(4)}
    )
    assert_matches_reference(source, {"x": x}, {"x": x, "w": w}, {"x": x, "w": w, "b": b}, {"x": x})
    model = tw.compile(source)
    assert [name for name, _, _ in model.inputs] == ["x"]
    with pytest.raises(tw.Error, match=r"input 'w' must have shape \(8, 4\)"):
        model.run({"x": x, "w": w[:4]})


def test_a_given_initializer_may_fix_an_axis():
    x = normal(3, 4)
    source = from_nodes("y = ReduceSum(x, a)", {"x": x, "a": i64([0])}, {"a": i64([0])})
    assert_matches_reference(source, {"x": x}, {"x": x, "a": i64([1])})


def test_one_element_stands_for_a_scalar():
    all_feeds = [{"x": normal(3), "s": f32(s)} for s in (2, [3], [[4]])]
    check_nodes("y = Mul(x, s) y2 = Neg(s)", all_feeds)


def test_squeeze_without_axes_takes_the_extents_of_each_call():
    all_feeds = [{"x": normal(n, 1, m)} for n, m in [(2, 3), (1, 3), (2, 1), (1, 1), (4, 5)]]
    check_nodes("s = Squeeze(x) y = Neg(s)", all_feeds, dims={"x": ["n", 1, "m"]})


def test_squeeze_without_axes_follows_sizes_from_data():
    all_feeds = [{"x": f32(x)} for x in ([0, 1, 1], [0, 0, 1], [0, 0, 0])]
    check_nodes("y0 = Neg(x) at = NonZero(x) y = Squeeze(at)", all_feeds)


def test_a_model_may_work_only_once_its_batch_is_squeezed_away():
    feeds = {"x": normal(1, 3, 4)}
    nodes, weights = "s = Squeeze(x) y = Gemm(s, w)", {"w": normal(4, 2)}
    source = from_nodes(nodes, feeds, weights, dims={"x": ["n", 3, 4]})
    assert_matches_reference(source, feeds)
    with pytest.raises(tw.Error, match="must have 2 dimensions"):
        tw.compile(source).run({"x": normal(2, 3, 4)})


def test_an_export_says_when_a_call_needs_another_rank(tmp_path):
    source = from_nodes("y = Squeeze(x)", {"x": normal(2, 3)}, dims={"x": ["n", 3]})
    tw.compile(source).export(tmp_path)
    with pytest.raises(tw.Error, match="depends on which extents are 1"):
        tw.load(tmp_path).run({"x": normal(1, 3)})


@pytest.mark.parametrize("change", ["b = Add(a, x)", "b = Unsqueeze(a, axis)"])
def test_a_carried_value_may_gain_a_rank(change):
    nodes = f"""y, y2 = Loop(n, yes, zero) <body = step (int64 i, bool c, float[] a)
        => (bool d, float[] b, int64 j) {{ {change} d = Identity(c) j = Identity(i) }}>"""
    feeds = {"x": f32([1, 2, 3]), "n": i64(1)}
    model = tw.compile(from_nodes(nodes, feeds, YES | {"zero": f32(0), "axis": i64([0])}))
    for n in (3, 1, 0):
        got = model.run(feeds | {"n": i64(n)})
        want = np.zeros([1] * n) if "Unsqueeze" in change or n == 0 else feeds["x"] * n
        np.testing.assert_array_equal(got["y"], f32(want), strict=True)
        np.testing.assert_array_equal(got["y2"], np.arange(n), strict=True)


def sparse(values, indices, shape):
    parts = numpy_helper.from_array(f32(values), "w"), numpy_helper.from_array(i64(indices))
    return helper.make_sparse_tensor(*parts, shape)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("is_node", [False, True])
def test_a_weight_may_be_sparse(indices, is_node):
    x, tensor = normal(2, 3), sparse([5, 7], indices, [2, 3])
    source = from_nodes("y = Add(x, w)", {"x": x})
    if is_node:
        source.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=tensor))
    else:
        source.graph.sparse_initializer.append(tensor)
    got = tw.compile(source).run({"x": x})["y"]
    np.testing.assert_array_equal(got, x + f32([[0, 5, 0], [0, 0, 7]]))


@pytest.mark.parametrize("indices", [[6], [-1], [[0, 3]], [1, 2]])
def test_bad_sparse_indices_are_refused(indices):
    source = from_nodes("y = Identity(w)", {})
    source.graph.sparse_initializer.append(sparse([5], indices, [2, 3]))
    with pytest.raises(tw.Error, match=r"tensor 'w': its .*ind"):
        tw.compile(source)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu(x, x)", "one too many"),
        ("y = Sub(x, x, x)", "one too many"),
        ("y = MatMul(x, x, x)", "one too many"),
        ("y = Constant<value_int=1>(x)", "one too many"),
        ("s = SequenceConstruct(x) y = SequenceLength(s, x)", "one too many"),
        ("y = Gemm(x, x, tall)", "extent 0 of the addend must be 1 or 1, but is 3"),
        ("y = LayerNormalization(x, tall)", "extent 0 of the scale"),
        ("y = Gemm(x, whole, x)", "must have one type"),
        ("y = And(whole, whole)", "must hold bools"),
        ("y = Clip(whole, x)", "must have one type"),
        ("p = Constant<value_ints=[0, 0, 1, 1]>() y = Pad(whole, p, x)", "must have one type"),
        ("y = BitShift(whole, whole)", "'direction' is missing"),
        ("y = Softmax<axis=0, axis=1>(x)", "the attribute 'axis' twice"),
    ],
)
def test_malformed_nodes_are_refused(nodes, message):
    feeds = {"x": normal(1, 1), "tall": normal(3, 1), "whole": i64([[1]])}
    with pytest.raises(tw.Error, match=message):
        result_of(nodes, feeds)


def test_what_the_float16_converter_writes():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    feeds = {"x": f32([-1, 2])}
    source = from_nodes("y = Relu(x)", feeds)
    source.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [2]))
    assert_matches_reference(convert_float_to_float16(source, keep_io_types=True), feeds)
