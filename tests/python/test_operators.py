"""Operators against ONNX Runtime: old opsets, symbolic sizes, empty tensors and bad input."""

import itertools

import numpy as np
import onnx.reference
import pytest
from models import assert_close, assert_matches_reference, normal, one_node

import tilewright as tw


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


IMAGES = [normal(2, 4, 5, 7), normal(1, 4, 8, 3), normal(3, 4, 2, 18)]
SIGNALS = [normal(1, 4, 9), normal(2, 4, 21), normal(1, 4, 3)]
PER_CHANNEL = {"s": normal(4), "b": normal(4, seed=1)}


def check(call, samples, weights=None, opset=18):
    """One compilation, in which each extent that differs among the samples is symbolic."""
    feeds = [each if isinstance(each, dict) else {"x": each} for each in samples]
    assert_matches_reference(one_node(call, feeds, weights, opset), *feeds, threads=1)


def check_by_specification(call, feeds, opset=29):
    model = one_node(call, [feeds], opset=opset)
    wanted = onnx.reference.ReferenceEvaluator(model).run(None, feeds)
    for got, want in zip(tw.compile(model, threads=1).run(feeds).values(), wanted, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(
    ("opset", "call", "weights"),
    [
        (7, "y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)", {}),
        (9, 'y = Upsample<mode="linear">(x, s)', {"s": f32(1, 1, 2, 3)}),
        (10, "y = Resize(x, s)", {"s": f32(1, 1, 0.6, 1.7)}),
        (7, "y = Pad<pads=[0, 0, 1, 2, 0, 1, 0, -1], value=1.5>(x)", {}),
        (7, "y = Clip<min=-0.5, max=0.25>(x)", {}),
        (11, "y = Softmax(x)", {}),
        (11, "y = LogSoftmax<axis=2>(x)", {}),
        (11, "y = Hardmax<axis=2>(x)", {}),
        (13, "y = LogSoftmax<axis=2>(x)", {}),
        (11, "y = ReduceL2<axes=[1, -1], keepdims=0>(x)", {}),
        (13, "y = ReduceLogSumExp<axes=[2]>(x)", {}),
        (13, "y = ArgMax<axis=3, keepdims=0>(x)", {}),
        (13, "y = ArgMin<axis=1, select_last_index=1>(x)", {}),
        (13, "y = InstanceNormalization(x, s, b)", PER_CHANNEL),
        (21, "y = GroupNormalization<num_groups=2>(x, s, b)", PER_CHANNEL),
        (13, "y = LRN<size=3, alpha=0.5>(x)", {}),
        (13, "y = LpNormalization<axis=1, p=1>(x)", {}),
        (18, "y = LpPool<kernel_shape=[2, 2], p=3, pads=[1, 0, 0, 1]>(x)", {}),
        (12, "y, i = MaxPool<kernel_shape=[2, 3], strides=[2, 1], pads=[1, 1, 0, 1]>(x)", {}),
        (12, "y, i = MaxPool<kernel_shape=[2, 2], storage_order=1>(x)", {}),
        (13, 'y = DepthToSpace<blocksize=2, mode="CRD">(x)', {}),
        (13, "y = Tile(x, r)", {"r": i64(2, 1, 1, 3)}),
        (14, "y = Trilu<upper=0>(x, k)", {"k": np.int64(1)}),
        (18, "y = CenterCropPad<axes=[2, 3]>(x, s)", {"s": i64(5, 6)}),
        (18, 'y = Pad<mode="reflect">(x, p)', {"p": i64(0, 0, 1, 2, 0, 3, 1, 0)}),
        (18, 'y = Pad<mode="edge">(x, p)', {"p": i64(0, 0, 4, -1, 0, 0, 1, 3)}),
        (19, 'y = Pad<mode="wrap">(x, p)', {"p": i64(0, 1, 2, 2, 0, 0, 1, 3)}),
        (13, "y = GatherND(x, i)", {"i": i64([0, -1], [-1, 2])}),
        (13, 'y = Einsum<equation="bchw,bdhw,dk->bkc">(x, x, w)', {"w": normal(4, 3)}),
        (13, 'y = Einsum<equation="...ij,...kj">(x, x)', {}),
        (15, "y = Pow(x, p)", {"p": f32(-2)}),
    ],
)
def test_one_compilation_serves_every_image(opset, call, weights):
    check(call, IMAGES, weights, opset)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "mapping", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resize(mode, mapping):
    call = f'y = Resize<mode="{mode}", coordinate_transformation_mode="{mapping}">'
    check(call + "(x, , s)", IMAGES, {"s": f32(1, 1, 3, 0.7)})


def test_resize_to_sizes_that_follow_from_the_input():
    sizes = 'n = Shape(x) s = Mul(n, k) y = Resize<mode="{}">(x, , , s)'
    for mode in ("nearest", "linear"):
        check(sizes.format(mode), IMAGES, {"k": i64(1, 1, 2, 3)})


def test_resize_by_scales_that_each_call_gives():
    scales = [f32(1, 1, 2), f32(1, 1, 0.3), f32(1, 1, 1)]
    feeds = [{"x": x, "s": s} for x, s in zip(SIGNALS, scales, strict=True)]
    check('y = Resize<mode="linear">(x, , s)', feeds)


@pytest.mark.parametrize(
    ("attributes", "kernel"),
    [
        ("strides=[8], pads=[4, 4]", (6, 16)),
        ("strides=[3], pads=[1, 2], output_padding=[2]", (5, 5)),
        ("strides=[4]", (3, 2)),
        ("strides=[2], group=4, pads=[1, 1], output_padding=[1]", (1, 3)),
        ("strides=[2], group=2, dilations=[3]", (3, 3)),
        ("strides=[2], dilations=[4], pads=[5, 0]", (3, 3)),
        ('strides=[2], auto_pad="SAME_LOWER"', (2, 3)),
        ("strides=[2, 2]", (8, 2, 2)),
        ("strides=[3, 1], pads=[1, 0, 0, 1], group=2", (2, 4, 3)),
    ],
)
def test_transposed_convolution(attributes, kernel):
    groups = int(attributes.partition("group=")[2][:1] or 1)
    weights = {"w": normal(4, *kernel), "b": normal(kernel[0] * groups)}
    samples = SIGNALS if len(kernel) == 2 else IMAGES
    check(f"y = ConvTranspose<{attributes}>(x, w, b)", samples, weights)


@pytest.mark.parametrize(
    ("mode", "border"),
    list(itertools.product(["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"])),
)
def test_grid_sample(mode, border):
    # ONNX Runtime moves a far point before it takes the cubic's taps, which PyTorch does not.
    reach = 1 if mode == "bicubic" else 4
    feeds = [{"x": x, "g": np.tanh(normal(len(x), 3, 5, 2)) * reach} for x in IMAGES[:2]]
    check(f'y = GridSample<mode="{mode}", padding_mode="{border}">(x, g)', feeds, opset=16)


def test_sampling_far_outside_reads_nothing():
    grid = f32(1e30, 0, -np.inf, 0, 0, 3e9, np.nan, 0).reshape(1, 1, 4, 2)
    feeds = {"x": IMAGES[1], "g": grid}
    y = tw.compile(one_node("y = GridSample(x, g)", [feeds])).run(feeds)["y"]
    np.testing.assert_array_equal(y[..., :3], 0)


def test_quantised_products_with_a_zero_point_for_each_channel():
    matrices = [codes(np.uint8, 5, 19), codes(np.uint8, 33, 19)]
    weights = {"w": codes(np.uint8, 19, 21), "a": np.uint8(7), "z": codes(np.uint8, 21)}
    check("y = MatMulInteger(x, w, a, z)", matrices, weights)
    check("y, s, z = DynamicQuantizeLinear(x)", IMAGES)
    per_channel = {"s": f32(0.01, 0.02, 0.3, 0.004), "z": codes(np.int8, 4)}
    check("q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", IMAGES, per_channel)


@pytest.mark.parametrize(
    "call",
    [
        "y = ReduceSum<keepdims=0>(x, a)",
        "y = ReduceProd(x, a)",
        "y = ReduceMax(x, a)",
        "y = ReduceL2(x, a)",
        "y = LogSoftmax(x)",
        "y = Tile(x, r)",
        "y = Softplus(x)",
        'y = Einsum<equation="ij,kj->ik">(x, x)',
    ],
)
def test_symbolic_extents_may_be_zero(call):
    feeds = [{"x": normal(*shape)} for shape in [(3, 40), (3, 0), (0, 5), (20, 0)]]
    model = one_node(call, feeds, {"a": i64(1), "r": i64(2, 3)})
    compiled, judge = tw.compile(model, threads=1), onnx.reference.ReferenceEvaluator(model)
    for each in feeds:
        assert_close(compiled.run(each)["y"], judge.run(None, each)[0])


@pytest.mark.parametrize(
    "dtype", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
)
def test_integers_of_every_width(dtype):
    x = codes(dtype, 3, 37)
    feeds = {"x": x, "d": (x[::-1] >> 3 | 1).astype(dtype)}
    call = "m = Mod(x, d) s = Sign(x) a = ArgMax<axis=1>(x) t = ReduceMin(x) n = BitwiseNot(x)"
    check_by_specification(call, feeds)


def test_whole_powers_are_exact():
    feeds = {"x": i64(3, -7, 2, -1, -1, 1, 5, 0), "p": i64(39, 21, 62, 1001, -4, -9, -1, 0)}
    y = tw.compile(one_node("y = Pow(x, p)", [feeds])).run(feeds)["y"]
    np.testing.assert_array_equal(y, [3**39, (-7) ** 21, 2**62, -1, 1, 1, 0, 1])


def test_determinants_pivot_and_may_be_zero():
    x = normal(4, 5, 5)
    x[0, 0, 0] = x[1, :, 2] = 0
    check("y = Det(x)", [x, x[:2]])


@pytest.mark.parametrize(
    ("name", "elements", "size"),
    [
        ("q4_0", 32, 18),
        ("q4_1", 32, 20),
        ("q5_0", 32, 22),
        ("q5_1", 32, 24),
        ("q8_0", 32, 34),
        ("q2_k", 256, 84),
        ("iq4_nl", 32, 18),
        ("mxfp4", 32, 17),
    ],
)
@np.errstate(all="ignore")
def test_packed_blocks(name, elements, size):
    if not onnx.defs.has("DequantizePacked"):
        pytest.skip("this release of onnx has no reference for DequantizePacked")
    call = f'y = DequantizePacked<format="gguf:{name}", shape=[3, {2 * elements}]>(x)'
    feeds = {"x": codes(np.uint8, 6 * size)}
    model = one_node(call, [feeds], opset=29)
    want = onnx.reference.ReferenceEvaluator(model).run(None, feeds)[0]
    np.testing.assert_array_equal(tw.compile(model).run(feeds)["y"], want)


@pytest.mark.parametrize(
    ("call", "given", "message"),
    [
        ("y = GatherND(x, i)", i64([0, 4]), "index 4 is out of range"),
        ("y = ReverseSequence(x, i)", i64(1, 2, 3, 0), "length of 3"),
        ("y = Tile(x, i)", i64(1, -1, 1), "cannot be -1"),
        ("y = Tile(x, i)", i64(1, 2**45, 2**45), "too many"),
        ("y = Resize(x, , i)", f32(1, 1, np.nan), "must be positive"),
        ("y = Resize(x, , i)", f32(1, 1, 1e30), "extent cannot be"),
        ('y = Pad<mode="edge">(x, i)', i64(0, 0, -21, 0, 0, 2), "none to repeat"),
        ("y = NegativeLogLikelihoodLoss(x, i)", np.full((2, 21), 4), "index 4 is out of range"),
        ("y = MaxUnpool<kernel_shape=[1]>(x, i)", np.full((2, 4, 21), 168), "index 168"),
        ('y = Einsum<equation="abc,c->d">(x, i)', normal(21), "letter of the result"),
        ("y = ConvTranspose(x, i)", normal(3, 2, 2), "input channels"),
        ("y = GridSample(x, i)", normal(2, 5, 2), "extent 2 of the grid"),
    ],
)
def test_bad_input_is_an_error_that_names_the_node(call, given, message):
    feeds = {"x": SIGNALS[1], "i": given}
    with pytest.raises(tw.Error, match=f"'y'.*{message}"):
        tw.compile(one_node(call, [feeds]), threads=1).run(feeds)
