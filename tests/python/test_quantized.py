"""Quantised models: what they mean, the files that ONNX Runtime's tools write, and their size."""

import logging

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from models import assert_close, from_nodes, i64, normal, reference, runnable_targets
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from random_codes import make_network

import tilewright as tw


def codes(dtype, *shape, seed=0):
    """Of 7 bits at most, since ONNX Runtime's products saturate on some CPUs."""
    limits = ml_dtypes.iinfo(dtype)
    shrink = 2 if limits.bits == 8 else 1
    random = np.random.default_rng([seed, *shape])
    return random.integers(limits.min // shrink, limits.max // shrink + 1, shape).astype(dtype)


def scales(*shape):
    return (np.abs(normal(*shape)) + 0.5).astype(np.float32) / np.float32(64)


def compare(nodes, feeds, weights, tolerance=1e-5, **options):
    model = from_nodes(nodes, feeds, weights, opset=21, **options)
    results = tw.compile(model).run(feeds).values()
    for got, want in zip(results, reference(model, feeds), strict=True):
        assert_close(got, want, tolerance)


def prepared_share(model, folder, **options):
    """The size of an export's weights, as a multiple of the file's."""
    tw.compile(model, **options).export(folder, name="net")
    return (folder / "tw_net.weights").stat().st_size / model.ByteSize()


@pytest.mark.filterwarnings("ignore::tilewright.PerformanceWarning")
@pytest.mark.parametrize("seed", range(24))
def test_scales_that_are_powers_of_two_give_the_reference_exactly(seed):
    model, feeds = make_network(seed)
    want = ReferenceEvaluator(model).run(None, feeds)[0]
    target = runnable_targets()[seed % len(runnable_targets())]
    np.testing.assert_array_equal(tw.compile(model, target=target).run(feeds)["y"], want)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16, ml_dtypes.int4])
def test_a_quantiser_rounds_to_even_and_saturates(dtype):
    steps = np.arange(-300, 300) / 2
    x = np.concatenate(
        [steps, steps * 300, [1e7, -1e7, -2e7, 3e38, -3e38, np.inf, -np.inf, np.nan]]
    )
    feeds = {"x": x.astype(np.float32)}
    weights = {"s": np.float32(1), "z": np.asarray(3, dtype)}
    got = tw.compile(from_nodes("y = QuantizeLinear(x, s, z)", feeds, weights, opset=21)).run(feeds)
    limits = ml_dtypes.iinfo(dtype)
    want = np.nan_to_num(np.clip(np.rint(x) + 3, limits.min, limits.max))
    np.testing.assert_array_equal(got["y"].astype(np.int64), want)


@pytest.mark.parametrize("scale", [2.0**16, 1e9 / 255, 3.4e38 / 255, 3e38])
def test_a_mask_of_a_huge_scale_adds_exactly_nothing(scale):
    nodes = """a = DequantizeLinear(x, s, z) b = DequantizeLinear(mask, huge, top)
        c = Add(a, b) y = QuantizeLinear(c, s, z)"""
    feeds = {"x": np.arange(256, dtype=np.uint8), "mask": np.tile(np.uint8([255, 254]), 128)}
    weights = {"s": np.float32(0.05), "z": np.uint8(131), "top": np.uint8(255)}
    model = from_nodes(nodes, feeds, weights | {"huge": np.float32(scale)})
    want = np.where(feeds["mask"] == 255, feeds["x"], 0)
    np.testing.assert_array_equal(tw.compile(model).run(feeds)["y"], want)


