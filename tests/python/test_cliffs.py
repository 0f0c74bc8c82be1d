"""What keeps a model off a cliff, and what tells its user of one. Nothing here is timed."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import check_nodes, from_nodes, i64, normal, result_of

import tilewright as tw

BENCH = Path(__file__).parents[2] / "bench"
IMAGE = {"x": ["n", 32, "h", "w"]}
SEQUENTIAL = """
@T.prim_func
def filtered(X: T.Buffer((1000000,)), Y: T.Buffer((1000000,))):
    for t in range(1, 1000000):
        Y[t] = Y[t - 1] * 0.5 + X[t]
"""


def dense_layer():
    nodes = "n = LayerNormalization(x, g) p = MatMul(n, w) y = Relu(p)"
    return from_nodes(nodes, {"x": normal(512, 256)}, {"g": normal(256), "w": normal(256, 40)})


def test_the_search_finds_no_cliff_in_the_log():
    search = [sys.executable, BENCH / "cliff_search.py", "--quick", "--count", "100"]
    done = subprocess.run(search, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "0 of 100 networks were flagged\n"), done.stderr


def test_a_tower_of_concatenations_on_an_open_size():
    nodes = """r = Relu(x) a = Concat <axis=0> (r, r) b = Concat <axis=0> (a, a, a, a)
        c = Concat <axis=0> (b, a, b, b) d = Concat <axis=0> (c, c)
        y = Concat <axis=0> (d, c, d, a)"""
    check_nodes(nodes, [{"x": normal(13)}, {"x": normal(2)}], dims={"x": ["n"]})


def test_a_division_by_an_open_size_needs_no_wide_integers():
    """Dividing those is a call to libgcc, which a process need not have."""
    nodes = "c = Conv(x, w) y = MaxPool <kernel_shape=[2, 2], strides=[2, 2]> (c)"
    feeds, weights = {"x": normal(2, 32, 9, 14)}, {"w": normal(96, 32, 1, 1)}
    check_nodes(nodes, [feeds], weights, dims=IMAGE)
    code = tw.show(from_nodes(nodes, feeds, weights, dims=IMAGE), "llvm", threads=2)
    assert "umul.fix" in code
    assert " i128 " not in code


def test_a_crop_of_an_open_size_costs_no_tile():
    nodes = "c = Slice(x, start, end, axes) r = Conv(c, w) y = Conv <group=2> (r, v)"
    crop = {"start": i64([1, 2]), "end": i64([2**62, -1]), "axes": i64([2, 3])}
    weights = crop | {"w": normal(20, 32, 1, 1), "v": normal(48, 10, 1, 1)}
    all_feeds = [{"x": normal(1, 32, 9, 21)}, {"x": normal(2, 32, 2, 4)}]
    check_nodes(nodes, all_feeds, weights, dims=IMAGE)
    why = tw.show(from_nodes(nodes, all_feeds[0], weights, dims=IMAGE), "why")
    assert "cannot tile it:" not in why
    assert "heavy and scalar" not in why


def test_the_weights_of_a_recurrence_are_packed_once_for_a_batch_first_input():
    nodes = "t = Transpose <perm=[1, 0, 2]> (x) y = GRU <hidden_size=64> (t, w, r)"
    weights = {"w": normal(1, 192, 256, scale=0.1), "r": normal(1, 192, 64, scale=0.1)}
    all_feeds, dims = [{"x": normal(3, 11, 256)}, {"x": normal(8, 1, 256)}], {"x": ["n", "t", 256]}
    check_nodes(nodes, all_feeds, weights, dims=dims)
    assert "in each call" not in tw.show(from_nodes(nodes, all_feeds[0], weights, dims=dims), "why")


def test_the_filter_of_an_open_resize_is_computed_once():
    nodes = 'y = Resize <mode="linear"> (x, , scales)'
    weights = {"scales": np.float32([1, 1, 2, 2])}
    model = from_nodes(nodes, {"x": normal(1, 32, 5, 9)}, weights, dims=IMAGE)
    stores = [line for line in tw.show(model, "schedule").splitlines() if "T.floor" in line]
    assert stores
    assert not any(re.search(r"\bx(_turned)?\[", line) for line in stores)


def test_a_product_of_int64_by_one_negative_number():
    check_nodes("y = MatMul(x, w)", [{"x": i64([[7]])}], {"w": i64([-5])})


def test_explain_names_the_nodes_the_rule_and_the_tile(tilewright, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        text = tw.compile(dense_layer(), threads=2).explain()
    assert "kernel_0: LayerNormalization 'n', MatMul 'p', Relu 'y'" in text
    assert re.search(r"p: contraction of 512 x 40 x 256, in register tiles of \d+ x \d+", text)
    assert "packs 'w' once" in text
    onnx.save(dense_layer(), tmp_path / "m.onnx")
    assert tilewright("show m.onnx --stage why --threads 2").strip() == text.strip()


def test_heavy_scalar_work_is_a_warning_also_from_the_cache(program, tmp_path):
    for _ in range(2):
        with pytest.warns(tw.PerformanceWarning, match="for 'Y' in .*filtered.*the one before"):
            kernel = tw.compile(tw.parse(SEQUENTIAL))
    assert "heavy and scalar" in kernel.explain()
    (tmp_path / "k.py").write_text(SEQUENTIAL)
    command = [program, "bench", tmp_path / "k.py", "--seconds", "0"]
    assert "warning: " in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_a_profile_divides_a_kernel_among_its_stages():
    (kernel,) = tw.bench(dense_layer(), seconds=0.3, profile=True, threads=1)["run"].kernels
    assert "y" in dict(kernel.stages)
    assert sum(seconds for _, seconds in kernel.stages) == pytest.approx(kernel.seconds)


def test_layers_that_differ_only_in_open_extents_share_a_kernel():
    pool = "MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>"
    nodes = f"y1 = {pool}(x) y2 = {pool}(y1) y3 = {pool}(y2) y4 = {pool}(y3)"
    feeds = [{"x": normal(1, 32, 37, 50)}, {"x": normal(2, 32, 1, 3)}]
    check_nodes(nodes, feeds, dims=IMAGE)
    assert "called 2 times: MaxPool" in tw.show(from_nodes(nodes, feeds[0], dims=IMAGE), "why")


def test_weights_that_a_loop_only_carries_are_packed_once():
    nodes = """y, last = Loop(n, yes, x, w)
        <body = b (int64 i, bool c, float[3,64] h, float[64,64] v)
        => (bool d, float[3,64] next, float[64,64] same) {
        p = MatMul(h, v) next = Tanh(p) same = Identity(v) d = Identity(c) }>"""
    feeds = {"x": normal(3, 64), "n": i64(5)}
    weights = {"yes": np.array(True), "w": normal(64, 64, scale=0.1)}
    check_nodes(nodes, [feeds], weights)
    assert "packs 'w' once" in tw.show(from_nodes(nodes, feeds, weights), "why")


@pytest.mark.parametrize("order", ["0, 2, 3, 1", "0, 3, 1, 2", "3, 2, 1, 0"])
def test_transposes_of_any_size(order):
    feeds = [{"x": normal(*shape)} for shape in [(1, 32, 16, 24), (9, 32, 11, 19), (1, 32, 1, 1)]]
    nodes = f"y = Transpose<perm=[{order}]>(x)"
    check_nodes(nodes, feeds, dims=IMAGE, tolerance=0)
    assert "transposed squares" in tw.show(from_nodes(nodes, feeds[1]), "why")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.bool_])
@pytest.mark.parametrize("shape", [(5, 64), (64, 5), (12, 29), (29, 12), (7, 7), (43, 70)])
def test_squares_that_are_cut_short(shape, dtype):
    x = np.random.default_rng(0).integers(0, 2 if dtype is np.bool_ else 256, shape).astype(dtype)
    np.testing.assert_array_equal(result_of("y = Transpose(x)", {"x": x}), x.T)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("shape", [(4096, 7), (7, 4096), (4096, 29), (29, 4096)])
def test_an_odd_number_of_channels_is_not_gathered(shape, target):
    model = from_nodes("y = Transpose(x)", {"x": normal(*shape)})
    assert "and 0 on single elements" in tw.show(model, "why", target=target)


@pytest.mark.parametrize(
    ("filters", "attributes"),
    [
        ((64, 1, 3, 3), "group=32, pads=[1, 1, 1, 1]"),
        ((8, 4, 3, 1), "group=8, strides=[2, 1], pads=[1, 0, 1, 0]"),
        ((48, 2, 1, 1), "group=16"),
        ((32, 1, 5, 5), "group=32, dilations=[2, 2], pads=[4, 4, 4, 4]"),
    ],
)
def test_groups_of_few_channels(filters, attributes):
    feeds = [{"x": normal(2, 32, 9, 13)}, {"x": normal(1, 32, 1, 2)}]
    check_nodes(f"y = Conv<{attributes}>(x, w)", feeds, {"w": normal(*filters)}, dims=IMAGE)


def test_a_dilation_that_reaches_past_the_image():
    feeds = [{"x": normal(1, 128, height, width)} for height, width in [(9, 14), (7, 3), (1, 1)]]
    nodes = "y = Conv<dilations=[7, 7], pads=[7, 7, 7, 7]>(x, w)"
    check_nodes(nodes, feeds, {"w": normal(24, 128, 3, 3)}, dims={"x": [1, 128, "h", "w"]})


@pytest.mark.parametrize("depth", ["strides=[1,1,1]", "strides=[2,1,1]", "dilations=[2,1,1]"])
@pytest.mark.parametrize("dims", [None, {"x": ["n", 16, "d", "h", "w"]}])
def test_winograd_in_a_volume(depth, dims):
    feeds = [{"x": normal(2, 16, 5, 14, 17)}] + ([{"x": normal(1, 16, 3, 1, 6)}] if dims else [])
    nodes, weights = f"y = Conv<pads=[1,1,1,1,1,1], {depth}>(x, w)", {"w": normal(24, 16, 3, 3, 3)}
    check_nodes(nodes, feeds, weights, dims=dims, tolerance=3e-5)
    assert "_products" in tw.show(from_nodes(nodes, feeds[0], weights, dims=dims), "why")


def test_a_group_norm_that_is_written_as_an_instance_norm():
    nodes = "r = Reshape(x, s) n = InstanceNormalization(r, g, b) z = Shape(x) y = Reshape(n, z)"
    weights = {"s": i64([0, 4, -1]), "g": normal(4), "b": normal(4, seed=1)}
    feeds = [{"x": normal(2, 32, 9, 13) + 3}, {"x": normal(1, 32, 1, 1)}]
    check_nodes(nodes, feeds, weights, dims=IMAGE)


SLICE_ASSIGNMENT = """size = Shape<start=1, end=2>(x) count = Squeeze(size)
    rows = Range(first, count, step) column = Unsqueeze(rows, last) same = Sub(column, column)
    plane = Add(same, one) places = Concat<axis=1>(plane, column)
    part = Gather(x, zero) picked = Gather(part, rows)
    y = ScatterND<reduction="{}">(x, places, picked)"""


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
@pytest.mark.parametrize(("first", "step"), [(0, 1), (1, 1), (2, 3)])
def test_a_scatter_that_spells_out_a_slice(first, step, reduction):
    weights = {
        "first": i64(first),
        "step": i64(step),
        "last": i64([1]),
        "one": i64(1),
        "zero": i64(0),
    }
    feeds = [{"x": normal(3, rows, 5)} for rows in (12, 3, 7)]
    nodes, dims = SLICE_ASSIGNMENT.format(reduction), {"x": [3, "rows", 5]}
    check_nodes(nodes, feeds, weights, dims=dims, tolerance=0)
    assert "as it was written" not in tw.show(
        from_nodes(nodes, feeds[0], weights, dims=dims), "why"
    )


def test_constant_indices_are_a_slice_only_if_all_of_them_are():
    places = np.stack(np.meshgrid(np.arange(1, 40), np.arange(0, 30, 2), indexing="ij"), -1)
    feeds = {"x": normal(40, 30), "u": normal(39, 15)}
    nodes = "y = ScatterND(x, places, u)"
    for is_slice in (True, False):
        places[-1, -1, 1] = 28 if is_slice else 29
        check_nodes(nodes, [feeds], {"places": places}, tolerance=0)
        text = tw.show(from_nodes(nodes, feeds, {"places": places}), "why")
        assert ("cannot use vectors" not in text) == is_slice
    with pytest.raises(tw.Error, match="index 40 is out of range for an axis of 40"):
        tw.compile(from_nodes(nodes, feeds, {"places": places + i64([1, 0])})).run(feeds)


def test_resizing_keeps_an_infinity_inside_its_filter():
    nodes = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , size)'
    x = np.float32([[[[np.inf, 1]]]])
    got = result_of(nodes, {"x": x}, {"size": i64([1, 1, 2, 4])})
    np.testing.assert_array_equal(got[0, 0], [[np.inf, np.inf, np.inf, 1]] * 2)


def test_suppression_among_many_boxes():
    corners = np.abs(normal(1, 300, 2)) * 20
    feeds = {"b": np.concatenate([corners, corners + 6], -1), "s": normal(1, 2, 300)}
    weights = {"most": i64([100]), "limit": np.float32([0.3])}
    check_nodes("y = NonMaxSuppression(b, s, most, limit)", [feeds], weights)
