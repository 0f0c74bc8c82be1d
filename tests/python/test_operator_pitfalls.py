"""Faults that other ONNX compilers have had. Each case runs on constants and on run-time inputs."""

import numpy as np
import onnx
import pytest
from models import assert_close, make_model, normal, one_node, reference

import tilewright as tw

NAN = np.nan
ONE_TO_FIVE = np.arange(1, 6, dtype=np.float32)
FROM_THE_END = np.array([-1, -3, 0])


def f32(values):
    return np.array(values, np.float32)


@pytest.fixture(params=["constant", "run-time"])
def run(request):
    def evaluate(nodes, **inputs):
        feeds, weights = ({}, inputs) if request.param == "constant" else (inputs, {})
        model = one_node(nodes, [feeds], weights, opset=19)
        # Only the last result is an output, so that the nodes are free to fuse.
        del model.graph.output[:-1]
        return tw.compile(model, threads=1).run(feeds)["y"]

    return evaluate


@pytest.mark.parametrize(
    ("nodes", "inputs", "want"),
    [
        ("y = Mod(a, b)", {"a": np.array([-5, 5]), "b": np.array([3, -3])}, [1, -1]),
        ("y = Mod<fmod=1>(a, b)", {"a": np.array([-5]), "b": np.array([3])}, [-2]),
        ("y = Mod<fmod=1>(a, b)", {"a": f32([-5.5]), "b": f32([3])}, [-2.5]),
        (
            "y = Div(a, b)",
            {"a": np.array([2**62 + 3, -(2**53) - 1, -7]), "b": np.array([3, 1, 2])},
            [(2**62 + 3) // 3, -(2**53) - 1, -3],
        ),
        (
            "y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1>(x)",
            {"x": ONE_TO_FIVE.reshape(1, 1, 5)},
            [[[1.5, 3.5, 5]]],
        ),
        ("y = Gather(x, i)", {"x": ONE_TO_FIVE, "i": FROM_THE_END}, [5, 3, 1]),
        ("y = GatherElements(x, i)", {"x": ONE_TO_FIVE, "i": FROM_THE_END}, [5, 3, 1]),
        ("y = GatherND(x, i)", {"x": ONE_TO_FIVE, "i": FROM_THE_END[:, None]}, [5, 3, 1]),
        (
            "y = ScatterElements(x, i, u)",
            {"x": ONE_TO_FIVE, "i": FROM_THE_END, "u": f32([7, 8, 9])},
            [9, 2, 8, 4, 7],
        ),
        (
            "y = ScatterND(x, i, u)",
            {"x": ONE_TO_FIVE, "i": FROM_THE_END[:, None], "u": f32([7, 8, 9])},
            [9, 2, 8, 4, 7],
        ),
        ("y = Relu(x)", {"x": f32([NAN, -1] * 40)}, [NAN, 0] * 40),
        ("y = Max(a, b)", {"a": f32([NAN, 1]), "b": f32([1, NAN])}, [NAN, NAN]),
        ("y = Clip(x, a, b)", {"x": f32([NAN, 9]), "a": f32(0), "b": f32(6)}, [NAN, 6]),
        (
            "z = Pad(x, p) y = MaxPool<kernel_shape=[3, 3], strides=[3, 3]>(z)",
            {"x": -np.ones((1, 1, 4, 4), np.float32), "p": np.array([0, 0, 1, 1] * 2)},
            [[[[0, 0], [0, 0]]]],
        ),
    ],
)
def test_values(run, nodes, inputs, want):
    assert np.array_equal(run(nodes, **inputs), want, equal_nan=True)


def test_same_padding_counts_the_dilation(run):
    x, w = normal(1, 1, 22), normal(1, 1, 3)
    y = run('y = Conv<dilations=[2], auto_pad="SAME_UPPER">(x, w)', x=x, w=w)
    padded = np.pad(x, [(0, 0), (0, 0), (2, 2)])
    assert_close(y, sum(padded[..., 2 * k : 2 * k + 22] * w[0, 0, k] for k in range(3)))


def test_output_padding_is_kept(run):
    call = "y = ConvTranspose<strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1]>(x, w)"
    inputs = {"x": normal(1, 2, 28, 28), "w": normal(2, 3, 3, 3)}
    y = run(call, **inputs)
    assert y.shape == (1, 3, 56, 56)
    assert_close(y, reference(one_node(call, [inputs]), inputs)[0])


def test_external_data_of_length_zero_is_read_to_its_size(tmp_path):
    feeds = {"x": ONE_TO_FIVE}
    model = one_node("y = Add(x, w)", [feeds], {"w": ONE_TO_FIVE})
    weight = model.graph.initializer[0]
    (tmp_path / "weights").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "weights", length=0)
    weight.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert_close(tw.compile(tmp_path / "model.onnx").run(feeds)["y"], 2 * ONE_TO_FIVE)


@pytest.mark.parametrize("op", ["ConvInteger", "MatMulInteger"])
def test_an_integer_weight_of_zero_gives_zeros(op):
    graph = f"(uint8[1,1,7,1] x) => (int32[1,1,7,1] y) {{ p = {op}(x, w) y = Neg(p) }}"
    model = tw.compile(make_model(graph, {"w": np.zeros((1, 1, 1, 1), np.uint8)}))
    y = model.run({"x": np.full((1, 1, 7, 1), 9, np.uint8)})["y"]
    np.testing.assert_array_equal(y, np.zeros((1, 1, 7, 1), np.int32))