def small_network():
    nodes = """a = Conv <pads = [1, 1, 1, 1]> (x, first, bias) b = LeakyRelu(a)
        c = Conv <pads = [1, 1, 1, 1], group = 32> (b, depthwise) d = Sigmoid(c) e = Mul(c, d)
        f = Add(e, b) g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
        h = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (b) i = Concat <axis = 1> (g, h)
        j = Conv <pads = [1, 1, 1, 1]> (i, second) k = Relu(j) l = GlobalAveragePool(k)
        m = Flatten(l) n = Gemm <transB = 1> (m, dense, offset)
        y = MatMul(n, last) y2 = Softmax(n)"""
    weights = {
        "first": normal(32, 3, 3, 3, scale=0.2),
        "bias": normal(32),
        "depthwise": normal(32, 1, 3, 3, scale=0.3),
        "second": normal(128, 64, 3, 3, scale=0.05),
        "dense": normal(96, 128, scale=0.1),
        "offset": normal(96),
        "last": normal(96, 256, scale=0.1),
    }
    feeds = {"x": normal(4, 3, 16, 16)}
    model = from_nodes(nodes, feeds, weights, opset=21)
    del model.opset_import[1:]
    for output, width in zip(model.graph.output, (256, 96), strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, 1, [4, width]))
    return model, feeds


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.batches = iter([feeds])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize(
    ("layout", "activations", "weights", "per_channel"),
    [
        ("QDQ", "QUInt8", "QInt8", True),
        ("QDQ", "QInt8", "QInt8", False),
        ("QDQ", "QUInt8", "QUInt8", True),
        ("QDQ", "QUInt16", "QInt8", True),
        ("QDQ", "QInt16", "QInt16", False),
        ("QDQ", "QUInt8", "QInt4", True),
        ("QOperator", "QUInt8", "QInt8", True),
        ("QOperator", "QUInt8", "QUInt8", False),
        ("dynamic", "QUInt8", "QUInt8", False),
    ],
)
def test_what_the_tools_write_is_as_near_to_the_float_model(
    tmp_path, caplog, layout, activations, weights, per_channel
):
    caplog.set_level(logging.ERROR)
    source, feeds = small_network()
    path = tmp_path / "net.onnx"
    want = reference(source, feeds)[0]
    options = {"per_channel": per_channel, "weight_type": quantization.QuantType[weights]}
    if layout == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        options["activation_type"] = quantization.QuantType[activations]
        options["quant_format"] = quantization.QuantFormat[layout]
        quantization.quantize_static(source, path, Calibration(feeds), **options)
    exact = onnxruntime.SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    peer = onnxruntime.InferenceSession(path, exact).run(None, feeds)[0]
    model = tw.compile(path)
    ours, theirs = (np.linalg.norm(y - want) for y in (model.run(feeds)["y"], peer))
    assert ours <= 1.2 * theirs + 1e-5 * np.linalg.norm(want)
    if "16" not in activations:
        assert model.explain().count("integer products") >= 5
    if weights != "QInt4":
        assert prepared_share(onnx.load(path), tmp_path / "out", winograd=False) < 1.3


def test_the_operators_of_the_linear_family_that_the_network_lacks():
    nodes = """y = com.microsoft.QLinearWhere(c, a, s, z, b, t, z, t, z)
        y2 = com.microsoft.QLinearSoftmax <opset = 11, axis = 2> (a, s, z, unit, none)
        y3 = com.microsoft.QLinearGlobalAveragePool <channels_last = 1> (a, s, z, t, z)
        y4 = com.microsoft.QLinearConv <channels_last = 1> (a, s, z, w, t, zw, one, z)"""
    feeds = {"a": codes(np.uint8, 2, 5, 6, 8), "b": codes(np.uint8, 8), "c": normal(6, 1) > 0}
    weights = {"s": np.float32(0.02), "t": np.float32(0.013), "z": np.uint8(60), "zw": np.int8(0)}
    weights |= {"unit": np.float32(1 / 256), "none": np.uint8(0), "one": np.float32(0.1)}
    model = from_nodes(nodes, feeds, weights | {"w": codes(np.int8, 12, 8, 2, 2)})
    for got, want in zip(
        tw.compile(model).run(feeds).values(), reference(model, feeds), strict=True
    ):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert np.abs(got.astype(int) - want).max() <= 1 and np.mean(got != want) < 0.05


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_products_that_give_floats(dtype):
    nodes = """y = com.microsoft.DynamicQuantizeMatMul(x, w, s, z, bias)
        y2 = com.microsoft.MatMulIntegerToFloat(a, w, t, s, za, z, bias)
        y3 = com.microsoft.QGemm <alpha = 0.5> (flat, t, za, w, s, z, c)"""
    feeds = {"x": normal(2, 7, 50), "a": codes(np.uint8, 2, 7, 50), "flat": codes(np.uint8, 9, 50)}
    weights = {
        "w": codes(dtype, 50, 40),
        "s": scales(40),
        "z": codes(dtype, 40),
        "bias": normal(40),
    }
    weights |= {"t": np.float32(0.03), "za": np.uint8(9), "c": codes(np.int16, 40).astype(np.int32)}
    compare(nodes, feeds, weights, dims={"x": ["n", "m", 50]})


