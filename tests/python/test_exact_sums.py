"""Rewrites leave exact results exact, and long sums stay accurate."""

import numpy as np
import onnx
import pytest
from models import check_nodes, f32, from_nodes, i64, normal, result_of

import tilewright as tw

CONV = "c = Conv<pads=[1, 1, 1, 1]>(x, w) "
MASK = np.zeros((1, 16, 16, 16), np.float32)
MASK[..., 5:9, 6:11] = 1
WHOLE = np.random.default_rng(0).integers(-3, 4, (16, 16, 3, 3), np.int8)
POSITIVE = np.abs(normal(16, 16, 3, 3))


@pytest.mark.parametrize(
    ("weights", "nodes"),
    [
        ({"w": f32(WHOLE)}, ""),
        ({"w": f32(WHOLE) / 8}, ""),
        ({"h": WHOLE.astype(np.float16)}, "w = Cast<to=1>(h)"),
        ({"q": WHOLE, "s": f32(0.125)}, "w = DequantizeLinear(q, s)"),
        ({"r": POSITIVE}, "w = Round(r)"),
        ({"s": i64(WHOLE.shape)}, "w = ConstantOfShape<value = float[1] {1}>(s)"),
    ],
)
def test_a_filter_of_whole_numbers_counts_exactly(weights, nodes):
    check_nodes(f"{nodes} {CONV} y = Identity(c)", [{"x": MASK}], weights, tolerance=0)


@pytest.mark.parametrize(
    "reader",
    [
        "y = Greater(c, zero)",
        "y = Sign(c)",
        "r = Relu(c) p = MaxPool<kernel_shape=[2, 2]>(r) y = Equal(p, zero)",
        "t = Transpose(c) y = Cast<to=9>(t)",
        "y = NonZero(c)",
        """y = If(yes) <then_branch = a () => (bool[] t) { t = Greater(c, zero) },
                        else_branch = b () => (bool[] e) { e = Less(c, zero) }>""",
    ],
)
def test_a_sum_of_zeros_that_is_compared_is_zero(reader):
    feeds = {"x": MASK, "yes": np.array(True)}
    check_nodes(CONV + reader, [feeds], {"w": POSITIVE, "zero": f32(0)}, tolerance=0)


@pytest.mark.parametrize(
    "reader", ["y = LeakyRelu(c)", "p = Conv(c, mix) y = ArgMax<axis=1>(p)", "y = Softmax(c)"]
)
def test_ordinary_layers_keep_winograd(reader, tilewright, tmp_path):
    weights = {"w": normal(16, 16, 3, 3).astype(np.float16), "mix": normal(4, 16, 1, 1)}
    weights["w"] = f32(weights["w"])
    onnx.save(from_nodes(CONV + reader, {"x": MASK}, weights), tmp_path / "m.onnx")
    assert "filter_transform" in tilewright("show m.onnx")


def test_a_factor_after_a_product_stays_after_it():
    weights = {"w": f32([[1e-30, 0], [0, 1e30]]), "s": f32([1e-20, 1e20])}
    got = result_of("p = MatMul(x, w) y = Mul(p, s)", {"x": f32([[1e30, 1e-30]])}, weights)
    np.testing.assert_allclose(got, [[1e-20, 1e20]], rtol=1e-6)


def test_float16_is_added_in_float32():
    ones, first = np.ones(3000, np.float16), np.zeros((3000, 1), np.int64)
    assert result_of("y = CumSum(x, axis)", {"x": ones}, {"axis": i64(0)})[-1] == 3000
    scatter = 'y = ScatterND<reduction="add">(x, at, ones)'
    assert result_of(scatter, {"x": ones[:1] * 0, "at": first, "ones": ones}) == [3000]
    feeds = {"x": ones[:1] * 2048, "one": ones[:1]}
    assert result_of("y = Sum(x, one, one)", feeds) == [2050]


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    ("nodes", "shape", "formula"),
    [
        ("y = Gemm<transA=1>(x, x)", (1_000_003, 8), lambda x: x.T @ x),
        ("y = ReduceSum<keepdims=0>(x, first)", (1_000_003, 8), lambda x: x.sum(0)),
        ("y = ReduceSum<keepdims=0>(x)", (8_000_003, 1), lambda x: x.sum()),
        ("y = ReduceSum<keepdims=0>(x, outer)", (150_001, 7, 4), lambda x: x.sum((0, 1))),
        ('y = Einsum<equation="ka,ka->a">(x, x)', (1_000_003, 3), lambda x: (x * x).sum(0)),
    ],
)
def test_a_long_sum_is_accurate_and_the_same_everywhere(nodes, shape, formula, is_open):
    x = np.random.default_rng(0).random(shape, np.float32)
    weights = {"first": i64([0]), "outer": i64([0, 1])}
    source = from_nodes(nodes, {"x": x}, weights, dims={"x": ["n", *shape[1:]]} if is_open else {})
    one, three = (tw.compile(source, threads=threads) for threads in (1, 3))
    for rows in [x, x[:1025], x[:5], x[:0]] if is_open else [x]:
        got = one.run({"x": rows})["y"]
        np.testing.assert_allclose(got, formula(rows.astype(np.float64)), rtol=4e-6)
        assert got.tobytes() == three.run({"x": rows})["y"].tobytes()