@pytest.mark.parametrize(("direction", "per_column"), [("forward", False), ("bidirectional", True)])
def test_a_dynamically_quantised_lstm(direction, per_column):
    nodes = f"""y, y2, y3 = com.microsoft.DynamicQuantizeLSTM
        <hidden_size = 16, direction = "{direction}">
        (x, w, r, b, "", "", "", "", sw, zw, sr, zw)"""
    count = 2 if direction == "bidirectional" else 1
    shape = (count, 64) if per_column else (count,)
    weights = {"w": codes(np.int8, count, 10, 64), "r": codes(np.int8, count, 16, 64)}
    weights |= {"b": normal(count, 128), "sw": scales(*shape) / 4, "sr": scales(*shape) / 8}
    # A state that lies on the edge between two codes may take either.
    compare(nodes, {"x": normal(6, 3, 10)}, weights | {"zw": np.zeros(shape, np.int8)}, 2e-3)


def test_quantised_attention_and_embeddings():
    nodes = """y, y2 = com.microsoft.QEmbedLayerNormalization(
            ids, parts, words, places, segments, gain, shift, mask, s, t, s, t, s, z, z, z, z, z)
        y3 = com.microsoft.QAttention <num_heads = 4> (x, w, bias, s, sw, mask, z, zw)"""
    feeds = {"ids": codes(np.uint8, 2, 9).astype(np.int32), "x": codes(np.uint8, 2, 9, 64)}
    feeds |= {"parts": feeds["ids"] % 2, "mask": (np.arange(9) < [[9], [6]]).astype(np.int32)}
    tables = {
        "words": (128, 64),
        "places": (12, 64),
        "segments": (2, 64),
        "gain": (64,),
        "shift": (64,),
    }
    weights = {name: codes(np.uint8, *shape, seed=len(name)) for name, shape in tables.items()}
    weights |= {
        "s": np.float32(0.02),
        "t": np.float32(0.03),
        "z": np.uint8(60),
        "bias": normal(192),
    }
    weights |= {"w": codes(np.int8, 64, 192), "sw": scales(192) / 4, "zw": np.zeros(192, np.int8)}
    compare(nodes, feeds, weights)


def blocked_product(bits, block, level, zeros, depth=200, columns=70):
    """A model, its inputs, and its result in float64."""
    blocks = -(-depth // block)
    random = np.random.default_rng(0)

    def packed(values):
        values = np.pad(values, [(0, 0), (0, -values.shape[1] % (8 // bits))])
        parts = values.reshape(columns, -1, 8 // bits) << np.arange(0, 8, bits)
        return parts.sum(2).astype(np.uint8)

    values = random.integers(0, 1 << bits, (columns, blocks * block))
    zero = (
        random.integers(0, 1 << bits, (columns, blocks)) if zeros else np.array([[1 << bits - 1]])
    )
    weights = {"w": packed(values).reshape(columns, blocks, -1), "s": scales(columns, blocks)}
    if zeros:
        weights["z"] = packed(zero) if zeros == "packed" else zero.astype(np.float32)
    weights["bias"] = normal(columns)
    attributes = f"K = {depth}, N = {columns}, bits = {bits}, block_size = {block}"
    nodes = f"""y = com.microsoft.MatMulNBits <{attributes}, accuracy_level = {level}>
        (x, w, s, {"z" if zeros else '""'}, "", bias)"""
    x = normal(2, 19, depth)
    matrix = (values.reshape(columns, blocks, block) - zero[..., None]) * weights["s"][..., None]
    want = x @ matrix.reshape(columns, -1)[:, :depth].T + weights["bias"]
    return from_nodes(nodes, {"x": x}, weights, dims={"x": ["n", "m", depth]}), {"x": x}, want


@pytest.mark.parametrize(
    ("bits", "block", "level", "zeros"),
    [
        (4, 32, 0, None),
        (4, 16, 1, "packed"),
        (8, 64, 2, "packed"),
        (2, 128, 3, "floats"),
        (4, 32, 4, None),
        (4, 16, 4, "packed"),
        (4, 256, 4, "floats"),
        (8, 32, 4, None),
        (2, 16, 4, None),
        (2, 64, 4, "packed"),
    ],
)
def test_weights_in_blocks_at_each_accuracy_level(bits, block, level, zeros):
    model, feeds, want = blocked_product(bits, block, level, zeros)
    compiled = tw.compile(model)
    got = compiled.run(feeds)["y"]
    # An input that is rounded to a byte is off by up to 1/254 of the largest in its run.
    assert_close(got, want.astype(np.float32), 1e-2 if level == 4 else 1e-5)
    np.testing.assert_array_equal(compiled.run({"x": feeds["x"][1:, 5:6]})["y"], got[1:, 5:6])


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("zeros", [None, "packed"])
def test_weights_in_blocks_stay_narrow(tmp_path, level, zeros):
    assert prepared_share(blocked_product(4, 32, level, zeros, 512, 512)[0], tmp_path) < 1.3


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
def test_a_dequantiser_in_blocks_stays_narrow(tmp_path, dtype):
    nodes = "w = DequantizeLinear <axis = 0, block_size = 32> (q, s, z) y = MatMul(x, w)"
    weights = {"q": codes(dtype, 333, 250), "s": scales(11, 250), "z": codes(dtype, 11, 250)}
    for rows in (1, 40):
        compare(nodes, {"x": normal(rows, 333)}, weights)
    model = from_nodes(nodes, {"x": normal(40, 333)}, weights, opset=21)
    assert prepared_share(model, tmp_path) < 1.3


@pytest.mark.parametrize(
    ("dtype", "width", "zeros"),
    [(ml_dtypes.int4, 96, None), (ml_dtypes.uint4, 96, 3), (np.uint8, 48, None), (np.uint8, 48, 2)],
)
def test_rows_are_gathered_from_blocks(tmp_path, dtype, width, zeros):
    inputs = "q, i, s, z" if zeros else "q, i, s"
    nodes = f"y = com.microsoft.GatherBlockQuantized <block_size = 32> ({inputs})"
    weights = {"q": codes(dtype, 900, width), "s": scales(900, 3)}
    weights |= {"z": codes(dtype, 900, zeros)} if zeros else {}
    feeds = {"i": i64([[3, 899, -1], [0, 3, 77]])}
    compare(nodes, feeds, weights)
    assert prepared_share(from_nodes(nodes, feeds, weights, opset=21), tmp_path) < 1.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, "'bits' must be 2, 4 or 8"),
        ({"block_size": 24}, "power of two"),
        ({"N": 71}, "the number of bytes of weights"),
        ({"K": 199}, "the input's last extent and 'K'"),
    ],
)
def test_weights_that_do_not_fit_their_attributes_are_refused(change, message):
    model = blocked_product(4, 32, 4, None)[0]
    for attribute in model.graph.node[0].attribute:
        attribute.i = change.get(attribute.name, attribute.i)
    with pytest.raises(tw.Error, match=message):
        tw.compile(model)
